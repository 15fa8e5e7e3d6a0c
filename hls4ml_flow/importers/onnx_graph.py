"""The walk through an ONNX graph, from its input to the output that is the reconstruction."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from hls4ml_flow.data.messages import list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.autoencoder import Autoencoder, check_feature_count
from hls4ml_flow.importers.old_rewrite import GraphBuilder, Scaled
from hls4ml_flow.importers.onnx_file import MAX_PARAMETERS, onnx_forward
from hls4ml_flow.importers.onnx_operators import (
    CONSTANT_OPERATORS,
    FLOAT_TYPES,
    OPERATORS,
    Call,
    Signal,
    UnsupportedUseError,
)
from hls4ml_flow.network.graph import INPUT

_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}
_RECONSTRUCTION = re.compile(r"recon|hat|decod", re.IGNORECASE)
_REMEDIES = {
    "^Random": "Export a variational model with z = mean, without sampling.",
    "training mode": "Export the model in evaluation mode.",
    "^Reduce": "Export the reconstruction, not a score: the score is added for you.",
    "": "Build the model from dense layers, batch normalisation, ReLU, LeakyReLU, sigmoid and "
    "tanh, and export it again.",
}


@dataclass(frozen=True)
class Blocked:
    """A tensor that cannot be computed, with each (operator, node) that stands in its way."""

    causes: frozenset[tuple[str, str]]


def read_onnx(model: onnx.ModelProto, features: Sequence[str], what: str) -> Autoencoder:
    """`what` is the name that messages give the model."""
    graph = model.graph
    values: dict[str, Any] = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
    source = _only_input([info for info in graph.input if info.name not in values], what)
    shape, size = _input_shape(source, len(features))
    builder = GraphBuilder(size)
    normalisations: list[Scaled] = []
    values |= {"": None, source.name: Signal(builder.input, shape)}
    opsets = {_domain(opset.domain): opset.version for opset in model.opset_import}
    for node in graph.node:
        inputs = [values[name] for name in node.input]
        result = _convert(Call(node, inputs, builder, normalisations, partial(_run, node, opsets)))
        values[node.output[0]] = result
        further = Blocked(frozenset({(f"{node.op_type}'s further outputs", node.name)}))
        for name in filter(None, node.output[1:]):
            values[name] = result if isinstance(result, Blocked) else further

    position = _reconstruction(graph.output, values, size, what)
    check_feature_count(what, size, features)
    name = graph.output[position].name
    output = values[name].value
    converted = builder.finish(output.tensor)
    notes = [f"Of the model's {len(graph.output)} outputs, {name!r} is the reconstruction."]
    return Autoencoder(
        converted,
        Scaled(converted.nodes[-1].name, output.gain, output.offset),
        position,
        normalisations,
        {"ONNX Runtime": onnx_forward(model, source, shape, name)},
        notes if len(graph.output) > 1 else [],
    )


def _domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _only_input(inputs: Sequence[onnx.ValueInfoProto], what: str) -> onnx.ValueInfoProto:
    if len(inputs) != 1:
        raise FlowError(
            f"{what} has {len(inputs)} inputs ({list_names([info.name for info in inputs])}). "
            "Export it with one input that holds all the features."
        )
    if inputs[0].type.tensor_type.elem_type not in FLOAT_TYPES:
        raise FlowError(f"{what} does not take float32 or float64. Export it in float32.")
    return inputs[0]


def _dimensions(info: onnx.ValueInfoProto) -> list[int]:
    """The declared shape, with 0 for a free dimension."""
    return [max(dimension.dim_value, 0) for dimension in info.type.tensor_type.shape.dim]


def _input_shape(source: onnx.ValueInfoProto, features: int) -> tuple[tuple[int, ...], int]:
    """The shape of one input, with a free batch size taken as 1, and the size of one row."""
    declared = _dimensions(source) or [0, 0]
    batch = [declared.pop(0) or 1] if len(declared) > 1 else []
    if 0 in declared:
        declared[declared.index(0)] = features // math.prod(filter(None, declared))
    row = [dimension or 1 for dimension in declared]
    if math.prod(batch + row) > MAX_PARAMETERS:
        raise ValueError(f"its input has the shape {batch + row}")
    return (*batch, *row), math.prod(row)


def _run(node: onnx.NodeProto, opsets: dict[str, int], inputs: list[Any]) -> NDArray[Any]:
    feeds = dict(zip(node.input, inputs, strict=True))
    graph = onnx.helper.make_graph([node], "node", [], [onnx.ValueInfoProto(name=node.output[0])])
    results: Any = ReferenceEvaluator(graph, opsets=opsets).run(None, feeds)
    return np.asarray(results[0])


def _convert(call: Call) -> Signal | Blocked | NDArray[Any]:
    node, operator = call.node, call.node.op_type
    blocked = [value for value in call.inputs if isinstance(value, Blocked)]
    causes = frozenset(cause for value in blocked for cause in value.causes)
    is_constant = not any(isinstance(value, Signal | Blocked) for value in call.inputs)
    known = CONSTANT_OPERATORS if is_constant else OPERATORS
    if node.domain not in _DOMAINS or operator not in known:
        # Arithmetic on the shape of a blocked tensor is not at fault itself.
        if blocked and operator in {"Gather", "Concat", "Slice"}:
            return Blocked(causes)
        return Blocked(causes | {(operator, node.name)})
    if blocked:
        return Blocked(causes)
    try:
        return call.evaluate(call.inputs) if is_constant else OPERATORS[operator](call)
    except UnsupportedUseError as use:
        return Blocked(frozenset({(f"{operator} {use}", node.name)}))


def _reconstruction(
    outputs: Sequence[onnx.ValueInfoProto], values: dict[str, Any], size: int, what: str
) -> int:
    """The position of the one output that has the input's size, or failing that the name."""

    def may_be_it(info: onnx.ValueInfoProto) -> bool:
        value, declared = values[info.name], _dimensions(info)
        if isinstance(value, Blocked):
            return not declared or 0 in declared[1:] or math.prod(declared[1:]) == size
        return (
            isinstance(value, Signal) and value.value.size == size and value.value.tensor != INPUT
        )

    fitting = [at for at, info in enumerate(outputs) if may_be_it(info)]
    fitting = [at for at in fitting if _RECONSTRUCTION.search(outputs[at].name)] or fitting
    suspects = [values[outputs[at].name] for at in fitting or range(len(outputs))]
    if blocked := [value for value in suspects if isinstance(value, Blocked)]:
        raise _unsupported(blocked, what)
    if not fitting:
        raise FlowError(
            f"No output of {what} is a reconstruction of its {size} inputs. "
            "Export the whole autoencoder, encoder and decoder together."
        )
    if len(fitting) > 1:
        raise FlowError(
            f"Any of the outputs {list_names([outputs[at].name for at in fitting])} of {what} "
            "could be the reconstruction. Export it alone, or name it 'reconstruction'."
        )
    return fitting[0]


def _unsupported(blocked: Sequence[Blocked], what: str) -> FlowError:
    nodes = defaultdict(list)
    for operator, node in sorted({cause for value in blocked for cause in value.causes}):
        nodes[operator].append(node or "an unnamed node")
    listing = "; ".join(f"{operator} at {list_names(at, most=3)}" for operator, at in nodes.items())
    remedies = dict.fromkeys(
        next(remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, operator))
        for operator in nodes
    )
    return FlowError(f"{what} uses unsupported operators: {listing}. {' '.join(remedies)}")
