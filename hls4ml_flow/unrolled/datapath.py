"""The integer reference as a netlist: the front end, the network, the score and the ranking.

Where the reference goes to a rail and saturates the row, the netlist only raises a flag.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from hls4ml_flow.monitor.readings import TOP_FEATURES
from hls4ml_flow.monitor.regimes import CONDITION_BITS
from hls4ml_flow.network.graph import INPUT, ZERO, Gather, Rounding
from hls4ml_flow.quantize.adders import AdderGraph, FixedAdders
from hls4ml_flow.quantize.arithmetic import rails
from hls4ml_flow.quantize.front import FixedFront
from hls4ml_flow.quantize.network import (
    FULL_SCALE,
    SCORE_BITS,
    FixedCombine,
    FixedDense,
    FixedNetwork,
    FixedNode,
    FixedRelu,
    FixedTable,
)
from hls4ml_flow.unrolled.graphs import Span, adder_graph
from hls4ml_flow.unrolled.layers import expanded
from hls4ml_flow.unrolled.netlist import Netlist
from hls4ml_flow.unrolled.values import Value, constant

Tensors = dict[str, list[Value]]
_ZERO, _ONE = constant(0), constant(1)


class Datapath:
    def __init__(self, netlist: Netlist, bits: int) -> None:
        self._net, self._bits = netlist, bits
        self.flags: list[Value] = []
        """Any of them saturates the row."""

    def regime(self, front: FixedFront, conditions: Sequence[Value]) -> tuple[Value, Value]:
        """The first regime whose box holds the row, and whether there is none."""
        net = self._net
        narrow = [word.within(*rails(CONDITION_BITS)) for word in conditions]
        is_far = [net.exceeds(word, CONDITION_BITS - 1) for word in conditions]
        misses = []
        for lows, highs in zip(*(edges.tolist() for edges in front.boxes()), strict=True):
            below = [net.greater(constant(e), v) for e, v in zip(lows, narrow, strict=True)]
            above = [net.greater(v, constant(e - 1)) for e, v in zip(highs, narrow, strict=True)]
            misses.append(net.any(below + above))

        def first(start: int, stop: int) -> tuple[Value, Value]:
            if stop - start == 1:
                return constant(start), misses[start]
            middle = (start + stop) // 2
            (early, is_missed), (late, is_lost) = first(start, middle), first(middle, stop)
            return net.choose(is_missed, late, early), net.choose(is_missed, is_lost, _ZERO)

        regime, is_missed = first(0, len(misses))
        return regime, net.any([is_missed, *is_far])

    def conditioned(
        self, front: FixedFront, regime: Value, conditions: Sequence[Value], words: Sequence[Value]
    ) -> list[Value]:
        net, values = self._net, []
        narrow = [word.within(*rails(CONDITION_BITS)) for word in conditions]
        for at in range(front.gain.shape[1]):
            mean, gain = (net.look_up(regime, t[:, at].tolist()) for t in (-front.mean, front.gain))
            difference = net.add(words[at] if at < len(words) else _ZERO, mean)
            if front.slope is not None:
                slopes = [net.look_up(regime, column) for column in front.slope[..., at].T.tolist()]
                trend = net.total(list(map(net.multiply, narrow, slopes)))
                difference = net.add(difference, trend.shifted(-front.slope_shift), subtract=True)
            # A difference beyond this takes the product to the limit, whatever the regime.
            reach = (((front.limit + 1) << front.shift) // gain.low + 1).bit_length()
            product = net.multiply(self._wrapped(difference, reach), gain)
            values.append(self._settled(self._rounded(product, front.shift), is_watched=True))
        return values

    def network(self, network: FixedNetwork, inputs: list[Value]) -> Tensors:
        tensors = {INPUT: inputs}
        for node in network.nodes:
            is_watched = node.name in network.watched
            if isinstance(node, Gather):
                joined = [value for name in node.reads() for value in tensors[name]]
                results = [_ZERO if at == ZERO else joined[at] for at in node.positions.ravel()]
            elif isinstance(node, FixedAdders):
                sums = self._graph(node.graph, [v for name in node.reads() for v in tensors[name]])
                results = [
                    self._settled(total, is_watched, reach, node.rectified)
                    for total, reach in zip(sums, node.reach.tolist(), strict=True)
                ]
            else:
                is_relu = isinstance(node, FixedRelu)
                results = [
                    self._settled(v, is_watched, None, is_relu) for v in self._exact(node, tensors)
                ]
            tensors[node.name] = results
        return tensors

    def scores(self, network: FixedNetwork, tensors: Tensors) -> list[Value]:
        """The score and the reconstruction error."""
        net = self._net

        @cache
        def squares(name: str) -> Value:
            return net.total([net.multiply(value, value) for value in tensors[name]])

        sums = net.total([squares(name) for name in network.terms]), squares(network.residual)
        scores = [self._wrapped(total.shifted(-network.score_shift), SCORE_BITS) for total in sums]
        self.flags += [net.equals(score, FULL_SCALE) for score in scores]
        return scores

    def ranking(self, values: Sequence[Value]) -> list[Value]:
        """The positions of the largest magnitudes. The lower position wins a tie."""
        net = self._net
        if len(values) == 1:
            return [_ZERO]
        size = (len(values) - 1).bit_length()

        def best(start: int, stop: int) -> list[Value]:
            if stop - start == 1:
                value = values[start]
                negated = net.add(_ZERO, value, subtract=True)
                magnitude = net.choose(net.sign(value), negated, value)
                magnitude = magnitude.within(0, max(-value.low, value.high))
                return [net.joined(magnitude, constant(start), size)]
            early, late = best(start, (start + stop) // 2), best((start + stop) // 2, stop)

            def merged(place: int, i: int = 0, j: int = 0) -> Value:
                """The entry at this place, once `i` early and `j` late ones are taken."""
                if i == len(early) or j == len(late):
                    return [*early[i:], *late[j:]][place]
                is_late = net.greater(late[j].shifted(-size), early[i].shifted(-size))
                if not place:
                    return net.choose(is_late, late[j], early[i])
                return net.choose(is_late, merged(place - 1, i, j + 1), merged(place - 1, i + 1, j))

            return [merged(place) for place in range(min(TOP_FEATURES, stop - start))]

        return [net.low_bits(key, size) for key in best(0, len(values))]

    def _exact(self, node: FixedNode, tensors: Tensors) -> list[Value]:
        """A node's results, before they are held within the rails."""
        net, source = self._net, tensors[node.source]
        if isinstance(node, FixedDense):
            return self._dense(node, source)
        if isinstance(node, FixedTable):
            return [self._interpolated(node, value) for value in source]
        if isinstance(node, FixedCombine):
            pairs = list(zip(tensors[node.operand], source, strict=False))
            if node.operator == "multiply":
                return [self._rounded(net.multiply(a, b), node.shift) for a, b in pairs]
            if node.operator == "maximum":
                return [net.choose(net.greater(a, b), a, b) for a, b in pairs]
            return [net.add(a, b, subtract=node.operator == "subtract") for a, b in pairs]
        assert isinstance(node, FixedRelu)
        return source

    def _dense(self, node: FixedDense, source: list[Value]) -> list[Value]:
        """No bit of a sum may be dropped ahead of a trained quantizer."""
        matrix = expanded(node.weights.astype(float), node.patches, len(source))
        spans = [Span(min(v.zeros, v.top - 1), v.top - (v.low < 0), v.low < 0) for v in source]
        graph = adder_graph(matrix, spans)
        at_zero = graph.apply(np.zeros((1, len(source)), np.int64))[0]
        rest = np.resize(node.bias, len(at_zero)) - at_zero
        sums = self._graph(graph, source)
        sums = [self._net.add(a, constant(b)) for a, b in zip(sums, rest.tolist(), strict=True)]
        if not (grid := node.grid):
            return [self._rounded(total, node.shift) for total in sums]
        steps = [self._rounded(total, node.shift, grid.rounding) for total in sums]
        held = [self._clamped(step, grid.bits - grid.signed, not grid.signed) for step in steps]
        return [self._rounded(value, node.grid_shift) for value in held]

    def _graph(self, graph: AdderGraph, inputs: Sequence[Value]) -> list[Value]:
        net, nodes = self._net, []
        for value, (shift, offset, bits) in zip(inputs, graph.inputs.tolist(), strict=True):
            value = value.shifted(-shift)
            if offset:  # Adding half of the range only inverts the sign.
                value = net.joined(net.sign(value), value, bits - 1, invert=True)
            nodes.append(value)
        for left, left_shift, right, right_shift, minuend in graph.adders.tolist():
            a, b = nodes[left].shifted(left_shift), nodes[right].shifted(right_shift)
            nodes.append(net.add_complement(a, b, minuend) if minuend else net.add(a, b))
        return [
            net.add(constant(rest), nodes[node] if sign else _ZERO, subtract=sign < 0).shifted(
                shift
            )
            for node, sign, rest, shift in graph.outputs.tolist()
        ]

    def _interpolated(self, table: FixedTable, value: Value) -> Value:
        net, size = self._net, table.offset_bits(self._bits)
        index_bits = self._bits - size
        segment = net.low_bits(value.shifted(-size), index_bits)
        base, slope = (
            net.look_up(segment, np.fft.fftshift(column).tolist())  # Negative segments come last.
            for column in (table.base, table.slope)
        )
        rise = net.multiply(net.low_bits(value, size), slope)
        return net.add(base, rise).shifted(-table.shift)

    def _rounded(self, value: Value, shift: int, rounding: Rounding = "half_up") -> Value:
        net = self._net
        if shift <= value.zeros or rounding == "floor":
            return value.shifted(-shift)
        if rounding == "half_up":
            return net.add(value.shifted(1 - shift), _ONE).shifted(-1)
        if rounding == "half_even":
            is_odd, half = net.low_bits(value.shifted(-shift), 1), 1 << shift - 1
            nudge = net.choose(is_odd, constant(half), constant(half - 1))
        else:
            nudge = net.choose(net.sign(value), constant(2**shift - 1), _ZERO)
        return net.add(value, nudge).shifted(-shift)

    def _settled(
        self, value: Value, is_watched: bool, reach: int | None = None, rectified: bool = False
    ) -> Value:
        net, reach = self._net, self._bits - 1 if reach is None else reach
        if not is_watched:
            return self._clamped(value, reach, rectified)
        if rectified:
            self.flags.append(net.exceeds(value, reach, below_too=False))
            value = net.choose(net.sign(value), _ZERO, value.within(0, 2**reach - 1))
        else:
            value = self._wrapped(value, reach)
        self.flags += [net.equals(value, rail) for rail in rails(self._bits)]
        return value

    def _wrapped(self, value: Value, reach: int) -> Value:
        self.flags.append(self._net.exceeds(value, reach))
        return value.within(-(2**reach), 2**reach - 1)

    def _clamped(self, value: Value, reach: int, rectified: bool) -> Value:
        net, low, high = self._net, 0 if rectified else -(2**reach), 2**reach - 1
        is_beyond = net.exceeds(value, reach, below_too=not rectified)
        rail = constant(high)
        if not rectified:
            rail = net.choose(net.sign(value), constant(low), rail)
        held = net.choose(is_beyond, rail, value.within(low, high))
        return net.choose(net.sign(value), _ZERO, held) if rectified else held
