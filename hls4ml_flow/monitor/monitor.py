"""The floating-point monitor, which the hardware must match."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.conditioning import Conditioning
from hls4ml_flow.monitor.machines import Carried, Machines, Tracked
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
from hls4ml_flow.monitor.windows import Windows, sliding
from hls4ml_flow.network.graph import Network
from hls4ml_flow.records import Bools, Floats, Ints, Record

Inputs = NDArray[Any] | Windows


class Prepared(NamedTuple):
    """The network's input for each row (zero if it cannot be scored), and its status so far."""

    inputs: Inputs
    regime: Ints
    status: Ints
    odd_baseline: Bools


class FrontEnd(Record):
    """Everything ahead of the network."""

    features: tuple[str, ...]
    regimes: Regimes
    conditioning: Conditioning
    machines: Machines | None = None
    window: int = 1
    """The network takes this many of a machine's latest rows, oldest first, one after another."""

    def prepare(self, dataset: Dataset, carried: Carried = None) -> Prepared:
        invalid = ~dataset.complete()
        conditions = self.regimes.values(dataset)
        regime = np.where(invalid, UNKNOWN, self.regimes.assign(conditions))
        known = regime != UNKNOWN
        with np.errstate(over="ignore"):
            values = self.conditioning.apply(
                dataset.features[known], regime[known], conditions[known]
            )
        machine = self.machine_numbers(dataset)
        if self.machines:
            tracked = self.machines.track(values, machine[known], carried)
        else:
            tracked = Tracked(values, *np.zeros((3, len(values)), bool))
        tracked.saturated[dataset.clipped()[known]] = True
        return prepared_from(
            invalid, regime, machine, tracked, self.window, bool(self.machines), carried
        )

    @property
    def has_state(self) -> bool:
        return self.machines is not None or self.window > 1

    @property
    def calibrating_rows(self) -> int:
        """Those that a new machine gives before its first score."""
        return (self.machines.baseline_rows if self.machines else 0) + self.window - 1

    def machine_numbers(self, dataset: Dataset) -> Ints:
        """Without state for each machine, the hardware cannot tell them apart."""
        return dataset.machine_numbers(apart=self.has_state)

    def contribution_names(self) -> list[str]:
        """A feature's name, with how many rows back it lies if that is not the newest."""
        lags = [f"[{row}]" if row else "" for row in range(1 - self.window, 1)]
        return [name + lag for lag in lags for name in self.features]


def prepared_from(
    invalid: Bools,
    regime: Ints,
    machine: Ints,
    tracked: Tracked,
    window: int,
    skips_glitches: bool,
    carried: Carried = None,
) -> Prepared:
    """Spread what was computed for the rows in a known regime over all rows, and window them."""
    known = regime != UNKNOWN

    def spread(column: NDArray[Any]) -> NDArray[Any]:
        if len(column) == len(known):
            return column
        full = np.zeros((len(known), *column.shape[1:]), column.dtype)
        full[known] = column
        return full

    values, calibrating, odd_baseline, saturated = map(spread, tracked)
    inputs: Inputs = values
    if window > 1:
        enters = known & ~calibrating & ~(saturated & skips_glitches)
        inputs, is_full = sliding(values, enters, machine, window, carried)
        calibrating = ~is_full
    return Prepared(
        inputs, regime, status_of(invalid, ~known, saturated, calibrating), odd_baseline
    )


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

    def read(self, dataset: Dataset, carried: Carried = None) -> Readings:
        prepared = self.front.prepare(dataset, carried)
        scored = run_network(self.network, prepared.inputs)
        machine = self.front.machine_numbers(dataset)
        return judge(
            prepared, scored, machine, self.threshold, self.warning, self.debounce, carried=carried
        )


def judge(
    prepared: Prepared,
    scored: tuple[Floats, Floats, Ints],
    machine: Ints,
    threshold: Floats,
    warning_level: Floats,
    debounce: Debounce,
    full_scale: float = np.inf,
    carried: Carried = None,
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
    alarm = debounce.apply(over, status, machine, carried) | odd_baseline
    warning = over | (score > warning_level[regime])
    return Readings(score, error, status, regime, over, alarm, warning, odd_baseline, top)


def run_network(network: Network, inputs: Inputs) -> tuple[Floats, Floats, Ints]:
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
