"""Gross outliers among the healthy rows must not blind the monitor, and honest rows must stay."""

import numpy as np
import pytest
from training_data import fitted, noise, table

from hls4ml_flow.monitor.conditioning import Conditioning
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.monitor.regimes import Regimes
from hls4ml_flow.training.regimes import fit_regimes
from hls4ml_flow.training.scores import linear_network
from hls4ml_flow.training.screening import screen
from hls4ml_flow.training.thresholds import calibrate

pytest.importorskip("torch")


def outliers(dataset):
    return np.flatnonzero(screen(dataset, fit_regimes(dataset)).dataset.faulty).tolist()


@pytest.mark.parametrize(
    ("rows", "value", "options"),
    [
        ([100], -9999, {}),
        ([100], 3.4e38, {"conditioning": "global"}),
        (range(1900, 1960), -9999, {}),
        ([100], 500, {"window": 4}),
    ],
)
def test_a_sentinel_does_not_blind_its_feature(rows, value, options):
    features = noise(2000)
    features[rows, 0] = value
    model = fitted(table(features), **options)
    assert (model.rows.outliers, model.rows.faulty) == (len(rows), 0)
    assert f"row {rows[0] + 1:,}. By column: " in model.notes[0]
    assert f"f0 ({len(rows)})" in model.notes[0]
    new = noise(1000, seed=1)
    assert model.monitor.read(table(new)).alarm.mean() < 0.03
    new[:, 0] += 12
    assert model.monitor.read(table(new)).alarm[4:].all()


def test_a_sentinel_does_not_widen_the_fleet_limit():
    features, units = noise(2000), np.repeat(list("abcde"), 400)
    clean = fitted(table(features[1:], units=units[1:])).monitor.front
    features[0, 0] = 900
    front = fitted(table(features, units=units)).monitor.front
    np.testing.assert_allclose(front.conditioning.scale, clean.conditioning.scale)
    np.testing.assert_allclose(front.machines.baseline_limit, clean.machines.baseline_limit)


def test_a_value_is_judged_by_its_regime_its_condition_and_its_machine():
    level = np.tile([0.0, 1000.0], 1000)
    rpm = np.random.default_rng(1).uniform(0, 1000, 2000)
    for shift, roles in (
        (level, {"conditions": {"mode": level}}),
        (level, {"units": level}),
        (rpm, {"conditions": {"rpm": rpm}}),
    ):
        features = noise(2000) + shift[:, None]
        assert outliers(table(features, **roles)) == []
        features[100, 2] += 150
        assert outliers(table(features, **roles)) == [100]


@pytest.mark.parametrize("rows", [3, 10])
def test_a_rare_regime_is_screened_too(rows):
    features, mode = noise(1000), np.where(np.arange(1000) < rows, "rare", "usual")
    features[:rows] += 500
    features[1, 0] = -9999
    assert outliers(table(features, {"mode": mode})) == [1]


def test_discrete_and_mostly_constant_features_keep_their_rare_values():
    rng = np.random.default_rng(0)
    columns = [
        np.arange(2000) % 700 == 5,
        100 * (rng.random(2000) < 0.03),
        rng.poisson(0.04, 2000),
        0.01 * np.round(0.2 * rng.normal(size=2000)),
        np.full(2000, 229.5),
    ]
    features = np.column_stack(columns)
    units = np.repeat(list("abcd"), 500)
    assert outliers(table(features, {"rpm": rng.random(2000)}, units)) == []
    features[range(5), range(5)] = -9999
    assert outliers(table(features)) == [0, 1, 2, 3, 4]


def test_heavy_tails_stay():
    rng, shape = np.random.default_rng(0), (5000, 6)
    for features in (rng.laplace(size=shape), rng.lognormal(size=shape), rng.standard_t(3, shape)):
        assert len(outliers(table(features))) <= 3
    assert len(outliers(table(rng.standard_cauchy(shape)))) < 0.015 * 5000


def test_at_most_a_tenth_of_the_rows_is_left_out():
    features = noise(200, 100)
    features[range(100), range(100)] = np.where(np.arange(100) < 20, 1e4, 200)
    screened = screen(table(features), Regimes.single())
    assert np.flatnonzero(screened.dataset.faulty).tolist() == list(range(20))
    assert "Kept 80" in screened.notes[1]


@pytest.mark.parametrize(("count", "value"), [(1, -9999), (1, 1e12), (2, 2400), (15, -9999)])
def test_a_stray_condition_makes_no_regime_and_stretches_none(count, value):
    rpm = np.random.default_rng(0).uniform(1000, 2000, 2000)
    clean = fit_regimes(table(noise(2000)[count:], {"rpm": rpm[count:]}))
    rpm[:count] = value
    dataset = table(noise(2000), {"rpm": rpm})
    regimes = fit_regimes(dataset)
    np.testing.assert_array_equal([regimes.low, regimes.high], [clean.low, clean.high])
    assert f"rpm ({count})" in screen(dataset, regimes).notes[0]


def test_a_condition_that_is_usual_in_another_mode_does_not_stretch_this_one():
    mode = np.repeat(["cold", "any"], 300)
    heat = np.r_[np.linspace(10, 20, 300), np.linspace(15, 70, 300)]
    heat[7] = 65
    assert outliers(table(noise(600), {"mode": mode, "heat": heat})) == [7]


def test_regimes_are_discovered_despite_a_sentinel():
    features = noise(2000)
    features[:60, 0] += 40
    features[100, 0] = -9999
    model = fitted(table(features), discover_regimes=True)
    assert (len(model.monitor.front.regimes.names), model.rows.outliers) == (2, 1)


def test_an_imported_model_is_calibrated_without_its_outliers(monkeypatch):
    said = []
    monkeypatch.setattr("hls4ml_flow.training.thresholds.say", said.append)
    features = noise(500)
    front = FrontEnd(
        features=table(features).feature_names,
        regimes=Regimes.single(),
        conditioning=Conditioning(mean=np.zeros((1, 6)), scale=np.ones((1, 6))),
    )
    network = linear_network(np.eye(6), np.zeros(6))
    clean = calibrate(front, network, table(features[10:]))
    assert not said
    features[:10, 4] = -9999
    assert calibrate(front, network, table(features)).threshold == clean.threshold
    assert "Left out 10 of 500" in said[0]
    assert "f4 (10)" in said[0]


def test_screening_can_be_switched_off():
    features, speed = noise(2000), np.linspace(10, 11, 2000)
    features[100:110, 0], speed[200] = 80, 30
    dataset = table(features, conditions={"speed": speed})
    screened, whole = fitted(dataset), fitted(dataset, keep_outliers=True)
    assert (screened.rows.outliers, whole.rows.outliers) == (11, 0)
    assert whole.rows.fitted + whole.rows.held_out == 2000
    assert np.isfinite(whole.monitor.read(dataset).score[200])
