"""Score rows with a build's float model, integer reference, C simulation or RTL."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.commands.later_rows import history_of, say_baselines, told_apart
from hls4ml_flow.console import progress, say
from hls4ml_flow.data.columns import Coded
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.names import FILE, START
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.scores import refuse_overwriting, write_chunks
from hls4ml_flow.data.sources import Source
from hls4ml_flow.data.table import read_chunks
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.history import History
from hls4ml_flow.monitor.machines import MachineState
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.threads import one_blas_thread
from hls4ml_flow.verification.design import Design, open_build

Engine = Literal["float", "fixed", "hls", "rtl"]
_Scored = tuple[Dataset, Readings]


@one_blas_thread()
def score(
    folder: str | Path,
    data: Source,
    *,
    using: Engine = "fixed",
    relearn: bool = False,
    out: str | Path | None = None,
) -> dict[str, NDArray[Any]]:
    """One entry for each row, in order, by column. With `out`, also write them as CSV.

    A machine that the build has seen keeps its baseline, unless `relearn` is set.
    """
    design, path = open_build(folder), None if out is None else _checked(out)
    chunks = [_columns(design, using, *scored) for scored in _scored(design, data, using, relearn)]
    if path is not None:
        write_chunks(chunks, path)
    return {name: np.concatenate([_cells(c.pop(name)) for c in chunks]) for name in [*chunks[0]]}


@one_blas_thread()
def write_scores(
    folder: str | Path,
    data: Source,
    *,
    using: Engine = "fixed",
    relearn: bool = False,
    out: str | Path,
) -> Counter[str]:
    """As `score`, in memory that does not grow with the rows, for the float and fixed engines.

    Counts the rows that are `healthy`, that `alarm`, and the `other` ones.
    """
    design, path = open_build(folder), _checked(out)
    counts: Counter[str] = Counter()

    def chunks() -> Iterator[dict[str, Any]]:
        for rows, found in _scored(design, data, using, relearn):
            alarms, healthy = found.alarm.sum(), ((found.status == Status.OK) & ~found.alarm).sum()
            counts.update(healthy=int(healthy), alarm=int(alarms))
            counts.update(other=int(len(rows) - healthy - alarms))
            yield _columns(design, using, rows, found)

    write_chunks(chunks(), path)
    return counts


def _cells(column: NDArray[Any] | Coded) -> NDArray[Any]:
    return column.cells() if isinstance(column, Coded) else column


def _checked(out: str | Path) -> Path:
    refuse_overwriting(path := expanded(out), "scores", "score,threshold,alarm,")
    return path


def _scored(design: Design, data: Source, using: Engine, relearn: bool) -> Iterator[_Scored]:
    if using not in get_args(Engine):
        raise FlowError(f"Cannot score with {using!r}. Choose float, fixed, hls or rtl.")
    front = design.monitor.front

    def chunks() -> Iterator[Dataset]:
        named_states = [column.name for column in front.regimes.columns if column.states]
        roles = design.roles.replace(label=None)
        return told_apart(design.monitor, read_chunks(data, roles, named_states))

    history = history_of(design, chunks, relearn)
    if using in ("hls", "rtl"):
        scored = _whole(design, using, reduce(Dataset.followed_by, chunks()), history)
    else:
        scored = _streamed(design, using, chunks(), history)
    for rows, found in scored:
        yield rows, history.settled(rows, found) if history else found
    if history:
        say_baselines(history)
        if history.resumed and history.settling_rows:
            say(
                f"Smoothing starts afresh, so the first {history.settling_rows} rows of each known "
                "machine are calibrating unless they alarm."
            )


def _whole(
    design: Design, using: Engine, rows: Dataset, history: History | None
) -> Iterator[_Scored]:
    earlier = history.ahead_of(rows) if history else []
    found = _simulated(design, reduce(Dataset.followed_by, [*earlier, rows]), using)
    yield rows, found.take(slice(-len(rows), None))


def _streamed(
    design: Design, using: Engine, chunks: Iterable[Dataset], history: History | None
) -> Iterator[_Scored]:
    monitor = design.monitor if using == "float" else design.fixed
    states: dict[str, MachineState] = defaultdict(MachineState)

    def read(rows: Dataset) -> Readings:
        names = rows.machine_names() if monitor.front.has_state else [""]
        return monitor.read(rows, [states[name] for name in names])

    with progress("Scoring"):
        for chunk in chunks:
            if history and (earlier := history.ahead_of(chunk)):
                read(reduce(Dataset.followed_by, earlier))
            yield chunk, read(chunk)


def _simulated(design: Design, dataset: Dataset, using: Engine) -> Readings:
    from hls4ml_flow.verification import simulate, simulate_samples  # Slow to import.

    design.check_files()
    words = design.fixed.front.encode(dataset)
    if using == "hls":
        return simulate.run_csim(design, words)
    if dataset.excerpts:
        return simulate.check_answered(
            simulate_samples.run_samples(design, dataset, words).readings
        )
    return simulate.check_answered(simulate.run_rtl(design, words).readings)


def _columns(design: Design, using: Engine, rows: Dataset, found: Readings) -> dict[str, Any]:
    front = design.monitor.front
    threshold, warning = design.monitor.threshold, design.monitor.warning
    if using != "float":
        lsb = design.fixed.network.score_lsb
        threshold, warning = design.fixed.threshold * lsb, design.fixed.warning * lsb
    # A position of -1 picks the blank that each list ends in.
    columns: dict[str, Any] = {
        "score": found.score,
        "threshold": Coded([*threshold, np.nan], found.regime),
        "alarm": found.alarm.astype(np.int8),
        "condition": Coded([*front.regimes.names, ""], found.regime),
        "status": Coded(["", *(status.name.lower() for status in Status)], found.status),
        "warning": found.warning.astype(np.int8),
        "warning_level": Coded([*warning, np.nan], found.regime),
        "reconstruction_error": found.reconstruction_error,
    }
    for place, features in enumerate(found.top_features.T, start=1):
        columns[f"feature_{place}"] = Coded([*front.contribution_names(), ""], features)
    if front.machines:
        columns["odd_baseline"] = found.odd_baseline.astype(np.int8)
    if rows.units is not None:
        columns["unit"] = rows.units
    if rows.excerpts:
        columns |= {FILE: rows.excerpts.files(), START: rows.excerpts.start}
    return columns
