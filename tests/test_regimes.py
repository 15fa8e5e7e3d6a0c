import numpy as np
import pytest
from training_data import fleet, noise, table

from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.regimes import UNKNOWN
from hls4ml_flow.training.discovery import discover_regimes
from hls4ml_flow.training.regimes import fit_regimes


def rows_with(**conditions):
    return table(noise(len(next(iter(conditions.values())))), conditions)


def assigned(regimes, dataset):
    return regimes.assign(regimes.values(dataset))


def test_no_condition_gives_one_regime():
    assert fit_regimes(table(noise(10))).names == ("all",)


def test_named_states_match_in_any_case_and_new_ones_are_unknown():
    regimes = fit_regimes(rows_with(mode=["Idle", "run", "idle"] * 5))
    assert regimes.names == ("mode=idle", "mode=run")
    assert assigned(regimes, rows_with(mode=["RUN", "idle", "boost"])).tolist() == [1, 0, UNKNOWN]


def test_numbered_states_stay_apart_however_they_are_spaced():
    regimes = fit_regimes(rows_with(gear=[1.0, 2.0, 4.0, 500.0] * 10))
    assert regimes.names == ("gear=1", "gear=2", "gear=4", "gear=500")
    assert (assigned(regimes, rows_with(gear=[0.0, 3.0, 499.0])) == UNKNOWN).all()


def test_noisy_set_points_give_the_combinations_that_occur():
    points = np.array([[0, 0.0], [10, 0.25], [35, 0.84], [42, 0.84]])
    values = np.tile(points, (200, 1)) + noise(800, 2) * [0.003, 0.0005]
    regimes = fit_regimes(rows_with(height=values[:, 0], mach=values[:, 1]))
    assert regimes.names[1] == "height=10, mach=0.25"
    assert regimes.assign(points).tolist() == [0, 1, 2, 3]
    assert regimes.assign(np.array([[10, 0.84], [20, 0.25]])).tolist() == [UNKNOWN, UNKNOWN]


def test_a_continuous_measurement_is_covered_without_holes_but_not_beyond():
    regimes = fit_regimes(rows_with(rpm=np.random.default_rng(0).uniform(500, 3000, 4000)))
    assert 2 <= len(regimes.names) <= 8
    assert (assigned(regimes, rows_with(rpm=np.linspace(480, 3020, 5000))) != UNKNOWN).all()
    assert (assigned(regimes, rows_with(rpm=[0.0, 4000.0])) == UNKNOWN).all()


def test_whole_degrees_do_not_multiply_the_states():
    rng = np.random.default_rng(0)
    dataset = rows_with(
        gear=rng.integers(5, size=5000) * 1.0, degrees=rng.integers(30, size=5000) * 1.0
    )
    assert len(fit_regimes(dataset).names) <= 8


def test_a_stray_value_does_not_merge_the_set_points():
    rpm = np.r_[np.repeat([900.0, 1500.0], 100) + noise(200, 1)[:, 0], 1e6]
    assert fit_regimes(rows_with(rpm=rpm)).names == ("rpm=900", "rpm=1500")


def test_another_fleet_is_rarely_unknown_and_names_are_unique():
    regimes = fit_regimes(fleet())
    assert len(set(regimes.names)) == len(regimes.names)
    assert np.mean(assigned(regimes, fleet(seed=1)) == UNKNOWN) < 0.01


def test_faulty_and_incomplete_rows_make_no_regime():
    mode = ["a"] * 10 + ["broken", ""]
    dataset = table(noise(12), {"mode": mode}, faulty=np.arange(12) == 10)
    assert fit_regimes(dataset).names == ("mode=a",)
    with pytest.raises(FlowError, match="None of the 2 rows is healthy and complete: 1 are"):
        fit_regimes(dataset.take(slice(10, 12)))


def test_too_many_states_name_the_limit():
    with pytest.raises(FlowError, match="300 regimes"):
        fit_regimes(rows_with(batch=[f"b{index}" for index in range(300)]))


def test_discovery_finds_the_modes_from_the_features():
    labelled = fleet(["mode"], worn=0)
    regimes = discover_regimes(fleet([], worn=0))
    pairs = set(zip(labelled.conditions["mode"], assigned(regimes, labelled), strict=True))
    assert len(pairs) == len(regimes.names) == 3


def test_discovery_invents_nothing_in_noise_or_in_rounded_values():
    assert discover_regimes(table(np.c_[noise(2000), noise(2000, 1, 1).round()])).names == ("all",)
