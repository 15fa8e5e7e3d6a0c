"""One file's samples, copied to where they can be mapped, with what is known about each."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.captures import Capture
from hls4ml_flow.data.channels import break_columns
from hls4ml_flow.data.clocks import is_time, may_be_clock, rates_beside_samples
from hls4ml_flow.data.columns import changes, column_of
from hls4ml_flow.data.cuts import gaps, steps, time_unit, timestamp_seconds
from hls4ml_flow.data.dataset import Roles, as_text
from hls4ml_flow.data.names import Names, are_faulty, name_key, other_roles
from hls4ml_flow.data.recordings import Recording
from hls4ml_flow.data.spool import Extent, Spool, pieces
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Bools, Floats, Ints


class States(NamedTuple):
    """A column that seldom changes: each value holds from its start to the next."""

    starts: Ints
    values: NDArray[Any]


class Clock(NamedTuple):
    column: str
    unit: float | None
    """In seconds, if that is known."""
    is_sure: bool = True
    """Otherwise only its steady rise says that it is time."""


@dataclass
class Take:
    """A capture that has been read to its end."""

    recording: Recording
    rates: Sequence[tuple[str, float]]
    """As in `Capture`."""
    own_scale: float | None = None
    """The full scale of the file's number type, if it holds whole numbers."""
    states: dict[str, States] = field(default_factory=dict)
    tracks: dict[str, Floats] = field(default_factory=dict)
    """Numeric columns, with a value for each sample."""
    clock: Clock | None = None
    is_unsigned: bool = False

    def spans(self, conditions: Sequence[str], window: int) -> Ints:
        """The start and stop of each stretch that was recorded in one go. Shape (spans, 2)."""
        cuts = [np.array([0, len(self.recording.samples)])]
        cuts += [states.starts for states in self.states.values()]
        cuts += [steps(self.tracks[name], window) for name in conditions if name in self.tracks]
        if self.clock:
            cuts.append(gaps(self.tracks[self.clock.column]))
        edges = np.unique(np.concatenate(cuts))
        return np.c_[edges[:-1], edges[1:]]

    def values(self, name: str, starts: Ints, window: int) -> NDArray[Any]:
        """Each window's, at its last sample as in the hardware."""
        if name in self.states:
            states = self.states[name]
            return states.values[np.searchsorted(states.starts, starts, side="right") - 1]
        ends = starts + window - 1
        values = np.empty(len(ends))
        for first, piece in pieces(self.tracks[name]):
            own = slice(*np.searchsorted(ends, [first, first + len(piece)]))
            values[own] = piece[ends[own] - first]
        return values


def read_takes(
    captures: Iterable[Capture], roles: Roles, extras: Sequence[str], named_states: Collection[str]
) -> list[Take]:
    """`named_states` are the conditions that are text even where they look like numbers."""
    with TemporaryFile() as samples, TemporaryFile() as tracks:
        spools = Spool(samples), Spool(tracks)
        copies = [_Copy(capture, roles, extras, named_states, *spools) for capture in captures]
        contents = [spool.content() for spool in spools]
    takes = [copy.take(*contents) for copy in copies]
    if roles.label is not None:
        _settle_labels(takes, roles.label)
    return takes


class _Copy:
    """Reads a capture into the spools, which can be mapped only once all captures are in them."""

    def __init__(
        self,
        capture: Capture,
        roles: Roles,
        extras: Sequence[str],
        named_states: Collection[str],
        samples: Spool,
        tracks: Spool,
    ) -> None:
        self.name, self.rates, self.listed = capture.name, list(capture.rates), capture.listed
        self.is_audio, self.channels = capture.is_audio, capture.channels
        self.samples: Extent | None = None
        self.tracks: Extent | None = None
        self.states: dict[str, list[States]] = {}
        self.tracked: list[str] = []
        self.clock: Clock | None = None
        taken = set(map(name_key, (*roles.ignore, *self.channels, *other_roles(roles), *extras)))
        for chunk in capture.chunks:
            if self.samples is None:
                self._choose_columns(chunk, roles, extras, named_states)
            self.samples = samples.append(self._samples(chunk), self.samples)
            for name, rates in rates_beside_samples(chunk, taken).items():
                self.rates += [(f"{self.name}, by its column {name!r},", r) for r in sorted(rates)]
            if self.tracked:
                columns = [self._track(chunk, name) for name in self.tracked]
                self.tracks = tracks.append(np.column_stack(columns), self.tracks)
            for name, found in self.states.items():
                found.append(_states(chunk, name, name == roles.label or name in roles.recording))

    def _choose_columns(
        self, chunk: Names, roles: Roles, extras: Sequence[str], named_states: Collection[str]
    ) -> None:
        texts = [roles.unit, roles.label, *break_columns(chunk, roles)]
        for name in (name for name in roles.conditions if name not in self.listed):
            is_text = name in named_states or chunk.find(name).holds_states()
            (texts if is_text else self.tracked).append(name)
        self.states = {name: [] for name in texts if name is not None and name not in self.listed}
        self.tracked += [n for n in extras if n not in (*self.listed, *self.tracked)]
        taken = set(map(name_key, (*roles.ignore, *self.channels, *self.states, *self.tracked)))
        for name in (name for name in chunk.names if name_key(name) not in taken):
            is_stamp = chunk.find(name).holds_timestamps()
            if is_stamp or (is_time(name) and not chunk.find(name).is_mostly_words()):
                # Of a date and a time of day, the later column is the finer one.
                self.clock = Clock(name, 1.0 if is_stamp else time_unit(name))
        first = chunk.names[0]
        if not (self.clock or name_key(first) in taken) and may_be_clock(chunk.find(first).numbers):
            self.clock = Clock(first, time_unit(first), is_sure=False)
        self.tracked += [self.clock.column] if self.clock else []

    def _samples(self, chunk: Names) -> NDArray[Any]:
        kinds = {chunk.find(name).stored_as for name in self.channels}
        kind = np.dtype(kinds.pop() if len(kinds) == 1 else np.float64)
        values = chunk.matrix(self.channels)
        if self.samples and np.dtype(self.samples.dtype).kind != "f" and kind.kind == "f":
            raise FlowError(
                f"{self.name} has empty cells among whole numbers. Store its samples as floats."
            )
        return values.astype(kind, copy=False)

    def _track(self, chunk: Names, name: str) -> Floats:
        is_stamp = self.clock and name == self.clock.column and chunk.find(name).is_mostly_words()
        return timestamp_seconds(chunk.find(name)) if is_stamp else chunk.numbers(name)

    def take(self, samples: NDArray[np.uint8], tracks: NDArray[np.uint8]) -> Take:
        values = (self.samples or Extent(0, 0, len(self.channels), "<f8")).within(samples)
        top = 2.0 ** (8 * values.itemsize - 1) if values.dtype.kind in "iu" else None
        scale = 1 / top if top and self.is_audio else 1.0
        take = Take(Recording(self.name, values, scale), self.rates, top and top * scale)
        take.is_unsigned = values.dtype.kind == "u"
        for name, value in self.listed.items():
            take.states[name] = States(np.zeros(1, np.int64), np.array([value]))
        for name, found in self.states.items():
            starts, cells = (np.concatenate(parts) for parts in zip(*found, strict=True))
            take.states[name] = States(starts[changes(cells)], cells[changes(cells)])
        if self.tracks:
            take.tracks = dict(zip(self.tracked, self.tracks.within(tracks).T, strict=True))
            take.clock = self.clock
        return take


def _states(chunk: Names, name: str, may_be_label: bool) -> States:
    """A label that rises from 0 to 1 with wear changes once."""
    column = chunk.find(name)
    is_plain = may_be_label and not column.is_word.any()
    cells = np.ceil(np.abs(np.nan_to_num(column.numbers))) if is_plain else chunk.words(name)
    starts = changes(cells)
    return States(chunk.first_row + starts, as_text(cells[starts]))


def _settle_labels(takes: Sequence[Take], label: str) -> None:
    """A word for healthy in any file tells what the other words mean."""
    labelled = [take for take in takes if label in take.states]
    cells = [as_text(take.states[label].values) for take in labelled]
    ends = np.cumsum([len(own) for own in cells])

    def place(cell: int) -> str:
        return (
            f"column {label!r} of {labelled[np.searchsorted(ends, cell, 'right')].recording.name}"
        )

    if labelled:
        faulty: Bools = are_faulty(column_of(label, np.concatenate(cells)), place)
        for take, own in zip(labelled, np.split(faulty, ends[:-1]), strict=True):
            take.states[label] = take.states[label]._replace(values=own)
