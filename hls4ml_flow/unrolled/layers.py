"""A network's Dense layers as adder graphs, as coarse as a given price in score error allows.

Each choice weighs LUTs against the variance that it adds to the gate's relative error: how many
non-zero digits a weight gets, and how many low bits an adder keeps.
"""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from hls4ml_flow.network.graph import (
    INPUT,
    ZERO,
    Activation,
    Combine,
    Dense,
    Gather,
    Network,
    Node,
    flatten,
    multiply,
)
from hls4ml_flow.quantize.adders import FixedAdders
from hls4ml_flow.quantize.arithmetic import rails, to_saturated
from hls4ml_flow.quantize.channels import PINNED, Channels
from hls4ml_flow.quantize.feedback import round_with_feedback
from hls4ml_flow.quantize.network import FixedDense, FixedNetwork, FixedNode, FixedRelu
from hls4ml_flow.quantize.points import BinaryPoints
from hls4ml_flow.quantize.sensitivity import Calibration, Metric, error_gradients, metrics
from hls4ml_flow.records import Floats, Ints
from hls4ml_flow.unrolled.graphs import Span, adder_graph, with_constants

_DIGIT_PRICE = 4.0
"""A digit takes about as many LUTs as this many adders save by each dropping one more bit."""
_MOST_DIGITS = 12
_DAMPING = 0.1
_HEADROOM = 1.15
"""Beyond the search's own, since a single channel shows less of its range than a tensor does."""
_IDLE_REACH = 0.25
"""A unit that seldom fired gets this share of its reach below zero."""
_MOST_NARROWING = 4


class _Layer(NamedTuple):
    """A Dense node and the reader that it absorbs."""

    dense: Dense
    last: Node
    total: str
    """The tensor that holds the sums."""
    reads: tuple[str, ...]
    signs: tuple[int, ...]
    """With which the Dense node, and any operand, enter the sums."""


class Unroller:
    def __init__(
        self,
        network: Network,
        base: FixedNetwork,
        extents: Mapping[str, Floats],
        calibration: Calibration,
        rng: np.random.Generator,
    ) -> None:
        """`base` gives the binary points, and all nodes but the adder graphs."""
        self._peaks = {name: _peaks(network, extents, name) for name in base.watched}
        network, gains = _filling_their_bits(network, self._peaks)
        self._base, self._points = base.replace(gains=gains), BinaryPoints(network)
        self._layers = {layer.last.name: layer for layer in _layers(network)}
        self._floats = network.run(calibration.inputs)
        self._gradients = error_gradients(network, self._floats, calibration.floors, rng)
        names = [layer.dense.name for layer in self._layers.values()]
        self._metrics = metrics(network, self._floats, self._gradients, names)

    def network_at(self, noise: float) -> FixedNetwork:
        """Each adder may add about `noise` to the variance of the gate's error."""
        base, absorbed = self._base, {layer.dense.name for layer in self._layers.values()}
        inputs = to_saturated(self._floats[INPUT], base.fractions[INPUT], *rails(base.bits))
        tensors, spans = {INPUT: inputs}, {INPUT: [Span(0, base.bits - 1, True)] * base.inputs}
        nodes: list[FixedNode] = []
        for node in base.nodes:
            if layer := self._layers.get(node.name):
                node = self._adders(layer, tensors, spans, noise)
            elif node.name in absorbed:
                continue
            nodes.append(node)
            tensors[node.name] = base.apply(node, tensors)
            spans[node.name] = _spans(node, spans, tensors[node.name].shape[1], base.bits)
        watched = tuple(name for name in base.watched if name in tensors)
        return base.replace(nodes=tuple(nodes), watched=watched)

    def _adders(
        self,
        layer: _Layer,
        tensors: Mapping[str, Ints],
        spans: Mapping[str, list[Span]],
        noise: float,
    ) -> FixedAdders:
        dense, fractions = layer.dense, self._base.fractions
        fraction, wanted = fractions[layer.total], self._floats[layer.total]
        weights = dense.weights
        if not dense.exact:
            weights = _with_few_digits(weights, self._metrics[dense.name], _DIGIT_PRICE * noise)
        weights = np.ldexp(
            weights, fraction - self._points.row_fractions(dense, fractions)[:, None]
        )
        sizes = [len(spans[name]) for name in layer.reads]
        parts = [expanded(weights, dense.patches, sizes[0]), *map(np.eye, sizes[1:])]
        size = wanted.shape[1]
        matrix = np.vstack([s * part[:, :size] for s, part in zip(layer.signs, parts, strict=True)])

        slopes = np.ldexp(self._gradients.get(layer.total, np.zeros_like(wanted)), -fraction)
        metric = slopes.T @ slopes / len(slopes)
        metric += np.diag(_DAMPING * (metric.diagonal() + metric.diagonal().mean()))
        squares = slopes**2 + _DAMPING * np.mean(slopes**2) + np.finfo(float).tiny
        graph = adder_graph(matrix, [s for name in layer.reads for s in spans[name]], metric, noise)
        inputs = np.hstack([tensors[name] for name in layer.reads])
        return FixedAdders(
            name=layer.last.name,
            source=layer.reads[0],
            others=layer.reads[1:],
            graph=with_constants(graph, inputs, np.ldexp(wanted, fraction), squares),
            rectified=isinstance(layer.last, Activation),
            reach=self._reach(layer.last.name, size),
        )

    def _reach(self, name: str, size: int) -> Ints:
        base = self._base
        if name not in base.watched:
            return np.full(size, base.bits - 1)
        peaks = np.ldexp(self._peaks[name] * base.gains.get(name, 1), base.fractions[name])
        needed = np.frexp(peaks)[1]
        return np.clip(needed, max(1, needed.max() - _MOST_NARROWING), base.bits - 1)


def expanded(weights: Floats, patches: Ints | None, inputs: int) -> Floats:
    """The matrix from a Dense node's whole source to all of its results."""
    return flatten(multiply(np.eye(inputs), patches, weights))


def _is_relu(node: Node | None) -> bool:
    return isinstance(node, Activation) and node.function == "relu"


def _peaks(network: Network, extents: Mapping[str, Floats], name: str) -> Floats:
    peaks = np.abs(extents[name]).max(axis=0)
    for node in network.nodes:
        if node.name == name and _is_relu(node):
            peaks = np.maximum(peaks, -_IDLE_REACH * extents[node.source][0])
    return np.asarray(_HEADROOM * peaks)


def _filling_their_bits(
    network: Network, peaks: Mapping[str, Floats]
) -> tuple[Network, dict[str, Floats]]:
    """With each free channel scaled down to just below a power of two, and each tensor's gains."""
    free = [n.name for n in network.nodes if isinstance(n, Dense) and not (n.exact or n.grid)]
    channels = Channels(network, free)
    highest = np.zeros(channels.count)
    for name, found in peaks.items():
        np.maximum.at(highest, channels.elements[name], found)
    highest[PINNED] = 0
    gains = np.divide(0.499, np.frexp(highest)[0], out=np.ones_like(highest), where=highest > 0)
    scaled = {name: gains[found] for name, found in channels.elements.items() if found.any()}
    return channels.scaled(gains), scaled


def _layers(network: Network) -> list[_Layer]:
    """Each Dense node with no trained grid, with its only reader if that is a ReLU or a sum."""
    uses = Counter([network.residual, network.contributions, *network.terms])
    uses.update(name for node in network.nodes for name in node.reads())
    found: dict[str, _Layer] = {}
    for node in network.nodes:
        plain = [found.get(name) for name in node.reads() if uses[name] == 1]
        dense = next((each.dense for each in plain if each and each.dense is each.last), None)
        if isinstance(node, Dense) and not node.grid:
            found[node.name] = _Layer(node, node, node.name, (node.source,), (1,))
        elif dense and _is_relu(node):
            found[node.name] = found.pop(dense.name)._replace(last=node)
        elif dense and isinstance(node, Combine) and node.operator in ("add", "subtract"):
            del found[dense.name]
            signs = {node.operand: 1, node.source: -1 if node.operator == "subtract" else 1}
            own = signs.pop(dense.name)
            reads = dense.source, *signs
            found[node.name] = _Layer(dense, node, node.name, reads, (own, *signs.values()))
    return list(found.values())


def few_digits(wanted: Floats, prices: Floats, digit_price: float) -> Floats:
    """Sums of signed powers of two, each taken only if the error that it removes is worth it."""
    rest = wanted.copy()
    for _ in range(_MOST_DIGITS):
        digit = np.ldexp(np.sign(rest), np.frexp(rest / 1.5)[1])
        is_worthwhile = prices * digit * (2 * rest - digit) > digit_price
        if not is_worthwhile.any():
            break
        rest -= digit * is_worthwhile
    return (wanted - rest).astype(np.float32).astype(np.float64)  # As the solver takes them.


def _with_few_digits(weights: Floats, metric: Metric, digit_price: float) -> Floats:
    rounded, snap = np.empty_like(weights), partial(few_digits, digit_price=digit_price)
    for rows, down in metric.rows.feedbacks(np.ones(len(weights))):
        for columns, across in metric.columns.feedbacks(np.ones(weights.shape[1])):
            rounded[rows, columns] = round_with_feedback(weights[rows, columns], down, across, snap)
    return rounded


def _spans(node: FixedNode, spans: Mapping[str, list[Span]], size: int, bits: int) -> list[Span]:
    """What a node's results can be in a row that is not saturated."""
    if isinstance(node, FixedAdders):
        ends = zip(node.graph.outputs[:, 3].tolist(), node.reach.tolist(), strict=True)
        return [Span(min(max(shift, 0), r), r, not node.rectified) for shift, r in ends]
    if isinstance(node, FixedRelu):
        return [span._replace(signed=False) for span in spans[node.source]]
    if isinstance(node, Gather):
        parts = [span for name in node.reads() for span in spans[name]]
        return [Span(0, 0, False) if at == ZERO else parts[at] for at in node.positions.ravel()]
    if isinstance(node, FixedDense) and (grid := node.grid) and node.grid_shift <= 0:
        reach = grid.bits - grid.signed - node.grid_shift
        if reach < bits:
            return [Span(-node.grid_shift, reach, grid.signed)] * size
    return [Span(0, bits - 1, True)] * size
