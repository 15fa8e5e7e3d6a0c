"""The element-wise functions that a network may use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from hls4ml_flow.records import Floats


@dataclass(frozen=True)
class Function:
    evaluate: Callable[..., Floats]
    """Takes the values, then the node's parameters."""
    flat_beyond: float | None = None
    """A power of two past which the function is constant, so that clipping there is harmless."""


LATENT_LOG_VARIANCE = (-6.0, 6.0)
DECODER_LOG_VARIANCE = (-5.5, 0.5)
"""Inputs have unit variance. A higher bound would let a decoder excuse a fault as noise."""


def bounded(x: Any, bounds: tuple[float, float], tanh: Callable[[Any], Any] = np.tanh) -> Any:
    """How a log-variance head is read, in training and here. It keeps the tables below finite."""
    low, high = bounds
    reach = (high - low) / 2
    return low + reach + reach * tanh(x / reach)


def _kl_root(x: Floats, gain: float) -> Floats:
    """Its square is the variance's part of the KL divergence. The sign keeps it smooth at zero."""
    v = bounded(x, LATENT_LOG_VARIANCE)
    return gain * np.sign(v) * np.sqrt(np.maximum(np.expm1(v) - v, 0) / 2)


def _nll_weight(x: Floats) -> Floats:
    """The square of this times the residual is the error's part of the Gaussian NLL."""
    return np.exp(-bounded(x, DECODER_LOG_VARIANCE) / 2) / np.sqrt(2)


def _nll_root(x: Floats) -> Floats:
    """Its square is the variance's part of the Gaussian NLL, plus a constant."""
    return np.sqrt((bounded(x, DECODER_LOG_VARIANCE) - DECODER_LOG_VARIANCE[0] + 1) / 2)


FUNCTIONS = {
    "relu": Function(lambda x: np.maximum(x, 0.0)),
    "leaky_relu": Function(lambda x, slope: np.where(x > 0, x, slope * x)),
    "sigmoid": Function(expit, flat_beyond=16),
    "tanh": Function(np.tanh, flat_beyond=8),
    "kl_root": Function(_kl_root, flat_beyond=64),
    "nll_weight": Function(_nll_weight, flat_beyond=32),
    "nll_root": Function(_nll_root, flat_beyond=32),
}
