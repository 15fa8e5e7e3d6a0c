"""Fitting what each operating condition explains of the features."""

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.conditioning import Conditioning
from hls4ml_flow.monitor.regimes import Regimes
from hls4ml_flow.records import Bools, Floats, Ints
from hls4ml_flow.training.options import ConditioningKind
from hls4ml_flow.training.statistics import constant_scale, correlation_time, group_means

_SCALE_PRIOR_ROWS = 30
"""A regime's own spread and the pooled one weigh the same at this many independent rows."""
_SLOPE_PRIOR_ROWS = 20
_MOST_TURNS = 20
_LEAST_EXPLAINED = 0.05
"""A slope costs multipliers, so its column must explain this share of some feature's variance."""


def fit_conditioning(
    rows: Dataset, regimes: Regimes, kind: ConditioningKind
) -> tuple[Conditioning, Bools]:
    """The conditioning for healthy `rows`, and which features are constant once it is applied."""
    conditions = regimes.values(rows)
    count = len(regimes.names)
    if kind == "global":
        mean, spread = rows.features.mean(axis=0), rows.features.std(axis=0)
        scale, constant = _usable_scale(np.tile(spread, (count, 1)), rows.features)
        return Conditioning(mean=np.tile(mean, (count, 1)), scale=scale), constant

    regime, machine = regimes.assign(conditions), rows.machine_numbers()
    # A feature that stands in for a condition would explain itself away.
    measured = [kind == "regression" and c.name in rows.conditions for c in regimes.columns]
    offsets = np.zeros_like(rows.features)
    # Machines visit the regimes unevenly, so their offsets and the regimes' means take turns.
    for _ in range(1 if rows.units is None else _MOST_TURNS):
        fitted = _fit_expected(rows.features - offsets, regime, count, conditions, measured)
        residual = rows.features - fitted.expected(regime, conditions)
        previous, offsets = offsets, group_means(residual, machine, machine.max() + 1)[machine]
        if (np.abs(offsets - previous) <= 0.01 * residual.std(axis=0)).all():
            break
    spread = _shrunk_spread(residual - offsets, regime, count)
    scale, constant = _usable_scale(spread, rows.features)
    return fitted.replace(scale=scale), constant


def with_context(conditioning: Conditioning, regimes: Regimes, rows: Dataset) -> Conditioning:
    """Add inputs that tell a network the regime (one-hot) and the measurements within it."""
    conditions = regimes.values(rows)
    count, columns = regimes.low.shape
    regime = regimes.assign(conditions)
    within = (conditions - group_means(conditions, regime, count)[regime]).std(axis=0)
    spread = conditions.std(axis=0)
    varying = np.flatnonzero((within > 0.02 * spread) & (np.ptp(conditions, axis=0) > 0))
    centres = np.tile(conditions.mean(axis=0)[varying], (count, 1))
    mean = np.hstack([conditioning.mean, -np.eye(count), centres])
    scale = np.hstack(
        [conditioning.scale, np.ones((count, count)), np.tile(spread[varying], (count, 1))]
    )
    slope = np.zeros((count, columns, mean.shape[1]))
    features = conditioning.mean.shape[1]
    slope[:, varying, features + count + np.arange(len(varying))] = -1
    if conditioning.slope is not None:
        slope[:, :, :features] = conditioning.slope
    return Conditioning(mean=mean, scale=scale, slope=slope if slope.any() else None)


def _fit_expected(
    features: Floats, regime: Ints, count: int, conditions: Floats, measured: list[bool]
) -> Conditioning:
    mean, centre = group_means(features, regime, count), group_means(conditions, regime, count)
    residual, position = features - mean[regime], conditions - centre[regime]
    varying = position.std(axis=0) > 1e-9 * np.abs(conditions).max(axis=0)
    slope = np.zeros((count, conditions.shape[1], features.shape[1]))
    columns = np.flatnonzero(varying & np.array(measured, bool))
    noisy = np.flatnonzero(residual.std(axis=0) > 1e-9 * np.abs(features).max(axis=0))
    if len(columns) and len(noisy):
        columns = columns[_explains(position[:, columns], residual[:, noisy], regime, count)]
    if len(columns) and len(noisy):
        slope[:, columns] = _shrunk_slopes(position[:, columns], residual, regime, count)
        residual = residual - np.einsum("rc,rcf->rf", position, slope[regime])

    # Each mean moves toward the pooled one as far as chance explains the difference.
    rows = np.bincount(regime, minlength=count)[:, None]
    pooled = features.mean(axis=0)
    between = np.mean((mean[rows[:, 0] > 0] - pooled) ** 2, axis=0)
    total = rows * between + residual.var(axis=0)
    weight = np.divide(rows * between, total, out=np.zeros_like(total), where=total > 0)
    mean = pooled + weight * (mean - pooled) - np.einsum("rc,rcf->rf", centre, slope)
    return Conditioning(mean=mean, scale=np.ones_like(mean), slope=slope if slope.any() else None)


def _explains(position: Floats, residual: Floats, regime: Ints, count: int) -> Bools:
    """Per column, whether straight lines within the regimes explain more than chance would."""
    shares = np.bincount(regime, minlength=count)[:, None] / len(regime)
    variances = group_means(position**2, regime, count)
    best = []
    for column, variance in zip(position.T, variances.T, strict=True):
        covariance = group_means(column[:, None] * residual, regime, count)
        explained = shares * covariance**2 / (variance[:, None] + 1e-9 * variance.max())
        best.append(np.max(explained.sum(axis=0) / residual.var(axis=0)))
    return np.array(best) > _LEAST_EXPLAINED + (count + 10) / len(regime)


def _shrunk_slopes(position: Floats, residual: Floats, regime: Ints, count: int) -> Floats:
    """Ridge regression in each regime, toward the slope over all of them."""
    spread = position.std(axis=0)
    position = position / spread
    identity = np.eye(position.shape[1])
    pooled = np.linalg.solve(position.T @ position + identity, position.T @ residual)
    slopes = []
    for index in range(count):
        x, y = position[regime == index], residual[regime == index]
        ridge = x.T @ x + _SLOPE_PRIOR_ROWS * identity
        slopes.append(pooled + np.linalg.solve(ridge, x.T @ (y - x @ pooled)))
    return np.asarray(np.array(slopes) / spread[:, None])


def _shrunk_spread(residual: Floats, regime: Ints, count: int) -> Floats:
    rows = np.bincount(regime, minlength=count)[:, None]
    independent = rows / correlation_time(residual)
    weight = independent / (independent + _SCALE_PRIOR_ROWS)
    own, pooled = np.sqrt(group_means(residual**2, regime, count)), residual.std(axis=0)
    # The last factor allows for the error in a mean of few rows.
    return np.asarray((weight * own + (1 - weight) * pooled) * np.sqrt(1 + 1 / np.maximum(rows, 1)))


def _usable_scale(spread: Floats, features: Floats) -> tuple[Floats, Bools]:
    size = np.abs(features).max(axis=0)
    constant = spread.max(axis=0) <= 1e-9 * size
    return np.where(constant, constant_scale(size), spread), constant
