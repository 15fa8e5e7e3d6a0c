"""ONNX's convolutions, pooling, resizing and recurrent layers."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from hls4ml_flow.importers.onnx.call import Call, one_example
from hls4ml_flow.network import recurrent
from hls4ml_flow.network.convolution import (
    Sliding,
    average_pool,
    convolution,
    interpolate,
    max_pool,
)
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError, check_size, stack
from hls4ml_flow.records import Floats

RECURRENT_OPERATORS = ("LSTM", "GRU", "RNN")
_CURVES = {"sigmoid", "tanh", "relu", "softsign"}
_NEAREST: dict[str, Callable[[Floats], Floats]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}


def _channels_last(convert: Callable[[Call, Tensor], Tensor]) -> Callable[[Call], Tensor]:
    """From a function of one example (*positions, channels) to one of (batch, channels, ...)."""

    def on_batch(call: Call) -> Tensor:
        batch = call.signal()
        result = convert(call, one_example(batch).moveaxis(0, -1)).moveaxis(-1, 0)
        return result.broadcast_to((batch.shape[0], *result.shape))

    return on_batch


def _sliding(call: Call, x: Tensor, kernel: Sequence[int]) -> Sliding:
    pads = np.reshape(call.attribute("pads", [0] * 2 * len(kernel)), (2, -1)).T.tolist()
    sliding = Sliding(kernel, call.attribute("strides"), call.attribute("dilations"), pads)
    if not (mode := call.attribute("auto_pad", "")).startswith("SAME"):
        return sliding
    return sliding.same(x.shape[:-1], extra_first=mode == "SAME_LOWER")


def _convolve(call: Call, x: Tensor, kernel: Floats, sliding: Sliding, transposed: bool) -> Tensor:
    return convolution(
        call.builder,
        call.label,
        x,
        kernel,
        call.constant(2),
        sliding,
        groups=call.attribute("group", 1),
        transposed=transposed,
        exact=call.walk.is_quantized,
    )


def _conv(call: Call, x: Tensor) -> Tensor:
    kernel = np.moveaxis(call.constant(1), (0, 1), (-1, -2))
    sliding = _sliding(call, x, kernel.shape[:-2])
    if call.attribute("auto_pad", "").startswith("SAME") and max(sliding.dilations or [1]) > 1:
        # ONNX Runtime refuses the two together.
        node, pads = call.node, np.transpose(sliding.pads or []).ravel().tolist()
        explicit = onnx.helper.make_node("Conv", node.input, node.output, pads=pads)
        explicit.attribute.extend(a for a in node.attribute if a.name not in {"auto_pad", "pads"})
        call.substitute(explicit)
    return _convolve(call, x, kernel, sliding, transposed=False)


def _conv_transpose(call: Call, x: Tensor) -> Tensor:
    inputs, outputs, *taps = call.constant(1).shape
    groups, mode = call.attribute("group", 1), call.attribute("auto_pad", "")
    kernel = call.constant(1).reshape(groups, inputs // groups, outputs, -1).transpose(3, 1, 0, 2)
    sliding, pads = _sliding(call, x, taps), []
    extras = call.attribute("output_padding", [0] * len(taps))
    wanted = call.attribute("output_shape", [])[-len(taps) :]
    for axis, (count, stride, dilation, before, after) in enumerate(sliding.axes()):
        if wanted or mode.startswith("SAME"):
            full = stride * (x.shape[axis] - 1) + extras[axis] + (count - 1) * dilation + 1
            total = full - (wanted[axis] if wanted else x.shape[axis] * stride)
            before = max(total // 2 if mode == "SAME_UPPER" else total - total // 2, 0)
            after = total - before if wanted else max(total - before, 0)
        pads.append((before, after - extras[axis]))
    kernel = kernel.reshape(*taps, inputs // groups, -1)
    return _convolve(call, x, kernel, dataclasses.replace(sliding, pads=pads), transposed=True)


def _pool(call: Call, x: Tensor) -> Tensor:
    sliding = _sliding(call, x, call.attribute("kernel_shape"))
    given, extras = [], []
    for size, (kernel, stride, dilation, before, after) in zip(
        x.shape, sliding.axes(), strict=False
    ):
        span = size + before + after - (kernel - 1) * dilation - 1
        extra = -span % stride * call.attribute("ceil_mode", 0)
        given.append((before, after))
        extras.append((0, extra if span + extra < size + before else 0))
    if call.attribute("count_include_pad", 0):
        x, pads = x.pad([*given, (0, 0)]), extras
    else:
        pads = np.add(given, extras).tolist()
    pool = max_pool if call.node.op_type == "MaxPool" else average_pool
    return pool(call.builder, call.label, x, dataclasses.replace(sliding, pads=pads))


def _global_pool(call: Call, x: Tensor) -> Tensor:
    pool = max_pool if call.node.op_type == "GlobalMaxPool" else average_pool
    return pool(call.builder, call.label, x).reshape(*[1] * (x.ndim - 1), -1)


def _resize(call: Call) -> Tensor:
    x, mode = call.signal(), call.attribute("mode", "nearest")
    is_old = len(call.inputs) <= 2
    transform = call.attribute(
        "coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel"
    )
    nearest = _NEAREST[call.attribute("nearest_mode", "floor" if is_old else "round_prefer_floor")]
    keeps_ratio = call.attribute("keep_aspect_ratio_policy", "stretch") != "stretch"
    if mode not in {"nearest", "linear"} or call.attribute("antialias", 0) or keeps_ratio:
        raise UnsupportedUseError("other than plain nearest or linear")
    scales, sizes = call.setting(1 if is_old else 2, "scales"), call.setting(3, "sizes")
    for entry, axis in enumerate(call.attribute("axes", range(x.ndim))):
        length = x.shape[axis]
        count = sizes[entry] if sizes else int(np.float32(length) * np.float32(scales[entry]))
        scale = count / length if sizes else scales[entry]
        if scale == 1:
            continue
        check_size(count)
        at = _coordinates(transform, length, count, scale)
        if mode == "nearest":
            x = x.take(np.clip(nearest(np.round(at, 5)), 0, length - 1), axis)
        else:
            moved = [0, *range(2, x.ndim), 1].index(axis % x.ndim)
            x = interpolate(call.builder, call.label, x.moveaxis(1, -1), at, moved).moveaxis(-1, 1)
    return x


def _coordinates(transform: str, length: int, count: int, scale: float) -> Floats:
    """Where in the input each position of the output lies."""
    output = np.arange(count, dtype=np.float64)
    if transform == "asymmetric":
        return output / scale
    if transform == "align_corners" or (transform == "pytorch_half_pixel" and count == 1):
        return output * (length - 1) / max(count - 1, 1)
    if transform in {"half_pixel", "pytorch_half_pixel"}:
        return (output + 0.5) / scale - 0.5
    if transform == "tf_half_pixel_for_nn":
        return (output + 0.5) / scale
    raise UnsupportedUseError(f"with {transform} coordinates")


def _recurrent(call: Call) -> list[Tensor]:
    batch_axis, direction = 1 - call.attribute("layout", 0), call.attribute("direction", "forward")
    x, batch = one_example(call.tensor(0), batch_axis), call.inputs[0].shape[batch_axis]
    if (call.constant(4, x.shape[0]) != x.shape[0]).any():
        raise UnsupportedUseError("with sequences of different lengths")
    if call.constant(7).any() or call.attribute("clip") or call.attribute("input_forget"):
        raise UnsupportedUseError("with peepholes, clipping or coupled gates")
    results = []
    for side in range(2 if direction == "bidirectional" else 1):
        order = slice(None, None, -1 if side or direction == "reverse" else 1)
        initial = [
            None if call.given(at) is None else one_example(call.tensor(at), batch_axis)[side]
            for at in (5, 6)
        ]
        outputs, *states = _one_direction(call, side, x[order], initial)
        results.append([outputs[order], *states])
    joined = [stack(sides, axis=-2) for sides in zip(*results, strict=True)]
    batches = [value.broadcast_to((batch, *value.shape)) for value in joined]
    return [value.moveaxis(0, -2) if batch_axis else value for value in batches]


def _one_direction(call: Call, side: int, x: Tensor, initial: list[Any]) -> list[Tensor]:
    biases = [] if call.given(3) is None else np.split(call.constant(3)[side], 2)
    gates = recurrent.split_gates(call.constant(1)[side].T, call.constant(2)[side].T, *biases)
    layer, curves = (call.builder, call.label, x), _curves(call, side)
    if call.node.op_type == "RNN":
        return recurrent.simple_rnn(*layer, gates[0], initial[0], activation=curves[0])
    shared: dict[str, Any] = {"gate_activation": curves[0], "activation": curves[1]}
    if call.node.op_type == "GRU":
        reset_after = bool(call.attribute("linear_before_reset", 0))
        return recurrent.gru(*layer, gates, initial[0], reset_after=reset_after, **shared)
    if curves[1] != curves[2]:
        raise UnsupportedUseError("with different activations for its candidate and its output")
    entry, output, forget, candidate = gates
    return recurrent.lstm(*layer, [entry, forget, candidate, output], initial, **shared)


def _curves(call: Call, side: int) -> list[recurrent.Curve]:
    usual = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
    default = usual[call.node.op_type]
    names = [name.decode().lower() for name in call.attribute("activations", [])] or default * 2
    alphas, betas = (iter(call.attribute(f"activation_{name}", [])) for name in ("alpha", "beta"))
    curves: list[recurrent.Curve] = []
    for name in names:
        if name == "hardsigmoid":
            curves.append(("hard_sigmoid", (next(alphas, 0.2), next(betas, 0.5))))
        elif name in _CURVES:
            curves.append((name, ()))
        else:
            raise UnsupportedUseError(f"with the activation {name}")
    return curves[side * len(default) :]


OPERATORS: dict[str, Callable[[Call], Any]] = {
    "Conv": _channels_last(_conv),
    "ConvTranspose": _channels_last(_conv_transpose),
    **dict.fromkeys(("MaxPool", "AveragePool"), _channels_last(_pool)),
    **dict.fromkeys(("GlobalMaxPool", "GlobalAveragePool"), _channels_last(_global_pool)),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(RECURRENT_OPERATORS, _recurrent),
}
