"""Warning and alarm levels from the scores of healthy rows."""

import numpy as np
from scipy.stats import norm

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import FrontEnd, Monitor, run_network
from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.network.graph import Network
from hls4ml_flow.records import Bools, Floats, Ints
from hls4ml_flow.training.regimes import healthy_rows
from hls4ml_flow.training.statistics import correlation_time

_TAIL_ROWS = 5
"""A regime's own quantile and the pooled one weigh the same when this many rows lie above it."""
_ONE_DEVIATION = float(norm.sf(1))
_LARGEST_MARGIN = 2.0
"""In standard deviations of the score's logarithm."""
_ROWS_FOR_A_MEDIAN = 10
_SMALLEST_SCORE = 1e-30


def calibrate(
    front: FrontEnd,
    network: Network,
    dataset: Dataset,
    *,
    false_alarm_rate: float = 0.01,
    warning_rate: float | None = None,
    threshold: float | None = None,
    rows: Bools | None = None,
) -> Monitor:
    """Levels that the wanted shares of the healthy rows of `dataset` exceed, in each regime.

    Without `warning_rate`, warnings are five times as frequent as false alarms. A given
    `threshold` applies to every regime, and the warning level is never above it. `rows` picks
    among the healthy rows, and the others only feed their machines' state.
    """
    warning_rate = checked_warning_rate(false_alarm_rate, warning_rate)
    if threshold is not None and not 0 < threshold < np.inf:
        raise FlowError(f"--threshold is {threshold}. Give a positive score.")
    inputs, regime, status, _ = front.prepare(healthy_rows(dataset))
    score, error, _ = run_network(network, inputs)
    scored = (status == Status.OK) & np.isfinite(score) & (True if rows is None else rows)
    if not scored.any():
        raise FlowError(
            "No healthy row has a finite score, so there is nothing to set thresholds from. Check "
            "that the data is scaled as the model expects, and outlasts each machine's baseline."
        )
    score, error, regime = score[scored], error[scored], regime[scored]
    count = len(front.regimes.names)
    alarm = level(score, regime, count, false_alarm_rate)
    if threshold is not None:
        alarm = np.full(count, threshold)
    return Monitor(
        front=front,
        network=network,
        threshold=alarm,
        warning=np.minimum(level(score, regime, count, warning_rate), alarm),
        typical_score=typical(score, regime, count),
        typical_reconstruction_error=typical(error, regime, count),
    )


def checked_warning_rate(false_alarm_rate: float, warning_rate: float | None) -> float:
    if not 0 < false_alarm_rate <= 0.5:
        raise FlowError(
            f"--false-alarm-rate is {false_alarm_rate}. Give a share above 0 and up to 0.5, such "
            "as 0.01 for 1%."
        )
    if warning_rate is None:
        return min(5 * false_alarm_rate, 0.5)
    if not false_alarm_rate <= warning_rate < 1:
        raise FlowError(
            f"--warning-rate is {warning_rate}. Give a share from the false-alarm rate "
            f"({false_alarm_rate}) up to 1."
        )
    return warning_rate


def level(score: Floats, regime: Ints, count: int, rate: float) -> Floats:
    """Per regime, the score that a share `rate` of healthy rows exceeds.

    A median needs few rows and a tail needs many, so the distance between them is pooled over the
    regimes until a regime has enough rows of its own. Rows that resemble their neighbours count for
    less, and the level is raised by its own standard error.
    """
    logs = _logs(score)
    centre, centre_error, independent = _centres(logs, regime, count)
    excess = logs - centre[regime]
    tail = np.full(count, _upper(excess, rate))
    for index in np.unique(regime):
        weight = independent[index] * rate / (independent[index] * rate + _TAIL_ROWS)
        tail[index] += weight * (_upper(excess[regime == index], rate) - tail[index])
    spread = _upper(excess, _ONE_DEVIATION) - np.median(excess)
    tail_error = spread * np.sqrt(rate * (1 - rate) / independent.sum()) / norm.pdf(norm.isf(rate))
    # The last term keeps rows that all score the same below their level.
    margin = np.minimum(np.hypot(centre_error, tail_error), _LARGEST_MARGIN * spread) + 1e-9
    return np.exp(centre + tail + margin)


def typical(score: Floats, regime: Ints, count: int) -> Floats:
    """Per regime, the median score."""
    logs = _logs(score)
    centre, _, _ = _centres(logs, regime, count)
    for index in np.flatnonzero(np.bincount(regime) >= _ROWS_FOR_A_MEDIAN):
        centre[index] = np.median(logs[regime == index])
    return np.exp(centre)


def _logs(score: Floats) -> Floats:
    return np.log(np.maximum(score, max(1e-6 * float(np.median(score)), _SMALLEST_SCORE)))


def _upper(values: Floats, rate: float) -> float:
    """Weibull's plotting position makes `rate` the expected share of new rows above the result."""
    return float(np.quantile(values, 1 - rate, method="weibull"))


def _centres(logs: Floats, regime: Ints, count: int) -> tuple[Floats, Floats, Floats]:
    """Each regime's median, its standard error, and how many independent rows it rests on.

    A median moves toward the pooled one as far as chance explains the difference.
    """
    rows = np.bincount(regime, minlength=count)
    seen = rows > 0
    medians = np.array([np.median(logs[regime == i]) if seen[i] else 0 for i in range(count)])
    excess = logs - medians[regime]
    independent = np.maximum(rows / correlation_time(excess), seen)
    pooled = np.median(logs)
    noise = np.pi / 2 * np.var(excess) / np.maximum(independent, 1)
    between = max(np.mean((medians - pooled)[seen] ** 2 - noise[seen]), 0)
    weight = seen * between / (between + noise + 1e-12)
    return pooled + weight * (medians - pooled), np.sqrt((1 - weight) * between), independent
