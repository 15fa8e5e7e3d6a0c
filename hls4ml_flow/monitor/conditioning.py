"""Removing what the operating condition explains, ahead of the network."""

import numpy as np

from hls4ml_flow.records import Floats, Ints, Record


class Conditioning(Record):
    """`(x - mean[regime] - conditions @ slope[regime]) / scale[regime]`.

    The arrays may be wider than the features. The extra inputs see `x = 0`, which makes them any
    per-regime linear function of the conditions: the context of a conditional autoencoder.
    """

    mean: Floats
    """Shape (regimes, inputs)."""
    scale: Floats
    """Shape (regimes, inputs), positive."""
    slope: Floats | None = None
    """Shape (regimes, condition columns, inputs)."""

    def expected(self, regime: Ints, conditions: Floats) -> Floats:
        expected = self.mean[regime]
        if self.slope is not None:
            for column in range(conditions.shape[1]):
                expected += conditions[:, column, None] * self.slope[regime, column]
        return expected

    def apply(self, features: Floats, regime: Ints, conditions: Floats) -> Floats:
        padded = np.pad(features, ((0, 0), (0, self.mean.shape[1] - features.shape[1])))
        return (padded - self.expected(regime, conditions)) / self.scale[regime]
