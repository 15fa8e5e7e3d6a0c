"""The simpler monitors that a trained one is compared with."""

from dataclasses import replace

import numpy as np

from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.monitor.monitor import FrontEnd, Monitor
from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.monitor.regimes import UNKNOWN
from hls4ml_flow.network.graph import INPUT, Dense, Network
from hls4ml_flow.records import Bools, Floats
from hls4ml_flow.training.fitting import calibrate_held_out, fit, fit_network
from hls4ml_flow.training.holdout import hold_out, require_rows
from hls4ml_flow.training.options import PLAIN, Options
from hls4ml_flow.training.regimes import healthy_rows


def without_roles(dataset: Dataset) -> Dataset:
    """The rows as a plain autoencoder sees them: with no conditions and no machines."""
    return replace(dataset, conditions={}, units=None)


def plain_monitor(dataset: Dataset, options: Options) -> Monitor:
    """The textbook autoencoder, with one threshold."""
    return fit(without_roles(dataset), Roles(), options.replace(**PLAIN)).monitor


def reconstruction_monitor(front: FrontEnd, dataset: Dataset, options: Options) -> Monitor:
    """The textbook autoencoder behind `front`."""
    healthy, held_out = _split(front, dataset, options)
    network, _ = fit_network(front, healthy, held_out, options.replace(**PLAIN))
    return calibrate_held_out(front, network, healthy, held_out, options.rates())


def no_network_monitor(front: FrontEnd, dataset: Dataset, options: Options) -> Monitor:
    """The mean square of what `front` gives, standardised in case it is not already."""
    healthy, held_out = _split(front, dataset, options)
    prepared = front.prepare(healthy)
    inputs = prepared.inputs[(prepared.status == Status.OK) & ~held_out]
    features = len(front.features)
    spread = inputs.std(axis=0)[:features]
    weights = np.eye(inputs.shape[1], features) / np.where(spread > 1e-9, spread, 1)
    network = linear_network(weights, inputs.mean(axis=0))
    return calibrate_held_out(front, network, healthy, held_out, options.rates())


def linear_network(weights: Floats, centre: Floats) -> Network:
    """The score is the mean square of `(input - centre) @ weights`."""
    node = Dense(name="deviation", source=INPUT, weights=weights, bias=-centre @ weights)
    return Network(
        inputs=len(weights),
        nodes=(node,),
        residual=node.name,
        terms=(node.name,),
        contributions=node.name,
        scale=1 / weights.shape[1],
    )


def _split(front: FrontEnd, dataset: Dataset, options: Options) -> tuple[Dataset, Bools]:
    healthy = healthy_rows(dataset)
    healthy = healthy_rows(healthy.take(front.prepare(healthy).regime != UNKNOWN))
    baseline_rows = front.machines.baseline_rows if front.machines else 0
    held_out = hold_out(healthy, front.regimes, options.holdout, baseline_rows)
    require_rows(held_out[front.prepare(healthy).status == Status.OK], "scored healthy rows")
    return healthy, held_out
