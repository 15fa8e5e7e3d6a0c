"""Design points as `build` would make them. Each function is a job that any machine can run."""

from functools import partial
from typing import NamedTuple

from hls4ml_flow.boards.architectures import Budget, engine_for, unrolled_for
from hls4ml_flow.console import console
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.search import MAX_BITS
from hls4ml_flow.quantize.spectrum_search import quantize_with_spectrum
from hls4ml_flow.unrolled.search import quantize_unrolled
from hls4ml_flow.verification.reference import ReferenceGate


class Setting(NamedTuple):
    """What all points share."""

    monitor: Monitor
    budget: Budget
    seed: int


class Arithmetic(NamedTuple):
    fixed: FixedMonitor
    tolerance: float
    unrolled: bool
    score_error: float
    passes: bool


class Point(NamedTuple):
    options: str
    """For `build`."""
    tolerance: float
    multipliers: int
    """The engine's, or 0 when unrolled."""
    latency_cycles: int
    latency_us: float
    luts: int
    dsps: int
    ram_blocks: int
    score_error: float
    """The worst 99th percentile among conditions, on rows and faults, by the integer reference."""
    passes: bool
    """Whether the integer reference meets the gate's rules at this tolerance."""


def arithmetic(
    setting: Setting, dataset: Dataset, tolerance: float, unrolled: bool
) -> Arithmetic | str:
    """Or why there is none."""
    quantize = quantize_unrolled if unrolled else partial(quantize_with_spectrum, like=None)
    console.quiet = True  # Several jobs' progress bars would garble one terminal.
    try:
        fixed, _, searched = quantize(
            setting.monitor, dataset, tolerance=tolerance, max_bits=MAX_BITS, seed=setting.seed
        )
    except FlowError as error:
        return f"{_options(None, tolerance, unrolled)}: {error}"
    finally:
        console.quiet = False
    gate = ReferenceGate(setting.monitor, dataset, setting.seed)
    found = gate.accuracies(fixed, searched, tolerance)
    worst = max(max(part.error_p99, part.reconstruction_error_p99) for part in found)
    passes = not any(part.failures(tolerance) for part in found)
    return Arithmetic(fixed, tolerance, unrolled, worst, passes)


def point(setting: Setting, chosen: Arithmetic, multipliers: int | None) -> Point | str:
    """Or why there is none."""
    options = _options(multipliers, chosen.tolerance, chosen.unrolled)
    size, budget = unrolled_for if chosen.unrolled else engine_for, setting.budget
    try:
        found = size(setting.monitor, chosen.fixed, budget._replace(multipliers=multipliers))
    except FlowError as error:
        return f"{options}: {error}"
    area, cycles = found.hardware.estimated_area, found.hardware.estimated_latency_cycles
    assert area
    return Point(
        options,
        chosen.tolerance,
        0 if chosen.unrolled else found.hardware.multipliers,
        cycles,
        cycles / budget.clock_mhz,
        area.luts,
        area.dsps,
        area.ram_blocks,
        chosen.score_error,
        chosen.passes,
    )


def _options(multipliers: int | None, tolerance: float, unrolled: bool) -> str:
    size = "--unrolled " if unrolled else f"--multipliers {multipliers} " if multipliers else ""
    return f"{size}--tolerance {tolerance:g}"
