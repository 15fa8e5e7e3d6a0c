"""The tool's own speed against its targets, on simulated machines. Exits 1 if one is missed.

Times are CPU times, so that other work on the computer hardly moves them.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from hls4ml_flow.models import machine
from hls4ml_flow.models.dense import random_layers, save_onnx

from benchmarks.measuring import Cost, Line, measured, scratch_folder, table
from hls4ml_flow.tools import cache_folder
from hls4ml_flow.verification.design import Design, open_build
from hls4ml_flow.verification.protocol import bench_case
from hls4ml_flow.verification.simulate import run_rtl, simulator_for

DEMO = ("--config", Path(machine.__file__).with_name("table.toml"))
MACHINES = 12
DRIVEN_ROWS = 1000
_ONE_SEARCH = "--tolerances", "0.01", "--jobs", 1

Costs = Iterator[tuple[str, Cost]]


def help_time() -> Iterator[Line]:
    seconds = statistics.median(measured("--help").cpu_seconds for _ in range(9))
    yield ("`--help`", f"{seconds:.2f} s", "under 0.3 s"), seconds < 0.3


def costs_for_rows(folder: Path, count: int) -> Costs:
    rows, model, build = folder / "rows.csv", folder / "model", folder / "build"
    machine.write_csv(machine.simulate(MACHINES, count // MACHINES), rows)
    yield "train", measured("train", rows, *DEMO, "--out", model)
    yield "build", measured("build", model, *DEMO, "--out", build)
    yield "explore", measured("explore", model, *_ONE_SEARCH, "--out", folder / "explored")
    yield from _costs_of_a_build(build, rows)
    yield "evaluate", measured("evaluate", build, rows)
    recorded = machine.record(machines=2, recordings=6, samples=count * 64 // 12)
    machine.write_recordings(*recorded, manifest := folder / "recorded.csv")
    options = "--window", 128, "--bands", 16, "--out", folder / "features.csv"
    yield "features", measured("features", manifest, *options)


def costs_for_weights(folder: Path, width: int) -> Costs:
    folder.mkdir()
    model = save_onnx(random_layers([64, width, 8, width, 64]), folder / "model.onnx")
    np.save(rows := folder / "rows.npy", np.random.default_rng(0).normal(size=(400, 64)))
    shape = "--hidden", width, "--latent", 8, "--steps", 200
    yield "train", measured("train", rows, *shape, "--out", folder / "model")
    yield "inspect", measured("inspect", model)
    yield "build", measured("build", model, "--data", rows, "--out", folder / "build")
    options = "--data", rows, *_ONE_SEARCH, "--out", folder / "explored"
    yield "explore", measured("explore", model, *options)
    yield from _costs_of_a_build(folder / "build", rows)


def _costs_of_a_build(build: Path, rows: Path) -> Costs:
    measured("verify", build)  # Compilation would hide the rest.
    yield "verify", measured("verify", build)
    for engine in ("float", "fixed", "hls", "rtl"):
        options = "--with", engine, "--out", build.with_name("scores.csv")
        yield f"score --with {engine}", measured("score", build, rows, *options)
    yield "ip", measured("ip", build)
    yield "project", measured("project", build, "--board", "kv260")


def growth(what: str, small: Costs, large: Costs) -> Iterator[Line]:
    for (command, less), (_, more) in zip(small, large, strict=True):
        ratio = more.cpu_seconds / less.cpu_seconds
        figure = f"{ratio:.1f}× ({less.cpu_seconds:.1f} to {more.cpu_seconds:.1f} s)"
        yield (f"`{command}`, {what}", figure, "at most 12×"), ratio <= 12


def bulk_simulation(design: Design, scratch: Path) -> Iterator[Line]:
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
    yield ("Bulk RTL rows against cocotbext-axi, per core", figure, "10×"), ratio >= 10
    yield ("Simulators at work meanwhile, on average", f"{cores:.1f}", "1.5"), cores >= 1.5


def _busy_children() -> int:
    count = 0
    with suppress(OSError):  # Threads and processes end at any time.
        for listing in Path("/proc/self/task").glob("*/children"):
            for child in listing.read_text().split():
                count += ") R " in Path("/proc", child, "stat").read_text()
    return count


def recompilation(model: Path, scratch: Path) -> Iterator[Line]:
    def programs() -> set[tuple[str, int]]:
        return {(path.name, path.stat().st_ino) for path in cache_folder().glob("programs/*.exe")}

    before = programs()
    measured("build", model, *DEMO, "--out", scratch / "again")
    measured("verify", scratch / "again")
    count = len(programs() - before)
    what = "Programs compiled to verify the same model in a new folder"
    yield (what, f"{count} of {len(before)} kept", "0"), bool(before) and not count


def results(scratch: Path, rows: int) -> Iterator[Line]:
    yield from help_time()
    small, large = scratch / "small", scratch / "large"
    sizes = f"{10 * rows:,} rows against {rows:,}"
    yield from growth(sizes, costs_for_rows(small, rows), costs_for_rows(large, 10 * rows))
    yield from bulk_simulation(open_build(large / "build"), scratch)
    yield from recompilation(small / "model", scratch)
    narrow, wide = (costs_for_weights(scratch / f"{width}", width) for width in (300, 3000))
    yield from growth("432,000 weights against 43,200", narrow, wide)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=36_000, help="in the smaller table")
    rows = parser.parse_args().rows
    with scratch_folder(own_cache=True) as scratch:
        return int(not table(("What", "Measured", "Target"), results(scratch, rows)))


if __name__ == "__main__":
    sys.exit(main())
