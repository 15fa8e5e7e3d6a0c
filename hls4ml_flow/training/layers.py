"""A trained dense autoencoder's parameters as nodes, and what all forms share of that."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hls4ml_flow.models.shapes import Layout
from hls4ml_flow.network.graph import INPUT, Activation, Combine, Dense, Gather, Graph, Node
from hls4ml_flow.records import Floats

LATENT = "latent"
RESIDUAL = "residual"
LATENT_SPREAD = "latent_log_variance"
OUTPUT_SPREAD = "log_variance"


class Frame(NamedTuple):
    """The latent node holds `(mean - origin) @ transform`.

    The decoder's first weights undo that, so the score's latent term costs no multiplications.
    """

    origin: Floats
    transform: Floats

    def writing(self, weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        return weights @ self.transform, (bias - self.origin) @ self.transform

    def reading(self, weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """For a layer whose first inputs are the latent."""
        on_latent, on_context = np.split(weights, [len(self.origin)])
        undone = np.linalg.solve(self.transform, on_latent)
        return np.vstack([undone, on_context]), bias + self.origin @ on_latent


def linear(parameters: Mapping[str, Floats], layer: str) -> tuple[Floats, Floats]:
    """The weights, of shape (inputs, outputs), and the bias of a `torch.nn.Linear`."""
    return parameters[f"{layer}.weight"].T, parameters[f"{layer}.bias"]


class DenseLayers:
    """Nodes from the parameters of a dense `models.autoencoders.Autoencoder`."""

    def __init__(self, parameters: Mapping[str, Floats], layout: Layout, depth: int) -> None:
        self.parameters, self.layout, self.depth = parameters, layout, depth

    def graph(self, frame: Frame, spread: str | None = None) -> Graph:
        """It computes `LATENT`, `RESIDUAL` and the log-variance head that `spread` names."""
        nodes: list[Node] = []
        encoded, decoded = INPUT, LATENT
        for index in range(self.depth):
            dense = self._dense(f"encoder_{index + 1}", encoded, f"encoder.hidden.{index}")
            nodes += [dense, _relu(dense.name)]
            encoded = nodes[-1].name
        weights, bias = frame.writing(*linear(self.parameters, "encoder.mean"))
        nodes.append(Dense(name=LATENT, source=encoded, weights=weights, bias=bias))
        for index in range(self.depth):
            dense = self._dense(f"decoder_{index + 1}", decoded, f"decoder.hidden.{index}")
            nodes += [*self._decoding(dense, frame), _relu(dense.name)]
            decoded = nodes[-1].name
        output = self._dense("reconstruction", decoded, "decoder.mean")
        nodes += [*self._decoding(output, frame), *self._residual(output.name)]
        if spread == LATENT_SPREAD:
            nodes.append(self._dense(spread, encoded, "encoder.log_variance"))
        if spread == OUTPUT_SPREAD:
            nodes += self._decoding(self._dense(spread, decoded, "decoder.log_variance"), frame)
        return Graph(inputs=self.layout.inputs, nodes=tuple(nodes))

    def _residual(self, output: str) -> list[Node]:
        residual = Combine(name=RESIDUAL, source=output, operand=INPUT, operator="subtract")
        is_target = self.layout.is_target
        if is_target[: self.layout.targets].all():
            return [residual]
        target = Gather(name="target", source=INPUT, positions=np.flatnonzero(is_target))
        return [target, residual.replace(operand=target.name)]

    def _dense(self, name: str, source: str, layer: str) -> Dense:
        weights, bias = linear(self.parameters, layer)
        return Dense(name=name, source=source, weights=weights, bias=bias)

    def _decoding(self, dense: Dense, frame: Frame) -> list[Node]:
        """A decoder's layer. One that reads the latent reads the context from the input."""
        if dense.source != LATENT:
            return [dense]
        weights, bias = frame.reading(dense.weights, dense.bias)
        on_latent, on_context = np.split(weights, [len(frame.origin)])
        dense = dense.replace(weights=on_latent, bias=bias)
        if not len(on_context):
            return [dense]
        latent_part = dense.replace(name=f"{dense.name}_latent")
        on_input = np.zeros((self.layout.inputs, len(bias)))
        on_input[~self.layout.is_target] = on_context
        context_part = Dense(
            name=f"{dense.name}_context", source=INPUT, weights=on_input, bias=np.zeros_like(bias)
        )
        total = Combine(
            name=dense.name, source=context_part.name, operand=latent_part.name, operator="add"
        )
        return [latent_part, context_part, total]


def _relu(source: str) -> Activation:
    return Activation(name=f"{source}_relu", source=source, function="relu")
