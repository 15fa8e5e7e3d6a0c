"""What the healthy rows tell: the time axis, the order of the columns and a forgotten scaler."""

import numpy as np
import pytest
import torch
from import_support import load, scores
from random_networks import export, windows_of
from torch import nn

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.model import read_structure

pytestmark = pytest.mark.filterwarnings("ignore")


def signals(features):
    random, time = np.random.default_rng(0), 0.3 * np.arange(200)
    rows = np.c_[np.sin(time), np.cos(time)] @ random.normal(size=(2, features))
    return rows + 0.05 * random.normal(size=rows.shape)


def projection(inputs):
    """The best linear autoencoder with two latents."""
    flat = inputs.reshape(len(inputs), -1)
    basis = np.linalg.svd(flat, full_matrices=False)[2][:2]
    layer = nn.Linear(flat.shape[1], flat.shape[1], bias=False).requires_grad_(False)
    layer.weight[:] = torch.tensor(basis.T @ basis)
    return nn.Sequential(nn.Flatten(), layer)


def told(imported):
    return " ".join(imported.notes)


@pytest.mark.parametrize(
    ("shape", "features", "axis"),
    [
        ((1, 8, 8), 8, "first"),
        ((1, 8, 8), 8, "last"),
        ((32,), 4, "first"),
        ((32,), 4, "last"),
        (None, 4, "last"),
    ],
)
def test_the_healthy_rows_tell_the_time_axis(tmp_path, shape, features, axis):
    rows = signals(features)
    windows = windows_of(rows, 8)
    x = torch.tensor((windows.swapaxes(1, 2) if axis == "last" else windows).copy()).float()
    module = projection(x.numpy())
    model = export(module, [shape], tmp_path / "m.onnx") if shape else module
    imported = load(model, rows, window=8)
    assert f"8 rows x {features} features, time {axis}. Its error" in told(imported)
    expected = (x.flatten(1) - module(x)).square().mean(1)
    np.testing.assert_allclose(scores(imported, windows), expected, rtol=1e-3)


def test_a_guess_is_named_and_the_option_settles_it(tmp_path):
    torch.manual_seed(0)
    module, rows = nn.Conv2d(1, 1, 3, padding=1), signals(6)
    nn.init.constant_(module.bias, 3)
    path = export(module, [(1, 6, 6)], tmp_path / "m.onnx")
    assert "time first. That is a guess" in told(load(path, rows))
    assert "time first. That is a guess" in told(read_structure(path))
    for imported in (load(path, rows, time_axis="last"), read_structure(path, time_axis="last")):
        assert "The model's input is read as 6 rows x 6 features, time last." in imported.notes
    assert read_structure(module, window=8, time_axis="last").input_shapes == [(1, 1, 8)]
    with pytest.raises(FlowError, match="Give first or last"):
        load(path, rows, time_axis="middle")


def test_a_reading_must_suit_the_first_layer(tmp_path):
    path = export(nn.Conv1d(4, 4, 3, padding=1), [(4, 8)], tmp_path / "m.onnx")
    with pytest.raises(FlowError, match="across the features"):
        load(path, signals(8))
    assert load(path, signals(8), time_axis="first").window == 4
    with pytest.raises(FlowError, match="fits only as 8 rows x 4 features, time last"):
        load(path, signals(4), time_axis="first")


@pytest.mark.parametrize(
    "order", [(1, 0, 3, 2), (0, 5, 2, 3, 4, 1, 6, 7), (7, 6, 5, 4, 3, 2, 1, 0)]
)
def test_a_better_order_of_the_columns_is_named(tmp_path, order):
    rows = signals(len(order))
    path = export(projection(rows), [(len(order),)], tmp_path / "m.onnx")
    note = load(path, rows).notes[-1]
    assert "explains 99." in note
    names = ",".join(f"c{at + 1}" for at in order)
    assert load(path, rows[:, order]).notes[-1].endswith(f"--features {names}")


def test_a_forgotten_min_max_scaler_is_pointed_out(tmp_path):
    rows = 3 * signals(4)
    path = export(nn.Sequential(projection(rows), nn.Sigmoid()), [(4,)], tmp_path / "m.onnx")
    note = load(path, rows).notes[0]
    assert "forgotten --scaler" in note
    assert "within 0 and 1" in note
