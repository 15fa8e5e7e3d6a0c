"""The network's size: narrower than the data, and within the limits."""

from dataclasses import replace

import numpy as np
import pytest
from training_data import fitted, noise, table

import hls4ml_flow
from hls4ml_flow.errors import FlowError
from hls4ml_flow.training.folder import is_model_folder, load_model_folder

pytest.importorskip("torch")

THREE = noise(1000, 3)
NARROW = {
    "one": (THREE[:, :1], 0),
    "one, twice": (THREE[:, :1] * [1, 1.8] + [0, 32], 0),
    "two": (THREE[:, :2], 1),
    "four": (noise(1000, 4), 3),
    "nearly duplicated": (np.c_[THREE, THREE[:, 0] + 0.01 * noise(1000, 1, seed=1)[:, 0]], 2),
    "constant": (np.c_[THREE, np.ones((1000, 2))], 2),
    "duplicated and rounded": (np.c_[THREE, np.round(2 * THREE, 4)], 2),
}


@pytest.mark.parametrize("name", NARROW)
def test_narrow_data_builds_and_every_feature_is_watched(name, tmp_path):
    features, latent = NARROW[name]
    model = hls4ml_flow.train(features, tmp_path / "model", steps=400)
    assert model.options.latent == latent
    fixed = hls4ml_flow.build(tmp_path / "model", tmp_path / "build").record.fixed
    _, rows = load_model_folder(tmp_path / "model")
    assert fixed.read(rows).alarm.mean() < 0.02
    for push in np.eye(features.shape[1]):
        pushed = replace(rows, features=features + 30 * push)
        assert fixed.read(pushed).alarm.all()


def test_a_window_or_a_vae_gives_one_feature_a_network():
    assert fitted(table(THREE[:, :1]), window=8).options.latent == 4
    assert fitted(table(THREE[:, :1]), model="vae").options.latent == 1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("constant", {"latent": 3}, "--latent is 3.*only 3 independent.*at most 2"),
        ("one", {"latent": 1}, "only 1 independent.*Leave it out"),
        ("one", {"hidden": (8,)}, "--hidden.*only 1 independent.*--window"),
        ("four", {"latent": 0}, "--latent is 0"),
        ("four", {"hidden": (100_000, 100_000)}, "4,000,000 parameters"),
        ("four", {"hidden": (10**30,)}, "4,000,000 parameters"),
        ("four", {"hidden": (4,) * 17}, "16 sizes"),
        ("four", {"form": "lstm", "hidden": (5000,)}, "4,000,000 parameters"),
        ("four", {"model": "vae", "latent": 10**9}, "4,000,000 parameters"),
        ("four", {"model": "vae", "prior_components": 10**6}, "4,000,000 parameters"),
    ],
)
def test_sizes_that_cannot_work_are_refused(name, options, message):
    with pytest.raises(FlowError, match=message):
        fitted(table(NARROW[name][0]), **options)


def test_a_path_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    np.save(tmp_path / "rows.npy", THREE)
    hls4ml_flow.train("~/rows.npy", "~/model", calibration=["~/rows.npy"], steps=10)
    assert (tmp_path / "model" / "model.json").is_file()
    assert is_model_folder("~/model")
    assert len(load_model_folder("~/model")[1]) == 2000
