"""Baselines that carry over from the rows a design was built from."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.machines import rows_by_machine
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.records import Ints

_TIME_CONSTANTS = 2
"""After these, a steady fault shows three quarters of its score."""


class History:
    """A machine that learnt from today's rows would take today's wear for its healthy state."""

    def __init__(
        self, front: FrontEnd, earlier: Dataset | None, later: Callable[[], Iterable[Dataset]]
    ) -> None:
        """`later` reads today's chunks from the first, should a later one be needed early."""
        assert front.machines
        self._front, self._later = front, later
        self._baselines = {
            name: rows
            for name, rows in (self._learning(earlier) if earlier else {}).items()
            if len(rows) == front.machines.baseline_rows and not rows.faulty.any()
        }
        shift = front.machines.smoothing_shift
        self.settling_rows = _TIME_CONSTANTS << shift if shift else 0
        self._unsettled: dict[str, int] = {}
        self.resumed = False
        self.known: set[str] = set()
        self.new: set[str] = set()

    def ahead_of(self, chunk: Dataset) -> list[Dataset]:
        """The rows to read first, so that each known machine learns its old baseline again."""
        names = set(chunk.machine_names()) - {""}
        self.new |= names - self._baselines.keys()
        arriving = [name for name in self._baselines if name in names and name not in self.known]
        self.known.update(arriving)
        now = self._learning(chunk) if arriving else {}
        resumed = [name for name in arriving if not self._starts_alike(name, now.get(name))]
        self.resumed |= bool(resumed)
        if self.settling_rows:
            self._unsettled |= dict.fromkeys(resumed, self.settling_rows)
        return [self._baselines[name] for name in resumed]

    def settled(self, chunk: Dataset, found: Readings) -> Readings:
        """Smoothing starts again at the old baseline, and hides a fault until it has caught up.

        So until then, a row with no alarm is still calibrating.
        """
        if not self._unsettled:
            return found
        status, names = found.status.copy(), chunk.machine_names()
        for name, rows in zip(names, rows_by_machine(chunk.machine_numbers()), strict=True):
            left = self._unsettled.pop(name, 0)
            early = rows[status[rows] == Status.OK][:left]
            status[early[~found.alarm[early]]] = Status.CALIBRATING
            if left > len(early):
                self._unsettled[name] = left - len(early)
        return replace(found, status=status)

    def _starts_alike(self, name: str, new: Dataset | None) -> bool:
        """A recording that starts with all the old rows teaches the old baseline by itself."""
        old = self._baselines[name]
        if new is None or (len(new) < len(old) and self._begins(old, new)):
            new = self._beginnings.get(name)
        return new is not None and len(new) == len(old) and self._begins(old, new)

    def _begins(self, old: Dataset, new: Dataset) -> bool:
        values = (np.hstack([d.features, self._front.regimes.values(d)]) for d in (old, new))
        return np.allclose(next(values)[: len(new)], next(values), rtol=1e-5, atol=0)

    @cached_property
    def _beginnings(self) -> dict[str, Dataset]:
        """The rows that each machine would learn from, in all of today's chunks."""
        kept = None
        for chunk in self._later():
            rows = chunk if kept is None else kept.followed_by(chunk)
            kept = rows.take(self._learning_rows(rows))
        return self._learning(kept) if kept else {}

    def _learning(self, dataset: Dataset) -> dict[str, Dataset]:
        rows = dataset.take(self._learning_rows(dataset))
        if rows.units is None or not len(rows):
            return {}
        machines = rows_by_machine(rows.machine_numbers())
        return {str(rows.units[own[0]]): rows.take(own) for own in machines}

    def _learning_rows(self, dataset: Dataset) -> Ints:
        status = self._front.replace(window=1).prepare(dataset).status
        return np.flatnonzero(status == Status.CALIBRATING)
