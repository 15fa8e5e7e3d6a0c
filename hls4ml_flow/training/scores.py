"""A trained autoencoder's parameters as a network whose score is a sum of squares."""

from collections.abc import Mapping

import numpy as np

from hls4ml_flow.models.shapes import Layout
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.monitor.readings import blocks
from hls4ml_flow.network.graph import INPUT, Activation, Combine, Dense, Graph, Network, Node
from hls4ml_flow.records import Floats
from hls4ml_flow.training.layers import (
    LATENT,
    LATENT_SPREAD,
    OUTPUT_SPREAD,
    RESIDUAL,
    DenseLayers,
    Frame,
)
from hls4ml_flow.training.options import Options
from hls4ml_flow.training.sequence_layers import ConvLayers, RecurrentLayers, SequenceLayers

_FORMS: dict[str, type[DenseLayers | SequenceLayers]] = {
    "dense": DenseLayers,
    "conv": ConvLayers,
    "lstm": RecurrentLayers,
    "gru": RecurrentLayers,
}
_RIDGE = 1e-3
_COLLAPSED = 0.25
"""The least mean KL that a VAE's term is calibrated with, lest a collapsed latent be amplified."""


def scoring_network(
    parameters: Mapping[str, Floats],
    options: Options,
    inputs: Floats,
    offsets: Floats,
    layout: Layout,
) -> Network:
    """The deployed network, with its terms calibrated on healthy `inputs`.

    Every score is divided by the number of values reconstructed, so their error is a mean.
    `offsets` are the differences between machines, of shape (machines, features).
    """
    layers = _FORMS[options.form](parameters, layout, len(options.hidden or ()))
    frame = Frame(np.zeros(options.latent_size()), np.eye(options.latent_size()))
    terms = [] if options.score == "latent" else [RESIDUAL]
    extra: list[Node] = []
    spread = None
    if options.score in ("sum", "latent"):
        frame, gain = _latent_frame(layers.graph(frame), options, inputs, offsets, layout)
        terms.append(LATENT)
        if _scores_kl(options):
            spread = LATENT_SPREAD
            extra = [
                Activation(
                    name="kl_variance", source=spread, function="kl_root", parameters=(gain,)
                )
            ]
            terms.append("kl_variance")
    # After conditioning an input is its feature's own deviation, which no other feature leaks into.
    # But rows in the wrong order deviate no more than healthy ones.
    is_deviation = options.conditioning != "global" and layout.inputs == layout.features
    contributions = INPUT if is_deviation and options.score != "reconstruction" else RESIDUAL
    if options.score == "nll":
        spread = OUTPUT_SPREAD
        extra = [
            Activation(name="nll_weight", source=spread, function="nll_weight"),
            Combine(name="nll_error", source="nll_weight", operand=RESIDUAL, operator="multiply"),
            Activation(name="nll_variance", source=spread, function="nll_root"),
        ]
        terms, contributions = ["nll_error", "nll_variance"], "nll_error"
    graph = layers.graph(frame, spread)
    return Network(
        inputs=graph.inputs,
        nodes=(*graph.nodes, *extra),
        residual=RESIDUAL,
        terms=tuple(terms),
        contributions=contributions,
        scale=1 / layout.targets,
    )


def deviation_network(front: FrontEnd, inputs: Floats) -> Network:
    """The score is the features' mean square, once standardised as healthy `inputs` show."""
    rows, features = inputs.reshape(len(inputs) * front.window, -1), len(front.features)
    spread = rows.std(axis=0)[:features]
    weights = np.eye(rows.shape[1], features) / np.where(spread > 1e-9, spread, 1)
    return linear_network(weights, rows.mean(axis=0), front.window)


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


def tensor_of(graph: Graph, inputs: Floats, name: str) -> Floats:
    """One tensor for all `inputs`, without holding the others for all of them."""
    parts = blocks(len(inputs), max(graph.sizes().values()))
    return np.vstack([graph.run(inputs[part])[name] for part in parts])


def _scores_kl(options: Options) -> bool:
    """A mixture prior has no analytic divergence, so its latent is scored as an autoencoder's."""
    return options.model == "vae" and options.prior_components == 1


def _latent_frame(
    autoencoder: Graph, options: Options, inputs: Floats, offsets: Floats, layout: Layout
) -> tuple[Frame, float]:
    """The frame in which the latent's squares are its term of the score, and the gain in that."""
    latent = tensor_of(autoencoder, inputs, LATENT)
    size, gain = latent.shape[1], 1.0
    if _scores_kl(options):
        frame = Frame(np.zeros(size), np.eye(size) / np.sqrt(2))
    else:
        frame = Frame(latent.mean(axis=0), _metric(autoencoder, inputs, latent, offsets, layout))
    # A latent as wide as the features leaves no error to be calibrated against.
    if options.score == "sum" and size < layout.targets:
        error = _mean_square(tensor_of(autoencoder, inputs, RESIDUAL))
        term = max(_mean_square((latent - frame.origin) @ frame.transform), _COLLAPSED)
        ratio = error / (1 / options.latent_share - 1) / term
        gain = float(np.sqrt(ratio if _scores_kl(options) else min(ratio, 1)))
    return Frame(frame.origin, gain * frame.transform), gain


def _mean_square(values: Floats) -> float:
    return float(np.mean(np.sum(values**2, axis=1)))


def _metric(
    autoencoder: Graph, inputs: Floats, latent: Floats, offsets: Floats, layout: Layout
) -> Floats:
    """A transform of the latent that measures distance in the features' units.

    The directions in which machines differ count for more, because wear moves a machine along them.
    """
    shifts = layout.shifts(offsets)
    centred = latent - latent.mean(axis=0)
    covariance = centred.T @ centred / len(inputs)
    identity = np.eye(len(covariance))
    covariance += (_RIDGE * np.trace(covariance) / len(covariance) + 1e-12) * identity
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T

    effect = (centred @ whitening).T @ inputs.compress(layout.is_target, axis=1) / len(inputs)
    metric = effect @ effect.T + _RIDGE * identity
    shifted = inputs + np.resize(shifts, inputs.shape)
    moves = (tensor_of(autoencoder, shifted, LATENT) - latent) @ whitening
    if moves.any():
        fleet = moves.T @ moves / len(moves)
        # A Wiener gain: a direction counts fully once machines differ by more than the noise.
        emphasis = fleet @ np.linalg.inv(identity + fleet)
        metric += emphasis * layout.window * _mean_square(offsets) / np.trace(emphasis)
    return np.asarray(whitening @ np.linalg.cholesky(metric))
