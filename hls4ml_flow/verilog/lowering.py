"""An hls4ml `ModelGraph` as engine operations, with the arithmetic of its Vitis backend."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Floats, Ints
from hls4ml_flow.verilog.operations import (
    TAG_OUTPUT,
    TAG_RANKED,
    TAG_RESIDUAL,
    TAG_SCORE,
    Format,
    Lowered,
    Rounding,
    Table,
    Tensor,
    Value,
)

_ROUNDINGS: dict[str, Rounding] = {
    "TRN": "floor",
    "RND": "half_up",
    "RND_CONV": "half_even",
    "TRN_ZERO": "toward_zero",
}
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
    tags = _tags(score) if score else {model.outputs[0]: TAG_OUTPUT}
    watched = score.get_attr("watched") if score else []
    readers = Counter(name for layer in layers for name in layer.inputs)

    variable = first.get_output_variable()
    lowered = Lowered(Tensor(first.name, int(variable.size())), format_of(variable.type, first))
    values: dict[str, Value] = {}
    for layer in [first, *layers]:
        lowered.name, (name,) = layer.name, layer.outputs
        result = format_of(layer.get_output_variable().type, layer)
        if layer is first:
            value = lowered.input_value()
        else:
            value = _RULES[_kind(layer)](lowered, layer, *(values[n] for n in layer.inputs))
            if layer.class_name != "Reshape":
                value = lowered.cast(value, result)
        if name in watched:
            lowered.watch(value, result)
        if name in tags:
            value = lowered.emit(value, tags[name])
        values[name] = value if readers[name] == 1 else replace(value, is_open=False)
    return lowered, None if score else values[model.outputs[0]]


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
        int(precision.width),
        int(precision.fractional),
        bool(precision.signed),
        _ROUNDINGS[rounding],
        overflow == "WRAP",
    )


def to_format(values: Floats, target: Format) -> Ints:
    """What C++ makes of doubles that are assigned to this type."""
    scaled = np.ldexp(np.asarray(values, np.float64), target.fraction)
    rounders: dict[str, Callable[[Floats], Floats]] = {
        "floor": np.floor,
        "half_up": lambda x: np.floor(x) + (x - np.floor(x) >= 0.5),
        "half_even": np.rint,
        "toward_zero": np.trunc,
    }
    whole = rounders[target.rounding](scaled)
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
    weights = weights.reshape(source.size, -1) << max(0, -dropped)
    value = lowered.product(source, weights, bias, total.fraction, max(0, dropped))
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
    diagonal = np.resize(scale, source.size) << fraction - source.fraction - scale_fraction
    bias = np.resize(bias, source.size) << fraction - bias_fraction
    return lowered.product(source, np.diag(diagonal), bias, fraction)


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
    index = Format(index_bits, index_bits - reach.bit_length(), rounding="toward_zero")
    held = format_of(layer.get_attr("table_t"), layer)
    samples = function(np.ldexp(np.arange(-size // 2, size // 2), -index.fraction))
    values = to_format(samples.astype(np.float32) if _kind(layer) == "sigmoid" else samples, held)
    return lowered.look_up(lowered.cast(source, index), Table(values, values * 0, 0), held.fraction)


def _interpolation(lowered: Lowered, layer: Any, source: Value) -> Value:
    table = Table(layer.get_attr("base_data"), layer.get_attr("slope_data"), layer.offset_bits)
    result = format_of(layer.get_output_variable().type, layer)
    line = lowered.look_up(source, table, result.fraction + layer.get_attr("shift"))
    return lowered.cast(line, replace(result, rounding="floor"))


def _merge(lowered: Lowered, layer: Any, left: Value, right: Value) -> Value:
    operator = layer.get_attr("op").lower()
    if left.size != right.size:
        raise FlowError(f"Layer {layer.name} broadcasts. Give its inputs the same shape.")
    if operator != "subtract" and (not right.operation or right.operation.combined):
        left, right = right, left
    return lowered.combine(left, operator, right)


_OWN_KINDS: dict[str, Any] = {
    "Interpolation": _interpolation,
    "Leading": lambda lowered, layer, source: replace(source, size=layer.get_attr("n_out")),
    "HealthScore": None,
}
_RULES: dict[str, Callable[..., Value]] = {
    "Dense": _dense,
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
    "Reshape": lambda lowered, layer, source: source,
    **_OWN_KINDS,
}
