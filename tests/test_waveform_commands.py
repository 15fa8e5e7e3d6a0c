import csv
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hls4ml_flow.models import machine
from hls4ml_flow.models.dense import save_onnx

from hls4ml_flow import FlowError, build, evaluate, features, score, train, verify
from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.training import fitting
from hls4ml_flow.training.folder import load_model_folder

ROLES = {"condition": "rpm", "unit": "machine", "label": "label"}
SPECTRUM = {"window": 256, "bands": 8}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    path = tmp_path_factory.mktemp("waveforms") / "fans.csv"
    machine.write_recordings(*machine.record(recordings=9, samples=4096), path)
    return path


@pytest.fixture(scope="module")
def design(manifest):
    """Built from a copy of the recordings, which is then deleted."""
    copy = shutil.copytree(manifest.parent, manifest.parent.with_name("copy"))
    train(copy / manifest.name, manifest.with_name("model"), **ROLES, **SPECTRUM, steps=200)
    shutil.rmtree(copy)
    return build(manifest.with_name("model"), manifest.with_name("build"))


def test_scores_name_each_windows_file_and_start(manifest, design, cli, tmp_path):
    assert cli("score", design.folder, manifest, "--out", tmp_path / "scores.csv")[0] == 0
    with (tmp_path / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["file"], int(row["start"])) for row in rows] == [
        (f"fans/{number:03}.wav", start) for number in range(36) for start in range(0, 3841, 128)
    ]
    alarm, faulty = np.array([row["alarm"] == "1" for row in rows]), design.rows().faulty
    assert alarm[-31:].all() and alarm[faulty].mean() > 0.5 and alarm[~faulty].mean() < 0.03


def test_a_build_keeps_its_samples(manifest, design):
    kept = design.rows().excerpts.recordings[5]
    samples, _ = soundfile.read(manifest.parent / kept.name)
    np.testing.assert_array_equal(kept.frames(0, 4096)[0], samples)


def test_evaluation_reads_labels_and_wear_from_the_manifest(manifest, design):
    found = evaluate(design.folder, manifest, wear="wear")
    assert found.faulty_rows == 6 * 31 and not found.unavailable
    assert found.methods["Fixed"].auc > 0.8 and found.methods["Fixed"].wear_correlation > 0.5


@pytest.mark.parametrize("command", [verify, score, evaluate])
def test_features_cannot_stand_in_for_samples(design, command):
    rows = design.rows()
    other = replace(rows.excerpts, spectrum=rows.excerpts.spectrum.replace(hop=64))
    for excerpts in (None, other):
        with pytest.raises(FlowError, match="takes waveforms, and the Dataset"):
            command(design.folder, replace(rows, excerpts=excerpts))


def test_an_optional_label_is_read_from_the_recordings_that_have_it(manifest, design, tmp_path):
    table = {"c1": machine.record(1, 1, 256)[1][0], "rpm": np.full(256, 1500)}
    machine.write_csv(table | {"machine": np.full(256, "new")}, tmp_path / "bare.csv")
    wave = manifest.parent / "fans" / "000.wav"
    (tmp_path / "listed.csv").write_text(f"file,rpm,machine\n{wave},1500,new\n")
    files = [manifest, tmp_path / "bare.csv", tmp_path / "listed.csv"]
    faulty = read_dataset(files, design.roles, labels_optional=True).faulty
    assert faulty.tolist() == design.rows().faulty.tolist() + [False] * 32


@pytest.mark.parametrize("using", ["float", "fixed"])
@pytest.mark.parametrize("unit", ["fan01", "new"])
def test_a_dead_or_clipping_sensor_never_reads_as_healthy(design, using, unit):
    healthy = machine.record(1, 2, 4096, seed=3)[1][1] / machine.FULL_SCALE
    own_noise = np.random.default_rng(0).normal(0, 0.002 / machine.FULL_SCALE, 8192)

    def read(samples):
        rest = {"rpm": np.full(len(samples), 1500), "machine": np.full(len(samples), unit)}
        return score(design.folder, {"c1": samples, **rest}, using=using)

    assert set(read(np.full(4096, 0.01))["status"]) == {"invalid"}
    found = read(own_noise)
    assert not ((found["status"] == "ok") & (found["alarm"] == 0)).any()
    healthy[[3000, 3500]] = 1, np.nan
    found = read(healthy)
    status = found["status"].tolist()
    assert status[22:24] + status[26:28] == ["saturated"] * 2 + ["invalid"] * 2
    assert {status[21], *status[24:26]} == {"ok" if unit == "new" else "calibrating"}
    assert found["alarm"][22:24].all()


def test_no_split_shares_a_sample(tmp_path, monkeypatch):
    def samples_of(rows):
        return {start + at for start in rows.excerpts.start for at in range(256)}

    def fit_front(healthy, held_out, *rest):
        parts.extend(samples_of(healthy.take(rows)) for rows in (held_out, ~held_out))
        return original(healthy, held_out, *rest)

    parts, original = [], fitting.fit_front
    monkeypatch.setattr(fitting, "fit_front", fit_front)
    samples = machine.record(1, 1, 20_000)[1][0]
    train(samples, tmp_path / "model", **SPECTRUM, hop=32, sample_rate=25_600, steps=20)
    assert not parts[0] & parts[1] and len(parts[0] | parts[1]) == 20_000
    design = build(tmp_path / "model", tmp_path / "build")
    rows, searched = design.rows(), design.record.searched_rows
    # Of every run of rows that count as searched, the first and last seven only border on it.
    seen = [row for row in searched if {row - 7, min(row + 7, len(rows) - 1)} <= set(searched)]
    unseen = np.setdiff1d(np.arange(len(rows)), searched)
    assert len(seen) >= len(rows) // 2 - 5 and len(unseen) > len(rows) // 4
    assert not samples_of(rows.take(seen)) & samples_of(rows.take(unseen))


def test_ones_own_model_of_the_features_is_built_from_waveforms(manifest, tmp_path, cli):
    options = ["--condition", "rpm", "--label", "label", "--window", 256, "--statistics"]
    options += ["--orders", "rpm", "--bands", 4, "--envelope", "3000,5000", "--envelope-bands", 2]
    status, output = cli("features", manifest, *options, "--out", tmp_path / "features.csv")
    table = read_dataset(tmp_path / "features.csv", Roles(conditions=("rpm",), label="label"))
    assert status == 0 and table.features.shape == (36 * 31, 9)

    mean = table.features[~table.faulty].mean(axis=0)
    save_onnx([(0.5 * np.eye(9), 0.5 * mean, None)], tmp_path / "own.onnx")
    settled = re.search(r"same options with (.*)", output)[1].split()
    arguments = [tmp_path / "own.onnx", "--data", manifest, *options, *settled]
    assert cli("build", *arguments, "--out", tmp_path / "build")[0] == 0
    found = score(tmp_path / "build", manifest, using="float")
    expected = ((0.5 * (table.features - mean)) ** 2).mean(axis=1)
    np.testing.assert_allclose(found["score"], expected, rtol=1e-4)


def test_only_a_file_of_features_is_replaced(manifest):
    with pytest.raises(FlowError, match="not a file of features"):
        features(manifest, manifest)


def test_window_and_sequence(manifest, tmp_path):
    model = train(manifest, tmp_path, label="label", window=2048, hop=256, sequence=2, steps=5)
    assert (model.roles.spectrum.window, model.monitor.front.window) == (2048, 2)
    assert load_model_folder(tmp_path)[0].roles == model.roles
    with pytest.raises(FlowError, match="remembers its columns"):
        build(tmp_path, tmp_path / "build", bands=4)


def test_an_ignored_time_column_stays_ignored(tmp_path):
    table = {"x": machine.record(1, 1, 20_000)[1][0], "time": np.arange(20_000) / 7}
    options = {**SPECTRUM, "sample_rate": 25_600, "steps": 5}
    with pytest.raises(FlowError, match=r"7 Hz.* --ignore"):
        train(table, tmp_path / "model", **options)
    train(table, tmp_path / "model", ignore="time", **options)
    build(tmp_path / "model", tmp_path / "build")
    assert len(score(tmp_path / "build", table)["score"]) == 155
