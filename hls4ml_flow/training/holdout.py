"""Choosing the healthy rows that thresholds are set on, and that training never sees."""

from dataclasses import replace

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.machines import rows_by_machine
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.monitor.regimes import Regimes
from hls4ml_flow.records import Bools, Ints
from hls4ml_flow.training.examples import is_healthy, usable

_FLEET = 4
_LEAST_ROWS = 5
_LEAST_FITTED_SHARE = 0.25


def hold_out(healthy: Dataset, regimes: Regimes, share: float, unscored_rows: int) -> Bools:
    """Whole machines from a fleet, or else the latest rows of each machine in each regime.

    Neighbouring rows resemble each other, so rows drawn at random would give thresholds too low.
    `unscored_rows` is how many of a machine's first rows fill its baseline and its window.
    """
    machine, regime = healthy.machine_numbers(), regimes.assign(regimes.values(healthy))
    scored = np.flatnonzero(np.bincount(machine) > unscored_rows)
    if len(scored) < _FLEET:
        return _latest(machine * (regime.max() + 1) + regime, share)
    count = max(1, round(share * len(scored)))
    held = np.isin(machine, scored[((np.arange(count) + 0.5) * len(scored) / count).astype(int)])
    # A regime that mostly those machines visit still needs rows to be learned from.
    starved = np.bincount(regime, ~held) < _LEAST_FITTED_SHARE * np.bincount(regime)
    return np.where(starved[regime], _latest(regime, share), held)


def kept_apart(dataset: Dataset, held_out: Bools) -> tuple[Dataset, Bools]:
    """Set aside the other windows that share samples with held-out ones, by labelling them faulty.

    `held_out` covers the healthy rows, before and after.
    """
    healthy, held = is_healthy(dataset), np.zeros(len(dataset), bool)
    held[healthy] = held_out
    between = healthy & ~held & dataset.overlapping(held)
    return replace(dataset, faulty=dataset.faulty | between), held[healthy & ~between]


def _latest(group: Ints, share: float) -> Bools:
    latest = np.zeros(len(group), bool)
    for rows in rows_by_machine(group):
        latest[rows[len(rows) - int(share * len(rows)) :]] = True
    return latest


def split(front: FrontEnd, dataset: Dataset, status: Ints, held_out: Bools) -> tuple[Bools, Bools]:
    """The healthy rows to train on and those to set thresholds on. No window lies in both."""
    fitted, unseen = (usable(front, dataset, status, rows) for rows in (~held_out, held_out))
    what, remedy = "healthy rows beyond the machines' baselines", "Record more."
    if front.window > 1:
        what = f"windows of {front.window} consecutive healthy rows from one machine"
        remedy = "Record more, or shorten the window (--window)."
    require_rows(held_out[fitted | unseen], what, remedy)
    return fitted, unseen


def require_rows(held_out: Bools, what: str, remedy: str = "Record more.") -> None:
    fitted, held = (~held_out).sum(), held_out.sum()
    if min(fitted, held) < _LEAST_ROWS:
        raise FlowError(
            f"There are too few {what}: {fitted} to train on and {held} to set thresholds on, "
            f"where each needs {_LEAST_ROWS} and should have hundreds. {remedy}"
        )
