"""Finding the gross outliers among healthy rows. One of them can blind a standard deviation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.monitor.regimes import UNKNOWN, Regimes
from hls4ml_flow.records import Bools, Floats, Ints
from hls4ml_flow.training.conditioning import fit_conditioning
from hls4ml_flow.training.examples import healthy_rows, is_healthy
from hls4ml_flow.training.outliers import centred, resolution, stray_distances

LARGEST_VALUE = 1e30
_LARGEST_SHARE = 0.1
"""Among very many features most rows are odd in one, and that is then the norm."""


class Screened(NamedTuple):
    dataset: Dataset
    """With the outliers labelled faulty, so that nothing is fitted to them."""
    outliers: int
    notes: list[str]


def screen(dataset: Dataset, regimes: Regimes, keep_outliers: bool = False) -> Screened:
    """Set aside the healthy rows that lie in no regime, or far from the others in theirs."""
    healthy = healthy_rows(dataset)
    conditions = regimes.values(healthy)
    regime = regimes.assign(conditions)
    known = regime != UNKNOWN
    distance = np.zeros(healthy.features.shape)
    if known.any() and not keep_outliers:
        distance[known] = _distances(healthy.take(known), regimes, regime[known])
    furthest = distance.max(axis=1)
    most = max(1, int(_LARGEST_SHARE * len(healthy)))
    kept = np.argsort(-furthest, kind="stable")[most:]
    distance[kept] = 0
    is_outlier = ~known | distance.any(axis=1)
    if not is_outlier.any():
        return Screened(dataset, 0, [])

    names = [*(column.name for column in regimes.columns), *healthy.feature_names]
    counts = np.r_[_outside(conditions[~known], regimes).sum(axis=0), (distance > 0).sum(axis=0)]
    order = np.argsort(-counts, kind="stable")
    columns = list_names([f"{names[at]} ({counts[at]:,})" for at in order if counts[at]])
    rows = np.flatnonzero(is_healthy(dataset))[is_outlier]
    notes = [
        f"Left out {len(rows):,} of {len(healthy):,} healthy rows as gross outliers, the first in "
        f"row {rows[0] + 1:,}. By column: {columns}. If such rows are normal, give them a "
        "--condition of their own, record more of them, or train with --keep-outliers."
    ]
    if more := np.count_nonzero(furthest[kept]):
        notes.append(
            f"Kept {more:,} lesser outliers, as at most {_LARGEST_SHARE:.0%} of the rows are left "
            "out. They can hide faults: empty the cells that are no measurements."
        )
    faulty = dataset.faulty.copy()
    faulty[rows] = True
    return Screened(replace(dataset, faulty=faulty), len(rows), notes)


def _distances(healthy: Dataset, regimes: Regimes, regime: Ints) -> Floats:
    with np.errstate(over="ignore"):
        step = resolution(healthy.features)
        distance = stray_distances(healthy.features, regime, step)
    # A value within its regime's range may still be far from what its condition and machine give.
    rest = np.flatnonzero(((distance == 0) & (np.abs(healthy.features) <= LARGEST_VALUE)).all(1))
    if len(rest) and (healthy.conditions or healthy.units is not None):
        rows = healthy.take(rest)
        conditioning, _ = fit_conditioning(rows, regimes, "regression")
        expected = conditioning.expected(regime[rest], regimes.values(rows))
        residual = centred(rows.features - expected, rows.machine_numbers())
        distance[rest] = stray_distances(residual, regime[rest], step)
    return distance


def _outside(conditions: Floats, regimes: Regimes) -> Bools:
    """The columns in which each row misses the regime that it misses in the fewest."""
    misses = (conditions[:, None] < regimes.low) | (conditions[:, None] >= regimes.high)
    return np.asarray(misses[np.arange(len(misses)), misses.sum(axis=2).argmin(axis=1)])
