"""Building a graph in which affine steps are folded into neighbouring Dense nodes."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hls4ml_flow.network.graph import (
    INPUT,
    ZERO,
    Activation,
    Dense,
    Gather,
    Graph,
    Grid,
    Loop,
    Node,
)
from hls4ml_flow.network.rewrite import needed, tidy
from hls4ml_flow.network.tensor import Tensor, check_size, distinct, in_stored_order
from hls4ml_flow.records import Bools, Floats, Ints

EXACT_WEIGHT_BITS = 16
EXACT_BIAS_BITS = 24
_MAX_DIAGONAL = 128


def is_binary(values: Floats, bits: int) -> bool:
    """Whether one binary point and this many bits, sign included, hold all the values."""
    largest = np.nextafter(np.abs(values).max(), 0)
    steps = np.ldexp(values, bits - 1 - np.frexp(largest)[1])
    return bool((steps == np.rint(steps)).all())


def can_be_exact(weights: Floats, bias: Floats) -> bool:
    return is_binary(weights, EXACT_WEIGHT_BITS) and is_binary(bias, EXACT_BIAS_BITS)


class GraphBuilder:
    """Collects nodes under any labels. `finish` drops unused nodes and names the rest."""

    def __init__(self, inputs: int) -> None:
        check_size(inputs)
        self.nodes: dict[str, Node] = {}
        self.labels: dict[str, str] = {}
        self.input_uses: list[Tensor] = []
        """What layers have read of the input, which shows how the model normalises it."""
        self.sequences: list[Tensor] = []
        """What convolutions and recurrent layers have read, with channels last."""
        self.samples: list[tuple[Tensor, Tensor]] = []
        """The mean and the deviation of each random sample that became its mean."""
        self.notes: list[str] = []
        """What a reader assumed, to be shown to the user."""
        self._keys: list[str] = []
        self._starts = [0]
        self._by_content: dict[bytes, str] = {}
        self.input = self.tensor(self.reserve(INPUT, inputs, INPUT))

    def reserve(self, label: str, size: int, key: str | None = None) -> str:
        """Addresses for a new graph tensor, and the key that nodes call it by."""
        key = key or str(len(self._keys))
        self.labels[key] = label
        self._keys.append(key)
        self._starts.append(self._starts[-1] + size)
        return key

    def tensor(self, key: str) -> Tensor:
        at = 0 if key == INPUT else int(key)
        return Tensor.plain(np.arange(self._starts[at], self._starts[at + 1]))

    def add(self, node: Node, size: int) -> Tensor:
        """The result of a node whose name is a label. The same work is never added twice."""
        content = hashlib.sha256()
        for field, value in node:
            if isinstance(value, np.ndarray):
                content.update(repr(value.shape).encode() + value.tobytes())
            elif field != "name":
                content.update(repr(value).encode())
        if isinstance(node, Loop) or content.digest() not in self._by_content:
            key = self._by_content[content.digest()] = self.reserve(node.name, size)
            self.nodes[key] = node.replace(name=key)
        return self.tensor(self._by_content[content.digest()])

    def parts(self, x: Tensor) -> Iterator[tuple[str, Bools]]:
        """Each graph tensor that `x` reads, and which elements do."""
        owners = np.searchsorted(self._starts, x.addresses, side="right") - 1
        return ((self._keys[at], owners == at) for at in np.unique(owners[owners >= 0]))

    def producer(self, x: Tensor) -> Node | None:
        """The node behind `x`, if there is just one."""
        keys = [key for key, _ in self.parts(x)]
        return self.nodes.get(keys[0]) if len(keys) == 1 else None

    def label(self, x: Tensor) -> str:
        return next((self.labels[key] for key, _ in self.parts(x)), "constant")

    def before(self, x: Tensor, function: str) -> Tensor | None:
        """What this function was applied to, if `x` is its result. Gain and offset are ignored."""
        node = self.producer(x)
        if not isinstance(node, Activation) or node.function != function:
            return None
        if (x.addresses == ZERO).any():
            return None
        return self.tensor(node.source)[self._positions(x, [node.name])]

    def depends(self, x: Tensor, other: Tensor) -> bool:
        """Whether `x` is computed from the graph tensors behind `other`."""
        nodes = needed(list(self.nodes.values()), [key for key, _ in self.parts(x)])
        return {key for key, _ in self.parts(other)} <= {node.name for node in nodes}

    def locate(self, x: Tensor) -> tuple[str, Ints]:
        """One graph tensor, and the positions of the elements of `x` in it."""
        keys = [key for key, _ in self.parts(x)] or [INPUT]
        positions = self._positions(x, keys)
        if len(keys) == 1:
            return keys[0], positions
        used = np.unique(x.addresses[x.addresses != ZERO])
        (key, _), *_ = self.parts(self._gather(Tensor.plain(used)))
        return key, np.where(x.addresses == ZERO, ZERO, np.searchsorted(used, x.addresses))

    def add_dense(self, label: str, patches: Tensor, **fields: Any) -> Tensor:
        """A Dense node over the addresses of `patches`. The result has a row for each patch."""
        source, positions = self.locate(patches)
        is_whole = np.array_equal(positions, [np.arange(self.tensor(source).size)])
        node = Dense(name=label, source=source, patches=None if is_whole else positions, **fields)
        check_size(len(positions), len(node.bias))
        return self.add(node, len(positions) * len(node.bias)).reshape(len(positions), -1)

    def note_use(self, x: Tensor) -> None:
        if (is_input := (x.addresses != ZERO) & (x.addresses < self.input.size)).any():
            self.input_uses.append(x[is_input])

    def settle(self, x: Tensor, grid: Grid | None = None) -> Tensor:
        """The same values with no gain or offset pending, except on constants.

        The step goes into the Dense node behind them, or else into a new diagonal one.
        """
        addresses = x.addresses.copy()
        for _, chosen in self.parts(x):
            part = x[chosen]
            if grid or not part.is_plain():
                (part,), inverse = in_stored_order(part)
                settled = self._refold(part, grid) or self._diagonal(part, grid)
                addresses[chosen] = settled.addresses[inverse]
        constants = grid.snap(x.offset) if grid else x.offset
        return Tensor(addresses, np.ones(x.shape), np.where(addresses == ZERO, constants, 0.0))

    def is_free_to_settle(self, x: Tensor) -> bool:
        """Whether further affine steps on `x` are likely to cost nothing."""
        node = self.producer(x)
        return isinstance(node, Dense) and not node.grid and not node.exact

    def store(self, x: Tensor) -> str:
        """A graph tensor that holds exactly these values, in this order."""
        x = x.reshape(-1)
        x = self._refold(x) or self.settle(x)
        if not x.is_plain():
            x = self._diagonal(x)
        key = next((key for key, _ in self.parts(x)), INPUT)
        if not np.array_equal(x.addresses, self.tensor(key).addresses):
            (key, _), *_ = self.parts(self._gather(x))
        return key

    def in_order(self, x: Tensor) -> Tensor:
        """The same values, stored in the order of `x` if reordering a layer's outputs does it."""
        node, addresses = self.producer(x), x.addresses.ravel()
        if node is None or (np.diff(addresses) > 0).all():
            return x
        dense = self.nodes.get(node.source) if isinstance(node, Activation) else node
        is_whole = np.array_equal(np.sort(addresses), self.tensor(node.name).addresses)
        if not is_whole or not isinstance(dense, Dense) or dense.patches is not None:
            return x
        key = self.store(self.tensor(dense.name)[self._positions(x, [node.name])])
        result = self.tensor(key)
        if isinstance(node, Activation):
            result = self.add(node.replace(name=self.labels[node.name], source=key), x.size)
        return Tensor(result.addresses.reshape(x.shape), x.gain, x.offset)

    def finish(self, outputs: Sequence[Tensor]) -> tuple[Graph, list[str]]:
        """The graph that computes the outputs, flattened, and their names in it."""
        keys = [self.store(x) for x in outputs]
        nodes, names = tidy(list(self.nodes.values()), keys, self.labels)
        return Graph(inputs=self.input.size, nodes=nodes), [names[key] for key in keys]

    def _positions(self, x: Tensor, keys: Sequence[str]) -> Ints:
        """Where the elements lie in these graph tensors, one after another."""
        addresses = np.concatenate([self.tensor(key).addresses for key in keys])
        return np.where(x.addresses == ZERO, ZERO, np.searchsorted(addresses, x.addresses))

    def _gather(self, x: Tensor) -> Tensor:
        source, *others = keys = [key for key, _ in self.parts(x)] or [INPUT]
        label = self.labels[source] + ("_joined" if others else "_view")
        positions = self._positions(x, keys)
        node = Gather(name=label, source=source, others=tuple(others), positions=positions)
        return self.add(node, x.size)

    def _refold(self, x: Tensor, grid: Grid | None = None) -> Tensor | None:
        """`x` from a copy of its Dense node, with only the patches and outputs that it needs."""
        node = self.producer(x)
        if not isinstance(node, Dense) or (x.addresses == ZERO).any():
            return None
        if node.grid and (grid or not x.is_plain()):
            return x if grid == node.grid and x.is_plain() else None
        patch, column = np.divmod(self._positions(x, [node.name]), len(node.bias))
        patches, patch_of = distinct(patch)
        columns, column_of = distinct(column, x.gain, x.offset)
        if len(columns) > len(np.unique(column)):
            return None
        weights, bias = node.weights[:, column[columns]], node.bias[column[columns]]
        if not x.is_plain():
            weights, bias = weights * x.gain[columns], bias * x.gain[columns] + x.offset[columns]
            if node.exact and not can_be_exact(weights, bias):
                return None
        changes = {"name": self.labels[node.name], "weights": weights, "bias": bias}
        if node.patches is not None:
            changes["patches"] = node.patches[patch[patches]]
        copy = node.replace(**changes, grid=grid or node.grid)
        return self.add(copy, len(patches) * len(columns))[patch_of * len(columns) + column_of]

    def _diagonal(self, x: Tensor, grid: Grid | None = None) -> Tensor:
        """`x` from new Dense nodes, as narrow as the repetition in its gain and offset allows."""
        if not grid:
            self.note_use(x)
        steps = np.column_stack([x.gain, x.offset])
        width = next(
            (
                width
                for width in range(1, min(x.size, _MAX_DIAGONAL) + 1)
                if x.size % width == 0 and np.array_equal(steps[width:], steps[:-width])
            ),
            None,
        )
        if width is None and x.size > _MAX_DIAGONAL:
            blocks = (x[at : at + _MAX_DIAGONAL] for at in range(0, x.size, _MAX_DIAGONAL))
            return Tensor.plain(np.hstack([self._diagonal(b, grid).addresses for b in blocks]))
        if x.is_constant():  # A node must read something.
            x = Tensor(np.zeros_like(x.addresses), np.zeros(x.size), x.offset)
        weights, bias = np.diag(x.gain[:width]), x.offset[:width]
        return self.add_dense(
            self.label(x) + ("_quantized" if grid else "_scaled"),
            x.reshape(-1, len(bias)),
            weights=weights,
            bias=bias,
            grid=grid,
            exact=bool(grid) and can_be_exact(weights, bias),
        ).reshape(-1)
