"""Recurrent layers over tensors of shape (steps, channels). For a reversed one, give `x[::-1]`.

Each returns the outputs of all steps, and then its final states. A cell's nodes are ordered for the
engine, which fuses a Dense, an Activation and a Combine that follow from each other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.functions import FUNCTIONS
from hls4ml_flow.network.graph import (
    INPUT,
    Activation,
    Combine,
    Dense,
    Gather,
    Loop,
    Operator,
    State,
)
from hls4ml_flow.network.layers import fold_input
from hls4ml_flow.network.rewrite import needed, renamed
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError, check_size
from hls4ml_flow.records import Floats

Curve = tuple[str, Sequence[float]] | None
"""A key of `FUNCTIONS` with its parameters, or None for no activation."""
_SIGMOID: Curve = ("sigmoid", ())
_TANH: Curve = ("tanh", ())


@dataclass(frozen=True)
class Gate:
    """`item @ kernel + bias + state @ recurrent + recurrent_bias`."""

    kernel: Floats
    recurrent: Floats
    bias: Floats
    recurrent_bias: Floats


def split_gates(
    kernel: Any, recurrent: Any, bias: Any = None, recurrent_bias: Any = None
) -> list[Gate]:
    """From arrays that hold the gates side by side on their last axis."""
    units, width = np.shape(recurrent)
    biases = (np.zeros(width) if b is None else b for b in (bias, recurrent_bias))
    arrays = (np.asarray(array, np.float64) for array in (kernel, recurrent, *biases))
    parts = (np.split(array, width // units, axis=-1) for array in arrays)
    return [Gate(*gate) for gate in zip(*parts, strict=True)]


class _Cell:
    """Collects the nodes of one step. An affine step pending on `x` goes into their weights."""

    def __init__(self, builder: GraphBuilder, label: str, x: Tensor, units: int) -> None:
        check_size(x.shape[0], units)
        builder.sequences.append(x)
        self._builder, self._label, self._units = builder, label, units
        identity = np.eye(x.shape[1])
        items, self._gain, offsets = fold_input(builder, builder.in_order(x), identity)
        if (offsets != offsets[0]).any():
            items = builder.tensor(builder.store(items)).reshape(*x.shape)
            offsets = items.offset
        self._offset = offsets[0]
        self._source, self._items = builder.locate(items)
        self._nodes: list[Any] = []
        self._joined: dict[str, str] = {}
        self.item = self.reserve("item", x.shape[1])

    def reserve(self, role: str, size: int | None = None) -> str:
        steps = len(self._items)
        return self._builder.reserve(f"{self._label}_{role}", steps * (size or self._units))

    def _add(self, kind: type, role: str, size: int | None = None, **fields: Any) -> str:
        self._nodes.append(kind(name=self.reserve(role, size), **fields))
        return str(self._nodes[-1].name)

    def of_item(self, role: str, gate: Gate) -> str:
        weights, bias = self._gain @ gate.kernel, gate.bias + self._offset @ gate.kernel
        return self._add(Dense, role, source=self.item, weights=weights, bias=bias)

    def of_state(self, role: str, gate: Gate, state: str) -> str:
        return self._add(
            Dense, role, source=state, weights=gate.recurrent, bias=gate.recurrent_bias
        )

    def gate(self, role: str, gate: Gate, state: str, curve: Curve, sign: float = 1.0) -> str:
        weights = np.vstack([self._gain @ gate.kernel, gate.recurrent])
        bias = gate.bias + gate.recurrent_bias + self._offset @ gate.kernel
        if state not in self._joined:
            size = len(weights)
            self._joined[state] = self._add(
                Gather, "joined", size, source=self.item, others=(state,), positions=np.arange(size)
            )
        source = self._joined[state]
        total = self._add(Dense, role, source=source, weights=sign * weights, bias=sign * bias)
        return self.activation(role, total, curve)

    def activation(self, role: str, source: str, curve: Curve) -> str:
        if curve is None:
            return source
        name, values = curve
        return self._add(
            Activation, f"{role}_{name}", source=source, function=name, parameters=tuple(values)
        )

    def combine(self, role: str, operand: str, operator: Operator, source: str) -> str:
        return self._add(Combine, role, operand=operand, operator=operator, source=source)

    def adopt(
        self, inner: GraphBuilder, results: Sequence[Tensor], names: dict[str, str]
    ) -> list[str]:
        """Take over another builder's nodes. `names` has this cell's names for what they read."""
        keys = [inner.store(x) for x in results]
        for node in needed(list(inner.nodes.values()), keys):
            if INPUT in node.reads() or isinstance(node, Loop):
                raise UnsupportedUseError("with a constant state or a loop inside")
            names[node.name] = self.reserve(inner.labels[node.name], inner.tensor(node.name).size)
            self._nodes.append(renamed(node, names))
        if not inner.nodes.keys() >= set(keys):
            raise UnsupportedUseError("with a state that is only handed on")
        return [names[key] for key in keys]

    def scaled(self, item: Tensor) -> Tensor:
        """The item with the affine step that is pending on the sequence."""
        return item.then(self._gain.diagonal(), self._offset)

    def run(
        self, *states: tuple[str, str, Tensor | None], output: str | None = None
    ) -> list[Tensor]:
        """Each state is (its name, its next value, its initial value). `output` is the first."""
        builder, steps = self._builder, len(self._items)

        def history(key: str) -> Tensor:
            return builder.tensor(key).reshape(steps, -1)

        records = tuple(
            State(
                name=name, size=history(name).shape[1], next=after, initial=self._initial(initial)
            )
            for name, after, initial in states
        )
        loop = Loop(
            name=self._label,
            source=self._source,
            item=self.item,
            items=self._items,
            states=records,
            cell=tuple(self._nodes),
            output=output or records[0].next,
        )
        outputs = builder.add(loop, history(loop.output).size).reshape(steps, -1)
        finals = (outputs if s.next == loop.output else history(s.next) for s in records)
        return [outputs, *(values[-1] for values in finals)]

    def _initial(self, x: Tensor | None) -> str | None:
        if x is None or (x.is_constant() and not x.offset.any()):
            return None
        return self._builder.store(x)


def simple_rnn(
    builder: GraphBuilder,
    label: str,
    x: Tensor,
    gate: Gate,
    initial: Tensor | None = None,
    *,
    activation: Curve = _TANH,
) -> list[Tensor]:
    cell = _Cell(builder, label, x, len(gate.recurrent))
    hidden = cell.reserve("state")
    return cell.run((hidden, cell.gate("sum", gate, hidden, activation), initial))


def lstm(
    builder: GraphBuilder,
    label: str,
    x: Tensor,
    gates: Sequence[Gate],
    initial: Sequence[Tensor | None] = (None, None),
    *,
    activation: Curve = _TANH,
    gate_activation: Curve = _SIGMOID,
) -> list[Tensor]:
    """The gates are input, forget, candidate and output. The states are hidden and memory."""
    entry, forget, candidate, output = gates
    cell = _Cell(builder, label, x, len(entry.recurrent))
    hidden, memory = cell.reserve("state"), cell.reserve("memory")
    proposed = cell.gate("candidate", candidate, hidden, activation)
    keeping = cell.gate("forget", forget, hidden, gate_activation)
    kept = cell.combine("kept", memory, "multiply", keeping)
    adding = cell.gate("input", entry, hidden, gate_activation)
    added = cell.combine("added", proposed, "multiply", adding)
    showing = cell.gate("output", output, hidden, gate_activation)
    next_memory = cell.combine("next_memory", kept, "add", added)
    shown = cell.activation("memory", next_memory, activation)
    next_hidden = cell.combine("next_state", showing, "multiply", shown)
    return cell.run((hidden, next_hidden, initial[0]), (memory, next_memory, initial[1]))


def gru(
    builder: GraphBuilder,
    label: str,
    x: Tensor,
    gates: Sequence[Gate],
    initial: Tensor | None = None,
    *,
    reset_after: bool = True,
    activation: Curve = _TANH,
    gate_activation: Curve = _SIGMOID,
) -> list[Tensor]:
    """The gates are update, reset and candidate.

    `z * h + (1 - z) * n` is computed as `h - (1 - z) * (h - n)`, with `1 - z` from a negated gate.
    """
    if not _is_symmetric(gate_activation):
        raise UnsupportedUseError("with gates that are not sigmoids")
    update, reset, candidate = gates
    cell = _Cell(builder, label, x, len(update.recurrent))
    hidden = cell.reserve("state")
    recalled = cell.of_state("recalled", candidate, hidden) if reset_after else hidden
    resetting = cell.gate("reset", reset, hidden, gate_activation)
    admitted = cell.combine("admitted", recalled, "multiply", resetting)
    if reset_after:
        total = cell.combine("sum", admitted, "add", cell.of_item("candidate", candidate))
    moving = cell.gate("update", update, hidden, gate_activation, sign=-1.0)
    if reset_after:
        proposed = cell.activation("candidate", total, activation)
    else:
        proposed = cell.gate("candidate", candidate, admitted, activation)
    gap = cell.combine("gap", hidden, "subtract", proposed)
    change = cell.combine("change", moving, "multiply", gap)
    return cell.run((hidden, cell.combine("next_state", hidden, "subtract", change), initial))


def custom_rnn(
    builder: GraphBuilder,
    label: str,
    x: Tensor,
    initial: Sequence[Tensor],
    step: Callable[[GraphBuilder, Tensor, list[Tensor]], list[Tensor]],
) -> list[Tensor]:
    """`step` takes an item and the states. It gives the next states, and perhaps then an output."""
    if x.ndim != 2 or not initial or any(state.ndim != 1 for state in initial):
        raise UnsupportedUseError("whose items and states are not vectors")
    cell, inner = _Cell(builder, label, x, initial[0].size), GraphBuilder(1)
    states = [cell.reserve("state", state.size) for state in initial]
    keys = [inner.reserve("item", x.shape[1]), *(inner.reserve("state", s.size) for s in initial)]
    results = step(inner, cell.scaled(inner.tensor(keys[0])), list(map(inner.tensor, keys[1:])))
    names = cell.adopt(inner, results, dict(zip(keys, [cell.item, *states], strict=True)))
    return cell.run(*zip(states, names, initial, strict=False), output=names[-1])


def _is_symmetric(curve: Curve) -> bool:
    if curve is None:
        return False
    values = FUNCTIONS[curve[0]].evaluate(np.linspace(-8, 8, 33), *curve[1])
    return bool(np.allclose(values + values[::-1], 1))
