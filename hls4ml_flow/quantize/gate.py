"""The gate's rules on accuracy: fixed-point readings against the float monitor's."""

import numpy as np

from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.records import Floats, Record

ACCURATE_UP_TO = 100
"""Scores must be accurate up to this many times the threshold."""
AT_LEAST_BEYOND = 50
MAX_OVER_TOLERANCE = 5


class Accuracy(Record):
    rows: int
    scored_rows: int
    measured_rows: int
    """Those scored at up to 100 times the threshold, on which the errors are measured."""
    error_p99: float
    error_max: float
    reconstruction_error_p99: float
    reconstruction_error_max: float
    understated_rows: int
    """Beyond 100 times the threshold, yet read below 50 times it or without an alarm."""
    alarm_disagreements: int
    status_disagreements: int

    def load(self, tolerance: float) -> float:
        """The largest share of a limit that is used. Above 1 fails."""
        p99 = max(self.error_p99, self.reconstruction_error_p99)
        worst = max(self.error_max, self.reconstruction_error_max)
        return max(p99, worst / MAX_OVER_TOLERANCE) / tolerance

    def failures(self, tolerance: float) -> list[str]:
        found: list[str] = []
        for name, p99, worst in (
            ("score", self.error_p99, self.error_max),
            ("reconstruction", self.reconstruction_error_p99, self.reconstruction_error_max),
        ):
            is_repeat = bool(found) and (p99, worst) == (self.error_p99, self.error_max)
            if (p99 > tolerance or worst > MAX_OVER_TOLERANCE * tolerance) and not is_repeat:
                found.append(
                    f"{name} error is {p99:.2%} at the 99th percentile and {worst:.2%} at most "
                    f"(limits {tolerance:.2%} and {MAX_OVER_TOLERANCE * tolerance:.2%})"
                )
        for count, fault in (
            (self.understated_rows, "far beyond the threshold read too low"),
            (self.alarm_disagreements, "alarm differently from the float model"),
            (self.status_disagreements, "differ from the float model in status or condition"),
        ):
            if count:
                found.append(f"{count} rows {fault}")
        return found


def relative_error(fixed: Floats, exact: Floats, typical: float) -> Floats:
    return np.abs(fixed - exact) / np.maximum(exact, typical)


def accuracy(
    monitor: Monitor, regime: int, exact: Readings, fixed: Readings, tolerance: float
) -> Accuracy:
    """Compare the readings of rows that the float monitor puts in one regime."""
    threshold, typical = monitor.threshold[regime], monitor.typical_score[regime]
    is_scored = exact.is_scored
    measured = is_scored & (exact.score <= ACCURATE_UP_TO * threshold)
    far = is_scored & ~measured
    errors = [
        # A missing score counts as an error of 100%.
        np.nan_to_num(relative_error(ours[measured], theirs[measured], floor), nan=1.0)
        for ours, theirs, floor in (
            (fixed.score, exact.score, typical),
            (
                fixed.reconstruction_error,
                exact.reconstruction_error,
                monitor.typical_reconstruction_error[regime],
            ),
        )
    ]
    p99, worst = (
        np.quantile(errors, [0.99, 1], axis=1) if measured.any() else np.zeros((2, 2))
    ).tolist()
    is_high = (fixed.score >= AT_LEAST_BEYOND * threshold) | (fixed.status == Status.SATURATED)
    doubt = MAX_OVER_TOLERANCE * tolerance * np.maximum(exact.score, typical)
    may_saturate = (far | (exact.status == Status.CALIBRATING)) & (fixed.status == Status.SATURATED)
    is_clear = (~measured | (np.abs(exact.score - threshold) > doubt)) & (far | ~may_saturate)
    is_other = ((fixed.status != exact.status) & ~may_saturate) | (fixed.regime != exact.regime)
    return Accuracy(
        rows=len(exact.score),
        scored_rows=int(is_scored.sum()),
        measured_rows=int(measured.sum()),
        error_p99=p99[0],
        error_max=worst[0],
        reconstruction_error_p99=p99[1],
        reconstruction_error_max=worst[1],
        understated_rows=int((far & ~(is_high & fixed.over)).sum()),
        alarm_disagreements=int((is_clear & (fixed.over != exact.over)).sum()),
        status_disagreements=int(is_other.sum()),
    )
