"""Show live scores from a board on a serial port."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from hls4ml_flow.console import say
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.table import Source, read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.firmware.drivers.hf_monitor import Monitor, MonitorError
from hls4ml_flow.monitor.regimes import UNKNOWN
from hls4ml_flow.verification.design import Design, open_build
from hls4ml_flow.verilog.frames import LEARN, row_frames

_LOOKS_PER_SECOND = 2.0
_HEADING = f"{'row':>8}  {'score':>11}  {'verdict':17}  condition, and largest contributions"

_Line = tuple[int, float, str, str]


def watch(
    folder: str | Path,
    port: str,
    *,
    data: Source | None = None,
    learn: bool = False,
    update: bool = False,
    rate: float | None = None,
    count: int | None = None,
    baud: int = 1_000_000,
) -> Counter[str]:
    """Print a line for each row sent, or each look at the board, and count their verdicts."""
    for option, value, low in (("rate", rate, 1e-3), ("count", count, 0), ("baud", baud, 300)):
        if value is not None and not value >= low:
            raise FlowError(f"--{option} is {value:g}. Give {low:g} or more.")
    design = open_build(folder)
    roles = design.roles.replace(label=None)
    rows = None if data is None else _frames(design, read_dataset(data, roles), learn)
    rate = rate or (_LOOKS_PER_SECOND if rows is None else math.inf)
    verdicts: Counter[str] = Counter()
    try:
        with Monitor.over_serial(port, design.folder, baud) as board:
            if update:
                board.update()
                say(f"Loaded design {design.record.design_id:08x}, and its self-test passed.")
            board.check_model()
            print(_HEADING)
            due = time.monotonic()
            lines = _look(board) if rows is None else _send(board, rows)
            for row, score, verdict, detail in islice(lines, count):
                print(f"{row:8}  {score:11.5g}  {verdict:17}  {detail}".rstrip(), flush=True)
                verdicts[verdict] += 1
                due += 1 / rate
                time.sleep(max(0, due - time.monotonic()))
    except MonitorError as error:
        raise FlowError(str(error)) from error
    if verdicts["calibrating"] and design.fixed.front.machines and not learn:
        say("A machine stays calibrating until it has a baseline. If it is healthy, give --learn.")
    return verdicts


def _frames(design: Design, dataset: Dataset, learn: bool) -> list[list[int]]:
    front, hardware = design.fixed.front, design.record.hardware
    words, slots = front.encode(dataset), hardware.machine_slots
    if slots and (machines := int(words.machine.max()) + 1) > slots:
        raise FlowError(
            f"The rows are from {machines} machines, and the hardware serves {slots}. Send fewer, "
            "or build with more --machines."
        )
    known = front.regime(words) != UNKNOWN
    frames = row_frames(words, known, hardware.engine.ways, slots, hardware.unrolled)
    if slots and not learn:
        frames[:, 0] &= ~np.int32(LEARN)
    return list(frames.tolist())


def _send(board: Monitor, rows: list[list[int]]) -> Iterator[_Line]:
    for number, row in enumerate(rows, start=1):
        (result,) = board.score_words([row])
        verdict = "ALARM" if result.alarm else "healthy" if result.healthy else result.status
        verdict = "warning" if result.healthy and result.warning else verdict
        causes = ", ".join(result.top_features) if result.warning else ""
        yield number, result.score, verdict, f"{result.condition}  {causes}"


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
