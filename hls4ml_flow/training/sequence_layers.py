"""A trained convolutional or recurrent autoencoder's parameters as nodes. See `models.coders`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from hls4ml_flow.models.shapes import KERNEL, STRIDE, Layout, output_padding
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.convolution import Sliding, convolution
from hls4ml_flow.network.graph import Graph
from hls4ml_flow.network.layers import activation, combine, dense
from hls4ml_flow.network.recurrent import gru, lstm, split_gates
from hls4ml_flow.network.tensor import Tensor, concatenate
from hls4ml_flow.records import Floats
from hls4ml_flow.training.layers import (
    LATENT,
    LATENT_SPREAD,
    OUTPUT_SPREAD,
    RESIDUAL,
    Frame,
    linear,
)


class SequenceLayers(ABC):
    """Sequences have the shape (steps, channels)."""

    def __init__(self, parameters: Mapping[str, Floats], layout: Layout, depth: int) -> None:
        self.parameters, self.layout, self.depth = parameters, layout, depth

    def graph(self, frame: Frame, spread: str | None = None) -> Graph:
        """It computes `LATENT`, `RESIDUAL` and the log-variance head that `spread` names."""
        builder = self.builder = GraphBuilder(self.layout.inputs)
        features = self.layout.features
        rows = builder.input.reshape(self.layout.window, -1)
        encoded = self.encode(rows)
        mean = frame.writing(*linear(self.parameters, "encoder.mean"))
        latent = dense(builder, "encoder.mean", encoded, *mean)
        decoded = self.decode(latent, rows[:, features:], frame)
        output = self.head("decoder.mean", decoded)
        residual = combine(builder, "difference", rows[:, :features], "subtract", output)
        outputs = {LATENT: latent, RESIDUAL: residual}
        if spread == LATENT_SPREAD:
            outputs[spread] = self.linear("encoder.log_variance", encoded)
        if spread == OUTPUT_SPREAD:
            outputs[spread] = self.head("decoder.log_variance", decoded)
        builder.labels |= {builder.store(x): name for name, x in outputs.items()}
        return builder.finish(list(outputs.values()))[0]

    def linear(self, layer: str, x: Tensor) -> Tensor:
        return dense(self.builder, layer, x, *linear(self.parameters, layer))

    @abstractmethod
    def encode(self, rows: Tensor) -> Tensor:
        """The vector that the encoder's heads read."""

    @abstractmethod
    def decode(self, latent: Tensor, context: Tensor, frame: Frame) -> Tensor:
        """The sequence that the decoder's heads read."""

    @abstractmethod
    def head(self, layer: str, decoded: Tensor) -> Tensor:
        """One of the decoder's heads, with a value for each feature of each row."""


class ConvLayers(SequenceLayers):
    def encode(self, rows: Tensor) -> Tensor:
        for index in range(self.depth):
            rows = self._relu(self._convolve(f"encoder.hidden.{index}", rows))
        return rows.transpose(1, 0).reshape(-1)

    def decode(self, latent: Tensor, context: Tensor, frame: Frame) -> Tensor:
        *lengths, shortest = self.layout.lengths(self.depth)
        code = concatenate([latent, context.reshape(-1)], axis=0)
        start = frame.reading(*linear(self.parameters, "decoder.start"))
        x = self._relu(dense(self.builder, "decoder.start", code, *start))
        x = x.reshape(-1, shortest).transpose(1, 0)
        for index, length in enumerate(lengths[:0:-1]):
            x = self._relu(self._convolve(f"decoder.hidden.{index}", x, length))
        return x

    def head(self, layer: str, decoded: Tensor) -> Tensor:
        return self._convolve(layer, decoded, self.layout.window)

    def _convolve(self, layer: str, x: Tensor, longer: int = 0) -> Tensor:
        """Halve the sequence or, with a transposed convolution, make it `longer` steps long."""
        weight, bias = self.parameters[f"{layer}.weight"], self.parameters[f"{layer}.bias"]
        kernel = weight.transpose(2, 0, 1) if longer else weight.T
        extra = output_padding(longer) if longer else 0
        sliding = Sliding([KERNEL], [STRIDE], pads=[(KERNEL // 2, KERNEL // 2 - extra)])
        return convolution(self.builder, layer, x, kernel, bias, sliding, transposed=longer > 0)

    def _relu(self, x: Tensor) -> Tensor:
        return activation(self.builder, x, "relu")


class RecurrentLayers(SequenceLayers):
    def encode(self, rows: Tensor) -> Tensor:
        for index in range(self.depth):
            rows = self._loop(f"encoder.hidden.{index}", rows)
        return rows[-1]

    def decode(self, latent: Tensor, context: Tensor, frame: Frame) -> Tensor:
        x = concatenate([latent.broadcast_to((self.layout.window, latent.size)), context], axis=1)
        for index in range(self.depth):
            x = self._loop(f"decoder.hidden.{index}", x, None if index else frame)
        return x

    def head(self, layer: str, decoded: Tensor) -> Tensor:
        return self.linear(layer, decoded)

    def _loop(self, layer: str, x: Tensor, frame: Frame | None = None) -> Tensor:
        kernel, recurrent, bias, recurrent_bias = (
            self.parameters[f"{layer}.{name}_l0"].T
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        if frame:
            kernel, bias = frame.reading(kernel, bias)
        gates = split_gates(kernel, recurrent, bias, recurrent_bias)
        if len(gates) == 4:
            return lstm(self.builder, layer, x, gates)[0]
        reset, update, candidate = gates
        return gru(self.builder, layer, x, (update, reset, candidate))[0]
