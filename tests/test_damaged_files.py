"""Cut and mutated files, through the commands: each works or is refused, and none hangs.

HLS4ML_FLOW_TRIALS raises the number of seeded trials for each file.
"""

import gzip
import io
import os
import re
import shutil
import signal
import zipfile

import duckdb
import numpy as np
import pytest
from confined import confining
from hls4ml_flow.models.dense import random_layers, save_onnx
from scipy.io import savemat
from test_data_table import write_workbook
from test_data_waveforms import WRITERS

from hls4ml_flow import FlowError, build, isolation

TRIALS = int(os.environ.get("HLS4ML_FLOW_TRIALS", "3"))
NUMBERS = [b"0", b"-1", b"1", b"7", b"99999999999", b"1e308", b"NaN", b"null", b'"x"', b"[]"]


def damaged(content, rng, trial):
    """Cut short, with a few wrong bytes, or with one number changed so that text still parses."""
    numbers = [*re.finditer(rb"(?<=[ ,(\[])-?\d[\d.e-]*(?=[,)\]\n])", content)]
    if trial % 3 == 0:
        return content[: rng.integers(len(content))]
    if trial % 3 == 1 and numbers:
        start, end = numbers[rng.integers(len(numbers))].span()
        return content[:start] + NUMBERS[rng.integers(len(NUMBERS))] + content[end:]
    mutated = np.frombuffer(content, np.uint8).copy()
    # Headers and indexes lie at the ends.
    places = (rng.beta(0.3, 0.3, rng.integers(1, 4)) * (len(content) - 1)).astype(int)
    mutated[places] = rng.integers(256, size=len(places))
    return mutated.tobytes()


def damaged_member(name):
    """An archive's own checksums stop most damage from reaching what is in it."""

    def damage(content, rng, trial):
        with (
            zipfile.ZipFile(io.BytesIO(content)) as whole,
            zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive,
        ):
            for member in whole.namelist():
                inner = whole.read(member)
                archive.writestr(member, damaged(inner, rng, trial) if name in member else inner)
        return buffer.getvalue()

    return damage


def assert_survives(confined, path, *command, damage=damaged):
    content, bad = path.read_bytes(), {}
    assert (ended := confined(*command)).status == 0, ended
    for trial in range(TRIALS):
        path.write_bytes(damage(content, np.random.default_rng([trial, len(path.name)]), trial))
        if (ended := confined(*command)).status and not ended.is_refusal:
            bad[trial] = ended.status, ended.output[-200:]
    assert not bad, "\n".join(f"trial {trial}: {ended}" for trial, ended in bad.items())


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "npy", "npz", "parquet"])
def test_data_files(confined, small, small_original, tmp_path, suffix):
    lines = (small / "rows.csv").read_bytes().splitlines(keepends=True)[:80]
    (text := tmp_path / "rows.csv").write_bytes(b"".join(lines))
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(text.read_bytes(), mtime=0))
    table = np.genfromtxt(text, None, delimiter=",", names=True)
    np.save(tmp_path / "rows.npy", table)
    np.savez(tmp_path / "rows.npz", **{name: table[name] for name in table.dtype.names})
    duckdb.connect().read_csv(str(text)).write_parquet(str(tmp_path / "rows.parquet"))
    path = tmp_path / f"rows.{suffix}"
    assert_survives(confined, path, "score", small_original, path, "--out", tmp_path / "out.csv")


def test_a_workbook(confined, tmp_path):
    write_workbook(path := tmp_path / "rows.xlsx")
    model = save_onnx(random_layers([3, 2, 3]), tmp_path / "model.onnx")
    rows = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 200)), strict=True))
    folder = build(model, tmp_path / "build", data=rows).folder
    command = ["score", folder, path, "--out", tmp_path / "out.csv"]
    assert_survives(confined, path, *command, damage=damaged_member("worksheets"))


@pytest.mark.parametrize("name", ["24.wav", "a.flac", "5.mat", "73.mat", "a.tdms"])
def test_recordings(confined, tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    options = ["--window", 64, "--bands", 4, "--out", tmp_path / "out.csv"]
    assert_survives(confined, path, "features", path, *options)


def test_a_matlab_file_that_crashes_its_reader(confined, tmp_path):
    savemat(path := tmp_path / "a.mat", {"x": np.ones(100)})
    content = bytearray(path.read_bytes())
    content[176:178] = b"\xff\xff"  # The type of the numbers, which SciPy takes as an index.
    path.write_bytes(content)
    assert confined("features", path, "--window", 64, "--out", tmp_path / "out.csv").is_refusal


def spin(_):
    while True:
        pass


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("read", [spin, die])
def test_a_reader_that_spins_or_dies_is_reported(read, tmp_path, monkeypatch):
    monkeypatch.setattr(isolation, "_SPARE_SECONDS", 0.1)
    (path := tmp_path / "a.mat").touch()
    with pytest.raises(FlowError, match=r"a\.mat is damaged"):
        isolation.read_apart(read, path)


@pytest.fixture(scope="module")
def with_keras():
    with confining("keras", "qkeras") as run:
        yield run


@pytest.mark.parametrize("name", ["model.h5", "config.json", "weights.h5"])
def test_a_keras_model(with_keras, tmp_path, name):
    from keras_support import chain, keras, trained

    path = tmp_path / (name if name == "model.h5" else "model.keras")
    trained(chain((6,), keras.layers.Dense(3, "relu"), keras.layers.Dense(6))).save(path)
    damage = damaged if name == "model.h5" else damaged_member(name)
    assert_survives(with_keras, path, "inspect", path, damage=damage)


def test_a_state_dict(tmp_path):
    import torch

    (tmp_path / "own.py").write_text(
        "from torch import nn\nclass Model(nn.Sequential):\n"
        "    def __init__(self): super().__init__(nn.Linear(6, 3), nn.Linear(3, 6))"
    )
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(6, 3), torch.nn.Linear(3, 6))
    torch.save(module.state_dict(), path := tmp_path / "model.pt")
    with confining("torch.onnx", "torch._dynamo", "onnxscript") as run:
        command = ["inspect", path, "--arch", tmp_path / "own.py:Model"]
        assert_survives(run, path, *command, damage=damaged_member("data.pkl"))


def test_an_onnx_model(confined, small, tmp_path):
    path = shutil.copyfile(small / "model.onnx", tmp_path / "model.onnx")
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(200, 6)))
    options = ["--data", tmp_path / "rows.npy", "--out", tmp_path / "build"]
    assert_survives(confined, path, "build", path, *options)


@pytest.mark.parametrize("name", ["model.json", "data.npz"])
def test_a_model_folder(confined, fleet_model, tmp_path, name):
    folder = shutil.copytree(fleet_model, tmp_path / "model")
    assert_survives(confined, folder / name, "build", folder, "--out", tmp_path / "build")


@pytest.mark.parametrize("name", ["design.json", "report.json"])
def test_a_build_folder(confined, small, small_build, tmp_path, name):
    command = ["bitstream", small_build, "--board", "pynq-z2"]
    if name == "design.json":
        command = ["score", small_build, small / "rows.csv", "--out", tmp_path / "out.csv"]
    assert_survives(confined, small_build / name, *command)
