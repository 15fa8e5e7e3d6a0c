"""The static schedule: which words each pass reads, and in which cycle. It is exact, and mirrors
the latencies stated in the engine's RTL headers.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Ints, Record
from hls4ml_flow.verilog.operations import Lowered, Operation, Tensor

MAX_MULTIPLIERS = 1024
_WAYS = (1, 2, 4, 8)


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


class Shape(Record):
    lanes: int
    """Outputs accumulated at once."""
    terms: int
    """Products added to each of them per cycle."""
    ways: int
    """Values finished per cycle, and words in an input beat."""

    @property
    def multipliers(self) -> int:
        return self.lanes * self.terms

    @property
    def relative_area(self) -> int:
        """In multipliers with their adders. A way has shifters and multipliers of its own."""
        return self.multipliers + self.lanes + 10 * self.ways + 20


class Pass(NamedTuple):
    operation: Operation
    first_output: int
    outputs: int
    first_word: int
    """Within the operation's source."""
    steps: int
    wait: int


@dataclass(frozen=True)
class Schedule:
    shape: Shape
    passes: list[Pass]
    cycles: int
    """From the first input beat to the last group of results."""


class Scheduler:
    def __init__(self, lowered: Lowered) -> None:
        self._lowered = lowered
        operations = lowered.operations
        self._spans = {operation: _row_spans(operation.weights) for operation in operations}
        operators = {operation.operator for operation in operations} - {None}
        table_cycles = 4 * any(operation.table for operation in operations)
        self._operand_read = 1 + table_cycles
        self._written = 3 + table_cycles + (3 if "multiply" in operators else len(operators) > 0)

    def schedule(self, shape: Shape) -> Schedule:
        lanes, ways, banks = shape.lanes, shape.ways, shape.terms // shape.ways
        to_sums = 3 + shape.terms.bit_length()
        input_groups = ceil_div(self._lowered.input.size, ways)
        # For each group of each tensor, the first cycle in which it can be read.
        ready: dict[Tensor, Ints] = {self._lowered.input: np.arange(1, input_groups + 1)}
        passes: list[Pass] = []
        last_step, draining = -1, 0
        for operation in self._lowered.operations:
            source = ready[operation.source]
            word_ready = np.maximum.reduceat(source, np.arange(0, len(source), banks))
            word_ready -= np.arange(len(word_ready))
            result = ready[operation] = np.empty(ceil_div(operation.size, ways), np.int64)
            for index, (first, steps) in enumerate(
                zip(*self._words(operation, shape), strict=True)
            ):
                outputs = min(lanes, operation.size - index * lanes)
                group, groups = index * lanes // ways, ceil_div(outputs, ways)
                end = max(last_step + max(steps, draining), input_groups)
                end = max(end, int(word_ready[first : first + steps].max()) + first + steps - 1)
                if operation.operand:
                    operand_ready = ready[operation.operand][group : group + groups]
                    needed = int((operand_ready - np.arange(groups)).max())
                    end = max(end, needed - to_sums - self._operand_read)
                # The first pass waits for its input in hardware, as the input may have gaps.
                wait = end - last_step - steps if passes else 0
                passes.append(Pass(operation, index * lanes, outputs, first, steps, wait))
                last_step, draining = end, groups
                result[group : group + groups] = (
                    end + to_sums + self._written + 1 + np.arange(groups)
                )
        return Schedule(shape, passes, last_step + to_sums + self._written + draining - 1)

    def fastest(self, multipliers: int) -> Schedule:
        """The lowest latency on at most this many multipliers, unless it costs much more area."""
        return self._best(multipliers, lambda shape, cycles: cycles * shape.relative_area**0.3)

    def smallest(self, multipliers: int, fits: Callable[[Shape, int], bool]) -> Schedule | None:
        """The least area for which `fits(shape, cycles)` holds."""

        def cost(shape: Shape, cycles: int) -> float:
            return shape.relative_area - 1 / (cycles + 1) if fits(shape, cycles) else np.inf

        best = self._best(multipliers, cost)
        return best if fits(best.shape, best.cycles) else None

    def quickest(self, multipliers: int, overhead: Callable[[Shape], int]) -> int:
        best = self._best(multipliers, lambda shape, cycles: cycles + overhead(shape))
        return best.cycles + overhead(best.shape)

    def _best(self, multipliers: int, cost: Callable[[Shape, int], float]) -> Schedule:
        """`cost` must not fall as cycles grow, so that a lower bound on cycles rules shapes out."""
        if not 1 <= multipliers <= MAX_MULTIPLIERS:
            raise FlowError(
                f"The engine takes 1 to {MAX_MULTIPLIERS} multipliers, not {multipliers}."
            )
        bounds = [
            (cost(shape, self._fewest_cycles(shape)), shape) for shape in self._shapes(multipliers)
        ]
        bounds.sort(key=lambda bound: bound[0])
        best = self.schedule(bounds[0][1])
        for bound, shape in bounds[1:]:
            if bound >= cost(best.shape, best.cycles):
                break
            best = min(best, self.schedule(shape), key=lambda s: cost(s.shape, s.cycles))
        return best

    def _shapes(self, multipliers: int) -> Iterator[Shape]:
        sizes = {operation.size for operation in self._lowered.operations}
        widest = max(len(operation.weights) for operation in self._lowered.operations)
        # More lanes help only where they save some layer a pass.
        useful = {ceil_div(size, passes) for size in sizes for passes in range(1, size + 1)}
        for terms in (1 << power for power in range(widest.bit_length() + 1)):
            for ways in (ways for ways in _WAYS if ways <= terms):
                for lanes in sorted({ceil_div(count, ways) * ways for count in useful}):
                    if lanes * terms <= multipliers:
                        yield Shape(lanes=lanes, terms=terms, ways=ways)

    def _fewest_cycles(self, shape: Shape) -> int:
        steps = sum(sum(self._words(op, shape)[1]) for op in self._lowered.operations)
        groups = sum(ceil_div(op.size, shape.ways) for op in self._lowered.operations)
        return max(steps, groups + ceil_div(self._lowered.input.size, shape.ways))

    def _words(self, operation: Operation, shape: Shape) -> tuple[list[int], list[int]]:
        """Each pass's first word and step count, leaving out words of only zero weights."""
        first_row, last_row = self._spans[operation]
        starts = np.arange(0, operation.size, shape.lanes)
        last = np.maximum.reduceat(last_row, starts) // shape.terms
        first = np.minimum(np.minimum.reduceat(first_row, starts) // shape.terms, last)
        return first.tolist(), (last - first + 1).tolist()


def _row_spans(weights: Ints) -> tuple[Ints, Ints]:
    rows = np.arange(len(weights))[:, None]
    is_used = weights != 0
    return np.where(is_used, rows, len(weights)).min(axis=0), np.where(is_used, rows, 0).max(axis=0)
