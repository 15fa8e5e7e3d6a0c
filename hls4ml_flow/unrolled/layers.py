"""A network's Dense layers as adder graphs, as coarse as a given price in score error allows.

Each choice weighs LUTs against the variance that it adds to the gate's relative error: how many
non-zero digits a weight gets, and how many low bits an adder keeps.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.network.gradients import backward
from hls4ml_flow.network.graph import (
    INPUT,
    ZERO,
    Activation,
    Combine,
    Dense,
    Gather,
    Node,
    flatten,
    multiply,
)
from hls4ml_flow.quantize.adders import FixedAdders
from hls4ml_flow.quantize.arithmetic import rails, to_saturated
from hls4ml_flow.quantize.feedback import Feedback, round_with_feedback
from hls4ml_flow.quantize.network import FixedDense, FixedNetwork, FixedNode, FixedRelu
from hls4ml_flow.quantize.points import BinaryPoints
from hls4ml_flow.records import Floats, Ints
from hls4ml_flow.unrolled.graphs import Span, adder_graph, with_constants

_MOST_ROWS = 6000
_DIGIT_PRICE = 8.0
"""A digit takes about as many LUTs as this many adders save by each dropping one more bit."""
_MOST_DIGITS = 12
_JITTER = 0.3
"""Turns each row's gradient a little, so that errors to which a sample is blind are not free."""
_INPUT_DAMPING, _OUTPUT_DAMPING = 1e-5, 0.01
_HEADROOM = 1.75
_MOST_NARROWING = 4
"""Bits. A unit that the search rarely saw fire may do so on another fault."""


class _Layer(NamedTuple):
    """A Dense node and those that it absorbs, in the units of the integer tensors."""

    name: str
    reads: tuple[str, ...]
    rectified: bool
    matrix: Floats
    is_trained: bool
    passed: Floats
    """The rows for an operand that is added as it is."""
    rows: Feedback
    metric: Floats
    wanted: Floats
    shares: Floats
    reach: Ints


class Unroller:
    def __init__(
        self, monitor: Monitor, base: FixedNetwork, inputs: Floats, regimes: Ints
    ) -> None:
        """`base` gives the binary points and all other nodes. No row of `inputs` may saturate."""
        network, self._base = monitor.network, base
        every = network.run(inputs)
        rng = np.random.default_rng(0)
        chosen = rng.permutation(len(inputs))[:_MOST_ROWS]
        tensors = {name: tensor[chosen] for name, tensor in every.items()}
        gradients = _gradients(monitor, tensors, regimes[chosen], rng)
        self._inputs = to_saturated(tensors[INPUT], base.fractions[INPUT], *rails(base.bits))
        integers, points = base.run(self._inputs), BinaryPoints(network)

        self._layers: dict[str, _Layer] = {}
        self._absorbed: set[str] = set()
        for dense, after in _fusions(monitor):
            last = after or dense
            total = after if isinstance(after, Combine) else dense
            fraction = base.fractions[total.name]
            weights = np.ldexp(
                dense.weights, fraction - points.row_fractions(dense, base.fractions)[:, None]
            )
            matrix = expanded(weights, dense.patches, tensors[dense.source].shape[1])
            reads, passed = (dense.source,), matrix[:0]
            if isinstance(after, Combine):
                is_operand, subtracts = after.operand == dense.name, after.operator == "subtract"
                other = after.source if is_operand else after.operand
                matrix = matrix[:, : tensors[after.name].shape[1]]
                passed = np.eye(tensors[other].shape[1], matrix.shape[1])
                matrix = -matrix if subtracts and not is_operand else matrix
                passed = -passed if subtracts and is_operand else passed
                reads += (other,)  # type: ignore[assignment]
            slopes = np.ldexp([found[total.name] for found in gradients], -fraction)
            rows, metric, shares = _metrics(integers[dense.source].astype(float), slopes)
            reach = np.full(len(metric), base.bits - 1)
            if last.name in base.watched:
                peak = np.ldexp(_HEADROOM * np.abs(every[last.name]).max(axis=0), fraction)
                needed = np.frexp(peak)[1]
                reach = np.clip(needed, max(1, needed.max() - _MOST_NARROWING), base.bits - 1)
            self._absorbed.add(dense.name)
            self._layers[last.name] = _Layer(
                last.name,
                reads,
                isinstance(after, Activation),
                matrix,
                dense.exact,
                passed,
                rows,
                metric,
                np.ldexp(tensors[total.name], fraction),
                shares,
                reach,
            )

    def network_at(self, noise: float) -> FixedNetwork:
        base, tensors = self._base, {INPUT: self._inputs}
        spans = {INPUT: [Span(0, base.bits - 1, True)] * base.inputs}
        nodes: list[FixedNode] = []
        for node in base.nodes:
            if layer := self._layers.get(node.name):
                node = _adders(layer, tensors, spans, noise)
            elif node.name in self._absorbed:
                continue
            nodes.append(node)
            tensors[node.name] = base.apply(node, tensors)
            spans[node.name] = _spans(node, spans, tensors[node.name].shape[1], base.bits)
        watched = tuple(name for name in base.watched if name in tensors)
        return base.replace(nodes=tuple(nodes), watched=watched)


def expanded(weights: Floats, patches: Ints | None, inputs: int) -> Floats:
    """The matrix from a Dense node's whole source to all of its results."""
    return flatten(multiply(np.eye(inputs), patches, weights))


def _fusions(monitor: Monitor) -> list[tuple[Dense, Activation | Combine | None]]:
    """Each Dense node with no trained grid, and its only reader if that is a ReLU or a sum."""
    network = monitor.network
    readers: dict[str, list[Node | None]] = defaultdict(list)
    for node in network.nodes:
        for name in node.reads():
            readers[name].append(node)
    for name in (network.residual, network.contributions, *network.terms):
        readers[name].append(None)
    found: list[tuple[Dense, Activation | Combine | None]] = []
    for node in network.nodes:
        if isinstance(node, Dense) and not node.grid and readers[node.name]:
            only, *more = readers[node.name]
            is_relu = isinstance(only, Activation) and only.function == "relu"
            is_sum = isinstance(only, Combine) and only.operator in ("add", "subtract")
            is_free = not more and not any(only is taken for _, taken in found)
            found.append((node, only if is_free and (is_relu or is_sum) else None))  # type: ignore[arg-type]
    return found


def _gradients(
    monitor: Monitor, tensors: Mapping[str, Floats], regimes: Ints, rng: np.random.Generator
) -> list[dict[str, Floats]]:
    """Of the gate's relative error: in the score, and in the reconstruction error."""
    network, found = monitor.network, []
    score, error = network.scores(tensors)
    for terms, floor in {
        (network.residual,): np.maximum(error, monitor.typical_reconstruction_error[regimes]),
        network.terms: np.maximum(score, monitor.typical_score[regimes]),
    }.items():
        floor = np.maximum(floor, 1e-100)[:, None]
        spread = np.sqrt(floor / network.scale / sum(tensors[name].shape[1] for name in terms))
        seeds = {name: np.zeros_like(tensor) for name, tensor in tensors.items()}
        for name in terms:
            turned = tensors[name] + _JITTER * spread * rng.normal(size=tensors[name].shape)
            seeds[name] += 2 * network.scale * turned / floor
        found.append(backward(network.nodes, tensors, seeds))
    return found


def _metrics(inputs: Floats, slopes: Floats) -> tuple[Feedback, Floats, Floats]:
    """What errors in a layer's rows of weights and in its outputs cost, and each row's share in
    each output's cost. `slopes` has a table of gradients for each kind of error.
    """
    squares = (slopes**2).sum(axis=0)
    squares += _OUTPUT_DAMPING**2 * squares.mean(axis=1, keepdims=True) + 1e-100
    weight = squares.sum(axis=1) / squares.sum()
    centred = inputs - weight @ inputs  # The constant makes up for the mean.
    rows = centred.T * weight @ centred
    rows += np.diag(_INPUT_DAMPING * (rows.diagonal() + rows.diagonal().mean()) + 1)
    metric = np.einsum("kri,krj->ij", slopes, slopes, optimize=True) / len(inputs)
    metric += np.diag(_OUTPUT_DAMPING * (metric.diagonal() + metric.diagonal().mean()) + 1e-100)
    return Feedback.of(rows), metric, squares / squares.sum(axis=0)


def few_digits(wanted: Floats, prices: Floats, digit_price: float) -> Floats:
    """Sums of signed powers of two, each taken only if the error that it removes is worth it."""
    rest = wanted.copy()
    for _ in range(_MOST_DIGITS):
        digit = np.ldexp(np.sign(rest), np.frexp(rest / 1.5)[1])
        is_worthwhile = prices * digit * (2 * rest - digit) > digit_price
        if not is_worthwhile.any():
            break
        rest -= digit * is_worthwhile
    return (wanted - rest).astype(np.float32).astype(np.float64)


def _adders(
    layer: _Layer, tensors: Mapping[str, Ints], spans: Mapping[str, list[Span]], noise: float
) -> FixedAdders:
    matrix = layer.matrix
    if not layer.is_trained:
        snap = partial(few_digits, digit_price=_DIGIT_PRICE * noise)
        matrix = round_with_feedback(matrix, layer.rows, Feedback.of(layer.metric), snap)
    met = [span for name in layer.reads for span in spans[name]]
    graph = adder_graph(np.vstack([matrix, layer.passed]), met, layer.metric, noise)
    inputs = np.hstack([tensors[name] for name in layer.reads])
    return FixedAdders(
        name=layer.name,
        source=layer.reads[0],
        others=layer.reads[1:],
        graph=with_constants(graph, inputs, layer.wanted, layer.shares),
        rectified=layer.rectified,
        reach=layer.reach,
    )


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
