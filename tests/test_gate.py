"""Each of the gate's rules can fail, and fails only when it should."""

from types import SimpleNamespace

import numpy as np
import pytest

from hls4ml_flow.monitor.monitor import Prepared, judge
from hls4ml_flow.monitor.readings import Debounce, Status
from hls4ml_flow.quantize.gate import accuracy

# The threshold is 1, and a typical healthy score is 0.1.
MONITOR = SimpleNamespace(threshold=[1.0], typical_score=[0.1], typical_reconstruction_error=[0.1])
EXACT = np.r_[np.full(300, 0.2), 0.001, 1.01, 2, 99, 1000]
TINY, NEAR, OVER, HIGH, FAR = range(300, 305)


def readings(score, error=None, threshold=1.0):
    zeros = np.zeros(len(score), int)
    prepared = Prepared(zeros, zeros, zeros + Status.OK, zeros > 0)
    scored = (
        score.copy(),
        (score if error is None else error).copy(),
        np.zeros((len(score), 3), int),
    )
    return judge(prepared, scored, zeros, np.array([threshold]), np.array([threshold]), Debounce())


def failures(fixed):
    return "; ".join(accuracy(MONITOR, 0, readings(EXACT), fixed, 0.01).failures(0.01))


@pytest.mark.parametrize(
    ("rows", "score", "failure"),
    [
        (slice(300), 0.2019, ""),
        (slice(10), 0.2021, "score error is 1.05% at the 99th percentile"),
        (0, 0.209, ""),
        (0, 0.211, "5.50% at most"),
        (TINY, 0.0, ""),
        (NEAR, 0.99, ""),
        (HIGH, np.inf, "at most"),
        (HIGH, np.nan, "100.00% at most"),
        (FAR, 50, ""),
        (FAR, np.inf, ""),
        (FAR, 49, "1 rows far beyond the threshold read too low"),
        (FAR, 0.2, "read too low"),
    ],
)
def test_scores(rows, score, failure):
    fixed = EXACT.copy()
    fixed[rows] = score
    found = failures(readings(fixed))
    assert failure in found and bool(found) == bool(failure)


def test_the_reconstruction_error_must_pass_on_its_own():
    assert failures(readings(EXACT, EXACT * 1.02)).startswith("reconstruction error is 2.00%")


def test_a_wrong_threshold_fails():
    assert failures(readings(EXACT, threshold=3)) == "1 rows alarm differently from the float model"
