import csv
import dataclasses
import time

import numpy as np
import pytest

from hls4ml_flow.data import store
from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.scores import write_table
from hls4ml_flow.data.store import fingerprint, load_dataset, save_dataset
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError

COLUMNS = {"温度": [1.5, np.nan], "a/b": ["idle", "long"], "rpm": [1, 2], "id": [7, 8], "y": [0, 1]}
DATASET = read_dataset(COLUMNS, Roles(conditions=("a/b", "rpm"), unit="id", label="y"))


@pytest.mark.parametrize("dataset", [DATASET, read_dataset(np.eye(3), Roles())])
def test_a_dataset_survives_with_the_same_bytes(tmp_path, monkeypatch, dataset):
    save_dataset(dataset, tmp_path / "first")
    loaded = load_dataset(tmp_path / "first")
    np.testing.assert_equal(vars(loaded), vars(dataset))
    monkeypatch.setattr(time, "time", lambda: 1e9)
    save_dataset(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_damaged_and_newer_files_are_refused(tmp_path, monkeypatch):
    save_dataset(DATASET, path := tmp_path / "data.npz")
    content = path.read_bytes()
    monkeypatch.setattr(store, "FORMAT", 0)
    with pytest.raises(FlowError, match="has format 1"):
        load_dataset(path)
    for length in range(0, len(content), 97):
        path.write_bytes(content[:length])
        with pytest.raises(FlowError, match="damaged"):
            load_dataset(path)


def test_the_fingerprint_follows_the_values_alone():
    same = {"features": np.array([[1.5], [-np.nan]]), "units": DATASET.units.astype("U9")}
    assert fingerprint(dataclasses.replace(DATASET, **same)) == fingerprint(DATASET)
    changes = {
        "feature_names": ("other",),
        "features": DATASET.features + 1e-15,
        "conditions": {},
        "units": None,
        "faulty": ~DATASET.faulty,
    }
    for field, value in changes.items():
        assert fingerprint(dataclasses.replace(DATASET, **{field: value})) != fingerprint(DATASET)


def test_written_cells(tmp_path):
    columns = {
        "score": np.array([0.1 + 0.2, np.nan, np.inf, -5e-324]),
        "alarm": np.array([True, False, True, False]),
        "=name": np.array(["=1+1", "-20", "", '@a,"温度"']),
    }
    write_table(columns, path := tmp_path / "it's [1].csv.gz")
    assert list(csv.reader(path.read_text("utf-8").splitlines())) == [
        ["score", "alarm", "'=name"],
        ["0.30000000000000004", "1", "'=1+1"],
        ["", "0", "-20"],
        ["inf", "1", ""],
        ["-5e-324", "0", '\'@a,"温度"'],
    ]


def test_written_rows_keep_their_order_and_every_digit(tmp_path):
    values = np.random.default_rng(0).lognormal(sigma=20, size=150_000)
    write_table({"x": values}, tmp_path / "scores.csv")
    assert np.array_equal(read_dataset(tmp_path / "scores.csv", Roles()).features[:, 0], values)
