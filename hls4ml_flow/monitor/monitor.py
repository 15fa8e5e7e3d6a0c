"""The floating-point monitor, which the hardware must match."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    """The network's input for each row (zero if it cannot be scored), and its status so far."""

    inputs: NDArray[Any]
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
        if self.machines:
            tracked = self.machines.track(values, dataset.machine_numbers()[known])
            return prepared_from(invalid, regime, *tracked)
        never = np.zeros(len(values), bool)
        return prepared_from(invalid, regime, values, never, never, never)


def prepared_from(
    invalid: Bools,
    regime: Ints,
    values: NDArray[Any],
    calibrating: Bools,
    odd_baseline: Bools,
    saturated: Bools,
) -> Prepared:
    """Spread what was computed for the rows in a known regime back over all rows."""
    known = regime != UNKNOWN

    def spread(column: NDArray[Any]) -> NDArray[Any]:
        full = np.zeros((len(known), *column.shape[1:]), column.dtype)
        full[known] = column
        return full

    status = status_of(invalid, ~known, spread(saturated), spread(calibrating))
    return Prepared(spread(values), regime, status, spread(odd_baseline))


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
        prepared = self.front.prepare(dataset)
        scored = run_network(self.network, prepared.inputs)
        machine = dataset.machine_numbers() * bool(self.front.machines)
        return judge(prepared, scored, machine, self.threshold, self.warning, self.debounce)


def judge(
    prepared: Prepared,
    scored: tuple[Floats, Floats, Ints],
    machine: Ints,
    threshold: Floats,
    warning_level: Floats,
    debounce: Debounce,
    full_scale: float = np.inf,
) -> Readings:
    """Turn scores into alarms. A score at `full_scale` is saturated, and the other way round."""
    _, regime, status, odd_baseline = prepared
    score, error, top = scored
    status[(status == Status.OK) & (score >= full_scale)] = Status.SATURATED
    for values in (score, error):
        values[status == Status.CALIBRATING] = 0
        values[status == Status.SATURATED] = full_scale
        values[regime == UNKNOWN] = np.nan
    top[status != Status.OK] = -1
    over = (score > threshold[regime]) | (status == Status.SATURATED) | odd_baseline
    alarm = debounce.apply(over, status, machine)
    warning = over | (score > warning_level[regime])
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
