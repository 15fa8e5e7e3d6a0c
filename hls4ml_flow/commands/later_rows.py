"""Rows that a finished build is given, and what they must inherit from its own."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce

from hls4ml_flow.console import say
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.history import History
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.verification.design import Design


def told_apart(monitor: Monitor, chunks: Iterable[Dataset]) -> Iterator[Dataset]:
    """The same chunks. In a shared debounce, healthy machines would outvote a faulty one."""
    names: set[str] = set()
    for chunk in chunks:
        if monitor.debounce.window > 1 and not monitor.front.has_state:
            names |= {*chunk.machine_names()} - {""}
        if len(names) > 1:
            raise FlowError(
                "These rows are from several machines, and this build has one debounce for all. "
                "Give one machine's rows at a time, or build without --debounce."
            )
        yield chunk


def say_baselines(history: History) -> None:
    if history.known:
        say(f"Machines that keep their baseline from the build: {len(history.known):,}.")
    if history.new:
        say(
            f"Machines that learn a baseline from their first rows here: {len(history.new):,}. "
            "Those rows must be healthy, so give an earlier recording first if there is any doubt."
        )


def history_of(
    design: Design, later: Callable[[], Iterable[Dataset]], relearn: bool
) -> History | None:
    front = design.monitor.front
    return History(front, None if relearn else design.rows(), later) if front.machines else None


def with_baselines(design: Design, rows: Dataset, relearn: bool = False) -> Dataset:
    """`rows`, behind those that taught each known machine its baseline."""
    (rows,) = told_apart(design.monitor, [rows])
    if not (history := history_of(design, lambda: [rows], relearn)):
        return rows
    earlier = history.ahead_of(rows)
    say_baselines(history)
    return reduce(Dataset.followed_by, [*earlier, rows])
