"""Messages and progress bars, on standard error so that results can be piped."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

# Markup is off because messages quote users' column and file names.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def results_console() -> Console:
    """Standard output. In a pipe it is wide, so that tables keep each row on one line."""
    out = Console(markup=False, highlight=False, emoji=False)
    out.width = out.width if out.is_terminal else 160
    return out


def say(message: str) -> None:
    console.print(message)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(cycles: int, clock_mhz: float) -> str:
    """To four digits, in the largest unit that leaves at least 1."""
    nanoseconds = float(f"{1000 * cycles / clock_mhz:.4g}")
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:g} {unit}"
    return f"{nanoseconds:g} ns"


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal, and yield a function that takes the amount done so far."""
    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)
