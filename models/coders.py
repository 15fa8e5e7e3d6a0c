"""The two halves of an autoencoder, in dense, convolutional and recurrent forms.

Each takes and gives flat vectors, in which a window's rows follow one another.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import torch
from hls4ml_flow.models.shapes import KERNEL, STRIDE, Layout, output_padding
from torch import Tensor, nn

from hls4ml_flow.network.functions import bounded

Bounds = tuple[float, float] | None

_CELLS = {"lstm": nn.LSTM, "gru": nn.GRU}


class Coder(nn.Module):
    """Hidden layers, then a linear head for the mean and perhaps one for the log-variance."""

    def __init__(
        self, hidden: Iterable[nn.Module], head: Callable[[], nn.Module], bounds: Bounds
    ) -> None:
        super().__init__()
        self.bounds = bounds
        self.hidden = nn.ModuleList(hidden)
        self.mean = head()
        self.log_variance = head() if bounds else None

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log-variance, which is zero without a head of its own."""
        batch = values.shape[:-1]
        values = self.body(values.flatten(0, -2))
        mean = self.flat(self.mean(values)).unflatten(0, batch)
        if self.log_variance is None or self.bounds is None:
            return mean, torch.zeros_like(mean)
        log_variance = self.flat(self.log_variance(values)).unflatten(0, batch)
        return mean, bounded(log_variance, self.bounds, torch.tanh)

    def body(self, values: Tensor) -> Tensor:
        for layer in self.hidden:
            values = torch.relu(layer(values))
        return values

    def flat(self, head: Tensor) -> Tensor:
        return head.flatten(1)


class Stack(Coder):
    def __init__(self, sizes: Sequence[int], bounds: Bounds) -> None:
        hidden = (nn.Linear(*pair) for pair in pairwise(sizes[:-1]))
        super().__init__(hidden, lambda: nn.Linear(sizes[-2], sizes[-1]), bounds)


class ConvEncoder(Coder):
    """Each convolution halves the window."""

    def __init__(self, layout: Layout, hidden: Sequence[int], latent: int, bounds: Bounds) -> None:
        pairs = pairwise([layout.row, *hidden])
        layers = (nn.Conv1d(a, b, KERNEL, STRIDE, KERNEL // 2) for a, b in pairs)
        size = hidden[-1] * layout.lengths(len(hidden))[-1]
        super().__init__(layers, lambda: nn.Linear(size, latent), bounds)
        self.window = layout.window

    def body(self, values: Tensor) -> Tensor:
        return super().body(values.unflatten(1, (self.window, -1)).mT).flatten(1)


class ConvDecoder(Coder):
    """A dense layer makes the shortest sequence, and each transposed convolution doubles it."""

    def __init__(self, layout: Layout, hidden: Sequence[int], code: int, bounds: Bounds) -> None:
        channels, lengths = [layout.features, *hidden], layout.lengths(len(hidden))

        def doubling(depth: int) -> nn.Module:
            sizes, extra = (channels[depth + 1], channels[depth]), output_padding(lengths[depth])
            return nn.ConvTranspose1d(*sizes, KERNEL, STRIDE, KERNEL // 2, extra)

        super().__init__(map(doubling, range(len(hidden) - 1, 0, -1)), lambda: doubling(0), bounds)
        self.length = lengths[-1]
        self.start = nn.Linear(code, channels[-1] * self.length)

    def body(self, values: Tensor) -> Tensor:
        return super().body(torch.relu(self.start(values)).unflatten(1, (-1, self.length)))

    def flat(self, head: Tensor) -> Tensor:
        return head.mT.flatten(1)


class Recurrent(Coder):
    def __init__(self, form: str, layout: Layout, sizes: Sequence[int], bounds: Bounds) -> None:
        hidden = (_CELLS[form](*pair, batch_first=True) for pair in pairwise(sizes[:-1]))
        super().__init__(hidden, lambda: nn.Linear(sizes[-2], sizes[-1]), bounds)
        self.layout = layout

    def outputs(self, steps: Tensor) -> Tensor:
        for layer in self.hidden:
            steps, _ = layer(steps)
        return steps


class RecurrentEncoder(Recurrent):
    """The heads read the last step."""

    def body(self, values: Tensor) -> Tensor:
        return self.outputs(values.unflatten(1, (self.layout.window, -1)))[:, -1]


class RecurrentDecoder(Recurrent):
    """Every step reads the latent and its own row's context."""

    def body(self, values: Tensor) -> Tensor:
        window, context = self.layout.window, self.layout.context
        latent = values.shape[1] - window * context
        repeated = values[:, None, :latent].expand(-1, window, -1)
        contexts = values[:, latent:].unflatten(1, (window, context))
        return self.outputs(torch.cat([repeated, contexts], dim=2))


def coders(
    form: str, layout: Layout, hidden: Sequence[int], latent: int, encoder: Bounds, decoder: Bounds
) -> tuple[Coder, Coder]:
    """The encoder and the decoder. One that is given bounds learns a log-variance within them.

    The decoder reads the latent, then each row's context.
    """
    code = latent + layout.window * layout.context
    if form == "dense":
        return (
            Stack([layout.inputs, *hidden, latent], encoder),
            Stack([code, *reversed(hidden), layout.targets], decoder),
        )
    if form == "conv":
        return (
            ConvEncoder(layout, hidden, latent, encoder),
            ConvDecoder(layout, hidden, code, decoder),
        )
    decoding = [latent + layout.context, *reversed(hidden), layout.features]
    return (
        RecurrentEncoder(form, layout, [layout.row, *hidden, latent], encoder),
        RecurrentDecoder(form, layout, decoding, decoder),
    )
