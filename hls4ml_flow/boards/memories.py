"""Whether a memory becomes RAM blocks or LUTs, by the costs that Yosys weighs."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

_BLOCK_COST, _CHOICE_COST = 129, 0.5
_BYTE_BITS = 9
_DEEPEST_IN_FLIP_FLOPS = {False: 2, True: 1}
"""By whether the family has RAM in its LUTs."""


class LutRam(NamedTuple):
    width: int
    depth: int
    cost: int
    luts: int


class Mapped(NamedTuple):
    cost: float
    blocks: int
    luts: float
    """With those that choose among several words."""


def mapped(
    width: int, depth: int, block_shapes: Sequence[tuple[int, int]], lut_rams: Sequence[LutRam]
) -> Mapped:
    if depth <= _DEEPEST_IN_FLIP_FLOPS[bool(lut_rams)]:
        return Mapped(0, 0, 0 if lut_rams else width * depth)
    options = []
    for shape in (*block_shapes, *lut_rams):
        rows = ceil(depth / shape[1])
        cells, choices = rows * ceil(width / shape[0]), (rows - 1) * width
        if isinstance(shape, LutRam):
            cost, blocks, luts = cells * shape.cost, 0, cells * shape.luts
        else:
            if shape[0] % _BYTE_BITS == 0:  # Rows can then lie side by side, in whole bytes.
                cells = ceil(rows * ceil(width / _BYTE_BITS) * _BYTE_BITS / shape[0])
            cost, blocks, luts = cells * _BLOCK_COST, cells, 0
        options.append(Mapped(cost + _CHOICE_COST * choices, blocks, luts + choices / 2))
    return min(options)
