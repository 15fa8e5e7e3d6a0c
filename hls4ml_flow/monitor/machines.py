"""The individual machine: its own baseline, and causal smoothing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from hls4ml_flow.records import Bools, Floats, Ints, Record

GLITCH = 1024.0
"""A conditioned value this large saturates: its row alarms, and changes no state."""


class Tracked(NamedTuple):
    values: NDArray[Any]
    calibrating: Bools
    odd_baseline: Bools
    saturated: Bools


def rows_by_machine(machine: Ints) -> Iterator[Ints]:
    order = np.argsort(machine, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(machine[order])) + 1)


class Machines(Record):
    """Subtract each machine's mean over its first rows, then smooth exponentially from zero."""

    baseline_rows: int
    smoothing_shift: int
    """The smoothing factor is `2**-smoothing_shift`."""
    baseline_limit: Floats
    """Per feature. A baseline further than this from zero is unlike the healthy fleet."""

    def track(self, conditioned: Floats, machine: Ints) -> Tracked:
        """Follow each machine through its rows. Context inputs pass through."""
        features = len(self.baseline_limit)
        alpha = 2.0**-self.smoothing_shift
        values = conditioned.copy()
        values[:, :features] = 0
        saturated = np.asarray((np.abs(conditioned[:, :features]) >= GLITCH).any(axis=1))
        calibrating = np.zeros(len(values), bool)
        odd_baseline = np.zeros(len(values), bool)
        for rows in rows_by_machine(machine):
            learning, later = np.split(rows[~saturated[rows]], [self.baseline_rows])
            calibrating[learning] = True
            if len(later):
                baseline = conditioned[learning, :features].mean(axis=0)
                odd_baseline[later] = (np.abs(baseline) > self.baseline_limit).any()
                deviation = conditioned[later, :features] - baseline
                values[later, :features] = lfilter([alpha], [1, alpha - 1], deviation, axis=0)
        return Tracked(values, calibrating, odd_baseline, saturated)
