"""The columns and variables that tell when samples were taken, and how fast."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.messages import list_names
from hls4ml_flow.data.names import TIME_NAME, Names, name_key
from hls4ml_flow.data.signals import Signal
from hls4ml_flow.errors import FlowError

_TIME = re.compile(r"t([ _]?[(\[]?[mnuμ]?s[)\]]|[ _]([mnuμ]?s|sec))?|sec(ond)?s|x_value")
_RATE = re.compile(
    r"(?P<before>.+ )??(f ?s|sr|s ?rate|sfreq|(sampl(e|ing)|samp|scan|frame) ?(rate|freq(uency)?)"
    r"|samples per sec(ond)?|(?P<period>sampl(e|ing) ?(period|interval))|(?P<step>dt|ts|delta ?t)"
    r"|^rate)( in)?( ?(?P<unit>k?hz|k?sps|k?s s|[mnuμ]?s))?(?P<after> .+)??"
)
_PREFIXES = {"k": 1e3, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9}
_FEWEST_STEPS = 8
_STEPS_FOR_A_RESTART = 50
_MOST_RATES = 8
"""A column with more different values is a measurement, whatever its name."""


def is_time(name: str) -> bool:
    key = re.split("[./]", name_key(name))[-1]
    return bool(_TIME.fullmatch(key) or TIME_NAME.fullmatch(key))


def is_ramp(values: NDArray[Any]) -> bool:
    """Whether they run one way but for a few restarts, as times and counters do."""
    return _run_one_way(_steps(values))


def is_counter(runs: Sequence[NDArray[Any]]) -> bool:
    """Whether each run is a ramp at a steady beat. A coarse sensor that drifts rests unevenly."""
    steps = np.concatenate([_steps(values) for values in runs])
    if not _run_one_way(steps):
        return False
    usual, long = np.quantile(np.diff(np.flatnonzero(steps)), [0.5, 0.9])
    return bool(long <= 2 * usual)


def _run_one_way(steps: NDArray[Any]) -> bool:
    back, forward = sorted((int(np.sum(steps < 0)), int(np.sum(steps > 0))))
    return forward >= max(_FEWEST_STEPS, _STEPS_FOR_A_RESTART * back)


def may_be_clock(values: NDArray[Any]) -> bool:
    """A counter that wraps around tells nothing of gaps."""
    if not is_ramp(values):
        return False
    steps = _steps(values)
    usual = np.median(steps[steps != 0])
    return bool(usual > 0 and (usual != 1 or steps.min() >= 0))


def _steps(values: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.diff(values[np.isfinite(values)].astype(float))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name_key(name)))


def _owner(name: re.Match[str]) -> set[str]:
    """The words that may say whose rate it is, as in vib_fs."""
    return {*(name["before"] or "").split(), *(name["after"] or "").split()}


def _hertz(name: re.Match[str], value: float) -> float:
    value *= _PREFIXES.get((name["unit"] or "s")[0], 1.0)
    return 1 / value if value and (name["period"] or name["step"]) else value


def rate_columns(table: Names, taken: Collection[str]) -> list[str]:
    """`taken` are the keys of the columns that have another use."""
    # In a table, ts and dt are more often timestamps.
    return [
        name
        for name in table.names
        if (match := _RATE.fullmatch(_words(name)))
        and not (match["step"] or name_key(name) in taken)
        and ("sampl" in match[0] or not _owner(match))
    ]


def rates_in(table: Names, name: str) -> list[float]:
    """Each row's, in hertz. NaN where the cell is empty."""
    match, column = _RATE.fullmatch(_words(name)), table.find(name)
    assert match
    if (is_wrong := column.is_word | (column.numbers <= 0) | np.isinf(column.numbers)).any():
        row = int(is_wrong.argmax())
        raise FlowError(
            f"Column {name!r} of {table.origin} has {column.text()[row][:60]!r} in row "
            f"{table.first_row + row + 1}, which is no sample rate. Give a positive number, or "
            "train with the column in --ignore."
        )
    return [_hertz(match, value) for value in column.numbers.tolist()]


def rates_beside_samples(table: Names, taken: Collection[str]) -> dict[str, set[float]]:
    """The different rates in each column that repeats one on every row."""
    found = {}
    for name in rate_columns(table, taken):
        values = np.unique(table.find(name).numbers)
        if len(values := values[np.isfinite(values)]) <= _MOST_RATES:
            match = _RATE.fullmatch(_words(name))
            assert match
            found[name] = {_hertz(match, value) for value in values.tolist() if value > 0}
    return found


def nearness(channel: Signal, other: Signal) -> int:
    """How many structs or groups hold both."""
    ours, theirs = (re.split("[./]", signal.name)[:-1] for signal in (channel, other))
    return sum(ours[: depth + 1] == theirs[: depth + 1] for depth in range(len(ours)))


def stated_rate(channel: Signal, signals: Sequence[Signal], origin: str) -> float | None:
    """From the scalar that is named after the channel, or else nearest to it."""
    if channel.sample_rate:
        return channel.sample_rate
    waves = [signal for signal in signals if signal.length > 1]
    found: dict[tuple[int, bool, bool], dict[str, float]] = {}
    for scalar in (signal for signal in signals if signal.length == 1):
        if not (match := _RATE.fullmatch(_words(scalar.name.rpartition(".")[2]))):
            continue
        owner, near = _owner(match), nearness(channel, scalar)
        if is_named := owner <= {*_words(channel.name).split()}:
            is_own = True
        else:  # Another word before a bare fs may make it a full scale.
            is_own = "sampl" in match[0] and not any(
                owner <= {*_words(wave.name).split()} for wave in waves
            )
        is_own = is_own and all(nearness(wave, scalar) <= near for wave in waves)
        rate = _hertz(match, float(scalar.read(slice(1))[0]))
        # A scalar ts of a second or more is a timestamp.
        if is_own and rate > (1 if match["step"] else 0):
            found.setdefault((near, is_named, is_named and bool(owner)), {})[scalar.name] = rate
    if not found:
        return None
    rates = found[max(found)]
    if not np.allclose(list(rates.values()), rate := max(rates.values()), rtol=1e-3):
        raise FlowError(
            f"{origin} gives different sample rates for {channel.name!r}, in "
            f"{list_names(list(rates))}. Train with the wrong ones in --ignore."
        )
    return rate
