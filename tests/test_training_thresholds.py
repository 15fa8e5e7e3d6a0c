import numpy as np
import pytest
from scipy.signal import lfilter
from training_data import noise, table

from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.conditioning import Conditioning
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.training.holdout import hold_out
from hls4ml_flow.training.regimes import fit_regimes
from hls4ml_flow.training.scores import linear_network
from hls4ml_flow.training.statistics import correlation_time
from hls4ml_flow.training.thresholds import calibrate


def calibrated(dataset, **options):
    regimes = fit_regimes(dataset)
    shape = (len(regimes.names), 6)
    conditioning = Conditioning(mean=np.zeros(shape), scale=np.ones(shape))
    front = FrontEnd(features=dataset.feature_names, regimes=regimes, conditioning=conditioning)
    return calibrate(front, linear_network(np.eye(6), np.zeros(6)), dataset, **options)


def quiet_and_loud(seed, rows=20_000):
    loud = np.arange(rows) % 2 == 1
    features = noise(rows, seed=seed) * np.where(loud, 30, 1)[:, None]
    return table(features, {"mode": np.where(loud, "loud", "quiet")})


@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_new_rows_alarm_and_warn_at_the_wanted_rates_in_each_regime(rate):
    readings = calibrated(quiet_and_loud(0), false_alarm_rate=rate).read(quiet_and_loud(1))
    for regime in (0, 1):
        assert readings.alarm[readings.regime == regime].mean() == pytest.approx(rate, rel=0.35)
        assert readings.warning[readings.regime == regime].mean() == pytest.approx(
            5 * rate, rel=0.2
        )


def test_a_regime_of_three_rows_borrows_its_tail():
    mode = np.array(["common"] * 3000 + ["rare"] * 3)
    common, rare = calibrated(table(noise(3003), {"mode": mode})).threshold
    assert 0.7 * common < rare < 1.5 * common


def test_a_given_threshold_holds_everywhere():
    monitor = calibrated(quiet_and_loud(0, 400), threshold=2.5)
    assert monitor.threshold.tolist() == [2.5, 2.5]
    assert (monitor.warning <= 2.5).all()
    assert monitor.typical_score == pytest.approx([800, 0.9], rel=0.2)


def test_identical_rows_give_positive_levels_and_no_alarm():
    dataset = table(np.zeros((50, 6)))
    monitor = calibrated(dataset)
    levels = [monitor.threshold, monitor.warning, monitor.typical_reconstruction_error]
    assert (np.array(levels) > 0).all() and not monitor.read(dataset).alarm.any()


def test_faulty_rows_do_not_raise_the_threshold():
    faulty = np.arange(1000) >= 800
    dataset = table(noise(1000) + 50 * faulty[:, None], faulty=faulty)
    assert calibrated(dataset).read(dataset).alarm[faulty].all()


def test_few_machines_that_differ_leave_more_room_than_independent_rows():
    units = np.arange(3000) // 1000
    features = noise(3000) * (1 + units)[:, None]
    shuffled = np.random.default_rng(0).permutation(features)
    assert (
        calibrated(table(features, units=units)).threshold
        > 2 * calibrated(table(shuffled)).threshold
    )


@pytest.mark.parametrize(
    "options",
    [{"false_alarm_rate": 0}, {"false_alarm_rate": 5}, {"warning_rate": 0.001}, {"threshold": -1}],
)
def test_impossible_levels_are_refused(options):
    with pytest.raises(FlowError, match=next(iter(options)).replace("_", "-")):
        calibrated(table(noise(50)), **options)


def test_correlation_time_matches_a_first_order_process():
    assert correlation_time(noise(20_000)) == pytest.approx(1, abs=0.1)
    assert correlation_time(lfilter([1], [1, -0.8], noise(20_000), axis=0)) == pytest.approx(
        9, rel=0.15
    )


def test_a_fleet_holds_out_whole_machines_and_one_machine_its_latest_rows():
    units = np.arange(800) % 8
    dataset = table(noise(800), units=units)
    held = hold_out(dataset, fit_regimes(dataset), 0.25, 20)
    assert len(set(units[held])) == 2 and not set(units[held]) & set(units[~held])
    dataset = table(noise(16), {"mode": ["a"] * 8 + ["b"] * 8})
    held = hold_out(dataset, fit_regimes(dataset), 0.25, 20)
    assert np.flatnonzero(held).tolist() == [6, 7, 14, 15]


def test_a_regime_of_a_held_out_machine_is_still_learned():
    units = np.arange(400) // 100
    dataset = table(noise(400), {"mode": units.astype(str)}, units)
    held = hold_out(dataset, fit_regimes(dataset), 0.25, 20)
    assert held.any() and set(units[~held]) == {0, 1, 2, 3}
