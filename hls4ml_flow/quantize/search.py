"""The precision search: the cheapest widths that pass the gate, with a margin."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from hls4ml_flow.console import progress
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor, Prepared, judge, run_network
from hls4ml_flow.monitor.readings import Debounce, Readings, Status, blocks
from hls4ml_flow.network.graph import INPUT, Dense, every_node
from hls4ml_flow.quantize.arithmetic import rails, signed_bits, to_saturated
from hls4ml_flow.quantize.blame import layer_errors, worst_layer
from hls4ml_flow.quantize.faults import FaultMaker, affordable, healthy_inputs
from hls4ml_flow.quantize.formats import Precision, quantize_network
from hls4ml_flow.quantize.front import quantize_front
from hls4ml_flow.quantize.gate import ACCURATE_UP_TO, accuracy
from hls4ml_flow.quantize.machines import MAX_FRACTION
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.network import FULL_SCALE, FixedDense, FixedNetwork
from hls4ml_flow.quantize.points import BinaryPoints, Ranges
from hls4ml_flow.records import Bools, Floats, Ints

MAX_BITS = 25
MIN_BITS = 4
_DSP_BITS = 18
_MARGIN_ROWS, _MARGINS = (100, 1000), (0.4, 0.65)
"""By the rows seen in a condition, the share of the tolerance that leaves room for unseen ones."""
_GRID_MARGIN_BITS = 3
"""Rounding can flip a trained quantizer's step: rare and large, so a sample understates it."""
_HEADROOM = 1.5
_BLOCKS = 10
_SAMPLES = 6000
"""Of rows, and of faults."""
_SEARCH_STREAM = 0


class Quantized(NamedTuple):
    fixed: FixedMonitor
    precision: Precision
    searched_rows: Ints
    """The rows that the search saw. All others are held out for the gate."""


class _Sample(NamedTuple):
    """Rows or faults of one regime, as network inputs, with the float monitor's readings."""

    regime: int
    inputs: Floats
    exact: Readings


def quantize_monitor(
    monitor: Monitor,
    dataset: Dataset,
    *,
    tolerance: float = 0.01,
    max_bits: int = MAX_BITS,
    seed: int = 0,
    spare_bits: int = 0,
    like: tuple[FixedMonitor, Precision] | None = None,
) -> Quantized:
    """`like` is a deployed monitor, whose formats then take the place of the search."""
    with progress("Making synthetic faults", len(monitor.threshold)) as advance:
        samples, searched_rows = _samples(monitor, dataset, seed, advance)
    ranges, points = _ranges(monitor, samples), BinaryPoints(monitor.network)
    # Where the score leaves it out, the reconstruction error can be the larger of the two.
    errors = [s.exact.reconstruction_error[_in_range(monitor, s)].max(initial=0) for s in samples]
    highest_score = 4 * max(ACCURATE_UP_TO * float(monitor.threshold.max()), *errors)
    margin = float(np.interp(len(searched_rows) / len(monitor.threshold), _MARGIN_ROWS, _MARGINS))
    finest_input = MAX_FRACTION if monitor.front.machines else None

    def network_at(precision: Precision) -> FixedNetwork:
        return quantize_network(
            monitor.network,
            points,
            ranges,
            precision,
            highest_score,
            finest_input,
            like[0].network if like else None,
        )

    @cache
    def passes(value_bits: int, weight_bits: int, table_bits: int) -> bool:
        network = network_at(
            Precision(value_bits=value_bits, weight_bits=weight_bits, table_bits=table_bits)
        )
        return not any(_failures(monitor, network, s, margin * tolerance) for s in samples)

    with progress("Searching for the precision"):
        precision = like[1] if like else _cheapest(passes, max_bits)
    has_grid = any(isinstance(n, Dense) and n.grid for n, _ in every_node(monitor.network.nodes))
    if not like:
        value_bits = precision.value_bits + _GRID_MARGIN_BITS * has_grid + spare_bits
        precision = precision.replace(
            value_bits=min(max_bits, value_bits),
            weight_bits=min(max_bits, precision.weight_bits + spare_bits),
        )
    network = network_at(precision)
    # At the widest, the search gives up its margin before it gives up.
    for sample in samples:
        if failures := _failures(monitor, network, sample, tolerance):
            if like:
                raise FlowError(
                    f"The model does not fit the deployed hardware's widths: with values of "
                    f"{precision.value_bits} bits and weights of {precision.weight_bits}, "
                    f"{failures[0]}. Raise --tolerance, or deploy a new build with --spare-bits."
                )
            layer = worst_layer(layer_errors(monitor, network, sample.regime, [sample.inputs]))
            remedy = (
                "Raise --max-bits or" if max_bits < MAX_BITS else "Scale the features, or raise"
            )
            raise FlowError(
                f"No precision of up to {max_bits} bits passes the gate. In condition "
                f"{monitor.front.regimes.names[sample.regime]!r}, {failures[0]}; layer {layer!r} "
                f"adds most. {remedy} --tolerance."
            )
    # Trained quantizers keep their own widths.
    layers = [node for node, _ in every_node(network.nodes) if isinstance(node, FixedDense)]
    precision = precision.replace(weight_bits=signed_bits(0, *(layer.weights for layer in layers)))
    fixed = FixedMonitor(
        front=quantize_front(
            monitor.front, network.bits, network.fractions[INPUT], like and like[0].front
        ),
        network=network,
        threshold=np.floor(monitor.threshold / network.score_lsb),
        warning=np.floor(monitor.warning / network.score_lsb),
        debounce=monitor.debounce,
    )
    # A window that shares samples with one that the search saw is not held out.
    seen = dataset.overlapping(np.isin(np.arange(len(dataset)), searched_rows))
    return Quantized(fixed, precision, np.flatnonzero(seen) if dataset.excerpts else searched_rows)


def _cheapest(passes: Callable[[int, int, int], bool], max_bits: int) -> Precision:
    """Fewest DSP blocks for each product first, then fewest bits."""

    def narrowest(check: Callable[[int], bool], low: int, high: int) -> int:
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if check(middle) else (middle + 1, high)
        return high

    def weights_for(value_bits: int) -> int:
        return narrowest(lambda w: passes(value_bits, w, value_bits + 1), MIN_BITS, max_bits)

    fewest = narrowest(lambda v: passes(v, max_bits, v + 1), MIN_BITS, max_bits)
    # A wider value leaves more of the error to the weights, which are what fills the memory.
    options = [(v, weights_for(v)) for v in range(fewest, min(fewest + 2, max_bits) + 1)]
    value_bits, weight_bits = min(
        options,
        key=lambda o: (-(-o[0] // _DSP_BITS) * -(-o[1] // _DSP_BITS), o[0] + 1.5 * o[1]),
    )
    table_bits = narrowest(lambda t: passes(value_bits, weight_bits, t), MIN_BITS, value_bits + 1)
    return Precision(value_bits=value_bits, weight_bits=weight_bits, table_bits=table_bits)


def _samples(
    monitor: Monitor, dataset: Dataset, seed: int, advance: Callable[[int], None]
) -> tuple[list[_Sample], Ints]:
    prepared = monitor.front.prepare(dataset)
    regimes = len(monitor.threshold)
    count = affordable(monitor.network, max(1000, _SAMPLES // regimes), fewest=300)
    samples, searched = [], []
    for regime in range(regimes):
        rng = np.random.default_rng([_SEARCH_STREAM, seed, regime])
        rows = np.flatnonzero((prepared.regime == regime) & (prepared.status == Status.OK))
        # Every other contiguous block stays unseen, starting with the first.
        rows = np.concatenate(np.array_split(rows, _BLOCKS)[1::2])
        rows = np.sort(rng.permutation(rows)[:count])
        searched.append(rows)
        real = _sample(monitor, regime, prepared.inputs[rows])
        healthy = healthy_inputs(monitor, regime, real.inputs, real.exact.score)
        maker = FaultMaker(monitor, regime, healthy, rng)
        spread = maker.at_levels(np.geomspace(0.5, ACCURATE_UP_TO, count // 3))
        extreme = maker.at_levels(np.full(count - count // 3, float(ACCURATE_UP_TO)))
        samples += [real, _sample(monitor, regime, spread)]
        samples.append(_sample(monitor, regime, np.vstack([extreme, maker.pushed(count // 3)])))
        advance(regime + 1)
    return [sample for sample in samples if len(sample.inputs)], np.concatenate(searched)


def _sample(monitor: Monitor, regime: int, inputs: Floats) -> _Sample:
    return _Sample(regime, inputs, _judge(monitor, regime, run_network(monitor.network, inputs)))


def _judge(
    monitor: Monitor, regime: int, scored: tuple[Floats, Floats, Ints], full_scale: float = np.inf
) -> Readings:
    zeros = np.zeros(len(scored[0]), np.int64)
    prepared = Prepared(zeros, zeros + regime, zeros + Status.OK, zeros.astype(bool))
    return judge(
        prepared, scored, zeros, monitor.threshold, monitor.warning, Debounce(), full_scale
    )


def _in_range(monitor: Monitor, sample: _Sample) -> Bools:
    """The rows that must not saturate. Healthy ones never do, however low the threshold."""
    limit = ACCURATE_UP_TO * monitor.threshold[sample.regime]
    return np.asarray(sample.exact.score <= max(limit, 2 * monitor.typical_score[sample.regime]))


def _ranges(monitor: Monitor, samples: list[_Sample]) -> Ranges:
    sizes = monitor.network.sizes()
    ranges = dict.fromkeys(sizes, (0.0, 0.0))
    for sample in samples:
        inputs = sample.inputs[_in_range(monitor, sample)]
        for block in blocks(len(inputs), max(sizes.values())):
            for name, tensor in monitor.network.run(inputs[block]).items():
                low, high = ranges[name]
                ranges[name] = (
                    min(low, _HEADROOM * tensor.min()),
                    max(high, _HEADROOM * tensor.max()),
                )
    return ranges


def _failures(
    monitor: Monitor, network: FixedNetwork, sample: _Sample, tolerance: float
) -> list[str]:
    inputs = to_saturated(sample.inputs, network.fractions[INPUT], *rails(network.bits))
    score, error, top = network.score(inputs)
    lsb = network.score_lsb
    fixed = _judge(monitor, sample.regime, (score * lsb, error * lsb, top), FULL_SCALE * lsb)
    return accuracy(monitor, sample.regime, sample.exact, fixed, tolerance).failures(tolerance)
