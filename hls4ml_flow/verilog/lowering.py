"""An hls4ml `ModelGraph` as engine operations, with the arithmetic of its Vitis backend."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hls4ml_flow.errors import FlowError
from hls4ml_flow.hls.graph import ROUNDING_MODES
from hls4ml_flow.network.graph import ROUNDINGS, ZERO
from hls4ml_flow.records import Floats, Ints
from hls4ml_flow.verilog.operations import Lowered
from hls4ml_flow.verilog.values import (
    TAG_OUTPUT,
    TAG_RANKED,
    TAG_RESIDUAL,
    TAG_SCORE,
    Format,
    Table,
    Tensor,
    Value,
)

_ROUNDINGS = {mode: rounding for rounding, mode in ROUNDING_MODES.items()}
_STOCK_TABLES: dict[str, tuple[int, Callable[[Any], Any]]] = {
    # hls4ml's own tables: the half range that each covers, and its values in single precision.
    "sigmoid": (8, lambda x: 1.0 / (1 + np.float32(np.exp(-x))).astype(np.float64)),
    "tanh": (4, np.tanh),
}


def lower(model: Any) -> tuple[Lowered, Value | None]:
    """The operations, and the model's output unless it ends in a health score."""
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        raise FlowError("The Verilog backend takes models with one input and one output.")
    first, *layers = model.get_layers()
    if unsupported := [f"{n.name} ({_kind(n)})" for n in layers if _kind(n) not in _RULES]:
        supported = ", ".join(kind for kind in _RULES if kind not in _OWN_KINDS)
        raise FlowError(
            f"The Verilog backend cannot run {', '.join(unsupported)}. It supports {supported}."
        )
    score = layers.pop() if layers and layers[-1].class_name == "HealthScore" else None
    walk = _Walk(first, layers, score, model.outputs[0])
    walk.run(layers)
    return walk.lowered, None if score else walk.values[model.outputs[0]]


class _Walk:
    """Lowers layers in order, unrolling loops."""

    def __init__(self, first: Any, layers: list[Any], score: Any, output: str) -> None:
        rails = [layer for layer in layers if layer.class_name == "LoopRails"]
        self._tags = _tags(score) if score else {output: TAG_OUTPUT}
        self._watched = {name for layer in rails for name in layer.inputs}
        self._watched |= set(score.get_attr("watched") if score else [])
        self._readers = Counter(n for layer in layers if layer not in rails for n in layer.inputs)
        size = int(first.get_output_variable().size())
        self.lowered = Lowered(Tensor(first.name, size), _result_format(first))
        self.values: dict[str, Value] = {}
        self._record(first, self.lowered.input_value())

    def run(self, layers: list[Any]) -> None:
        remaining = iter(layers)
        for layer in remaining:
            if layer.class_name == "LoopStart":
                body = [next(remaining)]
                while body[-1].class_name != "LoopEnd":
                    body.append(next(remaining))
                self._unroll(layer, body[:-1], body[-1])
            elif layer.class_name != "LoopRails":
                self.lowered.name = layer.name
                inputs = [self.values[name] for name in layer.inputs]
                value = _RULES[_kind(layer)](self.lowered, layer, *inputs)
                if layer.class_name != "Reshape":
                    value = self.lowered.cast(value, _result_format(layer))
                self._record(layer, value)

    def _unroll(self, start: Any, cell: list[Any], end: Any) -> None:
        collectors = [layer for layer in cell if layer.class_name == "LoopCollect"]
        source, steps = self.values[start.inputs[0]], []
        for positions in start.get_attr("positions_data"):
            self._record(start, source.picked(positions))
            self.run([layer for layer in cell if layer not in collectors])
            steps.append([self.values[layer.inputs[0]] for layer in collectors])
            nexts = [self.values[name].closed() for name in end.inputs[::2]]
            self.values |= zip(end.inputs[1::2], nexts, strict=True)
        for layer, parts in zip(collectors, zip(*steps, strict=True), strict=True):
            self._record(layer, Value.joined(parts, parts[0].fraction))

    def _record(self, layer: Any, value: Value) -> None:
        (name,) = layer.outputs
        if name in self._watched:
            self.lowered.watch(value, _result_format(layer))
        if name in self._tags:
            value = self.lowered.emit(value, self._tags[name])
        self.values[name] = value if self._readers[name] == 1 else value.closed()


def _result_format(layer: Any) -> Format:
    return format_of(layer.get_output_variable().type, layer)


def format_of(named_type: Any, layer: Any) -> Format:
    precision = named_type.precision
    kind = type(precision).__name__
    if not kind.endswith(("FixedPrecisionType", "IntegerPrecisionType")):
        raise FlowError(f"Layer {layer.name} uses {kind}. Give it a fixed-point precision.")
    rounding, overflow = precision.rounding_mode.name, precision.saturation_mode.name
    if rounding not in _ROUNDINGS or overflow not in ("WRAP", "SAT") or precision.saturation_bits:
        raise FlowError(
            f"Layer {layer.name} uses {precision}. The Verilog backend rounds by "
            f"{', '.join(_ROUNDINGS)}, and overflows by WRAP or SAT."
        )
    return Format(
        bits=precision.width,
        fraction=precision.fractional,
        signed=precision.signed,
        rounding=_ROUNDINGS[rounding],
        wraps=overflow == "WRAP",
    )


def to_format(values: Floats, target: Format) -> Ints:
    """What C++ makes of doubles that are assigned to this type."""
    scaled = np.ldexp(np.asarray(values, np.float64), target.fraction)
    whole = ROUNDINGS[target.rounding](scaled)
    if not target.wraps:
        return np.clip(whole, target.low, target.high).astype(np.int64)
    span = 1 << target.bits
    return (np.fmod(whole, span).astype(np.int64) - target.low) % span + target.low


def _kind(layer: Any) -> str:
    if layer.class_name in ("Activation", "ParametrizedActivation"):
        return str(layer.get_attr("activation")).lower().replace("leakyrelu", "leaky_relu")
    return (
        f"Merge {layer.get_attr('op').lower()}" if layer.class_name == "Merge" else layer.class_name
    )


def _tags(score: Any) -> dict[str, int]:
    tags = Counter(dict.fromkeys(score.get_attr("terms"), TAG_SCORE))
    tags[score.get_attr("residual")] += TAG_RESIDUAL
    tags[score.get_attr("contributions")] += TAG_RANKED
    return tags


def _weights(layer: Any, name: str) -> tuple[Ints, int]:
    """Integers and their fraction bits. hls4ml prints weights as decimals, which rounds them."""
    weights = layer.get_weights(name)
    held = format_of(weights.type, layer)
    values = np.asarray(weights.data, np.float64)
    inexact = np.ldexp(values, held.fraction) % 1 != 0
    if inexact.any():
        values = values.copy()
        values[inexact] = [float(weights.precision_fmt.format(v)) for v in values[inexact]]
    return to_format(values, held), held.fraction


def _patches(layer: Any) -> Ints | None:
    """Those of our own layer, or of hls4ml's convolutions, whose channels come last."""
    if not layer.class_name.startswith("Conv"):
        return layer.get_attr("positions_data")
    get, shape = layer.get_attr, layer.get_input_variable().shape
    if any(get(name, 1) != 1 for name in ("dilation", "dilation_width", "dilation_height")):
        raise FlowError(f"hls4ml ignores the dilation of {layer.name}. Use `hls4ml-flow build`.")
    padding = [
        (get(f"pad_{a}", 0), get(f"pad_{b}", 0)) for a, b in (("top", "bottom"), ("left", "right"))
    ]
    positions = np.arange(np.prod(shape)).reshape(-1, *shape[-2:])
    padded = np.pad(positions, [*padding, (0, 0)], constant_values=ZERO)
    kernel = get("filt_height", 1), get("filt_width"), shape[-1]
    windows = sliding_window_view(padded, kernel)[
        :: get("stride_height", 1), :: get("stride_width")
    ]
    return windows[: get("out_height", 1), : get("out_width")].reshape(-1, np.prod(kernel))


def _dense(lowered: Lowered, layer: Any, source: Value) -> Value:
    (weights, weight_fraction), (bias, bias_fraction) = (
        _weights(layer, "weight"),
        _weights(layer, "bias"),
    )
    total = format_of(layer.get_attr("accum_t"), layer)
    dropped = source.fraction + weight_fraction - total.fraction
    if dropped > 0 and total.rounding not in ("floor", "half_up"):
        raise FlowError(f"Layer {layer.name} rounds each product. Round its accum by TRN or RND.")
    bias = to_format(np.ldexp(bias, -bias_fraction), total)
    weights = weights.reshape(-1, len(bias)) << max(0, -dropped)
    patches, keeps_zeros = _patches(layer), layer.get_attr("keeps_zeros", False)
    value = lowered.product(
        source, weights, bias, total.fraction, patches, max(0, dropped), keeps_zeros
    )
    assert value.operation
    value.operation.product_rounds = total.rounding == "half_up"
    if not total.wraps and (value.operation.sum_bound > total.high or value.low < total.low):
        raise FlowError(
            f"Layer {layer.name} saturates while it sums, which depends on the order of addition. "
            "Widen its accum, or let it wrap."
        )
    return lowered.cast(value, total)


def _normalise(lowered: Lowered, layer: Any, source: Value) -> Value:
    (scale, scale_fraction), (bias, bias_fraction) = (
        _weights(layer, "scale"),
        _weights(layer, "bias"),
    )
    fraction = max(source.fraction + scale_fraction, bias_fraction)
    period = np.lcm(scale.size, bias.size)
    diagonal = np.resize(scale, period) << fraction - source.fraction - scale_fraction
    bias = np.resize(bias, period) << fraction - bias_fraction
    patches = np.arange(source.size).reshape(-1, period)
    return lowered.product(source, np.diag(diagonal), bias, fraction, patches)


def _leaky_relu(lowered: Lowered, layer: Any, source: Value) -> Value:
    held = format_of(layer.get_attr("param_t"), layer)
    if held.fraction < 0:
        raise FlowError(f"Layer {layer.name} needs a param precision with fraction bits.")
    slope = int(to_format(layer.get_attr("activ_param"), held))
    bits = max(1, source.high.bit_length(), (~source.low).bit_length())
    table = Table(np.array([-slope << bits, 0]), np.array([slope, 1 << held.fraction]), bits)
    return lowered.look_up(source, table, source.fraction + held.fraction)


def _stock_table(lowered: Lowered, layer: Any, source: Value) -> Value:
    reach, function = _STOCK_TABLES[_kind(layer)]
    size = layer.get_attr("table_size")
    if size & size - 1 or size < 2 * reach:
        raise FlowError(
            f"Layer {layer.name} needs a table size that is a power of two, 16 or more."
        )
    index_bits = size.bit_length() - 1
    index = Format(
        bits=index_bits, fraction=index_bits - reach.bit_length(), rounding="toward_zero"
    )
    held = format_of(layer.get_attr("table_t"), layer)
    samples = function(np.ldexp(np.arange(-size // 2, size // 2), -index.fraction))
    values = to_format(samples.astype(np.float32) if _kind(layer) == "sigmoid" else samples, held)
    return lowered.look_up(lowered.cast(source, index), Table(values, values * 0, 0), held.fraction)


def _interpolation(lowered: Lowered, layer: Any, source: Value) -> Value:
    table = Table(
        layer.get_attr("base_data"), layer.get_attr("slope_data"), layer.get_attr("offset_bits")
    )
    result = _result_format(layer)
    line = lowered.look_up(source, table, result.fraction + layer.get_attr("shift"))
    return lowered.cast(line, result.replace(rounding="floor"))


def _merge(lowered: Lowered, layer: Any, left: Value, right: Value) -> Value:
    operator = layer.get_attr("op").lower()
    if left.size != right.size:
        raise FlowError(f"Layer {layer.name} broadcasts. Give its inputs the same shape.")
    if operator != "subtract" and (not right.operation or right.operation.combined):
        left, right = right, left
    return lowered.combine(left, operator, right)


def _transpose(lowered: Lowered, layer: Any, source: Value) -> Value:
    positions = np.arange(source.size).reshape(layer.get_input_variable().shape)
    return source.picked(positions.transpose(layer.get_attr("perm")).ravel())


def _gather(lowered: Lowered, layer: Any, *parts: Value) -> Value:
    joined = Value.joined(parts, _result_format(layer).fraction)
    return joined.picked(layer.get_attr("positions_data"))


def _state(lowered: Lowered, layer: Any, initial: Value) -> Value:
    if layer.get_attr("has_initial"):
        return initial.closed()
    return Value.zeros(layer.get_attr("size"), _result_format(layer).fraction)


_OWN_KINDS: dict[str, Any] = {
    "Interpolation": _interpolation,
    "DensePatches": _dense,
    "GatherBits": _gather,
    "LoopState": _state,
    **dict.fromkeys(["LoopStart", "LoopRails", "LoopCollect", "LoopEnd", "HealthScore"]),
}
_RULES: dict[str, Callable[..., Value]] = {
    "Dense": _dense,
    "Conv1D": _dense,
    "Conv2D": _dense,
    "BatchNormalization": _normalise,
    "ApplyAlpha": _normalise,
    "linear": lambda lowered, layer, source: source,
    "relu": lambda lowered, layer, source: lowered.relu(source),
    "leaky_relu": _leaky_relu,
    "sigmoid": _stock_table,
    "tanh": _stock_table,
    "Merge add": _merge,
    "Merge subtract": _merge,
    "Merge multiply": _merge,
    "Merge maximum": _merge,
    "Transpose": _transpose,
    "Reshape": lambda lowered, layer, source: source,
    **_OWN_KINDS,
}
