"""Any source of waveforms, as tables of samples in chunks: one capture for each file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from hls4ml_flow.data.columns import Table, column_of, positional_names
from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.data.names import (
    FILE,
    TIME_NAME,
    Names,
    default_features,
    name_key,
    named_chunks,
    other_roles,
)
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.scratch import Scratch
from hls4ml_flow.data.signals import (
    RATE_NAME,
    Signal,
    Signals,
    array_signals,
    is_signal_file,
    open_signals,
)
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
from hls4ml_flow.spectrum.settings import MIN_WINDOW

_RECORDING_NAMES = (FILE, "recording")
_PATH_MARK = re.compile(r"[/\\:]|\.[A-Za-z]\w{1,6}$")


@dataclass(frozen=True)
class Capture:
    name: str
    channels: Sequence[str]
    """Their names in the chunks."""
    chunks: Iterator[Names]
    sample_rate: float | None = None
    is_audio: bool = False
    listed: dict[str, str | float] = field(default_factory=dict)
    """What a manifest says of the whole file, by role's name."""


def is_manifest(table: Names, roles: Roles) -> bool:
    """Whether it lists files. Samples beside the name of their file do not."""
    has_channels = {*map(name_key, table.names)} & {*map(name_key, roles.features)}
    if has_channels or not table.has(FILE) or FILE in map(name_key, roles.ignore):
        return False
    files = table.find(FILE).text()
    repeats = int(np.count_nonzero(files[1:] == files[:-1]))
    return any(map(_PATH_MARK.search, files[:100])) and 2 * repeats <= len(files)


def is_time(name: str) -> bool:
    return name_key(name) == "t" or bool(TIME_NAME.fullmatch(name_key(name)))


def break_columns(table: Names, roles: Roles) -> list[str]:
    """The columns that have no role but to tell one recording from the next."""
    taken = set(map(name_key, (*roles.ignore, *roles.features, *other_roles(roles))))
    names = {name_key(name): name for name in (*roles.recording, *_RECORDING_NAMES)}
    return [name for key, name in names.items() if table.has(name) and key not in taken]


class Captures:
    """`roles.features` are the channels. Without them, the first capture's are everyone's."""

    def __init__(self, roles: Roles, extras: Sequence[str], scratch: Scratch) -> None:
        """`extras` are numeric columns to read beside those with a role."""
        self.roles, self.extras, self.scratch = roles, extras, scratch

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

    def _file(
        self, path: Path, name: str, listed: dict[str, str | float] | None
    ) -> Iterator[Capture]:
        if is_signal_file(path):
            yield from self._signals(open_signals(path), name, listed or {})
        else:
            (chunks,) = open_chunks(path, self.scratch, CHUNK_CELLS)
            yield from self._table(chunks, name, listed, path.parent)

    def _table(
        self, tables: Iterator[Table], name: str, listed: dict[str, str | float] | None, home: Path
    ) -> Iterator[Capture]:
        chunks = named_chunks(tables)
        first = next(chunks)
        if listed is None and is_manifest(first, self.roles):
            for chunk in chain([first], chunks):
                yield from self._manifest(chunk, home)
            return
        if not self.roles.features:
            ignored = [n for n in (*self.roles.ignore, "t") if first.has(n)]
            roles = self.roles.replace(ignore=(*ignored, *break_columns(first, self.roles)))
            self.roles = self.roles.replace(features=tuple(default_features([first], roles)))
        channels = first.feature_columns(self.roles.features, self.roles)
        yield Capture(name, channels, chain([first], chunks), listed=listed or {})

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
        rates = next((table.numbers(n) for n in table.names if RATE_NAME.fullmatch(n)), None)
        for row, name in enumerate(table.find(FILE).text()):
            listed = {role: cells[row] for role, cells in columns.items()}
            if not name and all(cell in ("", 0) or cell != cell for cell in listed.values()):
                continue
            rate = float(rates[row]) if rates is not None and rates[row] > 0 else None
            place = f"row {table.first_row + row + 1} of {table.origin}"
            for capture in self._file(_listed_file(name, home, place), name, listed):
                yield replace(capture, sample_rate=capture.sample_rate or rate)

    def _signals(
        self, recorded: Iterator[Signals], origin: str, listed: dict[str, str | float]
    ) -> Iterator[Capture]:
        for signals in recorded:
            name = origin + signals.suffix
            channels = self._channels(signals, name)
            self.roles = self.roles.replace(features=tuple(channels))
            first = next(iter(channels.values()))
            for signal in channels.values():
                if (signal.length, signal.sample_rate) != (first.length, first.sample_rate):
                    raise FlowError(
                        f"Channels {first.name!r} and {signal.name!r} of {name} differ in length "
                        "or sample rate. Choose channels recorded together, with --features."
                    )
            beside = self._beside(signals.signals, first.length, listed, name)
            chunks = _chunks(beside | channels, first.length, name)
            yield Capture(name, list(channels), chunks, first.sample_rate, signals.is_audio, listed)

    def _channels(self, recorded: Signals, origin: str) -> dict[str, Signal]:
        roles = self.roles
        others = [
            s for n in (*other_roles(roles), *roles.ignore) for s in _find(recorded.signals, n)
        ]
        candidates = [
            signal
            for signal in recorded.signals
            if signal not in others
            and not is_time(signal.name.rpartition(".")[2])
            and (signal.length >= MIN_WINDOW or not signal.variable)
        ]
        if not candidates:
            raise FlowError(
                f"{origin} holds no waveform of {MIN_WINDOW} samples or more. Check the file."
            )
        variables = list(dict.fromkeys(signal.variable for signal in candidates))
        # A lone variable's name often changes from file to file.
        is_positional = not recorded.has_names or (len(variables) == 1 and variables != [""])
        names = [signal.name for signal in candidates]
        if not roles.features:
            if len(variables) > 1:
                raise FlowError(
                    f"{origin} holds several variables that could be the waveform: "
                    f"{list_names(variables)}. Choose with --features."
                )
            names = positional_names(len(names)) if is_positional and variables != [""] else names
            return dict(zip(names, candidates, strict=True))
        channels = {}
        for name in roles.features:
            found = _find(recorded.signals, name)
            if len(found) == 1:
                channels[name] = found[0]
            elif found and all(name_key(s.variable) == name_key(name) for s in found):
                channels |= {signal.name: signal for signal in found}
            elif not found and is_positional and name_key(name) in positional_names(len(names)):
                channels[name] = candidates[int(name_key(name)[1:]) - 1]
            elif not found and is_positional and _may_stand_in(roles.features, len(names)):
                return dict(zip(roles.features, candidates, strict=True))
            else:
                raise FlowError(
                    f"{origin} has {len(found) or 'no'} channels called {name!r}. It has "
                    f"{list_names(names)}. Name the channels with --features when you train."
                )
        return channels

    def _beside(
        self, signals: list[Signal], length: int, listed: dict[str, str | float], origin: str
    ) -> dict[str, Signal]:
        """The conditions, labels and times that a file holds beside its channels."""
        fitting = [signal for signal in signals if signal.length in (1, length)]
        beside = {s.name: s for s in fitting if is_time(s.name) and s.length > 1}
        for name in (*other_roles(self.roles), *self.extras):
            if name not in listed:
                if len(found := _find(fitting, name)) != 1:
                    raise FlowError(
                        f"Nothing gives {name!r} for {origin}. List the files in a manifest: a "
                        f"table with the columns {FILE!r} and {name!r}."
                    )
                beside[name] = found[0]
        return beside | {n: s for n in self.roles.recording for s in _find(fitting, n)}


def _may_stand_in(wanted: Sequence[str], count: int) -> bool:
    """Channels with no name are taken in order, unless a position was asked for that they lack."""
    return len(wanted) == count and not any(re.fullmatch(r"c\d+", name) for name in wanted)


def _find(signals: Sequence[Signal], name: str) -> list[Signal]:
    """By name, by variable, or else by the end of a name: DE_time finds X097_DE_time."""
    key = name_key(name)
    exact = [s for s in signals if key in (name_key(s.name), name_key(s.variable))]
    ending = re.compile(rf".*[\W_\d]{re.escape(key)}")
    return exact or [s for s in signals if ending.fullmatch(name_key(s.name))]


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
