"""The targets of docs/detection.md, on the public data sets."""

import os

import numpy as np
import pytest

from benchmarks import detection
from benchmarks.datasets import VARIABLE
from hls4ml_flow.monitor.readings import Status

pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(
    VARIABLE not in os.environ, reason=f"{VARIABLE} does not name the folder of public data"
)


def figures(name):
    return [detection.fixed_figures(run)[0] for run in detection.default_runs(name)]


@pytest.mark.parametrize("name", detection.TARGETS)
def test_detection(name):
    assert np.mean([split.detection for split in figures(name)]) >= detection.TARGETS[name][0]


@pytest.mark.parametrize(
    "name",
    [
        "FD002",
        "Ceiling fan",
        "PRONOSTIA",
        pytest.param(
            "UCI fan",
            marks=pytest.mark.xfail(
                strict=True, reason="the slowest recording changes near its end"
            ),
        ),
    ],
)
def test_worst_false_alarms(name):
    worst = np.mean([split.worst_false_alarms for split in figures(name)])
    assert worst <= detection.TARGETS[name][1]


def test_fd002_has_six_regimes_follows_wear_and_trains_quickly():
    runs = detection.default_runs("FD002")
    assert all(len(run.model.monitor.threshold) == 6 and run.seconds < 60 for run in runs)
    assert np.mean([split.wear_correlation for split in figures("FD002")]) >= 0.97


def test_an_unseen_engine_condition_is_unknown():
    absent, others = detection.left_out("FD002", split=0, regime=4)
    assert np.mean(absent.status == Status.UNKNOWN_CONDITION) >= 0.99
    assert np.mean(others.status == Status.UNKNOWN_CONDITION) <= 0.01


def test_an_unseen_fan_speed_is_interpolated():
    absent, _ = detection.left_out("UCI fan", split=0, regime=8)
    assert (absent.status == Status.OK).all() and absent.alarm.mean() <= 0.05
