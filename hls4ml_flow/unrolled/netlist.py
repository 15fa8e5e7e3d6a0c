"""Integer arithmetic on a pipeline's values, each result only as wide as its bounds need."""

import heapq
from collections.abc import Callable, Sequence
from itertools import count

from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.unrolled.stages import ADDER, GATE, MULTIPLIER, Bits, Stages
from hls4ml_flow.unrolled.values import Value, constant, width_of


class Netlist(Stages):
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

        zeros, work = min(a.zeros + b.zeros, 64), {f"PRODUCTS_{max(sizes)}_{min(sizes)}": 1}
        return self.operation(low, high, zeros, (a, b), MULTIPLIER, formula, work)

    def greater(self, a: Value, b: Value) -> Value:
        if a.low > b.high or a.high <= b.low:
            return constant(int(a.low > b.high))
        low, high, zeros = min(a.low, b.low), max(a.high, b.high), min(a.zeros, b.zeros)
        size, cast = width_of(low, high) - zeros, "$signed" * (low < 0)

        def formula(bits: Bits, _: int) -> str:
            return " > ".join(f"{cast}({bits(value, zeros, size)})" for value in (a, b))

        return self.operation(0, 1, 0, (a, b), ADDER, formula, {"COMPARISON": min(size, 32)})

    def equals(self, value: Value, number: int) -> Value:
        if not value.low <= number <= value.high or constant(number).zeros < value.zeros:
            return constant(0)

        def formula(bits: Bits, _: int) -> str:
            return " == ".join(bits(v, value.zeros, value.bits) for v in (value, constant(number)))

        return self.operation(
            int(value.is_constant), 1, 0, [value], GATE, formula, {"TEST": value.bits}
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

        return self.operation(0, 1, 0, [value], GATE, formula, {"TEST": size})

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
        return self.operation(0, high, value.zeros, [value], 0, formula, overhangs=True)

    def choose(self, condition: Value, a: Value, b: Value) -> Value:
        """`a` if the condition holds, or else `b`."""
        if condition.is_constant:
            return a if condition.low else b
        low, high, zeros = min(a.low, b.low), max(a.high, b.high), min(a.zeros, b.zeros)
        clears = a.is_constant or b.is_constant

        def formula(bits: Bits, width: int) -> str:
            return f"{bits(condition, 0, 1)} ? {bits(a, zeros, width)} : {bits(b, zeros, width)}"

        work = {"CLEARING" if clears else "CHOICE": width_of(low, high) - zeros}
        return self.operation(
            low, high, zeros, (condition, a, b), GATE, formula, work, overhangs=clears
        )

    def any(self, flags: Sequence[Value]) -> Value:
        def either(group: Sequence[Value]) -> Value:
            def formula(bits: Bits, _: int) -> str:
                return " || ".join(bits(flag, 0, 1) for flag in group)

            return self.operation(0, 1, 0, group, GATE, formula, {"TEST": len(group)})

        if any(flag.low for flag in flags):
            return constant(1)
        return _reduced([flag for flag in flags if flag.high] or [constant(0)], either, 6)

    def total(self, values: Sequence[Value]) -> Value:
        return _reduced(values, lambda pair: self.add(*pair), 2)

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
        return self.operation(0, high, zeros, (upper, lower), 0, formula, overhangs=True)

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

        end, first = width_of(low, high), max(a.zeros, b.zeros)
        both = max(0, (end if min(a.low, b.low) < 0 else min(a.top, b.top)) - first)
        work = {"ADDER": b.bits if operator == "-" and b.low >= 0 else both, "CARRY": end - zeros}
        if a.is_constant or b.is_constant:
            work = {"CONSTANT_ADDER": end - zeros}
        return self.operation(low, high, zeros, (a, b), ADDER, formula, work, spare=1)


def _reduced(values: Sequence[Value], join: Callable[[Sequence[Value]], Value], most: int) -> Value:
    """Joins up to `most` at a time, the earliest first."""
    order = count()
    heap = sorted((value.time, next(order), value) for value in values)
    while len(heap) > 1:
        joined = join([heapq.heappop(heap)[2] for _ in range(min(most, len(heap)))])
        heapq.heappush(heap, (joined.time, next(order), joined))
    return heap[0][2]
