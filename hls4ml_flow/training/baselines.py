"""The simpler monitors that a trained one is compared with."""

from dataclasses import replace

import numpy as np

from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.models.shapes import Layout
from hls4ml_flow.monitor.monitor import FrontEnd, Monitor
from hls4ml_flow.monitor.regimes import UNKNOWN
from hls4ml_flow.network.graph import INPUT, Dense, Network
from hls4ml_flow.records import Bools, Floats
from hls4ml_flow.training.examples import sample, usable
from hls4ml_flow.training.fitting import calibrate_held_out, fit, fit_network
from hls4ml_flow.training.holdout import hold_out, split
from hls4ml_flow.training.options import PLAIN, Options
from hls4ml_flow.training.regimes import healthy_rows


def without_roles(dataset: Dataset) -> Dataset:
    """The rows as a plain autoencoder sees them: with no conditions and no machines."""
    return replace(dataset, conditions={}, units=None)


def plain_monitor(dataset: Dataset, options: Options) -> Monitor:
    """The textbook autoencoder, with one threshold."""
    return fit(without_roles(dataset), Roles(), options.replace(**PLAIN)).monitor


def reconstruction_monitor(front: FrontEnd, dataset: Dataset, options: Options) -> Monitor:
    """The textbook autoencoder behind `front`. It is dense, and reads a window as one vector."""
    dataset, held_out = _split(front, dataset, options)
    network, _ = fit_network(front, dataset, held_out, options.replace(**PLAIN))
    return calibrate_held_out(front, network, dataset, held_out, options.rates())


def no_network_monitor(front: FrontEnd, dataset: Dataset, options: Options) -> Monitor:
    """The mean square of what `front` gives, standardised in case it is not already."""
    dataset, held_out = _split(front, dataset, options)
    layout, features = Layout.of(front), len(front.features)
    prepared = front.prepare(healthy_rows(dataset))
    rows = sample(layout, usable(front, dataset, prepared.status, ~held_out))
    inputs = prepared.inputs[rows].reshape(len(rows) * layout.window, -1)
    spread = inputs.std(axis=0)[:features]
    weights = np.eye(inputs.shape[1], features) / np.where(spread > 1e-9, spread, 1)
    network = linear_network(weights, inputs.mean(axis=0), layout.window)
    return calibrate_held_out(front, network, dataset, held_out, options.rates())


def linear_network(weights: Floats, centre: Floats, window: int = 1) -> Network:
    """The score is the mean square of `(row - centre) @ weights`, over the rows of a window."""
    node = Dense(name="deviation", source=INPUT, weights=weights, bias=-centre @ weights)
    if window > 1:
        node = node.replace(patches=np.arange(window * len(weights)).reshape(window, -1))
    return Network(
        inputs=window * len(weights),
        nodes=(node,),
        residual=node.name,
        terms=(node.name,),
        contributions=node.name,
        scale=1 / (window * weights.shape[1]),
    )


def _split(front: FrontEnd, dataset: Dataset, options: Options) -> tuple[Dataset, Bools]:
    # The faulty rows stay, to show where the healthy ones are not consecutive.
    dataset = dataset.take((front.prepare(dataset).regime != UNKNOWN) | dataset.faulty)
    healthy = healthy_rows(dataset)
    baseline_rows = front.machines.baseline_rows if front.machines else 0
    held_out = hold_out(healthy, front.regimes, options.holdout, baseline_rows + front.window - 1)
    split(front, dataset, front.prepare(healthy).status, held_out)
    return dataset, held_out
