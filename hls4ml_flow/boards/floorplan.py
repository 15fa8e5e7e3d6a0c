"""Places for the multipliers of a large array on an ECP5.

Left to itself, nextpnr scatters each lane's DSP blocks over the chip, and the wires between them
are then too many to route.
"""

from collections.abc import Mapping
from itertools import product

from hls4ml_flow.boards.catalogue import Multipliers
from hls4ml_flow.boards.deep import is_thin, pieces

Slice = tuple[int, int]
"""The column and row of four DSP blocks."""

_BLOCKS_AT = (0, 1, 4, 5)
"""Columns within a slice, which also number its blocks."""
_SLICES = {"85k": [(x, y) for y in (10, 34, 58) for x in (*range(4, 59, 9), *range(69, 115, 9))]}


def block_sites(part: str, engine: Mapping[str, int | str]) -> dict[str, str]:
    """A site for each of a deep array's blocks, by a Yosys pattern for its name.

    Empty if the part is not mapped here, or the array takes no more than half of its blocks.
    """
    slices = _SLICES.get(part.split("-")[-1], [])
    factors = int(engine.get("FACTOR_BITS", engine["VALUE_BITS"])), int(engine["WEIGHT_BITS"])
    blocks = [at for at, piece in enumerate(pieces(Multipliers(1, *factors))) if not is_thin(piece)]
    names = [
        f"*.array.g_lane?{lane}?.g_term?{term}?.*.g_piece?{piece}?.*"
        for lane, term, piece in product(
            range(int(engine["LANES"])), range(int(engine["TERMS"])), blocks
        )
    ]
    needed = -(-len(names) // len(_BLOCKS_AT))
    if not len(slices) / 2 < needed <= len(slices):
        return {}
    # The rest of the monitor gets the blocks next to the centre, where the first lanes are too.
    centre = len(slices) // 2
    tour = _tour(slices[:centre] + slices[centre + len(slices) - needed :], slices[centre])
    sites = (f"X{x + at}/Y{y}/MULT18_{at}" for x, y in tour for at in _BLOCKS_AT)
    return dict(zip(names, sites, strict=False))


def _tour(slices: list[Slice], start: Slice) -> list[Slice]:
    """Always on to the nearest, as neighbouring lanes share RAM blocks and pass sums along."""
    tour, left = [start], list(slices)
    while left:
        x, y = tour[-1]
        distances = [abs(column - x) + abs(row - y) for column, row in left]
        tour.append(left.pop(distances.index(min(distances))))
    return tour[1:]
