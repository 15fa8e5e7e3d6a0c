"""Latency against area and score error, over engine sizes, tolerances and the unrolled pipeline."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from joblib import Parallel, delayed, parallel_config
from rich import box
from rich.table import Table

from hls4ml_flow import folders
from hls4ml_flow.boards.architectures import Budget
from hls4ml_flow.boards.catalogue import find_board
from hls4ml_flow.boards.needs import USUAL_BOARD
from hls4ml_flow.boards.unrolled import check_model
from hls4ml_flow.commands import settings
from hls4ml_flow.commands.float_monitor import float_monitor
from hls4ml_flow.commands.keywords import MonitorOptions, refuse_unknown
from hls4ml_flow.console import results_console, say
from hls4ml_flow.data.paths import expanded, expanded_if_path
from hls4ml_flow.data.scores import write_table
from hls4ml_flow.data.sources import Source
from hls4ml_flow.errors import FlowError
from hls4ml_flow.exploration.plot import write_plot
from hls4ml_flow.exploration.points import Arithmetic, Point, Setting, arithmetic, point
from hls4ml_flow.threads import one_blas_thread

TABLE_FILE, PLOT_FILE = "designs.csv", "designs.png"


class Exploration(NamedTuple):
    points: list[Point]
    left_out: list[str]
    """Why each of the other points does not exist."""
    board: str
    folder: Path

    def show(self) -> None:
        table = Table("Options for build", box=box.SIMPLE_HEAD, pad_edge=False)
        for heading in ("Cycles", "LUTs", "DSPs", "RAMs", "Error", "Gate"):
            table.add_column(heading, justify="right")
        for found in self.points:
            counts = found.latency_cycles, found.luts, found.dsps, found.ram_blocks
            verdict = f"{found.score_error:.2%}", "pass" if found.passes else "FAIL"
            table.add_row(found.options, *(f"{count:,}" for count in counts), *verdict)
        out = results_console()
        out.print(table)
        lines = [f"Left out {reason}" for reason in self.left_out]
        lines.append(f"Cycles and area are estimated, for {self.board}.")
        lines.append(f"Wrote {self.folder / TABLE_FILE} and {self.folder / PLOT_FILE}")
        out.print("\n".join(lines), soft_wrap=True)


@one_blas_thread()
def explore(
    model: Any,
    out: str | Path = "exploration",
    *,
    data: Source | None = None,
    multipliers: Sequence[int] = (1, 4, 16, 64, 256),
    tolerances: Sequence[float] = (0.003, 0.01, 0.03),
    board: str | Path | None = None,
    clock: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    **options: Unpack[MonitorOptions],
) -> Exploration:
    """Write a table and a plot into `out`. The model's and the data's options are as for `build`.

    The points run on joblib's active backend, so `joblib.parallel_config` can choose another.
    """
    refuse_unknown("explore", options, MonitorOptions)
    settings.check_ranges({**locals(), **options}, lists=("multipliers", "tolerances"))
    out, target = expanded(out), None if board is None else find_board(expanded_if_path(board))
    clock = settings.clock_mhz(clock, target)
    monitor, roles, dataset = float_monitor(model, data, options)
    budget = Budget(clock, target, settings.machine_slots(monitor, dataset, None))
    setting = Setting(monitor, budget, seed)
    architectures, left_out = [False, True], []
    try:
        check_model(monitor, roles)
    except FlowError as error:
        architectures, left_out = [False], [f"--unrolled: {error}"]

    tolerances, budgets = sorted(set(tolerances)), sorted(set(multipliers))
    say(f"Searching for {len(tolerances) * len(architectures)} precisions, and sizing each.")
    with _cluster(scheduler), Parallel(n_jobs=jobs or -1) as run:
        searched = run(
            delayed(arithmetic)(setting, dataset, tolerance, unrolled)
            for tolerance in tolerances
            for unrolled in architectures
        )
        sized = run(
            delayed(point)(setting, found, size)
            for found in searched
            if isinstance(found, Arithmetic)
            for size in ([None] if found.unrolled else budgets)
        )
    left_out += [reason for reason in (*searched, *sized) if isinstance(reason, str)]
    distinct: dict[tuple[Any, ...], Point] = {}  # A larger budget may give the same engine.
    for found in sized:
        if isinstance(found, Point):
            distinct.setdefault(found[1:], found)
    if not (points := [*distinct.values()]):
        raise FlowError(f"No design point exists. With {left_out[-1]}")

    name = target.name if target else USUAL_BOARD
    with folders.replacing(out, "exploration") as staging:
        columns = dict(zip(Point._fields, zip(*points, strict=True), strict=True))
        del columns["options"]  # A spreadsheet would take its leading hyphen for a formula.
        unrolled = [not found.multipliers for found in points]
        write_table({"unrolled": unrolled, **columns}, staging / TABLE_FILE)
        title = f"{monitor.network.macs():,} multiplications a row, on {name}"
        write_plot(points, title, clock, staging / PLOT_FILE)
    return Exploration(points, left_out, name, out)


@contextmanager
def _cluster(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(scheduler)
    except ImportError:
        raise FlowError("--scheduler needs Dask. Run `pip install distributed`.") from None
    except (OSError, ValueError) as error:
        raise FlowError(f"Cannot reach Dask's scheduler ({error}). Check --scheduler.") from error
    with client, parallel_config(backend="dask"):
        yield
