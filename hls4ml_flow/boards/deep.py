"""What a deep engine puts in LUTs, where another would take DSP or RAM blocks."""

from itertools import product

from hls4ml_flow.boards.catalogue import Multipliers

DEEPEST_IN_LUTS = 64
"""Of a memory other than the weights'. A RAM block answers too late for logic behind it."""
_PORT_BITS, _THIN_BITS = 18, 4


def pieces(whole: Multipliers) -> list[Multipliers]:
    """As `hf_multiply` cuts a product, and in its order."""
    pairs = product(_cut(whole.b_bits), _cut(whole.a_bits))
    return [Multipliers(whole.number, a, b) for b, a in pairs]


def square_pieces(whole: Multipliers) -> list[Multipliers]:
    """As `hf_square` cuts a square."""
    return [Multipliers(whole.number, _cut(whole.a_bits)[0], bits) for bits in _cut(whole.a_bits)]


def is_thin(piece: Multipliers) -> bool:
    """Whether `hf_dsp` multiplies it in LUTs."""
    return min(piece.a_bits, piece.b_bits) <= _THIN_BITS


def _cut(bits: int) -> list[int]:
    return [bits] if bits <= _PORT_BITS else [_PORT_BITS, bits - _PORT_BITS + 1]
