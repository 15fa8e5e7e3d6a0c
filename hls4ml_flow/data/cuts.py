"""Where one recording ends and the next begins, within one file's samples."""

import re
import warnings

import numpy as np

from hls4ml_flow.data.columns import Column
from hls4ml_flow.data.spool import pieces
from hls4ml_flow.records import Floats, Ints

_JUMP = 10
"""A measured condition steps when it moves this many times as far as it usually does."""
_LEAST_JUMP = 0.02
"""As a share of its range."""
_SECONDS = {"ms": 1e-3, "us": 1e-6, "μs": 1e-6, "µs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
_TIME_UNIT = re.compile(r"(?:^|[ _(\[]|time|stamp)([mnuμµ]?s|sec|seconds|min|h)[)\]]?$", re.I)


def steps(values: Floats, window: int) -> Ints:
    """Where a numeric condition is set anew, or jumps. Drift and noise end no recording.

    A value that was held for a whole window, or will be, is a setting.
    """
    moves: list[Floats] = [np.zeros(0)]
    low, high = np.inf, -np.inf
    for _, piece in pieces(values, 1):
        move = np.abs(_differences(piece))
        moves.append(_thinned(move[move > 0]))
        finite = np.isfinite(piece)
        low, high = piece.min(initial=low, where=finite), piece.max(initial=high, where=finite)
    if not len(usual := np.concatenate(moves)):
        return np.zeros(0, np.int64)
    jump = max(_JUMP * np.median(usual), _LEAST_JUMP * (high - low))
    found, latest = [], 0
    for start, piece in pieces(values, 1):
        move = np.abs(_differences(piece))
        at = np.r_[latest, start + 1 + np.flatnonzero(move > 0)]
        is_held = np.diff(at) >= window
        found += [at[:-1][is_held], at[1:][is_held], start + 1 + np.flatnonzero(move > jump)]
        latest = at[-1]
    return np.concatenate([*found, [latest if len(values) - latest >= window else 0]])


def gaps(times: Floats) -> Ints:
    """Where time runs back, or on by more than its own rounding and jitter explain."""
    ticks = [_thinned((tick := _differences(piece))[tick > 0]) for _, piece in pieces(times, 1)]
    if not len(usual := np.concatenate([np.zeros(0), *ticks])):
        return np.zeros(0, np.int64)
    median, late = np.quantile(usual, [0.5, 0.9], method="lower")
    longest = 1.5 * median + 6 * (late - median)
    found = []
    for start, piece in pieces(times, 1):
        tick = _differences(piece)
        found.append(start + 1 + np.flatnonzero((tick > longest) | (tick < 0)))
    return np.concatenate(found)


def time_unit(name: str) -> float | None:
    """In seconds, if the column's name says."""
    unit = _TIME_UNIT.search(name)
    return _SECONDS.get(unit[1].lower(), 1.0) if unit else None


def timestamp_seconds(column: Column) -> Floats:
    """ISO 8601 dates with times, or times of day. All are NaN if they are spelled otherwise."""
    cells = np.strings.rstrip(column.text().astype(np.str_), "Z")
    cells = np.strings.partition(cells, "+")[0]
    is_time_of_day = np.strings.find(cells, ":") == 2
    cells = np.where(is_time_of_day, np.strings.add("2000-01-01T", cells), cells)
    try:
        # A zone west of Greenwich makes NumPy warn that it is dropped.
        with warnings.catch_warnings(action="ignore"):
            times = cells.astype("M8[us]")
    except ValueError:
        return np.full(len(cells), np.nan)
    return np.asarray((times - np.datetime64("2020")) / np.timedelta64(1, "s"))


def _differences(values: Floats) -> Floats:
    """Zero beside a cell that holds no measurement."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nan_to_num(np.diff(values), posinf=0, neginf=0, copy=False)


def _thinned(values: Floats) -> Floats:
    if len(values) <= 4096:
        return values
    # Even steps could fall in with the gaps.
    return np.random.default_rng(0).choice(values, 4096)
