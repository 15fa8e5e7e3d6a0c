"""One function for each ONNX operator that may act on the model's input."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.importers.onnx import quantizers, sequences
from hls4ml_flow.importers.onnx.call import FLOAT_TYPES, TRAINING_MODE, Call
from hls4ml_flow.importers.onnx.patterns import spelled_out_activation
from hls4ml_flow.network import layers
from hls4ml_flow.network.convolution import average_pool, max_pool
from hls4ml_flow.network.functions import SELU_ALPHA, SELU_GAIN
from hls4ml_flow.network.tensor import (
    Tensor,
    UnsupportedUseError,
    check_size,
    concatenate,
    distinct,
)
from hls4ml_flow.records import Floats


def _product(call: Call, x: Tensor, weights: Floats, bias: Floats | None = None) -> Tensor:
    if weights.ndim != 2:
        raise UnsupportedUseError("with weights that are not a matrix")
    return layers.dense(call.builder, call.label, x, weights, bias, exact=call.walk.is_quantized)


def _matmul(call: Call) -> Tensor:
    if isinstance(call.inputs[0], Tensor):
        return _product(call, call.signal(), call.constant(1))
    return _product(call, call.tensor(1).moveaxis(-2, -1), call.constant(0).T).moveaxis(-2, -1)


def _gemm(call: Call) -> Tensor:
    x = call.tensor(0).transpose() if call.attribute("transA", 0) else call.tensor(0)
    weights = call.constant(1).T if call.attribute("transB", 0) else call.constant(1)
    weights, addend = call.attribute("alpha", 1.0) * weights, call.given(2)
    if isinstance(addend, Tensor) or np.ndim(addend) > 1:
        addend = call.tensor(2).then(call.attribute("beta", 1.0))
        return layers.combine(call.builder, call.label, addend, "add", _product(call, x, weights))
    return _product(call, x, weights, call.attribute("beta", 1.0) * call.constant(2))


def _batch_normalization(call: Call) -> Tensor:
    x = call.signal()
    if call.attribute("training_mode", 0):
        raise UnsupportedUseError(TRAINING_MODE)
    per_channel = (-1, *[1] * (x.ndim - 2))
    gamma, beta, mean, variance = (call.constant(at).reshape(per_channel) for at in range(1, 5))
    return layers.batch_norm(x, gamma, beta, mean, variance, call.attribute("epsilon", 1e-5))


def _scaler(call: Call) -> Tensor:
    centred = call.signal().then(offset=-np.array(call.attribute("offset", 0.0)))
    return centred.then(gain=call.attribute("scale", 1.0))


def _arithmetic(operator: layers.Merge) -> Callable[[Call], Tensor]:
    return lambda call: layers.merge(call.builder, call.label, operator, call.tensors())


def _multiply(call: Call) -> Tensor:
    return spelled_out_activation(call) or _arithmetic("multiply")(call)


def _power(call: Call) -> Tensor:
    exponent = call.constant(1, 0.5)
    if exponent.min() != exponent.max():
        raise UnsupportedUseError("with several exponents")
    return layers.power(call.builder, call.label, call.signal(), exponent.max())


def _activation(function: str, **defaults: float) -> Callable[[Call], Tensor]:
    def convert(call: Call) -> Tensor:
        parameters = [call.attribute(name, default) for name, default in defaults.items()]
        return layers.activation(call.builder, call.signal(), function, parameters)

    return convert


def _selu(call: Call) -> Tensor:
    alpha, gamma = call.attribute("alpha", SELU_ALPHA), call.attribute("gamma", SELU_GAIN)
    if np.allclose([alpha, gamma], [SELU_ALPHA, SELU_GAIN], rtol=1e-6):
        return layers.activation(call.builder, call.signal(), "selu")
    return layers.activation(call.builder, call.signal(), "elu", [alpha]).then(gamma)


def _celu(call: Call) -> Tensor:
    alpha = call.attribute("alpha", 1.0)
    return layers.activation(call.builder, call.signal().then(1 / alpha), "elu", [1]).then(alpha)


def _gelu(call: Call) -> Tensor:
    return _activation("gelu_tanh" if call.attribute("approximate") == "tanh" else "gelu")(call)


def _clip(call: Call) -> Tensor:
    x = call.signal()
    limits = np.array([call.setting(1, "min", -np.inf), call.setting(2, "max", np.inf)], np.float64)
    # Exporters write the largest float32 for no limit.
    low, high = np.where(np.abs(limits) > 1e38, limits * np.inf, limits).ravel()
    if isinstance(x, quantizers.Counts):
        return x.narrowed(low, high)
    return layers.clip(call.builder, x, low, high)


def _dropout(call: Call) -> Tensor:
    if call.constant(2).any():
        raise UnsupportedUseError(TRAINING_MODE)
    return call.signal()


def _cast(call: Call) -> Tensor:
    if call.attribute("to") not in FLOAT_TYPES:
        raise UnsupportedUseError("to a type other than float32 or float64")
    return call.signal()


def _cast_like(call: Call) -> Tensor | NDArray[Any]:
    value, like = call.inputs
    if isinstance(like, np.ndarray) and like.dtype.kind != "f":
        raise UnsupportedUseError("to a type other than float32 or float64")
    return value if isinstance(value, Tensor) else value.astype(np.float32)


def check_growth(call: Call) -> None:
    """Stop an operator that would fill the memory, before it runs."""
    operator, first = call.node.op_type, call.given(0)
    if operator == "ConstantOfShape":
        check_size(*first)
    elif operator == "Expand":
        check_size(*np.broadcast_shapes(first.shape, tuple(np.abs(call.constant(1)).astype(int))))
    elif operator == "Tile":
        check_size(first.size, *call.constant(1))
    elif operator == "Range":
        check_size(abs((call.constant(1) - first) / call.constant(2)))


def _move(call: Call) -> list[Tensor]:
    """The node itself shows where each element goes, when it is run on their numbers."""
    x = call.signal()
    numbers = np.arange(x.size).reshape(x.shape)
    return [x.reshape(-1)[moved] for moved in call.evaluate([numbers, *call.inputs[1:]])]


def _concatenate(call: Call) -> Tensor:
    x = concatenate(call.tensors(), call.attribute("axis"))
    return layers.share_weights(call.builder, x)


def _pad(call: Call) -> Tensor:
    x, pads = call.signal(), np.reshape(call.setting(1, "pads"), (2, -1)).T
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[call.setting(3, "axes", slice(None))] = pads
    value = np.ravel(call.setting(2, "value", 0.0))[0]
    return x.pad(widths.tolist(), call.attribute("mode", "constant"), value)


def _reduce(call: Call) -> Tensor:
    x, operator = call.signal(), call.node.op_type
    axes = call.setting(1, "axes", [] if call.attribute("noop_with_empty_axes") else range(x.ndim))
    axes = sorted(axis % x.ndim for axis in axes)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    pool = max_pool if operator == "ReduceMax" else average_pool
    groups = x.transpose(*kept, *axes).reshape(-1, count)
    first, inverse = distinct(*groups.arrays)  # A batch repeats them.
    result = pool(call.builder, call.label, groups[first].transpose())[inverse]
    shape = [size if axis in kept else 1 for axis, size in enumerate(x.shape)]
    if not call.attribute("keepdims", 1):
        shape = [shape[axis] for axis in kept]
    return result.then(count if operator == "ReduceSum" else 1.0).reshape(*shape)


def _measure(call: Call) -> list[NDArray[Any]]:
    return call.evaluate([np.broadcast_to(np.float32(0), call.inputs[0].shape)])


_MOVES = (
    *("Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather"),
    *("GatherND", "GatherElements", "Expand", "Tile", "DepthToSpace", "SpaceToDepth"),
)
OPERATORS: dict[str, Callable[[Call], Any]] = {
    "Gemm": _gemm,
    "MatMul": _matmul,
    "BatchNormalization": _batch_normalization,
    "Scaler": _scaler,
    "Relu": _activation("relu"),
    "LeakyRelu": _activation("leaky_relu", alpha=0.01),
    "PRelu": lambda call: layers.parametric_relu(
        call.builder, call.label, call.signal(), call.constant(1)
    ),
    "Sigmoid": _activation("sigmoid"),
    "Tanh": _activation("tanh"),
    "Elu": _activation("elu", alpha=1.0),
    "Selu": _selu,
    "Celu": _celu,
    "Gelu": _gelu,
    "Swish": lambda call: layers.activation(
        call.builder, call.signal().then(call.attribute("alpha", 1.0)), "silu"
    ).then(1 / call.attribute("alpha", 1.0)),
    "Mish": _activation("mish"),
    "Softplus": _activation("softplus"),
    "Softsign": _activation("softsign"),
    "HardSigmoid": _activation("hard_sigmoid", alpha=0.2, beta=0.5),
    "HardSwish": _activation("hard_silu"),
    "Exp": _activation("exp"),
    "Erf": _activation("erf"),
    "Clip": _clip,
    "Pow": _power,
    "Sqrt": _power,
    "Add": _arithmetic("add"),
    "Sum": _arithmetic("add"),
    "Sub": _arithmetic("subtract"),
    "Mul": _multiply,
    "Max": _arithmetic("maximum"),
    "Min": _arithmetic("minimum"),
    "Div": lambda call: call.signal().then(gain=1 / call.constant(1)),
    "Neg": lambda call: call.signal().then(gain=-1.0),
    "Identity": Call.signal,
    "Dropout": _dropout,
    "Cast": _cast,
    "CastLike": _cast_like,
    "Concat": _concatenate,
    "Pad": _pad,
    **dict.fromkeys(_MOVES, _move),
    **dict.fromkeys(("ReduceMean", "ReduceSum", "ReduceMax"), _reduce),
    **dict.fromkeys(("Shape", "Size"), _measure),
    **sequences.OPERATORS,
    **quantizers.OPERATORS,
}

SHAPE_OPERATORS = {"Constant", "ConstantOfShape", "Range", "ReduceProd", "Equal", "Mod", "Floor"}
CONSTANT_OPERATORS = {
    *SHAPE_OPERATORS,
    *("Where", "Abs", "Reciprocal", "ReduceL2", "Log", "Ceil", "Round", "Less", "Greater", "Not"),
    *("And", "Or", "Sin", "Cos"),
}
"""What else may act on weights and shapes. These are worked out on import."""
