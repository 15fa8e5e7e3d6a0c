"""Regimes between trained ones, where leaving a trained one out shows that this works.

Regimes that differ in one numeric column form a chain. Each inner one is predicted from its two
neighbours, as if it had never been recorded. The errors of those predictions decide which gaps are
bridged, and set the scale and the thresholds there.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.conditioning import Conditioning
from hls4ml_flow.monitor.monitor import FrontEnd, Monitor
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.monitor.regimes import BETWEEN, MAX_REGIMES, Regimes
from hls4ml_flow.records import Bools, Floats
from hls4ml_flow.training.regimes import unique_names
from hls4ml_flow.training.statistics import group_means
from hls4ml_flow.training.thresholds import HealthyScores

_SHORTEST_CHAIN = 4
_LARGEST_ERROR = 3.0
"""The root mean square error of a prediction, in healthy standard deviations."""
_LEVELS = ("threshold", "warning", "typical_score", "typical_reconstruction_error")


class _Line(NamedTuple):
    """One regime's entries in a `Conditioning`."""

    mean: Floats
    scale: Floats
    slope: Floats


class _Bridge(NamedTuple):
    name: str
    low: Floats
    high: Floats
    line: _Line
    levels: Floats
    """In the order of `_LEVELS`."""


def with_scatter(front: FrontEnd, healthy: Dataset) -> FrontEnd:
    """Widen each chain's scales by how far its regimes scatter around the line through them.

    One recording at a set point understates how much the next one will differ.
    """
    scale = front.conditioning.scale.copy()
    for column, chain in _chains(front.regimes):
        if good := _Chain(front, healthy, column, chain).predictable():
            errors = np.array(list(good.values())) * front.conditioning.scale[list(good)]
            widened = np.sqrt(front.conditioning.scale[chain] ** 2 + np.mean(errors**2, axis=0))
            scale[chain] = np.maximum(scale[chain], widened)
    return front.replace(conditioning=front.conditioning.replace(scale=scale))


def with_interpolation(
    monitor: Monitor, healthy: Dataset, usable: Bools, rates: tuple[float, float]
) -> Monitor:
    """Levels for the wanted `rates` of false alarms and of warnings, from the `usable` rows."""
    regimes = monitor.front.regimes
    bridges = [
        bridge
        for column, chain in _chains(regimes)
        for bridge in _Chain(monitor.front, healthy, column, chain).bridges(monitor, usable, rates)
    ][: MAX_REGIMES - len(regimes.names)]
    if not bridges:
        return monitor
    names, low, high, lines, levels = zip(*bridges, strict=True)
    regimes = regimes.replace(
        names=tuple(unique_names([*regimes.names, *names])),
        low=np.vstack([regimes.low, low]),
        high=np.vstack([regimes.high, high]),
    )
    conditioning = _stacked([*_lines(monitor.front), *lines])
    return monitor.replace(
        front=monitor.front.replace(regimes=regimes, conditioning=conditioning),
        **{
            name: np.r_[getattr(monitor, name), values]
            for name, values in zip(_LEVELS, np.transpose(levels), strict=True)
        },
    )


def _chains(regimes: Regimes) -> Iterator[tuple[int, list[int]]]:
    """Each numeric column's runs of regimes that overlap in all other columns, in rising order."""
    overlap = (regimes.low[:, None] < regimes.high) & (regimes.high[:, None] > regimes.low)
    for column in (index for index, own in enumerate(regimes.columns) if not own.states):
        alike = np.asarray(np.delete(overlap, column, axis=2).all(axis=2))
        chains: list[list[int]] = []
        for regime in np.argsort(regimes.low[:, column], kind="stable").tolist():
            for chain in chains:
                if alike[regime, chain].all() and not overlap[regime, chain[-1], column]:
                    chain.append(regime)
                    break
            else:
                chains.append([regime])
        yield from ((column, chain) for chain in chains if len(chain) >= _SHORTEST_CHAIN)


def _lines(front: FrontEnd) -> list[_Line]:
    conditioning = front.conditioning
    slope = conditioning.slope
    if slope is None:
        slope = np.zeros((*front.regimes.low.shape, conditioning.mean.shape[1]))
    return list(map(_Line, conditioning.mean, conditioning.scale, slope))


def _stacked(lines: list[_Line]) -> Conditioning:
    mean, scale, slope = map(np.array, zip(*lines, strict=True))
    return Conditioning(mean=mean, scale=scale, slope=slope)


class _Chain:
    def __init__(self, front: FrontEnd, healthy: Dataset, column: int, chain: list[int]) -> None:
        self.front, self.healthy, self.column, self.chain = front, healthy, column, chain
        self.regimes, self.lines = front.regimes, _lines(front)
        conditions = self.regimes.values(healthy)
        self.regime = self.regimes.assign(conditions)
        self.centres = group_means(conditions, self.regime, len(self.lines))
        self.position = self.centres[:, column]
        self.neighbours = {chain[i]: (chain[i - 1], chain[i + 1]) for i in range(1, len(chain) - 1)}

    def predictable(self) -> dict[int, Floats]:
        """The regimes that their neighbours predict, with the error in standard deviations."""
        errors = {regime: self._error(regime) for regime in self.neighbours}
        good = {r: e for r, e in errors.items() if np.sqrt(np.mean(e**2)) <= _LARGEST_ERROR}
        return good if len(good) > 1 else {}

    def bridges(
        self, monitor: Monitor, usable: Bools, rates: tuple[float, float]
    ) -> Iterator[_Bridge]:
        if not (good := self.predictable()):
            return
        widening = np.ones(len(self.lines[0].scale))
        scatter = np.mean(np.square(list(good.values())), axis=0)
        widening[: len(scatter)] = np.sqrt(1 + scatter)
        left_out = [self._read_without(monitor, usable, regime, widening) for regime in good]
        score = np.concatenate([readings.score for readings in left_out])
        error = np.concatenate([readings.reconstruction_error for readings in left_out])
        if not len(score):
            return
        one = np.zeros(len(score), np.int64)
        scores, errors_left = (HealthyScores(values, one, one, 1) for values in (score, error))
        levels = np.concatenate(
            [*map(scores.level, rates), scores.typical(), errors_left.typical()]
        )
        # Two close neighbours prove nothing about the middle of a wide gap.
        reach = max(
            np.abs(self.position[[*self.neighbours[r]]] - self.position[r]).min() for r in good
        )
        for below, above in pairwise(self.chain):
            gap = self.position[above] - self.position[below]
            are_codes = round(gap, 6) == 1 and round(self.position[below], 6) % 1 == 0
            failed = {below, above} & self.neighbours.keys() - good.keys()
            low, high = self._box(below, above)
            if (low < high).all() and gap <= 2.5 * reach and not are_codes and not failed:
                name = f"{BETWEEN}{self.regimes.names[below]} and {self.regimes.names[above]}"
                yield _Bridge(name, low, high, self._line(below, above, widening), levels)

    def _box(self, below: int, above: int) -> tuple[Floats, Floats]:
        low = self.regimes.low[[below, above]].max(axis=0)
        high = self.regimes.high[[below, above]].min(axis=0)
        low[self.column], high[self.column] = high[self.column], low[self.column]
        return low, high

    def _expected(self, line: _Line, regime: int) -> Floats:
        return np.asarray(line.mean + self.centres[regime] @ line.slope)

    def _line(self, below: int, above: int, widening: Floats | float = 1.0) -> _Line:
        """The straight line through both regimes' centres."""
        lower, upper = self.lines[below], self.lines[above]
        slope = (lower.slope + upper.slope) / 2
        slope[self.column] = 0
        step = self.centres[above] - self.centres[below]
        start = self._expected(lower, below)
        rise = self._expected(upper, above) - start - step @ slope
        slope[self.column] = rise / step[self.column]
        scale = np.maximum(lower.scale, upper.scale) * widening
        return _Line(start - self.centres[below] @ slope, scale, slope)

    def _error(self, regime: int) -> Floats:
        line = self._line(*self.neighbours[regime])
        error = self._expected(line, regime) - self._expected(self.lines[regime], regime)
        return (error / line.scale)[: len(self.front.features)]

    def _read_without(
        self, monitor: Monitor, usable: Bools, regime: int, widening: Floats
    ) -> Readings:
        """The regime's scored rows, conditioned only by what its neighbours say."""
        lines = self.lines.copy()
        lines[regime] = self._line(*self.neighbours[regime], widening)
        front = self.front.replace(conditioning=_stacked(lines))
        rows = (self.regime == regime) | front.has_state
        readings = monitor.replace(front=front).read(self.healthy.take(rows))
        scored = usable[rows] & (readings.status == Status.OK)
        return readings.take((readings.regime == regime) & scored)
