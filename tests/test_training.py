"""`train`, its folder, and what it makes of conditions, machines and bad input."""

import inspect
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hls4ml_flow.models.machine import CONDITIONS, FEATURES, simulate, write_csv
from training_data import fitted, fleet, noise, table

from hls4ml_flow.commands.train import train
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.monitor.regimes import BETWEEN
from hls4ml_flow.training.folder import load_model_folder
from hls4ml_flow.training.options import Options

pytest.importorskip("torch")


@pytest.fixture(scope="module")
def monitor():
    return fitted(fleet(machines=24)).monitor


def test_a_folder_holds_the_model_and_every_row(tmp_path, capsys):
    columns = simulate(6, 200)
    columns["current"][5] = np.nan
    write_csv(columns, tmp_path / "fans.csv")
    roles = {"condition": CONDITIONS, "unit": "machine", "label": "label", "ignore": ["wear"]}
    for out in ("first", "second"):
        trained = train(tmp_path / "fans.csv", tmp_path / out, **roles, model="vae", steps=50)
    assert (tmp_path / "first/model.json").read_text() == (
        tmp_path / "second/model.json"
    ).read_text()
    loaded, rows = load_model_folder(tmp_path / "first")
    assert len(rows) == 1200 and loaded.roles.features == FEATURES
    assert np.array_equal(loaded.monitor.read(rows).score, trained.monitor.read(rows).score, True)
    assert (loaded.rows.faulty, loaded.rows.incomplete) == (columns["label"].sum(), 1)
    assert f"Left out {loaded.rows.faulty} rows labelled faulty" in capsys.readouterr().err

    from hls4ml_flow.training.generative import log_likelihood

    likelihood = log_likelihood(loaded, tmp_path / "fans.csv", samples=4)
    assert np.nanmedian(likelihood[rows.faulty]) < np.nanmin(likelihood[:600])


def test_train_offers_every_option_with_its_default():
    parameters = inspect.signature(train).parameters
    defaults = Options().model_dump(exclude={"window"})  # That is among the data's options.
    assert {name: parameters[name].default for name in defaults} == defaults


def test_a_new_fleet_alarms_on_wear_and_rarely_otherwise(monitor):
    worn, healthy = fleet(seed=1, worn=1), fleet(seed=2, worn=0)
    assert monitor.read(worn).alarm[worn.faulty].mean() > 0.85
    assert monitor.read(healthy).alarm.mean() < 0.02


def test_a_machine_that_starts_out_worn_is_not_healthy(monitor):
    readings = monitor.read(fleet(machines=1, rows=4000, worn=1, seed=5).take(slice(3700, 3760)))
    assert readings.odd_baseline[20:].all() and readings.alarm[20:].all()


def test_faulty_rows_change_nothing():
    rows = fleet(machines=6, rows=200)
    first, second = (fitted(part, steps=20) for part in (rows, rows.take(~rows.faulty)))
    assert first.monitor.model_dump_json() == second.monitor.model_dump_json()


def test_interleaved_machines_train_as_well():
    rows = fleet(machines=8, rows=200, worn=0)
    mixed = rows.take(np.arange(1600).reshape(8, 200).T.ravel())
    first, second = (fitted(part).monitor for part in (rows, mixed))
    assert second.threshold == pytest.approx(first.threshold, rel=0.3)
    assert second.front.machines.baseline_limit == pytest.approx(
        first.front.machines.baseline_limit, rel=0.2
    )


def test_smoothing_is_slow_for_noise_and_fast_for_drift():
    units = np.arange(2400) // 300
    drift = np.cumsum(noise(2400), axis=0)
    models = [fitted(table(features, units=units), steps=1) for features in (noise(2400), drift)]
    assert [model.monitor.front.machines.smoothing_shift for model in models] == [4, 1]


def test_regression_removes_a_measurement_only_where_it_matters():
    heat = np.random.default_rng(0).uniform(0, 40, 2000)
    warm = table(noise(2000) + heat[:, None], {"heat": heat})
    conditioning = fitted(warm, steps=1).monitor.front.conditioning
    assert conditioning.slope == pytest.approx(1, abs=0.1)
    assert conditioning.scale == pytest.approx(1, abs=0.15)
    indifferent = fitted(table(noise(2000), {"heat": heat}), steps=1)
    assert indifferent.monitor.front.conditioning.slope is None


def test_machines_that_favour_a_mode_do_not_bias_its_mean():
    units = np.arange(4000) // 500
    fast = np.random.default_rng(0).uniform(size=4000) < np.where(units % 2, 0.9, 0.1)
    rows = table(noise(4000) + 3 * (units % 2)[:, None], {"fast": fast * 1.0}, units)
    mean = fitted(rows, steps=1).monitor.front.conditioning.mean
    assert np.abs(mean[1] - mean[0]).max() < 0.3


def at_speeds(speeds, response, seed=0):
    speed = np.repeat(np.array(speeds, float), 200)
    return table(noise(len(speed), seed=seed) + response(speed)[:, None], {"speed": speed})


def test_a_smooth_response_is_interpolated_but_not_extrapolated():
    def response(speed):
        return speed + 0.002 * speed**2

    monitor = fitted(at_speeds([10, 20, 30, 50, 60, 70], response)).monitor
    between = at_speeds([15, 40], response, seed=1)
    readings = monitor.read(between)
    assert (readings.status == Status.OK).all() and readings.alarm.mean() < 0.03
    assert monitor.front.regimes.names[readings.regime[-1]] == f"{BETWEEN}speed=30 and speed=50"
    assert monitor.read(replace(between, features=between.features + 6)).alarm.all()
    assert (monitor.read(at_speeds([5, 80], response)).status == Status.UNKNOWN_CONDITION).all()


@pytest.mark.parametrize(
    ("speeds", "response", "options"),
    [
        ([10, 20, 30, 40, 50], lambda speed: 20 * (speed % 20), {}),
        ([10, 20, 30], lambda speed: speed, {}),
        ([1, 2, 3, 4, 5], lambda speed: speed, {}),
        ([10, 20, 30, 40, 50], lambda speed: speed, {"interpolate": False}),
    ],
    ids=["erratic", "too few to check", "numbered states", "turned off"],
)
def test_nothing_is_interpolated_without_evidence(speeds, response, options):
    monitor = fitted(at_speeds(speeds, response), steps=1, **options).monitor
    assert len(monitor.front.regimes.names) == len(speeds)


def test_discovered_regimes_still_score_a_fault():
    monitor = fitted(fleet([], worn=0), discover_regimes=True).monitor
    worn = fleet([], worn=1, seed=1)
    assert len(monitor.front.regimes.names) == 3
    assert monitor.read(worn).alarm[worn.faulty].mean() > 0.5


@pytest.mark.parametrize("units", [None, np.arange(600) // 100])
@pytest.mark.parametrize("value", [0.0, 518.67])
def test_a_constant_feature_is_named_and_watched(value, units):
    rows = table(np.c_[noise(600, 5), np.full(600, value)], units=units)
    model = fitted(rows, hidden=())
    assert any("Constant" in note and "f5" in note for note in model.notes)
    assert model.monitor.read(rows).alarm.mean() < 0.03
    features = rows.features.copy()
    features[50:100, 5] += 0.05 * max(value, 1)
    assert model.monitor.read(replace(rows, features=features)).alarm[70:100].all()


def test_a_condition_with_three_rows_is_named_and_works():
    def rows(rare, seed):
        mode = np.array(["usual"] * 1000 + ["rare"] * rare)
        return table(noise(len(mode), seed=seed) + 50 * (mode == "rare")[:, None], {"mode": mode})

    model = fitted(rows(3, 0))
    assert any("mode=rare (3 rows)" in note for note in model.notes)
    assert model.monitor.read(rows(1000, 1)).alarm[1000:].mean() < 0.05


def test_a_short_machine_is_named():
    model = fitted(table(noise(505), units=np.arange(505) // 100), steps=1)
    assert any("Never scored" in note and note.endswith(": 5.") for note in model.notes)


@pytest.mark.parametrize("features", [1, 2, 4])
def test_fewer_features_than_the_latent_work(features):
    monitor = fitted(table(noise(2000, features))).monitor
    assert monitor.read(table(noise(2000, features, 1))).alarm.mean() < 0.02
    assert monitor.read(table(10 * np.eye(features))).alarm.all()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (table(noise(100), units=np.arange(100) // 10), {}, "none has more than 10 healthy rows"),
        (table(noise(8)), {}, "too few healthy rows"),
        (table(noise(22), units=np.zeros(22)), {}, "beyond the machines' baselines"),
        (table(np.ones((100, 3))), {}, "No feature varies"),
        (table(noise(100), faulty=np.ones(100, bool)), {}, "100 are labelled faulty"),
        (table(noise(100) * 1e200), {}, "f0 are too large"),
        (table(noise(100)), {"score": "nll"}, "--likelihood gaussian"),
        (table(noise(100)), {"beta": 2}, "--model vae"),
        (table(noise(100)), {"model": "gan"}, "--model is 'gan'"),
        (table(noise(100)), {"hidden": [0]}, "--hidden is 0"),
        (table(noise(100)), {"learning_rate": 1e30}, "Lower --learning-rate"),
        (table(noise(100)), {"adversary": 1}, "several operating conditions"),
        (table(noise(100), {"a": np.ones(100)}), {"discover_regimes": True}, "Drop one"),
        (table(noise(100)), {"calibration": table(noise(50, 3))}, "has the features"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(tmp_path, rows, options, message):
    with pytest.raises(FlowError, match=message):
        train(rows, tmp_path / "model", steps=5, **options)
    assert not (tmp_path / "model").exists()


def test_given_calibration_rows_set_the_threshold(tmp_path):
    usual, loud = (
        train(table(noise(400)), tmp_path, calibration=table(gain * noise(400, seed=1)), steps=50)
        for gain in (1, 3)
    )
    assert (loud.rows.fitted, loud.rows.held_out) == (400, 400)
    assert loud.monitor.threshold > 5 * usual.monitor.threshold


def test_without_torch_a_folder_loads_and_training_names_the_extra(tmp_path):
    train(table(noise(100)), tmp_path, steps=1)
    script = (
        "import sys\n"
        "class Absent:\n"
        "    def find_spec(self, name, *_):\n"
        "        if name == 'torch': raise ModuleNotFoundError(name, name=name)\n"
        "sys.meta_path.insert(0, Absent())\n"
        "from hls4ml_flow.commands.train import train\n"
        "from hls4ml_flow.training.folder import load_model_folder\n"
        "train(load_model_folder(sys.argv[1])[1], sys.argv[1])"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True
    )
    assert "hls4ml-flow[torch]" in result.stderr.splitlines()[-1]


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(FlowError, match="that `train` wrote"):
        load_model_folder(tmp_path)
