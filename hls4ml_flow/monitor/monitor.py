"""The floating-point monitor, which the hardware must match."""

from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.conditioning import Conditioning
from hls4ml_flow.monitor.machines import Machines
from hls4ml_flow.monitor.readings import (
    TOP_FEATURES,
    Debounce,
    Readings,
    Status,
    blocks,
    status_of,
    top_features,
)
from hls4ml_flow.monitor.regimes import UNKNOWN, Regimes
from hls4ml_flow.network.graph import Network
from hls4ml_flow.records import Bools, Floats, Ints, Record


class Prepared(NamedTuple):
    """The network's input for every row (zero where it cannot be scored), and what is known so far."""

    inputs: Floats
    regime: Ints
    status: Ints
    odd_baseline: Bools


class FrontEnd(Record):
    """Everything ahead of the network."""

    features: tuple[str, ...]
    regimes: Regimes
    conditioning: Conditioning
    machines: Machines | None = None

    def prepare(self, dataset: Dataset) -> Prepared:
        invalid = ~dataset.complete()
        conditions = self.regimes.values(dataset)
        regime = np.where(invalid, UNKNOWN, self.regimes.assign(conditions))
        known = regime != UNKNOWN
        with np.errstate(over="ignore"):
            values = self.conditioning.apply(
                dataset.features[known], regime[known], conditions[known]
            )
        calibrating, odd_baseline, saturated = np.zeros((3, len(dataset)), bool)
        if self.machines:
            values, calibrating[known], odd_baseline[known], saturated[known] = self.machines.track(
                values, dataset.machine_numbers()[known]
            )
        inputs = np.zeros((len(dataset), values.shape[1]))
        inputs[known] = values
        status = status_of(invalid, ~known, saturated, calibrating)
        return Prepared(inputs, regime, status, odd_baseline)


class Monitor(Record):
    front: FrontEnd
    network: Network
    threshold: Floats
    """Per regime. A score above it alarms."""
    warning: Floats
    """Per regime. A score above it warns."""
    typical_score: Floats
    """Per regime, the median healthy score: the floor of the gate's relative error."""
    typical_reconstruction_error: Floats
    debounce: Debounce = Debounce()

    def read(self, dataset: Dataset) -> Readings:
        inputs, regime, status, odd_baseline = self.front.prepare(dataset)
        score, error, top = run_network(self.network, inputs)
        status[(status == Status.OK) & np.isinf(score)] = Status.SATURATED
        for values in (score, error):
            values[status == Status.CALIBRATING] = 0
            values[status == Status.SATURATED] = np.inf
            values[regime == UNKNOWN] = np.nan
        top[status != Status.OK] = -1
        over = (score > self.threshold[regime]) | odd_baseline
        alarm = self.debounce.apply(over, status, dataset.machine_numbers())
        warning = over | (score > self.warning[regime])
        return Readings(score, error, status, regime, over, alarm, warning, odd_baseline, top)


def run_network(network: Network, inputs: Floats) -> tuple[Floats, Floats, Ints]:
    """Scores, reconstruction errors and top features. Overflow gives an infinite score, not NaN."""
    score, error = np.empty((2, len(inputs)))
    top = np.empty((len(inputs), TOP_FEATURES), np.int64)
    with np.errstate(over="ignore", invalid="ignore"):
        for block in blocks(len(inputs), max(network.sizes().values())):
            tensors = network.run(inputs[block])
            score[block], error[block] = network.scores(tensors)
            top[block] = top_features(tensors[network.contributions])
    score[np.isnan(score)] = np.inf
    error[np.isnan(error)] = np.inf
    return score, error, top
