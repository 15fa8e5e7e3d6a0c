"""What exporters spell out in several nodes: some activations, and a variational model's sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from hls4ml_flow.importers.onnx.call import Call, Walk
from hls4ml_flow.network.functions import FUNCTIONS
from hls4ml_flow.network.layers import activation, combine
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError

RANDOM_OPERATORS = ("RandomNormal", "RandomNormalLike")
NOT_A_SAMPLE = "on noise that is not scaled and added to a mean"
_PRODUCTS = ("silu", "gelu", "gelu_tanh", "mish", "hard_silu")
_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Neg", "Pow"}
_ELEMENT_WISE = {*_ARITHMETIC, "Erf", "Tanh", "Sigmoid", "Softplus", "HardSigmoid"}
_MAX_NODES = 12
_PROBE = np.linspace(-6, 6, 49)


def spelled_out_activation(call: Call) -> Tensor | None:
    """One table for a product such as `x * sigmoid(x)`, recognised by its values."""
    if not all(isinstance(value, Tensor) for value in call.inputs):
        return None
    walk, nodes = call.walk, [call.node]
    order = {name: at for at, name in enumerate(walk.values)}
    while len(nodes) <= _MAX_NODES:
        read = {name for node in nodes for name in node.input} - {n.output[0] for n in nodes}
        computed = sorted(
            (n for n in read if isinstance(walk.values[n], Tensor)), key=order.__getitem__
        )
        if len(computed) == 1:
            return _matching_activation(walk, nodes[::-1], computed[0], read - {computed[0]})
        latest = walk.producers.get(computed[-1])
        if latest is None or latest.op_type not in _ELEMENT_WISE:
            break
        nodes.append(latest)
    return None


def _matching_activation(
    walk: Walk, nodes: list[onnx.NodeProto], source: str, constants: set[str]
) -> Tensor | None:
    if any(np.size(walk.values[name]) != 1 for name in constants):
        return None
    feeds = {name: np.asarray(walk.values[name], np.float64).reshape(()) for name in constants}
    (values,) = walk.run(nodes, {source: _PROBE, **feeds})
    for function in _PRODUCTS:
        expected = FUNCTIONS[function].evaluate(_PROBE)
        for gain in (1.0, 2.0):  # GELU's factor of a half may follow the product.
            if np.allclose(values, gain * expected, rtol=0, atol=5e-6):
                return activation(walk.builder, walk.values[source], function).then(gain)
    return None


@dataclass(frozen=True)
class Noise:
    """Gaussian noise around zero."""

    deviation: Tensor


def draw(call: Call) -> Noise:
    """ONNX Runtime is given zeros in its place."""
    if call.attribute("mean", 0.0):
        raise UnsupportedUseError("with a mean other than zero")
    shape = call.inputs[0].shape if call.inputs else call.attribute("shape")
    result, drawn = call.node.output[0], onnx.NodeProto()
    drawn.CopyFrom(call.node)
    drawn.output[0] = f"{result}/drawn"
    call.substitute(drawn, onnx.helper.make_node("Sub", [drawn.output[0]] * 2, [result]))
    return Noise(Tensor.constant(call.attribute("scale", 1.0)).broadcast_to(shape))


def use_noise(call: Call) -> Any:
    """Noise may be scaled, and then added to a mean, which takes the sample's place."""
    operator = call.node.op_type
    noises = [at for at, value in enumerate(call.inputs) if isinstance(value, Noise)]
    noise = call.inputs[noises[0]]
    if operator in {"Identity", "Cast", "CastLike"} and noises == [0]:
        return noise
    if operator not in {"Mul", "Add"} or len(noises) > 1:
        raise UnsupportedUseError(NOT_A_SAMPLE)
    other = call.tensor(1 - noises[0])
    if operator == "Mul":
        return Noise(combine(call.builder, call.label, noise.deviation, "multiply", other))
    if other.is_constant():
        if other.offset.any():
            raise UnsupportedUseError(NOT_A_SAMPLE)
        return noise
    mean = other.broadcast_to(np.broadcast_shapes(other.shape, noise.deviation.shape))
    if mean.shape == other.shape:  # Zero noise times a deviation that overflows would be NaN.
        name = call.node.input[1 - noises[0]]
        call.substitute(onnx.helper.make_node("Identity", [name], call.node.output))
    call.builder.samples.append((mean, noise.deviation.broadcast_to(mean.shape)))
    return mean
