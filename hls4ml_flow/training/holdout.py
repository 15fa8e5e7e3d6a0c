"""Choosing the healthy rows that thresholds are set on, and that training never sees."""

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.machines import rows_by_machine
from hls4ml_flow.monitor.regimes import Regimes
from hls4ml_flow.records import Bools, Ints

_FLEET = 4
_LEAST_ROWS = 5
_LEAST_FITTED_SHARE = 0.25


def hold_out(healthy: Dataset, regimes: Regimes, share: float, baseline_rows: int) -> Bools:
    """Whole machines from a fleet, or else the latest rows of each machine in each regime.

    Neighbouring rows resemble each other, so rows drawn at random would give thresholds too low.
    """
    machine, regime = healthy.machine_numbers(), regimes.assign(regimes.values(healthy))
    scored = np.flatnonzero(np.bincount(machine) > baseline_rows)
    if len(scored) < _FLEET:
        return _latest(machine * (regime.max() + 1) + regime, share)
    count = max(1, round(share * len(scored)))
    held = np.isin(machine, scored[((np.arange(count) + 0.5) * len(scored) / count).astype(int)])
    # A regime that mostly those machines visit still needs rows to be learned from.
    starved = np.bincount(regime, ~held) < _LEAST_FITTED_SHARE * np.bincount(regime)
    return np.where(starved[regime], _latest(regime, share), held)


def _latest(group: Ints, share: float) -> Bools:
    latest = np.zeros(len(group), bool)
    for rows in rows_by_machine(group):
        latest[rows[len(rows) - int(share * len(rows)) :]] = True
    return latest


def require_rows(held_out: Bools, what: str) -> None:
    fitted, held = (~held_out).sum(), held_out.sum()
    if min(fitted, held) < _LEAST_ROWS:
        raise FlowError(
            f"There are too few {what}: {fitted} to train on and {held} to set thresholds on, "
            f"where each needs {_LEAST_ROWS} and should have hundreds. Record more."
        )
