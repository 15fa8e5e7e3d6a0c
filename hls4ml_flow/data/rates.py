"""The one sample rate of all recordings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.takes import Take
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Ints

_STATED_ERROR = 0.002
_CLOCK_ERROR = 0.05
"""A sensor's oscillator and a logger's clock may disagree by this much."""
_UNITS = (1.0, 1e3, 1e6, 1e9)
_IGNORE = " If that column is wrong, train with it in --ignore."


class _Found(NamedTuple):
    origin: str
    rate: float
    error: float
    has_unit: bool = True
    advice: str = ""
    is_sure: bool = True

    def agrees(self, rate: float) -> bool:
        rates = self.rate * np.array(_UNITS[: 1 if self.has_unit else None])
        return bool((np.abs(rates - rate) <= self.error * rate).any())


def sample_rate(takes: Sequence[Take], spans: Sequence[Ints], wanted: float | None) -> float:
    """`wanted` if it is given, once every file that states or shows a rate agrees with it."""
    found = [rate for take, own in zip(takes, spans, strict=True) for rate in _rates(take, own)]
    source = "the monitor's is"
    if wanted is None:
        if not (sure := [rate for rate in found if rate.is_sure]):
            raise FlowError(
                f"{takes[0].recording.name} does not say how fast it was sampled. Give "
                "--sample-rate in hertz."
            )
        best = min(sure, key=lambda rate: rate.error)
        digits = 9 if best.error == _STATED_ERROR else 4
        wanted, source = float(f"{best.rate:.{digits}g}"), f"that of {best.origin} is"
    for other in found:
        if 0 < wanted < np.inf and not other.agrees(wanted):
            raise FlowError(
                f"The sample rate of {other.origin} is {other.rate:.6g} Hz, and {source} "
                f"{wanted:.6g} Hz. One monitor has one rate: resample that, or leave it out."
                f"{other.advice}"
            )
    return wanted


def _rates(take: Take, spans: Ints) -> Iterator[_Found]:
    name = take.recording.name
    for origin, rate in take.rates:
        yield _Found(origin, rate, _STATED_ERROR, advice=_IGNORE * (origin != name))
    if take.clock:
        for start, stop in spans.tolist():
            times = take.tracks[take.clock.column][start:stop]
            with np.errstate(invalid="ignore", over="ignore"):
                ticks, duration = np.diff(times[:4096]), float(times[-1] - times[0])
            tick = float(ticks.max())
            # A column that counts samples tells nothing, nor one too coarse for so few of them.
            if 0 < tick < duration / 10 < np.inf and (take.clock.unit or (ticks != 1).any()):
                yield _Found(
                    f"{name}, by its column {take.clock.column!r} from row {start + 1:,},",
                    (stop - start - 1) / duration / (take.clock.unit or 1),
                    _CLOCK_ERROR + tick / duration,
                    take.clock.unit is not None,
                    _IGNORE,
                    take.clock.is_sure or take.clock.unit is not None,
                )
