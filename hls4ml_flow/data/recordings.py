"""Waveforms, and where in them each row of features comes from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hls4ml_flow.data.spool import release
from hls4ml_flow.records import Bools, Floats, Ints
from hls4ml_flow.spectrum.settings import Spectrum

_SAMPLES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Recording:
    name: str
    samples: NDArray[Any]
    """Shape (frames, channels), of any number type. It may be mapped from a file."""
    scale: float = 1.0
    """From those numbers to the units of `Spectrum.full_scale`."""

    def frames(self, start: int, stop: int) -> Floats:
        """Shape (channels, frames)."""
        frames = np.multiply(self.samples[start:stop].T, self.scale, dtype=np.float64, order="C")
        release(self.samples)
        return frames


@dataclass(frozen=True)
class Excerpts:
    """One window for each row."""

    spectrum: Spectrum
    recordings: tuple[Recording, ...]
    recording: Ints
    start: Ints

    def take(self, rows: Ints | Bools | slice) -> "Excerpts":
        return Excerpts(self.spectrum, self.recordings, self.recording[rows], self.start[rows])

    def followed_by(self, other: "Excerpts") -> "Excerpts":
        if other.recordings is self.recordings:
            pairs = (self.recording, other.recording), (self.start, other.start)
            return Excerpts(self.spectrum, self.recordings, *map(np.concatenate, pairs))
        return Excerpts(
            self.spectrum,
            self.recordings + other.recordings,
            np.r_[self.recording, other.recording + len(self.recordings)],
            np.r_[self.start, other.start],
        )

    def continues(self) -> Bools:
        """The rows whose window is one hop on from that of the row before."""
        follows = (np.diff(self.recording) == 0) & (np.diff(self.start) == self.spectrum.hop)
        return np.r_[False, follows][: len(self.start)]

    def files(self) -> NDArray[np.object_]:
        return np.array([recording.name for recording in self.recordings], object)[self.recording]

    def overlapping(self, rows: Bools) -> Bools:
        """`rows`, and the others that share samples with them."""
        window = self.spectrum.window
        place = self.recording * (self.start.max(initial=0) + window) + self.start
        marked = np.sort(place[rows])
        return np.searchsorted(marked, place + window) > np.searchsorted(marked, place - window + 1)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Some rows at a time, with their windows in the shape (rows, channels, window)."""
        window, hop = self.spectrum.window, self.spectrum.hop
        step = max(1, _SAMPLES_AT_ONCE // (window * len(self.spectrum.channels)))
        continues = self.continues()
        for first in range(0, len(self.start), step):
            rows = np.arange(first, min(first + step, len(self.start)))
            windows = []
            for run in np.split(rows, np.flatnonzero(~continues[rows[1:]]) + 1):
                recording = self.recordings[self.recording[run[0]]]
                frames = recording.frames(self.start[run[0]], self.start[run[-1]] + window)
                windows.append(sliding_window_view(frames, window, axis=1)[:, ::hop].swapaxes(0, 1))
            yield slice(first, rows[-1] + 1), np.concatenate(windows)
