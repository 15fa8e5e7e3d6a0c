"""The element-wise functions that a network may use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from hls4ml_flow.records import Floats


@dataclass(frozen=True)
class Function:
    evaluate: Callable[..., Floats]
    """Takes the values, then the node's parameters."""
    flat_beyond: float | None = None
    """A power of two past which the function is constant, so that clipping there is harmless."""


FUNCTIONS = {
    "relu": Function(lambda x: np.maximum(x, 0.0)),
    "leaky_relu": Function(lambda x, slope: np.where(x > 0, x, slope * x)),
    "sigmoid": Function(expit, flat_beyond=16),
    "tanh": Function(np.tanh, flat_beyond=8),
}
