"""The gate's synthetic faults as raw rows, so that they pass through all of the hardware."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.machines import GLITCH, Machines
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.monitor.regimes import Regimes
from hls4ml_flow.quantize.faults import FaultMaker, affordable, healthy_inputs
from hls4ml_flow.records import Floats, Ints

_VERIFY_STREAM = 1
"""The search draws from stream 0, so no seed gives it these faults."""
_FAULTS = 6000
_FEWEST, _MOST = 400, 1500
_MOST_BASES = 2000
_RUNS = 10
_REGIMES_WITH_ODD_BASELINES = 2


def fault_rows(monitor: Monitor, dataset: Dataset, exact: Readings, seed: int) -> Dataset:
    """Faults in every regime, from half the threshold to far beyond it, and single pushes."""
    front, regimes = monitor.front, monitor.front.regimes
    inputs, features = front.prepare(dataset).inputs, len(front.features)
    wanted = int(np.clip(_FAULTS // len(regimes.names), _FEWEST, _MOST))
    count = affordable(monitor.network, wanted, _FEWEST)
    raw, conditions, units = [], [], []
    for regime in range(len(regimes.names)):
        rng = np.random.default_rng([_VERIFY_STREAM, seed, regime])
        rows = scored_rows(exact, regime, _MOST_BASES)
        healthy = healthy_inputs(monitor, regime, inputs[rows], exact.score[rows])
        faults = FaultMaker(monitor, regime, healthy, rng).recording(count)
        machines = [faults]
        if front.machines:
            machines = [_leading_to(faults, front.machines)]
            if regime < _REGIMES_WITH_ODD_BASELINES:
                machines += _around_baseline_limit(front.machines, rng)
        faults = np.vstack(machines)
        places = _places_in(regimes, regime, rng)
        if len(places):
            places = places[rng.integers(len(places), size=len(faults))]
            expected = front.conditioning.expected(np.full(len(faults), regime), places)
            raw.append(
                expected[:, :features] + faults * front.conditioning.scale[regime, :features]
            )
            conditions.append(places)
            units += [f"{regime} {number}" for number, rows in enumerate(machines) for _ in rows]
    return Dataset(
        front.features,
        np.vstack(raw),
        _condition_columns(regimes, np.vstack(conditions)),
        np.array(units),
        np.ones(len(units), bool),
    )


def scored_rows(exact: Readings, regime: int, most: int) -> Ints:
    """A regime's `ok` rows, or runs of consecutive ones from all along them."""
    rows = np.flatnonzero((exact.regime == regime) & (exact.status == Status.OK))
    return np.concatenate([run[: most // _RUNS] for run in np.array_split(rows, _RUNS)])


def _leading_to(smoothed: Floats, machines: Machines) -> Floats:
    """Conditioned rows that teach a new machine a zero baseline, then reach each smoothed value."""
    state = np.zeros(smoothed.shape[1])
    rows = [state] * machines.baseline_rows
    alpha, largest = 2.0**-machines.smoothing_shift, 0.95 * GLITCH
    for target in smoothed:
        if np.abs(target).max() > largest / 2:
            rows.append(target * 2 / alpha)  # Out of reach: a glitch, which leaves the state alone.
            continue
        while True:
            needed = state + (target - state) / alpha
            rows.append(np.clip(needed, -largest, largest))
            state = state + alpha * (rows[-1] - state)
            if np.abs(needed).max() <= largest:
                break
    return np.array(rows)


def _around_baseline_limit(machines: Machines, rng: np.random.Generator) -> list[Floats]:
    """Steady machines whose baselines lie just inside and just outside the limit, both ways."""
    limit = machines.baseline_limit
    rows = np.zeros((4, machines.baseline_rows + 2, len(limit)))
    for machine, share in zip(rows, (0.98, 1.02, -0.98, -1.02), strict=True):
        feature = rng.integers(len(limit))
        machine[:, feature] = share * min(limit[feature], GLITCH)
    return list(rows)


def _places_in(regimes: Regimes, regime: int, rng: np.random.Generator) -> Floats:
    """Condition values all over the part of a regime's box that no earlier box takes."""
    places = rng.uniform(regimes.low[regime], regimes.high[regime], (4096, len(regimes.columns)))
    is_named = [bool(column.states) for column in regimes.columns]
    places[:, is_named] = np.floor(places[:, is_named])
    return places[regimes.assign(places) == regime]


def _condition_columns(regimes: Regimes, values: Floats) -> dict[str, NDArray[Any]]:
    return {
        column.name: np.array(column.states)[cells.astype(int)] if column.states else cells
        for column, cells in zip(regimes.columns, values.T, strict=True)
    }
