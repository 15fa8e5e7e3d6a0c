"""The level below which a channel counts as dead, whatever the model would make of it."""

from dataclasses import replace

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.records import Ints
from hls4ml_flow.spectrum.features import window_energies, window_features
from hls4ml_flow.spectrum.settings import FLOOR_RANGE

_MARGIN_BITS = 2
"""Of energy, so a floor lies 6 to 9 dB below the quietest healthy window."""


def with_learned_floors(dataset: Dataset) -> Dataset:
    excerpts = dataset.excerpts
    assert excerpts
    energies = np.vstack([window_energies(excerpts.spectrum, w) for _, w in excerpts.blocks()])
    healthy = energies[~dataset.faulty & np.isfinite(dataset.features[:, 0])]
    if not len(healthy):
        return dataset
    lowest, highest = FLOOR_RANGE
    floors = np.minimum(np.frexp(healthy.min(axis=0))[1] - 1 - _MARGIN_BITS, highest)
    floors[floors < lowest] = 0
    changed = np.flatnonzero((energies < 2.0**floors).any(axis=1))
    return _refloored(dataset, tuple(floors.tolist()), changed)


def with_floors(dataset: Dataset, floors: tuple[int, ...]) -> Dataset:
    assert dataset.excerpts
    if floors == dataset.excerpts.spectrum.floors:
        return dataset
    return _refloored(dataset, floors, np.arange(len(dataset)))


def _refloored(dataset: Dataset, floors: tuple[int, ...], rows: Ints) -> Dataset:
    assert dataset.excerpts
    spectrum = dataset.excerpts.spectrum.replace(floors=floors)
    excerpts, features = replace(dataset.excerpts, spectrum=spectrum), dataset.features.copy()
    speeds = dataset.shaft_speed()
    for block, windows in excerpts.take(rows).blocks():
        speed = None if speeds is None else speeds[rows[block]]
        features[rows[block]] = window_features(spectrum, windows, speed)
    return replace(dataset, features=features, excerpts=excerpts)
