"""Synthetic faults added to recorded windows, so that they pass through the spectrum too."""

from dataclasses import replace

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.recordings import Excerpts, Recording
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.records import Floats, Ints
from hls4ml_flow.spectrum.features import window_features

_WEAKEST, _STRONGEST = 0.03, 30.0
"""A fault's level, over that of the window that it is added to."""
_BROKEN_SENSORS = 3


def waveform_faults(
    front: FrontEnd, dataset: Dataset, healthy: list[Ints], count: int, rng: np.random.Generator
) -> Dataset:
    """A machine for each set of healthy rows: its baseline, the faults, then a broken sensor."""
    lead = front.calibrating_rows
    length = lead + count + _BROKEN_SENSORS
    bases = dataset.take(
        np.concatenate([rng.choice(rows, length) for rows in healthy if len(rows)])
    )
    assert bases.excerpts
    spectrum = bases.excerpts.spectrum
    windows = np.concatenate([block for _, block in bases.excerpts.blocks()])
    levels = np.geomspace(_WEAKEST, _STRONGEST, count)
    for machine in windows.reshape(-1, length, *windows.shape[1:]):
        channels = rng.integers(len(spectrum.channels), size=length)
        for row, level in enumerate(levels, lead):
            _FAULTS[row % len(_FAULTS)](machine[row, channels[row]], level, rng)
        machine[-3, channels[-3], -1] = spectrum.full_scale[channels[-3]]
        machine[-2, channels[-2]] = machine[-2, channels[-2], 0]
        machine[-1, channels[-1], 0] = np.nan
    rows = np.arange(len(windows))
    recordings = tuple(Recording("synthetic fault", window.T) for window in windows)
    return replace(
        bases,
        features=window_features(spectrum, windows, bases.shaft_speed()),
        units=(rows // length).astype(str),
        faulty=np.ones(len(rows), bool),
        excerpts=Excerpts(spectrum, recordings, rows, np.zeros_like(rows)),
    )


def _add(samples: Floats, fault: Floats, level: float) -> None:
    samples += fault * (level * samples.std() / fault.std())


def _tone(samples: Floats, level: float, rng: np.random.Generator) -> None:
    step, phase = rng.uniform(0.02, np.pi), rng.uniform(0, 2 * np.pi)
    _add(samples, np.sin(step * np.arange(len(samples)) + phase), level)


def _impacts(samples: Floats, level: float, rng: np.random.Generator) -> None:
    period = rng.uniform(8, len(samples) / 3)
    since = (np.arange(len(samples)) + rng.uniform(0, period)) % period
    _add(samples, np.exp(-8 * since / period) * np.sin(rng.uniform(0.5, 2.8) * since), level)


def _noise(samples: Floats, level: float, rng: np.random.Generator) -> None:
    _add(samples, rng.normal(size=len(samples)), level)


def _gain(samples: Floats, level: float, rng: np.random.Generator) -> None:
    """A looser mount, or a failing sensor."""
    mean = samples.mean()
    samples[:] = mean + (samples - mean) * (1 + level) ** rng.choice([-1.0, 1.0])


_FAULTS = (_tone, _impacts, _noise, _gain)
