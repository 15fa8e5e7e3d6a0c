"""QKeras's quantizers. Weights pass through QKeras's own code, and activations become grids."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hls4ml_flow.importers.keras.runtime import floats
from hls4ml_flow.network.builder import EXACT_WEIGHT_BITS, GraphBuilder
from hls4ml_flow.network.layers import combine
from hls4ml_flow.network.quantizers import quantize
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError
from hls4ml_flow.records import Floats

WEIGHT_QUANTIZERS = (
    "quantized_bits",
    "quantized_linear",
    "quantized_relu",
    "quantized_po2",
    "quantized_relu_po2",
    "binary",
    "ternary",
)
_FLOAT32_BITS = 24


def quantized(quantizer: Any, weights: Any) -> Floats:
    """The weights as the layer applies them."""
    if quantizer is None:
        return floats(weights)
    values = floats(quantizer(weights))
    # QKeras returns w + (q - w) in float32, which can miss q by its last bit.
    shift = EXACT_WEIGHT_BITS - 1 - np.frexp(np.abs(values).max())[1]
    steps = np.ldexp(values, shift)
    is_on_grid = np.abs(steps - np.rint(steps)).max() <= 2.0 ** (EXACT_WEIGHT_BITS - _FLOAT32_BITS)
    return np.ldexp(np.rint(steps), -shift) if is_on_grid else values


def quantize_activation(builder: GraphBuilder, x: Tensor, quantizer: Any) -> Tensor:
    """QKeras rounds halves to even, and its stochastic rounding applies only in training."""
    if floats(getattr(quantizer, "qnoise_factor", 1.0)) != 1:
        raise UnsupportedUseError("with a qnoise_factor other than 1")
    return ACTIVATION_QUANTIZERS[type(quantizer).__name__](builder, x, quantizer)


def _scale(quantizer: Any) -> Floats:
    if isinstance(quantizer.alpha, str):
        raise UnsupportedUseError("with an activation scale that depends on the batch")
    return floats(1.0 if quantizer.alpha is None else quantizer.alpha)


def _levels(quantizer: Any) -> tuple[Floats, int, int]:
    """The step, and the lowest and highest multiple of it."""
    bits = int(quantizer.bits - quantizer.keep_negative)
    if bits < 1:
        raise UnsupportedUseError("with an activation of one signed bit")
    low = int(bool(quantizer.symmetric)) - (1 << bits) if quantizer.keep_negative else 0
    return 2.0 ** (floats(quantizer.integer) - bits), low, (1 << bits) - 1


def _bits(builder: GraphBuilder, x: Tensor, quantizer: Any) -> Tensor:
    scale = _scale(quantizer)
    return quantize(builder, x, *_levels(quantizer)).then(scale)


def _linear(builder: GraphBuilder, x: Tensor, quantizer: Any) -> Tensor:
    step, low, high = _levels(quantizer)
    return quantize(builder, x, step * _scale(quantizer), low, high)


def _relu(builder: GraphBuilder, x: Tensor, quantizer: Any) -> Tensor:
    slope = quantizer.negative_slope
    bits = int(quantizer.bits - (slope != 0))
    if quantizer.use_sigmoid or (quantizer.relu_upper_bound and not quantizer.is_quantized_clip):
        raise UnsupportedUseError("with use_sigmoid or relu_upper_bound")
    if 0 < slope * 2**bits < 1:
        raise UnsupportedUseError("with a negative slope too small for its bits")
    step = 2.0 ** (floats(quantizer.integer) - bits)
    above = quantize(builder, x, step, 0, (1 << bits) - 1)
    if not slope:
        return above
    below = quantize(builder, x.then(-slope), step, 0, int(slope * 2**bits))
    below = quantize(builder, below, step, 0, (2 << bits) - 1)  # Stores it exactly, on one grid.
    return combine(builder, f"{builder.label(x)}_leaky", above, "subtract", below)


def _tanh(builder: GraphBuilder, x: Tensor, quantizer: Any) -> Tensor:
    if quantizer.use_real_tanh:
        raise UnsupportedUseError("with use_real_tanh")
    count = 1 << quantizer.bits - 1
    return quantize(builder, x, 1 / count, int(quantizer.symmetric) - count, count - 1)


def _sigmoid(builder: GraphBuilder, x: Tensor, quantizer: Any) -> Tensor:
    if quantizer.use_real_sigmoid:
        raise UnsupportedUseError("with use_real_sigmoid")
    count = 1 << quantizer.bits
    return quantize(builder, x.then(0.5, 0.5), 1 / count, int(quantizer.symmetric), count - 1)


ACTIVATION_QUANTIZERS: dict[str, Callable[[GraphBuilder, Tensor, Any], Tensor]] = {
    "quantized_bits": _bits,
    "quantized_linear": _linear,
    "quantized_relu": _relu,
    "quantized_tanh": _tanh,
    "quantized_sigmoid": _sigmoid,
}
