"""The gains of the channels that make rounding cost least.

A larger gain rounds a channel's own weights and values more finely, and the next layer's weights on
it more coarsely. In the gains' logarithms, the sum of those costs is convex.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hls4ml_flow.quantize.channels import PINNED
from hls4ml_flow.records import Floats, Ints

_ENTRIES, _ORDERS = (2**12, 2**16), (16, 64)
"""A norm stands in for the largest magnitude, which has no gradient. The more entries there are,
the higher its order must be to stay near."""
_LARGEST_LOG_GAIN = 5.0
"""The ratio of two gains, raised to that order, must fit a double."""
_ITERATIONS = 100
_ALIGNMENTS = 2048
_FILL = 0.97
"""Of its range, the share that the largest entry takes. Feedback needs the rest."""


class Table(NamedTuple):
    """Numbers that share a binary point. Each is multiplied by its column's gain, and divided by
    its row's. Rounding them costs `peak**2 * sum(row prices) * sum(column prices)`.
    """

    magnitudes: Floats
    rows: Ints
    columns: Ints
    """The channel of each row, and of each column."""
    row_prices: Floats
    column_prices: Floats

    def scaled(self, gains: Floats) -> "Table":
        rows, columns = gains[self.rows], gains[self.columns]
        return self._replace(
            magnitudes=self.magnitudes * columns / rows[:, None],
            row_prices=self.row_prices * rows**2,
            column_prices=self.column_prices / columns**2,
        )

    def cost(self) -> float:
        return float(self.magnitudes.max() ** 2 * self.row_prices.sum() * self.column_prices.sum())


def equalised(tables: Sequence[Table], gains: Floats) -> Floats:
    """Better gains than these."""
    tables = [table for table in tables if table.cost()]
    if len(gains) == 1 or not tables:
        return gains
    order = np.interp(sum(table.magnitudes.size for table in tables), _ENTRIES, _ORDERS)
    peaks = [table.magnitudes.max() for table in tables]
    powers = [(t.magnitudes / peak) ** order for t, peak in zip(tables, peaks, strict=True)]

    def log_cost(logs: Floats) -> tuple[float, Floats]:
        total, slope = 0.0, np.zeros_like(logs)
        for table, peak, power in zip(tables, peaks, powers, strict=True):
            rows, columns = logs[table.rows], logs[table.columns]
            down, up = np.exp(-order * rows), np.exp(order * columns)
            by_row, by_column = down * (power @ up), up * (down @ power)
            row_costs = table.row_prices * np.exp(2 * rows)
            column_costs = table.column_prices * np.exp(-2 * columns)
            norm, row_sum, column_sum = by_row.sum(), row_costs.sum(), column_costs.sum()
            cost = peak**2 * norm ** (2 / order) * row_sum * column_sum
            total += cost
            np.add.at(slope, table.rows, cost * (row_costs / row_sum - by_row / norm))
            np.add.at(slope, table.columns, cost * (by_column / norm - column_costs / column_sum))
        slope[PINNED] = 0
        return np.log(total), 2 * slope / total

    found = minimize(
        log_cost,
        np.log(gains),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-_LARGEST_LOG_GAIN, _LARGEST_LOG_GAIN)] * len(gains),
        options={"maxiter": _ITERATIONS},
    )
    return np.asarray(np.r_[gains[PINNED], np.exp(found.x[1:])])


def aligned(
    tables: Sequence[Table], gains: Floats, groups: Ints, rng: np.random.Generator
) -> Floats:
    """The gains, with each group's scaled so that peaks lie just under powers of two.

    Not all peaks can: the scale of the reconstruction is that of the input. So this draws ways of
    sharing out the waste, and takes the cheapest. Earlier tables have first call on a group.
    """
    tables = [table.scaled(gains) for table in tables if table.cost()]
    octaves = np.zeros((groups.max() + 1, _ALIGNMENTS))
    usual_waste, costs = rng.uniform(0, 0.5, _ALIGNMENTS) ** 2, np.zeros(_ALIGNMENTS)
    settled = {groups[PINNED]}
    for table in tables:
        row, column = np.unravel_index(table.magnitudes.argmax(), table.magnitudes.shape)
        source, result = groups[table.rows[row]], groups[table.columns[column]]
        peak = np.log2(table.magnitudes.max() / _FILL) - octaves[source]
        if result not in settled:
            octaves[result] = (0.5 - peak - rng.exponential(usual_waste) - 1e-9) % 1 - 0.5
        settled |= {source, result}
        costs += table.cost() * 4 ** (-(peak + octaves[result]) % 1)
    return np.asarray(gains * 2 ** octaves[groups, costs.argmin()])
