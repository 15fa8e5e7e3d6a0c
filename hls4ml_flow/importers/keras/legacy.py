"""Rewriting the configurations of Keras 2 in the form of Keras 3.

Keras 3's own loader for them fails on nested models, recurrent layers and TensorFlow operations,
and gives a Sequential model with no Input layer an extra axis.
"""

from collections.abc import Iterator
from typing import Any

from hls4ml_flow.importers.keras.file import Json

TENSOR = "__keras_tensor__"
MODELS = ("Functional", "Sequential")
WRAPPED = ("layer", "backward_layer")
_RECURRENT = ("LSTM", "GRU", "SimpleRNN", "Bidirectional")
NUMPY_OPS, NN_OPS = "keras.src.ops.numpy", "keras.src.ops.nn"

_TENSORFLOW_OPS: dict[str, tuple[str, str, dict[str, str]]] = {
    "__operators__.add": (NUMPY_OPS, "Add", {}),
    "add": (NUMPY_OPS, "Add", {}),
    "subtract": (NUMPY_OPS, "Subtract", {}),
    "multiply": (NUMPY_OPS, "Multiply", {}),
    "truediv": (NUMPY_OPS, "TrueDivide", {}),
    "divide": (NUMPY_OPS, "TrueDivide", {}),
    "negative": (NUMPY_OPS, "Negative", {}),
    "exp": (NUMPY_OPS, "Exp", {}),
    "tanh": (NUMPY_OPS, "Tanh", {}),
    "sigmoid": (NN_OPS, "Sigmoid", {}),
    "nn.relu": (NN_OPS, "Relu", {}),
    "concat": (NUMPY_OPS, "Concatenate", {"axis": "axis"}),
    "reshape": (NUMPY_OPS, "Reshape", {"shape": "newshape"}),
    "transpose": (NUMPY_OPS, "Transpose", {"perm": "axes"}),
    "expand_dims": (NUMPY_OPS, "ExpandDims", {"axis": "axis"}),
    "squeeze": (NUMPY_OPS, "Squeeze", {"axis": "axis"}),
    "__operators__.getitem": (NUMPY_OPS, "GetItem", {}),
}
"""Each function's module and class in Keras 3, and the new names of its settings."""


def modernise(entry: Json) -> Json:
    """A model's or a layer's entry. One that Keras 3 wrote keeps its meaning."""
    kind, config = entry["class_name"], entry.get("config", {})
    if isinstance(config, list):  # Before Keras 2.2.3, a Sequential model was its list of layers.
        config = {"layers": config}
    kind = "Functional" if kind == "Model" and "input_layers" in config else kind
    kind = kind.removeprefix("qkeras>")
    entry, config = entry | {"class_name": kind}, dict(config)
    if kind == "Sequential":
        config["layers"] = _with_input(entry, config)
    elif kind == "Functional":
        config = _modern_graph(config)
    else:
        _modern_settings(kind, config)
    return entry | {"config": config}


def references(value: Any) -> Iterator[list[Any]]:
    """Each `[layer, call, output]` in the arguments of a call, or in a model's outputs."""
    if _is_reference(value):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def tensor(reference: list[Any]) -> Json:
    config = {"shape": [None], "dtype": "float32", "keras_history": reference[:3]}
    return {"class_name": TENSOR, "config": config}


def _is_reference(value: Any) -> bool:
    return isinstance(value, list | tuple) and [*map(type, value[:2])] == [str, int]


def _modern_settings(kind: str, config: Json) -> None:
    shape = config.pop("batch_input_shape", None)
    config.pop("input_dim", None)
    if kind == "InputLayer":
        config.setdefault("batch_shape", shape)
    if "Batch" in kind and isinstance(config.get("axis"), list) and len(config["axis"]) == 1:
        config["axis"] = config["axis"][0]
    if kind == "LeakyReLU" and "alpha" in config:
        config["negative_slope"] = config.pop("alpha")
    if config.get("groups") == 1:  # Keras 2 wrote it for layers that have no such setting.
        del config["groups"]
    config |= {key: modernise(config[key]) for key in WRAPPED if config.get(key)}


def _with_input(entry: Json, config: Json) -> list[Json]:
    layers = [modernise(layer) for layer in config["layers"]]
    shape = (
        config["layers"][0]["config"].get("batch_input_shape")
        or config.get("build_input_shape")
        or (entry.get("build_config") or {}).get("input_shape")
    )
    if layers[0]["class_name"] == "InputLayer" or not shape:
        return layers
    first = {"name": f"{layers[0]['config']['name']}_input", "batch_shape": shape}
    return [{"class_name": "InputLayer", "config": first}, *layers]


def _modern_graph(config: Json) -> Json:
    layers = [modernise(layer) for layer in config["layers"]]
    if not any(isinstance(call, list) for layer in layers for call in layer["inbound_nodes"]):
        return config | {"layers": layers}
    layers = [_modern_calls(layer) for layer in layers]
    outputs = [list(reference) for reference in references(config["output_layers"])]
    inner = list(references([layer["inbound_nodes"] for layer in layers]))
    for layer in layers:
        if layer["class_name"] not in MODELS:
            continue
        # Keras 2 counts the calls of most nested models from 1. Keras 3 does so only where a
        # functional model gives an output.
        uses = [reference for reference in inner + outputs if reference[0] == layer["name"]]
        first = min((reference[1] for reference in uses), default=0)
        for reference in uses:
            reference[1] -= min(first, 1)
        for reference in outputs:
            reference[1] += reference[0] == layer["name"] and layer["class_name"] == "Functional"
    return config | {"layers": layers, "output_layers": outputs}


def _modern_calls(layer: Json) -> Json:
    calls = []
    for call in layer["inbound_nodes"]:
        items = list(references(call))
        arguments = [_argument(item[:3]) for item in items]
        keywords = {key: _argument(value) for key, value in dict(*items[0][3:]).items()}
        keywords.pop("name", None)
        if len(items) > 1 and layer["class_name"] in _RECURRENT:
            keywords["initial_state"], arguments = arguments[1:], arguments[:1]
        calls.append({"args": [arguments] if arguments[1:] else arguments, "kwargs": keywords})
    layer = layer | {"inbound_nodes": calls}
    is_operation = layer["class_name"] in {"TFOpLambda", "SlicingOpLambda"}
    return _operation(layer) if is_operation else layer


def _argument(value: Any) -> Any:
    if _is_reference(value):
        return value[2] if value[0] == "_CONSTANT_VALUE" else tensor(list(value))
    if isinstance(value, dict) and value.get("class_name") == "__tuple__":
        return _argument(value["items"])
    if isinstance(value, dict) and "start" in value:
        return {"class_name": "__slice__", "config": value}
    if isinstance(value, dict) and value.get("class_name") == "__ellipsis__":
        return value | {"config": {}}
    return [_argument(item) for item in value] if isinstance(value, list) else value


def _operation(layer: Json) -> Json:
    function = layer["config"]["function"].removeprefix("compat.v1.").removeprefix("math.")
    if function not in _TENSORFLOW_OPS or len(layer["inbound_nodes"]) != 1:
        return layer | {"class_name": f"tf.{function}"}
    module, kind, renamed = _TENSORFLOW_OPS[function]
    arguments, keywords = layer["inbound_nodes"][0].values()
    config = {new: keywords.pop(old) for old, new in renamed.items() if old in keywords}
    if "slice_spec" in keywords:
        arguments.append(keywords.pop("slice_spec"))
    if "y" in keywords:
        arguments = [_constant(operand) for operand in (*arguments, keywords.pop("y"))]
    call = {"args": arguments, "kwargs": {k: v for k, v in keywords.items() if v}}
    config["name"] = layer["name"]
    return layer | {"module": module, "class_name": kind, "config": config, "inbound_nodes": [call]}


def _constant(operand: Any) -> Any:
    if not isinstance(operand, list):
        return operand
    return {"class_name": "__numpy__", "config": {"value": operand, "dtype": "float32"}}
