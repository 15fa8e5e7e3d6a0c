"""The tool's own speed against its targets, on simulated machines. Exits 1 if one is missed.

Times are CPU times, so that other work on the computer hardly moves them.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hls4ml_flow.models import machine
from hls4ml_flow.models.dense import random_layers, save_onnx

from benchmarks.measuring import Cost, measured, row
from hls4ml_flow.tools import cache_folder, find_tool
from hls4ml_flow.verification.design import Design, open_build
from hls4ml_flow.verification.protocol import bench_case
from hls4ml_flow.verification.simulate import run_rtl, simulator_for

DEMO = ("--config", Path(machine.__file__).with_name("table.toml"))
MACHINES = 12
DRIVEN_ROWS = 1000

Costs = Iterator[tuple[str, Cost]]


class Result(NamedTuple):
    what: str
    figure: str
    target: str
    is_met: bool


def help_time() -> Iterator[Result]:
    seconds = statistics.median(measured("--help").cpu_seconds for _ in range(9))
    yield Result("`--help`", f"{seconds:.2f} s", "under 0.3 s", seconds < 0.3)


def costs_for_rows(folder: Path, rows: int) -> Costs:
    table, model, build = folder / "rows.csv", folder / "model", folder / "build"
    machine.write_csv(machine.simulate(MACHINES, rows // MACHINES), table)
    yield "train", measured("train", table, *DEMO, "--out", model)
    yield "build", measured("build", model, *DEMO, "--out", build)
    yield from _costs_of_a_build(build, table, ("float", "fixed", "hls", "rtl"))
    yield "evaluate", measured("evaluate", build, table)
    recorded = machine.record(machines=2, recordings=6, samples=rows * 64 // 12)
    machine.write_recordings(*recorded, manifest := folder / "recorded.csv")
    options = "--window", 128, "--bands", 16, "--out", folder / "features.csv"
    yield "features", measured("features", manifest, *options)


def costs_for_weights(folder: Path, width: int) -> Costs:
    folder.mkdir()
    model = save_onnx(random_layers([64, width, 8, width, 64]), folder / "model.onnx")
    np.save(table := folder / "rows.npy", np.random.default_rng(0).normal(size=(1000, 64)))
    yield "inspect", measured("inspect", model)
    yield "build", measured("build", model, "--data", table, "--out", folder / "build")
    yield from _costs_of_a_build(folder / "build", table, ("fixed",))


def _costs_of_a_build(build: Path, table: Path, engines: tuple[str, ...]) -> Costs:
    measured("verify", build)  # Compilation would hide the rest.
    yield "verify", measured("verify", build)
    for engine in engines:
        options = "--with", engine, "--out", build.with_name("scores.csv")
        yield f"score --with {engine}", measured("score", build, table, *options)


def growth(what: str, small: Costs, large: Costs) -> Iterator[Result]:
    for (command, less), (_, more) in zip(small, large, strict=True):
        ratio = more.cpu_seconds / less.cpu_seconds
        figure = f"{ratio:.1f}× ({more.cpu_seconds:.1f} s, {more.peak_bytes / 1e9:.2f} GB)"
        yield Result(f"`{command}`, {what}", figure, "at most 12×", ratio <= 12)


def bulk_simulation(design: Design, scratch: Path) -> Iterator[Result]:
    """The driver's time leaves out starting the simulator, and the replay's includes it."""
    words = design.fixed.front.encode(design.rows())
    case = bench_case(design, words.take(np.arange(DRIVEN_ROWS)))
    case["timing_file"] = str(timing := scratch / "timing.json")
    files = {"case.json": json.dumps(case)}
    if failure := simulator_for(design).run_tests("benchmarks.axi_driver", files)["rows"]:
        raise SystemExit(f"The driver failed: {failure}")
    driven = DRIVEN_ROWS / json.loads(timing.read_text())

    start, busy = sum(os.times()[:4]), []
    with ThreadPoolExecutor(1) as pool:
        replay = pool.submit(run_rtl, design, words)
        while not replay.done():
            busy.append(_busy_children())
            time.sleep(0.05)
    replayed = len(words.invalid) / (sum(os.times()[:4]) - start)
    if replay.result().readings.differs_from(design.fixed.read_words(words)).any():
        raise SystemExit("The replay differs from the integer reference.")
    ratio, cores = replayed / driven, statistics.mean(busy)
    figure = f"{ratio:.0f}× ({replayed:,.0f} and {driven:,.0f} rows a second)"
    yield Result("Bulk RTL rows against cocotbext-axi, per core", figure, "10×", ratio >= 10)
    yield Result("Simulators at work meanwhile, on average", f"{cores:.1f}", "1.5", cores >= 1.5)


def _busy_children() -> int:
    count = 0
    with suppress(OSError):  # Threads and processes end at any time.
        for listing in Path("/proc/self/task").glob("*/children"):
            for child in listing.read_text().split():
                count += ") R " in Path("/proc", child, "stat").read_text()
    return count


def recompilation(model: Path, scratch: Path) -> Iterator[Result]:
    def programs() -> set[tuple[str, int]]:
        return {(path.name, path.stat().st_ino) for path in cache_folder().glob("programs/*.exe")}

    before = programs()
    measured("build", model, *DEMO, "--out", scratch / "again")
    measured("verify", scratch / "again")
    count = len(programs() - before)
    what = "Programs compiled to verify the same model in a new folder"
    yield Result(what, f"{count} of {len(before)} kept", "0", bool(before) and not count)


def results(scratch: Path, rows: int) -> Iterator[Result]:
    yield from help_time()
    small, large = scratch / "small", scratch / "large"
    sizes = f"{10 * rows:,} rows against {rows:,}"
    yield from growth(sizes, costs_for_rows(small, rows), costs_for_rows(large, 10 * rows))
    yield from bulk_simulation(open_build(large / "build"), scratch)
    yield from recompilation(small / "model", scratch)
    narrow, wide = (costs_for_weights(scratch / f"{width}", width) for width in (180, 1800))
    yield from growth("259,200 weights against 25,920", narrow, wide)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=12_000, help="in the smaller table")
    rows, verilator = parser.parse_args().rows, find_tool("verilator")
    row("What", "Measured", "Target", "Met")
    print("|---" * 4 + "|")
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        # A cache of its own, with the same Verilator.
        os.environ["PATH"] = verilator.environment["PATH"]
        os.environ["HLS4ML_FLOW_CACHE"] = str(Path(scratch, "cache"))
        find_tool.cache_clear()
        for result in results(Path(scratch), rows):
            row(*result[:3], "yes" if result.is_met else "**no**")
            missed |= not result.is_met
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
