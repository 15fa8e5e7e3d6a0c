"""The checks of a design that takes samples: its whole RTL against the integer reference."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hls4ml_flow.console import progress
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.recordings import Excerpts, Recording
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.quantize.waveform_faults import waveform_faults
from hls4ml_flow.verification.design import Design, SampleHardware
from hls4ml_flow.verification.fault_rows import scored_rows
from hls4ml_flow.verification.simulate_samples import run_paced, run_port_tests, run_samples

_VERIFY_STREAM = 3
_FAULTS, _FEWEST_FAULTS = 400, 40
_CYCLES = 10**8
"""That each recording or set of faults may take to simulate: about half a minute."""
_FEWEST_WINDOWS = 100
_RUNS = 10
_TURNS = 3


class SampleChecks(NamedTuple):
    failures: dict[str, str | None]
    hardware: SampleHardware


def sample_faults(design: Design, dataset: Dataset, exact: Readings) -> Dataset:
    regimes = len(design.monitor.threshold)
    healthy = [scored_rows(exact, regime, most=2000) for regime in range(regimes)]
    if not any(map(len, healthy)):
        return dataset.take(slice(0))
    rng = np.random.default_rng([_VERIFY_STREAM, design.record.seed])
    count = max(_FEWEST_FAULTS, _FAULTS // regimes)
    return waveform_faults(design.monitor.front, dataset, healthy, count, rng)


def check_samples(design: Design, dataset: Dataset, faults: Dataset) -> SampleChecks:
    hardware = design.record.hardware.samples
    assert hardware
    stream = _continuous(design, dataset, _TURNS * hardware.units + 1)
    with progress("Testing the sample port"):
        failures = run_port_tests(design, stream.take(slice(2)))
    simulated = 0
    for name, every in (("recorded_samples", dataset), ("faulty_samples", faults)):
        rows = _affordable(design, every)
        words = design.fixed.front.encode(rows)
        found = run_samples(design, rows, words).readings
        failures[name] = _failure(rows, found, design.fixed.read_words(words))
        simulated += len(rows)

    words = design.fixed.front.encode(stream)
    found, latency = run_paced(design, stream, words, hardware.cycles_per_sample)
    is_wrong = found.differs_from(design.fixed.read_words(words)).any()
    failures["continuous_stream"] = (
        f"a sample every {hardware.cycles_per_sample} cycles gave wrong results"
        if is_wrong
        else None
    )
    return SampleChecks(
        failures, hardware.replace(latency_cycles=latency, simulated_windows=simulated)
    )


def _affordable(design: Design, dataset: Dataset) -> Dataset:
    """All of the windows or else runs from all along them, as if from one machine."""
    hardware = design.record.hardware.samples
    assert hardware
    lead = design.monitor.front.calibrating_rows + 1
    most = lead + max(_FEWEST_WINDOWS, _CYCLES // hardware.estimated_cycles)
    if len(dataset) <= most:
        return dataset
    runs = np.array_split(np.arange(len(dataset)), _RUNS)
    rows = [np.arange(lead), *(run[-(most // _RUNS) :] for run in runs)]
    return replace(dataset.take(np.concatenate(rows)), units=None)


def _continuous(design: Design, dataset: Dataset, windows: int) -> Dataset:
    """One recording in one condition: a scored window, over and over.

    Order bands take longest at the highest speed.
    """
    scored = design.monitor.front.prepare(dataset).status <= Status.CALIBRATING
    speed = dataset.shaft_speed()
    rank = scored if speed is None else np.where(scored, speed, -1)
    rows = dataset.take(np.full(windows, rank.argmax()))
    assert rows.excerpts
    spectrum, (_, first) = rows.excerpts.spectrum, next(rows.excerpts.blocks())
    recording = Recording("stream", np.tile(first[0].T, (windows, 1)))
    starts = spectrum.hop * np.arange(windows)
    return replace(rows, excerpts=Excerpts(spectrum, (recording,), np.zeros_like(starts), starts))


def _failure(rows: Dataset, found: Readings, reference: Readings) -> str | None:
    differs = found.differs_from(reference)
    if not differs.any():
        return None
    excerpts = rows.excerpts
    assert excerpts
    first = differs.argmax()
    return (
        f"from raw samples, the RTL differs from the integer reference on {differs.sum():,} of "
        f"{len(rows):,} windows, first at sample {excerpts.start[first]:,} of "
        f"{excerpts.recordings[excerpts.recording[first]].name!r}"
    )
