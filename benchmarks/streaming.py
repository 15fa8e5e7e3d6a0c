"""Time and memory of the commands on large simulated inputs. Prints the table of docs/data.md.

    python -m benchmarks.streaming [--share 0.1]

It needs 4 GB of temporary files, and exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path

import duckdb
import soundfile
from hls4ml_flow.models import machine

from benchmarks.measuring import Cost, Line, measured, scratch_folder, table

ROWS, SAMPLE_BYTES = 10_000_000, 10**9
MOST_BYTES, MOST_FEATURE_SECONDS = 10**9, 60.0
_FEATURES = 14


def write_inputs(folder: Path, share: float) -> None:
    """The simulated machines, repeated to the wanted size."""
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


def measurements(folder: Path, share: float) -> Iterator[tuple[str, Cost, float | None]]:
    """Each with its limit in seconds."""
    write_inputs(folder, share)
    model, build, out = folder / "model", folder / "build", folder / "out.csv"

    def written(rows: int, *arguments: str | Path) -> Cost:
        cost = measured(*arguments, "--out", out)
        with out.open("rb") as file:
            if (count := sum(1 for _ in file) - 1) != rows:
                sys.exit(f"{arguments[0]} wrote {count:,} rows in place of {rows:,}")
        out.unlink()
        return cost

    roles = ("--unit", "machine", "--condition", "mode,rpm", "--hidden", 16)
    measured("train", folder / "fleet.csv", *roles, "--out", model)
    measured("build", model, "--debounce", "3/5", "--out", build)
    rows = 10_000 * round(share * ROWS / 10_000)
    for name, kind in (("rows.csv", "CSV"), ("rows.parquet", "Parquet")):
        title = f"`score`, {rows:,} rows of {_FEATURES} features, {kind}"
        yield title, written(rows, "score", build, folder / name), None
        (folder / name).unlink()

    samples = 10**6 * round(share * SAMPLE_BYTES / 2 / 10**6)
    windows, what = (samples - 1024) // 512 + 1, f"{2 * samples / 1e9:g} GB of 16-bit WAV"
    cost = written(windows, "features", folder / "long.wav")
    yield f"`features`, {what}", cost, MOST_FEATURE_SECONDS
    yield (
        f"`train`, {what}",
        measured("train", folder / "long.wav", "--out", model),
        MOST_FEATURE_SECONDS,
    )
    measured("train", folder / "short.wav", "--out", model)
    measured("build", model, "--out", build)
    yield f"`score`, {what}", written(windows, "score", build, folder / "long.wav"), None


def line(title: str, cost: Cost, limit: float | None) -> Line:
    target = "" if limit is None else f" (< {limit:.0f} s)"
    memory = f"{cost.peak_bytes / 1e9:.2f} GB (< {MOST_BYTES / 1e9:g} GB)"
    cells = title, f"{cost.seconds:.0f} s{target}", f"{cost.cpu_seconds:.0f} s", memory
    return cells, cost.peak_bytes < MOST_BYTES and (limit is None or cost.seconds < limit)


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the commands on large inputs.")
    parser.add_argument("--share", type=float, default=1.0, help="of the full sizes")
    titles = "Command", "Time (target)", "Processor time", "Peak memory (target)"
    with scratch_folder() as folder:
        lines = starmap(line, measurements(folder, parser.parse_args().share))
        return int(not table(titles, lines))


if __name__ == "__main__":
    sys.exit(main())
