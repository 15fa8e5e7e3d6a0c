"""The integer reference for a layer that is a graph of shifts and adders."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from hls4ml_flow.network.graph import Step
from hls4ml_flow.quantize.arithmetic import rails
from hls4ml_flow.records import Ints, Record

_MOST_CELLS = 2**23


def shifted(values: Ints, shift: int) -> Ints:
    """Times `2**shift`, rounded down."""
    return values << shift if shift >= 0 else values >> -shift


class AdderGraph(Record):
    """Nodes are numbered from the inputs on. None is ever negative, so no adder extends a sign."""

    inputs: Ints
    """A row of (shift, offset, bits) for each. Its node is `(value >> shift) + offset`."""
    adders: Ints
    """A row of (left, shift, right, shift, minuend) for each. The shifted operands are added,
    after the right one is taken from the minuend unless that is zero."""
    outputs: Ints
    """A row of (node, sign, constant, shift) for each: `sign * node + constant`, shifted."""

    def sums(self, values: Ints) -> Ints:
        """Each output's `sign * node`."""
        sums = np.empty((len(self.outputs), len(values)), np.int64)
        shift, offset, bits = self.inputs.T[..., None]
        step = _MOST_CELLS // (len(self.inputs) + len(self.adders)) + 1
        for start in range(0, len(values), step):
            # Only a row that has already saturated can be out of range.
            nodes = [*(values[start : start + step].T.copy() >> shift) + offset & (1 << bits) - 1]
            for left, left_shift, right, right_shift, minuend in self.adders.tolist():
                a, b = shifted(nodes[left], left_shift), shifted(nodes[right], right_shift)
                nodes.append(a - b + minuend if minuend else a + b)
            sums[:, start : start + step] = [sign * nodes[n] for n, sign in self.outputs[:, :2]]
        return sums.T

    def apply(self, values: Ints) -> Ints:
        constant, shift = self.outputs.T[2:]
        return self.sums(values) + constant << np.maximum(shift, 0) >> np.maximum(-shift, 0)


class FixedAdders(Step):
    """A Dense layer over `source` followed by `others`, with the ReLU that may follow it."""

    kind: Literal["adders"] = "adders"
    others: tuple[str, ...]
    graph: AdderGraph
    rectified: bool
    reach: Ints
    """For each output, the bits of its magnitude. A value that needs more goes to the rail."""

    def reads(self) -> tuple[str, ...]:
        return (self.source, *self.others)

    def apply(self, tensors: Mapping[str, Ints], bits: int) -> Ints:
        values = self.graph.apply(np.hstack([tensors[name] for name in self.reads()]))
        (low, high), limit = rails(bits), 1 << self.reach
        if self.rectified:
            values = np.maximum(values, 0)
        return np.where(values >= limit, high, np.where(values < -limit, low, values))
