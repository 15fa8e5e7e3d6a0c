"""Any source of waveforms, as tables of samples in chunks: one capture for each file."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from hls4ml_flow.data.channels import GROUP, Channels, find, head
from hls4ml_flow.data.clocks import (
    is_time,
    may_be_clock,
    nearness,
    rate_columns,
    rates_in,
    stated_rate,
)
from hls4ml_flow.data.columns import Table, column_of
from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.names import FILE, Names, name_key, named_chunks, other_roles
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.scratch import Scratch
from hls4ml_flow.data.signals import Signal, Signals, array_signals, is_signal_file, open_signals
from hls4ml_flow.data.sources import (
    CHUNK_CELLS,
    Source,
    as_array,
    chunk_slices,
    files_in,
    is_columns,
    open_chunks,
    reading,
)
from hls4ml_flow.errors import FlowError

_PATH_MARK = re.compile(r"[/\\:]|\.[A-Za-z]\w{1,6}$")

Listed = dict[str, str | float]
"""What a manifest says of a whole file, by the name of each role's column."""


@dataclass(frozen=True)
class Capture:
    """One file, or one recording of a file that holds several, before its samples are read."""

    name: str
    channels: Sequence[str]
    """Their names in the chunks."""
    chunks: Iterator[Names]
    rates: tuple[tuple[str, float], ...] = ()
    """Each sample rate that is stated for it, after what a message calls the statement."""
    is_audio: bool = False
    listed: Listed = field(default_factory=dict)


def is_manifest(table: Names, roles: Roles) -> bool:
    """Whether it lists files. Samples beside the name of their file do not."""
    has_channels = {*map(name_key, table.names)} & {*map(name_key, roles.features)}
    if has_channels or not table.has(FILE) or FILE in map(name_key, roles.ignore):
        return False
    files = table.find(FILE).text()
    repeats = int(np.count_nonzero(files[1:] == files[:-1]))
    return any(map(_PATH_MARK.search, files[:100])) and 2 * repeats <= len(files)


class Captures:
    """`roles.features` are the channels. Without them, the first capture's are everyone's."""

    def __init__(
        self, roles: Roles, extras: Sequence[str], scratch: Scratch, labels_optional: bool
    ) -> None:
        """`extras` are numeric columns to read beside those with a role."""
        self.channels, self.extras, self.scratch = Channels(roles, extras), extras, scratch
        self.optional_label = roles.label if labels_optional else None

    @property
    def roles(self) -> Roles:
        return self.channels.roles

    def open(self, source: Source) -> Iterator[Capture]:
        if files := files_in(source):
            for path in files:
                yield from self._file(path, str(path), None)
        elif is_columns(source):
            (chunks,) = open_chunks(source, self.scratch, CHUNK_CELLS)
            yield from self._table(chunks, "the data", None, Path())
        elif isinstance(source, Sequence) and all(isinstance(s, np.ndarray) for s in source):
            for number, array in enumerate(source, start=1):
                name = f"array {number}"
                yield from self._signals(array_signals(np.asarray(array), name), name, {})
        else:
            signals = array_signals(as_array(source, "the data"), "The array")
            yield from self._signals(signals, "the array", {})

    def _file(self, path: Path, name: str, listed: Listed | None) -> Iterator[Capture]:
        if is_signal_file(path):
            yield from self._signals(open_signals(path), name, listed or {})
        else:
            (chunks,) = open_chunks(path, self.scratch, CHUNK_CELLS)
            yield from self._table(chunks, name, listed, path.parent)

    def _table(
        self, tables: Iterator[Table], name: str, listed: Listed | None, home: Path
    ) -> Iterator[Capture]:
        chunks = named_chunks(tables)
        first = next(chunks)
        if listed is None and is_manifest(first, self.roles):
            for chunk in chain([first], chunks):
                yield from self._manifest(chunk, home)
            return
        channels = self.channels.of_table(first, name)
        listed = self._labelled(listed or {}, first.has)
        yield Capture(name, channels, chain([first], chunks), listed=listed)

    def _labelled(self, listed: Listed, has: Callable[[str], object]) -> Listed:
        """A file that may lack its label, and does, is listed as healthy."""
        label = self.optional_label
        return listed if label is None or has(label) else {label: 0.0, **listed}

    def _manifest(self, table: Names, home: Path) -> Iterator[Capture]:
        roles = self.roles
        columns: dict[str, Sequence[str | float]] = {}
        for name in filter(table.has, (*roles.conditions, *self.extras)):
            is_text = table.find(name).holds_states()
            columns[name] = (table.words(name) if is_text else table.numbers(name)).tolist()
        if roles.unit is not None and table.has(roles.unit):
            columns[roles.unit] = table.words(roles.unit).tolist()
        if roles.label is not None and table.has(roles.label):
            columns[roles.label] = table.labels(roles.label).astype(float).tolist()
        taken = set(map(name_key, (*roles.ignore, *columns)))
        rates = {name: rates_in(table, name) for name in rate_columns(table, taken)}
        for row, name in enumerate(table.find(FILE).text()):
            listed = {role: cells[row] for role, cells in columns.items()}
            if not name and all(cell in ("", 0) or cell != cell for cell in listed.values()):
                continue
            place = f"row {table.first_row + row + 1} of {table.origin}"
            stated = [(f"{name}, by {n!r} in {place},", r[row]) for n, r in rates.items()]
            for capture in self._file(_listed_file(name, home, place), name, listed):
                yield replace(capture, rates=(*capture.rates, *(s for s in stated if s[1] > 0)))

    def _signals(
        self, recorded: Iterator[Signals], origin: str, listed: Listed
    ) -> Iterator[Capture]:
        for whole in recorded:
            groups = list(dict.fromkeys(signal.group for signal in whole.signals))
            if GROUP not in self.roles.recording or not any(groups):
                yield self._capture(whole, origin + whole.suffix, listed)
                continue
            for group in groups:
                own = [replace(s, name=s.name_in_group) for s in whole.signals if s.group == group]
                name = f"{origin}[{group}]"
                yield self._capture(whole._replace(signals=own), name, {GROUP: group} | listed)

    def _capture(self, recorded: Signals, name: str, listed: Listed) -> Capture:
        ignored = [signal for n in self.roles.ignore for signal in find(recorded.signals, n)]
        signals = [signal for signal in recorded.signals if signal not in ignored]
        listed = self._labelled(listed, partial(find, recorded.signals))
        with reading(name):
            channels = self.channels.of_signals(recorded, name)
            first = next(iter(channels.values()))
            rate = stated_rate(first, signals, name)
            for signal in channels.values():
                if (signal.length, stated_rate(signal, signals, name)) != (first.length, rate):
                    raise FlowError(
                        f"Channels {first.name!r} and {signal.name!r} of {name} differ in length "
                        "or sample rate. Choose channels recorded together, with --features."
                    )
            beside = self._beside(recorded.signals, first.length, listed, name)
            taken = [*beside.values(), *channels.values()]
            clock = _clock(first, [s for s in signals if s.length == first.length], taken)
        # A channel that is taken in order may go by the clock's own name.
        times = {"first column" if clock.name in channels else clock.name: clock} if clock else {}
        chunks = _chunks(times | beside | channels, first.length, name)
        rates = ((name, rate),) if rate else ()
        return Capture(name, list(channels), chunks, rates, recorded.is_audio, listed)

    def _beside(
        self, signals: list[Signal], length: int, listed: Listed, origin: str
    ) -> dict[str, Signal]:
        """The conditions and labels that a file holds beside its channels."""
        fitting = [signal for signal in signals if signal.length in (1, length)]
        beside = {}
        for name in (*other_roles(self.roles), *self.extras):
            if name not in listed:
                if len(found := find(fitting, name)) != 1:
                    raise FlowError(
                        f"Nothing gives {name!r} for {origin}. List the files in a manifest: a "
                        f"table with the columns {FILE!r} and {name!r}."
                    )
                beside[name] = found[0]
        return beside | {n: s for n in self.roles.recording for s in find(fitting, n)}


def _clock(channel: Signal, signals: list[Signal], taken: list[Signal]) -> Signal | None:
    """The time that lies nearest to the channel, or else a first column that may be one."""
    if times := [signal for signal in signals if is_time(signal.name) and signal not in taken]:
        return max(times, key=lambda time: nearness(channel, time))
    return next((s for s in signals[:1] if s not in taken and may_be_clock(head(s))), None)


def _chunks(signals: dict[str, Signal], length: int, origin: str) -> Iterator[Names]:
    if not length:
        return
    for rows in chunk_slices(length, len(signals), CHUNK_CELLS):
        count, columns = rows.stop - rows.start, []
        with reading(origin):
            for name, signal in signals.items():
                values = signal.read(rows if signal.length == length else slice(0, 1))
                if len(values) != (count if signal.length == length else 1):
                    raise EOFError("samples are missing")
                columns.append(column_of(name, np.resize(values, count)))
        yield Names(Table(origin, columns, has_header=True, first_row=rows.start))


def _listed_file(name: str, home: Path, place: str) -> Path:
    """Beside the manifest, or else where the command runs. Windows writes backslashes."""
    if not name:
        raise FlowError(f"There is no file name in {place}. Give one, or remove the row.")
    paths = [f / expanded(s) for f in (home, Path()) for s in (name, name.replace("\\", "/"))]
    try:
        return next(path for path in paths if path.is_file())
    except (StopIteration, OSError):
        raise FlowError(
            f"{str(paths[0])[:200]}, listed in {place}, is no file. Give its path from the "
            "manifest's folder."
        ) from None
