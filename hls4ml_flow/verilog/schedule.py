"""The static schedule: which words each pass reads, and in which cycle. It is exact, and mirrors
the latencies stated in the engine's RTL headers.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Ints, Record
from hls4ml_flow.verilog.operations import Lowered
from hls4ml_flow.verilog.pieces import in_pieces, wide_sources
from hls4ml_flow.verilog.runs import RunFinder, Runs
from hls4ml_flow.verilog.values import Operation, Tensor

MAX_MULTIPLIERS = 1024
_WAYS = (1, 2, 4, 8)
_CHOICES = 4


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


class Shape(Record):
    lanes: int
    """Outputs accumulated at once."""
    terms: int
    """Products added to each of them per cycle."""
    ways: int
    """Values finished per cycle, and words in an input beat."""
    deep: bool = False
    """More registers, for a faster clock."""
    factor_bits: int = 0
    """If not zero, the array takes only this many bits of a value in one step."""
    tail_tiles: int = 0
    """The last words of the weight memory, which are in LUTs."""

    @classmethod
    def of(cls, parameters: Mapping[str, int | str]) -> Self:
        return cls.model_validate({key: parameters.get(key.upper(), 0) for key in cls.model_fields})

    @property
    def parameters(self) -> dict[str, int]:
        """Of `hf_engine`. Defaults are left out, as they would change every hardware id."""
        return {key.upper(): int(value) for key, value in self if value}

    @property
    def depth(self) -> dict[str, int | str]:
        """The parameter for the modules around the engine."""
        return {"DEEP": 1} if self.deep else {}

    @property
    def multipliers(self) -> int:
        return self.lanes * self.terms

    @property
    def relative_area(self) -> int:
        """In multipliers with their adders. A way has shifters and multipliers of its own."""
        return self.multipliers + self.lanes + 10 * self.ways + 20


class Placed(NamedTuple):
    operation: Operation
    runs: Runs
    order: list[int]
    """Of the runs. Within a pass, those whose words are ready first come first."""
    waits: list[int]


@dataclass(frozen=True)
class Schedule:
    shape: Shape
    placed: list[Placed]
    cycles: int
    """From the first input beat to the last group of results."""


def writes_early(operations: list[Operation], shape: Shape) -> bool:
    """Whether results can return to memory without passing the operand stage."""
    read = {tensor for operation in operations for tensor in operation.reads}
    return shape.deep and not any(op.operator and op in read for op in operations)


class _Timeline:
    """Places operations one after another, each run in the earliest cycle that its words allow."""

    def __init__(self, lowered: Lowered, shape: Shape, runs: dict[Operation, Runs]) -> None:
        self._shape, self._runs = shape, runs
        operators = {operation.operator for operation in runs} - {None}
        table, add, multiply = (6, 2, 5) if shape.deep else (4, 1, 3)
        table_cycles = table * any(operation.table for operation in runs)
        operand_cycles = multiply if "multiply" in operators else add * bool(operators)
        self._to_read = 2 * shape.deep
        to_sums = self._to_read + 3 + shape.terms.bit_length()
        self._to_operand = to_sums + 1 + table_cycles
        self._to_output = to_sums + 3 + table_cycles + operand_cycles
        self._to_write = self._to_output - operand_cycles * writes_early([*runs], shape)
        self._input_groups = ceil_div(lowered.input.size, shape.ways)
        # For each group of each tensor, the first cycle in which it can be read.
        self._ready: dict[Tensor, Ints] = {lowered.input: np.arange(1, self._input_groups + 1)}
        self._starts: dict[Operation, Ints] = {}
        self._last_step, self._draining = -1, 0

    @property
    def cycles(self) -> int:
        return self._last_step + self._to_output + self._draining - 1

    def stall(self, operation: Operation) -> int:
        """How long the array would idle in the first pass, if this operation came next."""
        runs = self._runs[operation]
        count = np.searchsorted(runs.passes, 1)
        steps = runs.steps[:count]
        end = int((self._earliest(operation)[:count] + steps).max())
        if operation.operand:
            end = max(end, int(self._ready[operation.operand][0]) - self._to_operand)
        return max(0, end - int(steps.sum()) - self._last_step - 1)

    def place(self, operation: Operation) -> Placed:
        runs, per_pass = self._runs[operation], self._shape.lanes // self._shape.ways
        groups = np.arange(ceil_div(operation.size, self._shape.ways))
        firsts, within = groups[::per_pass], groups % per_pass
        ends = np.full(len(firsts), self._input_groups)
        if operation.operand:
            needed = self._ready[operation.operand][groups] - within - self._to_operand
            ends = np.maximum(ends, np.maximum.reduceat(needed, firsts))
        earliest = self._earliest(operation)
        order = np.lexsort((np.maximum(earliest, self._last_step), runs.passes))
        is_last = np.r_[np.diff(runs.passes) != 0, True]
        waits, pass_ends, previous_end = [], ends.tolist(), self._last_step
        columns = runs.passes, earliest[order], runs.steps[order], is_last
        for number, start, steps, ends_pass in zip(*(c.tolist() for c in columns), strict=True):
            end = max(self._last_step + 1, start) + steps - 1
            if ends_pass:
                end = max(end, pass_ends[number], previous_end + self._draining)
            # The first pass waits for its input in hardware, as the input may have gaps.
            waits.append(end - self._last_step - steps if self._draining else 0)
            self._last_step = end
            if ends_pass:
                previous_end = pass_ends[number] = end
                self._draining = min(per_pass, len(groups) - number * per_pass)
        self._ready[operation] = (
            np.array(pass_ends)[groups // per_pass] + self._to_write + 1 + within
        )
        return Placed(operation, runs, order.tolist(), waits)

    def _earliest(self, operation: Operation) -> Ints:
        """The first cycle in which each run can start, and then never wait for a word."""
        if operation not in self._starts:
            runs = self._runs[operation]
            starts = self._starts[operation] = np.zeros(len(runs.steps), np.int64)
            for index, source in enumerate(operation.sources):
                ready, chosen = self._ready[source], runs.sources == index
                # The sequencer counts an input word only once it is in memory.
                ready = ready - self._to_read * isinstance(source, Operation)
                words = np.arange(0, len(ready), self._shape.terms // self._shape.ways)
                lateness = np.r_[np.maximum.reduceat(ready, words) - np.arange(len(words)), 0]
                first = runs.first_words[chosen]
                spans = np.column_stack([first, first + runs.steps[chosen]]).ravel()
                starts[chosen] = np.maximum.reduceat(lateness, spans)[::2] + first
        return self._starts[operation]


class Scheduler:
    """Searches among shapes that have this `deep` and `factor_bits`."""

    def __init__(self, lowered: Lowered, deep: bool = False, factor_bits: int = 0) -> None:
        self._lowered, self._finder = lowered, RunFinder(lowered.operations)
        self._shape = partial(Shape, deep=deep, factor_bits=factor_bits)
        self._steps: dict[tuple[int, int], int] = {}

    def schedule(self, shape: Shape) -> Schedule:
        """Of the next few operations that can run, the one that idles least goes first."""
        runs = self._finder.by_operation(shape.lanes, shape.terms)
        if shape.factor_bits:
            runs = {
                operation: in_pieces(own, wide_sources(self._lowered, operation, shape.factor_bits))
                for operation, own in runs.items()
            }
        timeline, waiting = _Timeline(self._lowered, shape, runs), list(self._lowered.operations)
        done = {self._lowered.input}
        placed: list[Placed] = []
        while waiting:
            chosen = waiting[0]
            if placed and timeline.stall(chosen):
                able = [op for op in waiting if done.issuperset(op.reads)][:_CHOICES]
                chosen = min(able, key=timeline.stall)
            waiting.remove(chosen)
            done.add(chosen)
            placed.append(timeline.place(chosen))
        return Schedule(shape, placed, timeline.cycles)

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
        widest = max(self._lowered.input.size, *sizes)
        # More lanes help only where they save some layer a pass.
        useful = {ceil_div(size, passes) for size in sizes for passes in range(1, size + 1)}
        for terms in (1 << power for power in range(widest.bit_length() + 1)):
            for ways in (ways for ways in _WAYS if ways <= terms):
                for lanes in sorted({ceil_div(count, ways) * ways for count in useful}):
                    if lanes * terms <= multipliers:
                        yield self._shape(lanes=lanes, terms=terms, ways=ways)

    def _fewest_cycles(self, shape: Shape) -> int:
        lanes, ways = shape.lanes, shape.ways
        if (key := (lanes, shape.terms)) not in self._steps:
            self._steps[key] = int(self._finder.all_runs(*key)[0].steps.sum())
        groups = sum(ceil_div(operation.size, ways) for operation in self._lowered.operations)
        return max(self._steps[key], groups + ceil_div(self._lowered.input.size, ways))
