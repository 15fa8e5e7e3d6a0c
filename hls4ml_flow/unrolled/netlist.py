"""A pipeline as Verilog text. Each operation takes the earliest stage that has time left for it."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count, groupby
from typing import NamedTuple

from hls4ml_flow.quantize.arithmetic import signed_bits

GATE, ADDER, MULTIPLIER = 1, 2, 4
"""Delays, of a level of LUTs, of that with a carry chain, and of a DSP block."""


class Wire(NamedTuple):
    name: str
    width: int
    stage: int
    delay: int
    """Within its stage."""


class Value(NamedTuple):
    """An integer within bounds: a wire times `2**shift`, with its low `zeros` bits cleared."""

    low: int
    high: int
    wire: Wire = Wire("", 0, 0, 0)
    shift: int = 0
    zeros: int = 0

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    @property
    def top(self) -> int:
        """Above this many bits, only the sign repeats."""
        return _width(self.low, self.high)

    @property
    def bits(self) -> int:
        """Those that vary."""
        return 0 if self.is_constant else self.top - self.zeros

    @property
    def time(self) -> tuple[int, int]:
        return self.wire.stage, self.wire.delay

    def shifted(self, shift: int) -> "Value":
        """Times `2**shift`, rounded down."""
        low, high = (end << max(shift, 0) >> max(-shift, 0) for end in self[:2])
        if low == high:
            return constant(low)
        shift_left = max(shift, min(0, 1 - self.top))  # Past the sign, nothing changes.
        return Value(low, high, self.wire, self.shift + shift_left, max(0, self.zeros + shift_left))

    def within(self, low: int, high: int) -> "Value":
        """The same bits, for one who knows these bounds or does not care what lies outside."""
        low, high = min(max(self.low, low), high), max(min(self.high, high), low)
        low, high = (end >> self.zeros << self.zeros for end in (low, high))
        return constant(low) if low == high else self._replace(low=low, high=high)


def constant(number: int) -> Value:
    return Value(number, number, zeros=(number & -number).bit_length() - 1 if number else 64)


def _width(low: int, high: int) -> int:
    return max(high, ~low).bit_length() + 1 if low < 0 else max(1, high.bit_length())


Bits = Callable[[Value, int, int], str]
"""Gives the text of a value's bits: from the first, so many."""


class Netlist:
    def __init__(self, stage_delay: int) -> None:
        self.lines: list[str] = []
        self.registers: list[str] = []
        self.work: Counter[str] = Counter()
        """Bits of each kind of logic, from which LUTs are estimated."""
        self._stage_delay = stage_delay
        self._wires: dict[str, Wire] = {}
        self._delays: Counter[str] = Counter()
        self._tables: dict[tuple[int, ...], str] = {}

    def port(self, text: str, low: int, high: int) -> Value:
        return Value(low, high, self._declare(text, _width(low, high), 0, 0))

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
        work: tuple[str, int],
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
        width, known = _width(low, high) - zeros + spare, len(self._wires)
        text = formula(lambda value, first, bits: self.text(value, first, bits, stage), width)
        wire = self._declare(text, width, stage, start + delay)
        self.work[work[0]] += work[1] * (len(self._wires) > known)
        return Value(low, high, wire, zeros - spare, zeros)

    def add(self, a: Value, b: Value, *, subtract: bool = False) -> Value:
        if b[:2] == (0, 0) or (a[:2] == (0, 0) and not subtract):
            return a if b[:2] == (0, 0) else b
        low, high = (a.low - b.high, a.high - b.low) if subtract else (a[0] + b[0], a[1] + b[1])
        return self._adder(low, high, a, "-" if subtract else "+", b)

    def add_complement(self, a: Value, b: Value, minuend: int) -> Value:
        """`a + (minuend - b)`. Ones above `b` stand for the minuend, so that takes no adder."""
        if b.is_constant:
            return self.add(a, constant(minuend - b.low))
        bounds = a.low + minuend - b.high, a.high + minuend - b.low
        return self._adder(*bounds, a, "-", b, ones_from=minuend.bit_length() - 1)

    def multiply(self, a: Value, b: Value) -> Value:
        if b.is_constant and b.low > 0 and b.low.bit_count() == 1:
            return a.shifted(b.zeros)
        ends = [x * y for x in a[:2] for y in b[:2]]
        low, high = max(0, min(ends)) if a == b else min(ends), max(ends)
        sizes = [max(2, signed_bits(*v.shifted(-v.zeros)[:2])) for v in (a, b)]

        def formula(bits: Bits, width: int) -> str:
            x, y = (f"$signed({bits(v, v.zeros, n)})" for v, n in zip((a, b), sizes, strict=True))
            return f"{width}'({x} * {y})"

        zeros, work = min(a.zeros + b.zeros, 64), (f"PRODUCTS_{max(sizes)}_{min(sizes)}", 1)
        return self.operation(low, high, zeros, (a, b), MULTIPLIER, formula, work)

    def greater(self, a: Value, b: Value) -> Value:
        if a.low > b.high or a.high <= b.low:
            return constant(int(a.low > b.high))
        low, high, zeros = min(a.low, b.low), max(a.high, b.high), min(a.zeros, b.zeros)
        size, cast = _width(low, high) - zeros, "$signed" * (low < 0)

        def formula(bits: Bits, _: int) -> str:
            return " > ".join(f"{cast}({bits(value, zeros, size)})" for value in (a, b))

        return self.operation(0, 1, 0, (a, b), ADDER, formula, ("COMPARISON", min(size, 32)))

    def equals(self, value: Value, number: int) -> Value:
        if not value.low <= number <= value.high or constant(number).zeros < value.zeros:
            return constant(0)

        def formula(bits: Bits, _: int) -> str:
            return " == ".join(bits(v, value.zeros, value.bits) for v in (value, constant(number)))

        return self.operation(
            int(value.is_constant), 1, 0, [value], GATE, formula, ("TEST", value.bits)
        )

    def exceeds(self, value: Value, reach: int, *, below_too: bool = True) -> Value:
        """Whether it is `2**reach` or more, or else below `-2**reach`."""
        if value.high < 2**reach and (value.low >= -(2**reach) or not below_too):
            return constant(0)
        if value.is_constant:
            return constant(1)
        size = value.top + (value.low >= 0) - reach

        def formula(bits: Bits, _: int) -> str:
            high, sign = bits(value, reach, size), bits(value, value.top, 1)
            return f"|{high} && " + (f"!(&{high})" if below_too else f"!{sign}")

        return self.operation(0, 1, 0, [value], GATE, formula, ("TEST", size))

    def sign(self, value: Value) -> Value:
        return self.low_bits(value.shifted(-value.top), 1)

    def low_bits(self, value: Value, size: int) -> Value:
        """As an unsigned value."""
        if value.is_constant or value.zeros >= size:
            return constant(value.low % 2**size)
        if value.low >= 0 and value.top <= size:
            return value

        def formula(bits: Bits, width: int) -> str:
            return bits(value, value.zeros, width)

        high = 2**size - 2**value.zeros
        return self.operation(
            0, high, value.zeros, [value], 0, formula, ("WIRING", 0), overhangs=True
        )

    def choose(self, condition: Value, a: Value, b: Value) -> Value:
        """`a` if the condition holds, or else `b`."""
        if condition.is_constant:
            return a if condition.low else b
        low, high, zeros = min(a.low, b.low), max(a.high, b.high), min(a.zeros, b.zeros)
        clears = a.is_constant or b.is_constant

        def formula(bits: Bits, width: int) -> str:
            return f"{bits(condition, 0, 1)} ? {bits(a, zeros, width)} : {bits(b, zeros, width)}"

        work = "CLEARING" if clears else "CHOICE", _width(low, high) - zeros
        return self.operation(
            low, high, zeros, (condition, a, b), GATE, formula, work, overhangs=clears
        )

    def any(self, flags: Sequence[Value]) -> Value:
        def either(group: Sequence[Value]) -> Value:
            def formula(bits: Bits, _: int) -> str:
                return " || ".join(bits(flag, 0, 1) for flag in group)

            return self.operation(0, 1, 0, group, GATE, formula, ("TEST", len(group)))

        if any(flag.low for flag in flags):
            return constant(1)
        return reduced([flag for flag in flags if flag.high] or [constant(0)], either, 6)

    def total(self, values: Sequence[Value]) -> Value:
        return reduced(values, lambda pair: self.add(*pair), 2)

    def joined(self, upper: Value, lower: Value, size: int, *, invert: bool = False) -> Value:
        """An unsigned `upper`, or a flag's inverse, above the low `size` bits of `lower`."""
        zeros = min(lower.zeros, size)
        if upper.is_constant and lower.is_constant:
            return constant((upper.low ^ invert) << size | lower.low % 2**size)

        def formula(bits: Bits, width: int) -> str:
            parts = ["~" * invert + bits(upper, 0, width + zeros - size)]
            parts += [bits(lower, zeros, size - zeros)] if size > zeros else []
            return f"{{{', '.join(parts)}}}"

        high = ((2 if invert else upper.high + 1) << size) - 2**zeros
        return self.operation(
            0, high, zeros, (upper, lower), 0, formula, ("WIRING", 0), overhangs=True
        )

    def look_up(self, index: Value, entries: Sequence[int]) -> Value:
        low, high = min(entries), max(entries)
        zeros, size = min(constant(entry).zeros for entry in entries), index.top
        if index.is_constant:
            return constant(entries[index.low])

        def formula(bits: Bits, width: int) -> str:
            words = tuple(entry >> zeros & 2**width - 1 for entry in entries[: 2**size])
            return f"{self._table(words, size, width)}({bits(index, 0, size)})"

        work = f"TABLES_{_width(low, high) - zeros}_{min(len(entries), 2**size)}", 1
        return self.operation(low, high, zeros, [index], GATE + (size > 6), formula, work)

    def _adder(
        self, low: int, high: int, a: Value, operator: str, b: Value, ones_from: int = 999
    ) -> Value:
        zeros = min(a.zeros, b.zeros)

        def formula(bits: Bits, width: int) -> str:
            # The spare bit keeps Yosys from merging adders into trees that take twice the LUTs.
            own = min(width - 1, ones_from - zeros)
            ones = f"{{{width - 1 - own}{{1'b1}}}}, " if own < width - 1 else ""
            right = ones + bits(b, zeros, own)
            return f"{{{bits(a, zeros, width - 1)}, 1'b0}} {operator} {{{right}, 1'b0}}"

        top = _width(low, high) if min(a.low, b.low) < 0 else min(a.top, b.top)
        work = "ADDER", max(0, top - max(a.zeros, b.zeros))
        if operator == "-" and b.low >= 0:
            work = "ADDER", b.bits
        if a.is_constant or b.is_constant:
            work = "CONSTANT_ADDER", _width(low, high) - zeros
        return self.operation(low, high, zeros, (a, b), ADDER, formula, work, spare=1)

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


def reduced(values: Sequence[Value], join: Callable[[Sequence[Value]], Value], most: int) -> Value:
    """Joins up to `most` at a time, the earliest first."""
    order = count()
    heap = sorted((value.time, next(order), value) for value in values)
    while len(heap) > 1:
        joined = join([heapq.heappop(heap)[2] for _ in range(min(most, len(heap)))])
        heapq.heappush(heap, (joined.time, next(order), joined))
    return heap[0][2]


def _concatenation(name: str, places: list[int | None]) -> str:
    """Of a wire's bits at these places, lowest first. None is a zero."""
    parts: list[str] = []
    runs: list[list[int]] = []
    for place, repeats in ((place, len([*group])) for place, group in groupby(places)):
        if place is None:
            parts.append(f"{repeats}'d0")
            runs.append([])
        elif repeats > 1:
            parts.append(f"{{{repeats}{{{name}[{place}]}}}}")
            runs.append([])
        elif runs and runs[-1] and runs[-1][-1] == place - 1:
            runs[-1].append(place)
            parts[-1] = f"{name}[{place}:{runs[-1][0]}]"
        else:
            parts.append(f"{name}[{place}]")
            runs.append([place])
    return parts[0] if len(parts) == 1 else f"{{{', '.join(reversed(parts))}}}"
