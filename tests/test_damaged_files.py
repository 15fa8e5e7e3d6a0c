"""Cut and mutated files, through the commands: each works or is refused, and none hangs.

HLS4ML_FLOW_TRIALS raises the number of seeded trials for each file.
"""

import gzip
import os
import re
import shutil

import duckdb
import numpy as np
import pytest

TRIALS = int(os.environ.get("HLS4ML_FLOW_TRIALS", "6"))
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


def assert_survives(confined, path, *command):
    content, bad, refusals = path.read_bytes(), {}, 0
    assert (ended := confined(*command)).status == 0, ended
    for trial in range(TRIALS):
        path.write_bytes(damaged(content, np.random.default_rng([trial, len(path.name)]), trial))
        ended = confined(*command)
        refusals += bool(ended.is_refusal)
        if ended.status not in (0, 1) and not ended.is_refusal:
            bad[trial] = ended.status, ended.output[-300:]
    assert not bad, "\n".join(f"trial {trial}: {ended}" for trial, ended in bad.items())
    assert refusals or path.suffix == ".csv"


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


def test_an_onnx_model(confined, small, tmp_path):
    path = shutil.copyfile(small / "model.onnx", tmp_path / "model.onnx")
    options = ["--data", small / "rows.csv", "--ignore", "mode", "--out", tmp_path / "build"]
    assert_survives(confined, path, "build", path, *options)


@pytest.mark.parametrize("name", ["model.json", "data.npz"])
def test_a_model_folder(confined, fleet_model, tmp_path, name):
    folder = shutil.copytree(fleet_model, tmp_path / "model")
    assert_survives(confined, folder / name, "build", folder, "--out", tmp_path / "build")


@pytest.mark.parametrize("name", ["design.json", "report.json", "manifest.json"])
def test_a_build_folder(confined, small, small_build, tmp_path, name):
    command = ["bitstream", small_build, "--board", "pynq-z2"]
    if name == "design.json":
        command = ["score", small_build, small / "rows.csv", "--out", tmp_path / "out.csv"]
    assert_survives(confined, small_build / name, *command)
