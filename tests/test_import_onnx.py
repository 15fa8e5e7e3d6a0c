import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from import_support import (
    FEATURES,
    MEAN,
    ROWS,
    SPREAD,
    Sketch,
    assert_same_score,
    load,
    mean_squared_error,
    scores,
)
from onnx import numpy_helper

from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.keras.call import ACTIVATIONS, OLD_HARD_SIGMOID
from hls4ml_flow.importers.keras.layers import LAYERS, QKERAS_LAYERS
from hls4ml_flow.importers.keras.operations import OPERATIONS
from hls4ml_flow.importers.keras.quantizers import ACTIVATION_QUANTIZERS, WEIGHT_QUANTIZERS
from hls4ml_flow.importers.model import import_model
from hls4ml_flow.importers.onnx.operators import OPERATORS
from hls4ml_flow.importers.onnx.reader import SUPPORTED
from hls4ml_flow.network.graph import Combine, Dense
from hls4ml_flow.network.rewrite import identifiers


@pytest.fixture
def sketch(tmp_path):
    return Sketch(tmp_path)


def shapes(imported):
    return [node.weights.shape for node in imported.network.nodes if isinstance(node, Dense)]


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "Sigmoid", "Tanh"])
def test_score_is_the_mean_squared_error(sketch, activation):
    imported = assert_same_score(sketch.save(sketch.autoencoder("x", activation)))
    last = imported.network.nodes[-1]
    assert (last.operator, last.operand, last.name) == ("subtract", "input", "residual")
    assert imported.network.scale == 1 / FEATURES
    assert imported.notes[:-1] == []


def test_affine_steps_fold_away(sketch):
    def batch_norm(x, size):
        gamma, beta, mean, deviation = sketch.normal(4, size)
        return sketch("BatchNormalization", x, gamma, beta, mean, deviation**2, epsilon=0.1)

    x = sketch("Gemm", "x", sketch.normal(4, 6), sketch.normal(1, 4), transB=1, alpha=2.0, beta=0.5)
    x = batch_norm(sketch("LeakyRelu", batch_norm(x, 4), alpha=0.3), 4)
    x = sketch("Sub", 1.0, sketch("Dropout", sketch("Identity", sketch("Neg", x))))
    imported = assert_same_score(sketch.save(sketch("Gemm", x, sketch.normal(4, 6))))
    assert shapes(imported) == [(6, 4), (4, 6)]
    assert len(imported.network.nodes) == 4


def test_only_a_linear_bottleneck_stays_two_layers(sketch):
    x = "x"
    for inputs, outputs in [(6, 5), (5, 2), (2, 5), (5, 6)]:
        x = sketch.dense(x, inputs, outputs)
    assert shapes(assert_same_score(sketch.save(x))) == [(6, 2), (2, 6)]


def test_tf2onnx_style_keeps_layer_names(sketch):
    x = "x"
    for name, inputs, outputs in [("model/enc", 6, 3), ("model/dec", 3, 6)]:
        kernel = sketch.weight(sketch.normal(inputs, outputs), f"{name}/MatMul/ReadVariableOp:0")
        x = sketch("Sigmoid", sketch("Add", sketch("MatMul", x, kernel), sketch.normal(outputs)))
    names = [node.name for node in assert_same_score(sketch.save(x)).network.nodes]
    assert names == ["model_enc", "model_enc_sigmoid", "model_dec", "model_dec_sigmoid", "residual"]


def test_skl2onnx_style_compares_with_the_normalised_input(sketch):
    x = sketch("Scaler", "x", offset=list(MEAN), scale=list(1 / SPREAD), domain="ai.onnx.ml")
    path = sketch.save(sketch("Reshape", sketch.autoencoder(sketch("Cast", x, to=1)), [-1, 1]))
    rows = ROWS * SPREAD + MEAN
    imported = load(path, rows)
    expected = mean_squared_error(path, rows, target=ROWS)
    np.testing.assert_allclose(scores(imported, rows), expected, rtol=1e-3)
    np.testing.assert_allclose(imported.scale, SPREAD, rtol=1e-6)
    assert shapes(imported) == [(6, 3), (3, 6)]
    assert "compares its output with the normalised input" in imported.notes[0]


def test_normalisation_with_a_negative_gain_gives_a_positive_scale(sketch):
    path = sketch.save(sketch.autoencoder(sketch("Div", sketch("Sub", MEAN, "x"), SPREAD)))
    rows = ROWS * SPREAD + MEAN
    imported = load(path, rows)
    expected = mean_squared_error(path, rows, target=-ROWS)
    np.testing.assert_allclose(scores(imported, rows), expected, rtol=1e-3)
    assert (imported.scale > 0).all()


@pytest.mark.parametrize("last", ["Identity", "Tanh"])
def test_offsets_and_spreads_leave_the_network(sketch, last):
    x = sketch(last, sketch.autoencoder(sketch("Div", sketch("Sub", "x", MEAN), SPREAD)))
    rows = (ROWS * SPREAD + MEAN).astype(np.float32).astype(np.float64)
    path = sketch.save(sketch("Add", sketch("Mul", x, SPREAD), MEAN))
    imported = assert_same_score(path, rows)
    tensors = imported.network.run((rows - imported.mean) / imported.scale)
    assert all(0.1 < np.abs(tensor).max() < 8 for tensor in tensors.values())
    assert imported.network.nodes[-1].weights.max() == 1
    assert shapes(imported) == [(6, 3), (3, 6), (6, 6)]


def test_glitches_gaps_faults_and_constant_features_do_not_set_the_scale(sketch):
    table = {f"f{at}": column.copy() for at, column in enumerate(ROWS.T)}
    table["f0"][:3] = 1e30, np.nan, 1e300
    table["f1"][:] = 0.25
    table["f2"][100:] += 1000
    dataset = read_dataset({**table, "bad": np.arange(200) >= 100}, Roles(label="bad"))
    imported = import_model(sketch.save(sketch.autoencoder("x")), dataset)
    assert np.abs(imported.mean).max() < 0.5
    assert imported.scale.tolist() == [1] * FEATURES


@pytest.mark.parametrize("operator", ["Add", "Sub", "Mul"])
def test_two_tensors_combine(sketch, operator):
    hidden = sketch("Tanh", sketch.dense("x", 6, 3))
    branch = sketch("Add", sketch("Sigmoid", sketch.dense(hidden, 3, 3)), 1.0)
    decoded = sketch.dense(sketch(operator, hidden, branch), 3, 6)
    imported = assert_same_score(sketch.save(sketch(operator, decoded, "x")))
    assert sum(isinstance(node, Combine) for node in imported.network.nodes) == 3


def test_shape_arithmetic(tmp_path):
    sketch = Sketch(tmp_path, shape=("batch", 2, 3))
    zero = sketch("Constant", value=numpy_helper.from_array(np.array(0)))
    batch = sketch("Unsqueeze", sketch("Gather", sketch("Shape", "x"), zero), [0])
    x = sketch(
        "Reshape", sketch("Mul", "x", np.ones((2, 1))), sketch("Concat", batch, [-1], axis=0)
    )
    x = sketch("Flatten", sketch("Squeeze", sketch("Unsqueeze", x, [1]), [1]))
    path = sketch.save(sketch("Reshape", sketch.autoencoder(x), [0, 2, 3]))
    plain = Sketch(tmp_path)
    actual = scores(load(path), ROWS)
    expected = mean_squared_error(plain.save(plain.autoencoder("x")), ROWS)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 6), "f4"), ((7, 6), "f4"), (("n", "m"), "f4"), (None, "f4"), (("n", 6), "f8")],
)
def test_batch_sizes_and_types(tmp_path, sketch, shape, dtype):
    expected = mean_squared_error(sketch.save(sketch.autoencoder("x", "LeakyRelu")), ROWS)
    other = Sketch(tmp_path, shape, np.dtype(dtype))
    imported = load(other.save(other.autoencoder("x", "LeakyRelu")))
    np.testing.assert_allclose(scores(imported, ROWS), expected, rtol=1e-4)


def test_other_outputs_may_use_any_operator(sketch):
    latent = sketch.dense("x", 6, 2)
    decoded = sketch.dense(latent, 2, 6, out="y")
    path = sketch.save(sketch("Exp", latent), decoded, sketch("ReduceMean", decoded, axes=[1]))
    imported = load(path)
    expected = mean_squared_error(path, ROWS, output=1)
    np.testing.assert_allclose(scores(imported, ROWS), expected, rtol=1e-4)
    assert imported.notes[:-1] == ["Of the model's 3 outputs, 'y' is the reconstruction."]


def test_outputs_of_one_size_need_a_name(sketch):
    first, second = sketch.autoencoder("x"), sketch.autoencoder("x")
    with pytest.raises(FlowError, match="could be the reconstruction"):
        load(sketch.save(first, second))
    assert repr(second) in load(sketch.path, output="1").notes[0]
    assert "'x_hat'" in load(sketch.save(first, sketch("Neg", second, out="x_hat"))).notes[0]


@pytest.mark.parametrize("name", ["reconstruction_error", "decoder_log_var", "x_hat_std"])
def test_an_error_or_a_spread_is_not_taken_for_the_reconstruction(sketch, name):
    decoded = sketch.autoencoder("x")
    other = sketch("Sub", "x", decoded, out=name)
    with pytest.raises(FlowError, match="could be the reconstruction"):
        load(sketch.save(other, decoded))
    assert "'x_hat'" in load(sketch.save(other, sketch("Identity", decoded, out="x_hat"))).notes[0]


def test_an_encoder_alone_is_refused(sketch):
    with pytest.raises(FlowError, match="encoder and decoder together"):
        load(sketch.save(sketch.dense("x", 6, 2)))


def test_all_unsupported_operators_are_named_at_once(sketch):
    x = sketch("Sin", sketch("Div", "x", "x", name="ratio"), name="first")
    x = sketch("Add", sketch("Softmax", x, name="second"), sketch("RandomUniformLike", x))
    with pytest.raises(FlowError, match=r"Div .* ratio; Random.*Sin at first; Softmax.*z = mean"):
        load(sketch.save(x))


def test_dropout_in_training_mode_is_refused(sketch):
    with pytest.raises(FlowError, match="evaluation mode"):
        load(sketch.save(sketch("Dropout", sketch.autoencoder("x"), 0.5, True)))


def test_division_by_zero_is_refused(sketch):
    with pytest.raises(FlowError, match="NaN or infinite weights"):
        load(sketch.save(sketch.autoencoder(sketch("Div", "x", np.arange(6.0)))))


def test_feature_count_must_match(sketch):
    with pytest.raises(FlowError, match=r"takes 6 features.* has 3: c1, c2, c3.*--features"):
        load(sketch.save(sketch.autoencoder("x")), ROWS[:, :3])


def test_data_without_a_complete_row_is_refused(sketch):
    with pytest.raises(FlowError, match="'c2' has the fewest"):
        load(sketch.save(sketch.autoencoder("x")), ROWS * [1, np.nan, 1, 1, 1, 1])


@pytest.mark.parametrize(("bias", "kind"), [(0.0, "the data"), (50.0, "synthetic deviations")])
def test_a_misread_model_is_stopped(sketch, monkeypatch, bias, kind):
    hidden = sketch("Relu", sketch("Add", sketch.dense("x", 6, 3), bias))
    path = sketch.save(sketch.dense(hidden, 3, 6))
    monkeypatch.setitem(OPERATORS, "Relu", OPERATORS["LeakyRelu"])
    with pytest.raises(FlowError, match=f"{kind}, the imported model differs from ONNX Runtime"):
        load(path)


def test_names_are_distinct_identifiers():
    names = identifiers(
        ["input", "Input", "fc", "FC", "fc_2", "0", "温度", "*/ a.b", "int", "x" * 99]
    )
    assert all(re.fullmatch(r"[A-Za-z]\w{0,45}", name, re.ASCII) for name in names)
    assert len({name.lower() for name in [*names, "input", "int"]}) == len(names) + 2
    assert "a_b" in names


def test_importing_the_readers_loads_no_training_framework():
    script = "import sys, hls4ml_flow.importers.model; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"torch", "keras", "tensorflow"}.isdisjoint(loaded)


def test_a_published_pytorch_export(shared):
    path = shared / "models" / "edge_dense_ae.onnx"
    rows = np.random.default_rng(0).normal(size=(20, 10))
    imported = load(path, rows)
    expected = [mean_squared_error(path, row[None])[0] for row in rows]
    np.testing.assert_allclose(scores(imported, rows), expected, rtol=1e-4)
    assert shapes(imported) == [(10, 6), (6, 3), (3, 6), (6, 10)]


def test_the_manual_lists_exactly_what_is_supported():
    manual = (Path(__file__).parents[1] / "docs" / "models.md").read_text("utf-8")
    table = manual.partition("## What is supported")[2].split("\n\n")[2]
    _, _, onnx_column, keras_column, _ = zip(
        *(r.split("|") for r in table.splitlines()), strict=True
    )
    listed = [set(re.findall(r"`(\w+)`", "".join(cells))) for cells in (onnx_column, keras_column)]
    keras = {*LAYERS, *QKERAS_LAYERS, *ACTIVATIONS, *WEIGHT_QUANTIZERS, *ACTIVATION_QUANTIZERS}
    assert listed == [SUPPORTED, keras.union(*OPERATIONS.values()) - {OLD_HARD_SIGMOID}]
