"""Run the benchmarks one after another, and gather their tables in build/benchmarks.md.

It carries on past a missed target, and then exits 1.
"""

import argparse
import subprocess
import sys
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
TABLES = Path("build", "benchmarks.md")


def main() -> int:
    parser = argparse.ArgumentParser(description="Run the benchmarks.")
    parser.add_argument("--only", nargs="+", choices=PAGES, default=[*PAGES])
    TABLES.parent.mkdir(exist_ok=True)
    missed = []
    with TABLES.open("w") as tables:
        for name in parser.parse_args().only:
            command = [sys.executable, "-m", f"benchmarks.{name}"]
            run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
            for stream in (tables, sys.stdout):
                print(f"## {name}, for docs/{PAGES[name]}\n\n{run.stdout}", file=stream, flush=True)
            missed += [name] * bool(run.returncode)
    print(f"Wrote {TABLES}." + (f" Missed a target or failed: {', '.join(missed)}." * bool(missed)))
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
