"""Reading a file with a native library that may crash or spin on damage."""

import multiprocessing
import resource
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import TypeVar

from hls4ml_flow.errors import FlowError

_Content = TypeVar("_Content")
_SPARE_SECONDS = 5
_SLOWEST_BYTES_PER_SECOND = 10**6


def read_apart(read: Callable[[Path], _Content], path: Path) -> _Content:
    """`read(path)`, in a process of its own with a limit on its CPU time."""
    seconds = _SPARE_SECONDS + path.stat().st_size // _SLOWEST_BYTES_PER_SECOND
    # A fork starts at once, and does not run the user's script again.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _confine, (seconds,)) as pool:
        try:
            return pool.submit(read, path).result()
        except BrokenProcessPool:
            raise FlowError(
                f"{path} is damaged, or too large for the memory: its reader crashed or did not "
                "finish. Copy or export it again."
            ) from None


def _confine(seconds: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
