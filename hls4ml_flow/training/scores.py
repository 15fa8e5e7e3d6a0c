"""A trained autoencoder's parameters as a network whose score is a sum of squares."""

from collections.abc import Mapping

import numpy as np

from hls4ml_flow.network.graph import INPUT, Activation, Combine, Dense, Graph, Network, Node
from hls4ml_flow.records import Floats
from hls4ml_flow.training.options import Options

LATENT = "latent"
_RESIDUAL = "residual"
_WHITENING_RIDGE = 0.01
_LEAST_EMPHASIS = 0.1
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
    layers = _Layers(parameters, len(options.hidden), inputs.shape[1], features)
    origin, transform = np.zeros(options.latent), np.eye(options.latent)
    terms = [] if options.score == "latent" else [_RESIDUAL]
    extra: list[Node] = []
    if options.score in ("sum", "latent"):
        graph = layers.autoencoder(origin, transform)
        tensors = graph.run(inputs)
        latent = tensors[LATENT]
        is_kl = options.model == "vae" and options.prior_components == 1
        if is_kl:
            transform = transform / np.sqrt(2)
        else:
            origin, transform = latent.mean(axis=0), _whitening(latent)
            shifted = inputs.copy()
            shifted[:, :features] += np.resize(offsets, (len(inputs), features))
            transform = transform @ _emphasis((graph.run(shifted)[LATENT] - latent) @ transform)
        gain = 1.0
        if options.score == "sum":
            # A latent as wide as the features leaves no error to be calibrated against.
            error = max(_mean_square(tensors[_RESIDUAL]), float(options.latent >= features))
            odds = options.latent_share / (1 - options.latent_share)
            term = max(_mean_square((latent - origin) @ transform), _COLLAPSED)
            gain = float(np.sqrt(odds * error / term))
        transform = gain * transform
        terms.append(LATENT)
        if is_kl:
            extra = layers.kl_variance(gain)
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


def no_network(inputs: int, features: int) -> Network:
    """The baseline that a network has to beat: the mean square of the features' inputs."""
    pick = Dense(
        name=_RESIDUAL, source=INPUT, weights=np.eye(inputs, features), bias=np.zeros(features)
    )
    return Network(
        inputs=inputs,
        nodes=(pick,),
        residual=_RESIDUAL,
        terms=(_RESIDUAL,),
        contributions=_RESIDUAL,
        scale=1 / features,
    )


def _mean_square(values: Floats) -> float:
    return float(np.mean(np.sum(values**2, axis=1)))


def _whitening(latent: Floats) -> Floats:
    covariance = np.atleast_2d(np.cov(latent.T))
    spread = np.sqrt(np.diag(covariance))
    spread = np.maximum(spread, 1e-3 * spread.max() + 1e-6)
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    return np.asarray(axes / np.sqrt(variances + _WHITENING_RIDGE) / spread[:, None])


def _emphasis(moves: Floats) -> Floats:
    """Stretch the directions in which `moves` lie: a worn machine differs as machines differ."""
    variances, axes = np.linalg.eigh(moves.T @ moves / len(moves))
    return np.asarray(axes * np.sqrt(_LEAST_EMPHASIS + variances / (1 + variances)))


class _Layers:
    """Nodes from the parameters of `models.autoencoders.Autoencoder`.

    The latent node holds `(mean - origin) @ transform`, which the decoder's first weights undo, so
    the latent term costs no multiplications.
    """

    def __init__(
        self, parameters: Mapping[str, Floats], depth: int, inputs: int, features: int
    ) -> None:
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
