"""The sizes of an autoencoder's inputs and layers, for code that runs without PyTorch too."""

from dataclasses import dataclass

import numpy as np

from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.records import Bools, Floats

KERNEL, STRIDE = 5, 2
"""Of every convolution."""


@dataclass(frozen=True)
class Layout:
    """A network's input: `window` rows, each of `features` values and then `context` ones."""

    window: int
    features: int
    context: int

    @classmethod
    def of(cls, front: FrontEnd) -> "Layout":
        features = len(front.features)
        return cls(front.window, features, front.conditioning.mean.shape[1] - features)

    @property
    def row(self) -> int:
        return self.features + self.context

    @property
    def inputs(self) -> int:
        return self.window * self.row

    @property
    def targets(self) -> int:
        """How many values are reconstructed."""
        return self.window * self.features

    @property
    def is_target(self) -> Bools:
        return np.tile(np.arange(self.row) < self.features, self.window)

    def shifts(self, offsets: Floats) -> Floats:
        """Inputs that hold the features' `offsets` in every row, and no context."""
        return np.tile(np.pad(offsets, ((0, 0), (0, self.context))), self.window)

    def lengths(self, convolutions: int) -> list[int]:
        """The window's length, and what each convolution leaves of it."""
        return [-(-self.window // STRIDE**depth) for depth in range(convolutions + 1)]


def output_padding(length: int) -> int:
    """What a transposed convolution must add to restore a sequence of this length."""
    return (length - 1) % STRIDE
