"""Whether a memory becomes RAM blocks or LUTs, by the costs that Yosys weighs."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

_BLOCK_COST, _CHOICE_COST = 128.5, 0.5
_WRITE_GRAINS = {36: 9, 18: 9, 16: 1}
"""By a RAM block's width, the fewest bits that it can write alone, if not the whole word."""
_DEEPEST_IN_FLIP_FLOPS = {False: 2, True: 1}
"""By whether the family has RAM in its LUTs."""


class Memory(NamedTuple):
    width: int
    depth: int
    single_port: bool = False
    """It is never read and written at once, so an iCE40's large RAMs can hold it."""
    one_address: bool = False
    """It is read and written at once, but at the same address."""
    in_luts: bool = False
    """Whatever that costs, if the family has RAM in its LUTs."""
    as_logic: float | None = None
    """For one that is never written, the LUTs that it takes if it gets no RAM block."""


class LutRam(NamedTuple):
    width: int
    depth: int
    luts: int
    cost: float
    bit_cost: float = 0
    """Further, for each bit of its width that is used."""
    one_address: bool = False


class Mapped(NamedTuple):
    cost: float
    blocks: int
    luts: float
    """With those that choose among several words."""


def mapped(
    memory: Memory,
    block_shapes: Sequence[tuple[int, int]],
    lut_rams: Sequence[LutRam],
    lut_inputs: int,
) -> Mapped:
    width, depth = memory.width, memory.depth
    if depth <= _DEEPEST_IN_FLIP_FLOPS[bool(lut_rams)]:
        return Mapped(0, 0, 0 if lut_rams else width * depth)

    def option(rows: int, cost: float, blocks: int, luts: int) -> Mapped:
        choices = (rows - 1) * width
        return Mapped(cost + _CHOICE_COST * choices, blocks, luts + choices / 2)

    options = []
    if memory.as_logic is not None:
        options.append(Mapped(width * depth / 2**lut_inputs, 0, memory.as_logic))
    for ram in lut_rams:
        if memory.one_address or memory.single_port or not ram.one_address:
            rows = ceil(depth / ram.depth)
            cells = rows * ceil(width / ram.width)
            cost = cells * ram.cost + rows * width * ram.bit_cost
            options.append(option(rows, cost, 0, cells * ram.luts))
    for block_width, block_depth in () if memory.in_luts and lut_rams else block_shapes:
        # Rows lie side by side in a block's word, as closely as they can be written apart.
        grain = _WRITE_GRAINS.get(block_width, block_width) if memory.as_logic is None else 1
        rows = ceil(depth / block_depth)
        blocks = ceil(rows * ceil(width / grain) * grain / block_width)
        options.append(option(rows, blocks * _BLOCK_COST, blocks, 0))
    return min(options)
