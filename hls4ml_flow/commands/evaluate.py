"""Measure detection on labelled data, beside the simpler methods that a monitor should beat."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.table import Source, read_columns, read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.records import Record
from hls4ml_flow.training.baselines import (
    no_network_monitor,
    plain_monitor,
    reconstruction_monitor,
)
from hls4ml_flow.training.examples import after_faults
from hls4ml_flow.training.metrics import Figures, has_score, measure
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


def evaluate(
    folder: str | Path,
    data: Source,
    *,
    label: str | None = None,
    wear: str | None = None,
    false_alarm_rate: float = 0.01,
    seed: int = 0,
) -> Evaluation:
    """Compare the build in `folder` with baselines fitted to the rows that it was built from.

    `label` is by default the build's own label column. `wear` names a column that rises as a
    machine wears. `false_alarm_rate` sets the baselines' thresholds.
    """
    options = Options.checked({"false_alarm_rate": false_alarm_rate, "seed": seed})
    design = open_build(expanded(folder))
    monitor = design.monitor
    roles = design.roles.settled(monitor.front.features)
    roles = roles.replace(label=roles.label if label is None else label)
    dataset = _labelled(data, roles)
    wear_values = None if wear is None else read_columns(data, [wear], roles)[wear]

    reference = monitor.read(dataset)
    mixed = after_faults(monitor.front, dataset, reference.status)
    scored = has_score(reference) & ~mixed
    if not scored.any():
        raise FlowError(
            f"No row has a score ({_listed(_unscored(reference))}). Give complete rows from the "
            "trained conditions, and more of them than a machine's baseline and window take."
        )

    def figures(readings: Readings) -> Figures:
        return measure(
            readings.take(scored),
            healthy=~dataset.faulty[scored],
            faulty=dataset.faulty[scored],
            condition=np.array(monitor.front.regimes.names)[reference.regime[scored]],
            machine=dataset.machine_numbers()[scored],
            wear=None if wear_values is None else wear_values[scored],
        )

    methods = {"Float": figures(reference), "Fixed": figures(design.fixed.read(dataset))}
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
            methods[name] = figures(baseline.read(dataset))
    return Evaluation(
        healthy_rows=int((scored & ~dataset.faulty).sum()),
        faulty_rows=int((scored & dataset.faulty).sum()),
        unscored_rows=_unscored(reference),
        rows_after_faults=int(mixed.sum()),
        methods=methods,
        unavailable=unavailable,
    )


def print_evaluation(evaluation: Evaluation, console: Console | None = None) -> None:
    """One column for each method, on standard output unless a `console` is given."""
    console = console or Console(markup=False, highlight=False, emoji=False)
    methods = evaluation.methods.values()
    table = Table(
        title=f"{evaluation.healthy_rows:,} healthy and {evaluation.faulty_rows:,} faulty rows"
    )
    table.add_column("", overflow="fold")
    for name in evaluation.methods:
        table.add_column(name, justify="right", max_width=8)

    def add(title: str, values: list[float | None], style: str = ".1%") -> None:
        table.add_row(title, *("-" if value is None else format(value, style) for value in values))

    add("Detection at 1% false alarms", [method.detection for method in methods])
    add("Alarms on faulty rows", [method.alarms for method in methods])
    add("AUC", [method.auc for method in methods], ".3f")
    add("Rank correlation with wear", [method.wear_correlation for method in methods], ".3f")
    table.add_section()
    add("Worst false alarms", [method.worst_false_alarms for method in methods])
    for condition in evaluation.methods["Float"].false_alarms:
        add(condition, [method.false_alarms.get(condition) for method in methods])
    console.print(table)
    if evaluation.unscored_rows:
        console.print(f"Left out, having no score: {_listed(evaluation.unscored_rows)}.")
    if count := evaluation.rows_after_faults:
        console.print(f"Left out, with a faulty row still in their window: {count:,} healthy.")
    for name, reason in evaluation.unavailable.items():
        console.print(f"{name}: not measured. {reason}")


def _labelled(data: Source, roles: Roles) -> Dataset:
    if roles.label is None and not isinstance(data, Dataset):
        raise FlowError("Evaluation needs labelled rows. Name the column with --label.")
    return read_dataset(data, roles)


def _unscored(readings: Readings) -> dict[str, int]:
    statuses, counts = np.unique(readings.status[~has_score(readings)], return_counts=True)
    return {Status(s).name.lower(): int(count) for s, count in zip(statuses, counts, strict=True)}


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())
