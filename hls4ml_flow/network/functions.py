"""The element-wise functions that a network may use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erf, expit, ndtr

from hls4ml_flow.records import Floats


@dataclass(frozen=True)
class Function:
    evaluate: Callable[..., Floats]
    """Takes the values, then the node's parameters."""
    flat_beyond: float | None = None
    """A power of two past which the function is constant, so that clipping there is harmless."""


SELU_ALPHA, SELU_GAIN = 1.6732632423543772, 1.0507009873554805
LATENT_LOG_VARIANCE = (-6.0, 6.0)
DECODER_LOG_VARIANCE = (-5.5, 0.5)
"""Inputs have unit variance. A higher bound would let a decoder excuse a fault as noise."""


def bounded(x: Any, bounds: tuple[float, float], tanh: Callable[[Any], Any] = np.tanh) -> Any:
    """How a log-variance head is read, in training and here. It keeps the tables below finite."""
    low, high = bounds
    reach = (high - low) / 2
    return low + reach + reach * tanh(x / reach)


def _kl_root(x: Floats, gain: float) -> Floats:
    return gain * _divergence_root(bounded(x, LATENT_LOG_VARIANCE))


def _divergence_root(log_variance: Floats) -> Floats:
    """Its square is the variance's part of the KL divergence. The sign keeps it smooth at zero."""
    return np.sign(log_variance) * np.sqrt(np.maximum(np.expm1(log_variance) - log_variance, 0) / 2)


def _softplus(x: Floats) -> Floats:
    return np.logaddexp(x, 0.0)


def _elu(x: Floats, alpha: float = 1.0) -> Floats:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0.0)))


def _gelu_tanh(x: Floats) -> Floats:
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


def _hard_sigmoid(x: Floats, slope: float = 1 / 6, middle: float = 0.5) -> Floats:
    return np.clip(slope * x + middle, 0.0, 1.0)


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
    "elu": Function(_elu),
    "selu": Function(lambda x: SELU_GAIN * _elu(x, SELU_ALPHA)),
    "gelu": Function(lambda x: x * ndtr(x)),
    "gelu_tanh": Function(_gelu_tanh),
    "silu": Function(lambda x: x * expit(x)),
    "mish": Function(lambda x: x * np.tanh(_softplus(x))),
    "softplus": Function(_softplus),
    "softsign": Function(lambda x: x / (1 + np.abs(x))),
    "hard_sigmoid": Function(_hard_sigmoid),
    "hard_silu": Function(lambda x: x * _hard_sigmoid(x)),
    "clip": Function(lambda x, low, high: np.clip(x, low, high)),
    "exp": Function(np.exp),
    "sqrt": Function(lambda x: np.sqrt(np.maximum(x, 0.0))),
    "erf": Function(erf, flat_beyond=4),
    "deviation_root": Function(lambda x, gain: gain * _divergence_root(np.log(x * x + 1e-300))),
    "divergence_root": Function(lambda x, gain: gain * _divergence_root(x)),
    "kl_root": Function(_kl_root, flat_beyond=64),
    "nll_weight": Function(_nll_weight, flat_beyond=32),
    "nll_root": Function(_nll_root, flat_beyond=32),
}
