"""Raw samples through the whole of a build's RTL."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.readings import Readings
from hls4ml_flow.monitor.regimes import UNKNOWN
from hls4ml_flow.quantize.front import Words
from hls4ml_flow.verification.design import Design
from hls4ml_flow.verification.protocol import shared_case
from hls4ml_flow.verification.simulate import RtlRun, replay_parts, simulator_for
from hls4ml_flow.verilog import frames
from hls4ml_flow.verilog.sample_beats import window_beats
from hls4ml_flow.verilog.simulator import Simulator


def sample_simulator(design: Design, pace: int = 0) -> Simulator:
    hardware, rows = design.record.hardware, simulator_for(design)
    assert hardware.samples
    return replace(
        rows,
        top=design.record.name,
        input_bits=hardware.input_beat_bits,
        patience=rows.patience + 2 * hardware.samples.estimated_cycles + pace,
        pace=pace,
    )


def run_samples(design: Design, dataset: Dataset, words: Words) -> RtlRun:
    """As fast as the design takes them. The features of `words` are not sent."""
    simulator = sample_simulator(design)
    return replay_parts(
        design,
        simulator,
        words,
        lambda part, done: simulator.replay(
            _beats(design, dataset.take(part), words.take(part)), len(part), done
        ),
    )


def run_paced(design: Design, dataset: Dataset, words: Words, pace: int) -> tuple[Readings, int]:
    """From a source that offers each beat for one cycle in every `pace`, and never waits.

    Also gives the most cycles from a window's last sample to its result.
    """
    packets = list(_beats(design, dataset, words))
    replay = sample_simulator(design, pace).replay(packets, len(packets))
    results = np.zeros((len(packets), replay.words.shape[1]), np.uint32)
    results[: len(replay.words)] = replay.words
    sending = pace * (np.array([len(packet) for packet in packets]) - 1)
    latency = replay.latency - sending[: len(replay.latency)]
    return frames.readings(results, design.fixed.network.score_lsb), int(latency.max(initial=0))


def run_port_tests(design: Design, dataset: Dataset) -> dict[str, str | None]:
    words = design.fixed.front.encode(dataset)
    case = shared_case(design, words) | {
        "rows": [
            beats.view(np.uint32).ravel().tolist() for beats in _beats(design, dataset, words)
        ],
        "ways": design.record.hardware.input_beat_bits // 32,
    }
    return sample_simulator(design).run_tests("samples", {"case.json": json.dumps(case)})


def _beats(design: Design, dataset: Dataset, words: Words) -> Iterator[NDArray[np.int32]]:
    assert dataset.excerpts
    hardware, known = design.record.hardware, design.fixed.front.regime(words) != UNKNOWN
    return window_beats(
        dataset.excerpts, words, known, hardware.machine_slots, hardware.input_beat_bits // 32
    )
