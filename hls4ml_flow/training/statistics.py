"""Estimates that several fitting steps share."""

import numpy as np
from scipy.signal import fftconvolve
from scipy.sparse import coo_array

from hls4ml_flow.records import Floats, Ints

_MOST_ROWS = 20_000
_CONSTANT_SCALE = 1e-3


def constant_scale(value: Floats) -> Floats:
    """The scale of a feature that never varied."""
    return _CONSTANT_SCALE * np.where(value == 0, 1, np.abs(value))


def middle(values: Floats) -> Floats:
    """Each column's lower median, which even of two values is not halfway to a stray."""
    return np.asarray(np.quantile(values, 0.5, axis=0, method="lower"))


def group_means(values: Floats, group: Ints, count: int) -> Floats:
    """Shape (count, columns). Zero for a group with no rows."""
    shares = 1 / np.bincount(group)[group]
    return np.asarray(
        coo_array((shares, (group, np.arange(len(group)))), (count, len(group))) @ values
    )


def correlation_time(series: Floats) -> float:
    """How many consecutive rows are worth one independent row, for the median column.

    This sums the autocorrelation up to the first lag at which it is negative.
    """
    series = series[:_MOST_ROWS].reshape(min(len(series), _MOST_ROWS), -1)
    series = (series - series.mean(axis=0))[:, np.ptp(series, axis=0) > 0]
    if not series.size:
        return 1.0
    covariance = fftconvolve(series, series[::-1], axes=0)[len(series) - 1 :]
    positive = np.logical_and.accumulate(covariance > 0, axis=0)
    return float(np.median(2 * (covariance * positive).sum(axis=0) / covariance[0] - 1))
