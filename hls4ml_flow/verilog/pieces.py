"""Values too wide for a DSP block, multiplied in two steps in the layers that have them.

The top bits meet weights that are scaled up by the low bits' range, so the sums stay exact.
"""

import numpy as np

from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.verilog.operations import Lowered
from hls4ml_flow.verilog.runs import HIGH, LOW, Runs
from hls4ml_flow.verilog.values import Operation


def wide_sources(lowered: Lowered, operation: Operation, factor_bits: int) -> list[int]:
    """Their places in the operation's `sources`."""
    bounds = [
        source.stages[-1] if isinstance(source, Operation) else lowered.input_format
        for source in operation.sources
    ]
    return [i for i, held in enumerate(bounds) if signed_bits(held.low, held.high) > factor_bits]


def in_pieces(runs: Runs, wide: list[int]) -> Runs:
    """Each run over a wide source twice: for its high bits, and then for its low ones."""
    is_wide = np.isin(runs.sources, wide)
    twice = Runs._make(np.repeat(column, 1 + is_wide) for column in runs)
    lows = (np.cumsum(1 + is_wide) - 1)[is_wide]
    twice.pieces[lows - 1], twice.pieces[lows] = HIGH, LOW
    return twice


def pieces_pay(lowered: Lowered, factor_bits: int) -> bool:
    """Whether few weights meet wide values, and those still fit a factor when scaled up."""
    low_bits = lowered.value_bits - factor_bits
    wide = [
        [*operation.sources.values()][index].data
        for operation in lowered.operations
        for index in wide_sources(lowered, operation, factor_bits)
    ]
    weights = sum(matrix.nnz for op in lowered.operations for matrix in op.sources.values())
    return (
        0 < low_bits < factor_bits
        and not any(operation.product_shift for operation in lowered.operations)
        and 2 * sum(map(len, wide)) < weights
        and signed_bits(0, *wide) + low_bits <= factor_bits
    )
