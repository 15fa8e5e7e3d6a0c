"""Finding the regimes in the condition columns of healthy rows.

Each column is first cut wherever its values leave a clear gap, which separates states and set
points. Every combination that occurs is a regime. Those that span much of a column are halved.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.regimes import ConditionColumn, Regimes
from hls4ml_flow.records import Floats, Ints
from hls4ml_flow.training.examples import healthy_rows
from hls4ml_flow.training.outliers import rare_strays, stragglers, without

_FEW_STATES = 12
"""A numeric column with no more values than this holds states, however they are spaced."""
_MIN_GAP = 0.02
"""As a share of the column's range."""
_MIN_ROWS_PER_LEVEL = 5
_MAX_COMBINATIONS = 64
_HALVE_UP_TO = 8
_HALVE_WIDER_THAN = 0.4
_MIN_ROWS_PER_HALF = 200
_STRAY_GAP = 0.05
"""A stray within a regime is at least this share of the column's range from the other rows."""


@dataclass(frozen=True)
class Cell:
    """Some rows' condition values, and the bounds within which their box may grow."""

    values: Floats
    floor: Floats
    ceiling: Floats
    margin: Floats

    def box(self) -> tuple[Floats, Floats]:
        low, high = self.values.min(axis=0) - self.margin, self.values.max(axis=0) + self.margin
        return np.maximum(low, self.floor), np.minimum(high, self.ceiling)

    def split(self, column: int, at: float) -> tuple["Cell", "Cell"]:
        below = self.values[:, column] <= at
        ceiling, floor = self.ceiling.copy(), self.floor.copy()
        ceiling[column] = floor[column] = at
        return (
            Cell(self.values[below], self.floor, ceiling, self.margin),
            Cell(self.values[~below], floor, self.ceiling, self.margin),
        )


def fit_regimes(dataset: Dataset, keep_strays: bool = False) -> Regimes:
    """Boxes around the conditions of the healthy, complete rows, stray values aside."""
    healthy = healthy_rows(dataset)
    if not healthy.conditions:
        return Regimes.single()
    columns = [
        ConditionColumn(name=name, states=() if cells.dtype.kind == "f" else _states(cells))
        for name, cells in healthy.conditions.items()
    ]
    values = np.column_stack([column.values(healthy) for column in columns]).astype(float)
    if keep_strays:
        return regimes_around(columns, _cells(columns, values))
    numeric = np.array([not column.states for column in columns])
    if numeric.any():
        values = without(values, rare_strays(values[:, numeric]))
        values = without(values, stragglers(values[:, numeric]))
    cells = _cells(columns, values)
    # A value that is usual in one regime may be a stray in another.
    least_gap = _STRAY_GAP * np.ptp(values, axis=0)
    rest = np.vstack([without(c.values, stragglers(c.values, least_gap)) for c in cells])
    return regimes_around(columns, cells if len(rest) == len(values) else _cells(columns, rest))


def _cells(columns: Sequence[ConditionColumn], values: Floats) -> list[Cell]:
    cells = _combinations(columns, values)
    spans = np.ptp(values, axis=0)
    while len(cells) < _HALVE_UP_TO and _halve_widest(cells, spans):
        pass
    return cells


def regimes_around(columns: Sequence[ConditionColumn], cells: Sequence[Cell]) -> Regimes:
    low, high = np.array([cell.box() for cell in cells]).transpose(1, 0, 2)
    spans = np.ptp(np.concatenate([cell.values for cell in cells]), axis=0)
    names = [", ".join(map(_describe, columns, cell.values.T, spans)) for cell in cells]
    return Regimes.from_boxes(columns, unique_names(names), low, high)


def unique_names(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def _states(cells: np.ndarray) -> tuple[str, ...]:
    """States match whatever their case, so each gets one spelling."""
    return tuple({str(cell).casefold(): str(cell) for cell in np.unique(cells)}.values())


def _combinations(columns: Sequence[ConditionColumn], values: Floats) -> list[Cell]:
    levels = [
        np.repeat(np.arange(len(column.states), dtype=float)[:, None], 2, axis=1)
        if column.states
        else _levels(cells)
        for column, cells in zip(columns, values.T, strict=True)
    ]
    while True:
        codes = np.column_stack(list(map(_level_of, levels, values.T)))
        combinations, inverse = np.unique(codes, axis=0, return_inverse=True)
        counts = [0 if c.states else len(own) for c, own in zip(columns, levels, strict=True)]
        if len(combinations) <= _MAX_COMBINATIONS or max(counts) <= _FEW_STATES:
            break
        # A coarsely rounded measurement, such as whole degrees, looks like many states.
        finest = int(np.argmax(counts))
        levels[finest] = np.array([[values[:, finest].min(), values[:, finest].max()]])
    cells = []
    for index, combination in enumerate(combinations):
        rows = values[inverse == index]
        room = [_room(own, code, len(rows)) for own, code in zip(levels, combination, strict=True)]
        floor, ceiling, margin = np.array(room).T
        margin = np.maximum(margin, np.ptp(rows, axis=0) * (0.15 + 3 / len(rows)))
        cells.append(Cell(rows, floor, ceiling, margin * [not c.states for c in columns]))
    return cells


def _levels(values: Floats) -> Floats:
    """The lowest and highest value of each group that clear gaps set apart. Shape (groups, 2)."""
    distinct = np.unique(values)
    low, high = distinct, distinct
    if len(distinct) > _FEW_STATES:
        # A stray value or two must not set the scale.
        inner_range = np.ptp(np.sort(values)[2:-2])
        keep = np.diff(distinct) > _MIN_GAP * inner_range
        while True:
            low, high = low[np.r_[True, keep]], high[np.r_[keep, True]]
            width = high - low
            keep = low[1:] - high[:-1] > 0.5 * np.maximum(width[1:], width[:-1])
            if keep.all():
                break
    if len(values) < _MIN_ROWS_PER_LEVEL * len(low):
        return distinct[None, [0, -1]]
    return np.column_stack([low, high])


def _level_of(levels: Floats, values: Floats) -> Ints:
    return np.searchsorted(levels[:, 0], values, side="right") - 1


def _room(levels: Floats, level: int, rows: int) -> tuple[float, float, float]:
    """Halfway to the neighbouring levels, and the least margin for a level with `rows` rows."""
    gaps = np.r_[np.inf, levels[1:, 0] - levels[:-1, 1], np.inf]
    low, high = levels[level]
    nearest = gaps.min() if len(levels) > 1 else 0.2 * abs(high) * (low == high)
    margin = max(0.05 * nearest, (high - low) * min(1, 3 / rows), 1e-6 * (high == low == 0))
    return low - gaps[level] / 2, high + gaps[level + 1] / 2, margin


def _halve_widest(cells: list[Cell], spans: Floats) -> bool:
    """Split one cell at a median, in place. False when none is both wide and well filled."""
    shares = np.array([np.ptp(cell.values, axis=0) for cell in cells]) / np.where(spans, spans, 1)
    for position in np.argsort(-shares, axis=None, kind="stable"):
        index, column = divmod(int(position), len(spans))
        if shares[index, column] <= _HALVE_WIDER_THAN:
            break
        halves = cells[index].split(column, float(np.median(cells[index].values[:, column])))
        if min(len(half.values) for half in halves) >= _MIN_ROWS_PER_HALF:
            cells[index : index + 1] = halves
            return True
    return False


def _describe(column: ConditionColumn, values: Floats, span: float) -> str:
    if column.states:
        return f"{column.name}={column.states[int(values[0])]}"
    low, high = values.min(), values.max()
    if low == high:
        return f"{column.name}={low:.10g}"
    decimals = 1 - int(np.floor(np.log10(span)))
    ends = [low, high] if high - low > _MIN_GAP * span else [np.median(values)]
    rounded = dict.fromkeys(f"{round(float(end), decimals) + 0:.10g}" for end in ends)
    return f"{column.name}={'..'.join(rounded)}"
