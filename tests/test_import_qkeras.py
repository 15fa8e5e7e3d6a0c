"""QKeras's trained quantizers, which the graph must reproduce to the last bit."""

import numpy as np
import pytest
from hls4ml_flow.models import qkeras_autoencoder
from import_support import load, scores
from keras_support import (
    assert_computes,
    assert_reloads,
    chain,
    examples,
    keras,
    saved,
    traced,
    trained,
)

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.keras.layers import QKERAS_LAYERS
from hls4ml_flow.importers.keras.reader import read_keras
from hls4ml_flow.importers.keras.runtime import need
from hls4ml_flow.importers.source import Options
from hls4ml_flow.network.graph import Dense, Grid

Q = need("qkeras")
BITS = "quantized_bits(6,1,alpha=1)"
BOTH = {"kernel_quantizer": BITS, "bias_quantizer": BITS}
DEPTHWISE = {"depthwise_quantizer": BITS, "bias_quantizer": BITS}
LAYERS = {
    "QDense": ((6,), (4,), BOTH),
    "QDenseBatchnorm": ((6,), (4,), BOTH),
    "QConv1D": ((7, 2), (3, 4), BOTH | {"strides": 2, "padding": "same"}),
    "QConv2D": ((5, 4, 2), (3, 2), BOTH),
    "QConv2DBatchnorm": ((5, 4, 2), (3, 2), BOTH),
    "QConv1DTranspose": ((4, 2), (3, 3), BOTH | {"strides": 2, "padding": "same"}),
    "QConv2DTranspose": ((3, 2, 2), (3, 2), BOTH | {"strides": (2, 2)}),
    "QDepthwiseConv2D": ((5, 4, 2), (2,), DEPTHWISE),
    "QSeparableConv1D": ((7, 2), (3, 2), DEPTHWISE | {"pointwise_quantizer": BITS}),
    "QSeparableConv2D": ((5, 4, 2), (3, 2), DEPTHWISE | {"pointwise_quantizer": BITS}),
}

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated - use", "ignore:The structure of")


def assert_exact(model, tmp_path):
    """On inputs coarse enough for QKeras's float32 sums to be exact, with many ties among them."""
    rows = np.rint(examples(model, 200) * 16) / 8
    _, graph, _ = traced(assert_reloads(trained(model), tmp_path / "q.keras", rows, tolerance=0))
    layers = [node for node in graph.nodes if isinstance(node, Dense)]
    assert all(layer.exact for layer in layers)
    return layers


@pytest.mark.parametrize(
    "kind", sorted(QKERAS_LAYERS.keys() - {"QActivation", "QBatchNormalization"})
)
def test_layers(kind, tmp_path):
    shape, arguments, settings = LAYERS[kind]
    layer = getattr(Q, kind)(*arguments, **settings)
    layers = assert_exact(chain(shape, layer, Q.QActivation("quantized_relu(5,2)")), tmp_path)
    assert layers[-1].grid == Grid(bits=5, fraction=3, signed=False, rounding="half_even")


@pytest.mark.parametrize(
    "quantizer",
    [
        "quantized_bits(4,0)",
        "quantized_linear(5,1)",
        "quantized_relu(4,1)",
        "quantized_po2(4)",
        "quantized_relu_po2(3)",
        "binary(alpha=1)",
        "ternary(alpha=1)",
        "ternary()",
    ],
)
def test_weight_quantizers(quantizer, tmp_path):
    assert_exact(
        chain((6,), Q.QDense(5, kernel_quantizer=quantizer, bias_quantizer=BITS)), tmp_path
    )


@pytest.mark.parametrize(
    "quantizer",
    [
        "quantized_bits(5,1)",
        "quantized_bits(5,1,1)",
        "quantized_bits(4,2,keep_negative=False,alpha=2)",
        "quantized_linear(5,1,alpha=0.5)",
        "quantized_relu(4,1)",
        "quantized_relu(6,1,negative_slope=0.25)",
        "quantized_tanh(4)",
        "quantized_sigmoid(4,symmetric=True)",
    ],
)
def test_activation_quantizers(quantizer, tmp_path):
    layers = Q.QActivation(BITS), Q.QDense(5, activation=quantizer, **BOTH), Q.QDense(6, **BOTH)
    assert_exact(chain((6,), *layers), tmp_path)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_quantized_batch_normalization(suffix, tmp_path):
    layers = Q.QDense(5, activation="quantized_relu(6,2)", **BOTH), Q.QBatchNormalization()
    assert_reloads(trained(chain((6,), *layers)), tmp_path / f"q{suffix}")


def test_weights_that_are_no_binary_fractions_are_pointed_out(tmp_path):
    layer = Q.QDense(5, kernel_quantizer="quantized_bits(4,alpha='auto')", name="scaled")
    source = assert_reloads(trained(chain((6,), layer)), tmp_path / "q.keras")
    assert "kernel of scaled is not a binary fraction" in traced(source)[0].notes[0]


def test_unsupported_quantizers_are_named_together(tmp_path):
    model = chain(
        (6,),
        Q.QDense(5, kernel_quantizer="bernoulli()", name="first"),
        Q.QActivation("quantized_ulaw(4)", name="second"),
        keras.layers.Softmax(name="third"),
    )
    with pytest.raises(FlowError) as error:
        traced(saved(model, tmp_path / "q.keras"))
    for piece in ("bernoulli at first", "quantized_ulaw at second", "Softmax at third"):
        assert piece in str(error.value)


def test_an_activation_scale_that_depends_on_the_batch_is_refused(tmp_path):
    model = chain((6,), Q.QActivation("quantized_bits(4,alpha='auto')", name="scaled"))
    with pytest.raises(FlowError, match="depends on the batch at scaled"):
        traced(saved(model, tmp_path / "q.keras"))


def test_the_mlperf_entry_reconstructs_exactly_as_qkeras_does(shared):
    path = shared / "models/hls4ml_ad08_qkeras.h5"
    frames = np.fromfile(shared / "models/mlperf_ad01_input.bin", np.float32).reshape(200, 128)
    rows = np.hstack([frames[:-1, ::4], frames[1:, ::4]]).astype(np.float64)
    imported = load(path, rows)
    assert scores(imported, rows).mean() == pytest.approx(8.84, abs=0.005)
    layers = [node for node in imported.network.nodes if isinstance(node, Dense)]
    assert [layer.exact for layer in layers] == [True] * 6

    rows = np.rint(rows * 256) / 256
    original = need("qkeras.utils").load_qmodel(path, compile=False)
    assert_computes(read_keras(path, Options()), rows, original(rows), tolerance=0)


def test_the_example_trains_a_model_that_builds(tmp_path, cli):
    qkeras_autoencoder.train(tmp_path, epochs=5)
    status, printed = cli(
        *("build", tmp_path / "model.keras", "--data", tmp_path / "simulated.csv"),
        *("--scaler", tmp_path / "scaler.npz", "--config", tmp_path / "build.toml"),
        *("--out", tmp_path / "ip"),
    )
    assert status == 0, printed
    assert "640 multiplications" in printed
