"""The options that shape the hardware: their ranges, their defaults and their spelling."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from hls4ml_flow.boards.catalogue import Board
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.monitor.readings import MAX_DEBOUNCE, Debounce
from hls4ml_flow.quantize.search import MAX_BITS, MIN_BITS
from hls4ml_flow.spectrum.settings import Spectrum
from hls4ml_flow.verilog.schedule import MAX_MULTIPLIERS

MAX_MACHINES = 4096
_DEFAULT_MACHINES = 16
_DEFAULT_CLOCK_MHZ = 100.0
_DEFAULT_WATCHDOG_SECONDS = 10
_MOST_WATCHDOG_CYCLES = 2**32 - 1
_NAME_SUFFIX = "_monitor"
"""Keeps the top's name clear of every Verilog and C++ keyword."""
_RANGES: dict[str, tuple[float, float]] = {
    "multipliers": (1, MAX_MULTIPLIERS),
    "rate": (1e-6, 1e12),
    "clock": (0.001, 2000),
    "tolerance": (1e-9, 0.2),
    "tolerances": (1e-9, 0.2),
    "max_bits": (MIN_BITS, MAX_BITS),
    "spare_bits": (0, 8),
    "threshold": (1e-100, 1e100),
    "watchdog": (0.0, 1e9),
    "machines": (1, MAX_MACHINES),
    "jobs": (1, 4096),
    "seed": (0, 2**63),
}
"""An option whose lowest value is an `int` takes whole numbers."""


def check_ranges(arguments: Mapping[str, Any], lists: tuple[str, ...] = ()) -> None:
    """Of those `arguments` that have a range. The ones in `lists` hold several values."""
    for name, (low, high) in _RANGES.items():
        if (given := arguments.get(name)) is None:
            continue
        kind, what = (Integral, "whole number") if isinstance(low, int) else (Real, "value")
        is_listed = name in lists and isinstance(given, list | tuple | range) and len(given)
        values: Any = given if is_listed else [None if name in lists else given]
        is_number = all(isinstance(value, kind) for value in values)
        if not is_number or not all(low <= value <= high for value in values):
            raise FlowError(
                f"--{name.replace('_', '-')} is {given!r}. Give "
                f"{f'{what}s' if name in lists else f'a {what}'} from {low:g} to {high:g}."
            )


def clock_mhz(given: float | None, board: Board | None) -> float:
    return given or (board.clock_mhz if board else _DEFAULT_CLOCK_MHZ)


def top_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name) or len(name) > 40:
        raise FlowError(f"--name is {name!r}. Use up to 40 letters, digits and single underscores.")
    return name + _NAME_SUFFIX


def watchdog_cycles(seconds: float | None, clock: float, spectrum: Spectrum | None = None) -> int:
    if seconds is None:
        filling = spectrum.window / spectrum.sample_rate if spectrum else 0
        usual = max(_DEFAULT_WATCHDOG_SECONDS, 2 * filling)
        return min(math.ceil(usual * clock * 1e6), _MOST_WATCHDOG_CYCLES)
    if (cycles := math.ceil(seconds * clock * 1e6)) > _MOST_WATCHDOG_CYCLES:
        raise FlowError(
            f"--watchdog is at most {_MOST_WATCHDOG_CYCLES / clock / 1e6:.1f} s at this clock. "
            "0 is off."
        )
    return cycles


def debounce_rule(text: str) -> Debounce:
    match = re.fullmatch(r"(\d{1,9}) *(?:/|of) *(\d{1,9})", str(text).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_DEBOUNCE:
        raise FlowError(
            f"--debounce is {text!r}. Give N/M, such as 3/5, with M up to {MAX_DEBOUNCE}."
        )
    return Debounce(needed=int(match[1]), window=int(match[2]))


def machine_slots(monitor: Monitor, dataset: Dataset, machines: int | None) -> int:
    in_data = int(dataset.machine_numbers().max()) + 1
    if monitor.front.has_state:
        return machines or min(in_data, _DEFAULT_MACHINES)
    if machines or (in_data > 1 and monitor.debounce.window > 1):
        raise FlowError(
            "This model keeps no state for each machine, so one IP cannot tell several apart. Use "
            "`train --unit`, or leave out --machines and, with --debounce, --unit."
        )
    return 0
