"""Cycles, area and the tool's own time, as the tables of docs/benchmarks.md."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from hls4ml_flow.models.dense import random_layers, save_onnx

from benchmarks.datasets import VARIABLE, fd002
from benchmarks.published import MODELS, build_options
from hls4ml_flow import train
from hls4ml_flow.data.scores import write_table
from hls4ml_flow.tools import cache_folder, find_tool
from hls4ml_flow.training.options import PLAIN
from hls4ml_flow.verilog.synthesis import synthesise

SHAPES = {
    "14-32-4-32-14": ([14, 32, 4, 32, 14], (1, 16)),
    "64-72-72-8-72-72-64": ([64, 72, 72, 8, 72, 72, 64], (32, 144)),
    "640-128×4-8-128×4-640": ([640, *[128] * 4, 8, *[128] * 4, 640], (64,)),
}


def timed(*arguments: str | Path | int) -> str:
    """The command's wall time, and the peak memory of its largest process."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "hls4ml_flow", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB"


def row(*cells: object) -> None:
    print(
        "|", " | ".join(f"{c:,}" if isinstance(c, int) else str(c) for c in cells), "|", flush=True
    )


def engine_cells(report: dict[str, Any]) -> tuple[str, int, str]:
    """Value and weight bits, latency, and the multipliers' use."""
    hardware = report["hardware"]
    use = hardware["macs"] / hardware["multipliers"] / hardware["latency_cycles"]
    bits = "{value_bits} × {weight_bits}".format(**report["precision"])
    return bits, hardware["latency_cycles"], f"{use:.0%}"


def shapes(scratch: Path) -> None:
    row(
        "Shape",
        "Multipliers",
        "Bits",
        "Cycles",
        "Busy",
        "LUTs",
        "DSPs",
        "RAMB36",
        "build",
        "verify",
    )
    print("|---" * 10 + "|")
    for name, (sizes, budgets) in SHAPES.items():
        model, rows = save_onnx(random_layers(sizes), scratch / "model.onnx"), scratch / "rows.npy"
        np.save(rows, np.random.default_rng(0).normal(size=(200, sizes[0])))
        for budget in budgets:
            out = scratch / "shape"
            times = [timed("build", model, "--data", rows, "--multipliers", budget, "--out", out)]
            times.append(timed("verify", out))
            report = json.loads((out / "report.json").read_text())
            hardware, cells = report["hardware"], synthesise(out / "rtl", "health_monitor", "xc7")
            row(
                name,
                f"{hardware['multipliers']} + {hardware['other_multipliers']}",
                *engine_cells(report),
                sum(count for cell, count in cells.items() if cell.startswith("LUT")),
                cells.get("DSP48E1", 0),
                f"{cells.get('RAMB36E1', 0) + cells.get('RAMB18E1', 0) / 2:g}",
                *times,
            )


def published(scratch: Path) -> None:
    models = Path(os.environ[VARIABLE], "models")
    print()
    row("Model", "MACs", "Bits", "Cycles", "Busy", "Worst p99 error", "build", "verify")
    print("|---" * 8 + "|")
    for name in MODELS:
        options, out = build_options(models, name), scratch / "published"
        np.save(rows := scratch / "rows.npy", options["data"])
        flags = [part for k, v in (options | {"data": rows}).items() for part in (f"--{k}", v)]
        times = timed("build", models / name, *flags, "--out", out), timed("verify", out)
        report = json.loads((out / "report.json").read_text())
        (condition,) = report["conditions"]
        error = max(condition[rows]["error_p99"] for rows in ("held_out", "searched", "faults"))
        row(f"`{name}`", report["hardware"]["macs"], *engine_cells(report), f"{error:.2%}", *times)


def cmapss(scratch: Path) -> None:
    rows = fd002(0).rows
    table, out = scratch / "fd002.csv", scratch / "fd002"
    write_table(
        dict(zip(rows.feature_names, rows.features.T, strict=True)) | rows.conditions, table
    )
    healthy = rows.take(~rows.faulty)
    train(healthy, scratch / "model", condition=list(rows.conditions), **PLAIN)
    print("\n| FD002, 53,759 rows | |\n|---|---|")
    row("`build`", timed("build", scratch / "model", "--out", out))
    row("`verify`, first run", timed("verify", out, "--data", table))
    row("`verify`, unchanged design", timed("verify", out, "--data", table))
    for engine in ("float", "fixed", "hls", "rtl"):
        scores = scratch / "scores.csv"
        row(
            f"`score --with {engine}`",
            timed("score", out, table, "--with", engine, "--out", scores),
        )


def main() -> None:
    find_tool("verilator")
    shutil.rmtree(cache_folder() / "programs", ignore_errors=True)  # Times include compilation.
    with tempfile.TemporaryDirectory() as scratch:
        shapes(Path(scratch))
        if VARIABLE in os.environ:
            published(Path(scratch))
            cmapss(Path(scratch))
        else:
            print(f"\nThird-party inputs are skipped, as {VARIABLE} is not set.")


if __name__ == "__main__":
    main()
