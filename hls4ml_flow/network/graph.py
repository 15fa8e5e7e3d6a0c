"""A small typed graph over flat vectors. Each node's result goes by the node's name."""

import operator
from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hls4ml_flow.network.functions import FUNCTIONS
from hls4ml_flow.records import Floats, Record

INPUT = "input"


class Step(Record):
    name: str
    source: str

    def reads(self) -> tuple[str, ...]:
        return (self.source,)


class Dense(Step):
    kind: Literal["dense"] = "dense"
    weights: Floats
    """Shape (inputs, outputs)."""
    bias: Floats

    def apply(self, tensors: Mapping[str, Floats]) -> Floats:
        return tensors[self.source] @ self.weights + self.bias


class Activation(Step):
    kind: Literal["activation"] = "activation"
    function: str
    """A key of `FUNCTIONS`."""
    parameters: tuple[float, ...] = ()

    def evaluate(self, values: Floats) -> Floats:
        return FUNCTIONS[self.function].evaluate(values, *self.parameters)

    def apply(self, tensors: Mapping[str, Floats]) -> Floats:
        return self.evaluate(tensors[self.source])


Operator = Literal["add", "subtract", "multiply"]
OPERATORS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}


class Combine(Step):
    """`operand <operator> source`, element by element.

    A longer operand gives its leading elements, so a reconstruction can be subtracted from an input
    that ends in context values.
    """

    kind: Literal["combine"] = "combine"
    operand: str
    operator: Operator

    def reads(self) -> tuple[str, ...]:
        return (self.source, self.operand)

    def apply(self, tensors: Mapping[str, Floats]) -> Floats:
        source = tensors[self.source]
        return OPERATORS[self.operator](tensors[self.operand][:, : source.shape[1]], source)


Node = Annotated[Dense | Activation | Combine, Field(discriminator="kind")]


class Graph(Record):
    inputs: int
    nodes: tuple[Node, ...]
    """In an order that computes every tensor before its use."""

    def run(self, rows: Floats) -> dict[str, Floats]:
        tensors = {INPUT: rows}
        for node in self.nodes:
            tensors[node.name] = node.apply(tensors)
        return tensors

    def macs(self) -> int:
        """Multiplications for one row. A diagonal matrix needs only one for each output."""
        matrices = (node.weights for node in self.nodes if isinstance(node, Dense))
        return sum(
            min(w.shape) if np.count_nonzero(w) == np.count_nonzero(w.diagonal()) else w.size
            for w in matrices
        )

    def sizes(self) -> dict[str, int]:
        return {name: t.shape[1] for name, t in self.run(np.zeros((0, self.inputs))).items()}


class Network(Graph):
    """A graph that ends in a health score: `scale` times the sum of the squares of all `terms`.

    Every score is written as a sum of squares, which the hardware accumulates at full precision.
    """

    residual: str
    """Input minus reconstruction. `scale` times its sum of squares is the reconstruction error."""
    terms: tuple[str, ...]
    contributions: str
    """One value per feature, whose magnitudes rank the features behind a score."""
    scale: float

    def scores(self, tensors: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        """The score and the reconstruction error."""
        sums = {
            name: self.scale * np.einsum("ij,ij->i", tensors[name], tensors[name])
            for name in {self.residual, *self.terms}
        }
        return np.sum([sums[name] for name in self.terms], axis=0), sums[self.residual]
