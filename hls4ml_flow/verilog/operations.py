"""Exact arithmetic built from engine operations.

Work joins the latest operation when that is exact, and otherwise starts a new one that multiplies
by the identity.
"""

from dataclasses import dataclass, field

import numpy as np

from hls4ml_flow.network.graph import OPERATORS, Operator
from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.records import Ints
from hls4ml_flow.verilog.values import Format, Operation, Stage, Table, Tensor, Value


@dataclass
class Lowered:
    """A network as operations, in the order they run."""

    input: Tensor
    input_format: Format
    operations: list[Operation] = field(default_factory=list)
    name: str = ""
    """Of the layer being lowered."""

    @property
    def value_bits(self) -> int:
        """Of a word that holds any value, and any range that one is limited to."""
        stages = [stage for operation in self.operations for stage in operation.stages]
        formats = [self.input_format, *(stage.limit for stage in stages if stage.limit)]
        return max(
            2,
            *(signed_bits(held.low, held.high) for held in formats),
            *(signed_bits(stage.low, stage.high) for stage in stages),
        )

    def input_value(self) -> Value:
        held = self.input_format
        return Value.whole(self.input, held.fraction, held.low, held.high)

    def product(
        self,
        source: Value,
        weights: Ints,
        bias: Ints,
        fraction: int,
        patches: Ints | None = None,
        dropped: int = 0,
        keeps_zeros: bool = False,
    ) -> Value:
        """`patch @ weights + bias` for each patch, each product losing its `dropped` low bits."""
        patches = np.arange(source.size)[None] if patches is None else patches
        positive = np.maximum(weights, 0).sum(axis=0).astype(object)
        negative = weights.sum(axis=0) - positive
        least, most = min(source.low, 0), max(source.high, 0)
        slack = len(weights) if dropped else 0
        lows = ((positive * least + negative * most) >> dropped) - slack
        highs = ((positive * most + negative * least) >> dropped) + slack
        low, high = int((lows + bias).min()), int((highs + bias).max())
        rows, columns = np.nonzero((weights != 0) | keeps_zeros)
        outputs = np.arange(len(patches))[:, None] * len(bias) + columns
        size, entries = len(patches) * len(bias), np.tile(weights[rows, columns], len(patches))
        operation = Operation(
            self.name,
            size,
            source.matrices(patches[:, rows].ravel(), outputs.ravel(), entries, size),
            np.tile(bias, len(patches)),
            Stage(low, high),
            sum_bound=max(-low, high, int(-lows.min()), int(highs.max())),
            product_shift=dropped,
        )
        self.operations.append(operation)
        return _result(operation, fraction)

    def copy(self, value: Value, extra_bits: int = 0) -> Value:
        """The same numbers from a fresh operation, with more fraction bits."""
        one, each = np.array([[1 << extra_bits]]), np.arange(value.size)[:, None]
        return self.product(value, one, np.zeros(1, np.int64), value.fraction + extra_bits, each)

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
        if not operand.start_of:
            operand = self.copy(operand)
        if not value.operation or value.operation.combined or value.operation is operand.start_of:
            value = self.copy(value)
        operation = value.operation
        assert operation
        # Nothing reads an open operation yet, so it can move behind its new operand.
        self.operations.remove(operation)
        self.operations.append(operation)
        corners = [
            int(OPERATORS[operator](a, b))
            for a in (operand.low, operand.high)
            for b in (value.low, value.high)
        ]
        operation.operator, operation.operand = operator, operand.start_of
        operation.combined = Stage(min(corners), max(corners))
        return _result(operation, fraction)

    def watch(self, value: Value, held: Format) -> None:
        """Saturate the row when this value, just computed, is at either end of its format."""
        if value.low <= held.low or value.high >= held.high:
            operation = value.start_of
            # A layer that changes nothing leaves its input, which is watched where it is made.
            if isinstance(operation, Operation):
                operation.stages[-1].limit, operation.stages[-1].watched = held, True

    def emit(self, value: Value, tags: int) -> Value:
        operation = value.start_of
        if (
            not isinstance(operation, Operation)
            or operation.size != value.size
            or operation.tags & tags
        ):
            return self.emit(self.copy(value), tags)
        operation.tags |= tags
        return value.closed()


def _result(operation: Operation, fraction: int) -> Value:
    stage = operation.stages[-1]
    return Value.whole(operation, fraction, stage.low, stage.high, is_open=True)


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
