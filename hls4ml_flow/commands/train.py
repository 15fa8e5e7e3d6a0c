"""Train a monitor on the healthy rows of a table, or on healthy waveforms."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from hls4ml_flow.commands.keywords import DataOptions, refuse_unknown
from hls4ml_flow.console import say
from hls4ml_flow.data.dataset import Dataset, roles_from
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.planning import clipped_as_faulty, read_examples, rows_in_an_input
from hls4ml_flow.data.repeats import refuse_shared
from hls4ml_flow.data.sources import Source
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.regimes import BETWEEN
from hls4ml_flow.report.manifest import hashed_inputs
from hls4ml_flow.threads import one_blas_thread
from hls4ml_flow.training.fitting import fit
from hls4ml_flow.training.folder import TrainedModel, save_model_folder
from hls4ml_flow.training.options import (
    ConditioningKind,
    Form,
    Likelihood,
    ModelKind,
    Options,
    ScoreKind,
)

_DEFAULT = Options()


@one_blas_thread()
def train(
    data: Source,
    out: str | Path,
    *,
    calibration: Source | None = None,
    conditioning: ConditioningKind = _DEFAULT.conditioning,
    interpolate: bool = _DEFAULT.interpolate,
    discover_regimes: bool = _DEFAULT.discover_regimes,
    keep_outliers: bool = _DEFAULT.keep_outliers,
    baseline_rows: int = _DEFAULT.baseline_rows,
    smoothing_shift: int | None = _DEFAULT.smoothing_shift,
    form: Form = _DEFAULT.form,
    model: ModelKind = _DEFAULT.model,
    hidden: Sequence[int] | None = _DEFAULT.hidden,
    latent: int | None = _DEFAULT.latent,
    conditional: bool = _DEFAULT.conditional,
    likelihood: Likelihood = _DEFAULT.likelihood,
    beta: float = _DEFAULT.beta,
    prior_components: int = _DEFAULT.prior_components,
    fleet_variation: float = _DEFAULT.fleet_variation,
    mi_penalty: float = _DEFAULT.mi_penalty,
    adversary: float = _DEFAULT.adversary,
    steps: int = _DEFAULT.steps,
    learning_rate: float = _DEFAULT.learning_rate,
    score: ScoreKind = _DEFAULT.score,
    latent_share: float = _DEFAULT.latent_share,
    holdout: float = _DEFAULT.holdout,
    false_alarm_rate: float = _DEFAULT.false_alarm_rate,
    warning_rate: float | None = _DEFAULT.warning_rate,
    seed: int = _DEFAULT.seed,
    **reading: Unpack[DataOptions],
) -> TrainedModel:
    """Write the model folder `out`, which `build` takes. docs/training.md explains the options.

    Thresholds are set on `calibration` if it is given, and otherwise on rows held out of `data`.
    """
    arguments = locals()
    refuse_unknown("train", reading, DataOptions)
    chosen = {name: arguments[name] for name in Options.model_fields if name != "window"}
    Options.checked(chosen)  # Before the data, which may take long to read.
    dataset, roles = read_examples(data, roles_from(reading), reading)
    options = Options.checked(chosen | {"window": rows_in_an_input(reading, roles)})
    held_out = None
    if calibration is not None:
        extra = read_dataset(calibration, roles.replace(features=dataset.feature_names))
        if dataset.excerpts and extra.excerpts:
            refuse_shared(dataset.excerpts.recordings, extra.excerpts.recordings)
        held_out = np.arange(len(dataset) + len(extra)) >= len(dataset)
        dataset = _joined(dataset, clipped_as_faulty(extra))
    inputs = hashed_inputs({"training data": data, "calibration data": calibration}, expanded(out))
    trained = fit(dataset, roles, options, held_out).replace(inputs=inputs)
    save_model_folder(trained, dataset, expanded(out))
    _report(trained, expanded(out))
    return trained


def _joined(first: Dataset, second: Dataset) -> Dataset:
    def columns(rows: Dataset) -> object:
        kinds = {name: values.dtype.kind for name, values in rows.conditions.items()}
        return rows.feature_names, kinds, rows.units is None

    if columns(first) != columns(second):
        raise FlowError(
            "--calibration has other columns, or column types, than the data. Match them."
        )
    return first.followed_by(second)


def _report(trained: TrainedModel, out: Path) -> None:
    rows, names = trained.rows, trained.monitor.front.regimes.names
    between = sum(name.startswith(BETWEEN) for name in names)
    say(f"Trained on {rows.fitted:,} healthy rows, with {rows.held_out:,} more for the thresholds.")
    if rows.faulty or rows.incomplete:
        say(f"Left out {rows.faulty:,} rows labelled faulty and {rows.incomplete:,} incomplete.")
    bridged = f", and {between} interpolated between them" if between else ""
    say(f"Operating conditions: {len(names) - between}{bridged}.")
    options, features = trained.options, len(trained.monitor.front.features)
    sizes = (features, *(options.hidden or ()))
    shape = "-".join(map(str, (*sizes, options.latent, *reversed(sizes))))
    kind = options.model.upper() + ("" if options.hidden else ", linear")
    if (window := trained.monitor.front.window) > 1:
        macs = trained.monitor.network.macs()
        kind += f", {options.form} over {window} rows, {macs:,} multiplications a row"
    if options.latent:
        say(f"Network: {shape} {kind}.")
    else:
        say("The rows vary in one direction only, so the score is their squared deviation.")
    if machines := trained.monitor.front.machines:
        shift = machines.smoothing_shift
        smoothing = f", then smoothing by 1/{2**shift}" if shift else ""
        say(f"Each machine: a baseline of {machines.baseline_rows} rows{smoothing}.")
    if trained.probe:
        say(
            f"A probe finds the condition from the latent {trained.probe.accuracy:.0%} of the time "
            f"(chance is {trained.probe.chance:.0%})."
        )
    for note in trained.notes:
        say(note)
    say(f"Wrote {out}")
