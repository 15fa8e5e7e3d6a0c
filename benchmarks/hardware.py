"""Cycles, area and the tool's own time, as the tables of docs/benchmarks.md."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from hls4ml_flow.models.dense import random_layers, save_onnx

from benchmarks.datasets import VARIABLE, fd002
from benchmarks.measuring import heading, measured, row, scratch_folder
from benchmarks.published import MODELS, build_options
from hls4ml_flow import train
from hls4ml_flow.data.scores import write_table
from hls4ml_flow.quantize.formats import Precision
from hls4ml_flow.training.options import PLAIN
from hls4ml_flow.verilog.synthesis import synthesise, xc7_area

SHAPES = {
    "14-32-4-32-14": ([14, 32, 4, 32, 14], (1, 16)),
    "64-72-72-8-72-72-64": ([64, 72, 72, 8, 72, 72, 64], (32, 144)),
    "640-128×4-8-128×4-640": ([640, *[128] * 4, 8, *[128] * 4, 640], (64,)),
}
_ENGINE_TITLES = "Bits", "Cycles", "Busy"


def engine_cells(report: dict[str, Any]) -> tuple[str, int, str]:
    """Value and weight bits, latency, and the multipliers' use."""
    hardware = report["hardware"]
    use = hardware["macs"] / hardware["multipliers"] / hardware["latency_cycles"]
    precision = Precision(**report["precision"])
    return (
        f"{precision.value_bits} × {precision.weight_widths}",
        hardware["latency_cycles"],
        f"{use:.0%}",
    )


def shapes(scratch: Path) -> None:
    heading("Shape", "Multipliers", *_ENGINE_TITLES, "LUTs", "DSPs", "RAMB36", "build", "verify")
    for name, (sizes, budgets) in SHAPES.items():
        model, rows = save_onnx(random_layers(sizes), scratch / "model.onnx"), scratch / "rows.npy"
        np.save(rows, np.random.default_rng(0).normal(size=(200, sizes[0])))
        for budget in budgets:
            out = scratch / "shape"
            options = "--data", rows, "--multipliers", budget, "--out", out
            times = measured("build", model, *options), measured("verify", out)
            report = json.loads((out / "report.json").read_text())
            hardware = report["hardware"]
            luts, dsps, half_blocks = xc7_area(synthesise(out / "rtl", "health_monitor", "xc7"))
            row(
                name,
                f"{hardware['multipliers']} + {hardware['other_multipliers']}",
                *engine_cells(report),
                luts,
                dsps,
                f"{half_blocks / 2:g}",
                *times,
            )


def published(scratch: Path) -> None:
    models = Path(os.environ[VARIABLE], "models")
    heading("Model", "MACs", *_ENGINE_TITLES, "Worst p99 error", "build", "verify")
    for name in MODELS:
        options, out = build_options(models, name), scratch / "published"
        np.save(rows := scratch / "rows.npy", options["data"])
        flags = [part for k, v in (options | {"data": rows}).items() for part in (f"--{k}", v)]
        times = measured("build", models / name, *flags, "--out", out), measured("verify", out)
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
    heading(f"FD002, {len(rows):,} rows", "")
    row("`build`", measured("build", scratch / "model", "--out", out))
    row("`verify`, first run", measured("verify", out, "--data", table))
    row("`verify`, unchanged design", measured("verify", out, "--data", table))
    for engine in ("float", "fixed", "hls", "rtl"):
        scores = scratch / "scores.csv"
        row(
            f"`score --with {engine}`",
            measured("score", out, table, "--with", engine, "--out", scores),
        )


def main() -> None:
    with scratch_folder(own_cache=True) as scratch:
        shapes(scratch)
        if VARIABLE in os.environ:
            published(scratch)
            cmapss(scratch)
        else:
            print(f"\nThird-party inputs are skipped, as {VARIABLE} is not set.")


if __name__ == "__main__":
    main()
