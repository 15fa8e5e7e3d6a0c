"""Finding regimes in the features, for data with no condition column."""

from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.regimes import MAX_COLUMNS, ConditionColumn, Regimes
from hls4ml_flow.records import Floats
from hls4ml_flow.training.outliers import rare_strays, without
from hls4ml_flow.training.regimes import Cell, regimes_around

_MOST_REGIMES = 16
_LEAST_ROWS, _LEAST_SHARE = 20, 0.02
_STRAY_SHARE = 0.005
"""This share of the rows may lie in a valley, as they do while a machine changes state."""
_LEAST_WIDTH = 0.4
"""Of a valley, in standard deviations of the rows that it divides."""


class _Valley(NamedTuple):
    merit: float
    cell: int
    feature: int
    middle: float


def discover_regimes(healthy: Dataset) -> Regimes:
    """Cut the rows at the widest empty valley in any feature, until none is left.

    The boxes meet at the cuts and reach far beyond the data, so that a fault which moves one of
    these features is still scored.
    """
    features = without(healthy.features, rare_strays(healthy.features))
    spans = np.ptp(features, axis=0)
    # The steps of a coarsely rounded feature are not valleys.
    steps = np.array([np.diff(np.unique(column)).min(initial=np.inf) for column in features.T])
    least = max(_LEAST_ROWS, int(_LEAST_SHARE * len(features)))
    unbounded = np.full(len(spans), np.inf)
    cells = [Cell(features, -unbounded, unbounded, 4 * spans)]
    used: list[int] = []
    while len(cells) < _MOST_REGIMES:
        valleys = [
            # Each new feature is one more that the hardware must compare.
            _Valley(width * (1.5 if feature in used else 1), index, feature, middle)
            for index, cell in enumerate(cells)
            for feature in (used if len(used) == MAX_COLUMNS else range(len(spans)))
            for width, middle in [_widest_valley(cell.values[:, feature], least, steps[feature])]
            if width > _LEAST_WIDTH
        ]
        if not valleys:
            break
        _, index, feature, middle = max(valleys)
        cells[index : index + 1] = cells[index].split(feature, middle)
        used = sorted({*used, feature})
    if not used:
        return Regimes.single()
    return regimes_around(
        [ConditionColumn(name=healthy.feature_names[feature]) for feature in used],
        [Cell(c.values[:, used], c.floor[used], c.ceiling[used], c.margin[used]) for c in cells],
    )


def _widest_valley(values: Floats, least: int, step: float) -> tuple[float, float]:
    """Its width in standard deviations and its middle, with `least` rows on either side."""
    strays = 1 + int(_STRAY_SHARE * len(values))
    inner = np.sort(values)[least - 1 : len(values) - least + 1]
    widths = inner[strays:] - inner[:-strays]
    if not len(widths) or widths.max() < 2.5 * step:
        return 0.0, 0.0
    start = int(widths.argmax())
    return float(widths[start] / values.std()), float(inner[start] + widths[start] / 2)
