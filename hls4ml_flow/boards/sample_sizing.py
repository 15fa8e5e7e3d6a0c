"""Sizing a design so that it keeps up with its recordings' sample rate."""

from hls4ml_flow.boards.catalogue import Board
from hls4ml_flow.boards.sizing import Sized, Sizer
from hls4ml_flow.errors import FlowError
from hls4ml_flow.quantize.spectrum import FixedSpectrum
from hls4ml_flow.verification.design import SampleHardware
from hls4ml_flow.verilog.layout import Layout
from hls4ml_flow.verilog.room import misfit
from hls4ml_flow.verilog.spectrum import (
    Units,
    cycles_per_sample,
    monitor_cycles,
    plan_units,
    unit_cycles,
)


def units_for(
    fixed: FixedSpectrum | None, clock_mhz: float, board: Board | None, like: Layout | None
) -> Units | None:
    if fixed is None:
        return None
    if like:
        return Units(int(like.samples["UNITS"]), bool(like.samples["FOLDED"]))
    return plan_units(fixed, clock_mhz, folded=bool(board and board.large_rams))


def keeping_up(
    sizer: Sizer, board: Board | None, multipliers: int | None, cycles: int | None, clock_mhz: float
) -> Sized:
    """What the options ask for or, if windows come more quickly than that, what they need."""

    def within(limit: int | None) -> Sized:
        if board:
            return sizer.on_board(board, multipliers, limit, clock_mhz)
        return sizer.unbounded(multipliers, limit)

    sized = within(cycles)
    if not (sizer.spectrum and sizer.units):
        return sized
    needed = monitor_cycles(sizer.spectrum, sizer.units, clock_mhz)
    # A folded spectrum takes far longer than any engine, and leaves few cells for a larger one.
    is_settled = sized.cycles <= needed and (cycles is not None or not sizer.units.folded)
    try:
        return sized if is_settled else within(needed)
    except FlowError as error:
        raise FlowError(f"Windows come too quickly; a longer --hop would help. {error}") from None


def sample_hardware(sizer: Sizer, row_cycles: int, clock_mhz: float) -> SampleHardware | None:
    if not ((fixed := sizer.spectrum) and (units := sizer.units)):
        return None
    if row_cycles > monitor_cycles(fixed, units, clock_mhz):
        raise misfit(f"it takes {row_cycles:,} cycles, and windows come more quickly than that")
    return SampleHardware(
        sample_rate=fixed.spectrum.sample_rate,
        units=units.number,
        bits=fixed.bits,
        cycles_per_sample=cycles_per_sample(fixed, units, row_cycles),
        estimated_cycles=unit_cycles(fixed, units.folded),
    )
