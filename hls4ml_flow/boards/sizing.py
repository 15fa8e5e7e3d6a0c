"""Choosing an engine and a front end that meet a budget, a board or deployed hardware."""

import math
from functools import partial
from typing import NamedTuple

from hls4ml_flow.boards.catalogue import FAMILIES, Board
from hls4ml_flow.boards.needs import boards_that_fit, needs_of
from hls4ml_flow.console import duration
from hls4ml_flow.errors import FlowError
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.verilog.budget import (
    DEEP_ABOVE_MHZ,
    DEFAULT_MULTIPLIERS,
    MOST_UNASKED,
    choose_among,
    choose_schedule,
    schedulers_for,
)
from hls4ml_flow.verilog.layout import Layout
from hls4ml_flow.verilog.monitor import Assembly, assemble_monitor, cycles_around_engine
from hls4ml_flow.verilog.operations import Lowered
from hls4ml_flow.verilog.program import assemble
from hls4ml_flow.verilog.schedule import Scheduler, Shape
from hls4ml_flow.verilog.spectrum import Units
from hls4ml_flow.verilog.weights import short_tail

_STEP_DOWN = 0.85
"""After a design that does not fit, the next has at most this share of its multipliers."""


class Sized(NamedTuple):
    assembly: Assembly
    cycles: int
    """From a row's first beat to its result."""


class Sizer:
    def __init__(
        self,
        lowered: Lowered,
        fixed: FixedMonitor,
        features: tuple[str, ...],
        slots: int,
        spare_bits: int,
        units: Units | None = None,
    ) -> None:
        self._lowered, self._scheduler, self._fixed = lowered, Scheduler(lowered), fixed
        self.spectrum, self.units = fixed.front.spectrum, units
        self._assemble = partial(
            assemble_monitor, fixed, features, slots=slots, spare_bits=spare_bits, units=units
        )

    def like(self, deployed: Layout) -> Sized:
        return self.of_shape(Shape.of(deployed.engine), bool(deployed.front["SERIAL"]), deployed)

    def unbounded(self, multipliers: int | None, cycles: int | None) -> Sized:
        shape = choose_schedule(self._scheduler, self._fixed, multipliers, cycles).shape
        return self.of_shape(shape, False)

    def on_board(
        self, board: Board, multipliers: int | None, cycles: int | None, clock_mhz: float
    ) -> Sized:
        deep = clock_mhz > DEEP_ABOVE_MHZ.get(board.family, math.inf)
        if cycles is None:
            usual = Scheduler(self._lowered, deep).fastest(multipliers or DEFAULT_MULTIPLIERS)
            if _fits(sized := self._for_board(usual.shape, False, board), board):
                return sized
        if found := self._search(board, multipliers, cycles, deep):
            return found
        most = multipliers or min(MOST_UNASKED, max(1, board.dsps))
        if cycles is not None and (quickest := self._search(board, most, None, deep)):
            rate = clock_mhz * 1e6 // (quickest.cycles + 1)
            raise FlowError(
                f"No design that fits the {board.title} scores a row in {cycles:,} cycles. The "
                f"quickest takes {quickest.cycles:,} (estimated): at {clock_mhz:g} MHz that is "
                f"{duration(quickest.cycles, clock_mhz)}, or {rate:,.0f} rows a second. Allow "
                "that much time, raise --clock, or choose a larger board."
            )
        leanest = self.of_shape(Shape(lanes=1, terms=1, ways=1), True).assembly.layout
        raise too_large("Even the leanest design", leanest, board, "Use a smaller model")

    def _search(
        self, board: Board, multipliers: int | None, cycles: int | None, deep: bool
    ) -> Sized | None:
        """The serial front end is slower and limits the clock, so it is the last resort."""
        dsp_bits = FAMILIES[board.family].dsp_bits[0]
        for serial in (False, True):
            found = [
                sized
                for scheduler in schedulers_for(self._lowered, deep and not serial, dsp_bits)
                if (sized := self._search_with(scheduler, board, multipliers, cycles, serial))
            ]
            if found:
                return found[0] if cycles else min(found, key=lambda sized: sized.cycles)
        return None

    def _search_with(
        self,
        scheduler: Scheduler,
        board: Board,
        multipliers: int | None,
        cycles: int | None,
        serial: bool,
    ) -> Sized | None:
        refused: list[Shape] = []

        def allowed(shape: Shape) -> bool:
            is_larger = (
                shape.ways >= other.ways and shape.multipliers > _STEP_DOWN * other.multipliers
                for other in refused
            )
            return not (serial and shape.ways > 1) and not any(is_larger)

        while found := choose_among(scheduler, self._fixed, multipliers, cycles, allowed, serial):
            if _fits(sized := self._for_board(found.shape, serial, board), board):
                return sized
            refused.append(found.shape)
        return None

    def _for_board(self, shape: Shape, serial: bool, board: Board) -> Sized:
        sized = self.of_shape(shape, serial)
        tail = short_tail(int(sized.assembly.layout.engine["TILES"]))
        # Only LUTs of six inputs hold enough for this to pay.
        if tail and any(ram.depth >= 64 for ram in FAMILIES[board.family].lut_rams):
            return self.of_shape(shape.replace(tail_tiles=tail), serial)
        return sized

    def of_shape(self, shape: Shape, serial: bool, like: Layout | None = None) -> Sized:
        schedule = self._scheduler.schedule(shape)
        cycles = schedule.cycles + cycles_around_engine(self._fixed, shape, serial)
        return Sized(
            self._assemble(assemble(self._lowered, schedule), serial=serial, like=like), cycles
        )


def too_large(subject: str, layout: Layout, board: Board, remedy: str) -> FlowError:
    others = ", ".join(boards_that_fit(layout))
    return FlowError(
        f"{subject} does not fit the {board.title}: it needs "
        f"{' and '.join(board.shortfalls(needs_of(layout, board)))} (estimated). {remedy}"
        + (f", or one of the boards that it fits: {others}." if others else ".")
    )


def _fits(sized: Sized, board: Board) -> bool:
    return board.fits(needs_of(sized.assembly.layout, board))
