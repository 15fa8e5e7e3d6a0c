"""How well scores tell faulty rows from healthy ones."""

import numpy as np
from scipy.stats import mannwhitneyu, spearmanr

from hls4ml_flow.monitor.machines import rows_by_machine
from hls4ml_flow.monitor.readings import Readings
from hls4ml_flow.records import Bools, Floats, Ints, Record


class Figures(Record):
    """All are shares from 0 to 1, and None where the rows that they need are missing."""

    detection: float | None
    """Faulty rows that score above the 99th percentile of the healthy rows."""
    alarms: float | None
    """Faulty rows that raise the alarm, at the method's own thresholds."""
    false_alarms: dict[str, float]
    """Healthy rows that raise the alarm, by condition."""
    auc: float | None
    wear_correlation: float | None
    """Spearman's, from -1 to 1, as the mean over the machines."""

    @property
    def worst_false_alarms(self) -> float | None:
        return max(self.false_alarms.values(), default=None)


def measure(
    readings: Readings,
    *,
    healthy: Bools,
    faulty: Bools,
    condition: np.ndarray,
    machine: Ints,
    wear: Floats | None = None,
) -> Figures:
    """`condition` names each row's condition. A faulty row without a score counts as missed."""
    scored = readings.is_scored
    score = np.minimum(np.where(scored, readings.score, -1), np.finfo(float).max)
    healthy = healthy & scored
    detection = auc = None
    if healthy.any() and faulty.any():
        detection = float(np.mean(score[faulty] > np.quantile(score[healthy], 0.99)))
        wins = mannwhitneyu(score[faulty], score[healthy], method="asymptotic").statistic
        auc = float(wins / faulty.sum() / healthy.sum())
    return Figures(
        detection=detection,
        alarms=float(readings.alarm[faulty].mean()) if faulty.any() else None,
        false_alarms={
            str(name): float(readings.alarm[healthy & (condition == name)].mean())
            for name in np.unique(condition[healthy])
        },
        auc=auc,
        wear_correlation=None if wear is None else _correlation(score, wear, machine, scored),
    )


def _correlation(score: Floats, wear: Floats, machine: Ints, scored: Bools) -> float | None:
    usable = scored & np.isfinite(wear)
    score, wear = score[usable], wear[usable]
    each = [
        spearmanr(score[rows], wear[rows]).statistic if np.ptp(score[rows]) else 0.0
        for rows in rows_by_machine(machine[usable])
        if len(rows) > 2 and np.ptp(wear[rows])
    ]
    return float(np.mean(each)) if each else None
