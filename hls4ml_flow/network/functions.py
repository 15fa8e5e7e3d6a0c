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


LOG_VARIANCE_BOUND = 6.0
"""A trained log-variance is `bound * tanh(x / bound)`, which keeps the tables below finite."""


def _log_variance(x: Floats) -> Floats:
    return LOG_VARIANCE_BOUND * np.tanh(x / LOG_VARIANCE_BOUND)


def _kl_root(x: Floats, gain: float) -> Floats:
    """Its square is the variance's part of the KL divergence. The sign keeps it smooth at zero."""
    v = _log_variance(x)
    return gain * np.sign(v) * np.sqrt(np.maximum(np.expm1(v) - v, 0) / 2)


def _nll_weight(x: Floats) -> Floats:
    """The square of this times the residual is the error's part of the Gaussian NLL."""
    return np.exp(-_log_variance(x) / 2) / np.sqrt(2)


def _nll_root(x: Floats) -> Floats:
    """Its square is the variance's part of the Gaussian NLL, plus a constant."""
    return np.sqrt((_log_variance(x) + LOG_VARIANCE_BOUND + 1) / 2)


FUNCTIONS = {
    "relu": Function(lambda x: np.maximum(x, 0.0)),
    "leaky_relu": Function(lambda x, slope: np.where(x > 0, x, slope * x)),
    "sigmoid": Function(expit, flat_beyond=16),
    "tanh": Function(np.tanh, flat_beyond=8),
    "kl_root": Function(_kl_root, flat_beyond=64),
    "nll_weight": Function(_nll_weight, flat_beyond=64),
    "nll_root": Function(_nll_root, flat_beyond=64),
}
