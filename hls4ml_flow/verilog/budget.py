"""Choosing the engine from what the user allows: multipliers, latency or rate."""

import re

from hls4ml_flow.errors import FlowError
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.verilog.monitor import cycles_around_engine
from hls4ml_flow.verilog.schedule import Schedule, Scheduler, Shape

DEFAULT_MULTIPLIERS = 16
_MOST_UNASKED = 256
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "µs": 1.0, "μs": 1.0, "ms": 1e3, "s": 1e6}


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
    def overhead(shape: Shape) -> int:
        return cycles_around_engine(fixed, shape)

    if cycles is None:
        return scheduler.fastest(multipliers or DEFAULT_MULTIPLIERS)
    most = multipliers or _MOST_UNASKED
    if found := scheduler.smallest(most, lambda shape, engine: engine + overhead(shape) <= cycles):
        return found
    raise FlowError(
        f"No engine of up to {most} multipliers scores a row in {cycles} cycles; the quickest "
        f"takes {scheduler.quickest(most, overhead)}. Allow more time, or raise --multipliers or "
        "--clock."
    )
