"""A pipeline as Verilog text. Each operation takes the earliest stage that has time left for it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from hls4ml_flow.unrolled.values import Value, Wire, constant, width_of

GATE, ADDER, MULTIPLIER = 1, 2, 4
"""Delays, of a level of LUTs, of that with a carry chain, and of a DSP block."""

Bits = Callable[[Value, int, int], str]
"""Gives the text of a value's bits: from the first, so many."""


class _LookUp(NamedTuple):
    width: int
    depth: int
    gates: int
    follows_register: bool


class Stages:
    def __init__(self, stage_delay: int) -> None:
        self.lines: list[str] = []
        self.registers: list[str] = []
        self.work: Counter[str] = Counter()
        """Bits of each kind of logic, from which LUTs are estimated."""
        self._stage_delay = stage_delay
        self._wires: dict[str, Wire] = {}
        self._delays: Counter[str] = Counter()
        self._tables: dict[tuple[int, ...], str] = {}
        self._look_ups: dict[str, _LookUp] = {}
        self._read_in_own_stage: set[str] = set()

    def port(self, text: str, low: int, high: int) -> Value:
        return Value(low, high, self._declare(text, width_of(low, high), 0, 0))

    def text(self, value: Value, first: int, bits: int, stage: int) -> str:
        """Bits of a value, as they are in a stage."""
        if value.is_constant:
            return f"{bits}'d{value.low >> first & 2**bits - 1}"
        name, top = self._delayed(value.wire, stage), value.top
        places = [
            None
            if place < value.zeros or (place >= top and value.low >= 0)
            else min(place, top - 1) - value.shift
            for place in range(first, first + bits)
        ]
        return _concatenation(name, places)

    def look_up(self, index: Value, entries: Sequence[int]) -> Value:
        low, high = min(entries), max(entries)
        zeros, size = min(constant(entry).zeros for entry in entries), index.top
        if index.is_constant:
            return constant(entries[index.low])

        mask = 2 ** (width_of(low, high) - zeros) - 1 if low < high else 0
        words = tuple(entry >> zeros & mask for entry in entries[: 2**size])

        def formula(bits: Bits, width: int) -> str:
            return f"{self._table(words, size, width)}({bits(index, 0, size)})"

        delay = GATE + (size > 6)
        found = self.operation(low, high, zeros, [index], delay, formula)
        if not found.is_constant:
            name, width, _, end = found.wire
            self._look_ups[name] = _LookUp(width, len(words), _gates(words, width), end == delay)
        return found

    def show(self, name: str, values: Sequence[Value], bits: int) -> None:
        """A wire for waveforms, which synthesis removes. Call it after all operations."""
        stage, work = max(value.wire.stage for value in values), self.work.copy()
        parts = ", ".join(self.text(value, 0, bits, stage) for value in reversed(values))
        self.lines.append(f"wire [{bits * len(values) - 1}:0] {name} = {{{parts}}};")
        self.work = work

    def operation(
        self,
        low: int,
        high: int,
        zeros: int,
        operands: Sequence[Value],
        delay: int,
        formula: Callable[[Bits, int], str],
        work: Mapping[str, int] | None = None,
        *,
        spare: int = 0,
        overhangs: bool = False,
    ) -> Value:
        """`formula` gets the width to compute, from `spare` bits below the first that varies.

        An operation that `overhangs` becomes the reset of a register if its stage is full.
        """
        if low >> zeros == high >> zeros:
            return constant(low >> zeros << zeros)
        stage, start = max(value.time for value in operands)
        if start and start + delay > self._stage_delay and not overhangs:
            stage, start = stage + 1, 0
        width, known = width_of(low, high) - zeros + spare, len(self._wires)
        text = formula(lambda value, first, bits: self.text(value, first, bits, stage), width)
        wire = self._declare(text, width, stage, start + delay)
        self._read_in_own_stage |= {one.wire.name for one in operands if one.wire.stage == stage}
        if len(self._wires) > known:
            self.work.update(work)
        return Value(low, high, wire, zeros - spare, zeros)

    def tables(self) -> Counter[str]:
        """Their part of the `work`, once every operation is known.

        A RAM block is clocked, so it can hold a table only with a register straight before or
        after it. Those are counted by size, and the others by their gates.
        """
        found: Counter[str] = Counter()
        for name, (width, depth, gates, follows_register) in self._look_ups.items():
            if follows_register or name not in self._read_in_own_stage:
                found[f"TABLES_{width}_{depth}_{gates}"] += 1
            else:
                found["TABLE_GATES"] += gates
        return found

    def _declare(self, text: str, width: int, stage: int, delay: int) -> Wire:
        if text not in self._wires:
            self._wires[text] = Wire(f"n{len(self._wires)}", width, stage, delay)
            self.lines.append(f"wire [{width - 1}:0] {self._wires[text].name} = {text};")
        return self._wires[text]

    def _delayed(self, wire: Wire, stage: int) -> str:
        def name(cycles: int) -> str:
            return f"{wire.name}_q{cycles}" if cycles else wire.name

        while (cycles := self._delays[wire.name]) < stage - wire.stage:
            self.lines.append(f"logic [{wire.width - 1}:0] {name(cycles + 1)};")
            self.registers.append(f"{name(cycles + 1)} <= {name(cycles)};")
            self._delays[wire.name] += 1
            self.work["SHIFT_REGISTER"] += wire.width * (cycles == 2)
        return name(stage - wire.stage)

    def _table(self, words: tuple[int, ...], size: int, width: int) -> str:
        if (key := (size, width, *words)) not in self._tables:
            name = self._tables[key] = f"table{len(self._tables)}"
            self.lines += [
                f"function automatic logic [{width - 1}:0] {name}(input logic [{size - 1}:0] at);",
                "  case (at)",
                *(f"    {size}'d{at}: {name} = {width}'d{w};" for at, w in enumerate(words[:-1])),
                f"    default: {name} = {width}'d{words[-1]};",
                "  endcase",
                "endfunction",
            ]
        return self._tables[key]


def _gates(words: Sequence[int], width: int) -> int:
    """Of a table as logic: a gate for each distinct run of 16 bits in a column, and above those a
    choice for each distinct pair of runs. A smooth function has few.
    """
    gates: set[tuple[int, ...]] = set()

    def visit(run: tuple[int, ...]) -> None:
        early, late = run[: len(run) // 2], run[len(run) // 2 :]
        if len(run) > 16:
            visit(early)
            visit(late)
        if len(set(run)) > 1 and (len(run) <= 16 or early != late):
            gates.add(run)

    for place in range(width):
        visit(tuple(word >> place & 1 for word in words))
    return len(gates)


def _concatenation(name: str, places: list[int | None]) -> str:
    """Of a wire's bits at these places, lowest first. None is a zero."""
    parts: list[str] = []
    run: list[int] = []
    for place, group in groupby(places):
        repeats = len([*group])
        if place is None or repeats > 1:
            parts.append(f"{repeats}'d0" if place is None else f"{{{repeats}{{{name}[{place}]}}}}")
            run = []
        elif run and run[-1] == place - 1:
            run.append(place)
            parts[-1] = f"{name}[{place}:{run[0]}]"
        else:
            parts.append(f"{name}[{place}]")
            run = [place]
    return parts[0] if len(parts) == 1 else f"{{{', '.join(reversed(parts))}}}"
