"""Rows through a build's RTL and through its C simulation."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.console import progress
from hls4ml_flow.errors import FlowError
from hls4ml_flow.hls.csim import compile_hls, run_hls
from hls4ml_flow.monitor.monitor import judge
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.monitor.regimes import UNKNOWN
from hls4ml_flow.quantize.front import Words
from hls4ml_flow.quantize.network import FULL_SCALE
from hls4ml_flow.records import Ints
from hls4ml_flow.verification.design import Design
from hls4ml_flow.verilog import frames
from hls4ml_flow.verilog.monitor import RESULT_BITS
from hls4ml_flow.verilog.sample_top import row_top
from hls4ml_flow.verilog.simulator import Replayed, Simulator

_Result = TypeVar("_Result")
_ROWS_WORTH_A_PROCESS = 50


class RtlRun(NamedTuple):
    readings: Readings
    """A row that never got a result has status zero."""
    latency_cycles: int
    interval_cycles: int


def simulator_for(design: Design) -> Simulator:
    """Of the module that takes rows."""
    record, hardware = design.record, design.record.hardware
    patience = 2 * hardware.estimated_latency_cycles + hardware.machine_slots + 1000
    top = row_top(record.name, record.layout)
    beat_bits = 32 * hardware.engine.ways if hardware.samples else hardware.input_beat_bits
    return Simulator(design.folder / "rtl", top, beat_bits, RESULT_BITS, patience)


def row_frames(design: Design, words: Words) -> NDArray[np.int32]:
    hardware = design.record.hardware
    known = design.fixed.front.regime(words) != UNKNOWN
    ways, slots = hardware.engine.ways, hardware.machine_slots
    return frames.row_frames(words, known, ways, slots, hardware.unrolled)


def run_rtl(design: Design, words: Words) -> RtlRun:
    simulator, rows = simulator_for(design), row_frames(design, words)
    return replay_parts(
        design, simulator, words, lambda part, done: simulator.replay(rows[part], len(part), done)
    )


def replay_parts(
    design: Design,
    simulator: Simulator,
    words: Words,
    replay_part: Callable[[Ints, Callable[[int], None]], Replayed],
) -> RtlRun:
    with progress("Compiling the RTL"):
        simulator.compile()
    results = np.zeros((len(words.invalid), RESULT_BITS // 32), np.uint32)
    parts = _independent_parts(design, words)
    replays = _in_parallel("Simulating the RTL", parts, replay_part)
    for part, replay in zip(parts, replays, strict=True):
        results[part[: len(replay.words)]] = replay.words
    return RtlRun(
        frames.readings(results, design.fixed.network.score_lsb),
        max(int(replay.latency.max(initial=0)) for replay in replays),
        max(int(replay.interval[1:].max(initial=0)) for replay in replays),
    )


def run_csim(design: Design, words: Words) -> Readings:
    """The HLS project gives the scores. The integer reference supplies the stages with state."""
    fixed, folder, ways = design.fixed, design.folder / "hls", design.record.hardware.engine.ways
    with progress("Compiling the C simulation"):
        program = compile_hls(folder, design.record.name)
    prepared = fixed.front.prepare(words)

    def run_part(part: Ints, report: Callable[[int], None]) -> NDArray[np.uint32]:
        if fixed.front.has_state:
            inputs = prepared.inputs[part]
            rows = frames.frames(inputs[:, :0], inputs, words.invalid[part], ways)
        else:
            rows = row_frames(design, words.take(part))
        return run_hls(program, folder, rows, report)

    results = _in_parallel(
        "Running the C simulation", _split(np.arange(len(words.invalid))), run_part
    )
    lsb = fixed.network.score_lsb
    found = frames.readings(np.vstack(results), lsb)
    if not fixed.front.has_state:
        prepared = prepared._replace(regime=found.regime, status=found.status)
    scored = found.score, found.reconstruction_error, found.top_features
    levels = fixed.threshold * lsb, fixed.warning * lsb
    return judge(prepared, scored, words.machine, *levels, fixed.debounce, FULL_SCALE * lsb)


def check_answered(found: Readings) -> Readings:
    if not np.isin(found.status, list(Status)).all():
        raise FlowError("The RTL gave no result for some rows. Run `verify` to see why.")
    return found


def _split(rows: Ints) -> list[Ints]:
    return np.array_split(rows, min(os.cpu_count() or 1, len(rows) // _ROWS_WORTH_A_PROCESS + 1))


def _independent_parts(design: Design, words: Words) -> list[Ints]:
    """Sequences of rows that share no state, so that each can have a simulator of its own."""
    rows, slots = np.arange(len(words.invalid)), design.record.hardware.machine_slots
    if not slots:
        return _split(rows) if design.fixed.debounce.window == 1 else [rows]
    # As many machines as there are slots run together, interleaved as in the data.
    rows = np.argsort(words.machine // slots, kind="stable")
    count = len(_split(rows))
    parts = [rows[words.machine[rows] % count == index] for index in range(count)]
    return [part for part in parts if len(part)]


def _in_parallel(
    description: str, parts: Sequence[Ints], work: Callable[[Ints, Callable[[int], None]], _Result]
) -> list[_Result]:
    done = [0] * len(parts)
    with progress(description, sum(map(len, parts))) as advance, ThreadPoolExecutor() as pool:

        def run_part(index: int) -> _Result:
            def report(rows: int) -> None:
                done[index] = rows
                advance(sum(done))

            return work(parts[index], report)

        return list(pool.map(run_part, range(len(parts))))
