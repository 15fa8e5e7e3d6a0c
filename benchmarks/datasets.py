"""Four public data sets, cut into training, calibration and test rows.

docs/detection.md says where each is published, and how to lay out the folder that the environment
variable `HLS4ML_FLOW_SHARED` names.
"""

import os
import tarfile
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hls4ml_flow.data.dataset import Dataset, roles_from
from hls4ml_flow.data.planning import WaveformOptions, read_examples
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Bools, Floats, Ints

VARIABLE = "HLS4ML_FLOW_SHARED"
SPLITS = (0, 1, 2)
TRAINING, CALIBRATION, TEST = range(3)

Columns = dict[str, NDArray[Any]]
Recordings = dict[tuple[float | str, bool], Floats]
"""By speed and whether faulty."""

_CUTS = (0.5, 0.7)
"""Of a recording's time, between its three parts."""
_SENSORS = (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)
_BANDS = 8
_BAND_NAMES = tuple(f"{axis}_band{band}" for axis in "xyz" for band in range(_BANDS))


@dataclass(frozen=True)
class Benchmark:
    rows: Dataset
    """Every row, in time order. All that are not healthy are marked faulty."""
    part: Ints
    """`TRAINING`, `CALIBRATION` or `TEST`."""
    to_detect: Bools
    """The faulty rows on which detection is measured."""
    wear: Floats | None = None

    def healthy(self, part: int) -> Dataset:
        return self.rows.take((self.part == part) & ~self.rows.faulty)


@dataclass(frozen=True)
class Waveforms:
    """Tables of samples, for `train(training, out, calibration=calibration, **options)`."""

    training: Columns
    calibration: Columns
    test: Columns
    """The only one with faulty recordings."""
    options: dict[str, Any]

    def benchmark(self) -> Benchmark:
        """The windows' features, as `train` measures them."""
        roles = roles_from((), (), self.options.get("condition", ()), None, "label")
        training, roles = read_examples(self.training, roles, WaveformOptions.among(self.options))
        parts = [training, *(read_dataset(part, roles) for part in (self.calibration, self.test))]
        rows = reduce(Dataset.followed_by, parts)
        return Benchmark(rows, np.repeat(range(3), [len(part) for part in parts]), rows.faulty)


class _Piece(NamedTuple):
    samples: Floats
    """Shape (samples, axes)."""
    part: int
    faulty: bool
    speed: float | str = ""


def fd002(split: int) -> Benchmark:
    """C-MAPSS FD002: simulated turbofans. An early fault has 60 to 100 cycles left."""
    table = _table(_data("cmapss/train_FD002.txt.gz"), None, 0)
    engine, cycle = table[:, :2].T.astype(np.int64)
    left = np.bincount(engine)[engine] - cycle
    rows = Dataset(
        tuple(f"sensor{number}" for number in _SENSORS),
        table[:, 4 + np.array(_SENSORS)],
        {f"setting{number}": table[:, 1 + number] for number in (1, 2, 3)},
        engine.astype(np.str_),
        ~((cycle <= 60) & (left > 125)),
    )
    return Benchmark(rows, _by_machine(engine, split), (left >= 60) & (left <= 100), -1.0 * left)


def pronostia(split: int) -> Benchmark:
    """Real bearings run to failure. The first 40% of life is healthy, the last 30 rows faulty."""
    with np.load(_data("pronostia/bands32.npz")) as archive:
        lives = {name: archive[name].astype(np.float64) for name in sorted(archive)}
    lengths = np.array([len(life) for life in lives.values()])
    bearing = np.repeat(np.arange(len(lives)), lengths)
    age = np.concatenate([np.arange(length) for length in lengths])
    left = lengths[bearing] - 1 - age
    rows = Dataset(
        tuple(f"{axis}_band{band}" for axis in "xy" for band in range(16)),
        np.concatenate(list(lives.values())),
        {
            "condition": np.array([float(name.removeprefix("Bearing")[0]) for name in lives])[
                bearing
            ]
        },
        np.array(list(lives))[bearing],
        age >= 0.4 * lengths[bearing],
    )
    return Benchmark(rows, _by_machine(bearing, split), left < 30, -1.0 * left)


def raw_uci_fan() -> Waveforms:
    """A real fan at 17 speeds. Weight layout 3 is healthy and layout 1 faulty."""
    pieces = [
        _Piece(own, part, faulty, speed)
        for (speed, faulty), samples in _uci_fan_recordings().items()
        for part, own in enumerate(np.split(samples, [int(cut * len(samples)) for cut in _CUTS]))
    ]
    return _waveforms(pieces, sample_rate=50, window=64, hop=16, bands=_BANDS, condition="speed")


def raw_ceiling_fan() -> Waveforms:
    """A real fan at three speeds, with and without a coin on a blade.

    Two windows of 128 cover each file of 200 samples.
    """
    pieces = [
        _Piece(samples.T, part, faulty, speed)
        for (speed, faulty), files in _ceiling_fan_recordings().items()
        for samples, part in zip(files, _by_time(len(files)), strict=True)
    ]
    return _waveforms(pieces, sample_rate=200, window=128, hop=72, bands=_BANDS, condition="speed")


def raw_bearing() -> Waveforms:
    """PRONOSTIA's Bearing2_7. Its first 40% of life is cut by time, and its last 30 are faulty."""
    files = _archived(_data("pronostia/Bearing2_7.tar.xz"))
    life = [_numbers(files[name])[:, -2:] for name in sorted(files) if "/acc_" in name]
    healthy = life[: int(0.4 * len(life))]
    pieces = [
        _Piece(s, part, False) for s, part in zip(healthy, _by_time(len(healthy)), strict=True)
    ]
    pieces += [_Piece(samples, TEST, True) for samples in life[-30:]]
    return _waveforms(pieces, sample_rate=25_600, window=1024, bands=16)


def uci_fan(split: int) -> Benchmark:
    """With the protocol's plain FFT."""
    recordings = _uci_fan_recordings().items()
    return _by_plain_fft({key: sliding_window_view(s, 64, axis=0)[::16] for key, s in recordings})


def ceiling_fan(split: int) -> Benchmark:
    """With one plain FFT of each file's 200 samples, a length that the front end does not take."""
    return _by_plain_fft(_ceiling_fan_recordings())


RAW_LOADERS = {"UCI fan": raw_uci_fan, "Ceiling fan": raw_ceiling_fan, "Bearing2_7": raw_bearing}
LOADERS = {"FD002": fd002, "UCI fan": uci_fan, "Ceiling fan": ceiling_fan, "PRONOSTIA": pronostia}
"""Each takes a split. The fans are always cut by time, so their splits differ only in the seed."""


def _data(name: str) -> Path:
    path = Path(os.environ.get(VARIABLE, "")) / "data" / name
    if VARIABLE not in os.environ or not path.is_file():
        raise FlowError(
            f"Set {VARIABLE} to a folder that holds data/{name}. See docs/detection.md."
        )
    return path


@cache
def _table(path: Path, delimiter: str | None, header_rows: int) -> Floats:
    return np.loadtxt(path, delimiter=delimiter, skiprows=header_rows)


def _archived(path: Path) -> dict[str, bytes]:
    with tarfile.open(path) as archive:
        return {m.name: file.read() for m in archive if (file := archive.extractfile(m))}


def _numbers(content: bytes) -> Floats:
    return np.loadtxt(content.decode().splitlines(), delimiter=",")


def _uci_fan_recordings() -> Recordings:
    """Each of shape (samples, axes)."""
    table = _table(_data("uci_fan/accelerometer.csv"), ",", 1)
    return {
        (float(speed), layout == 1): table[(table[:, 0] == layout) & (table[:, 1] == speed), 2:]
        for layout in (3, 1)
        for speed in np.unique(table[:, 1])
    }


@cache
def _ceiling_fan_recordings() -> Recordings:
    """Each of shape (files, axes, samples)."""
    files = _archived(_data("ceiling_fan/recordings.tar.xz"))
    return {
        (speed, bool(coins)): np.array(
            [_numbers(files[n]).T for n in sorted(files) if f"/fan_0_{speed}_{coins}_weight/" in n]
        )
        for coins in (0, 1)
        for speed in ("low", "med", "high")
    }


def _by_machine(machine: Ints, split: int) -> Ints:
    return np.digitize((machine + split) % 5, [3, 4])


def _by_time(count: int) -> Ints:
    return np.digitize(np.arange(count) / count, _CUTS)


def _waveforms(pieces: list[_Piece], **options: Any) -> Waveforms:
    def table(part: int) -> Columns:
        own = [p for p in pieces if p.part == part and (part == TEST or not p.faulty)]
        about: dict[str, Any] = {
            "recording": range(len(own)),
            "label": [int(piece.faulty) for piece in own],
        }
        about |= {"speed": [piece.speed for piece in own]} if "condition" in options else {}
        lengths, samples = [len(p.samples) for p in own], np.vstack([p.samples for p in own])
        columns = {name: np.repeat(values, lengths) for name, values in about.items()}
        return columns | dict(zip("xyz", samples.T, strict=False))

    return Waveforms(table(TRAINING), table(CALIBRATION), table(TEST), options | {"label": "label"})


def _by_plain_fft(recordings: Recordings) -> Benchmark:
    """From windows of shape (windows, axes, samples)."""
    lengths = [len(windows) for windows in recordings.values()]
    speed, faulty = (np.repeat(values, lengths) for values in zip(*recordings, strict=True))
    features = np.concatenate([_log_bands(windows) for windows in recordings.values()])
    rows = Dataset(_BAND_NAMES, features, {"speed": speed}, None, faulty)
    return Benchmark(rows, np.concatenate([_by_time(length) for length in lengths]), faulty)


def _log_bands(windows: Floats) -> Floats:
    power = np.abs(np.fft.rfft(windows)[..., 1:]) ** 2
    bands = np.stack([band.sum(axis=-1) for band in np.array_split(power, _BANDS, axis=-1)], -1)
    return np.asarray(np.log10(bands + 1e-9).reshape(len(windows), -1))
