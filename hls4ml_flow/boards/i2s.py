"""Samples from I2S pins: which designs and boards can take them, and the receiver's parameters."""

import math
from dataclasses import dataclass
from fractions import Fraction

from hls4ml_flow.boards.catalogue import Board, I2sPins
from hls4ml_flow.errors import FlowError
from hls4ml_flow.spectrum.settings import SAMPLE_BITS, Spectrum

SOURCES = ("uart", "i2s", "i2s-master")
_FEWEST_BITS = 16
_RATE_ERROR = 0.02
_CROSSING_JITTER = 3
"""Cycles by which the time between two frames can seem to vary."""
_FEWEST_CYCLES = 32
"""In a frame, so that the crossing sees each slot well within the next."""
_EDGES_PER_FRAME = 128
_MOST_BITS_PER_FRAME = 128
_RESULT_LINE_BITS = 10 * (2 + 2 * 21)
"""A result's frame on the UART, with every byte escaped."""


@dataclass(frozen=True)
class I2s:
    pins: I2sPins
    channels: int
    bits: int
    is_master: bool
    sample_rate: float
    frame_cycles: float

    @property
    def lines(self) -> int:
        return (self.channels + 1) // 2

    @property
    def places(self) -> dict[str, str]:
        """The pin of each port."""
        data = {f"i2s_sd{line}": self.pins.sd[line] for line in range(self.lines)}
        return {"i2s_sck": self.pins.sck, "i2s_ws": self.pins.ws, **data}

    @property
    def fastest_sck_mhz(self) -> float:
        return _MOST_BITS_PER_FRAME * self.sample_rate / 1e6

    @property
    def cycles_allowed(self) -> tuple[int, int]:
        """Between frames. At any other rate the spectrum is not the one that was trained on."""
        slack = _RATE_ERROR * self.frame_cycles + _CROSSING_JITTER
        return math.floor(self.frame_cycles - slack), math.ceil(self.frame_cycles + slack)

    @property
    def edges_per_cycle(self) -> Fraction:
        """Of the bit clock that a master makes, to one part in 2,000."""
        return 1 / Fraction(self.frame_cycles / _EDGES_PER_FRAME).limit_denominator(1000)


def choose_i2s(
    spectrum: Spectrum | None, board: Board, clock_mhz: float, samples: str | None, bits: int | None
) -> I2s | None:
    """For the options `--samples` and `--sample-bits`. None unless the source is I2S."""
    if samples is not None and samples not in SOURCES:
        raise FlowError(f"--samples is {samples!r}. Choose one of {', '.join(SOURCES)}.")
    if samples and not spectrum:
        raise FlowError("This build takes rows of features, not samples. Leave out --samples.")
    if samples and not board.pins:
        raise FlowError(f"The {board.title} takes its samples by DMA. Leave out --samples.")
    if samples in (None, "uart"):
        if bits is not None:
            raise FlowError("--sample-bits is the width of I2S samples. Give --samples i2s too.")
        return None
    assert spectrum and board.pins
    bits = SAMPLE_BITS if bits is None else bits
    if not isinstance(bits, int) or not _FEWEST_BITS <= bits <= SAMPLE_BITS:
        raise FlowError(
            f"--sample-bits is {bits!r}. Give {_FEWEST_BITS} to {SAMPLE_BITS}; a wider "
            "converter's low bits are dropped."
        )
    rate, channels, is_master = spectrum.sample_rate, len(spectrum.channels), samples != "i2s"
    if not board.i2s or 2 * len(board.i2s.sd) < channels:
        raise FlowError(
            f"The {board.title}'s file needs an [i2s] table with {(channels + 1) // 2} of `sd`, "
            "one for every two channels. docs/boards.md describes it."
        )
    fewest = 2 * _EDGES_PER_FRAME if is_master else _FEWEST_CYCLES
    if (frame_cycles := clock_mhz * 1e6 / rate) < fewest:
        raise FlowError(
            f"--samples {samples} at {rate:,.0f} samples a second needs a clock of "
            f"{fewest * rate / 1e6:g} MHz, not {clock_mhz:g}. Raise --clock"
            + (", or let the converter make the clocks, with --samples i2s." if is_master else ".")
        )
    if (baud := _RESULT_LINE_BITS * rate / spectrum.hop) > board.pins.baud:
        raise FlowError(
            f"{rate / spectrum.hop:,.0f} results a second need {baud:,.0f} baud, and the UART has "
            f"{board.pins.baud:,}. Raise --hop, or `baud` in a copy of the board's file."
        )
    return I2s(board.i2s, channels, bits, is_master, rate, frame_cycles)
