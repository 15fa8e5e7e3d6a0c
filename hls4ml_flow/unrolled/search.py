"""The precision search for an unrolled design: the fewest LUTs that pass the gate, with a margin."""

import numpy as np

from hls4ml_flow.console import progress
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.network.graph import INPUT, Dense
from hls4ml_flow.quantize.formats import Precision, quantize_network
from hls4ml_flow.quantize.front import quantize_front
from hls4ml_flow.quantize.gate import ACCURATE_UP_TO
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.network import FixedNetwork
from hls4ml_flow.quantize.points import BinaryPoints
from hls4ml_flow.quantize.samples import draw_samples, extents, ranges_of
from hls4ml_flow.quantize.search import Quantized, _cheapest, _MARGIN_ROWS, _MARGINS
from hls4ml_flow.unrolled.layers import Unroller

def quantize_unrolled(monitor, dataset, *, tolerance, max_bits, seed):
    samples = draw_samples(monitor, dataset, seed, lambda n: None)
    ranges = ranges_of(extents(monitor, samples.judged + samples.fitted)); points = BinaryPoints(monitor.network)
    errors = [s.exact.reconstruction_error[s.in_range(monitor)].max(initial=0) for s in samples.judged]
    highest_score = 4 * max(ACCURATE_UP_TO * float(monitor.threshold.max()), *errors)
    margin = float(np.interp(len(samples.searched_rows) / len(monitor.threshold), _MARGIN_ROWS, _MARGINS))
    def at(v,w,t): return quantize_network(monitor.network, points, ranges, Precision(value_bits=v, weight_bits=w, table_bits=t), highest_score)
    def passes(n, tol): return not any(s.accuracy(monitor, n, tol).failures(tol) for s in samples.judged)
    precision = _cheapest(lambda *b: passes(at(*b), 0.4*margin*tolerance), max_bits)
    if any(isinstance(n, Dense) and n.grid for n in monitor.network.nodes): precision = precision.replace(value_bits=min(max_bits,precision.value_bits+3))
    base = at(*dict(precision).values())
    parts = [(s.inputs[s.in_range(monitor)], s.regime) for s in samples.fitted+samples.judged]
    unroller = Unroller(monitor, base, np.vstack([p for p,_ in parts]), np.concatenate([np.full(len(p), r) for p,r in parts]))
    low, high, network = -40., -18., None
    for _ in range(7):
        middle = (low+high)/2
        if passes(n := unroller.network_at(2.0**middle), margin*tolerance): low, network = middle, n
        else: high = middle
    print("noise", low, precision, margin)
    fixed = FixedMonitor(
        front=quantize_front(monitor.front, network.bits, network.fractions[INPUT]).replace(one_beat=True),
        network=network,
        threshold=np.floor(monitor.threshold / network.score_lsb),
        warning=np.floor(monitor.warning / network.score_lsb),
        debounce=monitor.debounce,
    )
    return Quantized(fixed, precision, samples.searched_rows)
