"""Show live scores from a board on a serial port."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.console import say
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.sources import Source
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.firmware.drivers.hf_monitor import Monitor, MonitorError, Result
from hls4ml_flow.firmware.drivers.hf_waveforms import WaveformMonitor
from hls4ml_flow.monitor.regimes import UNKNOWN
from hls4ml_flow.verification.design import Design, open_build
from hls4ml_flow.verilog.frames import LEARN, row_frames
from hls4ml_flow.verilog.sample_beats import RESTART, window_beats

_LOOKS_PER_SECOND = 2.0
_HEADING = f"{'row':>8}  {'score':>11}  {'verdict':17}  condition, and largest contributions"

_Line = tuple[int, float, str, str]


def watch(
    folder: str | Path,
    port: str,
    *,
    data: Source | None = None,
    learn: bool = False,
    set: Sequence[str] = (),
    slot: int | None = None,
    update: bool = False,
    rate: float | None = None,
    count: int | None = None,
    baud: int = 1_000_000,
) -> Counter[str]:
    """Print a line for each result, or each look at the board, and count their verdicts."""
    for option, value, low in (("rate", rate, 1e-3), ("count", count, 0), ("baud", baud, 300)):
        if value is not None and not value >= low:
            raise FlowError(f"--{option} is {value:g}. Give {low:g} or more.")
    design = open_build(folder)
    roles = design.roles.replace(label=None)
    rows = None if data is None else _frames(design, read_dataset(data, roles), learn)
    conditions, driver = _conditions(set), WaveformMonitor if roles.spectrum else Monitor
    verdicts: Counter[str] = Counter()
    try:
        with driver.over_serial(port, design.folder, baud) as board:
            if isinstance(board, WaveformMonitor) and board.has_i2s:
                if rows is not None or rate is not None:
                    raise FlowError("This board samples by I2S. Leave out --data and --rate.")
                lines, rate = _listen(board, conditions, slot, learn), math.inf
            elif conditions or slot is not None:
                raise FlowError(
                    "--set and --slot are for a board that samples by I2S. Give --data."
                )
            elif rows is None:
                lines, rate = _look(board), rate or _LOOKS_PER_SECOND
            else:
                lines, rate = _send(board, rows), rate or math.inf
            if update:
                board.update()
                say(f"Loaded design {design.record.design_id:08x}, and its self-test passed.")
            board.check_model()
            print(_HEADING)
            due = time.monotonic()
            for row, score, verdict, detail in islice(lines, count):
                print(f"{row:8}  {score:11.5g}  {verdict:17}  {detail}".rstrip(), flush=True)
                verdicts[verdict] += 1
                due += 1 / rate
                time.sleep(max(0, due - time.monotonic()))
            if lost := board.lost_samples():
                say(f"The board has lost {lost:,} samples since its events were last cleared.")
    except MonitorError as error:
        raise FlowError(str(error)) from error
    if verdicts["calibrating"] and design.fixed.front.machines and not learn:
        say("A machine stays calibrating until it has a baseline. If it is healthy, give --learn.")
    return verdicts


def _conditions(settings: Sequence[str]) -> dict[str, str]:
    pairs = [
        str(one).partition("=") for one in ([settings] if isinstance(settings, str) else settings)
    ]
    if wrong := [name for name, equals, _ in pairs if not equals]:
        raise FlowError(f"--set has {wrong[0]!r}. Give NAME=VALUE, such as rpm=1800.")
    return {name: value for name, _, value in pairs}


def _frames(design: Design, dataset: Dataset, learn: bool) -> Iterator[list[int]]:
    """The words of each row, or those up to each window's last sample."""
    front, hardware = design.fixed.front, design.record.hardware
    words, slots = front.encode(dataset), hardware.machine_slots
    if slots and (machines := int(words.machine.max()) + 1) > slots:
        raise FlowError(
            f"The rows are from {machines} machines, and the hardware serves {slots}. Send fewer, "
            "or build with more --machines."
        )
    known, ways = front.regime(words) != UNKNOWN, hardware.input_beat_bits // 32
    if dataset.excerpts:
        windows = window_beats(dataset.excerpts, words, known, slots, ways)
        return (_without_learning(beats.ravel(), RESTART, learn) for beats in windows)
    frames = row_frames(words, known, hardware.engine.ways, slots, hardware.unrolled)
    return (_without_learning(frame, 0, learn or not slots) for frame in frames)


def _without_learning(words: NDArray[np.int32], top_byte: int, keep: bool) -> list[int]:
    """A machine word can only come first, and is known by its top byte."""
    first, *others = words.tolist()
    return [first if keep or first >> 24 << 24 != top_byte else first & ~LEARN, *others]


def _send(board: Monitor, rows: Iterator[list[int]]) -> Iterator[_Line]:
    for number, row in enumerate(rows, start=1):
        yield _line(number, *board.score_words([row]))


def _listen(
    board: WaveformMonitor, conditions: dict[str, str], slot: int | None, learn: bool
) -> Iterator[_Line]:
    board.set_conditions(conditions)
    if unset := [c["name"] for c in board.interface["conditions"] if c["name"] not in conditions]:
        say(f"Windows are invalid unless the board has been given {unset[0]!r}. See --set.")
    if learn or slot is not None:
        board.start_recording(slot or 0, learn)
    for number, result in enumerate(board.listen(), start=1):
        yield _line(number, result)


def _line(number: int, result: Result) -> _Line:
    verdict = "ALARM" if result.alarm else "healthy" if result.healthy else result.status
    verdict = "warning" if result.healthy and result.warning else verdict
    causes = ", ".join(result.top_features) if result.warning else ""
    return number, result.score, verdict, f"{result.condition}  {causes}"


def _look(board: Monitor) -> Iterator[_Line]:
    names = board.interface["regimes"]
    while True:
        board.check_model()
        status, regime = board.read_name("state.status"), board.read("state.regime")
        score = board.read("score.value") * board.interface["score_lsb"]
        if board.read("events.alarm"):
            verdict = "ALARM"
        elif board.read("state.silent"):
            verdict = "silent"
        elif board.read("state.healthy"):
            verdict = "healthy"
        else:
            verdict = {"none": "no row yet", "ok": "awaiting a row"}.get(status, status)
        condition = names[regime] if regime < len(names) else ""
        yield board.read("rows.count"), score if status == "ok" else math.nan, verdict, condition
