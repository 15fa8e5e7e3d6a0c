"""The engine that `build` would choose by default, for a model without its data."""

from typing import NamedTuple

import numpy as np

from hls4ml_flow.boards.needs import area_of
from hls4ml_flow.boards.sizing import Sizer
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.hls.graph import model_graph
from hls4ml_flow.monitor.conditioning import Conditioning
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.monitor.readings import Debounce
from hls4ml_flow.network.graph import INPUT, Network
from hls4ml_flow.quantize.formats import Precision, quantize_network
from hls4ml_flow.quantize.front import quantize_front
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.points import BinaryPoints
from hls4ml_flow.training.regimes import fit_regimes
from hls4ml_flow.verification.design import Area
from hls4ml_flow.verilog.lowering import lower

_ASSUMED_RANGE = (-8.0, 8.0)
_TABLE_BITS = 12


class UsualEngine(NamedTuple):
    multipliers: int
    cycles: int
    area: Area


def plain_front(features: int, window: int) -> FrontEnd:
    """With no conditions and no scaler."""
    names, zeros = tuple(map(str, range(features))), np.zeros((1, features))
    regimes = fit_regimes(Dataset(names, zeros, {}, np.array(["one"]), np.zeros(1, bool)))
    conditioning = Conditioning(mean=zeros, scale=zeros + 1)
    return FrontEnd(features=names, regimes=regimes, conditioning=conditioning, window=window)


def usual_engine(front: FrontEnd, network: Network, bits: int) -> UsualEngine:
    """For one machine, with values and weights of this width."""
    precision = Precision(value_bits=bits, weight_bits=bits, table_bits=_TABLE_BITS)
    ranges = dict.fromkeys(network.sizes(), _ASSUMED_RANGE)
    integers = quantize_network(network, BinaryPoints(network), ranges, precision, 1.0)
    levels = np.zeros(len(front.regimes.names), np.int64)
    fixed = FixedMonitor(
        front=quantize_front(front, bits, integers.fractions[INPUT]),
        network=integers,
        threshold=levels,
        warning=levels,
        debounce=Debounce(),
    )
    lowered, _ = lower(model_graph(integers, "Verilog", "inspected"))
    sizer = Sizer(lowered, fixed, front.features, int(front.has_state), 0)
    assembly, cycles = sizer.unbounded(None, None)
    return UsualEngine(assembly.program.shape.multipliers, cycles, area_of(assembly.layout, None))
