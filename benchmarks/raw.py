"""Three public data sets as tables of raw samples, with the options that read them."""

import tarfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.datasets import ceiling_fan_recordings, data_file, part_by_time, uci_fan_recordings
from hls4ml_flow.records import Floats

Table = dict[str, NDArray[Any]]
_QUIETER = 1e-3


class Raw(NamedTuple):
    samples: Table
    """Each row has a `recording`, a `label` and a `part`."""
    options: dict[str, Any]

    def part(self, part: int, healthy_only: bool) -> Table:
        rows = (self.samples["part"] == part) & ~(self.samples["label"] & healthy_only)
        return {name: column[rows] for name, column in self.samples.items() if name != "part"}


def uci_fan() -> Raw:
    pieces = [
        (samples[part_by_time(len(samples)) == part], speed, faulty, part)
        for (speed, faulty), samples in uci_fan_recordings().items()
        for part in range(3)
    ]
    return _raw(pieces, "xyz", "speed", sample_rate=50, window=64, hop=16, bands=8)


def ceiling_fan() -> Raw:
    """Each file of 200 samples gives two windows, which cover all of it."""
    pieces = [
        (file.T, speed, faulty, part)
        for (speed, faulty), files in ceiling_fan_recordings().items()
        for file, part in zip(files, part_by_time(len(files)), strict=True)
    ]
    return _raw(pieces, "xyz", "speed", sample_rate=200, window=128, hop=72, bands=8)


def bearing() -> Raw:
    """PRONOSTIA's Bearing2_7 and, as a second condition, the same 60 dB quieter.

    The first 40% of its life is healthy.
    """
    with tarfile.open(data_file("pronostia/Bearing2_7.tar.xz")) as archive:
        texts = {m.name: file.read() for m in archive if (file := archive.extractfile(m))}
    files = [
        np.loadtxt(texts[name].decode().splitlines(), delimiter=",")[:, -2:]
        for name in sorted(texts)
        if "/acc_" in name
    ]
    healthy = round(0.4 * len(files))
    parts = np.pad(part_by_time(healthy), (0, len(files) - healthy), "edge")
    pieces = [
        (gain * file, level, age >= healthy, parts[age])
        for level, gain in (("loud", 1.0), ("quiet", _QUIETER))
        for age, file in enumerate(files)
    ]
    options = {"bands": 16, "statistics": True, "envelope": (3200, 9600)}
    return _raw(pieces, "xy", "level", sample_rate=25_600, window=1024, **options)


LOADERS = {"UCI fan": uci_fan, "Ceiling fan": ceiling_fan, "Bearing2_7": bearing}


def _raw(
    pieces: Sequence[tuple[Floats, Any, bool, int]], channels: str, condition: str, **options: Any
) -> Raw:
    samples, *facts = zip(*pieces, strict=True)
    names, lengths = (condition, "label", "part", "recording"), list(map(len, samples))
    columns = dict(zip(channels, np.vstack(samples).T, strict=True))
    for name, values in zip(names, [*facts, range(len(pieces))], strict=True):
        columns[name] = np.repeat(values, lengths)
    roles = {"features": [*channels], "condition": condition, "label": "label"}
    return Raw(columns, {**roles, "recording": "recording", **options})
