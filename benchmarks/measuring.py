"""The time and memory of one command, and Markdown tables."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hls4ml_flow.tools import find_tool

Line = tuple[Sequence[object], bool | None]
"""The cells of a table's row, and whether its target is met, if it has one."""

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


@contextmanager
def scratch_folder(own_cache: bool = False) -> Iterator[Path]:
    """With `own_cache`, no compiled program is at hand, but the same Verilator is."""
    with tempfile.TemporaryDirectory() as folder:
        if own_cache:
            os.environ["PATH"] = find_tool("verilator").environment["PATH"]
            os.environ["HLS4ML_FLOW_CACHE"] = str(Path(folder, "cache"))
            find_tool.cache_clear()
        yield Path(folder)


def table(titles: Sequence[str], lines: Iterable[Line]) -> bool:
    """Print the lines as they come, and say whether all targets are met."""
    heading(*titles, "Met")
    is_all_met = True
    for cells, is_met in lines:
        row(*cells, "" if is_met is None else "yes" if is_met else "**no**")
        is_all_met &= is_met is None or bool(is_met)
    return is_all_met


def heading(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: object) -> None:
    print(
        "|", " | ".join(f"{c:,}" if isinstance(c, int) else str(c) for c in cells), "|", flush=True
    )
