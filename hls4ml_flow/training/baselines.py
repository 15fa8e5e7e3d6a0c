"""The simpler monitors that a trained one is compared with."""

from dataclasses import replace

from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.monitor.monitor import FrontEnd, Monitor
from hls4ml_flow.monitor.regimes import UNKNOWN
from hls4ml_flow.records import Bools
from hls4ml_flow.training.examples import healthy_rows, inputs_among
from hls4ml_flow.training.fitting import calibrate_held_out, fit, fit_network
from hls4ml_flow.training.holdout import hold_out, kept_apart, split
from hls4ml_flow.training.options import PLAIN, Options
from hls4ml_flow.training.scores import deviation_network
from hls4ml_flow.training.screening import screen


def without_roles(dataset: Dataset) -> Dataset:
    """The rows as a plain autoencoder sees them: with no conditions and no machines."""
    return replace(dataset, conditions={}, units=None)


def plain_monitor(dataset: Dataset, options: Options) -> Monitor:
    """The textbook autoencoder, with one threshold."""
    return fit(without_roles(dataset), Roles(), options.replace(**PLAIN)).monitor


def reconstruction_monitor(front: FrontEnd, dataset: Dataset, options: Options) -> Monitor:
    """The textbook autoencoder behind `front`. It is dense, and reads a window as one vector."""
    dataset, held_out = _split(front, dataset, options)
    _, network, _ = fit_network(front, dataset, held_out, options.replace(**PLAIN))
    return calibrate_held_out(front, network, dataset, held_out, options.rates())


def no_network_monitor(front: FrontEnd, dataset: Dataset, options: Options) -> Monitor:
    """The mean square of what `front` gives, standardised in case it is not already."""
    dataset, held_out = _split(front, dataset, options)
    network = deviation_network(front, inputs_among(front, dataset, ~held_out)[0])
    return calibrate_held_out(front, network, dataset, held_out, options.rates())


def _split(front: FrontEnd, dataset: Dataset, options: Options) -> tuple[Dataset, Bools]:
    # The faulty rows stay, to show where the healthy ones are not consecutive.
    dataset = dataset.take((front.prepare(dataset).regime != UNKNOWN) | dataset.faulty)
    dataset = screen(dataset, front.regimes).dataset
    healthy = healthy_rows(dataset)
    baseline_rows = front.machines.baseline_rows if front.machines else 0
    held_out = hold_out(healthy, front.regimes, options.holdout, baseline_rows + front.window - 1)
    dataset, held_out = kept_apart(dataset, held_out)
    status = front.prepare(healthy_rows(dataset)).status
    split(front, dataset, status, held_out)  # Refuses too few rows.
    return dataset, held_out
