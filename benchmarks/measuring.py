"""The time and memory of one command, and rows of Markdown tables."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# A process starts with its parent's peak memory, so a small interpreter stands in between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=to_stderr)
_, status, usage = os.wait4(child, 0)
print(status, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of all its processes and threads."""
    peak_bytes: float
    """Of its largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_bytes / 1e9:.2f} GB"


def measured(*arguments: str | Path | int) -> Cost:
    """Run `hls4ml-flow` with these arguments."""
    command = [sys.executable, "-m", "hls4ml_flow", *map(str, arguments)]
    launcher = [sys.executable, "-S", "-c", _LAUNCHER]
    result = subprocess.run([*launcher, *command], capture_output=True, text=True, check=True)
    status, *figures = map(float, result.stdout.split())
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}\n{result.stderr[-2000:]}")
    return Cost(*figures)


def row(*cells: object) -> None:
    print(
        "|", " | ".join(f"{c:,}" if isinstance(c, int) else str(c) for c in cells), "|", flush=True
    )
