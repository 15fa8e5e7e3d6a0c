"""Trained activation quantizers, as grids on Dense nodes."""

import numpy as np
from numpy.typing import ArrayLike

from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.graph import Grid, Rounding
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError

_MAX_GRID_BITS = 16


def quantize(
    builder: GraphBuilder,
    x: Tensor,
    step: ArrayLike,
    low: int,
    high: int,
    rounding: Rounding = "half_even",
) -> Tensor:
    """`clip(round(x / step), low, high) * step`, where `step` broadcasts against `x`.

    A zero point is a shift of `low` and `high`. A range that is no grid's is cut by further grids.
    """
    steps = np.asarray(step, np.float64)
    if not (np.isfinite(steps) & (steps > 0)).all() or low >= high:
        raise UnsupportedUseError("with an empty range or a scale that is not positive")
    if high - low >= 1 << _MAX_GRID_BITS:
        raise UnsupportedUseError(f"with more than {_MAX_GRID_BITS} bits")
    builder.note_use(x)
    rectified = builder.before(x, "relu")
    if rectified and high > 0 and (x.gain > 0).all() and not x.offset.any():
        x, low = rectified.then(x.gain), max(low, 0)
    fraction = -round(float(np.log2(steps.max())))
    unit = 2.0**-fraction

    def snap(counts: Tensor, grid: Grid) -> Tensor:
        return builder.settle(counts.then(unit), grid).then(1 / unit)

    def not_below_zero(counts: Tensor, most: int) -> Tensor:
        return snap(counts, Grid(bits=most.bit_length(), fraction=fraction, signed=False))

    grid, shift = _enclosing_grid(low, high, fraction, rounding)
    counts = snap(x.then(1 / steps, -shift), grid).then(offset=shift)
    top = grid.high + shift
    if grid.low + shift < low:
        counts = not_below_zero(counts.then(offset=-low), top - low).then(offset=low)
    if top > high:
        counts = not_below_zero(counts.then(-1.0, high), high - low).then(-1.0, high)
    return counts.then(steps)


def _enclosing_grid(low: int, high: int, fraction: int, rounding: Rounding) -> tuple[Grid, int]:
    """A grid that holds the range once it is shifted, in a way that keeps the rounding."""
    signed = low < 0 and (rounding == "toward_zero" or low + high in {-1, 0})
    if signed:
        bits, shift = max(high, -low - 1).bit_length() + 1, 0
    else:
        shift = {"toward_zero": 0, "half_even": low - low % 2}.get(rounding, low)
        bits = (high - shift).bit_length()
    return Grid(bits=bits, fraction=fraction, signed=signed, rounding=rounding), shift
