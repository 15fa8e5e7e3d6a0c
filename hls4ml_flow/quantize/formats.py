"""A float network turned into integers, at given widths and for given ranges."""

from collections.abc import Callable, Mapping

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.network.graph import (
    INPUT,
    Activation,
    Combine,
    Dense,
    Gather,
    Loop,
    Network,
    Node,
    every_node,
)
from hls4ml_flow.quantize.arithmetic import (
    fraction_for,
    rails,
    signed_bits,
    to_integers,
    to_saturated,
)
from hls4ml_flow.quantize.network import (
    SCORE_BITS,
    FixedCombine,
    FixedDense,
    FixedLoop,
    FixedNetwork,
    FixedNode,
    FixedRelu,
    FixedTable,
)
from hls4ml_flow.quantize.points import SMALLEST_PEAK, BinaryPoints, Ranges
from hls4ml_flow.records import Floats, Ints, Record

_GUARD_BITS = 2
_WIDEST_EXACT = 32
_MOST_INDEX_BITS = 12


class Precision(Record):
    """The engine has one array of multipliers, so each width holds for every layer."""

    value_bits: int
    weight_bits: int
    table_bits: int
    """Each table has segments enough to be right to this many bits of its result's range."""
    fitted: bool = False
    """Whether weights are fitted to rows and faults, or else each rounded to nearest."""
    dropped_bits: tuple[tuple[int, ...], ...] = ()
    """Of `weight_bits`, the low ones that each group of channels of each fitted layer lacks."""

    @property
    def most_dropped(self) -> int:
        return max(map(max, self.dropped_bits), default=0)

    @property
    def weight_widths(self) -> str:
        narrowest = f"{self.weight_bits - self.most_dropped} to " if self.most_dropped else ""
        return f"{narrowest}{self.weight_bits}"


Rounder = Callable[[dict[str, Ints]], Network]
"""Given the fraction bits of each row of each layer's weights, the network with rounded weights."""


def quantize_network(
    network: Network,
    points: BinaryPoints,
    ranges: Ranges,
    precision: Precision,
    highest_score: float,
    finest_input: int | None = None,
    like: FixedNetwork | None = None,
    rounder: Rounder | None = None,
) -> FixedNetwork:
    """With `like`, the input and the score keep the binary points that its hardware fixes."""
    bits = precision.value_bits
    fractions = points.fractions(
        ranges, bits, finest_input, like.fractions[INPUT] if like else None
    )
    square_lsb = network.scale * 4.0 ** -fractions[network.residual]
    score_shift = max(0, int(np.frexp(highest_score / square_lsb)[1]) - SCORE_BITS)
    score_shift = like.score_shift if like else score_shift
    layers = [node for node, _ in every_node(network.nodes) if isinstance(node, Dense)]
    own = {node.name: _weight_fraction(node, points, fractions, precision) for node in layers}
    if rounder:
        network = rounder({n.name: own[n.name] + _lifts(n, points, fractions) for n in layers})
    return FixedNetwork(
        inputs=network.inputs,
        bits=bits,
        nodes=tuple(_quantize_node(n, points, fractions, own, precision) for n in network.nodes),
        fractions=fractions,
        watched=points.watched(fractions, bits),
        residual=network.residual,
        terms=network.terms,
        contributions=network.contributions,
        score_shift=score_shift,
        score_lsb=square_lsb * 2.0**score_shift,
    )


def _quantize_node(
    node: Node,
    points: BinaryPoints,
    fractions: Mapping[str, int],
    weight_fractions: Mapping[str, int],
    precision: Precision,
) -> FixedNode:
    source, result = fractions[node.source], fractions[node.name]
    if isinstance(node, Gather):
        return node
    if isinstance(node, Loop):
        cell = tuple(
            _quantize_node(inner, points, fractions, weight_fractions, precision)
            for inner in node.cell
        )
        return FixedLoop(**{**dict(node), "cell": cell})
    if isinstance(node, Dense):
        fraction = weight_fractions[node.name]
        limits = rails(_WIDEST_EXACT if node.exact else precision.weight_bits)
        rows = fraction + _lifts(node, points, fractions)[:, None]
        return _fixed_dense(
            node, to_saturated(node.weights, rows, *limits), fraction, source, result
        )
    if isinstance(node, Combine):
        shift = source + fractions[node.operand] - result if node.operator == "multiply" else 0
        return FixedCombine(**dict(node), shift=shift)
    if node.function == "relu":
        return FixedRelu(name=node.name, source=node.source)
    return _fit_table(node, source, result, precision)


def _lifts(node: Dense, points: BinaryPoints, fractions: Mapping[str, int]) -> Ints:
    """The further fraction bits of each row of weights, where the source mixes binary points."""
    return fractions[node.source] - points.row_fractions(node, fractions)


def _weight_fraction(
    node: Dense, points: BinaryPoints, fractions: Mapping[str, int], precision: Precision
) -> int:
    source = fractions[node.source]
    weights = np.ldexp(node.weights, _lifts(node, points, fractions)[:, None])
    if node.exact:
        fraction = _exact_fraction(weights)
        if fraction is None or signed_bits(to_integers(weights, fraction)) > _WIDEST_EXACT:
            raise FlowError(
                f"The trained weights of layer {node.name} span more than {_WIDEST_EXACT} bits, "
                "so they cannot be kept exactly. Train it with narrower quantizers."
            )
        return max(fraction, (_exact_fraction(node.bias) or 0) - source)
    target = node.grid.fraction if node.grid else fractions[node.name]
    widest = fraction_for(max(float(np.abs(weights).max()), SMALLEST_PEAK), precision.weight_bits)
    # Weights finer than this could not move the result by half a step.
    useful = target - source + precision.value_bits + len(weights).bit_length()
    return min(widest, useful + precision.most_dropped + precision.weight_bits * bool(node.grid))


def _fixed_dense(node: Dense, weights: Ints, fraction: int, source: int, result: int) -> FixedDense:
    target = node.grid.fraction if node.grid else result
    # A sum never has fewer fraction bits than its result: coarser weights are padded instead.
    padding = max(0, target - source - fraction)
    fraction += padding
    shift = source + fraction - target
    # The smallest error in a bias can move a sum across a step of the grid.
    dropped = 0 if node.grid or node.exact else max(0, shift - _GUARD_BITS)
    bias = to_saturated(node.bias, source + fraction - dropped, *rails(min(53, 60 - dropped)))
    return FixedDense(
        name=node.name,
        source=node.source,
        weights=weights << padding,
        bias=bias << dropped,
        patches=node.patches,
        shift=shift,
        grid=node.grid,
        grid_shift=target - result,
    )


def _exact_fraction(values: Floats) -> int | None:
    """The fewest fraction bits that hold all the values, if a word of usual width does."""
    finest = fraction_for(max(float(np.abs(values).max()), SMALLEST_PEAK), 53)
    scaled = np.ldexp(values, finest)
    if (scaled % 1).any() or not scaled.any():
        return None if scaled.any() else 0
    combined = int(np.bitwise_or.reduce(scaled.astype(np.int64), axis=None))
    return finest - (combined & -combined).bit_length() + 1


def _fit_table(node: Activation, source: int, result: int, precision: Precision) -> FixedTable:
    bits = precision.value_bits
    most = 1 if node.function == "leaky_relu" else min(_MOST_INDEX_BITS, bits - 1)
    points = np.linspace(-(2.0 ** (bits - 1)), 2.0 ** (bits - 1), 2 ** (most + 1) + 1)
    with np.errstate(over="ignore"):
        exact = np.ldexp(node.evaluate(np.ldexp(points, -source)), result)
    if most > 1:  # Far past the rail, only the sign matters.
        exact = np.clip(exact, -(2.0**bits), 2.0**bits)
    for index_bits in range(1, most + 1):
        stride = 2 ** (most + 1 - index_bits)
        knots = exact[::stride]
        above = (exact - np.interp(points, points[::stride], knots))[:-1].reshape(-1, stride)
        if np.ptp(above, axis=1).max() / 2 <= 2.0 ** (bits - precision.table_bits):
            break
    # Moving each chord to the middle of its errors halves the worst of them.
    start = knots[:-1] + (above.max(axis=1) + above.min(axis=1)) / 2
    shift = bits - index_bits + _GUARD_BITS
    return FixedTable(
        name=node.name,
        source=node.source,
        base=to_integers(start + 0.5, _GUARD_BITS) << shift - _GUARD_BITS,
        slope=to_integers(np.diff(knots), _GUARD_BITS),
        shift=shift,
    )
