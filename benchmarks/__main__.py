"""Run the benchmarks, and gather their tables in build/benchmarks.md.

It carries on past a missed target, and then exits 1.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PAGES = {
    "latency": "latency.md",
    "quantization": "quantization.md",
    "unrolled": "unrolled.md",
    "estimates": "explore.md",
    "waveforms": "spectrum.md",
    "tool": "benchmarks.md",
    "streaming": "data.md",
    "hardware": "benchmarks.md",
    "detection": "detection.md",
}
"""Where the manual shows each one's tables."""
TIMED = ("quantization", "tool", "streaming", "hardware")
"""These have the computer to themselves. The others run two at a time."""
TABLES = Path("build", "benchmarks.md")


def run(name: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    done.stdout = f"## {name}, for docs/{PAGES[name]}\n{done.stdout}\n"
    print(done.stdout, end="", flush=True)
    return done


def main() -> int:
    parser = argparse.ArgumentParser(description="Run the benchmarks.")
    parser.add_argument("--only", nargs="+", choices=PAGES, default=[*PAGES])
    names = parser.parse_args().only
    runs = {name: run(name) for name in names if name in TIMED}
    others = [name for name in names if name not in TIMED]
    with ThreadPoolExecutor(2) as pool:
        runs.update(zip(others, pool.map(run, others), strict=True))
    TABLES.parent.mkdir(exist_ok=True)
    TABLES.write_text("".join(runs[name].stdout for name in names), encoding="utf-8")
    missed = [name for name in names if runs[name].returncode]
    print(f"Wrote {TABLES}." + (f" Missed a target or failed: {', '.join(missed)}." * bool(missed)))
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
