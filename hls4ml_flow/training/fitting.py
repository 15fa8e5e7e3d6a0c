"""From rows to a trained monitor."""

import numpy as np

from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.errors import FlowError
from hls4ml_flow.models.shapes import Layout
from hls4ml_flow.monitor.monitor import FrontEnd, Monitor, run_network
from hls4ml_flow.monitor.regimes import Regimes
from hls4ml_flow.network.graph import Network
from hls4ml_flow.records import Bools, Floats
from hls4ml_flow.training.discovery import discover_regimes
from hls4ml_flow.training.examples import sample, usable
from hls4ml_flow.training.extras import needing_torch
from hls4ml_flow.training.folder import RowCounts, TrainedModel
from hls4ml_flow.training.front import fit_front, machine_offsets
from hls4ml_flow.training.holdout import hold_out, require_rows, split
from hls4ml_flow.training.interpolation import with_interpolation
from hls4ml_flow.training.layers import LATENT
from hls4ml_flow.training.options import Options
from hls4ml_flow.training.probe import probe
from hls4ml_flow.training.regimes import fit_regimes, healthy_rows
from hls4ml_flow.training.scores import scoring_network, tensor_of
from hls4ml_flow.training.thresholds import calibrate

_LARGEST_VALUE = 1e30
_LEAST_FLEET = 3
_HIDDEN = (16,)
_WORTHWHILE_ERROR = 0.75
"""A hidden layer must cut the linear network's reconstruction error to this share."""


def fit(
    dataset: Dataset, roles: Roles, options: Options, held_out: Bools | None = None
) -> TrainedModel:
    """Train on the healthy rows. `held_out` marks those for thresholds, if the user chose them."""
    healthy = healthy_rows(dataset)
    if (huge := np.abs(healthy.features).max(axis=0) > _LARGEST_VALUE).any():
        raise FlowError(
            f"A healthy value of {healthy.feature_names[huge.argmax()]} is too large to be a "
            "measurement. Empty such cells, or rescale the column."
        )
    regimes = _regimes(healthy, options)
    if held_out is None:
        unscored = options.baseline_rows + options.window_rows() - 1
        held_out = hold_out(healthy, regimes, options.holdout, unscored)
    else:
        held_out = held_out[dataset.complete() & ~dataset.faulty]
    require_rows(held_out, "healthy rows")
    front, notes = fit_front(healthy, held_out, regimes, options)
    inputs, regime, status, _ = front.prepare(healthy)
    fitted, unseen = split(front, dataset, status, held_out)

    options, network, parameters = _simplest_network(front, dataset, held_out, options)
    monitor = calibrate_held_out(front, network, dataset, held_out, options.rates())
    if options.interpolate and options.conditioning != "global" and healthy.conditions:
        monitor = with_interpolation(
            monitor, healthy, usable(front, dataset, status), options.rates()
        )
    if options.discover_regimes and not regimes.columns:
        notes.append("The features show no separate regimes, so there is one.")
    if (count := unseen.sum()) * options.false_alarm_rate < 1:
        notes.append(
            f"Thresholds rest on {count} held-out rows, too few to show a false-alarm rate of "
            f"{options.false_alarm_rate:.2%}. Record more."
        )
    scored = sample(Layout.of(front), fitted | unseen)
    return TrainedModel(
        monitor=monitor,
        roles=roles.replace(features=dataset.feature_names),
        options=options,
        rows=RowCounts(
            fitted=int((~held_out).sum()),
            held_out=int(held_out.sum()),
            faulty=int(dataset.faulty.sum()),
            incomplete=int((~dataset.complete() & ~dataset.faulty).sum()),
        ),
        probe=probe(tensor_of(network, inputs[scored], LATENT), regime[scored], held_out[scored]),
        notes=tuple(notes),
        parameters=parameters,
    )


def fit_network(
    front: FrontEnd, dataset: Dataset, held_out: Bools, options: Options
) -> tuple[Network, dict[str, Floats]]:
    """The network behind a given front end, and its PyTorch parameters.

    `held_out` covers the healthy rows of `dataset`, here and below.
    """
    with needing_torch():
        from hls4ml_flow.training.learning import learn

    healthy, layout = healthy_rows(dataset), Layout.of(front)
    inputs, regime, status, _ = front.prepare(healthy)
    rows = sample(layout, usable(front, dataset, status, ~held_out))
    offsets = np.zeros((1, layout.features))
    if front.machines:
        fleet = machine_offsets(front, healthy.take(~held_out))
        if len(fleet) >= _LEAST_FLEET and fleet.any():
            offsets = fleet * np.sqrt(options.fleet_variation / np.mean(fleet**2))
    parameters = learn(inputs[rows], regime[rows], offsets, layout, options)
    return scoring_network(parameters, options, inputs[rows], offsets, layout), parameters


def calibrate_held_out(
    front: FrontEnd, network: Network, dataset: Dataset, held_out: Bools, rates: tuple[float, float]
) -> Monitor:
    """Levels from the held-out rows, for the wanted `rates` of false alarms and warnings.

    A few held-out machines may all be quiet ones. Fitted rows can only understate the scores of new
    rows, so the levels that all rows give are a floor.
    """
    unseen, floor = (
        calibrate(
            front, network, dataset, false_alarm_rate=rates[0], warning_rate=rates[1], rows=rows
        )
        for rows in (held_out, None)
    )
    return floor.replace(
        threshold=np.maximum(unseen.threshold, floor.threshold),
        warning=np.maximum(unseen.warning, floor.warning),
    )


def _simplest_network(
    front: FrontEnd, dataset: Dataset, held_out: Bools, options: Options
) -> tuple[Options, Network, dict[str, Floats]]:
    """Unless the user chose the layers, a hidden one must earn its multipliers on held-out rows."""
    if options.hidden is None and options.form != "dense":
        options = options.replace(hidden=_HIDDEN)
    if options.hidden is not None:
        return options, *fit_network(front, dataset, held_out, options)
    layout = Layout.of(front)
    inputs, _, status, _ = front.prepare(healthy_rows(dataset))
    unseen = inputs[sample(layout, usable(front, dataset, status, held_out))]
    layers = [(), _HIDDEN] if options.latent < layout.targets else [()]
    candidates = []
    for hidden in layers:
        own = options.replace(hidden=hidden)
        network, parameters = fit_network(front, dataset, held_out, own)
        error = run_network(network, unseen)[1].mean() / (_WORTHWHILE_ERROR if hidden else 1)
        candidates.append((error, (own, network, parameters)))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _regimes(healthy: Dataset, options: Options) -> Regimes:
    if options.discover_regimes and healthy.conditions:
        raise FlowError("--discover-regimes is for data without --condition. Drop one of the two.")
    regimes = discover_regimes(healthy) if options.discover_regimes else fit_regimes(healthy)
    if len(regimes.names) == 1 and (options.conditional or options.mi_penalty or options.adversary):
        raise FlowError(
            "--conditional, --mi-penalty and --adversary need several operating conditions, and "
            "there is one. Name a --condition column that varies."
        )
    return regimes
