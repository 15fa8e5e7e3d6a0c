"""The integer reference for the network. It defines the arithmetic that HLS and RTL must match.

Every tensor is `bits` wide. Each node computes exactly, rounds once, and saturates.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hls4ml_flow.monitor.monitor import Inputs
from hls4ml_flow.monitor.readings import TOP_FEATURES, blocks
from hls4ml_flow.network.graph import (
    INPUT,
    Combine,
    Gather,
    Grid,
    Loop,
    Step,
    Tensors,
    every_node,
    flatten,
    multiply,
    run_nodes,
)
from hls4ml_flow.quantize.adders import FixedAdders
from hls4ml_flow.quantize.arithmetic import rails, shift_rounding, to_saturated
from hls4ml_flow.records import Floats, Ints, Record

SCORE_BITS = 32
FULL_SCALE = 2**SCORE_BITS - 1
_EXACT_IN_FLOATS = 2**53


class FixedDense(Step):
    kind: Literal["dense"] = "dense"
    weights: Ints
    bias: Ints
    """At the binary point of the products."""
    patches: Ints | None
    shift: int
    grid: Grid | None
    grid_shift: int
    """With a grid, `shift` brings the sum onto it, and this then moves it to the result's point."""
    keeps_zeros: bool = False
    """Its zeros come from rounding. They are stored, so that a retrained layer fits its place."""

    @cached_property
    def _gain(self) -> int:
        return int(np.abs(self.weights).sum(axis=0).max())

    def bound(self, bits: int) -> int:
        """No partial sum can be larger than this in magnitude."""
        return (self._gain << bits - 1) + int(np.abs(self.bias).max())

    def apply(self, tensors: Mapping[str, Ints], bits: int) -> Ints:
        # Floating point is exact this far, and BLAS is much faster.
        kind = np.float64 if self.bound(bits) < _EXACT_IN_FLOATS else np.int64
        products = multiply(
            tensors[self.source].astype(kind), self.patches, self.weights.astype(kind)
        )
        total = flatten(products.astype(np.int64) + self.bias)
        if not self.grid:
            return shift_rounding(total, self.shift)
        steps = shift_rounding(total, self.shift, self.grid.rounding)
        return shift_rounding(np.clip(steps, self.grid.low, self.grid.high), self.grid_shift)


class FixedRelu(Step):
    kind: Literal["relu"] = "relu"

    def apply(self, tensors: Mapping[str, Ints], bits: int) -> Ints:
        return np.maximum(tensors[self.source], 0)


class FixedTable(Step):
    """Straight segments of equal length over the source's whole range."""

    kind: Literal["table"] = "table"
    base: Ints
    """The value at each segment's start, times `2**shift`, with the rounding half added."""
    slope: Ints
    shift: int

    def offset_bits(self, bits: int) -> int:
        return bits - (len(self.base).bit_length() - 1)

    def apply(self, tensors: Mapping[str, Ints], bits: int) -> Ints:
        source, offset_bits = tensors[self.source], self.offset_bits(bits)
        segment = (source >> offset_bits) + len(self.base) // 2
        offset = source & (1 << offset_bits) - 1
        return (self.base[segment] + self.slope[segment] * offset) >> self.shift


class FixedCombine(Combine):
    shift: int


class FixedLoop(Loop):
    cell: tuple["FixedNode", ...]  # type: ignore[assignment]


# A Gather moves raw bits. Where its sources' binary points differ, its readers' weights make up.
FixedNode = Annotated[
    FixedDense | FixedRelu | FixedTable | FixedCombine | Gather | FixedLoop | FixedAdders,
    Field(discriminator="kind"),
]
FixedLoop.model_rebuild()


class FixedNetwork(Record):
    inputs: int
    bits: int
    nodes: tuple[FixedNode, ...]
    fractions: dict[str, int]
    watched: tuple[str, ...]
    """A value at a rail in one of these tensors saturates the row."""
    residual: str
    terms: tuple[str, ...]
    contributions: str
    score_shift: int
    score_lsb: float
    """The float score that one count of the hardware's score stands for."""
    gains: dict[str, Floats] = Field(default_factory=dict)
    """For tensors that are scaled: each element of the float model's is multiplied by this."""
    orders: dict[str, Ints] = Field(default_factory=dict)
    """For tensors that are reordered: each element's place in the float model's."""

    def as_float(self, name: str, values: Ints) -> Floats:
        """A tensor in the float model's units and order."""
        placed = values[:, self.orders[name].argsort()] if name in self.orders else values
        return np.asarray(np.ldexp(placed, -self.fractions[name]) / self.gains.get(name, 1))

    @property
    def input_gain(self) -> float:
        return float(self.gains[INPUT][0]) if INPUT in self.gains else 1.0

    def input_words(self, inputs: Floats) -> Ints:
        """What the front end would make of the float model's inputs."""
        return to_saturated(inputs * self.input_gain, self.fractions[INPUT], *rails(self.bits))

    def run(self, inputs: Ints) -> dict[str, Ints]:
        return run_nodes(self.nodes, {INPUT: inputs}, self.apply)

    def apply(self, node: FixedNode, tensors: Tensors) -> Ints:
        assert not isinstance(node, FixedLoop)
        if isinstance(node, Gather):
            return node.apply(tensors)
        if isinstance(node, FixedCombine):
            result = shift_rounding(node.apply(tensors), node.shift)
        else:
            result = node.apply(tensors, self.bits)
        return np.clip(result, *rails(self.bits), out=result)

    def sizes(self) -> dict[str, int]:
        empty = np.zeros((0, self.inputs), np.int64)
        return {name: tensor.shape[1] for name, tensor in self.run(empty).items()}

    def score(self, inputs: Inputs) -> tuple[Ints, Ints, Ints]:
        """Scores, reconstruction errors and top features. A saturated row scores `FULL_SCALE`."""
        scores = np.empty((2, len(inputs)), np.int64)
        top = np.empty((len(inputs), TOP_FEATURES), np.int64)
        apply = self._in_floats
        for block in blocks(len(inputs), apply.widest):
            tensors = run_nodes(self.nodes, {INPUT: inputs[block].astype(float, order="F")}, apply)
            scores[:, block] = self._scores(tensors)
            top[block] = _top_features(tensors[self.contributions], self.bits)
        return scores[0], scores[1], top

    @cached_property
    def _in_floats(self) -> "_InFloats":
        return _InFloats(self)

    def _scores(self, tensors: Mapping[str, Floats]) -> Ints:
        sums = {name: self._squares(tensors[name]) for name in {self.residual, *self.terms}}
        total = sum(sums[name] for name in self.terms)
        scores = np.array([total, sums[self.residual]]) >> self.score_shift
        saturated = (scores >= FULL_SCALE).any(axis=0)
        low, high = rails(self.bits)
        for tensor in (tensors[name] for name in (INPUT, *self.watched)):
            if tensor.min() == low or tensor.max() == high:
                saturated |= ((tensor == low) | (tensor == high)).any(axis=1)
        scores[:, saturated] = FULL_SCALE
        return scores

    def _squares(self, values: Floats) -> Ints:
        is_exact = values.shape[1] * 4 ** (self.bits - 1) < _EXACT_IN_FLOATS
        held = values if is_exact else values.astype(np.int64)
        return np.asarray(np.einsum("ij,ij->i", held, held), np.int64)


def _top_features(contributions: Floats, bits: int) -> Ints:
    """As `top_features`. With its position in its low bits, a magnitude needs no slow `argmax`."""
    count = contributions.shape[1]
    span = 1 << count.bit_length()
    keys: NDArray[Any] = np.abs(contributions).astype("i4" if span << bits <= 2**31 else "i8")
    keys *= span
    keys += np.arange(span - 1, span - 1 - count, -1, dtype=keys.dtype)
    # Subtracting the largest wraps the others round, so the next largest then comes out on top.
    keys, taken = keys.view(f"u{keys.itemsize}"), np.zeros(len(keys), np.int64)
    top = np.full((TOP_FEATURES, len(keys)), -1)
    for places in top[:count]:
        largest = keys.max(axis=1)
        keys -= largest[:, None]
        taken += largest.astype(np.int64)
        places[:] = ~taken & span - 1
    return top.T


class _InFloats:
    """`FixedNetwork.apply` on integers that are held as doubles, which spares BLAS the conversions.

    Each column of a tensor is contiguous, so that NumPy's inner loops run along the rows.
    """

    def __init__(self, network: FixedNetwork) -> None:
        self._network, self._rails = network, rails(network.bits)
        self.widest = max(network.sizes().values())
        self._layers = {
            node.name: (
                np.ldexp(node.weights.T, -node.shift),
                np.ldexp(node.bias[:, None], -node.shift) + 0.5,
            )
            for node, _ in every_node(network.nodes)
            if isinstance(node, FixedDense)
            and not node.grid
            and node.bound(network.bits) + (1 << node.shift) < _EXACT_IN_FLOATS
        }
        needed = {network.residual, network.contributions, *network.terms, *network.watched}
        needed.update(*(n.reads() for n in network.nodes if not isinstance(n, FixedRelu)))
        # What only a ReLU reads is rectified as it is clipped.
        self._rectified = {n.name for n in network.nodes if n.name in self._layers} - needed

    def __call__(self, node: FixedNode, tensors: Tensors) -> Floats:
        source, (low, high) = tensors[node.source], self._rails
        if isinstance(node, FixedRelu):
            return source if node.source in self._rectified else np.clip(source, 0, high)
        if isinstance(node, Gather):
            return node.apply(tensors)
        if isinstance(node, FixedCombine):
            result = node.apply(tensors)
            if node.shift:
                result = np.floor(result * 2.0**-node.shift + 0.5)
        elif isinstance(node, FixedDense) and node.name in self._layers:
            weights, bias = self._layers[node.name]
            if node.patches is None:
                result = weights @ source.T
                result += bias
                result = result.T
            else:
                result = flatten(multiply(source, node.patches, weights.T) + bias.T)
            np.floor(result, out=result)
        else:
            integers = {name: tensors[name].astype(np.int64) for name in node.reads()}
            return self._network.apply(node, integers).astype(float)
        return np.clip(result, 0 if node.name in self._rectified else low, high, out=result)
