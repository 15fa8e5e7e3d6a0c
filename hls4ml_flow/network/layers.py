"""Dense and element-wise layers. Here and in the other layer modules, channels come last."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hls4ml_flow.network.builder import (
    EXACT_BIAS_BITS,
    EXACT_WEIGHT_BITS,
    GraphBuilder,
    can_be_exact,
    is_binary,
)
from hls4ml_flow.network.functions import FUNCTIONS
from hls4ml_flow.network.graph import OPERATORS, ZERO, Activation, Combine, Dense, Gather, Operator
from hls4ml_flow.network.tensor import (
    Tensor,
    UnsupportedUseError,
    broadcast,
    concatenate,
    distinct,
    in_stored_order,
)
from hls4ml_flow.records import Floats

Merge = Operator | Literal["minimum"]


def dense(
    builder: GraphBuilder,
    label: str,
    x: Tensor,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    exact: bool = False,
) -> Tensor:
    """`x @ weights + bias` on the last axis.

    `exact` says that the weights come from a trained quantizer. It has effect if they are binary
    fractions.
    """
    matrix = np.asarray(weights, np.float64)
    if matrix.ndim != 2 or len(matrix) != x.shape[-1] or not matrix.size or not x.size:
        raise ValueError(f"the weights of {label} do not fit its input")
    offset = np.zeros(matrix.shape[1]) + (0.0 if bias is None else np.asarray(bias, np.float64))
    if x.is_constant():
        return Tensor.constant(x.offset @ matrix + offset)
    exact = exact and is_binary(matrix, EXACT_WEIGHT_BITS)
    patches = x.reshape(-1, len(matrix))
    first, inverse = distinct(*patches.arrays)
    patches, folded, shifts = fold_input(builder, patches[first], matrix, exact)
    if len(first) == 1:  # In the order in which they are stored, the inputs need no table.
        order = np.argsort(patches.addresses[0], kind="stable")
        order = order[patches.addresses[0, order] != ZERO]
        patches, folded = patches[:, order], folded[order]
    shifts = shifts + offset
    inner = shifts[0] if not exact or is_binary(shifts[0], EXACT_BIAS_BITS) else 0 * offset
    result = builder.add_dense(label, patches, weights=folded, bias=inner, exact=exact)
    return result.then(offset=shifts - inner)[inverse].reshape(*x.shape[:-1], -1)


def fold_input(
    builder: GraphBuilder, patches: Tensor, weights: Floats, exact: bool = False
) -> tuple[Tensor, Floats, Floats]:
    """Patches, weights for their bare addresses, and what the offsets add to each patch's sums.

    A step that differs between patches, as an offset does beside padding, is settled first.
    """
    builder.note_use(patches)
    is_read = patches.addresses != ZERO
    gain = patches.gain[is_read.argmax(axis=0), np.arange(len(weights))]
    offsets = np.where(np.abs(patches.offset) < 1e-12, 0.0, patches.offset)
    folded = gain[:, None] * weights
    is_shared = ((patches.gain == gain) | ~is_read).all() and (offsets == offsets[0]).all()
    is_allowed = not exact or can_be_exact(folded, offsets[0] @ weights)
    if is_shared and is_allowed and not builder.is_free_to_settle(patches):
        return patches, folded, np.tile(offsets[0] @ weights, (len(offsets), 1))
    patches = builder.settle(patches)
    return patches, weights, patches.offset @ weights


def share_weights(builder: GraphBuilder, x: Tensor) -> Tensor:
    """If `x` joins the results of one layer that was applied step by step, make that one node."""
    nodes: list[Any] = [builder.nodes.get(key) for key, _ in builder.parts(x)]
    if len(nodes) < 2 or not all(_is_same_layer(node, nodes[0]) for node in nodes):
        return x
    first = nodes[0]
    if isinstance(first, Activation):
        sums = concatenate([builder.tensor(node.source) for node in nodes], 0)
        if (shared := share_weights(builder, sums)) is sums:
            return x
        merged = activation(builder, shared, first.function, first.parameters)
    else:
        fields = {name: getattr(first, name) for name in ("weights", "bias", "grid", "exact")}
        patches = concatenate([_patches(builder, node) for node in nodes], 0)
        merged = builder.add_dense(builder.labels[first.name], patches, **fields).reshape(-1)
    before = np.concatenate([builder.tensor(node.name).addresses for node in nodes])
    moved = merged.addresses[np.searchsorted(before, x.addresses)]
    return Tensor(np.where(x.addresses == ZERO, ZERO, moved), x.gain, x.offset)


def _is_same_layer(node: Any, other: Any) -> bool:
    if not isinstance(node, Dense | Activation) or type(node) is not type(other):
        return False
    settings = (field for field, _ in node if field not in {"name", "source", "patches"})
    return all(np.array_equal(getattr(node, field), getattr(other, field)) for field in settings)


def _patches(builder: GraphBuilder, node: Dense) -> Tensor:
    source, gather = builder.tensor(node.source), builder.nodes.get(node.source)
    if isinstance(gather, Gather):
        source = concatenate([builder.tensor(key) for key in gather.reads()], 0)
        source = source.pad([(0, 1)])[gather.positions]
    return source[None] if node.patches is None else source.pad([(0, 1)])[node.patches]


def activation(
    builder: GraphBuilder, x: Tensor, function: str, parameters: Sequence[float] = ()
) -> Tensor:
    """`function` is a key of `FUNCTIONS`. It is computed once for each distinct element."""
    values = tuple(map(float, parameters))
    addresses = x.addresses.copy()
    for key, chosen in builder.parts(x):
        (part,), inverse = in_stored_order(x[chosen])
        label, source = f"{builder.labels[key]}_{function}", builder.store(part)
        node = Activation(name=label, source=source, function=function, parameters=values)
        addresses[chosen] = builder.add(node, part.size).addresses[inverse]
    constants = FUNCTIONS[function].evaluate(np.where(addresses == ZERO, x.offset, 0.0), *values)
    return Tensor.plain(addresses).then(offset=np.where(addresses == ZERO, constants, 0.0))


def parametric_relu(builder: GraphBuilder, label: str, x: Tensor, slopes: ArrayLike) -> Tensor:
    """A leaky ReLU whose slopes broadcast against `x`."""
    slope = np.asarray(slopes, np.float64)
    if slope.min() == slope.max():
        return activation(builder, x, "leaky_relu", [slope.max()])
    x = builder.settle(x)
    below = activation(builder, x.then(-1.0), "relu").then(1 - slope)
    return combine(builder, label, x, "add", below)


def clip(builder: GraphBuilder, x: Tensor, low: float = -np.inf, high: float = np.inf) -> Tensor:
    """With one limit this is a ReLU, which needs no table."""
    if high == np.inf:
        return x if low == -np.inf else activation(builder, x.then(1, -low), "relu").then(1, low)
    if low == -np.inf:
        return clip(builder, x.then(-1.0), low=-high).then(-1.0)
    return activation(builder, x, "clip", (low, high))


def power(builder: GraphBuilder, label: str, x: Tensor, exponent: float) -> Tensor:
    logarithm = builder.before(x, "exp")
    if logarithm and (x.gain > 0).all() and not x.offset.any():
        return activation(builder, logarithm.then(exponent), "exp").then(x.gain**exponent)
    if exponent == 0.5:
        return activation(builder, x, "sqrt")
    if exponent not in {1, 2, 3}:
        raise UnsupportedUseError("with an exponent other than 0.5, 1, 2 or 3")
    if exponent == 1:
        return x
    return combine(builder, label, x, "multiply", power(builder, label, x, exponent - 1))


def batch_norm(
    x: Tensor,
    gamma: ArrayLike,
    beta: ArrayLike,
    mean: ArrayLike,
    variance: ArrayLike,
    epsilon: float,
) -> Tensor:
    """The statistics broadcast against `x`."""
    gain = np.asarray(gamma, np.float64) / np.sqrt(np.asarray(variance, np.float64) + epsilon)
    return x.then(gain, np.asarray(beta, np.float64) - np.asarray(mean, np.float64) * gain)


def merge(builder: GraphBuilder, label: str, operator: Merge, tensors: Sequence[Tensor]) -> Tensor:
    """Any number of tensors, combined from the left."""
    if operator == "minimum":
        return merge(builder, label, "maximum", [x.then(-1.0) for x in tensors]).then(-1.0)
    return reduce(lambda left, right: combine(builder, label, left, operator, right), tensors)


def combine(
    builder: GraphBuilder, label: str, left: Tensor, operator: Operator, right: Tensor
) -> Tensor:
    """`left <operator> right`, with broadcasting. Either may be a `Tensor.constant`."""
    left, right = broadcast(left, right)
    if left.is_constant() or right.is_constant():
        return _with_constant(builder, left, operator, right)
    if operator in {"add", "subtract"} and np.array_equal(left.addresses, right.addresses):
        apply = OPERATORS[operator]
        return Tensor(
            left.addresses, apply(left.gain, right.gain), apply(left.offset, right.offset)
        )
    shape, left, right = left.shape, left.reshape(-1), right.reshape(-1)
    left, right, gain, offset = _postpone_steps(builder, left, operator, right)

    def is_costly_to_reorder(x: Tensor) -> tuple[int, bool]:
        return len(np.unique(x.addresses)), not builder.is_free_to_settle(x)

    if is_costly_to_reorder(left) >= is_costly_to_reorder(right):
        (left, right), inverse = in_stored_order(left, right)
    else:
        (right, left), inverse = in_stored_order(right, left)
    operand, source = builder.store(left), builder.store(right)
    # The engine fuses a Combine with the layer that computes its source.
    is_operand_later = builder.tensor(operand).addresses[0] > builder.tensor(source).addresses[0]
    if is_operand_later and operator != "subtract":
        operand, source = source, operand
    node = Combine(name=label, operand=operand, operator=operator, source=source)
    return builder.add(node, left.size)[inverse].then(gain, offset).reshape(*shape)


def _with_constant(
    builder: GraphBuilder, left: Tensor, operator: Operator, right: Tensor
) -> Tensor:
    x, constant = (left, right.offset) if right.is_constant() else (right, left.offset)
    if operator == "multiply":
        return x.then(gain=constant)
    if operator == "maximum":
        return clip(builder, x.then(offset=-constant), low=0.0).then(offset=constant)
    if operator == "add":
        return x.then(offset=constant)
    return x.then(offset=-constant) if x is left else x.then(-1.0, constant)


def _postpone_steps(
    builder: GraphBuilder, left: Tensor, operator: Operator, right: Tensor
) -> tuple[Tensor, Tensor, ArrayLike, ArrayLike]:
    """Move affine steps behind the operator where that saves a diagonal layer ahead of it."""
    if all(x.is_plain() or builder.is_free_to_settle(x) for x in (left, right)):
        return left, right, 1.0, 0.0
    bare = Tensor.plain(left.addresses), Tensor.plain(right.addresses)
    has_same_gain = np.array_equal(left.gain, right.gain)
    if operator == "multiply" and not (left.offset.any() or right.offset.any()):
        return *bare, left.gain * right.gain, 0.0
    if operator == "maximum" and has_same_gain and (left.gain > 0).all():
        if np.array_equal(left.offset, right.offset):
            return *bare, left.gain, left.offset
    elif operator in {"add", "subtract"} and has_same_gain and not builder.is_free_to_settle(right):
        return *bare, left.gain, OPERATORS[operator](left.offset, right.offset)
    return left, right, 1.0, 0.0
