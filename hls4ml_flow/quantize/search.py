"""The precision search: the cheapest widths that pass the gate, with a margin."""

from functools import cache
from typing import NamedTuple

from hls4ml_flow.console import progress
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.network.graph import Dense, every_node
from hls4ml_flow.quantize.arithmetic import DSP_BITS, signed_bits
from hls4ml_flow.quantize.blame import layer_errors, worst_layer
from hls4ml_flow.quantize.fitting import fittable_layers
from hls4ml_flow.quantize.formats import Precision
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.narrowing import Narrowing, best_fit, fitter_for, narrowest
from hls4ml_flow.quantize.network import FixedDense, FixedNetwork
from hls4ml_flow.quantize.trials import Trials
from hls4ml_flow.records import Ints

MAX_BITS = 25
MIN_BITS = 4
_GRID_MARGIN_BITS = 3
"""Rounding can flip a trained quantizer's step: rare and large, so a sample understates it."""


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
    fit_weights: bool = False,
    fine_tune: bool = False,
    like: tuple[FixedMonitor, Precision] | None = None,
) -> Quantized:
    """`like` is a deployed monitor, whose formats then take the place of the search."""
    trials = Trials(monitor, dataset, tolerance, seed, like[0].network if like else None)
    with progress("Searching for the precision"):
        if like:
            precision, network = like[1], _as_deployed(trials, seed, like[1], fine_tune)
        else:
            fits = trials.can_fit() and (fit_weights or fine_tune or trials.fitting_is_safe())
            precision, network = _cheapest(trials, seed, max_bits, spare_bits, fits, fine_tune)
    # At the widest, the search gives up its margin before it gives up.
    for sample in trials.judged_if_fitted if precision.fitted else trials.judged:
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
    layers = [node for node, _ in every_node(network.nodes) if isinstance(node, FixedDense)]
    precision = precision.replace(weight_bits=signed_bits(0, *(layer.weights for layer in layers)))
    return Quantized(fixed, precision, trials.samples.searched_rows)


def _cheapest(
    trials: Trials, seed: int, max_bits: int, spare_bits: int, fits: bool, fine_tune: bool
) -> tuple[Precision, FixedNetwork]:
    network, precision, plan = trials.monitor.network, cheapest_nearest(trials, max_bits), None
    if fits:
        fitter = fitter_for(trials, seed)
        if plan := Narrowing(trials, fitter, precision, max_bits).best(fine_tune):
            precision = plan.precision
    has_grid = any(isinstance(node, Dense) and node.grid for node, _ in every_node(network.nodes))
    value_bits = precision.value_bits + _GRID_MARGIN_BITS * has_grid + spare_bits
    precision = precision.replace(
        value_bits=min(max_bits, value_bits),
        weight_bits=min(max_bits, precision.weight_bits + spare_bits),
    )
    if plan and spare_bits:
        return precision, best_fit(trials, fitter, precision, fine_tune)
    return precision, trials.network(precision, plan)


def _as_deployed(trials: Trials, seed: int, precision: Precision, fine_tune: bool) -> FixedNetwork:
    layers = len(fittable_layers(trials.monitor.network))
    if not precision.fitted or not trials.can_fit():
        return trials.network(precision)
    if precision.dropped_bits and layers != len(precision.dropped_bits):
        raise FlowError(
            "The model does not fit the deployed hardware: its layers differ. Train it with the "
            "same layers and options, or build without --like and deploy a new bitstream."
        )
    return best_fit(trials, fitter_for(trials, seed), precision, fine_tune)


def cheapest_nearest(trials: Trials, max_bits: int) -> Precision:
    """With nearest rounding: fewest DSP blocks for each product first, then fewest bits."""
    within_margin = trials.check([(sample, trials.margin) for sample in trials.judged])

    @cache
    def passes(value_bits: int, weight_bits: int, table_bits: int) -> bool:
        precision = Precision(value_bits=value_bits, weight_bits=weight_bits, table_bits=table_bits)
        return within_margin(trials.network(precision))

    def weights_for(value_bits: int) -> int:
        return narrowest(lambda w: passes(value_bits, w, value_bits + 1), MIN_BITS, max_bits)

    fewest = narrowest(lambda v: passes(v, max_bits, v + 1), MIN_BITS, max_bits)
    # A wider value leaves more of the error to the weights, which are what fills the memory.
    options = [(v, weights_for(v)) for v in range(fewest, min(fewest + 2, max_bits) + 1)]
    value_bits, weight_bits = min(
        options,
        key=lambda o: (-(-o[0] // DSP_BITS) * -(-o[1] // DSP_BITS), o[0] + 1.5 * o[1]),
    )
    table_bits = narrowest(lambda t: passes(value_bits, weight_bits, t), MIN_BITS, value_bits + 1)
    return Precision(value_bits=value_bits, weight_bits=weight_bits, table_bits=table_bits)
