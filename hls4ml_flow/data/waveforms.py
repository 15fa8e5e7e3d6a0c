"""Waveforms, read into a `Dataset` with one row for each window."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.console import progress, say
from hls4ml_flow.data.captures import Captures
from hls4ml_flow.data.counts import centre_counts
from hls4ml_flow.data.dataset import Dataset, Roles, as_text
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.data.rates import sample_rate
from hls4ml_flow.data.recordings import Excerpts
from hls4ml_flow.data.repeats import without_repeats
from hls4ml_flow.data.scratch import open_scratch
from hls4ml_flow.data.sources import CHUNK_CELLS, Source, chunk_slices
from hls4ml_flow.data.takes import Take, read_takes
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Ints
from hls4ml_flow.spectrum.features import window_features
from hls4ml_flow.spectrum.settings import Spectrum

_RUN = 256


@dataclass(frozen=True)
class Windowed:
    """Recordings and where their windows lie, before any feature is computed."""

    roles: Roles
    """Its features are the channels."""
    takes: list[Take]
    spans: list[Ints]
    """For each take, those that hold a window."""
    window: int
    hop: int
    thinning: int = 1
    """Of this many runs of consecutive windows in a recording, only the first is taken."""

    def starts(self) -> list[Ints]:
        def within(start: int, stop: int) -> Ints:
            starts = np.arange(start, stop - self.window + 1, self.hop)
            return starts[np.arange(len(starts)) // _RUN % self.thinning == 0]

        return [np.concatenate([within(*span) for span in spans]) for spans in self.spans]

    def count(self) -> int:
        return sum(map(len, self.starts()))

    def column(self, name: str) -> NDArray[Any]:
        """One value for each window. If it is text in any file, it is text in all."""
        pairs = zip(self.takes, self.starts(), strict=True)
        parts = [take.values(name, starts, self.window) for take, starts in pairs]
        is_text = any(part.dtype.kind == "U" for part in parts)
        return np.concatenate([as_text(part) for part in parts] if is_text else parts)

    def sample_rate(self, wanted: float | None) -> float:
        return sample_rate(self.takes, self.spans, wanted)

    def chunks(self, spectrum: Spectrum, most_cells: int | None = CHUNK_CELLS) -> Iterator[Dataset]:
        rows = self._without_features(spectrum)
        width = len(rows.feature_names)
        with progress("Computing features", len(rows)) as advance:
            for part in chunk_slices(len(rows), width, most_cells):
                chunk = rows.take(part)
                assert chunk.excerpts
                features = np.empty((len(chunk), width))
                speeds = chunk.shaft_speed()
                for block, windows in chunk.excerpts.blocks():
                    speed = None if speeds is None else speeds[block]
                    features[block] = window_features(spectrum, windows, speed)
                    advance(part.start + block.stop)
                yield replace(chunk, features=features)

    def dataset(self, spectrum: Spectrum) -> Dataset:
        (whole,) = self.chunks(spectrum, None)
        return whole

    def _without_features(self, spectrum: Spectrum) -> Dataset:
        roles, starts = self.roles, self.starts()
        recording = np.repeat(np.arange(len(starts)), [len(own) for own in starts])
        conditions = {name: self.column(name) for name in roles.conditions}
        if spectrum.orders:
            check_speeds(conditions[spectrum.orders.column], spectrum.orders.column)
        recordings = tuple(take.recording for take in self.takes)
        return Dataset(
            spectrum.feature_names(),
            np.zeros((len(recording), 0)),
            conditions,
            None if roles.unit is None else as_text(self.column(roles.unit)),
            np.zeros(len(recording), bool) if roles.label is None else self.column(roles.label),
            Excerpts(spectrum, recordings, recording, np.concatenate(starts)),
        )


def check_speeds(speeds: NDArray[Any], name: str) -> None:
    if speeds.dtype.kind != "f":
        raise FlowError(f"Orders need a speed, and {name!r} holds text. Give it as numbers.")


def read_as_trained(
    source: Source,
    roles: Roles,
    extras: Sequence[str] = (),
    named_states: Collection[str] = (),
    labels_optional: bool = False,
) -> Windowed:
    """For the spectrum in `roles`."""
    spectrum = roles.spectrum
    assert spectrum
    roles = roles.replace(features=spectrum.channels)
    windowed = read_windowed(
        source, roles, spectrum.window, spectrum.hop, extras, named_states, labels_optional
    )
    windowed.sample_rate(spectrum.sample_rate)
    centre_counts(windowed.takes, spectrum.full_scale)
    return windowed


def read_windowed(
    source: Source,
    roles: Roles,
    window: int,
    hop: int,
    extras: Sequence[str] = (),
    named_states: Collection[str] = (),
    labels_optional: bool = False,
) -> Windowed:
    with open_scratch() as scratch, progress("Reading samples"):
        captures = Captures(roles, extras, scratch, labels_optional)
        takes = read_takes(captures.open(source), roles, extras, named_states)
    if roles.spectrum is None:
        takes = without_repeats(takes)
    kept, spans, short, longest = [], [], [], 0
    for take in takes:
        own = take.spans(roles.conditions, window)
        lengths = own[:, 1] - own[:, 0]
        longest = max(longest, lengths.max(initial=0))
        name = take.recording.name
        if (is_long := lengths >= window).any():
            kept.append(take)
            spans.append(own[is_long])
        if len(own) < 2:
            short += [name] * (not is_long.any())
        else:
            short += [f"{name} from row {start + 1:,}" for start in own[~is_long, 0][:100_000]]
    if not kept:
        is_cut = len(short) > len(takes)
        cause = ", as a recording ends at each step in a condition or gap in time" * is_cut
        raise FlowError(
            f"No recording is as long as a window of {window:,} samples. The longest has "
            f"{longest:,}{cause}. Record for longer, or train with a shorter --window."
        )
    if short:
        say(f"Passed over, being shorter than a window of {window:,}: {list_names(short, 5)}.")
    return Windowed(captures.roles, kept, spans, window, hop)
