"""What the engine can do in one sweep over a layer, and exact values built from that.

An operation is a matrix product, then optionally a table, then optionally an operand. Each of those
three stages ends in a shift and a limit. Work joins the latest operation when that is exact, and
otherwise starts a new one that multiplies by the identity.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from hls4ml_flow.network.graph import Operator
from hls4ml_flow.records import Ints

Rounding = Literal["floor", "half_up", "half_even", "toward_zero"]
TAG_SCORE, TAG_RESIDUAL, TAG_RANKED = 1, 2, 4
TAG_OUTPUT = 1


@dataclass(frozen=True)
class Format:
    bits: int
    fraction: int
    signed: bool = True
    rounding: Rounding = "floor"
    wraps: bool = False

    @property
    def low(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def high(self) -> int:
        return (1 << self.bits - self.signed) - 1


@dataclass
class Stage:
    low: int
    high: int
    """The bounds of the stage's result."""
    shift: int = 0
    rounding: Rounding = "floor"
    limit: Format | None = None
    watched: bool = False


@dataclass
class Table:
    base: Ints
    slope: Ints
    offset_bits: int


@dataclass(eq=False)
class Tensor:
    name: str
    size: int


@dataclass(eq=False)
class Operation(Tensor):
    source: Tensor
    weights: Ints
    bias: Ints
    sum: Stage
    sum_bound: int
    product_shift: int = 0
    product_rounds: bool = False
    relu_before: bool = False
    relu_after: bool = False
    table: Table | None = None
    line: Stage | None = None
    operator: Operator | None = None
    operand: Tensor | None = None
    combined: Stage | None = None
    tags: int = 0

    @property
    def stages(self) -> list[Stage]:
        return [stage for stage in (self.sum, self.line, self.combined) if stage]


@dataclass(frozen=True)
class Value:
    """The leading `size` elements of a tensor. While `is_open`, nothing else reads the tensor, so
    its operation may be extended.
    """

    tensor: Tensor
    size: int
    fraction: int
    low: int
    high: int
    is_open: bool = False

    @property
    def operation(self) -> Operation | None:
        is_whole = self.is_open and self.size == self.tensor.size
        return self.tensor if is_whole and isinstance(self.tensor, Operation) else None


@dataclass
class Lowered:
    """A network as operations, in the order they run."""

    input: Tensor
    input_format: Format
    operations: list[Operation] = field(default_factory=list)
    name: str = ""
    """Of the layer being lowered."""

    def input_value(self) -> Value:
        held = self.input_format
        return Value(self.input, self.input.size, held.fraction, held.low, held.high)

    def product(
        self, source: Value, weights: Ints, bias: Ints, fraction: int, dropped: int = 0
    ) -> Value:
        """`source @ weights + bias`, each product losing its `dropped` low bits first."""
        exact = weights.astype(object)
        positive = np.maximum(exact, 0).sum(axis=0)
        negative = exact.sum(axis=0) - positive
        slack = len(weights) if dropped else 0
        lows = ((positive * min(source.low, 0) + negative * max(source.high, 0)) >> dropped) - slack
        highs = (
            (positive * max(source.high, 0) + negative * min(source.low, 0)) >> dropped
        ) + slack
        low, high = int((lows + bias).min()), int((highs + bias).max())
        bound = max(-low, high, int(-lows.min()), int(highs.max()))
        operation = Operation(
            self.name,
            weights.shape[1],
            source.tensor,
            weights,
            bias,
            Stage(low, high),
            bound,
            dropped,
        )
        self.operations.append(operation)
        return _result(operation, fraction)

    def copy(self, value: Value, extra_bits: int = 0) -> Value:
        """The same numbers from a fresh operation, with more fraction bits."""
        identity = np.eye(value.size, dtype=np.int64) << extra_bits
        return self.product(value, identity, identity[0] * 0, value.fraction + extra_bits)

    def cast(self, value: Value, target: Format) -> Value:
        shift = value.fraction - target.fraction
        if shift == 0 and target.low <= value.low and value.high <= target.high:
            return value
        if shift < 0 or not _absorbs(value.operation, shift, target):
            value, shift = self.copy(value, max(0, -shift)), max(0, shift)
        assert value.operation
        stage = value.operation.stages[-1]
        if shift:
            stage.shift, stage.rounding = shift, target.rounding
        low, high = value.low >> shift, -(-value.high >> shift)
        if stage.limit or low < target.low or high > target.high:
            stage.limit = target
            low, high = (target.low, target.high) if target.wraps else _clipped(low, high, target)
        stage.low, stage.high = low, high
        return _result(value.operation, target.fraction)

    def relu(self, value: Value) -> Value:
        if value.low >= 0:
            return value
        operation = value.operation
        if not operation or len(operation.stages) > 1 or operation.sum.watched:
            return self.relu(self.copy(value))
        if operation.sum.limit and operation.sum.limit.wraps:
            operation.relu_after = True
        else:
            operation.relu_before = True
        operation.sum.low, operation.sum.high = 0, max(0, operation.sum.high)
        return _result(operation, value.fraction)

    def look_up(self, value: Value, table: Table, fraction: int) -> Value:
        if not value.operation or len(value.operation.stages) > 1:
            value = self.copy(value)
        operation = value.operation
        assert operation
        ends = np.array([table.base, table.base + table.slope * (2**table.offset_bits - 1)])
        operation.table, operation.line = table, Stage(int(ends.min()), int(ends.max()))
        return _result(operation, fraction)

    def combine(self, operand: Value, operator: Operator, value: Value) -> Value:
        fraction = operand.fraction + value.fraction
        if operator != "multiply":
            fraction = max(operand.fraction, value.fraction)
            if operand.fraction < fraction:
                operand = self.copy(operand, fraction - operand.fraction)
            if value.fraction < fraction:
                value = self.copy(value, fraction - value.fraction)
        if not value.operation or value.operation.combined or value.tensor is operand.tensor:
            value = self.copy(value)
        operation = value.operation
        assert operation
        # Nothing reads an open operation yet, so it can move behind its new operand.
        self.operations.remove(operation)
        self.operations.append(operation)
        corners = [
            {"add": a + b, "subtract": a - b, "multiply": a * b}[operator]
            for a in (operand.low, operand.high)
            for b in (value.low, value.high)
        ]
        operation.operator, operation.operand = operator, operand.tensor
        operation.combined = Stage(min(corners), max(corners))
        return _result(operation, fraction)

    def watch(self, value: Value, held: Format) -> None:
        """Saturate the row when this value, just computed, is at either end of its format."""
        assert isinstance(value.tensor, Operation)
        if value.low <= held.low or value.high >= held.high:
            stage = value.tensor.stages[-1]
            stage.limit, stage.watched = held, True

    def emit(self, value: Value, tags: int) -> Value:
        if not isinstance(value.tensor, Operation) or value.size != value.tensor.size:
            value = self.copy(value)
        assert isinstance(value.tensor, Operation)
        value.tensor.tags |= tags
        return replace(value, is_open=False)


def _result(operation: Operation, fraction: int) -> Value:
    stage = operation.stages[-1]
    return Value(operation, operation.size, fraction, stage.low, stage.high, is_open=True)


def _clipped(low: int, high: int, target: Format) -> tuple[int, int]:
    return min(max(low, target.low), target.high), max(min(high, target.high), target.low)


def _absorbs(operation: Operation | None, shift: int, target: Format) -> bool:
    """Whether the operation's last stage can do this cast as well as its own."""
    if operation is None:
        return False
    stage = operation.stages[-1]
    if stage.watched or (shift and stage.shift):
        return False
    if earlier := stage.limit:
        # Wrapping at one bit and then at a lower one is the same as wrapping at the lower.
        is_lower = target.bits - target.fraction <= earlier.bits - earlier.fraction
        is_plain = target.rounding != "toward_zero" and not operation.relu_after
        if not (earlier.wraps and target.wraps and is_lower and is_plain):
            return False
    if stage is operation.sum or not shift:
        return True
    can_shift = stage is operation.line or operation.operator == "multiply"
    return can_shift and target.rounding in ("floor", "half_up")
