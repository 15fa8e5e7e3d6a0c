"""Rounding a matrix with each entry's error fed into the entries that are not yet rounded.

It lowers `trace(E.T @ rows @ E @ columns)`, where `E` is the matrix less its rounded form.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky

from hls4ml_flow.records import Floats, Ints

Snap = Callable[[Floats, Floats], Floats]
"""Chooses a storable value for each wanted one. It is also given each one's price: a miss by `d`
adds `price * d**2` to the loss."""


class Feedback(NamedTuple):
    """One side's metric, as an order of rounding and what each place takes from earlier ones."""

    order: Ints
    taps: Floats
    """Strictly lower triangular, in that order."""
    prices: Floats
    """In that order, the cost of the error that later places cannot make up for."""

    @classmethod
    def of(cls, metric: Floats) -> Self:
        """`metric` must be positive definite. The dearest places go first, so most can help."""
        order = np.argsort(-metric.diagonal(), kind="stable")
        backwards = order[::-1]
        factor = cholesky(metric[np.ix_(backwards, backwards)], check_finite=False)[::-1, ::-1]
        scale = factor.diagonal()
        return cls(order, np.tril(factor / scale[:, None], -1), scale**2)


def nearest(wanted: Floats, prices: Floats) -> Floats:
    return np.rint(wanted)


def round_with_feedback(
    matrix: Floats,
    rows: Feedback,
    columns: Feedback,
    snap: Snap = nearest,
    low: Floats | float = -np.inf,
    high: Floats | float = np.inf,
) -> Floats:
    """`low` and `high` bound the result. Each may differ from entry to entry."""
    height, width = matrix.shape
    places = np.ix_(rows.order, columns.order)
    wanted, low, high = (array[places] for array in np.broadcast_arrays(matrix, low, high))
    rounded, errors = np.zeros((2, height, width))
    # Columns are stored last first, so that an antidiagonal meets a plain slice of them.
    filtered, column_taps = np.zeros((width, height)), columns.taps[::-1].copy()
    # An entry depends only on those above and to its left, so each antidiagonal is one step.
    for diagonal in range(height + width - 1):
        top, bottom = max(0, diagonal - width + 1), min(height, diagonal + 1)
        row = np.arange(top, bottom)
        column, across = diagonal - row, slice(diagonal - top + 1)
        met = slice(width - 1 - column[0], width - column[-1])
        from_left = np.vecdot(errors[top:bottom, across], column_taps[met, across])
        from_above = np.vecdot(rows.taps[top:bottom, :bottom], filtered[met, :bottom])
        exact = wanted[row, column]
        chosen = snap(exact + from_left + from_above, rows.prices[row] * columns.prices[column])
        chosen = np.minimum(np.maximum(chosen, low[row, column]), high[row, column])
        rounded[row, column], errors[row, column] = chosen, exact - chosen
        filtered[width - 1 - column, row] = exact - chosen + from_left
    result = np.empty_like(rounded)
    result[places] = rounded
    return result
