"""The rows and synthetic faults that the search fits weights to, and those that it judges by."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.monitor import Monitor, Prepared, judge, run_network
from hls4ml_flow.monitor.readings import Debounce, Readings, Status, blocks
from hls4ml_flow.quantize.faults import FaultMaker, affordable, healthy_inputs
from hls4ml_flow.quantize.gate import ACCURATE_UP_TO, Accuracy, accuracy
from hls4ml_flow.quantize.network import FULL_SCALE, FixedNetwork
from hls4ml_flow.quantize.points import Ranges
from hls4ml_flow.records import Bools, Floats, Ints

_HEADROOM = 1.5
_BLOCKS = 10
_SAMPLES = 6000
"""Of rows, and of faults."""
_JUDGED_REACH, _FITTED_REACH = 0.7, 1.2
"""Of stand-ins. Those that are fitted to stray further, or the fit would trust a few rows' span."""
_SEARCH_STREAM, _FIT_STREAM = 0, 2
"""`verify` draws from stream 1."""


class Sample(NamedTuple):
    """Rows or faults of one regime, as network inputs, with the float monitor's readings."""

    regime: int
    inputs: Floats
    exact: Readings
    stands_in: bool = False
    """Thousands that stand in for a few rows. Their worst says little, so it is not judged."""

    def in_range(self, monitor: Monitor) -> Bools:
        """The rows that must not saturate. Healthy ones never do, however low the threshold."""
        limit = ACCURATE_UP_TO * monitor.threshold[self.regime]
        return np.asarray(self.exact.score <= max(limit, 2 * monitor.typical_score[self.regime]))

    def accuracy(self, monitor: Monitor, network: FixedNetwork, tolerance: float) -> Accuracy:
        score, error, top = network.score(network.input_words(self.inputs))
        lsb = network.score_lsb
        fixed = _judge(monitor, self.regime, (score * lsb, error * lsb, top), FULL_SCALE * lsb)
        found = accuracy(monitor, self.regime, self.exact, fixed, tolerance)
        if not self.stands_in:
            return found
        return found.replace(error_max=0.0, reconstruction_error_max=0.0, alarm_disagreements=0)


class Samples(NamedTuple):
    rows: list[Sample]
    faults: list[Sample]
    fitted: list[Sample]
    """What weights are fitted to: three fifths of `rows`, and faults of their own."""
    fitted_blends: list[Sample]
    unfitted_rows: list[Sample]
    blends: list[Sample]
    """Stand-ins for healthy rows, where those are few."""
    changing_faults: list[Sample]
    searched_rows: Ints


def draw_samples(
    monitor: Monitor, dataset: Dataset, seed: int, advance: Callable[[int], None]
) -> Samples:
    prepared = monitor.front.prepare(dataset)
    regimes = len(monitor.threshold)
    count = affordable(monitor.network, max(1000, _SAMPLES // regimes), fewest=300)
    found, searched = Samples([], [], [], [], [], [], [], np.zeros(0, np.int64)), []
    for regime in range(regimes):

        def add(group: list[Sample], *parts: Floats, regime: int = regime) -> None:
            if len(inputs := np.vstack(parts)):
                group.append(_sample(monitor, regime, inputs))

        rng = np.random.default_rng([_SEARCH_STREAM, seed, regime])
        rows = np.flatnonzero((prepared.regime == regime) & (prepared.status == Status.OK))
        # Every other contiguous block stays unseen, starting with the first.
        seen = np.array_split(rows, _BLOCKS)[1::2]
        rows = np.sort(rng.permutation(np.concatenate(seen))[:count])
        searched.append(rows)
        real, is_fitted = prepared.inputs[rows], np.isin(rows, np.concatenate(seen[::2]))
        blends = count // 3 * (len(real) < count // 6)
        add(found.rows, real)
        add(found.unfitted_rows, real[~is_fitted])

        maker = _maker(monitor, regime, real, rng)
        add(found.faults, maker.at_levels(np.geomspace(0.5, ACCURATE_UP_TO, count // 3)))
        extreme = maker.at_levels(np.full(count - count // 3, float(ACCURATE_UP_TO)))
        add(found.faults, extreme, maker.pushed(count // 3))
        add(found.changing_faults, maker.changing(count // 2))
        if blends:
            maker = _maker(monitor, regime, real[~is_fitted], rng)
            add(found.blends, maker.blended(2 * blends, _JUDGED_REACH, scattered=blends))

        rng = np.random.default_rng([_FIT_STREAM, seed, regime])
        maker = _maker(monitor, regime, real[is_fitted], rng)
        changing = maker.changing(count // 2)
        spread = maker.at_levels(np.geomspace(0.5, ACCURATE_UP_TO, count - len(changing)))
        add(found.fitted_blends, maker.blended(blends, _FITTED_REACH, scattered=blends))
        add(found.fitted, real[is_fitted], spread, changing, maker.pushed(count // 6))
        advance(regime + 1)
    rows = np.concatenate(searched)
    if dataset.excerpts:  # A window that shares samples with one that was seen is not held out.
        rows = np.flatnonzero(dataset.overlapping(np.isin(np.arange(len(dataset)), rows)))
    return found._replace(
        searched_rows=rows, blends=[sample._replace(stands_in=True) for sample in found.blends]
    )


def _maker(monitor: Monitor, regime: int, real: Floats, rng: np.random.Generator) -> FaultMaker:
    healthy = healthy_inputs(monitor, regime, real, run_network(monitor.network, real)[0])
    return FaultMaker(monitor, regime, healthy, rng)


def _sample(monitor: Monitor, regime: int, inputs: Floats) -> Sample:
    return Sample(regime, inputs, _judge(monitor, regime, run_network(monitor.network, inputs)))


def _judge(
    monitor: Monitor, regime: int, scored: tuple[Floats, Floats, Ints], full_scale: float = np.inf
) -> Readings:
    zeros = np.zeros(len(scored[0]), np.int64)
    prepared = Prepared(zeros, zeros + regime, zeros + Status.OK, zeros.astype(bool))
    return judge(
        prepared, scored, zeros, monitor.threshold, monitor.warning, Debounce(), full_scale
    )


def extents(monitor: Monitor, samples: list[Sample]) -> dict[str, Floats]:
    """For each element of each tensor, the lowest and the highest value that it must hold."""
    network = monitor.network
    sizes = network.sizes()
    found = {name: np.zeros((2, size)) for name, size in sizes.items()}
    for sample in samples:
        inputs = sample.inputs[sample.in_range(monitor)]
        for block in blocks(len(inputs), max(sizes.values())):
            for name, tensor in network.run(inputs[block]).items():
                low, high = found[name]
                np.minimum(low, tensor.min(axis=0), out=low)
                np.maximum(high, tensor.max(axis=0), out=high)
    return {name: _HEADROOM * extent for name, extent in found.items()}


def ranges_of(extents: dict[str, Floats]) -> Ranges:
    return {name: (float(low.min()), float(high.max())) for name, (low, high) in extents.items()}
