"""Four public data sets, cut into training, calibration and test rows.

docs/detection.md says where each is published, and how to lay out the folder that the environment
variable `HLS4ML_FLOW_SHARED` names.
"""

import os
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Bools, Floats, Ints

VARIABLE = "HLS4ML_FLOW_SHARED"
SPLITS = (0, 1, 2)
TRAINING, CALIBRATION, TEST = range(3)

Recordings = dict[tuple[float | str, bool], Floats]
"""By speed and whether faulty, each of shape (windows, axes, samples)."""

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


def fd002(split: int) -> Benchmark:
    """C-MAPSS FD002: simulated turbofans. An early fault has 60 to 100 cycles left."""
    table = _table(data_file("cmapss/train_FD002.txt.gz"), None, 0)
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
    with np.load(data_file("pronostia/bands32.npz")) as archive:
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


def uci_fan(split: int) -> Benchmark:
    """A real fan at 17 speeds. Weight layout 3 is healthy and layout 1 faulty."""
    recordings = uci_fan_recordings().items()
    return _by_time({key: sliding_window_view(rows, 64, axis=0)[::16] for key, rows in recordings})


def ceiling_fan(split: int) -> Benchmark:
    """A real fan at three speeds, with and without a coin on a blade."""
    return _by_time(ceiling_fan_recordings())


LOADERS = {"FD002": fd002, "UCI fan": uci_fan, "Ceiling fan": ceiling_fan, "PRONOSTIA": pronostia}
"""Each takes a split. The fans are always cut by time, so their splits differ only in the seed."""


def data_file(name: str) -> Path:
    path = Path(os.environ.get(VARIABLE, "")) / "data" / name
    if VARIABLE not in os.environ or not path.is_file():
        raise FlowError(
            f"Set {VARIABLE} to a folder that holds data/{name}. See docs/detection.md."
        )
    return path


@cache
def _table(path: Path, delimiter: str | None, header_rows: int) -> Floats:
    return np.loadtxt(path, delimiter=delimiter, skiprows=header_rows)


def uci_fan_recordings() -> Recordings:
    """Each of shape (samples, axes)."""
    table = _table(data_file("uci_fan/accelerometer.csv"), ",", 1)
    return {
        (float(speed), layout == 1): table[(table[:, 0] == layout) & (table[:, 1] == speed), 2:]
        for layout in (3, 1)
        for speed in np.unique(table[:, 1])
    }


@cache
def ceiling_fan_recordings() -> Recordings:
    with tarfile.open(data_file("ceiling_fan/recordings.tar.xz")) as archive:
        files = {m.name: file.read() for m in archive if (file := archive.extractfile(m))}
    return {
        (speed, bool(coins)): np.array(
            [
                np.loadtxt(files[name].decode().splitlines(), delimiter=",").T
                for name in sorted(files)
                if f"/fan_0_{speed}_{coins}_weight/" in name
            ]
        )
        for coins in (0, 1)
        for speed in ("low", "med", "high")
    }


def _by_machine(machine: Ints, split: int) -> Ints:
    return np.digitize((machine + split) % 5, [3, 4])


def part_by_time(length: int) -> Ints:
    """A recording is cut 50/20/30."""
    return np.digitize(np.arange(length) / length, [0.5, 0.7])


def _by_time(recordings: Recordings) -> Benchmark:
    lengths = [len(windows) for windows in recordings.values()]
    speed, faulty = (np.repeat(values, lengths) for values in zip(*recordings, strict=True))
    features = np.concatenate([_log_bands(windows) for windows in recordings.values()])
    rows = Dataset(_BAND_NAMES, features, {"speed": speed}, None, faulty)
    return Benchmark(rows, np.concatenate([*map(part_by_time, lengths)]), faulty)


def _log_bands(windows: Floats) -> Floats:
    power = np.abs(np.fft.rfft(windows)[..., 1:]) ** 2
    bands = np.stack([band.sum(axis=-1) for band in np.array_split(power, _BANDS, axis=-1)], -1)
    return np.asarray(np.log10(bands + 1e-9).reshape(len(windows), -1))
