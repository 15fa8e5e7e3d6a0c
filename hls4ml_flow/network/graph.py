"""A small typed graph over flat vectors. Each node's result goes by the node's name.

Shapes exist only in the importers. Here, convolution, pooling, padding and transposition are all
tables of positions, in which `ZERO` stands for a zero.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hls4ml_flow.network.functions import FUNCTIONS
from hls4ml_flow.records import Floats, Ints, Record

INPUT = "input"
ZERO = -1

Tensors = dict[str, NDArray[Any]]
Rounding = Literal["floor", "half_up", "half_even", "toward_zero"]
ROUNDINGS: dict[str, Callable[[Floats], Floats]] = {
    "floor": np.floor,
    "half_up": lambda x: np.floor(x) + (x - np.floor(x) >= 0.5),
    "half_even": np.rint,
    "toward_zero": np.trunc,
}


def pick(values: NDArray[Any], positions: Ints) -> NDArray[Any]:
    """The given positions of each row."""
    if positions.min() == ZERO:
        values = np.pad(values, ((0, 0), (0, 1)))
    return values.take(positions, axis=1)


def multiply(values: NDArray[Any], patches: Ints | None, weights: NDArray[Any]) -> NDArray[Any]:
    """Shape (rows, patches, outputs)."""
    if patches is None:
        return (values @ weights)[:, None]
    picked = pick(values, patches).reshape(-1, len(weights))
    return (picked @ weights).reshape(len(values), len(patches), weights.shape[1])


def flatten(values: NDArray[Any]) -> NDArray[Any]:
    return values.reshape(len(values), values.shape[1] * values.shape[2])


class Step(Record):
    name: str
    source: str

    def reads(self) -> tuple[str, ...]:
        return (self.source,)


class Grid(Record):
    """A trained quantizer: multiples of `2**-fraction` that fit `bits`, saturating beyond."""

    bits: int
    fraction: int
    signed: bool = True
    rounding: Rounding = "half_even"

    @property
    def low(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def high(self) -> int:
        return (1 << self.bits - self.signed) - 1

    def snap(self, values: Floats) -> Floats:
        steps = ROUNDINGS[self.rounding](np.ldexp(values, self.fraction))
        return np.ldexp(np.clip(steps, self.low, self.high), -self.fraction)


class Dense(Step):
    """`source @ weights + bias`. With `patches`, the same for each patch, one after another."""

    kind: Literal["dense"] = "dense"
    weights: Floats
    """Shape (inputs, outputs)."""
    bias: Floats
    patches: Ints | None = None
    """Shape (patches, inputs): positions in the source."""
    grid: Grid | None = None
    """Applied to the exact sum."""
    exact: bool = False
    """The weights and bias are trained binary fractions, which the hardware keeps as they are."""

    def apply(self, tensors: Mapping[str, Floats]) -> Floats:
        result = flatten(multiply(tensors[self.source], self.patches, self.weights) + self.bias)
        return self.grid.snap(result) if self.grid else result

    def macs(self) -> int:
        """Padding and inserted zeros are no work, nor are those of grouped or diagonal layers."""
        is_used = self.weights != 0
        if is_used.mean() > 0.5 or self.exact:
            is_used = np.ones_like(is_used)
        patches = 1 if self.patches is None else (self.patches != ZERO).sum(axis=0)
        return int((is_used.sum(axis=1) * patches).sum())


class Activation(Step):
    kind: Literal["activation"] = "activation"
    function: str
    """A key of `FUNCTIONS`."""
    parameters: tuple[float, ...] = ()

    def evaluate(self, values: Floats) -> Floats:
        return FUNCTIONS[self.function].evaluate(values, *self.parameters)

    def apply(self, tensors: Mapping[str, Floats]) -> Floats:
        return self.evaluate(tensors[self.source])


Operator = Literal["add", "subtract", "multiply", "maximum"]
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": np.maximum,
}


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

    def apply(self, tensors: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        source = tensors[self.source]
        return OPERATORS[self.operator](tensors[self.operand][:, : source.shape[1]], source)


class Gather(Step):
    """Positions in `source` followed by `others`. It is free when only Dense nodes read it."""

    kind: Literal["gather"] = "gather"
    others: tuple[str, ...] = ()
    positions: Ints

    def reads(self) -> tuple[str, ...]:
        return (self.source, *self.others)

    def apply(self, tensors: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        return pick(np.hstack([tensors[name] for name in self.reads()]), self.positions)


class State(Record):
    name: str
    """What the cell calls it."""
    size: int
    next: str
    """The cell's tensor that becomes the state in the next step."""
    initial: str | None = None
    """A tensor outside the loop. Without one, the state starts at zero."""


class Loop(Step):
    """Runs `cell` for each step, and gives the `output` of all steps, one after another.

    The cell reads only `item`, the states and its own tensors, and holds no loop. Its names are
    unique in the whole graph, and each holds all steps once the loop has run.
    """

    kind: Literal["loop"] = "loop"
    item: str
    items: Ints
    """Shape (steps, item size): positions in the source."""
    states: tuple[State, ...]
    cell: tuple["Node", ...]
    output: str

    def reads(self) -> tuple[str, ...]:
        return (self.source, *(state.initial for state in self.states if state.initial))

    def inner_names(self) -> list[str]:
        """The tensors that exist once in each step."""
        return [self.item, *(part.name for part in (*self.states, *self.cell))]


Node = Annotated[Dense | Activation | Combine | Gather | Loop, Field(discriminator="kind")]
Loop.model_rebuild()


def apply_node(node: Dense | Activation | Combine | Gather, tensors: Tensors) -> Floats:
    return node.apply(tensors)


def run_nodes(nodes: Sequence[Any], tensors: Tensors, apply: Callable[..., Any]) -> Tensors:
    """Add each node's result to `tensors`. `apply(node, tensors)` computes all but loops."""
    for node in nodes:
        if isinstance(node, Loop):
            tensors |= _run_loop(node, tensors, apply)
        else:
            tensors[node.name] = apply(node, tensors)
    return tensors


def _run_loop(loop: Loop, tensors: Tensors, apply: Callable[..., Any]) -> Tensors:
    source = tensors[loop.source]
    states = {
        s.name: tensors[s.initial] if s.initial else np.zeros((len(source), s.size), source.dtype)
        for s in loop.states
    }
    steps = []
    for positions in loop.items:
        steps.append(run_nodes(loop.cell, {loop.item: pick(source, positions), **states}, apply))
        states = {state.name: steps[-1][state.next] for state in loop.states}
    stacked = {name: np.hstack([step[name] for step in steps]) for name in steps[0]}
    return stacked | {loop.name: stacked[loop.output]}


def every_node(nodes: Sequence[Any]) -> Iterator[tuple[Any, int]]:
    """Each node, those of cells too, with the number of times that it runs."""
    for node in nodes:
        if isinstance(node, Loop):
            yield from ((inner, len(node.items)) for inner in node.cell)
        yield node, 1


class Graph(Record):
    inputs: int
    nodes: tuple[Node, ...]
    """In an order that computes every tensor before its use."""

    def run(self, rows: Floats) -> dict[str, Floats]:
        return run_nodes(self.nodes, {INPUT: rows}, apply_node)

    def macs(self) -> int:
        """Multiplications by weights, for one row."""
        nodes = every_node(self.nodes)
        return sum(node.macs() * times for node, times in nodes if isinstance(node, Dense))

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
    """One value per feature (of each row of a window), whose magnitudes rank the features."""
    scale: float

    def scores(self, tensors: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        """The score and the reconstruction error."""
        sums = {
            name: self.scale * np.einsum("ij,ij->i", tensors[name], tensors[name])
            for name in {self.residual, *self.terms}
        }
        return np.sum([sums[name] for name in self.terms], axis=0), sums[self.residual]
