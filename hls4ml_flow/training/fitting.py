"""From rows to a trained monitor."""

import numpy as np

from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.errors import FlowError
from hls4ml_flow.models.shapes import Layout
from hls4ml_flow.monitor.monitor import FrontEnd, Monitor, run_network
from hls4ml_flow.monitor.regimes import Regimes
from hls4ml_flow.network.graph import Network
from hls4ml_flow.records import Bools, Floats
from hls4ml_flow.training.bottleneck import with_latent
from hls4ml_flow.training.discovery import discover_regimes
from hls4ml_flow.training.examples import healthy_rows, inputs_among, is_healthy, sample, usable
from hls4ml_flow.training.extras import needing_torch
from hls4ml_flow.training.folder import RowCounts, TrainedModel
from hls4ml_flow.training.front import fit_front, machine_offsets
from hls4ml_flow.training.holdout import hold_out, kept_apart, require_rows, split
from hls4ml_flow.training.interpolation import with_interpolation
from hls4ml_flow.training.layers import LATENT
from hls4ml_flow.training.options import Options
from hls4ml_flow.training.probe import probe
from hls4ml_flow.training.regimes import fit_regimes
from hls4ml_flow.training.scores import deviation_network, scoring_network, tensor_of
from hls4ml_flow.training.screening import LARGEST_VALUE, screen
from hls4ml_flow.training.thresholds import with_levels

_LEAST_FLEET = 3
_HIDDEN = (16,)
_WORTHWHILE_ERROR = 0.75
"""A hidden layer must cut the linear network's reconstruction error to this share."""


def fit(
    dataset: Dataset, roles: Roles, options: Options, held_out: Bools | None = None
) -> TrainedModel:
    """Train on the healthy rows. `held_out` marks those for thresholds, if the user chose them."""
    faulty = dataset.faulty & ~dataset.clipped()
    incomplete = ~dataset.complete() & ~dataset.faulty
    with np.errstate(over="ignore", invalid="ignore"):
        regimes = _regimes(healthy_rows(dataset), options)
    dataset, outliers, screening_notes = screen(dataset, regimes, options.keep_outliers)
    healthy = healthy_rows(dataset)
    if (huge := np.abs(healthy.features).max(axis=0) > LARGEST_VALUE).any():
        raise FlowError(
            f"Healthy values of {healthy.feature_names[huge.argmax()]} are too large to be "
            "measurements. Empty such cells, or rescale the column."
        )
    if held_out is None:
        unscored = options.baseline_rows + options.window_rows() - 1
        held_out = hold_out(healthy, regimes, options.holdout, unscored)
        dataset, held_out = kept_apart(dataset, held_out)
        healthy = healthy_rows(dataset)
    else:
        held_out = held_out[is_healthy(dataset)]
    require_rows(held_out, "healthy rows")
    front, notes = fit_front(healthy, held_out, regimes, options)
    inputs, regime, status, _ = front.prepare(healthy)
    fitted, unseen = split(front, dataset, status, held_out)

    options, network, parameters = fit_network(front, dataset, held_out, options)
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
    found = None
    if options.latent:
        scored = sample(Layout.of(front), fitted | unseen)
        found = probe(tensor_of(network, inputs[scored], LATENT), regime[scored], held_out[scored])
    return TrainedModel(
        monitor=monitor,
        roles=roles.replace(features=dataset.feature_names),
        options=options,
        rows=RowCounts(
            fitted=int((~held_out).sum()),
            held_out=int(held_out.sum()),
            faulty=int(faulty.sum()),
            incomplete=int(incomplete.sum()),
            outliers=outliers,
        ),
        probe=found,
        notes=(*screening_notes, *notes),
        parameters=parameters,
    )


def fit_network(
    front: FrontEnd, dataset: Dataset, held_out: Bools, options: Options
) -> tuple[Options, Network, dict[str, Floats]]:
    """The options with their sizes chosen, the network behind `front` and its PyTorch parameters.

    `held_out` covers the healthy rows of `dataset`, here and below. Unless the user chose the
    layers, a hidden one must earn its multipliers on those rows.
    """
    with needing_torch():
        from hls4ml_flow.training.learning import is_trainable, learn

    layout = Layout.of(front)
    inputs, regime = inputs_among(front, dataset, ~held_out)
    options = with_latent(options, inputs.compress(layout.is_target, axis=1))
    if not options.latent:
        return options, deviation_network(front, inputs), {}
    offsets = np.zeros((1, layout.features))
    if front.machines:
        fleet = machine_offsets(front, healthy_rows(dataset).take(~held_out))
        if len(fleet) >= _LEAST_FLEET and fleet.any():
            offsets = fleet * np.sqrt(options.fleet_variation / np.mean(fleet**2))

    def trained(hidden: tuple[int, ...]) -> tuple[Options, Network, dict[str, Floats]]:
        own = options.replace(hidden=hidden)
        parameters = learn(inputs, regime, offsets, layout, own)
        return own, scoring_network(parameters, own, inputs, offsets, layout), parameters

    if options.hidden is not None or options.form != "dense":
        return trained(_HIDDEN if options.hidden is None else options.hidden)
    linear = trained(())
    has_room = is_trainable(options.replace(hidden=_HIDDEN), layout)
    if options.latent >= layout.targets or not has_room:
        return linear
    deeper = trained(_HIDDEN)
    unseen, _ = inputs_among(front, dataset, held_out)
    before, after = (run_network(network, unseen)[1].mean() for _, network, _ in (linear, deeper))
    return deeper if after < _WORTHWHILE_ERROR * before else linear


def calibrate_held_out(
    front: FrontEnd, network: Network, dataset: Dataset, held_out: Bools, rates: tuple[float, float]
) -> Monitor:
    """Levels from the held-out rows, for the wanted `rates` of false alarms and warnings.

    A few held-out machines may all be quiet ones. Fitted rows can only understate the scores of new
    rows, so the levels that all rows give are a floor.
    """
    unseen, floor = (with_levels(front, network, dataset, rates, rows) for rows in (held_out, None))
    return floor.replace(
        threshold=np.maximum(unseen.threshold, floor.threshold),
        warning=np.maximum(unseen.warning, floor.warning),
    )


def _regimes(healthy: Dataset, options: Options) -> Regimes:
    if options.discover_regimes and healthy.conditions:
        raise FlowError("--discover-regimes is for data without --condition. Drop one of the two.")
    if options.discover_regimes:
        regimes = discover_regimes(healthy)
    else:
        regimes = fit_regimes(healthy, options.keep_outliers)
    if len(regimes.names) == 1 and (options.conditional or options.mi_penalty or options.adversary):
        raise FlowError(
            "--conditional, --mi-penalty and --adversary need several operating conditions, and "
            "there is one. Name a --condition column that varies."
        )
    return regimes
