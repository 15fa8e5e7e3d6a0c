"""What the healthy rows tell about how a model is fed, which the import check cannot see."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from hls4ml_flow.importers.autoencoder import Autoencoder
from hls4ml_flow.importers.layout import Layout
from hls4ml_flow.importers.score import Affine, Fit, measure_fit
from hls4ml_flow.records import Floats

POOR_FIT = 0.5
"""The share of the variance left unexplained."""
_GOOD_FIT = 0.02
_BETTER_AXIS, _BETTER_ORDER, _PROGRESS = 1.25, 3, 1.1
"""Ratios of errors. An order has more rivals than an axis, and so must win by more."""
_TRIAL_WINDOWS, _MAX_TRIALS, _MAX_TRIAL_MACS = 64, 1000, 2**31
_MAX_PERMUTED = 5


def layout_note(layout: Layout, reason: str = "") -> list[str]:
    return [f"The model's input is read as {layout}.{reason}"] if layout.window > 1 else []


def doubt(other: Layout) -> str:
    return f" That is a guess: if it was trained on {other}, give --time-axis {other.time_axis}."


def choose_reading(
    models: Sequence[Autoencoder], healthy: Floats
) -> tuple[Autoencoder, Fit, list[str]]:
    """Of one model under one or two layouts, the first unless the other is clearly better."""
    tried = [(model, measure_fit(model, healthy)) for model in models]
    (model, fit), reason = tried[0], ""
    if len(tried) > 1:
        (best, good), (worst, bad) = sorted(tried, key=lambda pair: _unexplained(pair[1]))
        if _unexplained(good) < min(1, _unexplained(bad) / _BETTER_AXIS):
            model, fit = best, good
            reason = (
                f" Its error on the healthy rows is {good.error:.3g} that way, and "
                f"{bad.error:.3g} with time {worst.layout.time_axis}."
            )
        else:
            reason = doubt(models[1].layout)
    return model, fit, layout_note(model.layout, reason)


def _unexplained(fit: Fit) -> float:
    return fit.error / fit.variance if fit.variance > 0 else math.inf


def fit_note(fit: Fit) -> str:
    if not fit.variance > 0:
        return "The healthy rows do not vary, so how well the model fits them cannot be told."
    share = _unexplained(fit)
    explained = f"{1 - share:.1%}" if share < 1 else "none"
    note = (
        f"The model explains {explained} of the healthy rows' variance (mean squared error "
        f"{fit.error:.3g}, variance {fit.variance:.3g})."
    )
    if share <= POOR_FIT:
        return note
    note += (
        " That is poor, and faults may be missed. Check for a forgotten --scaler, and that the "
        "features are in the model's order."
    )
    low, high = fit.wanted.min(), fit.wanted.max()
    floor = 0 if fit.reconstruction.min() >= 0 else -1
    if np.abs(fit.reconstruction).max() <= 1 and (low < floor - 0.5 or high > 1.5):
        note += (
            f" Its output stays within {floor} and 1, as after min-max scaling, but the rows "
            f"run from {low:.3g} to {high:.3g}."
        )
    return note


def order_note(
    model: Autoencoder, fit: Fit, raw: Floats, scaler: Affine, names: Sequence[str], macs: int
) -> list[str]:
    """Names an order of the columns that reconstructs far better, if a short search finds one."""
    if not _GOOD_FIT < _unexplained(fit) < math.inf:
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
    if not (_BETTER_ORDER * best.error < given.error and _unexplained(best) < POOR_FIT):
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
