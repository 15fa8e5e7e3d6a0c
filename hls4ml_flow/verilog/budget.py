"""Choosing the engine from what the user allows: multipliers, latency or rate."""

import re
from collections.abc import Callable

from hls4ml_flow.errors import FlowError
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.verilog.monitor import cycles_around_engine
from hls4ml_flow.verilog.operations import Lowered
from hls4ml_flow.verilog.pieces import pieces_pay
from hls4ml_flow.verilog.schedule import Schedule, Scheduler, Shape

DEFAULT_MULTIPLIERS = 16
MOST_UNASKED = 256
DEEP_ABOVE_MHZ = {"ecp5": 60.0}
"""By family, the clock that a design reaches without deep pipelines, where that has been routed."""
_NEVER = 2**40
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "µs": 1.0, "μs": 1.0, "ms": 1e3, "s": 1e6}


def schedulers_for(lowered: Lowered, deep: bool, dsp_bits: int) -> list[Scheduler]:
    """One that multiplies whole values and, where that could save DSP blocks, one that does not."""
    widths = [0, dsp_bits] if pieces_pay(lowered, dsp_bits) else [0]
    return [Scheduler(lowered, deep, factor_bits) for factor_bits in widths]


def allowed_cycles(latency: str | int | None, rate: float | None, clock_mhz: float) -> int | None:
    """The longest latency that meets both wishes."""
    limits = []
    if latency is not None:
        match = re.fullmatch(
            r"(\d+\.?\d*|\.\d+) *(cycles?|[nuµμm]?s|)", str(latency).strip().lower()
        )
        if not match:
            raise FlowError(
                f"--latency is {latency!r}. Give a time such as 3us, or cycles such as 250."
            )
        scale = _MICROSECONDS[match[2]] * clock_mhz if match[2] in _MICROSECONDS else 1
        limits.append(float(match[1]) * scale)
    if rate is not None:
        limits.append(clock_mhz * 1e6 / rate - 1)  # The next row starts a cycle after the result.
    return int(min(*limits, 2**62) + 1e-6) if limits else None


def choose_schedule(
    scheduler: Scheduler, fixed: FixedMonitor, multipliers: int | None, cycles: int | None
) -> Schedule:
    if cycles is None:
        return scheduler.fastest(multipliers or DEFAULT_MULTIPLIERS)
    if found := choose_among(scheduler, fixed, multipliers, cycles, lambda shape: True):
        return found
    most = multipliers or MOST_UNASKED
    quickest = scheduler.quickest(most, lambda shape: cycles_around_engine(fixed, shape))
    raise FlowError(
        f"No engine of up to {most} multipliers scores a row in {cycles} cycles; the quickest "
        f"takes {quickest}. Allow more time, or raise --multipliers or --clock."
    )


def choose_among(
    scheduler: Scheduler,
    fixed: FixedMonitor,
    multipliers: int | None,
    cycles: int | None,
    allowed: Callable[[Shape], bool],
    serial: bool = False,
) -> Schedule | None:
    """The smallest allowed engine that is quick enough, or without `cycles` the quickest."""

    def overhead(shape: Shape) -> int:
        return cycles_around_engine(fixed, shape, serial) if allowed(shape) else _NEVER

    most = multipliers or (DEFAULT_MULTIPLIERS if cycles is None else MOST_UNASKED)
    limit = min(scheduler.quickest(most, overhead) if cycles is None else cycles, _NEVER - 1)
    return scheduler.smallest(most, lambda shape, engine: engine + overhead(shape) <= limit)
