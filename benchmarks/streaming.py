"""Time and memory of the commands on large simulated inputs. Prints the table of docs/data.md.

    python -m benchmarks.streaming [--share 0.1]

It needs 4 GB of temporary files, and exits 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROWS, SAMPLE_BYTES = 10_000_000, 10**9
MOST_BYTES, MOST_FEATURE_SECONDS = 10**9, 60.0
_FEATURES = 14


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def flow(*arguments: object) -> Usage:
    """Run the command in a process of its own."""
    return _run("-m", "hls4ml_flow", *arguments)


def _run(*arguments: object) -> Usage:
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


def write_inputs(folder: Path, share: float) -> None:
    """The simulated machines, repeated to the wanted size."""
    import duckdb
    import soundfile
    from hls4ml_flow.models import machine

    fleet = machine.simulate(machines=10, rows=1000, worn=0)
    names = ["machine", "mode", "rpm", *machine.FEATURES[:_FEATURES]]
    machine.write_csv({name: fleet[name] for name in names}, folder / "fleet.csv")
    header, rows = (folder / "fleet.csv").read_text().split("\n", 1)
    with (folder / "rows.csv").open("w") as file:
        file.write(f"{header}\n")
        file.writelines([rows] * round(share * ROWS / 10_000))
    duckdb.read_csv(folder / "rows.csv").write_parquet(str(folder / "rows.parquet"))

    samples = machine.record(1, 1, 10**6)[1][0] / machine.FULL_SCALE
    for name, size in (("short.wav", 2 * len(samples)), ("long.wav", share * SAMPLE_BYTES)):
        with soundfile.SoundFile(folder / name, "w", machine.SAMPLE_RATE, 1, "PCM_16") as wave:
            for _ in range(round(size / 2 / len(samples))):
                wave.write(samples)


def measurements(folder: Path, share: float) -> Iterator[tuple[str, Usage, float | None]]:
    """Each with its limit in seconds."""
    # A child starts with its parent's peak memory, so this process must stay small.
    _run("-m", "benchmarks.streaming", "--share", share, "--write-inputs", folder)
    model, build, out = folder / "model", folder / "build", folder / "out.csv"

    def measured(rows: int, *arguments: object) -> Usage:
        usage = flow(*arguments, "--out", out)
        with out.open("rb") as file:
            if (written := sum(1 for _ in file) - 1) != rows:
                sys.exit(f"{arguments[0]} wrote {written:,} rows in place of {rows:,}")
        out.unlink()
        return usage

    roles = ("--unit", "machine", "--condition", "mode,rpm", "--hidden", 16)
    flow("train", folder / "fleet.csv", *roles, "--out", model)
    flow("build", model, "--debounce", "3/5", "--out", build)
    rows = 10_000 * round(share * ROWS / 10_000)
    for name, kind in (("rows.csv", "CSV"), ("rows.parquet", "Parquet")):
        title = f"`score`, {rows:,} rows of {_FEATURES} features, {kind}"
        yield title, measured(rows, "score", build, folder / name), None
        (folder / name).unlink()

    samples = 10**6 * round(share * SAMPLE_BYTES / 2 / 10**6)
    windows, what = (samples - 1024) // 512 + 1, f"{2 * samples / 1e9:g} GB of 16-bit WAV"
    usage = measured(windows, "features", folder / "long.wav")
    yield f"`features`, {what}", usage, MOST_FEATURE_SECONDS
    yield (
        f"`train`, {what}",
        flow("train", folder / "long.wav", "--out", model),
        MOST_FEATURE_SECONDS,
    )
    flow("train", folder / "short.wav", "--out", model)
    flow("build", model, "--out", build)
    yield f"`score`, {what}", measured(windows, "score", build, folder / "long.wav"), None


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the commands on large inputs.")
    parser.add_argument("--share", type=float, default=1.0, help="of the full sizes")
    parser.add_argument("--write-inputs", type=Path, help=argparse.SUPPRESS)
    options, met = parser.parse_args(), True
    if options.write_inputs:
        write_inputs(options.write_inputs, options.share)
        return 0
    print("| Command | Time (target) | Processor time | Peak memory (target) |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for title, usage, limit in measurements(Path(folder), options.share):
            met &= usage.peak_bytes < MOST_BYTES and (limit is None or usage.seconds < limit)
            target = "" if limit is None else f" (< {limit:.0f} s)"
            print(
                f"| {title} | {usage.seconds:.0f} s{target} | {usage.cpu_seconds:.0f} s | "
                f"{usage.peak_bytes / 1e9:.2f} GB (< {MOST_BYTES / 1e9:g} GB) |",
                flush=True,
            )
    print("\nEvery target is met." if met else "\nA target is missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
