"""Files and arrays that hold waveforms, each opened as signals that are read a piece at a time."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
from numpy.typing import NDArray

from hls4ml_flow.data.columns import check_width, positional_names
from hls4ml_flow.data.sources import check_exists, load_npz, map_npy, reading
from hls4ml_flow.data.spool import release
from hls4ml_flow.errors import FlowError
from hls4ml_flow.isolation import read_apart
from hls4ml_flow.spectrum.settings import MAX_CHANNELS, MIN_WINDOW

_WAV_TYPES = {"PCM_16": "int16", "FLOAT": "float32", "DOUBLE": "float64"}
_SHORT_DATA = re.compile(r"data : (?P<stated>\d+) \(should be|frame count \d+ does not match")
_UNKNOWN_SIZE = 0x7FFF0000
"""A recorder that writes to a pipe states a size above this."""
_MATLAB_NUMBERS = re.compile(rb"double|single|u?int\d+")


@dataclass(frozen=True)
class Signal:
    name: str
    length: int
    read: Callable[[slice], NDArray[Any]]
    variable: str = ""
    """The array that it is a column of."""
    sample_rate: float | None = None
    group: str = ""
    """In a TDMS file. Its name starts with that if the file has several."""

    @property
    def name_in_group(self) -> str:
        return self.name.removeprefix(f"{self.group}/")


class Signals(NamedTuple):
    """What was recorded together."""

    suffix: str
    """Tells it from the others in its file."""
    signals: list[Signal]
    has_names: bool
    is_audio: bool = False
    """Whole numbers are then shares of full scale, whatever their width."""


def is_signal_file(path: Path) -> bool:
    return path.suffix.lower() in _READERS


def open_signals(path: Path) -> Iterator[Signals]:
    """Each can be read until the next is asked for."""
    check_exists(path)
    with reading(path):
        yield from _READERS[path.suffix.lower()](path)


def array_signals(array: NDArray[Any], origin: str) -> Iterator[Signals]:
    """One recording, or a stack of them. An axis too short for a window holds the channels."""
    if array.dtype.names:
        yield from _variables({name: array[name] for name in array.dtype.names})
        return
    if array.dtype.kind not in "iuf" or not 1 <= array.ndim <= 3 or not array.size:
        raise FlowError(
            f"{origin} holds {array.dtype} in the shape {array.shape}. Give real numbers, as "
            "(samples), (samples, channels) or (recordings, samples, channels)."
        )
    is_stack = array.ndim == 3 or (
        array.ndim == 2 and len(array) > MAX_CHANNELS and array.shape[1] >= MIN_WINDOW
    )
    for number, recording in enumerate(array if is_stack else [array], start=1):
        columns = recording.reshape(len(recording), -1)
        if columns.shape[1] >= max(MIN_WINDOW, len(columns)):
            columns = columns.T
        check_width(columns.shape[1], origin)
        signals = [
            Signal(name, len(column), partial(_copied, column))
            for name, column in zip(positional_names(columns.shape[1]), columns.T, strict=True)
        ]
        yield Signals(f"[{number}]" * is_stack, signals, has_names=False)


def _copied(array: NDArray[Any], rows: slice) -> NDArray[Any]:
    piece = array[rows].copy()
    release(array)
    return piece


def _read_wav(path: Path) -> Iterator[Signals]:
    import soundfile

    with soundfile.SoundFile(path) as file:
        # libsndfile reads what is there, and only logs that the header promised more.
        sizes = _SHORT_DATA.search(file.extra_info)
        if sizes and int(sizes["stated"] or 0) < _UNKNOWN_SIZE:
            raise EOFError(f"it has {file.frames:,} samples, and its header states more")

        def read(channel: int, rows: slice) -> NDArray[Any]:
            file.seek(rows.start)
            kind = _WAV_TYPES.get(file.subtype, "int32")
            return np.asarray(file.read(rows.stop - rows.start, kind, always_2d=True)[:, channel])

        signals = [
            Signal(name, file.frames, partial(read, channel), sample_rate=file.samplerate)
            for channel, name in enumerate(positional_names(file.channels))
        ]
        yield Signals("", signals, has_names=False, is_audio=True)


def _read_tdms(path: Path) -> Iterator[Signals]:
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    def signal(channel: Any, name: str) -> Signal:
        step = channel.properties.get("wf_increment", 1)  # LabVIEW writes 1 where it has none.
        rate = 1 / step if 0 < step != 1 else None
        return Signal(name, len(channel), channel.__getitem__, "", rate, channel.group_name)

    log_manager.set_level(logging.ERROR)
    with path.open("rb") as opened, TdmsFile.open(opened) as file:
        if file.file_status.incomplete_final_segment:
            raise EOFError("its last segment is incomplete")
        every = [c for g in file.groups() for c in g.channels() if len(c) and c.dtype.kind in "iuf"]
        is_grouped = len({channel.group_name for channel in every}) > 1
        signals = [signal(c, f"{c.group_name}/" * is_grouped + c.name) for c in every]
        yield Signals("", signals, has_names=True)


def _load_mat(path: Path) -> dict[str, NDArray[Any]]:
    with path.open("rb") as opened:
        # MATLAB may store whole doubles as narrow integers, which are no converter's counts.
        return dict(_fields(scipy.io.loadmat(opened, mat_dtype=True, simplify_cells=True), ""))


def _read_mat(path: Path) -> Iterator[Signals]:
    import h5py

    if not h5py.is_hdf5(path):
        yield from _variables(read_apart(_load_mat, path))
        return
    with h5py.File(path, "r") as file:
        arrays = {}

        def collect(name: str, item: Any) -> None:
            kind = np.bytes_(item.attrs.get("MATLAB_class", b"double"))
            is_real = isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)
            if is_real and _MATLAB_NUMBERS.fullmatch(kind) and not name.startswith("#"):
                arrays[name.replace("/", ".")] = item

        file.visititems(collect)
        yield from _variables(arrays)


def _fields(struct: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in struct.items():
        if isinstance(value, Mapping):
            yield from _fields(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray | int | float) and not name.startswith("__"):
            yield prefix + name, np.asarray(value)


def _variables(arrays: Mapping[str, Any]) -> Iterator[Signals]:
    """Time runs along a matrix's longer axis."""

    def read(array: Any, column: int, rows: slice) -> NDArray[Any]:
        if array.ndim < 2:
            return np.array(array[rows] if array.ndim else array[()], ndmin=1)
        is_tall = array.shape[0] >= array.shape[1]
        return np.array(array[rows, column] if is_tall else array[column, rows])

    numbers = {n: a for n, a in arrays.items() if a.dtype.kind in "iuf" and a.ndim < 3 and a.size}
    signals = []
    for name, array in numbers.items():
        length = max(array.shape, default=1)
        check_width(count := array.size // length, f"Variable {name!r}")
        for column in range(count):
            own = f"{name}_{column + 1}" if count > 1 else name
            signals.append(Signal(own, length, partial(read, array, column), name))
    yield Signals("", signals, has_names=True)


def _read_npy(path: Path) -> Iterator[Signals]:
    return array_signals(map_npy(path), str(path))


def _read_npz(path: Path) -> Iterator[Signals]:
    return _variables(load_npz(path))


_READERS: dict[str, Callable[[Path], Iterator[Signals]]] = {
    **dict.fromkeys((".wav", ".flac"), _read_wav),
    ".tdms": _read_tdms,
    ".mat": _read_mat,
    ".npy": _read_npy,
    ".npz": _read_npz,
}
