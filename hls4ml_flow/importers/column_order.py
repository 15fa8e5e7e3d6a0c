"""Noticing that the data's columns are not in the order that the model was trained on."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from hls4ml_flow.importers.autoencoder import Autoencoder
from hls4ml_flow.importers.fit import POOR_FIT, Affine, Fit, measure_fit
from hls4ml_flow.records import Floats

_GOOD_FIT = 0.02
_BETTER_ORDER, _PROGRESS = 3, 1.1
"""Ratios of errors. An order has many rivals, and so must win by far."""
_TRIAL_WINDOWS, _MAX_TRIALS, _MAX_TRIAL_MACS = 64, 1000, 2**31
_MAX_PERMUTED = 5


def order_note(
    model: Autoencoder, fit: Fit, raw: Floats, scaler: Affine, names: Sequence[str], macs: int
) -> list[str]:
    """Names an order of the columns that reconstructs far better, if a short search finds one."""
    if not _GOOD_FIT < fit.unexplained < math.inf:
        return []
    sample = raw[:: math.ceil(len(raw) / _TRIAL_WINDOWS)]
    rows = sample.reshape(-1, len(names))

    def fit_of(order: tuple[int, ...]) -> Fit:
        return measure_fit(model, scaler.apply(rows[:, order]).reshape(sample.shape), fit.target)

    trials = min(_MAX_TRIALS, _MAX_TRIAL_MACS // (len(sample) * max(macs, 1)))
    order = tuple(range(len(names)))
    given = best = fit_of(order)
    while others := _reorderings(order, names, trials):
        trials -= len(others)
        other = min(others, key=lambda other: np.nan_to_num(fit_of(other).error, nan=math.inf))
        if not _PROGRESS * (found := fit_of(other)).error < best.error:
            break
        order, best = other, found
    if not (_BETTER_ORDER * best.error < given.error and best.unexplained < POOR_FIT):
        return []
    return [
        f"The columns may be out of order. The error falls from {given.error:.3g} to "
        f"{best.error:.3g} with --features {','.join(names[at] for at in order)}"
    ]


def _reorderings(order: tuple[int, ...], names: Sequence[str], most: int) -> list[tuple[int, ...]]:
    if len(order) <= _MAX_PERMUTED and math.factorial(len(order)) <= most:
        return list(itertools.permutations(order))
    by_name = tuple(sorted(order, key=names.__getitem__))
    orders = [order[::-1], order[1:] + order[:1], order[-1:] + order[:-1], by_name]
    places = range(len(order))
    for count, pairs in (
        (math.comb(len(order), 2), itertools.combinations(places, 2)),
        (len(order) - 1, itertools.pairwise(places)),
    ):
        if len(orders) + count <= most:
            orders += [tuple(order[{a: b, b: a}.get(at, at)] for at in places) for a, b in pairs]
            break
    return orders if len(orders) <= most else []
