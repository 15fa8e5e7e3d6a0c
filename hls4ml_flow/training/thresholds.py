"""Warning and alarm levels from the scores of healthy rows."""

import numpy as np
from scipy.stats import norm

from hls4ml_flow.console import say
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.machines import rows_by_machine
from hls4ml_flow.monitor.monitor import FrontEnd, Monitor, run_network
from hls4ml_flow.network.graph import Network
from hls4ml_flow.records import Bools, Floats, Ints
from hls4ml_flow.training.examples import healthy_rows, usable
from hls4ml_flow.training.options import checked_warning_rate
from hls4ml_flow.training.screening import screen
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
) -> Monitor:
    """Levels that the wanted shares of the healthy rows of `dataset` exceed, in each regime.

    Without `warning_rate`, warnings are five times as frequent as false alarms. A given
    `threshold` applies to every regime, and the warning level is never above it. Gross
    outliers are left out, and reported.
    """
    rates = false_alarm_rate, checked_warning_rate(false_alarm_rate, warning_rate)
    if threshold is not None and not 0 < threshold < np.inf:
        raise FlowError(f"--threshold is {threshold}. Give a positive score.")
    screened = screen(dataset, front.regimes)
    monitor = with_levels(front, network, screened.dataset, rates)
    for note in screened.notes:
        say(note)
    if threshold is None:
        return monitor
    alarm = np.full_like(monitor.threshold, threshold)
    return monitor.replace(threshold=alarm, warning=np.minimum(monitor.warning, alarm))


def with_levels(
    front: FrontEnd,
    network: Network,
    dataset: Dataset,
    rates: tuple[float, float],
    rows: Bools | None = None,
) -> Monitor:
    """Levels for the wanted `rates` of false alarms and warnings, from a screened `dataset`.

    `rows` picks among the healthy rows, and the others only feed their machines' state.
    """
    healthy = healthy_rows(dataset)
    inputs, regime, status, _ = front.prepare(healthy)
    score, error, _ = run_network(network, inputs)
    scored = usable(front, dataset, status, rows) & np.isfinite(score)
    if not scored.any():
        raise FlowError(
            "No healthy row has a finite score, so there is nothing to set thresholds from. Check "
            "that the data is scaled as the model expects, and outlasts each machine's baseline "
            "and window."
        )
    score, error, regime = score[scored], error[scored], regime[scored]
    machine = healthy.machine_numbers()[scored]
    count = len(front.regimes.names)
    scores = HealthyScores(score, regime, machine, count)
    alarm, warning = map(scores.level, rates)
    return Monitor(
        front=front,
        network=network,
        threshold=alarm,
        warning=np.minimum(warning, alarm),
        typical_score=scores.typical(),
        typical_reconstruction_error=HealthyScores(error, regime, machine, count).typical(),
    )


class HealthyScores:
    """The logarithms of healthy scores, as a median for each of `count` regimes and a tail.

    Rows that resemble their neighbours, or the other rows of their machine, count for less. A
    regime's median moves toward the pooled one as far as chance explains the difference.
    """

    def __init__(self, score: Floats, regime: Ints, machine: Ints, count: int) -> None:
        logs = np.log(np.maximum(score, max(1e-6 * float(np.median(score)), _SMALLEST_SCORE)))
        self.regime, self.rows = regime, np.bincount(regime, minlength=count)
        seen = self.rows > 0
        self.medians = _medians(logs, regime, count)
        within = logs - self.medians[regime]
        self.independent = np.maximum(self.rows / correlation_time(within), 1)

        machines = np.unique(machine)
        machine_medians = _medians(logs, machine, machines[-1] + 1)[machines]
        between_machines = np.var(machine_medians, ddof=min(1, len(machines) - 1))
        visitors = np.bincount(np.unique(np.c_[regime, machine], axis=0)[:, 0], minlength=count)
        noise = np.pi / 2 * np.var(within) / self.independent
        noise += between_machines / np.maximum(visitors, 1)

        pooled = np.median(logs)
        between = max(np.mean((self.medians - pooled)[seen] ** 2 - noise[seen]), 0)
        weight = seen * between / (between + noise + 1e-12)
        self.centre = pooled + weight * (self.medians - pooled)
        self.centre_error = np.sqrt((1 - weight) * between)
        self.excess = logs - self.centre[regime]

        machine_share = min(1, between_machines / (np.var(logs) + 1e-12))
        self.evidence = 1 / (machine_share / len(machines) + 1 / self.independent[seen].sum())
        """How many independent rows all the scores are worth."""

    def level(self, rate: float) -> Floats:
        """Per regime, the score that a share `rate` of rows exceeds, raised by its standard error.

        A median needs few rows and a tail needs many, so the tail is pooled over the regimes until
        a regime has enough rows of its own.
        """
        tail = np.full(len(self.rows), _upper(self.excess, rate))
        for index in np.flatnonzero(self.rows):
            above = min(self.independent[index], self.evidence) * rate
            own = _upper(self.excess[self.regime == index], rate)
            tail[index] += above / (above + _TAIL_ROWS) * (own - tail[index])
        spread = _upper(self.excess, _ONE_DEVIATION) - np.median(self.excess)
        tail_error = spread * np.sqrt(rate * (1 - rate) / self.evidence) / norm.pdf(norm.isf(rate))
        margin = np.minimum(np.hypot(self.centre_error, tail_error), _LARGEST_MARGIN * spread)
        # The last term keeps rows that all score the same below their level.
        return np.asarray(np.exp(self.centre + tail + margin + 1e-9))

    def typical(self) -> Floats:
        """Per regime, the median score."""
        return np.exp(np.where(self.rows >= _ROWS_FOR_A_MEDIAN, self.medians, self.centre))


def _medians(values: Floats, group: Ints, count: int) -> Floats:
    medians = np.zeros(count)
    for rows in rows_by_machine(group):
        medians[group[rows[0]]] = np.median(values[rows])
    return medians


def _upper(values: Floats, rate: float) -> float:
    """Weibull's plotting position makes `rate` the expected share of new rows above the result."""
    return float(np.quantile(values, 1 - rate, method="weibull"))
