"""One function for each ONNX operator that may act on the model's input."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from hls4ml_flow.importers.old_rewrite import GraphBuilder, Scaled
from hls4ml_flow.network.graph import INPUT, Operator
from hls4ml_flow.records import Floats

FLOAT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
_EVAL_MODE = "in training mode"
_WEIGHT_NAME = re.compile(r"(.+?)[./](weight|kernel|MatMul/ReadVariableOp)\b.*")


class UnsupportedUseError(Exception):
    """A supported operator, used in a way that is not. The message says how."""


@dataclass(frozen=True)
class Signal:
    """A tensor that depends on the input: one row's values, and the shape of a whole batch."""

    value: Scaled
    shape: tuple[int, ...]

    def then(self, gain: Any = 1.0, offset: Any = 0.0) -> "Signal":
        gain, offset = np.asarray(gain, np.float64), np.asarray(offset, np.float64)
        shape = np.broadcast_shapes(self.shape, gain.shape, offset.shape)
        if math.prod(shape) != math.prod(self.shape):
            raise UnsupportedUseError("with a constant larger than its input")
        return Signal(self.value.then(self._row(gain, shape), self._row(offset, shape)), shape)

    def _row(self, constant: Floats, shape: tuple[int, ...]) -> Floats:
        rows = np.broadcast_to(constant, shape).reshape(-1, self.value.size)
        if not np.array_equal(rows.min(axis=0), rows.max(axis=0), equal_nan=True):
            raise UnsupportedUseError("with a different constant for each row of the batch")
        return rows[0]

    def stand_in(self) -> NDArray[Any]:
        """An array of this shape that takes no memory."""
        return np.broadcast_to(np.float32(0), self.shape)


@dataclass(frozen=True)
class Call:
    node: onnx.NodeProto
    inputs: list[Any]
    """Signals, constant arrays, and None for an input left out."""
    builder: GraphBuilder
    normalisations: list[Scaled]
    evaluate: Callable[[list[Any]], NDArray[Any]]
    """Runs the node on arrays."""

    @property
    def label(self) -> str:
        """The layer's name, which exporters leave on its weights or on the node."""
        for name in self.node.input[1:2]:
            if self.node.op_type in {"Gemm", "MatMul"} and (match := _WEIGHT_NAME.fullmatch(name)):
                return match[1]
        name = re.sub(rf"^node_|(?<=.)/{self.node.op_type}$", "", self.node.name)
        # PyTorch's scopes repeat their parents: /decoder/decoder.0
        name = re.sub(r"/([^/]+)(?=/\1\.)", "", name[-200:])
        return name if name.strip("/") else self.node.op_type

    def attribute(self, name: str, default: Any = None) -> Any:
        found = (onnx.helper.get_attribute_value(a) for a in self.node.attribute if a.name == name)
        return next(found, default)

    def signal(self) -> Signal:
        """The first input, of an operator whose other inputs must be constants."""
        first, *others = self.inputs
        if not isinstance(first, Signal) or any(isinstance(other, Signal) for other in others):
            raise UnsupportedUseError("with a computed value where a constant should be")
        return first

    def layer_input(self) -> Signal:
        signal = self.signal()
        if signal.value.tensor == INPUT and not signal.value.is_plain():
            self.normalisations.append(signal.value)
        return signal

    def constant(self, position: int, default: float = 0.0) -> Floats:
        value = self.inputs[position] if position < len(self.inputs) else None
        return np.asarray(default if value is None else value, np.float64)


def _product(call: Call, weights: Floats) -> Signal:
    signal = call.layer_input()
    if weights.ndim != 2 or signal.shape[-1] != signal.value.size:
        raise UnsupportedUseError("on each step of a sequence")
    if len(weights) != signal.value.size or not weights.size:
        raise ValueError(f"the weights of {call.label} do not fit its input")
    value = call.builder.dense(call.label, signal.value, weights)
    return Signal(value, (*signal.shape[:-1], value.size))


def _matmul(call: Call) -> Signal:
    call.signal()
    return _product(call, call.constant(1))


def _gemm(call: Call) -> Signal:
    call.signal()
    if call.attribute("transA", 0):
        raise UnsupportedUseError("with transA")
    weights = call.constant(1).T if call.attribute("transB", 0) else call.constant(1)
    bias = call.attribute("beta", 1.0) * call.constant(2)
    return _product(call, call.attribute("alpha", 1.0) * weights).then(offset=bias)


def _batch_normalization(call: Call) -> Signal:
    signal = call.layer_input()
    if call.attribute("training_mode", 0):
        raise UnsupportedUseError(_EVAL_MODE)
    per_channel = (-1, *[1] * (len(signal.shape) - 2))
    gamma, beta, mean, variance = (call.constant(at).reshape(per_channel) for at in range(1, 5))
    gain = gamma / np.sqrt(variance + call.attribute("epsilon", 1e-5))
    return signal.then(gain, beta - mean * gain)


def _scaler(call: Call) -> Signal:
    centred = call.signal().then(offset=-np.array(call.attribute("offset", 0.0)))
    return centred.then(gain=call.attribute("scale", 1.0))


def _arithmetic(operator: Operator) -> Callable[[Call], Signal]:
    def convert(call: Call) -> Signal:
        left, right = call.inputs
        if isinstance(left, Signal) and isinstance(right, Signal):
            shape = np.broadcast_shapes(left.shape, right.shape)
            if not math.prod(shape) == math.prod(left.shape) == math.prod(right.shape):
                raise UnsupportedUseError("of two tensors of different sizes")
            value = call.builder.combine(call.label, left.value, operator, right.value)
            return Signal(value, shape)
        signal, constant = (left, right) if isinstance(left, Signal) else (right, left)
        if operator == "multiply":
            return signal.then(gain=constant)
        if operator == "add":
            return signal.then(offset=constant)
        return signal.then(offset=-constant) if signal is left else signal.then(-1.0, constant)

    return convert


def _divide(call: Call) -> Signal:
    return call.signal().then(gain=1 / call.constant(1))


def _activation(function: str, **defaults: float) -> Callable[[Call], Signal]:
    def convert(call: Call) -> Signal:
        signal = call.layer_input()
        parameters = [call.attribute(name, default) for name, default in defaults.items()]
        return Signal(call.builder.activation(signal.value, function, parameters), signal.shape)

    return convert


def _dropout(call: Call) -> Signal:
    signal = call.signal()
    if call.constant(2).any():
        raise UnsupportedUseError(_EVAL_MODE)
    return signal


def _cast(call: Call) -> Signal:
    if call.attribute("to") not in FLOAT_TYPES:
        raise UnsupportedUseError("to a type other than float32 or float64")
    return call.signal()


def _reshape(call: Call) -> Signal:
    signal = call.signal()
    return Signal(signal.value, call.evaluate([signal.stand_in(), *call.inputs[1:]]).shape)


def _measure(call: Call) -> NDArray[Any]:
    return call.evaluate([call.signal().stand_in()])


OPERATORS: dict[str, Callable[[Call], Signal | NDArray[Any]]] = {
    "Gemm": _gemm,
    "MatMul": _matmul,
    "BatchNormalization": _batch_normalization,
    "Scaler": _scaler,
    "Relu": _activation("relu"),
    "LeakyRelu": _activation("leaky_relu", alpha=0.01),
    "Sigmoid": _activation("sigmoid"),
    "Tanh": _activation("tanh"),
    "Add": _arithmetic("add"),
    "Sub": _arithmetic("subtract"),
    "Mul": _arithmetic("multiply"),
    "Div": _divide,
    "Neg": lambda call: call.signal().then(gain=-1.0),
    "Identity": Call.signal,
    "Dropout": _dropout,
    "Cast": _cast,
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), _reshape),
    **dict.fromkeys(("Shape", "Size"), _measure),
}

CONSTANT_OPERATORS = {
    *OPERATORS,
    *("Constant", "CastLike", "Concat", "Gather", "Slice", "Transpose", "ReduceProd", "Equal"),
    *("Where", "Abs", "Exp", "Max", "Min", "Clip", "Pow", "Reciprocal", "Sqrt", "ReduceL2"),
}
"""What may act on weights and shapes. These are worked out on import."""
