"""What the tests of the importers share: small ONNX graphs, rows, and the scores of an import."""

import itertools

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.importers.model import import_model

FEATURES = 6
ROWS = np.random.default_rng(0).normal(size=(200, FEATURES))
MEAN = np.array([1500.0, -20, 0.5, 9000, 3, 100])
SPREAD = np.array([2.0, 0.5, 0.01, 40, 1, 5])


class Sketch:
    """Writes an ONNX graph node by node. Arrays among the inputs become weights."""

    def __init__(self, folder, shape=("batch", FEATURES), dtype=np.float32):
        self.path, self.shape, self.dtype = folder / "model.onnx", shape, dtype
        self.nodes, self.weights, self.random = [], [], np.random.default_rng(1)
        self.numbers = itertools.count()

    def __call__(self, operator, *inputs, out=None, **attributes):
        names = [value if isinstance(value, str) else self.weight(value) for value in inputs]
        out = out or f"t{next(self.numbers)}"
        self.nodes.append(helper.make_node(operator, names, [out], **attributes))
        return out

    def weight(self, value, name=None):
        array = np.asarray(value)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        self.weights.append(numpy_helper.from_array(array, name or f"w{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, *shape):
        return self.random.normal(size=shape) / 3

    def dense(self, x, inputs, outputs, **options):
        return self("Gemm", x, self.normal(inputs, outputs), self.normal(outputs), **options)

    def autoencoder(self, x, activation="Relu"):
        return self.dense(self(activation, self.dense(x, FEATURES, 3)), 3, FEATURES)

    def save(self, *outputs, **options):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        source = helper.make_tensor_value_info("x", kind, self.shape)
        results = [helper.make_tensor_value_info(name, kind, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "model", [source], results, self.weights)
        domains = {node.domain for node in self.nodes} - {""}
        opsets = [helper.make_opsetid("", 17), *(helper.make_opsetid(name, 1) for name in domains)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        onnx.save(onnx.shape_inference.infer_shapes(model), self.path, **options)
        return self.path


def load(path, rows=ROWS, **options):
    return import_model(path, read_dataset(rows, Roles()), **options)


def scores(imported, rows):
    """`rows` may be windows."""
    inputs = ((rows - imported.mean) / imported.scale).reshape(len(rows), -1)
    return imported.network.scores(imported.network.run(inputs))[0]


def mean_squared_error(path, rows, target=None, output=0):
    session = onnxruntime.InferenceSession(path)
    (source,) = session.get_inputs()
    reconstruction = session.run(None, {source.name: rows.astype(np.float32)})[output]
    target = rows if target is None else target
    return np.mean((target - reconstruction.reshape(rows.shape)) ** 2, axis=1)


def assert_same_score(path, rows=ROWS):
    imported = load(path, rows)
    np.testing.assert_allclose(scores(imported, rows), mean_squared_error(path, rows), rtol=1e-3)
    return imported
