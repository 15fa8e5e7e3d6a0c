"""The float monitor's behaviour, with a network whose score is the mean square of its input."""

import numpy as np
import pytest
from training_data import noise, table

from hls4ml_flow.monitor.conditioning import Conditioning
from hls4ml_flow.monitor.machines import Machines
from hls4ml_flow.monitor.monitor import FrontEnd, Monitor
from hls4ml_flow.monitor.readings import Debounce, Status
from hls4ml_flow.monitor.regimes import ConditionColumn, Regimes
from hls4ml_flow.training.scores import linear_network

MACHINES = Machines(baseline_rows=2, smoothing_shift=1, baseline_limit=[5, 5])


def monitor(machines=None, slope=None):
    regimes = Regimes.from_boxes(
        [ConditionColumn(name="rpm")],
        ["slow", "fast"],
        np.array([[0.0], [20]]),
        np.array([[10.0], [30]]),
    )
    conditioning = Conditioning(mean=[[0, 0], [100, 100]], scale=[[1, 1], [10, 10]], slope=slope)
    return Monitor(
        front=FrontEnd(
            features=("f0", "f1"), regimes=regimes, conditioning=conditioning, machines=machines
        ),
        network=linear_network(np.eye(2), np.zeros(2)),
        threshold=[4, 9],
        warning=[2, 3],
        typical_score=[1, 1],
        typical_reconstruction_error=[1, 1],
    )


def rows(features, rpm=5.0, units=None):
    return table(features, {"rpm": np.broadcast_to(rpm, len(features)).astype(float)}, units)


def test_each_regime_has_its_own_statistics_and_levels():
    readings = monitor().read(rows([[1, 1], [1, 3], [110, 130], [100, 150]], [5, 5, 25, 25]))
    assert readings.score.tolist() == [1, 5, 5, 12.5]
    assert readings.alarm.tolist() == [False, True, False, True]
    assert readings.warning.tolist() == [False, True, True, True]
    assert readings.top_features[1].tolist() == [1, 0, -1]


def test_a_slope_removes_what_the_measurement_explains():
    sloped = monitor(slope=[[[2, 0]], [[0, 0]]])
    assert sloped.read(rows([[6, 0], [14, 0]], [3, 7])).score.tolist() == [0, 0]


def test_invalid_and_unknown_rows_have_no_score():
    readings = monitor().read(rows([[np.nan, 0], [0, 0], [0, 0], [np.inf, 0]], [5, 15, np.nan, 15]))
    expected = [Status.INVALID, Status.UNKNOWN_CONDITION, Status.INVALID, Status.INVALID]
    assert readings.status.tolist() == expected
    assert np.isnan(readings.score).all() and not readings.alarm.any()


@pytest.mark.parametrize("machines", [None, MACHINES])
def test_an_overflowing_value_saturates_and_alarms(machines):
    readings = monitor(machines).read(rows([[1e300, 0]]))
    assert readings.status[0] == Status.SATURATED and readings.alarm[0]


def test_a_machine_learns_its_baseline_and_then_smooths():
    readings = monitor(MACHINES).read(rows([[1, 1], [3, 3], [6, 6], [6, 6]]))
    assert readings.status.tolist() == [Status.CALIBRATING] * 2 + [Status.OK] * 2
    assert readings.score.tolist() == [0, 0, 4, 9]


def test_unscored_rows_leave_the_state_alone():
    clean = monitor(MACHINES).read(rows([[1, 1], [3, 3], [6, 6], [6, 6]]))
    features = [[1, 1], [np.nan, 9], [3, 3], [6, 6], [9, 9], [1e6, 0], [6, 6]]
    dirty = monitor(MACHINES).read(rows(features, [5, 5, 5, 5, 15, 5, 5]))
    assert dirty.score[[3, 6]].tolist() == clean.score[2:].tolist()


def test_interleaved_machines_score_as_they_do_alone():
    features, units = noise(30, 2), np.arange(30) % 3
    together = monitor(MACHINES).read(rows(features, units=units))
    alone = monitor(MACHINES).read(rows(features[units == 1]))
    assert np.array_equal(together.score[units == 1], alone.score)


def test_a_machine_that_starts_out_broken_alarms():
    readings = monitor(MACHINES).read(rows([[8, 0]] * 4))
    assert readings.score[2:].tolist() == [0, 0]
    assert readings.odd_baseline[2:].all() and readings.alarm[2:].all()


def test_debounce_waits_for_enough_rows():
    patient = monitor().replace(debounce=Debounce(needed=2, window=3))
    readings = patient.read(rows([[9, 9], [0, 0], [9, 9], [0, 0], [0, 0]]))
    assert readings.alarm.tolist() == [False, False, True, False, False]
