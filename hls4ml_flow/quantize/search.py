"""The precision search: the cheapest widths that pass the gate, with a margin."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from hls4ml_flow.console import progress
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.network.graph import Dense, every_node
from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.quantize.blame import layer_errors, worst_layer
from hls4ml_flow.quantize.fitting import Fitter, Plan, fittable_layers
from hls4ml_flow.quantize.formats import Precision
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.network import FixedDense, FixedNetwork, FixedTable
from hls4ml_flow.quantize.samples import Sample
from hls4ml_flow.quantize.sensitivity import Calibration
from hls4ml_flow.quantize.trials import Trials
from hls4ml_flow.records import Ints

MAX_BITS = 25
MIN_BITS = 4
_DSP_BITS = 18
_FAULT_MARGIN = 0.65
"""Faults are never few, so for fitted weights they get the margin of many rows."""
_LEAST_MARGIN = 0.8
_GRID_MARGIN_BITS = 3
"""Rounding can flip a trained quantizer's step: rare and large, so a sample understates it."""
_FEWEST_TO_MIX = 2**14
"""With fewer weights, a second memory for low bits would save less than a block RAM."""
_STEPS_IN_A_BIT, _MOST_SAVED_BITS = 4, 4
_ATTEMPTS_LIKE = 8
_CALIBRATION_STREAM = 3


class Quantized(NamedTuple):
    fixed: FixedMonitor
    precision: Precision
    searched_rows: Ints
    """The rows that the search saw. All others are held out for the gate."""


def quantize_monitor(
    monitor: Monitor,
    dataset: Dataset,
    *,
    tolerance: float = 0.01,
    max_bits: int = MAX_BITS,
    seed: int = 0,
    spare_bits: int = 0,
    fine_tune: bool = False,
    like: tuple[FixedMonitor, Precision] | None = None,
) -> Quantized:
    """`like` is a deployed monitor, whose formats then take the place of the search."""
    trials = Trials(monitor, dataset, tolerance, seed, like[0].network if like else None)
    search = _Search(trials, seed, fine_tune)
    with progress("Searching for the precision"):
        precision, network = search.like(like[1]) if like else search.cheapest(max_bits, spare_bits)
    # At the widest, the search gives up its margin before it gives up.
    for sample in search.samples_for(precision):
        if failures := trials.failures(network, sample, 1):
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
    fixed = trials.monitor_of(network, like[0] if like else None)
    # Trained quantizers keep their own widths.
    precision = precision.replace(weight_bits=_widest_weight(network))
    return Quantized(fixed, precision, trials.samples.searched_rows)


class _Search:
    def __init__(self, trials: Trials, seed: int, fine_tune: bool) -> None:
        self._trials, self._seed, self._fine_tune = trials, seed, fine_tune
        self._weights = sum(layer.weights.size for layer in fittable_layers(trials.monitor.network))

    def samples_for(self, precision: Precision) -> list[Sample]:
        samples = self._trials.samples
        further = samples.unfitted_rows + samples.blends + samples.changing_faults
        return self._trials.judged + further * precision.fitted

    def cheapest(self, max_bits: int, spare_bits: int) -> tuple[Precision, FixedNetwork]:
        trials = self._trials
        precision, plan = cheapest_nearest(trials, max_bits), None
        if self._weights and (fitted := self._fitted(precision)):
            precision, plan = fitted
        nodes = every_node(trials.monitor.network.nodes)
        has_grid = any(isinstance(node, Dense) and node.grid for node, _ in nodes)
        value_bits = precision.value_bits + _GRID_MARGIN_BITS * has_grid + spare_bits
        precision = precision.replace(
            value_bits=min(max_bits, value_bits),
            weight_bits=min(max_bits, precision.weight_bits + spare_bits),
        )
        if plan and spare_bits:
            return self.like(precision)
        return precision, trials.network(precision, plan)

    def like(self, precision: Precision) -> tuple[Precision, FixedNetwork]:
        """The first rounding at these widths that keeps the margin, or else the best."""
        trials = self._trials
        if not precision.fitted:
            return precision, trials.network(precision)
        attempts = []
        for _ in range(_ATTEMPTS_LIKE):
            network = trials.network(precision, self._fitter.plan(precision))
            load = max(trials.load(network, sample) for sample in self.samples_for(precision))
            attempts.append((load, network))
            if load <= _FAULT_MARGIN:
                break
        return precision, min(attempts, key=lambda attempt: attempt[0])[1]

    @cached_property
    def _fitter(self) -> Fitter:
        monitor, samples = self._trials.monitor, self._trials.samples
        rng = np.random.default_rng([_CALIBRATION_STREAM, self._seed])
        calibration = Calibration.of(monitor, samples, rng)
        return Fitter(monitor.network, calibration, self._trials.extents, rng, self._fine_tune)

    def _fitted(self, nearest: Precision) -> tuple[Precision, Plan] | None:
        """Narrower weights than nearest rounding allows, with values that are no wider."""
        trials, samples = self._trials, self._trials.samples
        plain = trials.network(nearest)
        limits = [(sample, _FAULT_MARGIN) for sample in samples.faults]
        limits += [(sample, trials.margin) for sample in samples.rows]
        # The width of the values was chosen without these, and alone may exceed their margin.
        for group, margin in (
            (samples.unfitted_rows + samples.blends, trials.margin),
            (samples.changing_faults, _FAULT_MARGIN),
        ):
            limits += [(s, max(margin, min(trials.load(plain, s), _LEAST_MARGIN))) for s in group]
        within_limits = trials.check(limits)

        def passes(precision: Precision, plan: Plan) -> bool:
            network = trials.network(precision, plan)
            is_padded = _widest_weight(network) > max(
                precision.weight_bits, _widest_exact(trials, plain)
            )
            return not is_padded and within_limits(network)

        @cache
        def attempt(weight_bits: int, low_bits: int = 0, share: float = 1.0) -> Plan | None:
            wanted = nearest.replace(
                fitted=True,
                weight_bits=weight_bits,
                low_bits=low_bits,
                table_bits=nearest.value_bits + 1,
            )
            plan = self._fitter.plan(wanted, share)
            return plan if passes(plan.precision, plan) else None

        bits = _narrowest(lambda bits: bool(attempt(bits)), MIN_BITS, nearest.weight_bits)
        plan = attempt(bits)
        if plan and self._weights >= _FEWEST_TO_MIX:
            wide = min(bits + 2, nearest.weight_bits)

            def mixed(steps: int) -> Plan | None:
                mean = steps / _STEPS_IN_A_BIT
                narrow = int(mean - 0.75)
                return attempt(wide, wide - narrow, (mean - narrow) / (wide - narrow))

            fewest, most = (
                _STEPS_IN_A_BIT * b for b in (max(MIN_BITS, bits - _MOST_SAVED_BITS), bits)
            )
            if (steps := _narrowest(lambda steps: bool(mixed(steps)), fewest, most)) < most:
                plan = mixed(steps)
        if not plan or (bits == nearest.weight_bits and not plan.precision.low_bits):
            return None
        precision = plan.precision
        if _has_tables(plain):
            table_bits = _narrowest(
                lambda bits: passes(precision.replace(table_bits=bits), plan),
                nearest.table_bits,
                precision.table_bits,
            )
        else:
            table_bits = nearest.table_bits
        precision = precision.replace(table_bits=table_bits)
        while precision.value_bits > MIN_BITS and passes(
            narrower := precision.replace(value_bits=precision.value_bits - 1), plan
        ):
            precision = narrower
        return precision, plan


def cheapest_nearest(trials: Trials, max_bits: int) -> Precision:
    """With nearest rounding: fewest DSP blocks for each product first, then fewest bits."""
    within_margin = trials.check([(sample, trials.margin) for sample in trials.judged])

    @cache
    def passes(value_bits: int, weight_bits: int, table_bits: int) -> bool:
        precision = Precision(value_bits=value_bits, weight_bits=weight_bits, table_bits=table_bits)
        return within_margin(trials.network(precision))

    def weights_for(value_bits: int) -> int:
        return _narrowest(lambda w: passes(value_bits, w, value_bits + 1), MIN_BITS, max_bits)

    fewest = _narrowest(lambda v: passes(v, max_bits, v + 1), MIN_BITS, max_bits)
    # A wider value leaves more of the error to the weights, which are what fills the memory.
    options = [(v, weights_for(v)) for v in range(fewest, min(fewest + 2, max_bits) + 1)]
    value_bits, weight_bits = min(
        options,
        key=lambda o: (-(-o[0] // _DSP_BITS) * -(-o[1] // _DSP_BITS), o[0] + 1.5 * o[1]),
    )
    table_bits = _narrowest(lambda t: passes(value_bits, weight_bits, t), MIN_BITS, value_bits + 1)
    return Precision(value_bits=value_bits, weight_bits=weight_bits, table_bits=table_bits)


def _narrowest(passes: Callable[[int], bool], low: int, high: int) -> int:
    """By bisection. `high` itself is never tried."""
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if passes(middle) else (middle + 1, high)
    return high


def _widest_weight(network: FixedNetwork) -> int:
    layers = [node for node, _ in every_node(network.nodes) if isinstance(node, FixedDense)]
    return signed_bits(0, *(layer.weights for layer in layers))


def _widest_exact(trials, network):
    names = {
        n.name
        for n, _ in every_node(trials.monitor.network.nodes)
        if isinstance(n, Dense) and n.exact
    }
    return signed_bits(0, *(n.weights for n, _ in every_node(network.nodes) if n.name in names))


def _has_tables(network: FixedNetwork) -> bool:
    return any(isinstance(node, FixedTable) for node, _ in every_node(network.nodes))
