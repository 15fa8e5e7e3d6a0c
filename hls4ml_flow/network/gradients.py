"""Reverse-mode derivatives of a graph. Rounding onto a trained grid counts as the identity."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from hls4ml_flow.network.graph import (
    ZERO,
    Activation,
    Combine,
    Dense,
    Gather,
    Loop,
    Node,
    Tensors,
)
from hls4ml_flow.records import Floats, Ints

_RELATIVE_STEP = 1e-4


def backward(nodes: Sequence[Node], tensors: Mapping[str, Floats], gradients: Tensors) -> Tensors:
    """Complete `gradients`, which holds those of some results, for all that lead to them.

    `tensors` is from a run of the nodes. Each row has gradients of its own.
    """
    for node in reversed(nodes):
        if isinstance(node, Loop):
            _through_loop(node, tensors, gradients)
        elif node.name in gradients:
            parts = _through(node, tensors, gradients[node.name])
            for name, part in zip(node.reads(), parts, strict=True):
                _add(gradients, name, part)
    return gradients


def _add(gradients: Tensors, name: str, part: Floats) -> None:
    gradients[name] = gradients[name] + part if name in gradients else part


def _scatter(gradient: Floats, positions: Ints, size: int) -> Floats:
    """The reverse of `pick`."""
    places = np.flatnonzero(positions != ZERO)
    ones = np.ones(len(places), gradient.dtype)
    matrix = csr_array((ones, (places, positions.ravel()[places])), (positions.size, size))
    return np.asarray(gradient.reshape(-1, positions.size) @ matrix)


def _through(
    node: Dense | Activation | Combine | Gather, tensors: Mapping[str, Floats], gradient: Floats
) -> Sequence[Floats]:
    source = tensors[node.source]
    if isinstance(node, Dense):
        back = gradient.reshape(-1, len(node.bias)) @ node.weights.T.astype(gradient.dtype)
        return [back if node.patches is None else _scatter(back, node.patches, source.shape[1])]
    if isinstance(node, Gather):
        ends = np.cumsum([tensors[name].shape[1] for name in node.reads()])
        return np.split(_scatter(gradient, node.positions, ends[-1]), ends[:-1], axis=1)
    if isinstance(node, Activation):
        if node.function == "relu":
            return [gradient * (source > 0)]
        step = _RELATIVE_STEP * (1 + np.abs(source))
        slope = (node.evaluate(source + step) - tensors[node.name]) / step
        return [gradient * slope.astype(gradient.dtype)]
    operand = tensors[node.operand][:, : source.shape[1]]
    to_source: Floats
    to_operand: Floats
    if node.operator == "multiply":
        to_source, to_operand = gradient * operand, gradient * source
    elif node.operator == "maximum":
        to_source, to_operand = gradient * (source > operand), gradient * (source <= operand)
    else:
        to_source, to_operand = gradient if node.operator == "add" else -gradient, gradient
    unused = tensors[node.operand].shape[1] - source.shape[1]
    return [to_source, np.pad(to_operand, ((0, 0), (0, unused))) if unused else to_operand]


def _through_loop(loop: Loop, tensors: Mapping[str, Floats], gradients: Tensors) -> None:
    names, count = loop.inner_names(), len(loop.items)
    if loop.name in gradients:
        _add(gradients, loop.output, gradients[loop.name])
    values = {name: np.split(tensors[name], count, axis=1) for name in names}
    outside = {n: np.split(gradients[n], count, axis=1) for n in names if n in gradients}
    steps: list[Tensors] = []
    for step in reversed(range(count)):
        inner = {name: parts[step] for name, parts in outside.items()}
        for state in loop.states:
            if steps and state.name in steps[-1]:
                _add(inner, state.next, steps[-1][state.name])
        steps.append(backward(loop.cell, {name: values[name][step] for name in names}, inner))
    for name in names:
        zeros = np.zeros_like(values[name][0])
        gradients[name] = np.hstack([found.get(name, zeros) for found in reversed(steps)])
    size = tensors[loop.source].shape[1]
    _add(gradients, loop.source, _scatter(gradients[loop.item], loop.items, size))
    for state in loop.states:
        if state.initial:
            _add(gradients, state.initial, gradients[state.name][:, : state.size])
