"""The walk through an ONNX graph, from its inputs to its outputs."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.helper import tensor_dtype_to_np_dtype

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.frameworks import in_batches
from hls4ml_flow.importers.onnx import loop, operators, patterns, quantizers
from hls4ml_flow.importers.onnx.call import (
    ACROSS_THE_BATCH,
    FLOAT_TYPES,
    TRAINING_MODE,
    Call,
    Walk,
    is_repeated,
)
from hls4ml_flow.importers.onnx.file import load_onnx, onnx_session
from hls4ml_flow.importers.onnx.patterns import NOT_A_SAMPLE, RANDOM_OPERATORS, Noise
from hls4ml_flow.importers.onnx.sequences import RECURRENT_OPERATORS
from hls4ml_flow.importers.source import (
    USE_SUPPORTED_LAYERS,
    Blocked,
    Options,
    Outputs,
    Shape,
    Source,
    Unsupported,
    blocked_by,
)
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError
from hls4ml_flow.records import Floats

SUPPORTED = {*operators.OPERATORS, *RANDOM_OPERATORS, "Loop"}
_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}
_REMEDIES = {
    f"^Random|^Bernoulli|{NOT_A_SAMPLE}": "Export a variational model with z = mean.",
    TRAINING_MODE: "Export the model in evaluation mode.",
    ACROSS_THE_BATCH: "Put the batch on the first axis, as batch_first=True does.",
    r"^(Loop|Scan|If)\b": "Give the Keras file itself, or export the model without control flow.",
    "^(QLinear|DynamicQuantize)|Integer$": "Quantize the model statically, in the QDQ format.",
    "^(Layer|Instance|Group)Normalization": "Train with batch normalisation in its place.",
    "": USE_SUPPORTED_LAYERS,
}


def read_onnx_file(path: Path, options: Options) -> Source:
    return read_onnx(load_onnx(path), str(path))


def read_onnx(model: onnx.ModelProto, what: str, *, batch_first: bool = False) -> Source:
    """`what` is the name that messages give the model. `batch_first` says that this is known."""
    reader = _Reader(model, batch_first)
    if any(info.type.tensor_type.elem_type not in FLOAT_TYPES for info in reader.inputs):
        raise FlowError(
            f"An input of {what} is not float32 or float64. Export it in float32, with any "
            "category as one column for each of its values."
        )
    inputs = [(info.name, reader.example_shape(info)) for info in reader.inputs]
    return Source(what, inputs, reader.trace, {"ONNX Runtime": reader.forward})


def _dimensions(info: onnx.ValueInfoProto) -> list[int | None]:
    return [max(size.dim_value, 0) or None for size in info.type.tensor_type.shape.dim]


class _Reader:
    def __init__(self, model: onnx.ModelProto, batch_first: bool) -> None:
        self._model, graph = model, model.graph
        self._constants = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        self.inputs = [info for info in graph.input if info.name not in self._constants]
        self._steps_first = {
            node.input[0]
            for node in graph.node
            if node.op_type in RECURRENT_OPERATORS
            and not batch_first
            and not any(a.name == "layout" and a.i for a in node.attribute)
        }
        first = self.inputs[0]
        axis = self._batch_axis(first)
        self._batch = 1 if axis is None else (_dimensions(first) or [1])[axis] or 1
        self._substitutes: dict[str, list[onnx.NodeProto]] = {}
        self._output_axes: dict[int, int] = {}
        self._sessions: dict[int, Callable[[dict[str, Any]], Any]] = {}

    def _batch_axis(self, info: onnx.ValueInfoProto) -> int | None:
        """None for a lone vector, and 1 for an input that a recurrent layer reads steps first."""
        return None if len(_dimensions(info)) == 1 else int(info.name in self._steps_first)

    def example_shape(self, info: onnx.ValueInfoProto) -> Shape:
        declared, batch_axis = _dimensions(info) or [None, None], self._batch_axis(info)
        return tuple(size for axis, size in enumerate(declared) if axis != batch_axis)

    def trace(self, builder: GraphBuilder, inputs: Sequence[Tensor]) -> Outputs:
        graph, values = self._model.graph, {"": None, **self._constants}
        walk = Walk(
            builder,
            {re.sub("^ai.onnx$", "", o.domain): o.version for o in self._model.opset_import},
            values,
            {node.output[0]: node for node in graph.node},
            any(node.op_type in quantizers.OPERATORS for node in graph.node),
            self._substitutes,
        )
        for info, x in zip(self.inputs, inputs, strict=True):
            axis = self._batch_axis(info)
            batch = x.broadcast_to((self._batch, *x.shape))
            walk.values[info.name] = x if axis is None else batch.moveaxis(0, axis)
        earlier = len(builder.samples)
        _follow(graph.node, walk)
        builder.samples[earlier:] = [
            (self._example(mean)[0], self._example(deviation)[0])
            for mean, deviation in builder.samples[earlier:]
        ]
        return [
            (info.name, self._output(at, info, values[info.name]))
            for at, info in enumerate(graph.output)
        ]

    def _example(self, x: Tensor) -> tuple[Tensor, int]:
        """One example of a batch, and the axis along which the examples lie."""
        for axis, size in enumerate(x.shape[: 1 if self._batch == 1 else None]):
            if size == self._batch and is_repeated(x, axis):
                return x.take(0, axis), axis
        if self._batch == 1:
            return x, 0
        if x.size % self._batch or not is_repeated(x.reshape(self._batch, -1), 0):
            raise UnsupportedUseError(ACROSS_THE_BATCH)
        return x.reshape(self._batch, -1)[0], 0

    def _output(self, position: int, info: onnx.ValueInfoProto, value: Any) -> Tensor | Blocked:
        if isinstance(value, Noise):
            value = _blocked(f"An output {NOT_A_SAMPLE}", info.name)
        elif not isinstance(value, Blocked):
            try:
                x, self._output_axes[position] = self._example(Tensor.of(value))
                return x
            except UnsupportedUseError as use:
                value = _blocked(f"An output {use}", info.name)
        is_declared = info.type.tensor_type.HasField("shape")
        return Blocked(value.causes, tuple(_dimensions(info)[1:]) if is_declared else None)

    def forward(self, inputs: Sequence[Floats], position: int) -> Floats:
        if position not in self._sessions:
            name = self._model.graph.output[position].name
            self._sessions[position] = onnx_session(self._model, name, self._substitutes)

        names = [info.name for info in self.inputs]
        axes = [self._batch_axis(info) for info in self.inputs]
        types = [tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type) for info in self.inputs]

        def run(batches: list[Floats]) -> Floats:
            feeds = {
                name: x[0] if axis is None else x.swapaxes(0, axis).copy()
                for name, axis, x in zip(names, axes, batches, strict=True)
            }
            result, axis = self._sessions[position](feeds), self._output_axes[position]
            return (np.moveaxis(result, axis, 0) if axis else result).reshape(self._batch, -1)

        return in_batches(run, list(map(np.asarray, inputs, types)), self._batch)


def _blocked(piece: str, where: str) -> Blocked:
    remedy = next(remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, piece))
    return Blocked(frozenset({Unsupported(piece, where, remedy)}))


def _follow(nodes: Sequence[onnx.NodeProto], walk: Walk) -> None:
    for node in nodes:
        result = _convert(Call(node, [walk.values[name] for name in node.input], walk))
        results = result if isinstance(result, list) else [result]
        for at, name in enumerate(node.output):
            if at >= len(results):
                further = _blocked(f"{node.op_type}'s further outputs", node.name)
                results.append(result if isinstance(result, Blocked) else further)
            if name:
                walk.values[name] = results[at]


def _convert(call: Call) -> Any:
    node, operator = call.node, call.node.op_type
    is_constant = not any(isinstance(value, Tensor | Blocked | Noise) for value in call.inputs)
    is_qonnx = operator in quantizers.QONNX_OPERATORS
    is_known = node.domain in (quantizers.QONNX_DOMAINS if is_qonnx else _DOMAINS) and (
        operator in SUPPORTED or (is_constant and operator in operators.CONSTANT_OPERATORS)
    )
    blocked = blocked_by(call.inputs)
    # Arithmetic on the shape of a blocked tensor is not at fault itself.
    if blocked and (is_known or operator in operators.SHAPE_OPERATORS):
        return blocked
    if not is_known:
        return blocked_by([blocked, _blocked(operator, node.name)])
    try:
        if operator in RANDOM_OPERATORS:
            return patterns.draw(call)
        if any(isinstance(value, Noise) for value in call.inputs):
            return patterns.use_noise(call)
        if operator == "Loop":
            return loop.loop(call, _follow)
        operators.check_growth(call)
        if is_constant and operator not in quantizers.ON_WEIGHTS_TOO:
            return call.evaluate(call.inputs)
        return operators.OPERATORS[operator](call)
    except UnsupportedUseError as use:
        return _blocked(f"{operator} {use}", node.name)
