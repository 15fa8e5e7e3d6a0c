"""A trained autoencoder's parameters as a network whose score is a sum of squares."""

from collections.abc import Mapping

import numpy as np

from hls4ml_flow.network.graph import INPUT, Activation, Combine, Dense, Graph, Network, Node
from hls4ml_flow.records import Floats
from hls4ml_flow.training.options import Options

LATENT = "latent"
_RESIDUAL = "residual"
_RIDGE = 1e-3
_COLLAPSED = 0.25
"""The least mean KL that a VAE's term is calibrated with, lest a collapsed latent be amplified."""


def scoring_network(
    parameters: Mapping[str, Floats], options: Options, inputs: Floats, offsets: Floats
) -> Network:
    """The deployed network, with its terms calibrated on healthy `inputs`.

    Every score is divided by the number of features, so the reconstruction error is a mean.
    `offsets` are the differences between machines, of shape (machines, features).
    """
    features = offsets.shape[1]
    layers = _Layers(parameters, inputs.shape[1], features)
    origin: Floats = np.zeros(options.latent)
    transform: Floats = np.eye(options.latent)
    terms = [] if options.score == "latent" else [_RESIDUAL]
    extra: list[Node] = []
    if options.score in ("sum", "latent"):
        graph = layers.autoencoder(origin, transform)
        tensors = graph.run(inputs)
        is_kl = options.model == "vae" and options.prior_components == 1
        if is_kl:
            transform = transform / np.sqrt(2)
        else:
            origin, transform = tensors[LATENT].mean(axis=0), _metric(graph, inputs, offsets)
        gain = 1.0
        # A latent as wide as the features leaves no error to be calibrated against.
        if options.score == "sum" and options.latent < features:
            allowed = _mean_square(tensors[_RESIDUAL]) / (1 / options.latent_share - 1)
            term = max(_mean_square((tensors[LATENT] - origin) @ transform), _COLLAPSED)
            gain = np.sqrt(allowed / term if is_kl else min(allowed / term, 1))
        transform = gain * transform
        terms.append(LATENT)
        if is_kl:
            extra = layers.kl_variance(float(gain))
            terms.append(extra[-1].name)
    # After conditioning an input is its feature's own deviation, which no other feature leaks into.
    is_deviation = options.conditioning != "global" and inputs.shape[1] == features
    contributions = INPUT if is_deviation and options.score != "reconstruction" else _RESIDUAL
    graph = layers.autoencoder(origin, transform)
    if options.score == "nll":
        extra = layers.gaussian_nll(origin, transform)
        terms, contributions = ["nll_error", "nll_variance"], "nll_error"
    return Network(
        inputs=graph.inputs,
        nodes=(*graph.nodes, *extra),
        residual=_RESIDUAL,
        terms=tuple(terms),
        contributions=contributions,
        scale=1 / features,
    )


def _mean_square(values: Floats) -> float:
    return float(np.mean(np.sum(values**2, axis=1)))


def _metric(autoencoder: Graph, inputs: Floats, offsets: Floats) -> Floats:
    """A transform of the latent that measures distance in the features' units.

    The directions in which machines differ count for more, because wear moves a machine along them.
    """
    features = offsets.shape[1]
    latent = autoencoder.run(inputs)[LATENT]
    centred = latent - latent.mean(axis=0)
    covariance = centred.T @ centred / len(inputs)
    identity = np.eye(len(covariance))
    covariance += (_RIDGE * np.trace(covariance) / len(covariance) + 1e-12) * identity
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T

    effect = (centred @ whitening).T @ inputs[:, :features] / len(inputs)
    metric = effect @ effect.T + _RIDGE * identity
    shifted = inputs.copy()
    shifted[:, :features] += np.resize(offsets, (len(inputs), features))
    moves = (autoencoder.run(shifted)[LATENT] - latent) @ whitening
    if moves.any():
        fleet = moves.T @ moves / len(moves)
        # A Wiener gain: a direction counts fully once machines differ by more than the noise.
        emphasis = fleet @ np.linalg.inv(identity + fleet)
        metric += emphasis * _mean_square(offsets) / np.trace(emphasis)
    return np.asarray(whitening @ np.linalg.cholesky(metric))


class _Layers:
    """Nodes from the parameters of `models.autoencoders.Autoencoder`.

    The latent node holds `(mean - origin) @ transform`, which the decoder's first weights undo, so
    the latent term costs no multiplications.
    """

    def __init__(self, parameters: Mapping[str, Floats], inputs: int, features: int) -> None:
        depth = sum(name.startswith("encoder.hidden.") for name in parameters) // 2
        self.parameters, self.depth = parameters, depth
        self.inputs, self.features = inputs, features
        self.encoded = f"encoder_{depth}_relu" if depth else INPUT
        self.decoded = f"decoder_{depth}_relu" if depth else LATENT

    def autoencoder(self, origin: Floats, transform: Floats) -> Graph:
        nodes: list[Node] = []
        for index in range(self.depth):
            source = nodes[-1].name if nodes else INPUT
            nodes.append(self._dense(f"encoder_{index + 1}", source, f"encoder.hidden.{index}"))
            nodes.append(_relu(nodes[-1].name))
        mean = self._dense(LATENT, self.encoded, "encoder.mean")
        nodes.append(
            mean.replace(weights=mean.weights @ transform, bias=(mean.bias - origin) @ transform)
        )
        for index in range(self.depth):
            dense = self._dense(f"decoder_{index + 1}", nodes[-1].name, f"decoder.hidden.{index}")
            nodes += [*self._decoding(dense, origin, transform), _relu(dense.name)]
        output = self._dense("reconstruction", self.decoded, "decoder.mean")
        nodes += self._decoding(output, origin, transform)
        nodes.append(
            Combine(name=_RESIDUAL, source=output.name, operand=INPUT, operator="subtract")
        )
        return Graph(inputs=self.inputs, nodes=tuple(nodes))

    def kl_variance(self, gain: float) -> list[Node]:
        head = self._dense("latent_log_variance", self.encoded, "encoder.log_variance")
        root = Activation(name="kl_variance", source=head.name, function="kl_root")
        return [head, root.replace(parameters=(gain,))]

    def gaussian_nll(self, origin: Floats, transform: Floats) -> list[Node]:
        head = self._dense("log_variance", self.decoded, "decoder.log_variance")
        return [
            *self._decoding(head, origin, transform),
            Activation(name="nll_weight", source=head.name, function="nll_weight"),
            Combine(name="nll_error", source="nll_weight", operand=_RESIDUAL, operator="multiply"),
            Activation(name="nll_variance", source=head.name, function="nll_root"),
        ]

    def _dense(self, name: str, source: str, layer: str) -> Dense:
        weights, bias = self.parameters[f"{layer}.weight"].T, self.parameters[f"{layer}.bias"]
        return Dense(name=name, source=source, weights=weights, bias=bias)

    def _decoding(self, dense: Dense, origin: Floats, transform: Floats) -> list[Node]:
        """A decoder's layer. One that reads the latent reads the context from the input."""
        if dense.source != LATENT:
            return [dense]
        on_latent, on_context = np.split(dense.weights, [len(origin)])
        dense = dense.replace(
            weights=np.linalg.solve(transform, on_latent), bias=dense.bias + origin @ on_latent
        )
        if not len(on_context):
            return [dense]
        latent_part = dense.replace(name=f"{dense.name}_latent")
        context_part = Dense(
            name=f"{dense.name}_context",
            source=INPUT,
            weights=np.pad(on_context, ((self.features, 0), (0, 0))),
            bias=np.zeros_like(dense.bias),
        )
        total = Combine(
            name=dense.name, source=context_part.name, operand=latent_part.name, operator="add"
        )
        return [latent_part, context_part, total]


def _relu(source: str) -> Activation:
    return Activation(name=f"{source}_relu", source=source, function="relu")
