"""Stored bits, the time of `build` and the integer reference's speed, beside their targets."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from hls4ml_flow.models.dense import random_layers, save_onnx

from benchmarks.datasets import VARIABLE, fd002
from benchmarks.measuring import Line, measured, scratch_folder, table
from benchmarks.published import build_options
from hls4ml_flow import build, train, verify
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.hls.graph import model_graph
from hls4ml_flow.network.graph import INPUT
from hls4ml_flow.quantize.formats import Precision
from hls4ml_flow.quantize.search import MAX_BITS, MIN_BITS, cheapest_nearest
from hls4ml_flow.quantize.trials import Trials
from hls4ml_flow.threads import one_blas_thread
from hls4ml_flow.training.options import PLAIN
from hls4ml_flow.verification.design import Design, open_build
from hls4ml_flow.verification.reference import ReferenceGate
from hls4ml_flow.verilog.lowering import lower
from hls4ml_flow.verilog.program import assemble
from hls4ml_flow.verilog.room import Room, refit
from hls4ml_flow.verilog.schedule import Scheduler

AD01 = "mlperf_ad01.h5"
SEEDS = (0, 1, 2)
SAVINGS = {"ad01": 0.35, "FD002": 0.20}
MOST_SECONDS, MOST_GROWTH, LEAST_SPEED_UP = 60, 12, 50
_SIMULATED_MACS = 10**7
_TIMED_CELLS = 2**21
"""Of the rows that are scored at once, as `score` does."""
_COMMAND_REPEATS = 40


def uniform_baselines(design: Design) -> list[tuple[int, int]]:
    """The width and stored bits of the narrowest nearest rounding, on the build's engine.

    The first keeps the search's margin on the search's samples, as a build must. The second is
    picked with hindsight: it only just passes on the rows and faults that `verify` uses.
    """
    record, monitor, rows = design.record, design.monitor, design.rows()
    trials = Trials(monitor, rows, record.tolerance, record.seed)
    usual = cheapest_nearest(trials, MAX_BITS)
    gate = ReferenceGate(monitor, rows, record.seed)

    def passes(precision: Precision) -> bool:
        fixed = trials.monitor_of(trials.network(precision))
        found = gate.accuracies(fixed, record.searched_rows, record.tolerance)
        return not any(part.failures(record.tolerance) for part in found)

    widths = (usual.replace(weight_bits=bits) for bits in range(MIN_BITS, MAX_BITS + 1))
    found = []
    for precision in (usual, next(filter(passes, widths))):
        lowered, _ = lower(model_graph(trials.network(precision), "Verilog", "uniform"))
        program = assemble(lowered, Scheduler(lowered).schedule(record.hardware.engine))
        found.append((precision.weight_bits, refit(program, Room()).weight_bits))
    return found


def saving(name: str, design: Design, note: str = "") -> Line:
    report, precision = verify(design.folder), design.record.precision
    baselines = uniform_baselines(design)
    saved = [1 - report.hardware.weight_bits / stored for _, stored in baselines]
    errors = (
        max(getattr(c, g).error_p99 for c in report.conditions) for g in ("held_out", "faults")
    )
    cells = (
        name + note,
        design.record.seed,
        f"{report.hardware.weight_bits:,} ({precision.weight_widths})",
        *(f"{s:.1%} of {stored:,} ({w})" for s, (w, stored) in zip(saved, baselines, strict=True)),
        " / ".join(f"{error:.2%}" for error in errors),
        f"{SAVINGS[name]:.0%}",
    )
    return cells, report.passed and min(saved) >= SAVINGS[name]


def savings(models: Path, scratch: Path) -> Iterator[Line]:
    for seed in SEEDS:
        options = build_options(models, AD01)
        yield saving("ad01", build(models / AD01, scratch / "ad01", seed=seed, **options))
    rows = fd002(0).rows
    for seed in SEEDS:
        model, healthy = scratch / "model", rows.take(~rows.faulty)
        train(healthy, model, condition=list(rows.conditions), seed=seed, **PLAIN)
        yield saving("FD002", build(model, scratch / "fd002", seed=seed))
    tuned = build(model, scratch / "tuned", seed=SEEDS[-1], fine_tune=True)
    yield saving("FD002", tuned, " `--fine-tune`")


def build_seconds(model: Path, rows: Any, scratch: Path, *flags: str) -> float:
    np.save(scratch / "rows.npy", rows)
    paths = "--data", scratch / "rows.npy", "--out", scratch / "timed"
    return measured("build", model, *flags, *paths).cpu_seconds


def growth(what: str, counts: Sequence[int], seconds: Sequence[float]) -> Iterator[Line]:
    for (few, short), (many, long) in pairwise(zip(counts, seconds, strict=True)):
        measured = f"{short:.1f} to {long:.1f} s: {long / short:.1f} times"
        cells = f"{few:,} to {many:,} {what}", measured, f"{MOST_GROWTH} times"
        yield cells, long <= MOST_GROWTH * short


def build_times(models: Path, scratch: Path) -> Iterator[Line]:
    seconds = build_seconds(
        models / AD01, build_options(models, AD01)["data"], scratch, "--window=5"
    )
    yield ("ad01", f"{seconds:.1f} s", f"{MOST_SECONDS} s"), seconds < MOST_SECONDS

    def untrained(sizes: list[int], count: int) -> float:
        model = save_onnx(random_layers(sizes), scratch / "model.onnx")
        return build_seconds(
            model, np.random.default_rng(0).normal(size=(count, sizes[0])), scratch, "--fit-weights"
        )

    shapes = [[5 * n, *[n] * 4, 8, *[n] * 4, 5 * n] for n in (40, 128, 407)]
    weights = [sum(a * b for a, b in pairwise(sizes)) for sizes in shapes]
    yield from growth("weights", weights, [untrained(sizes, 200) for sizes in shapes])
    counts = [10**4, 10**5, 10**6]
    yield from growth("rows", counts, [untrained([14, 32, 4, 32, 14], count) for count in counts])


@one_blas_thread()
def rate(run: Callable[[], object], rows: int) -> float:
    """Rows for each second of CPU time, in the best of five runs, with `score`'s threads."""
    seconds = []
    for _ in range(5):
        start = time.process_time()
        run()
        seconds.append(time.process_time() - start)
    return rows / min(seconds)


def command_rate(design: Design, rows: Dataset, scratch: Path) -> float:
    """Rows for each second of `score`, from its start to the last line of scores.csv."""
    many = rows.take(np.tile(np.arange(len(rows)), _COMMAND_REPEATS))
    columns = dict(zip(many.feature_names, many.features.T, strict=True)) | many.conditions
    if many.units is not None:
        columns[str(design.roles.unit)] = many.units
    with duckdb.connect() as connection:
        connection.register("rows", columns).table("rows").write_parquet(
            str(path := scratch / "rows.parquet")
        )
    cost = measured("score", design.folder, path, "--out", scratch / "scores.csv")
    return len(many) / cost.seconds


def speed(name: str, design: Design, scratch: Path) -> Iterator[Line]:
    """The reference starts from raw rows and ends in alarms. hls4ml has only the network to run."""
    fixed, rows, network = design.fixed, design.rows(), design.fixed.network
    rows = rows.take(np.arange(_TIMED_CELLS // network.inputs) % len(rows))
    graph = model_graph(network, "Vitis", "timed")
    graph.config.config["OutputDir"] = str(scratch / f"hls_{network.inputs}")
    graph.compile()
    inputs = fixed.front.prepare(fixed.front.encode(rows)).inputs
    few = inputs[: _SIMULATED_MACS // design.record.hardware.macs]
    floats = np.ldexp(few, -network.fractions[INPUT])
    if (graph.predict(floats)[:, 0] != network.score(few)[0]).any():
        raise SystemExit(f"The C simulation of {name} differs from the integer reference.")
    theirs = rate(lambda: graph.predict(floats), len(few))
    ours = rate(lambda: fixed.read(rows), len(rows))
    for what, found in (("reference", ours), ("`score`", command_rate(design, rows, scratch))):
        cells = name, what, round(found), round(theirs), f"{found / theirs:.0f}", LEAST_SPEED_UP
        yield cells, found >= LEAST_SPEED_UP * theirs


def speeds(scratch: Path) -> Iterator[Line]:
    yield from speed("FD002, 14-32-4-32-14", open_build(scratch / "fd002"), scratch)
    model = save_onnx(random_layers([64, 32, 8, 32, 64]), scratch / "model.onnx")
    rows = np.random.default_rng(0).normal(size=(2000, 64))
    yield from speed(
        "Untrained 64-32-8-32-64", build(model, scratch / "middle", data=rows), scratch
    )
    yield from speed("ad01", open_build(scratch / "ad01"), scratch)


def main() -> int:
    if VARIABLE not in os.environ:
        print(f"Skipped: {VARIABLE} does not name the folder of third-party data and models.")
        return 1
    models = Path(os.environ[VARIABLE], "models")
    with scratch_folder() as scratch:
        heads = ["Model", "Seed", "Stored bits (width)", "Saved", "Saved, hindsight"]
        heads += ["p99: held out / faults", "Target"]
        met = [
            table(heads, savings(models, scratch)),
            table(("`build`", "CPU time", "Target"), build_times(models, scratch)),
            table(
                ("Model", "Timed", "Rows a second", "C simulation", "Times", "Target"),
                speeds(scratch),
            ),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
