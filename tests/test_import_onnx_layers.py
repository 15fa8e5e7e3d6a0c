"""Forms that PyTorch does not export, each compared with ONNX Runtime or with its definition."""

import numpy as np
import onnx
import pytest
from import_support import ROWS, Sketch, assert_same_score, load, mean_squared_error, scores
from onnxruntime import quantization

from hls4ml_flow.errors import FlowError
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.graph import ROUNDINGS, Dense, Grid
from hls4ml_flow.network.quantizers import quantize

SEQUENCES = np.random.default_rng(0).normal(size=(40, 8, 3))
QONNX = "qonnx.custom_op.general"


def assert_same_sequences(sketch, x, width):
    path = sketch.save(sketch("Reshape", sketch.dense(sketch("Flatten", x), width, 24), [-1, 8, 3]))
    rows = SEQUENCES.reshape(40, -1)
    expected = mean_squared_error(path, SEQUENCES).mean(axis=1)
    np.testing.assert_allclose(scores(load(path, rows), rows), expected, rtol=1e-4)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("kernel", [3, 4, 5])
def test_same_padding_as_tf2onnx_writes_it(tmp_path, mode, kernel):
    sketch = Sketch(tmp_path, ("batch", 8, 3))
    x = sketch("Transpose", sketch("Unsqueeze", "x", [1]), perm=[0, 3, 1, 2])
    options = {"auto_pad": mode, "strides": [1, 2]}
    x = sketch("Relu", sketch("Conv", x, sketch.normal(2, 3, 1, kernel), **options))
    x = sketch("ConvTranspose", x, sketch.normal(2, 2, 1, kernel), **options)
    x = sketch("AveragePool", x, kernel_shape=[1, kernel], **options)
    assert_same_sequences(sketch, x, 8)


@pytest.mark.parametrize(
    ("operator", "gates", "options"),
    [
        ("GRU", 3, {"linear_before_reset": 0}),
        ("GRU", 3, {"linear_before_reset": 1, "activations": ["HardSigmoid", "Relu"]}),
        ("LSTM", 4, {"direction": "reverse"}),
    ],
)
def test_recurrent_forms(tmp_path, operator, gates, options):
    sketch = Sketch(tmp_path, ("batch", 8, 3))
    weights = [sketch.normal(1, 2 * gates, 3), sketch.normal(1, 2 * gates, 2)]
    x = sketch("Transpose", "x", perm=[1, 0, 2])
    x = sketch(operator, x, *weights, sketch.normal(1, 4 * gates), hidden_size=2, **options)
    assert_same_sequences(sketch, sketch("Transpose", x, perm=[2, 0, 1, 3]), 16)


def recurrent_loop(sketch, activation):
    """As tf2onnx writes a SimpleRNN: a counter, a state, and the steps of an outer tensor."""

    def declared(*names):
        kinds = {"n": np.int64(0), "c": np.True_, "h": np.float32(0)}
        types = (onnx.helper.np_dtype_to_tensor_dtype(kinds[name[0]].dtype) for name in names)
        shapes = (None if name[0] == "h" else [] for name in names)
        return list(map(onnx.helper.make_tensor_value_info, names, types, shapes))

    steps = sketch("Transpose", sketch("Mul", "x", 0.5), perm=[1, 0, 2])
    start = len(sketch.nodes)
    item = sketch.dense(sketch("Gather", steps, "n1"), 3, 2)
    sketch(activation, sketch("Add", item, sketch("MatMul", "h1", sketch.normal(2, 2))), out="h2")
    sketch("Identity", "h2", out="h3")
    sketch("Less", sketch("Add", "n1", 1, out="n2"), 8, out="c2")
    inputs, outputs = declared("n0", "c1", "n1", "h1"), declared("c2", "n2", "h2", "h3")
    body = onnx.helper.make_graph(sketch.nodes[start:], "body", inputs, outputs)
    del sketch.nodes[start:]
    initial = [sketch.weight(value) for value in (100, True, 0, np.full((1, 2), 0.5))]
    sketch.nodes.append(onnx.helper.make_node("Loop", initial, ["n", "last", "all"], body=body))
    return sketch("Add", sketch("Transpose", "all", perm=[1, 0, 2]), "last")


def test_a_loop_stays_a_loop(tmp_path):
    sketch = Sketch(tmp_path, (1, 8, 3))
    imported = load(
        sketch.save(sketch("MatMul", recurrent_loop(sketch, "Tanh"), sketch.normal(2, 3))),
        SEQUENCES[0],
    )
    expected = mean_squared_error(sketch.path, SEQUENCES[:1]).mean()
    np.testing.assert_allclose(scores(imported, SEQUENCES[:1]), expected, rtol=1e-5)
    assert [len(node.items) for node in imported.network.nodes if node.kind == "loop"] == [8]


def test_what_is_unsupported_inside_a_loop_is_named(tmp_path):
    sketch = Sketch(tmp_path, (1, 8, 3))
    path = sketch.save(sketch("MatMul", recurrent_loop(sketch, "Sin"), sketch.normal(2, 3)))
    with pytest.raises(FlowError, match="unsupported pieces: Sin at"):
        load(path, SEQUENCES[0])


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("step", [0.25, 0.3])
@pytest.mark.parametrize(("low", "high"), [(-8, 7), (-7, 7), (0, 14), (-3, 12), (-4, 11), (2, 6)])
def test_quantizers_are_exact_on_any_range(rounding, step, low, high):
    values = np.arange(-40, 41)[None] / 8 if step == 0.25 else ROWS.reshape(1, -1) * 2
    builder = GraphBuilder(values.size)
    graph, (name,) = builder.finish([quantize(builder, builder.input, step, low, high, rounding)])
    expected = np.clip(ROUNDINGS[rounding](values / step), low, high) * step
    np.testing.assert_allclose(graph.run(values)[name], expected, atol=1e-12)


def dense_nodes(imported):
    return [node for node in imported.network.nodes if isinstance(node, Dense)]


def test_qonnx_keeps_its_quantizers(tmp_path):
    sketch = Sketch(tmp_path)

    def quant(x, step, bits, signed=1, narrow=0):
        return sketch(
            "Quant", x, step, 0.0, float(bits), signed=signed, narrow=narrow, domain=QONNX
        )

    def snap(x, step, low, high):
        return np.clip(np.rint(x / step), low, high) * step

    first, second = sketch.normal(4, 6), sketch.normal(4, 6)
    x = sketch(
        "MatMul", quant("x", 1 / 16, 8), sketch("Transpose", quant(first, 1 / 8, 4, narrow=1))
    )
    x = quant(sketch("Relu", x), 1 / 4, 3, signed=0)
    imported = load(sketch.save(sketch("MatMul", x, quant(second, 1 / 8, 4))), ROWS + 1)
    hidden = snap(snap(ROWS, 1 / 16, -128, 127) @ snap(first, 1 / 8, -7, 7).T, 1 / 4, 0, 7)
    expected = np.mean((ROWS - hidden @ snap(second, 1 / 8, -8, 7)) ** 2, axis=1)
    np.testing.assert_allclose(scores(imported, ROWS), expected, rtol=1e-12)
    assert [(node.exact, node.grid) for node in dense_nodes(imported)] == [
        (True, Grid(bits=8, fraction=4)),
        (True, Grid(bits=3, fraction=2, signed=False)),
        (True, None),
    ]
    assert len(imported.network.nodes) == 4
    assert not imported.mean.any()


def test_a_clip_between_quantize_and_dequantize_narrows_the_grid(tmp_path):
    sketch, zero = Sketch(tmp_path), np.int8(0)
    x = sketch("QuantizeLinear", sketch.dense("x", 6, 3), 0.125, zero)
    x = sketch("DequantizeLinear", sketch("Clip", x, np.int8(-8), np.int8(7)), 0.125, zero)
    imported = assert_same_score(sketch.save(sketch.dense(x, 3, 6)))
    assert [node.grid for node in dense_nodes(imported)] == [Grid(bits=4, fraction=3), None]


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_model_from_onnx_runtimes_own_quantizer(tmp_path, per_channel):
    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"x": ROWS.astype(np.float32)}])

        def get_next(self):
            return next(self.batches, None)

    sketch, path = Sketch(tmp_path), tmp_path / "qdq.onnx"
    original = sketch.save(sketch.autoencoder("x"))
    quantization.quantize_static(original, path, Calibration(), per_channel=per_channel)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(path).graph.node}
    actual = scores(load(path), ROWS)
    assert np.isclose(actual, mean_squared_error(path, ROWS), rtol=1e-4).mean() > 0.98


def test_a_model_that_would_fill_the_memory_is_refused(tmp_path):
    sketch = Sketch(tmp_path)
    with pytest.raises(FlowError, match="past the limit of 8,388,608"):
        load(sketch.save(sketch("Expand", sketch.autoencoder("x"), [10**6, 10**6, 6])))
