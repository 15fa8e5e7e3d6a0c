"""A float network turned into integers, at given widths and for given ranges."""

from collections.abc import Mapping

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from hls4ml_flow.network.functions import FUNCTIONS
from hls4ml_flow.network.graph import INPUT, Activation, Combine, Dense, Network, Node
from hls4ml_flow.quantize.arithmetic import fraction_for, rails, to_integers, to_saturated
from hls4ml_flow.quantize.network import (
    SCORE_BITS,
    FixedCombine,
    FixedDense,
    FixedNetwork,
    FixedNode,
    FixedRelu,
    FixedTable,
)
from hls4ml_flow.records import Record

Ranges = Mapping[str, tuple[float, float]]
"""The lowest and highest value that each tensor must hold."""

_GUARD_BITS = 2
_SMALLEST_PEAK = 2.0**-40


class Precision(Record):
    """The engine has one array of multipliers, so each width holds for every layer."""

    value_bits: int
    weight_bits: int
    table_bits: int
    """A smooth activation has `2**table_bits` segments."""


def quantize_network(
    network: Network,
    ranges: Ranges,
    precision: Precision,
    highest_score: float,
    finest_input: int | None = None,
    like: FixedNetwork | None = None,
) -> FixedNetwork:
    """With `like`, the input and the score keep the binary points that its hardware fixes."""
    bits = precision.value_bits
    fractions = _fractions(
        network, ranges, bits, finest_input, like.fractions[INPUT] if like else None
    )
    square_lsb = network.scale * 4.0 ** -fractions[network.residual]
    score_shift = max(0, int(np.frexp(highest_score / square_lsb)[1]) - SCORE_BITS)
    score_shift = like.score_shift if like else score_shift
    return FixedNetwork(
        inputs=network.inputs,
        bits=bits,
        nodes=tuple(_quantize_node(node, fractions, precision) for node in network.nodes),
        fractions=fractions,
        watched=tuple(
            node.name
            for node in network.nodes
            if _clipping_matters(network, node, 2.0 ** (bits - 1 - fractions[node.name]))
        ),
        residual=network.residual,
        terms=network.terms,
        contributions=network.contributions,
        score_shift=score_shift,
        score_lsb=square_lsb * 2.0**score_shift,
    )


def _only_function_reading(network: Network, name: str) -> str | None:
    """The function that takes this tensor, if nothing else does."""
    readers = [node for node in network.nodes if name in node.reads()]
    is_scored = name in (INPUT, network.residual, network.contributions, *network.terms)
    if len(readers) == 1 and isinstance(readers[0], Activation) and not is_scored:
        return readers[0].function
    return None


def _clipping_matters(network: Network, node: Node, reach: float) -> bool:
    if isinstance(node, Activation) and (flat := FUNCTIONS[node.function].flat_beyond):
        ends = np.abs(node.evaluate(np.linspace(-flat, flat, 257)))
        if 1.01 * ends.max() < reach:
            return False
    function = _only_function_reading(network, node.name)
    if function is None:
        return True
    # ReLU ignores the lower rail, and passes the upper one on to its own result.
    return function != "relu" and reach < (FUNCTIONS[function].flat_beyond or np.inf)


def _fractions(
    network: Network, ranges: Ranges, bits: int, finest_input: int | None, fixed_input: int | None
) -> dict[str, int]:
    finest = {}
    for name, (low, high) in ranges.items():
        function = _only_function_reading(network, name)
        peak = high if function == "relu" else max(high, -low)
        if function and (flat := FUNCTIONS[function].flat_beyond):
            peak = min(peak, 0.99 * flat)
        finest[name] = fraction_for(max(peak, _SMALLEST_PEAK), bits)
    if finest_input is not None:
        finest[INPUT] = min(finest[INPUT], finest_input)

    # Tensors that are added together share a binary point, which saves shifters.
    shared = DisjointSet(finest)
    for node in network.nodes:
        is_sum = isinstance(node, Combine) and node.operator != "multiply"
        if is_sum or (isinstance(node, Activation) and node.function == "relu"):
            for name in node.reads():
                shared.merge(name, node.name)
    for term in network.terms:
        shared.merge(term, network.residual)
    if fixed_input is not None:
        finest |= dict.fromkeys(shared.subset(INPUT), fixed_input)
    return {name: min(finest[other] for other in shared.subset(name)) for name in finest}


def _quantize_node(node: Node, fractions: Mapping[str, int], precision: Precision) -> FixedNode:
    source, result = fractions[node.source], fractions[node.name]
    if isinstance(node, Dense):
        return _quantize_dense(node, source, result, precision)
    if isinstance(node, Combine):
        shift = source + fractions[node.operand] - result if node.operator == "multiply" else 0
        return FixedCombine(**node.model_dump(exclude={"kind"}), shift=shift)
    if node.function == "relu":
        return FixedRelu(name=node.name, source=node.source)
    return _fit_table(node, source, result, precision)


def _quantize_dense(node: Dense, source: int, result: int, precision: Precision) -> FixedDense:
    peak = max(float(np.abs(node.weights).max()), _SMALLEST_PEAK)
    # Weights finer than this could not move the result by half a step.
    useful = result - source + precision.value_bits + len(node.weights).bit_length()
    fraction = min(fraction_for(peak, precision.weight_bits), useful)
    shift = source + fraction - result
    dropped = max(0, shift - _GUARD_BITS)
    bias = to_saturated(node.bias, source + fraction - dropped, *rails(min(53, 60 - dropped)))
    return FixedDense(
        name=node.name,
        source=node.source,
        weights=to_saturated(node.weights, fraction, *rails(precision.weight_bits)),
        bias=bias << dropped,
        shift=shift,
    )


def _fit_table(node: Activation, source: int, result: int, precision: Precision) -> FixedTable:
    bits = precision.value_bits
    index_bits = 1 if node.function == "leaky_relu" else min(precision.table_bits, bits - 1)
    length = 2 ** (bits - index_bits)
    points = np.arange(-(2**index_bits), 2**index_bits + 1) * (length / 2)
    with np.errstate(over="ignore"):
        exact = np.ldexp(node.evaluate(np.ldexp(points, -source)), result)
    if index_bits > 1:  # Far past the rail, only the sign matters.
        exact = np.clip(exact, -(2.0**bits), 2.0**bits)
    start, middle, end = exact[:-1:2], exact[1::2], exact[2::2]
    # Moving each chord halfway toward the curve halves its worst error.
    start_of_line = start + (middle - (start + end) / 2) / 2
    shift = bits - index_bits + _GUARD_BITS
    slope = to_integers((end - start) / length, shift)
    return FixedTable(
        name=node.name,
        source=node.source,
        base=to_integers(start_of_line + 0.5, _GUARD_BITS) << shift - _GUARD_BITS,
        slope=slope,
        shift=shift,
    )
