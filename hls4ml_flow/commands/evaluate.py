"""Measure detection on labelled data, beside the simpler methods that a monitor should beat."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from rich.table import Table

from hls4ml_flow.commands.later_rows import with_baselines
from hls4ml_flow.console import results_console
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.sources import Source
from hls4ml_flow.data.table import read_columns, read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.records import Record
from hls4ml_flow.threads import one_blas_thread
from hls4ml_flow.training.baselines import (
    no_network_monitor,
    plain_monitor,
    reconstruction_monitor,
)
from hls4ml_flow.training.examples import after_faults
from hls4ml_flow.training.metrics import Figures, measure
from hls4ml_flow.training.options import Options
from hls4ml_flow.verification.design import open_build


class Evaluation(Record):
    healthy_rows: int
    faulty_rows: int
    unscored_rows: dict[str, int]
    """By status. They are left out for every method alike."""
    rows_after_faults: int
    """Healthy, but with a faulty row in their window. They are left out too."""
    methods: dict[str, Figures]
    unavailable: dict[str, str]
    """The baselines that could not be fitted, and why."""

    def show(self) -> None:
        """One column for each method."""
        out = results_console()
        methods = self.methods.values()
        table = Table(title=f"{self.healthy_rows:,} healthy and {self.faulty_rows:,} faulty rows")
        table.add_column("", overflow="fold")
        for name in self.methods:
            table.add_column(name, justify="right", max_width=8)

        def add(title: str, values: list[float | None], style: str = ".1%") -> None:
            table.add_row(
                title, *("-" if value is None else format(value, style) for value in values)
            )

        add("Detection at 1% false alarms", [method.detection for method in methods])
        add("Alarms on faulty rows", [method.alarms for method in methods])
        add("AUC", [method.auc for method in methods], ".3f")
        add("Rank correlation with wear", [method.wear_correlation for method in methods], ".3f")
        table.add_section()
        add("Worst false alarms", [method.worst_false_alarms for method in methods])
        for condition in self.methods["Float"].false_alarms:
            add(condition, [method.false_alarms.get(condition) for method in methods])
        out.print(table)
        if self.unscored_rows:
            out.print(f"Left out, having no score: {_listed(self.unscored_rows)}.")
        if count := self.rows_after_faults:
            out.print(f"Left out, with a faulty row still in their window: {count:,} healthy.")
        for name, reason in self.unavailable.items():
            out.print(f"{name}: not measured. {reason}")


@one_blas_thread()
def evaluate(
    folder: str | Path,
    data: Source,
    *,
    label: str | None = None,
    wear: str | None = None,
    relearn: bool = False,
    false_alarm_rate: float = 0.01,
    seed: int = 0,
) -> Evaluation:
    """Compare the build in `folder` with baselines fitted to the rows that it was built from.

    `label` is by default the build's own label column. `wear` names a column that rises as a
    machine wears. `false_alarm_rate` sets the baselines' thresholds. A machine that the build has
    seen keeps its own baseline, unless `relearn` is set.
    """
    options = Options.checked({"false_alarm_rate": false_alarm_rate, "seed": seed})
    design = open_build(folder)
    monitor = design.monitor
    roles = design.roles.settled(monitor.front.features)
    roles = roles.replace(label=roles.label if label is None else label)
    if roles.label is None and not isinstance(data, Dataset):
        raise FlowError("Evaluation needs labelled rows. Name the column with --label.")
    given = read_dataset(data, roles)
    wear_values = None if wear is None else read_columns(data, [wear], roles)[wear]
    dataset = with_baselines(design, given, relearn)
    own = slice(len(dataset) - len(given), None)

    reference = monitor.read(dataset)
    mixed = after_faults(monitor.front, dataset, reference.status)[own]
    reference = reference.take(own)
    scored = reference.is_scored & ~mixed
    if not scored.any():
        raise FlowError(
            f"No row has a score ({_listed(_unscored(reference))}). Give complete rows from the "
            "trained conditions, and more of them than a machine's baseline and window take."
        )

    def figures(method: Monitor | FixedMonitor) -> Figures:
        return measure(
            method.read(dataset).take(own).take(scored),
            healthy=~given.faulty[scored],
            faulty=given.faulty[scored],
            condition=np.array(monitor.front.regimes.names)[reference.regime[scored]],
            machine=given.machine_numbers()[scored],
            wear=None if wear_values is None else wear_values[scored],
        )

    methods = {"Float": figures(monitor), "Fixed": figures(design.fixed)}
    unavailable = {}
    rows, front = design.rows(), monitor.front
    baselines: dict[str, Callable[[], Monitor]] = {
        "Plain AE": lambda: plain_monitor(rows, options),
        "Plain AE, same inputs": lambda: reconstruction_monitor(front, rows, options),
        "No network, same inputs": lambda: no_network_monitor(front, rows, options),
    }
    for name, fitted in baselines.items():
        try:
            baseline = fitted().replace(debounce=monitor.debounce)
        except FlowError as error:
            unavailable[name] = str(error)
        else:
            methods[name] = figures(baseline)
    return Evaluation(
        healthy_rows=int((scored & ~given.faulty).sum()),
        faulty_rows=int((scored & given.faulty).sum()),
        unscored_rows=_unscored(reference),
        rows_after_faults=int(mixed.sum()),
        methods=methods,
        unavailable=unavailable,
    )


def _unscored(readings: Readings) -> dict[str, int]:
    statuses, counts = np.unique(readings.status[~readings.is_scored], return_counts=True)
    return {Status(s).name.lower(): int(count) for s, count in zip(statuses, counts, strict=True)}


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())
