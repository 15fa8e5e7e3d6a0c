"""The integers of a pipeline: bounds, and the wire that carries their bits."""

from typing import NamedTuple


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
        return width_of(self.low, self.high)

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


def width_of(low: int, high: int) -> int:
    """With a sign bit only if `low` is negative."""
    return max(high, ~low).bit_length() + 1 if low < 0 else max(1, high.bit_length())
