import json
import pickle

import numpy as np
import pytest
from import_support import (
    MEAN,
    ROWS,
    SPREAD,
    Sketch,
    assert_same_score,
    load,
    mean_squared_error,
    scores,
)

from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.model import import_model


@pytest.mark.parametrize("form", ["mapping", "json", "npz"])
def test_scaler(tmp_path, form):
    sketch = Sketch(tmp_path)
    path, rows = sketch.save(sketch.autoencoder("x")), ROWS * SPREAD + MEAN
    scaler = {"mean": MEAN.tolist(), "scale": SPREAD.tolist()}
    (tmp_path / "scaler.json").write_text(json.dumps(scaler))
    np.savez(tmp_path / "scaler.npz", **scaler)
    imported = load(path, rows, scaler=scaler if form == "mapping" else tmp_path / f"scaler.{form}")
    np.testing.assert_allclose(scores(imported, rows), mean_squared_error(path, ROWS), rtol=1e-4)
    assert imported.notes[:-1] == []
    assert "forgotten --scaler" in " ".join(load(path, rows).notes)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.json", '{"mean": 0}', "has no scale"),
        ("s.json", '{"mean": [0, 1], "scale": 1}', "takes 2 features"),
        ("s.json", '{"mean": 0, "scale": [1, 0, 1, 1, 1, 1]}', "'c2' a mean of 0 and a scale of 0"),
        ("s.json", '{"mean": "x", "scale": 1}', "lists of numbers"),
        ("s.json", '{"mean": [0', "cut short"),
        ("s.npz", "", "empty"),
        ("s.pkl", "", "can run code"),
    ],
)
def test_bad_scalers(tmp_path, name, content, message):
    sketch = Sketch(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(FlowError, match=message):
        load(sketch.save(sketch.autoencoder("x")), scaler=tmp_path / name)


def test_external_weights_stay_inside_the_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    sketch = Sketch(folder)
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    path = sketch.save(sketch.autoencoder("x"), **options)
    assert_same_score(path)
    (folder / "weights").rename(tmp_path / "weights")
    with pytest.raises(FlowError, match="'weights', which is missing"):
        load(path)
    (folder / "weights").symlink_to(tmp_path / "weights")
    with pytest.raises(FlowError, match="outside its own folder"):
        load(path)
    path.write_bytes(path.read_bytes().replace(b"weights", b"../data"))
    with pytest.raises(FlowError, match="outside its own folder"):
        load(path)


@pytest.mark.parametrize("name", ["model.pt", "model.onnx"])
def test_pickles_are_refused(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps({}))
    with pytest.raises(FlowError, match="pickle can run code"):
        load(tmp_path / name)


def test_damaged_files_never_give_a_traceback(tmp_path):
    sketch = Sketch(tmp_path)
    path = sketch.save(sketch.autoencoder(sketch("Reshape", "x", [-1, 6])))
    content, random = path.read_bytes(), np.random.default_rng(0)
    dataset = read_dataset(ROWS[:20], Roles())
    for length in range(0, len(content) - 30, 7):
        path.write_bytes(content[:length])
        with pytest.raises(FlowError, match="cut short"):
            import_model(path, dataset)
    for _ in range(200):
        mutated = bytearray(content)
        mutated[random.integers(len(content))] = random.integers(256)
        path.write_bytes(mutated)
        try:
            assert not np.isnan(scores(import_model(path, dataset), ROWS)).any()
        except FlowError as error:
            assert str(error).endswith(".")
