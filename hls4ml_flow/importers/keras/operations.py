"""The operations that Keras records in a functional model, such as `x * 2` and `keras.ops.tanh`."""

from functools import partial
from typing import Any

import numpy as np

from hls4ml_flow.importers.keras.call import Call, Handler
from hls4ml_flow.importers.keras.legacy import NN_OPS, NUMPY_OPS
from hls4ml_flow.importers.keras.runtime import floats
from hls4ml_flow.network.layers import Merge, activation, clip, dense, merge
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError, concatenate, stack


def as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor.constant(floats(value))


def relu(call: Call) -> Tensor:
    """Both the layer and the operation."""
    layer, x = call.layer, call.x
    if layer.negative_slope:
        x = activation(call.builder, x, "leaky_relu", [layer.negative_slope])
    high = np.inf if layer.max_value is None else float(layer.max_value)
    return clip(call.builder, x, -np.inf if layer.negative_slope else 0.0, high)


def _operands(call: Call) -> list[Tensor]:
    return [as_tensor(value) for value in (*call.args, *call.kwargs.values())]


def _arithmetic(operator: Merge, call: Call) -> Tensor:
    return merge(call.builder, call.label, operator, _operands(call))


def _constant_second(call: Call) -> tuple[Tensor, Any]:
    left, right = _operands(call)
    if not right.is_constant():
        raise UnsupportedUseError("by a tensor that is not constant")
    return left, right.offset


def _divide(call: Call) -> Tensor:
    x, divisor = _constant_second(call)
    return x.then(1 / divisor)


def applying(name: str, *settings: str) -> Handler:
    """A key of `FUNCTIONS`, whose parameters are these settings of the layer or operation."""
    return lambda call: activation(
        call.builder, call.x, name, [getattr(call.layer, setting) for setting in settings]
    )


def _moving(function: Any, *settings: str) -> Handler:
    """A NumPy function that takes the operation's settings in this order."""

    def handle(call: Call) -> Tensor:
        values = [getattr(call.layer, setting) for setting in settings]
        values = [tuple(value) if isinstance(value, list) else value for value in values]
        return call.x.view(lambda array: function(array, *values))

    return handle


def _item(call: Call) -> Tensor:
    x, key = call.args
    return x[tuple(key) if isinstance(key, list) else key]


def _squeeze(call: Call) -> Tensor:
    if call.layer.axis is None:
        return call.x.reshape(1, *(size for size in call.x.shape if size != 1))
    return _moving(np.squeeze, "axis")(call)


def _split(call: Call) -> list[Tensor]:
    axis = call.layer.axis
    parts = np.split(np.arange(call.x.shape[axis]), call.layer.indices_or_sections)
    return [call.x.take(part, axis) for part in parts]


def _gelu(call: Call) -> Tensor:
    return activation(call.builder, call.x, "gelu_tanh" if call.layer.approximate else "gelu")


OPERATIONS: dict[str, dict[str, Handler]] = {
    NUMPY_OPS: {
        "Add": partial(_arithmetic, "add"),
        "Subtract": partial(_arithmetic, "subtract"),
        "Multiply": partial(_arithmetic, "multiply"),
        "Maximum": partial(_arithmetic, "maximum"),
        "Minimum": partial(_arithmetic, "minimum"),
        "Divide": _divide,
        "TrueDivide": _divide,
        "Negative": lambda call: call.x.then(-1.0),
        "Matmul": lambda call: dense(call.builder, call.label, *_constant_second(call)),
        "Clip": lambda call: clip(call.builder, call.x, call.layer.x_min, call.layer.x_max),
        "Exp": applying("exp"),
        "Tanh": applying("tanh"),
        "Concatenate": lambda call: concatenate([*map(as_tensor, call.x)], call.layer.axis),
        "Stack": lambda call: stack([*map(as_tensor, call.x)], call.layer.axis),
        "Split": _split,
        "GetItem": _item,
        "Reshape": _moving(np.reshape, "newshape"),
        "Transpose": _moving(np.transpose, "axes"),
        "Swapaxes": _moving(np.swapaxes, "axis1", "axis2"),
        "ExpandDims": _moving(np.expand_dims, "axis"),
        "Squeeze": _squeeze,
        "Flip": _moving(np.flip, "axis"),
    },
    NN_OPS: {
        "Relu": applying("relu"),
        "LeakyRelu": applying("leaky_relu", "negative_slope"),
        "Sigmoid": applying("sigmoid"),
        "Elu": applying("elu", "alpha"),
        "Selu": applying("selu"),
        "Gelu": _gelu,
        "Silu": applying("silu"),
        "Softplus": applying("softplus"),
    },
    "keras.src.activations.activations": {"ReLU": relu},
}
"""By the module that defines them, because some share their names with layers."""
