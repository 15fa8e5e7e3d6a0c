"""The individual machine: its own baseline, and causal smoothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.records import Bools, Floats, Ints, Record

GLITCH = 1024.0
"""A conditioned value this large saturates: its row alarms, and changes no state."""


class Tracked(NamedTuple):
    values: NDArray[Any]
    calibrating: Bools
    odd_baseline: Bools
    saturated: Bools


@dataclass
class MachineState:
    """What is remembered of a machine, so that rows can be read a chunk at a time."""

    learnt_rows: int = 0
    learnt_sum: Any = 0
    smoothed: Any = 0
    latest: NDArray[Any] | None = None
    """The rows that its next window starts with."""
    over: Bools = field(default_factory=lambda: np.zeros(0, bool))
    """Its latest alarms before debounce."""

    def learn(self, rows: Ints, values: NDArray[Any], baseline_rows: int) -> tuple[Ints, Ints]:
        """Add to the baseline while it is short. Returns the rows that did, and the later ones."""
        learning, later = np.split(rows, [baseline_rows - self.learnt_rows])
        self.learnt_rows += len(learning)
        self.learnt_sum = self.learnt_sum + values[learning].sum(axis=0)
        return learning, later


Carried = list[MachineState] | None
"""By one chunk's machine numbers, changed in place. None starts every machine afresh."""


def rows_by_machine(machine: Ints) -> Iterator[Ints]:
    order = np.argsort(machine, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(machine[order])) + 1)


def each_machine(
    machine: Ints, among: Bools, carried: Carried
) -> Iterator[tuple[Ints, MachineState]]:
    """Each machine that has rows `among` these, with those rows."""
    chosen = np.flatnonzero(among)
    for positions in rows_by_machine(machine[chosen]) if len(chosen) else ():
        rows = chosen[positions]
        yield rows, MachineState() if carried is None else carried[machine[rows[0]]]


class Machines(Record):
    """Subtract each machine's mean over its first rows, then smooth exponentially from zero."""

    baseline_rows: int
    smoothing_shift: int
    """The smoothing factor is `2**-smoothing_shift`."""
    baseline_limit: Floats
    """Per feature. A baseline further than this from zero is unlike the healthy fleet."""

    def track(self, conditioned: Floats, machine: Ints, carried: Carried = None) -> Tracked:
        """Follow each machine through its rows. Context inputs pass through."""
        from scipy.signal import lfilter  # Half a second, which the integer reference can spare.

        features = len(self.baseline_limit)
        alpha = 2.0**-self.smoothing_shift
        values = conditioned.copy()
        values[:, :features] = 0
        saturated = np.asarray((np.abs(conditioned[:, :features]) >= GLITCH).any(axis=1))
        calibrating = np.zeros(len(values), bool)
        odd_baseline = np.zeros(len(values), bool)
        for rows, state in each_machine(machine, ~saturated, carried):
            learning, later = state.learn(rows, conditioned[:, :features], self.baseline_rows)
            calibrating[learning] = True
            if len(later):
                baseline = state.learnt_sum / self.baseline_rows
                odd_baseline[later] = (np.abs(baseline) > self.baseline_limit).any()
                deviation = conditioned[later, :features] - baseline
                before = np.full((1, features), (1 - alpha) * state.smoothed)
                smoothed, _ = lfilter([alpha], [1, alpha - 1], deviation, axis=0, zi=before)
                values[later, :features], state.smoothed = smoothed, smoothed[-1].copy()
        return Tracked(values, calibrating, odd_baseline, saturated)
