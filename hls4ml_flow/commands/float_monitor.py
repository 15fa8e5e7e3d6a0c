"""The float monitor that `build` starts from: a folder from `train`, or a model with its data."""

from pathlib import Path
from typing import Any

import numpy as np

from hls4ml_flow.commands.keywords import ImportOptions, MonitorOptions, for_importer
from hls4ml_flow.console import progress, say
from hls4ml_flow.data.dataset import Dataset, Roles, roles_from
from hls4ml_flow.data.paths import expanded_if_path
from hls4ml_flow.data.planning import (
    WaveformOptions,
    clipped_as_faulty,
    given_among,
    read_examples,
    rows_in_an_input,
)
from hls4ml_flow.data.sources import Source
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.conditioning import Conditioning
from hls4ml_flow.monitor.monitor import FrontEnd, Monitor
from hls4ml_flow.network.graph import Network
from hls4ml_flow.training.folder import is_model_folder, load_model_folder
from hls4ml_flow.training.regimes import fit_regimes
from hls4ml_flow.training.thresholds import calibrate


def float_monitor(
    model: Any, data: Source | None, options: MonitorOptions
) -> tuple[Monitor, Roles, Dataset]:
    threshold, false_alarm_rate = options.get("threshold"), options.get("false_alarm_rate")
    model = expanded_if_path(model)
    monitor: Monitor | None = None
    if is_model_folder(model):
        settled = given_among(options, WaveformOptions) + given_among(options, ImportOptions)
        if settled or roles_from(options) != Roles() or false_alarm_rate is not None:
            raise FlowError(
                f"{model} remembers its columns, model and false-alarm rate. Leave those options "
                "out, or give them to `train`."
            )
        monitor, roles, dataset = _trained(Path(model), data, needs_label=threshold is not None)
        front, network = monitor.front, monitor.network
    else:
        front, network, roles, dataset = _imported(model, data, options)
    roles = roles.settled(front.features)
    if monitor is None or threshold is not None:
        wanted = 0.01 if false_alarm_rate is None else false_alarm_rate
        monitor = calibrate(front, network, dataset, false_alarm_rate=wanted, threshold=threshold)
    if (monitor.typical_score > monitor.threshold).any():
        say(
            f"Most healthy rows will alarm: they score about {monitor.typical_score.max():.3g}. "
            "Check that --threshold is in the score's units."
        )
    return monitor, roles, dataset


def _trained(
    folder: Path, data: Source | None, needs_label: bool
) -> tuple[Monitor, Roles, Dataset]:
    trained, dataset = load_model_folder(folder)
    roles = trained.roles.settled(dataset.feature_names)
    if data is not None:
        dataset = clipped_as_faulty(read_dataset(data, roles, labels_optional=not needs_label))
    return trained.monitor, roles, dataset


def _imported(
    model: Any, data: Source | None, options: MonitorOptions
) -> tuple[FrontEnd, Network, Roles, Dataset]:
    from hls4ml_flow.importers.model import import_model  # ONNX Runtime is slow to import.

    if isinstance(model, str | Path) and not Path(model).exists():
        raise FlowError(f"{model} does not exist. Give a model file, or a folder from `train`.")
    if data is None:
        raise FlowError("A model file needs --data: healthy rows from every operating condition.")
    dataset, roles = read_examples(data, roles_from(options), options)
    reading = for_importer({**options, "window": rows_in_an_input(options, roles)})
    with progress("Importing the model"):
        imported = import_model(model, dataset, **reading)
    for note in imported.notes:
        say(note)
    regimes = fit_regimes(dataset)
    every_regime = (len(regimes.names), 1)
    conditioning = Conditioning(
        mean=np.tile(imported.mean, every_regime), scale=np.tile(imported.scale, every_regime)
    )
    front = FrontEnd(
        features=dataset.feature_names,
        regimes=regimes,
        conditioning=conditioning,
        window=imported.window,
    )
    return front, imported.network, roles, dataset
