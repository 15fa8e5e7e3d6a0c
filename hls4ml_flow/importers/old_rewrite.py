"""Building a graph in which every affine step is folded into a neighbouring Dense node."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hls4ml_flow.network.graph import INPUT, Activation, Combine, Dense, Graph, Node, Operator
from hls4ml_flow.records import Floats

_TENSOR_FIELDS = ("name", "source", "operand")
_MAX_NAME_LENGTH = 40
_RESERVED = re.compile(
    "input|output|and|asm|auto|bool|break|case|catch|char|class|const|continue|default|delete|do|"
    "double|else|enum|explicit|export|extern|false|float|for|friend|goto|if|inline|int|long|"
    "mutable|namespace|new|not|operator|or|private|protected|public|register|restrict|return|"
    "short|signed|sizeof|static|struct|switch|template|this|throw|true|try|typedef|typename|union|"
    "unsigned|using|virtual|void|volatile|while|xor",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Scaled:
    """`tensor * gain + offset`, element by element: affine steps that wait to be folded."""

    tensor: str
    gain: Floats
    offset: Floats

    @classmethod
    def plain(cls, tensor: str, size: int) -> "Scaled":
        return cls(tensor, np.ones(size), np.zeros(size))

    @property
    def size(self) -> int:
        return len(self.gain)

    def then(self, gain: Floats | float = 1.0, offset: Floats | float = 0.0) -> "Scaled":
        return Scaled(self.tensor, self.gain * gain, self.offset * gain + offset)

    def apply(self, values: Floats) -> Floats:
        return values * self.gain + self.offset

    def is_plain(self) -> bool:
        # A step and its inverse leave rounding error.
        return bool(np.abs([self.gain - 1, self.offset]).max() < 1e-12)


class GraphBuilder:
    """Collects nodes under any labels. `finish` drops unused nodes and names the rest."""

    def __init__(self, inputs: int) -> None:
        self.input = Scaled.plain(INPUT, inputs)
        self._nodes: dict[str, Node] = {}
        self._labels = {INPUT: INPUT}
        self._settled: dict[tuple[str, bytes, bytes], str] = {}

    def is_dense(self, value: Scaled) -> bool:
        """Whether further affine steps on this value cost nothing."""
        return isinstance(self._nodes.get(value.tensor), Dense)

    def dense(self, label: str, value: Scaled, weights: Floats) -> Scaled:
        if self.is_dense(value):
            value = Scaled.plain(self.settle(value), value.size)
        folded, bias = value.gain[:, None] * weights, value.offset @ weights
        node = Dense(name=label, source=value.tensor, weights=folded, bias=bias)
        return Scaled.plain(self._add(node), len(bias))

    def activation(self, value: Scaled, function: str, parameters: Sequence[float] = ()) -> Scaled:
        node = Activation(
            name=f"{self._labels[value.tensor]}_{function}",
            source=self.settle(value),
            function=function,
            parameters=tuple(parameters),
        )
        return Scaled.plain(self._add(node), value.size)

    def combine(self, label: str, operand: Scaled, operator: Operator, source: Scaled) -> Scaled:
        node = Combine(
            name=label, operand=self.settle(operand), operator=operator, source=self.settle(source)
        )
        return Scaled.plain(self._add(node), source.size)

    def settle(self, value: Scaled) -> str:
        """A tensor that holds the value: its Dense node rescaled, or else a new diagonal one."""
        if value.is_plain():
            return value.tensor
        key = (value.tensor, value.gain.tobytes(), value.offset.tobytes())
        if key not in self._settled:
            node, label = self._nodes.get(value.tensor), self._labels[value.tensor]
            if isinstance(node, Dense):
                source, weights, bias = (
                    node.source,
                    node.weights * value.gain,
                    value.apply(node.bias),
                )
            else:
                source, weights, bias = value.tensor, np.diag(value.gain), value.offset
                label += "_scaled"
            dense = Dense(name=label, source=source, weights=weights, bias=bias)
            self._settled[key] = self._add(dense)
        return self._settled[key]

    def replay(self, graph: Graph, graph_input: Scaled) -> dict[str, Scaled]:
        """Add a graph's nodes, fed with `graph_input`, and return the values of its tensors."""
        values = {INPUT: graph_input}
        for node in graph.nodes:
            source = values[node.source]
            if isinstance(node, Dense):
                value = self.dense(node.name, source, node.weights).then(offset=node.bias)
            elif isinstance(node, Activation):
                value = self.activation(source, node.function, node.parameters)
            else:
                value = self.combine(node.name, values[node.operand], node.operator, source)
            values[node.name] = value
        return values

    def finish(self, output: str) -> Graph:
        """The graph whose last node computes the tensor `output`."""
        nodes = _merge_linear(_needed(list(self._nodes.values()), output))
        unique = identifiers([self._labels[node.name] for node in nodes])
        names = {INPUT: INPUT} | {node.name: name for node, name in zip(nodes, unique, strict=True)}
        renamed = (
            node.replace(**{key: names[value] for key, value in node if key in _TENSOR_FIELDS})
            for node in nodes
        )
        return Graph(inputs=self.input.size, nodes=tuple(renamed))

    def _add(self, node: Node) -> str:
        key = str(len(self._nodes))
        self._nodes[key], self._labels[key] = node.replace(name=key), node.name
        return key


def identifiers(labels: Sequence[str]) -> list[str]:
    """C identifiers that resemble the labels, and differ from each other in any letter case."""
    names, taken = [], set()
    for label in labels:
        stem = "_".join(re.findall("[A-Za-z0-9]+", label))[-_MAX_NAME_LENGTH:].lstrip("_")
        if not stem[:1].isalpha() or _RESERVED.fullmatch(stem):
            stem = f"layer_{stem}".rstrip("_")
        name, count = stem, 1
        while name.lower() in taken:
            count += 1
            name = f"{stem}_{count}"
        taken.add(name.lower())
        names.append(name)
    return names


def _needed(nodes: Sequence[Node], output: str) -> list[Node]:
    needed = {output}
    for node in reversed(nodes):
        if node.name in needed:
            needed.update(node.reads())
    return [node for node in nodes if node.name in needed]


def _merge_linear(nodes: Sequence[Node]) -> list[Node]:
    """Multiply out consecutive Dense nodes, unless the tensor between them is a bottleneck."""
    readers = Counter(tensor for node in nodes for tensor in node.reads())
    merged: dict[str, Node] = {}
    for node in nodes:
        first = merged.get(node.source)
        if isinstance(node, Dense) and isinstance(first, Dense) and readers[first.name] == 1:
            (inputs, between), outputs = first.weights.shape, len(node.bias)
            if between >= min(inputs, outputs):
                del merged[first.name]
                node = node.replace(
                    source=first.source,
                    weights=first.weights @ node.weights,
                    bias=first.bias @ node.weights + node.bias,
                )
        merged[node.name] = node
    return list(merged.values())
