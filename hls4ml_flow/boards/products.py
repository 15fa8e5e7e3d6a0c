"""A design's multiplications: those for DSP blocks, and the logic that the rest takes."""

from math import ceil
from typing import NamedTuple

from hls4ml_flow.boards import deep
from hls4ml_flow.boards.catalogue import Multipliers
from hls4ml_flow.monitor.regimes import CONDITION_BITS
from hls4ml_flow.verilog.layout import Layout

_PIECE_BITS = 16
"""About this many low bits of a product come from one piece, and need no adder."""


class Products(NamedTuple):
    multipliers: list[Multipliers]
    thin_bits: int = 0
    """Of partial products that are made in LUTs."""
    adder_bits: int = 0
    """That join the pieces which the RTL itself cuts."""


def products_of(layout: Layout) -> Products:
    if layout.is_unrolled:
        return Products([Multipliers(*found) for found in layout.counted("PRODUCTS")])
    front, engine = layout.numbers("front"), layout.numbers("engine")
    ways, bits, array = engine["WAYS"], engine["VALUE_BITS"], engine["LANES"] * engine["TERMS"]
    if front["SERIAL"]:
        operand = max(front["DIFFERENCE_BITS"], CONDITION_BITS * bool(front["SLOPES"]))
        gains, slopes = Multipliers(1, operand, front["GAIN_BITS"]), []
    else:
        gains = Multipliers(ways, front["DIFFERENCE_BITS"], front["GAIN_BITS"])
        slopes = [Multipliers(ways * front["SLOPES"], CONDITION_BITS, front["SLOPE_BITS"])]
    squares = Multipliers(ways, bits, bits)
    others = [
        gains,
        Multipliers(array, engine.get("FACTOR_BITS", bits), engine["WEIGHT_BITS"]),
        Multipliers(ways * engine["HAS_MULTIPLIER"], bits, bits),
    ]
    if "SEGMENTS" in engine:
        others.append(Multipliers(ways, engine["SLOPE_BITS"], engine["OFFSET_BITS"] + 1))
    if "DEEP" not in engine:
        return Products([*slopes, squares, *others])

    cut = [(squares, deep.square_pieces(squares)), *((one, deep.pieces(one)) for one in others)]
    pieces = [piece for _, own in cut for piece in own]
    return Products(
        [*slopes, *(piece for piece in pieces if not deep.is_thin(piece))],
        thin_bits=sum(number * a * b for number, a, b in filter(deep.is_thin, pieces)),
        adder_bits=sum(_adder_bits(whole, len(own)) for whole, own in cut),
    )


def split_adder_bits(whole: Multipliers, ports: tuple[int, int]) -> int:
    """That join the pieces which synthesis cuts, for DSP blocks with these ports."""
    narrow, wide = sorted((whole.a_bits, whole.b_bits))
    return _adder_bits(whole, ceil(wide / ports[0]) * ceil(narrow / ports[1]))


def _adder_bits(whole: Multipliers, pieces: int) -> int:
    return whole.number * (pieces - 1) * (whole.a_bits + whole.b_bits - _PIECE_BITS)
