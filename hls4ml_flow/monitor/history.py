"""Baselines that carry over from the rows a design was built from."""

from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.machines import rows_by_machine
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.records import Ints


class History(NamedTuple):
    rows: Dataset
    """To go ahead of the new rows, so that each known machine learns its old baseline again."""
    known: int
    new: int


def baseline_history(front: FrontEnd, earlier: Dataset, later: Dataset) -> History:
    """A machine that learnt from today's rows would take today's wear for its healthy state."""
    before, now = _learning_rows(front, earlier), _learning_rows(front, later)
    names = set() if later.units is None else set(later.units.tolist()) - {""}
    assert front.machines
    known = [
        name
        for name, rows in before.items()
        if name in names
        and len(rows) == front.machines.baseline_rows
        and not earlier.faulty[rows].any()
    ]

    def starts_alike(name: str) -> bool:
        """A recording that starts with all the old rows teaches the old baseline by itself."""
        if len(now.get(name, ())) != len(before[name]):
            return False
        old, new = earlier.take(before[name]), later.take(now[name])
        values = (np.hstack([d.features, front.regimes.values(d)]) for d in (old, new))
        return np.allclose(next(values), next(values), rtol=1e-5, atol=0)

    replayed = [before[name] for name in known if not starts_alike(name)]
    rows = earlier.take(np.concatenate([np.zeros(0, np.int64), *replayed]))
    return History(rows, len(known), len(names) - len(known))


def _learning_rows(front: FrontEnd, dataset: Dataset) -> dict[str, Ints]:
    rows = np.flatnonzero(front.replace(window=1).prepare(dataset).status == Status.CALIBRATING)
    if dataset.units is None or not len(rows):
        return {}
    machines = (rows[positions] for positions in rows_by_machine(dataset.machine_numbers()[rows]))
    return {str(dataset.units[machine[0]]): machine for machine in machines}
