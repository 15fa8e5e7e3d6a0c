"""Fixed-point primitives. A value is an integer times `2**-fraction`."""

import numpy as np
from numpy.typing import ArrayLike

from hls4ml_flow.network.graph import Rounding
from hls4ml_flow.records import Floats, Ints

DSP_BITS = 18
"""Of the factors that one DSP block takes."""


def to_integers(values: Floats, fraction: int | Ints) -> Ints:
    """Round to nearest, halves upward. The result must fit 63 bits."""
    return np.floor(np.ldexp(values, fraction) + 0.5).astype(np.int64)


def to_saturated(values: Floats, fraction: int | Ints, low: int, high: int) -> Ints:
    with np.errstate(over="ignore"):
        scaled = np.asarray(values * np.ldexp(1.0, fraction))
    np.clip(scaled, low, high, out=scaled)
    scaled += 0.5
    return np.floor(scaled, out=scaled).astype(np.int64)


def shift_rounding(values: Ints, shift: int, rounding: Rounding = "half_up") -> Ints:
    """Divide by `2**shift`."""
    if shift <= 0:
        return values << -shift
    half = 1 << shift - 1
    if rounding == "half_up":
        return (values + half) >> shift
    if rounding == "half_even":
        return (values + half - 1 + (values >> shift & 1)) >> shift
    return (values + (2 * half - 1) * (values < 0) * (rounding == "toward_zero")) >> shift


def rails(bits: int) -> tuple[int, int]:
    """The lowest and highest signed value."""
    return -(1 << bits - 1), (1 << bits - 1) - 1


def signed_bits(*values: ArrayLike) -> int:
    """The narrowest two's complement width that holds all the values."""
    extremes = [int(pick(array)) for array in values for pick in (np.min, np.max)]
    return max((value if value >= 0 else ~value).bit_length() for value in extremes) + 1


def fraction_for(peak: float, bits: int) -> int:
    """The most fraction bits with which a signed word still reaches beyond `peak`."""
    return bits - 1 - int(np.frexp(peak)[1])
