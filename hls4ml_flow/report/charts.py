"""What the page plots, thinned to a size that does not depend on the number of rows.

Scores are in decades over their condition's threshold, so zero is the threshold everywhere.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.quantize.gate import ACCURATE_UP_TO, relative_error
from hls4ml_flow.records import Bools, Document, Floats, Ints, Record

DECADES = 3
"""Plots reach this far to each side of the threshold. Scores beyond lie on their edge."""
ERROR_EDGES = np.linspace(-6, 0, 37)
"""In decades. The outer bins also take all that lies beyond them."""
MOST_PLOTTED, MOST_LISTED = 48, 1000
_SPANS = 400
_GRID = 120
_ALL_POINTS, _MOST_POINTS = 16_000, 400
_MOST_EPISODES, _MOST_FEATURES = 10, 10


class Spread(Record):
    points: Floats
    """Shape (points, 2): float and RTL scores."""
    errors: Ints
    """Rows in each bin of `ERROR_EDGES`."""


class ConditionChart(Record):
    rows: Spread
    faults: Spread
    healthy_rows: int
    """Scored, and not labelled faulty."""
    float_false_alarms: int
    rtl_false_alarms: int


class Timeline(Record):
    """An entry for each span of a machine's rows. One row is enough to mark its span."""

    low: Floats
    high: Floats
    """NaN where no row has a score."""
    alarm: Bools
    unscored: Bools
    faulty: Bools


class Machine(Record):
    name: str
    rows: int
    alarms: int
    first_alarm: int | None
    """A row of the data, from 1."""
    features: tuple[str, ...]
    """Those that most often lead its alarms."""
    timeline: Timeline | None


class Episode(Record):
    """Alarms on consecutive rows of one machine."""

    machine: str
    first_row: int
    rows: int
    peak: float | None
    """Over the threshold. None if it saturated."""
    cause: tuple[str, ...]
    """At the peak."""


class Charts(Document):
    FORMAT: ClassVar[int] = 1

    has_labels: bool
    conditions: tuple[ConditionChart, ...]
    machines: tuple[Machine, ...]
    machine_count: int
    alarming_machines: int
    alarms: int
    leading: dict[str, tuple[int, int]]
    """For each feature, the alarms that it led, and those with it among the top three."""
    episodes: tuple[Episode, ...]
    episode_count: int


class Run(NamedTuple):
    """Rows, with what the float monitor and the RTL made of them."""

    rows: Dataset
    exact: Readings
    rtl: Readings


def make_charts(monitor: Monitor, real: Run, faults: Run) -> Charts:
    regimes = range(len(monitor.threshold))
    most = min(_MOST_POINTS, _ALL_POINTS // len(regimes))
    by_regime = [_scored_by_regime(run.exact, len(regimes)) for run in (real, faults)]
    conditions = []
    for regime, rows, fault in zip(regimes, *by_regime, strict=True):
        healthy = rows[~real.rows.faulty[rows]]
        conditions.append(
            ConditionChart(
                rows=_spread(monitor, regime, real, rows, most),
                faults=_spread(monitor, regime, faults, fault, most),
                healthy_rows=len(healthy),
                float_false_alarms=int(real.exact.alarm[healthy].sum()),
                rtl_false_alarms=int(real.rtl.alarm[healthy].sum()),
            )
        )
    fleet = _Fleet(monitor, real)
    episodes, episode_count = fleet.episodes()
    return Charts(
        has_labels=bool(real.rows.faulty.any()),
        conditions=tuple(conditions),
        machines=fleet.machines(),
        machine_count=len(fleet.alarms),
        alarming_machines=int((fleet.alarms > 0).sum()),
        alarms=int(fleet.alarms.sum()),
        leading=fleet.leading(np.flatnonzero(real.rtl.alarm)),
        episodes=episodes,
        episode_count=episode_count,
    )


def _scored_by_regime(exact: Readings, regimes: int) -> list[Ints]:
    rows = np.flatnonzero(exact.is_scored)
    regime = exact.regime[rows].astype(np.uint8)
    ends = np.cumsum(np.bincount(regime, minlength=regimes))
    return np.split(rows[np.argsort(regime, kind="stable")], ends[:-1])


def _decades(ratio: Floats) -> Floats:
    return np.log10(np.clip(ratio, 10.0**-DECADES, 10.0**DECADES))


def _spread(monitor: Monitor, regime: int, run: Run, rows: Ints, most: int) -> Spread:
    threshold = monitor.threshold[regime]
    exact, found = run.exact.score[rows], np.nan_to_num(run.rtl.score[rows])
    with np.errstate(over="ignore"):
        points = _decades(np.column_stack([exact, found]) / threshold)
    # One row stands for each cell of a grid, so a lone outlier stays.
    cells = np.rint((points + DECADES) * (_GRID / 2 / DECADES)).astype(np.int64) @ [_GRID + 1, 1]
    chosen = np.full((_GRID + 1) ** 2, -1)
    chosen[cells] = np.arange(len(cells))
    points = points[chosen[chosen >= 0]]
    if len(points) > most:
        furthest = np.argsort(-np.abs(points[:, 0] - points[:, 1]))[: most // 2]
        points = points[np.union1d(furthest, np.linspace(0, len(points) - 1, most // 2, dtype=int))]
    measured = exact <= ACCURATE_UP_TO * threshold
    errors = relative_error(found[measured], exact[measured], monitor.typical_score[regime])
    decades = np.log10(np.clip(errors, *10 ** ERROR_EDGES[[0, -1]]))
    return Spread(points=points, errors=np.histogram(decades, ERROR_EDGES)[0])


class _Fleet:
    """The RTL's readings, with each machine's rows together and in order."""

    def __init__(self, monitor: Monitor, run: Run) -> None:
        self._run, self._names = run, monitor.front.contribution_names()
        numbers, found = run.rows.machine_numbers(), run.rtl
        self._order = np.argsort(numbers, kind="stable")
        self._starts = np.r_[0, np.cumsum(np.bincount(numbers))]
        # Broken RTL may give any regime.
        threshold = monitor.threshold.take(found.regime, mode="clip")
        ratio = np.where(found.is_scored, found.score / threshold, np.nan)
        self._ratio = np.where(found.status == Status.SATURATED, np.inf, ratio)
        self.alarms = np.bincount(numbers[found.alarm], minlength=len(self._starts) - 1)

    def machines(self) -> tuple[Machine, ...]:
        """Those that alarm come first, and only they are listed once the plots run out."""
        ranked = np.argsort(-self.alarms, kind="stable")
        count = max(MOST_PLOTTED, min(MOST_LISTED, np.count_nonzero(self.alarms)))
        return tuple(
            self._machine(self._order[slice(*self._starts[number : number + 2])], at < MOST_PLOTTED)
            for at, number in enumerate(ranked[:count])
        )

    def leading(self, alarms: Ints) -> dict[str, tuple[int, int]]:
        top = self._run.rtl.top_features[alarms]
        top = np.where((top >= 0) & (top < len(self._names)), top, len(self._names))
        first, among = (
            np.bincount(part.ravel(), minlength=len(self._names) + 1)[:-1]
            for part in (top[:, 0], top)
        )
        ranked = np.lexsort([-among, -first])[:_MOST_FEATURES]
        return {self._names[at]: (int(first[at]), int(among[at])) for at in ranked if among[at]}

    def episodes(self) -> tuple[tuple[Episode, ...], int]:
        """The highest few, and how many there are."""
        places = np.flatnonzero(self._run.rtl.alarm[self._order])
        if not len(places):
            return (), 0
        starts = np.flatnonzero((np.diff(places, prepend=-2) > 1) | np.isin(places, self._starts))
        rows = self._order[places]
        ratio = np.nan_to_num(self._ratio[rows], posinf=np.inf)
        ends = np.r_[starts[1:], len(rows)]
        episodes = []
        for at in np.argsort(-np.maximum.reduceat(ratio, starts), kind="stable")[:_MOST_EPISODES]:
            peak = starts[at] + ratio[starts[at] : ends[at]].argmax()
            episodes.append(
                Episode(
                    machine=self._name(rows[peak]),
                    first_row=rows[starts[at]] + 1,
                    rows=ends[at] - starts[at],
                    peak=ratio[peak] if np.isfinite(ratio[peak]) else None,
                    cause=self._cause(rows[peak]),
                )
            )
        return tuple(episodes), len(starts)

    def _cause(self, row: int) -> tuple[str, ...]:
        found = self._run.rtl
        if found.odd_baseline[row]:
            return ("a baseline unlike the fleet's",)
        return tuple(self._names[i] for i in found.top_features[row] if 0 <= i < len(self._names))

    def _name(self, row: int) -> str:
        units = self._run.rows.units
        return "All rows" if units is None else str(units[row]) or "No machine given"

    def _machine(self, rows: Ints, is_plotted: bool) -> Machine:
        alarms = rows[self._run.rtl.alarm[rows]]
        leaders = [name for name, (led, _) in self.leading(alarms).items() if led]
        return Machine(
            name=self._name(rows[0]),
            rows=len(rows),
            alarms=len(alarms),
            first_alarm=alarms[0] + 1 if len(alarms) else None,
            features=tuple(leaders[:3]),
            timeline=self._timeline(rows) if is_plotted else None,
        )

    def _timeline(self, rows: Ints) -> Timeline:
        spans = min(_SPANS, len(rows))
        starts, ratio = np.arange(spans) * len(rows) // spans, self._ratio[rows]
        return Timeline(
            low=_decades(np.fmin.reduceat(ratio, starts)),
            high=_decades(np.fmax.reduceat(ratio, starts)),
            alarm=np.logical_or.reduceat(self._run.rtl.alarm[rows], starts),
            unscored=np.logical_or.reduceat(np.isnan(ratio), starts),
            faulty=np.logical_or.reduceat(self._run.rows.faulty[rows], starts),
        )
