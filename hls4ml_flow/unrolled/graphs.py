"""From a constant matrix to adders. alkaid finds the sums that outputs can share."""

import heapq
from collections import Counter
from typing import NamedTuple

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.quantize.adders import AdderGraph
from hls4ml_flow.records import Floats, Ints

_EXACT = -(2**20)
_MOST_EXTRA_DEPTH = 2
"""Adders by which sharing may lengthen a path."""


class Span(NamedTuple):
    """What a value can be: a multiple of `2**zeros`, with a magnitude of `reach` bits."""

    zeros: int
    reach: int
    signed: bool


class _Term(NamedTuple):
    node: int
    exponent: int
    sign: int

    def times(self, exponent: int, sign: int) -> "_Term":
        return _Term(self.node, self.exponent + exponent, self.sign * sign)


class _Built(NamedTuple):
    """A term in hardware. They sort in the order in which they are best added."""

    depth: int
    size: float
    term: _Term
    high: int

    def times(self, exponent: int, sign: int) -> "_Built":
        return self._replace(size=self.size * 2.0**exponent, term=self.term.times(exponent, sign))


def adder_graph(
    matrix: Floats, spans: list[Span], metric: Floats | None = None, noise: float = 0.0
) -> AdderGraph:
    """`inputs @ matrix`, but for each output's constant, which is left at zero.

    With a `metric`, which prices errors in the outputs, each adder drops the low bits that cost
    about `noise`.
    """
    shared, outputs = _shared_sums(matrix, spans)
    sums = [*shared.values(), *outputs]
    finest = np.full(len(sums), _EXACT)
    if metric is not None:
        effects = _effects(shared, outputs, len(spans))
        prices = np.einsum("ij,ij->i", effects @ metric, effects)
        finest = np.rint(np.log2(12 * noise / np.maximum(prices, 1e-200)) / 2).astype(np.int64)

    inputs = [
        (zeros, signed << reach - zeros, max(1, reach - zeros + signed))
        for zeros, reach, signed in spans
    ]
    built: dict[int, _Built | None] = {
        node: _Built(0, 2.0 ** (bits + zeros), _Term(node, zeros, 1), 2**bits - 1)
        for node, (zeros, _, bits) in enumerate(inputs)
    }
    adders: list[tuple[int, ...]] = []
    for node, terms, lowest in zip([*shared, *range(-len(outputs), 0)], sums, finest, strict=True):
        parts = [part.times(*term[1:]) for term in terms if (part := built[term.node])]
        built[node] = _add_up(parts, int(lowest), adders, len(inputs))
    roots = [built[node] for node in range(-len(outputs), 0)]
    return AdderGraph(
        inputs=np.array(inputs),
        adders=np.reshape(adders, (-1, 5)),
        outputs=np.array(
            [(r.term.node, r.term.sign, 0, r.term.exponent) if r else (0,) * 4 for r in roots]
        ),
    )


def with_constants(graph: AdderGraph, inputs: Ints, wanted: Floats, shares: Floats) -> AdderGraph:
    """With constants that bring each output's mean, over rows with these shares, to `wanted`."""
    outputs = graph.outputs.copy()
    shift = outputs[:, 3]
    missing = np.average(np.ldexp(wanted, -shift) - graph.sums(inputs), axis=0, weights=shares)
    # Bits that the last shift drops take half a step with them.
    outputs[:, 2] = np.rint(missing + (2.0 ** np.maximum(-shift, 0) - 1) / 2)
    return graph.replace(outputs=outputs)


def _add_up(
    parts: list[_Built], lowest: int, adders: list[tuple[int, ...]], first: int
) -> _Built | None:
    """The shallowest tree, with terms of like size side by side. An adder takes a LUT for each bit
    of its smaller operand.
    """
    parts = [part for part in parts if part.size >= 2.0**lowest]
    heapq.heapify(parts)
    while len(parts) > 1:
        right, left = sorted((heapq.heappop(parts) for _ in range(2)), key=lambda part: part.size)
        exponent = max(lowest, min(left.term.exponent, right.term.exponent))
        left_shift, right_shift = (part.term.exponent - exponent for part in (left, right))
        left_high, right_high = (
            part.high << max(shift, 0) >> max(-shift, 0)
            for part, shift in ((left, left_shift), (right, right_shift))
        )
        minuend = (left.term.sign != right.term.sign) << right_high.bit_length()
        high = left_high + (minuend or right_high)
        term = _Term(first + len(adders), exponent, left.term.sign)
        adders.append((left.term.node, left_shift, right.term.node, right_shift, minuend))
        depth = max(left.depth, right.depth) + 1
        heapq.heappush(parts, _Built(depth, (high + 1) * 2.0**exponent, term, high))
    return parts[0] if parts else None


def _shared_sums(
    matrix: Floats, spans: list[Span]
) -> tuple[dict[int, list[_Term]], list[list[_Term]]]:
    """The terms of each sum that is used more than once, by its node, and those of each output."""
    pairs, roots = _solve(matrix, spans)
    uses = Counter(term.node for terms in (*pairs.values(), *roots) for term in terms)

    def flat(terms: list[_Term]) -> list[_Term]:
        found = []
        for term in terms:
            is_inner = term.node in pairs and uses[term.node] == 1
            found += [t.times(*term[1:]) for t in flat(pairs[term.node])] if is_inner else [term]
        return found

    shared = {node: flat(terms) for node, terms in pairs.items() if uses[node] > 1}
    return shared, [flat(terms) for terms in roots]


def _effects(shared: dict[int, list[_Term]], outputs: list[list[_Term]], inputs: int) -> Floats:
    """How far one unit of each shared sum, then of each output, moves each output."""
    units = np.eye(len(outputs))
    effects = {node: np.zeros(len(outputs)) for node in (*range(inputs), *shared)}
    later_first = [(effects[node], shared[node]) for node in reversed(shared)]
    for effect, terms in (*zip(units, outputs, strict=True), *later_first):
        for node, exponent, sign in terms:
            effects[node] += sign * 2.0**exponent * effect
    return np.vstack([*(effects[node] for node in shared), units])


def _solve(matrix: Floats, spans: list[Span]) -> tuple[dict[int, list[_Term]], list[list[_Term]]]:
    """alkaid's graph: the two terms of each adder, and the term, if any, of each output."""
    from alkaid.cmvm import cmvm_solve

    intervals = [(-signed * 2.0**reach, 2.0**reach - 2.0**z, 2.0**z) for z, reach, signed in spans]
    kernel = np.ascontiguousarray(matrix, np.float32)
    pairs: dict[int, list[_Term]] = {}
    feeds = [[_Term(node, 0, 1)] for node in range(len(spans))]
    forms: list[Floats] = list(np.eye(len(spans)))

    def form(terms: list[_Term]) -> Floats:
        return sum((s * 2.0**e * forms[node] for node, e, s in terms), np.zeros(len(spans)))

    for stage in cmvm_solve(kernel, qintervals=intervals, hard_dc=_MOST_EXTRA_DEPTH):
        values: list[list[_Term]] = []
        for op in stage.ops:
            if not op.addr:
                values.append([t.times(stage.inp_shifts[op.data[0]], 1) for t in feeds[op.data[0]]])
                continue
            (left, right), sign = op.addr, -1 if op.opcode else 1
            terms = [*values[left], *(term.times(op.data[0], sign) for term in values[right])]
            pairs[len(forms)] = terms
            values.append([_Term(len(forms), 0, 1)])
            forms.append(form(terms))
        ends = zip(stage.out_idxs, stage.out_shifts, stage.out_negs, strict=True)
        feeds = [
            [term.times(shift, -1 if negated else 1) for term in values[at]] if at >= 0 else []
            for at, shift, negated in ends
        ]
    if not np.array_equal(np.transpose([form(terms) for terms in feeds]), matrix):
        raise FlowError(
            "A layer's weights span more bits than alkaid's solver holds. Lower --max-bits, or "
            "leave out --unrolled."
        )
    return pairs, feeds
