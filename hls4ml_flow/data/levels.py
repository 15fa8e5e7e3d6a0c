"""How large the samples are: the full scale that suits them, and signs of a bad recording."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.messages import list_names
from hls4ml_flow.data.recordings import Recording
from hls4ml_flow.data.spool import pieces
from hls4ml_flow.data.takes import Take
from hls4ml_flow.errors import FlowError
from hls4ml_flow.spectrum.settings import SAMPLE_BITS

_HEADROOM = 4
_HIGHEST_CREST = 100
"""Beyond this many times the 99th percentile, a sample is a glitch and sets no scale."""
_FLAT_SAMPLES, _FLAT_RATIO = 8, 4
"""A rail holds at least this many samples, and this many times those of the level next to it."""
_FEW_LEVELS = 8


class Levels(NamedTuple):
    """Of one channel, over all recordings."""

    peak: float
    rail: float
    """The largest magnitude at which the signal's top is cut flat, or 0."""
    railed: list[str]
    """The recordings in which it is, at any magnitude."""
    faint: list[str]
    """Those that move by only a few counts."""


def measure(recordings: Sequence[Recording], channel: int) -> Levels:
    peak, usual, rail, railed, faint = 0.0, 0.0, 0.0, [], []
    for recording in recordings:
        for _, piece in pieces(recording.samples):
            values = np.ascontiguousarray(piece[:, channel])
            values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
            if not len(values):
                continue
            low, high = float(values.min()), float(values.max())
            some = np.abs(values[:: len(values) // 4096 | 1].astype(float))
            usual = max(usual, float(np.quantile(some, 0.99, method="lower")) * recording.scale)
            peak = max(peak, -low * recording.scale, high * recording.scale)
            if len(np.unique(some[:256])) < _FEW_LEVELS and len(np.unique(values)) < _FEW_LEVELS:
                faint += [recording.name] * (low < high)
                continue
            for end in (end for end in (low, high) if _is_flat(values, end)):
                rail = max(rail, abs(end) * recording.scale)
                railed.append(recording.name)
    peak = min(peak, _HIGHEST_CREST * usual) or peak
    return Levels(peak, rail, list(dict.fromkeys(railed)), list(dict.fromkeys(faint)))


def _is_flat(values: np.ndarray, end: float) -> bool:
    if (count := np.count_nonzero(values == end)) < _FLAT_SAMPLES:
        return False
    rest = values[values != end]
    beside = rest.max() if end > rest[0] else rest.min()
    return bool(count > _FLAT_RATIO * np.count_nonzero(rest == beside))


def default_full_scale(takes: Sequence[Take], levels: Sequence[Levels]) -> list[float]:
    """The number type's own, or a power of two, which keeps a converter's counts whole."""
    own = {take.own_scale: take.recording.name for take in reversed(takes)}
    if len(own.keys() - {None}) > 1:
        raise FlowError(
            f"The number types of {list_names([n for s, n in own.items() if s])} have different "
            "full scales. Convert them to one format, or give --full-scale if their units agree."
        )
    peak, scale = max(level.peak for level in levels), max(scale or 0 for scale in own)
    if scale == 2**31 and peak <= 2 ** (SAMPLE_BITS - 1):
        scale = 2.0 ** (SAMPLE_BITS - 1)  # No type holds 24 bits exactly.
    if scale and (None not in own or peak <= scale):
        return [scale] * len(levels)
    exponents = [np.rint(np.log2(level.peak or 1) + np.log2(_HEADROOM)) for level in levels]
    return [float(2.0 ** np.clip(exponent, -500, 500)) for exponent in exponents]


def notes_on(channel: str, levels: Levels, full_scale: float) -> list[str]:
    notes = []
    if 0 < levels.rail < 0.99 * full_scale:
        notes.append(
            f"Channel {channel!r} is cut flat at {levels.rail:.6g}, below the full scale of "
            f"{full_scale:.6g}, in {list_names(levels.railed, 3)}. If the sensor clips there, give "
            f"--full-scale {levels.rail:.6g}, so that such windows read saturated."
        )
    if levels.faint:
        notes.append(
            f"Channel {channel!r} takes fewer than {_FEW_LEVELS} different values in "
            f"{list_names(levels.faint, 3)}. Check that its sensor was connected, or the monitor "
            "learns that a dead one is healthy."
        )
    return notes
