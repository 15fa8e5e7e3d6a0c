"""The precision search for an unrolled design: the fewest LUTs that pass the gate with a margin."""

import numpy as np

from hls4ml_flow.console import progress
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.network.graph import Dense
from hls4ml_flow.quantize.formats import Precision
from hls4ml_flow.quantize.network import FixedNetwork
from hls4ml_flow.quantize.search import Quantized, cheapest_nearest
from hls4ml_flow.quantize.sensitivity import Calibration
from hls4ml_flow.quantize.trials import Trials
from hls4ml_flow.unrolled.layers import Unroller

_SPARE_BITS, _SPARE_BITS_WITH_GRIDS = 2, 3
"""Each channel keeps only the bits that it needs, so a wide tensor costs little."""
_FAULT_MARGIN = 0.65
_SOLVER_BITS = 24
_NOISE_EXPONENTS = (-30.0, -6.0)
"""The bounds of each adder's noise, as a share of the squared tolerance."""
_HALVINGS = 8
_STREAM = 4


def quantize_unrolled(
    monitor: Monitor, dataset: Dataset, *, tolerance: float, max_bits: int, seed: int
) -> Quantized:
    trials = Trials(monitor, dataset, tolerance, seed)
    with progress("Searching for the adder graphs"):
        precision = _widths(trials, max_bits)
        network = _coarsest(trials, precision, np.random.default_rng([_STREAM, seed]))
    # At the finest, the search gives up its margin before it gives up.
    for sample in trials.judged:
        if failures := trials.failures(network, sample, 1):
            raise FlowError(
                f"No unrolled design of up to {max_bits} bits passes the gate. In condition "
                f"{monitor.front.regimes.names[sample.regime]!r}, {failures[0]}. Raise "
                "--tolerance or --max-bits, or scale the features."
            )
    fixed = trials.monitor_of(network)
    fixed = fixed.replace(front=fixed.front.replace(one_beat=True))
    precision = precision.replace(weight_bits=0)  # None are stored.
    return Quantized(fixed, precision, trials.samples.searched_rows)


def _widths(trials: Trials, max_bits: int) -> Precision:
    """Of what stays outside the adder graphs, with most of the error left to those."""
    nearest = cheapest_nearest(trials, max_bits)
    has_grid = any(isinstance(node, Dense) and node.grid for node in trials.monitor.network.nodes)
    spare = _SPARE_BITS_WITH_GRIDS if has_grid else _SPARE_BITS
    return Precision(
        value_bits=min(max_bits, nearest.value_bits + spare),
        weight_bits=min(max_bits, nearest.weight_bits + _SPARE_BITS, _SOLVER_BITS),
        table_bits=nearest.table_bits + _SPARE_BITS,
    )


def _coarsest(trials: Trials, precision: Precision, rng: np.random.Generator) -> FixedNetwork:
    monitor, samples = trials.monitor, trials.samples
    calibration = Calibration.of(monitor, samples, rng)
    base = trials.network(precision)
    unroller = Unroller(monitor.network, base, trials.extents, calibration, rng)
    limits = [(sample, trials.margin) for sample in samples.rows + samples.unfitted_rows]
    limits += [(sample, _FAULT_MARGIN) for sample in samples.faults + samples.blends]
    passes = trials.check(limits)

    def network_at(exponent: float) -> FixedNetwork:
        return unroller.network_at(trials.tolerance**2 * 2.0**exponent)

    (low, high), found = _NOISE_EXPONENTS, None
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if passes(network := network_at(middle)):
            low, found = middle, network
        else:
            high = middle
    return found or network_at(low)
