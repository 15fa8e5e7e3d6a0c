"""A Loop over the steps of a sequence, which is how tf2onnx writes many recurrent layers."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from hls4ml_flow.importers.onnx.call import Call, Walk, one_example
from hls4ml_flow.importers.source import Blocked, Unsupported, blocked_by
from hls4ml_flow.monitor.windows import MAX_WINDOW
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.recurrent import custom_rnn
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError, stack

NOT_RECURRENT = "that is not a recurrent layer over one sequence"
Follow = Callable[[Sequence[onnx.NodeProto], Walk], None]
_UNKNOWN = Blocked(frozenset({Unsupported("A state", "")}))
"""Stands for all that is computed while the steps are counted."""


class _BlockedCellError(Exception):
    pass


class _Body:
    """Takes the step's number, a condition and carried values. Gives all but the number."""

    def __init__(self, call: Call, follow: Follow) -> None:
        self._call, self._follow, self._graph = call, follow, call.attribute("body")
        graph, outer = self._graph, call.walk.values
        self._constants = {name: x for name, x in outer.items() if not isinstance(x, Tensor)}
        self._constants |= {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        reads = [n for n in graph.node if any(isinstance(outer.get(x), Tensor) for x in n.input)]
        if len(reads) != 1 or reads[0].op_type != "Gather":
            raise UnsupportedUseError(NOT_RECURRENT)
        self._read = reads[0]
        self.initial = call.inputs[2:]
        # The others are counters, and weights that pass through.
        self.states = [
            at
            for at, value in enumerate(self.initial)
            if graph.input[2 + at].name != graph.output[1 + at].name
            and (isinstance(value, Tensor) or value.dtype.kind == "f")
        ]

    def run(
        self, builder: GraphBuilder, step: int, carried: Sequence[Any], item: Any
    ) -> tuple[Any, list[Any]]:
        """The position in the sequence that this step reads, and its outputs."""
        graph = self._graph
        given = zip(graph.input, [np.array(step), np.array(True), *carried], strict=True)
        values = self._constants | {info.name: value for info, value in given}
        values[self._read.output[0]] = item
        producers = {node.output[0]: node for node in graph.node}
        walk = dataclasses.replace(
            self._call.walk, builder=builder, values=values, producers=producers
        )
        self._follow([node for node in graph.node if node != self._read], walk)
        return values[self._read.input[1]], [values[info.name] for info in graph.output]

    def with_states(self, carried: Sequence[Any], states: Sequence[Any]) -> list[Any]:
        replaced = dict(zip(self.states, states, strict=True))
        return [replaced.get(at, value) for at, value in enumerate(carried)]

    def count(self) -> tuple[Tensor, list[Any]]:
        """The item of each step, and the counters' final values."""
        call = self._call
        positions: list[Any] = []
        carried = self.with_states(self.initial, [_UNKNOWN] * len(self.states))
        goes_on, most = call.constant(1, 1.0), call.constant(0, np.inf)
        while goes_on and len(positions) < most:
            position, (goes_on, *results) = self.run(
                call.builder, len(positions), carried, _UNKNOWN
            )
            if blocked_by([position, goes_on]) or len(positions) == MAX_WINDOW:
                raise UnsupportedUseError(NOT_RECURRENT)
            carried = self.with_states(results[: len(carried)], [_UNKNOWN] * len(self.states))
            positions.append(position)
        axis = Call(self._read, [], call.walk).attribute("axis", 0)
        sequence = call.walk.values[self._read.input[0]]
        return stack([sequence.take(position, axis) for position in positions]), carried


def loop(call: Call, follow: Follow) -> Any:
    """`follow` converts nodes, and adds their results to a walk's values."""
    read = {name for node in call.attribute("body").node for name in node.input}
    if blocked := blocked_by(call.walk.values.get(name) for name in read):
        return blocked
    body = _Body(call, follow)
    items, carried = body.count()
    batch, initial = items.shape[1], [one_example(call.tensor(2 + at)) for at in body.states]

    def as_batch(x: Tensor) -> Tensor:
        return x.broadcast_to((batch, *x.shape))

    def step(builder: GraphBuilder, item: Tensor, states: list[Tensor]) -> list[Tensor]:
        given = body.with_states(body.initial, list(map(as_batch, states)))
        _, (_, *results) = body.run(builder, 0, given, as_batch(item))
        wanted = [*(results[at] for at in body.states), *results[len(given) :]]
        if blocked := blocked_by(wanted):
            raise _BlockedCellError(blocked)
        if len(results) > len(given) + 1 or not all(isinstance(x, Tensor) for x in wanted):
            raise UnsupportedUseError(NOT_RECURRENT)
        return [one_example(x) for x in wanted]

    try:
        outputs, *finals = custom_rnn(
            call.builder, call.label, one_example(items, 1), initial, step
        )
    except _BlockedCellError as error:
        return error.args[0]
    return [
        *body.with_states(carried, list(map(as_batch, finals))),
        as_batch(outputs).moveaxis(0, 1),
    ]
