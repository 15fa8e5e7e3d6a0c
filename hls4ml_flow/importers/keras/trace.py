"""Following a Keras model's calls, and adding each to the graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hls4ml_flow.importers.keras.call import Call
from hls4ml_flow.importers.keras.layers import LAYERS, QKERAS_LAYERS
from hls4ml_flow.importers.keras.operations import OPERATIONS
from hls4ml_flow.importers.keras.runtime import need
from hls4ml_flow.importers.keras.sampling import TAKE_MEAN, take_mean
from hls4ml_flow.importers.source import Blocked, Outputs, Unsupported, blocked_by
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError

_HANDLERS = LAYERS | QKERAS_LAYERS | {TAKE_MEAN: take_mean}


def trace(model: Any, builder: GraphBuilder, inputs: Sequence[Tensor]) -> Outputs:
    batches = [x[None] for x in inputs]
    results = _flatten(_run(Call(builder, model, model.name, (batches,), {}, _run)))
    keyed = isinstance(getattr(model, "_outputs_struct", None), dict)
    names = sorted(model.output) if keyed else [*map(_origin, model.outputs)]
    return [
        (name, x if isinstance(x, Blocked) else x[0])
        for name, x in zip(names, results, strict=True)
    ]


def _origin(tensor: Any) -> str:
    """The name of the layer that computes it, or of that layer's model and the layer."""
    operation, _, position = tensor._keras_history
    if type(operation).__name__ != "Functional":
        return str(operation.name)
    return f"{operation.name}/{_origin(operation.outputs[position])}"


def _flatten(structure: Any) -> list[Any]:
    return list(need("keras").tree.flatten(structure))


def _run(call: Call) -> Any:
    layer, kind = call.layer, type(call.layer).__name__
    if kind == "Functional":
        return _functional(call)
    if kind == "Sequential":
        (x,) = _flatten(call.x)
        for inner in layer.layers:
            x = _run(replace(call, layer=inner, label=inner.name, args=(x,), kwargs={}))
        return x
    if blocked := blocked_by(_flatten([call.args, call.kwargs])):
        return blocked
    try:
        result = OPERATIONS.get(type(layer).__module__, _HANDLERS)[kind](call)
        if any(x.shape[:1] != (1,) for x in _flatten(result) if isinstance(x, Tensor)):
            raise UnsupportedUseError("across the batch axis")
    except UnsupportedUseError as error:
        return Blocked(frozenset({Unsupported(f"{kind} {error}", call.label)}))
    return result


def _functional(call: Call) -> Any:
    model = call.layer
    values = dict(zip(map(id, model.inputs), _flatten(call.x), strict=True))
    for depth in sorted(model._nodes_by_depth, reverse=True):
        for node in model._nodes_by_depth[depth]:
            if node.is_input:
                continue
            args, kwargs = node.arguments.fill_in(values)
            layer = node.operation
            result = _run(replace(call, layer=layer, label=layer.name, args=args, kwargs=kwargs))
            results = [result] * len(node.outputs) if isinstance(result, Blocked) else result
            values |= zip(map(id, node.outputs), _flatten(results), strict=True)
    outputs = [values[id(tensor)] for tensor in model.outputs]
    return outputs if len(outputs) > 1 else outputs[0]
