"""Which channels can be scaled without changing the score, and the network with them scaled.

ReLU commutes with a positive gain, so the next layer's weights can undo it. That gives each channel
a scale of its own at no cost in hardware.
"""

from collections.abc import Collection

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hls4ml_flow.network.graph import (
    INPUT,
    ZERO,
    Activation,
    Combine,
    Dense,
    Gather,
    Network,
    Node,
    every_node,
)
from hls4ml_flow.records import Floats, Ints

PINNED = 0
"""The channel of all values whose scale cannot change by itself."""
_HOMOGENEOUS = ("relu", "leaky_relu")


class Channels:
    """Numbers the sets of values that must share a gain."""

    def __init__(self, network: Network, layers: Collection[str]) -> None:
        """`layers` names the Dense layers whose weights may change."""
        self._network, self._layers, sizes = network, layers, network.sizes()
        self._links: list[Ints] = []
        self._count = 1
        self.elements = {name: np.full(size, PINNED) for name, size in sizes.items()}
        """For each tensor, the channel of each element."""
        self.rows: dict[str, Ints] = {}
        self.columns: dict[str, Ints] = {}
        for node in network.nodes:
            self._visit(node)
        for name in (INPUT, network.residual, network.contributions, *network.terms):
            self._link(self.elements[name], PINNED)
        merged = _components(self._links, self._count)
        self.count = int(merged.max()) + 1
        for table in (self.elements, self.rows, self.columns):
            table.update({name: merged[numbers] for name, numbers in table.items()})
        for node, _ in every_node(network.nodes):
            if isinstance(node, Dense):
                self.rows.setdefault(node.name, np.full(len(node.weights), PINNED))
                self.columns.setdefault(node.name, np.full(len(node.bias), PINNED))

    def groups(self) -> Ints:
        """For each channel, the set of those that meet in some tensor. Set 0 holds `PINNED`."""
        links = [np.array([row[:-1], row[1:]]) for row in self.elements.values()]
        return _components(links, self.count)

    def scaled(self, gains: Floats) -> Network:
        """The network whose values are multiplied by their channels' gains.

        That of `PINNED` must be 1, unless the network `is_homogeneous`.
        """

        def scale(node: Node) -> Node:
            if not isinstance(node, Dense):
                return node
            rows, columns = gains[self.rows[node.name]], gains[self.columns[node.name]]
            weights = node.weights * columns / rows[:, None]
            return node.replace(weights=weights, bias=node.bias * columns)

        nodes = tuple(map(scale, self._network.nodes))
        return self._network.replace(nodes=nodes, scale=self._network.scale / gains[PINNED] ** 2)

    def _fresh(self, count: int) -> Ints:
        self._count += count
        return np.arange(self._count - count, self._count)

    def _link(self, first: Ints, second: Ints | int) -> None:
        self._links.append(np.reshape(np.broadcast_arrays(first, second), (2, -1)))

    def _visit(self, node: Node) -> None:
        source = self.elements[node.source]
        if isinstance(node, Dense) and node.name in self._layers:
            patches = np.arange(len(source))[None] if node.patches is None else node.patches
            rows = self.rows[node.name] = self._fresh(len(node.weights))
            self._link(source[patches[patches != ZERO]], rows[np.nonzero(patches != ZERO)[1]])
            if not node.grid:
                columns = self.columns[node.name] = self._fresh(len(node.bias))
                self.elements[node.name] = np.tile(columns, len(patches))
        elif isinstance(node, Activation) and node.function in _HOMOGENEOUS:
            self.elements[node.name] = source
        elif isinstance(node, Combine) and node.operator != "multiply":
            self._link(source, self.elements[node.operand][: len(source)])
            self.elements[node.name] = source
        elif isinstance(node, Gather):
            joined = np.concatenate([self.elements[name] for name in node.reads()])
            zeros = self._fresh(len(node.positions))
            self.elements[node.name] = np.where(
                node.positions == ZERO, zeros, joined[node.positions]
            )
        else:
            for name in node.reads():
                self._link(self.elements[name], PINNED)


def _components(links: list[Ints], count: int) -> Ints:
    pairs = np.hstack(links)
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def is_homogeneous(network: Network) -> bool:
    """Whether a gain on the input and on all biases is the same gain on every value."""
    return all(
        isinstance(node, Gather)
        or (isinstance(node, Dense) and not (node.exact or node.grid))
        or (isinstance(node, Activation) and node.function in _HOMOGENEOUS)
        or (isinstance(node, Combine) and node.operator != "multiply")
        for node in network.nodes
    )


def followers(network: Network, layer: Dense) -> list[Activation | Dense] | None:
    """The nodes that see the order of a layer's outputs, or None if that order cannot change."""
    kept = {network.residual, network.contributions, *network.terms}
    if layer.patches is not None or all(node is not layer for node in network.nodes):
        return None
    moved, found = {layer.name}, list[Activation | Dense]()
    for node in (node for node in network.nodes if not moved.isdisjoint(node.reads())):
        if isinstance(node, Activation):
            moved.add(node.name)
        elif not isinstance(node, Dense) or node.patches is not None:
            return None
        found.append(node)
    return found if moved.isdisjoint(kept) else None
