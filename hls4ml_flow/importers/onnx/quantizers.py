"""Trained quantizers: QuantizeLinear with DequantizeLinear (QDQ), and QONNX's Quant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node, tensor_dtype_to_np_dtype

from hls4ml_flow.importers.onnx.call import Call
from hls4ml_flow.network.graph import Rounding
from hls4ml_flow.network.quantizers import quantize
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError
from hls4ml_flow.records import Floats

QONNX_OPERATORS = ("Quant", "IntQuant")
QONNX_DOMAINS = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")
_RANGES = {
    "int4": (-8, 7),
    "uint4": (0, 15),
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int16": (-32768, 32767),
    "uint16": (0, 65535),
}
_ROUNDINGS: dict[str, tuple[Rounding, str]] = {
    "ROUND": ("half_even", "Round"),
    "HALF_EVEN": ("half_even", "Round"),
    "FLOOR": ("floor", "Floor"),
}


@dataclass(frozen=True, eq=False)
class Counts(Tensor):
    """A quantizer's integers. A Clip on them is a quantizer of fewer bits."""

    narrowed: Callable[[float, float], "Counts"]


def _per_axis(call: Call, position: int) -> Floats:
    value, rank = call.constant(position), call.inputs[0].ndim
    if call.attribute("block_size", 0):
        raise UnsupportedUseError("in blocks")
    if value.size == 1:
        return value.reshape(())
    return value.reshape(-1, *[1] * (rank - 1 - call.attribute("axis", 1) % rank))


def _single(value: Floats, what: str) -> int:
    if value.min() != value.max() or value.max() % 1:
        raise UnsupportedUseError(f"with {what} that is not one whole number")
    return int(value.max())


def _quantize_linear(call: Call) -> Counts:
    x, step, zero = call.signal(), _per_axis(call, 1), _single(call.constant(2), "a zero point")
    kind = tensor_dtype_to_np_dtype(call.attribute("output_dtype") or onnx.TensorProto.UINT8)
    kind = kind if call.given(2) is None else call.inputs[2].dtype
    if kind.name not in _RANGES:
        raise UnsupportedUseError(f"to {kind.name}")

    def within(low: int, high: int) -> Counts:
        counts = quantize(call.builder, x, step, low - zero, high - zero).then(1 / step, zero)
        return Counts(*counts.arrays, lambda a, b: within(int(max(a, low)), int(min(b, high))))

    return within(*_RANGES[kind.name])


def _dequantize_linear(call: Call) -> Any:
    step, zero = _per_axis(call, 1), _per_axis(call, 2)
    if isinstance(call.inputs[0], Tensor):
        return call.signal().then(offset=-zero).then(step)
    return ((call.constant(0) - zero) * step).astype(call.inputs[1].dtype)


def _quant(call: Call) -> Any:
    """`(round(clip(x / scale + zero)) - zero) * scale`, on weights or on computed values."""
    bits, narrow = _single(call.constant(3), "a width"), call.attribute("narrow", 0)
    signed, mode = call.attribute("signed", 1), call.attribute("rounding_mode", "ROUND").upper()
    if mode not in _ROUNDINGS:
        raise UnsupportedUseError(f"with the rounding mode {mode}")
    if not signed < bits <= 32:
        raise UnsupportedUseError(f"with a {'signed ' * signed}width of {bits}")
    half = 1 << bits - 1
    low, high = (narrow - half, half - 1) if signed else (0, 2 * half - 1 - narrow)
    rounding, rounder = _ROUNDINGS[mode]
    nodes = _in_standard_operators(call.node, low, high, rounder)
    call.substitute(*nodes)
    if not isinstance(call.inputs[0], Tensor):
        return call.walk.run(nodes, dict(zip(call.node.input, call.inputs, strict=True)))
    step, zero = call.constant(1), call.constant(2)
    shifted = call.signal().then(offset=zero * step)
    return quantize(call.builder, shifted, step, low, high, rounding).then(offset=-zero * step)


def _in_standard_operators(
    node: onnx.NodeProto, low: int, high: int, rounder: str
) -> list[onnx.NodeProto]:
    (last, scale, zero, _), result = node.input, node.output[0]
    limits = {f"{result}/low": low, f"{result}/high": high}
    nodes = [
        make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(np.array(value, "f4")))
        for name, value in limits.items()
    ]
    bounds = zip(("Max", "Min"), limits, strict=True)
    for operator, *operand in [("Div", scale), ("Add", zero), *bounds, (rounder,), ("Sub", zero)]:
        nodes.append(make_node(operator, [last, *operand], [last := f"{result}/{operator}"]))
    return [*nodes, make_node("Mul", [last, scale], [result])]


OPERATORS: dict[str, Callable[[Call], Any]] = {
    "QuantizeLinear": _quantize_linear,
    "DequantizeLinear": _dequantize_linear,
    **dict.fromkeys(QONNX_OPERATORS, _quant),
}
ON_WEIGHTS_TOO = ("DequantizeLinear", *QONNX_OPERATORS)
