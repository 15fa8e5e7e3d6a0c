"""Where each tensor's binary point goes, and which tensors can saturate a row."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from hls4ml_flow.network.functions import FUNCTIONS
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
    pick,
)
from hls4ml_flow.quantize.arithmetic import fraction_for
from hls4ml_flow.records import Ints

Ranges = Mapping[str, tuple[float, float]]
"""The lowest and highest value that each tensor must hold."""

SMALLEST_PEAK = 2.0**-40
_DEAD_SHARE = 256


class BinaryPoints:
    def __init__(self, network: Network) -> None:
        sizes = network.sizes()
        self._nodes: dict[str, Node] = {node.name: node for node, _ in every_node(network.nodes)}
        self._readers: dict[str, list[Node | None]] = defaultdict(list)
        for node in self._nodes.values():
            carried = (
                [node.output, *(s.next for s in node.states)] if isinstance(node, Loop) else []
            )
            for name in (*node.reads(), *carried):
                self._readers[name].append(node)
        for name in (INPUT, network.residual, network.contributions, *network.terms):
            self._readers[name].append(None)

        self._row_parts: dict[str, Ints] = {}
        self._mixed: list[Gather] = []
        for node, steps in every_node(network.nodes):
            if isinstance(node, Gather) and node.others:
                self._try_mixing(node, [sizes[name] // steps for name in node.reads()])

        # Tensors that are added or copied share a binary point, which saves shifters.
        self._shared = DisjointSet(sizes)
        for node in self._nodes.values():
            for first, second in self._ties(node):
                self._shared.merge(first, second)
        for term in network.terms:
            self._shared.merge(term, network.residual)

    def fractions(
        self, ranges: Ranges, bits: int, finest_input: int | None, fixed_input: int | None = None
    ) -> dict[str, int]:
        finest = {name: self._finest(name, *span, bits) for name, span in ranges.items()}
        if finest_input is not None:
            finest[INPUT] = min(finest[INPUT], finest_input)
        fractions = self._by_group(finest)
        # The weights on a finer part lose the bits that its values gain, so they meet halfway.
        for gather in self._mixed:
            coarsest = min(fractions[name] for name in gather.reads())
            for name in gather.reads():
                if not self._is_on_grid(name):
                    finest[name] = min(finest[name], (fractions[name] + coarsest + 1) // 2)
        if fixed_input is not None:
            finest |= dict.fromkeys(self._shared.subset(INPUT), fixed_input)
        fractions = self._by_group(finest)
        return fractions | {gather.name: fractions[gather.source] for gather in self._mixed}

    def sharing(self, name: str) -> set[str]:
        """The tensors that have this one's binary point."""
        return set(self._shared.subset(name))

    def row_fractions(self, node: Dense, fractions: Mapping[str, int]) -> Ints:
        """The binary point of the values that each row of weights multiplies."""
        if node.name not in self._row_parts:
            return np.full(len(node.weights), fractions[node.source])
        parts = np.array([fractions[name] for name in self._nodes[node.source].reads()])
        return np.asarray(parts[self._row_parts[node.name]])

    def watched(self, fractions: Mapping[str, int], bits: int) -> tuple[str, ...]:
        return tuple(
            name
            for name, node in self._nodes.items()
            if self._clipping_matters(node, 2.0 ** (bits - 1 - fractions[name]))
        )

    def _by_group(self, finest: Mapping[str, int]) -> dict[str, int]:
        groups = self._shared.subsets()
        lowest = {name: min(map(finest.__getitem__, group)) for group in groups for name in group}
        return {name: lowest[name] for name in finest}

    def _try_mixing(self, gather: Gather, sizes: list[int]) -> None:
        """Its parts keep their own points if each row of each reader's weights meets only one."""
        part = pick(np.repeat(np.arange(len(sizes)) + 1, sizes)[None], gather.positions)
        found = {}
        for reader in self._readers[gather.name]:
            if not isinstance(reader, Dense):
                return
            met = part if reader.patches is None else pick(part, reader.patches)[0]
            if ((met != 0) & (met != met.max(axis=0))).any():
                return
            found[reader.name] = np.maximum(met.max(axis=0) - 1, 0)
        self._row_parts |= found
        self._mixed.append(gather)

    def _ties(self, node: Node) -> list[tuple[str, str]]:
        if isinstance(node, Loop):
            ties = [(node.item, node.source), (node.name, node.output)]
            return ties + [(s.name, t) for s in node.states for t in (s.next, s.initial) if t]
        is_tied = (
            (isinstance(node, Combine) and node.operator != "multiply")
            or (isinstance(node, Activation) and node.function == "relu")
            or (isinstance(node, Gather) and not any(node is mixed for mixed in self._mixed))
        )
        return [(node.name, name) for name in node.reads()] if is_tied else []

    def _is_on_grid(self, name: str) -> bool:
        node = self._nodes.get(name)
        return isinstance(node, Dense) and node.grid is not None

    def _finest(self, name: str, low: float, high: float, bits: int) -> int:
        node, function = self._nodes.get(name), self._only_function_reading(name)
        if isinstance(node, Dense) and node.grid:
            holding_all = node.grid.fraction + bits - node.grid.bits - (not node.grid.signed)
            # On its own point, a grid needs no second operation to shift it.
            is_copied = all(isinstance(reader, Dense | Gather) for reader in self._readers[name])
            return min(holding_all, node.grid.fraction) if is_copied else holding_all - 1
        # A ReLU that never fired in the search still gets a sane range.
        peak = max(high, -low / _DEAD_SHARE) if function == "relu" else max(high, -low)
        if function and (flat := FUNCTIONS[function].flat_beyond):
            peak = min(peak, 0.99 * flat)
        return fraction_for(max(peak, SMALLEST_PEAK), bits)

    def _only_function_reading(self, name: str) -> str | None:
        readers = self._readers[name]
        only = readers[0] if len(readers) == 1 else None
        return only.function if isinstance(only, Activation) else None

    def _clipping_matters(self, node: Node, reach: float) -> bool:
        if isinstance(node, Gather | Loop):
            return False
        if isinstance(node, Dense) and (grid := node.grid):
            return max(-grid.low, grid.high + 1) * 2.0**-grid.fraction > reach
        if isinstance(node, Activation) and (flat := FUNCTIONS[node.function].flat_beyond):
            highest = np.abs(node.evaluate(np.linspace(-flat, flat, 257))).max()
            if highest <= reach:  # Clipping then costs one step at most.
                return False
        function = self._only_function_reading(node.name)
        if function is None:
            return True
        # ReLU ignores the lower rail, and passes the upper one on to its own result.
        return function != "relu" and reach < (FUNCTIONS[function].flat_beyond or np.inf)
