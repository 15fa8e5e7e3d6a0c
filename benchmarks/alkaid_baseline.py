"""A network at uniform widths, through alkaid's own tracer, pipeliner and Verilog writer."""

from pathlib import Path
from typing import Any

import numpy as np
from alkaid.codegen import RTLModel
from alkaid.trace import FVArray, trace

from hls4ml_flow.network.graph import INPUT
from hls4ml_flow.quantize.arithmetic import rails
from hls4ml_flow.quantize.network import FixedCombine, FixedDense, FixedNetwork, FixedRelu
from hls4ml_flow.records import Ints

TOP = "baseline"
_HARD_DELAY_CONSTRAINT, _LATENCY_CUTOFF = 5, 5
"""The defaults of `alkaid convert`."""


def traced(network: FixedNetwork, examples: Ints) -> Any:
    """From the inputs to the score's terms and an overflow flag, checked on `examples`.

    As in our design, a value that overflows wraps and raises the flag, which takes fewer LUTs than
    saturating it.
    """
    reach, flags = network.bits - 1, []
    ones = np.ones(network.inputs, int)
    options = {"hard_dc": _HARD_DELAY_CONSTRAINT}
    tensors = {INPUT: FVArray.from_kif(ones, reach * ones, 0 * ones, solver_options=options)}
    for node in network.nodes:
        source = tensors[node.source]
        if isinstance(node, FixedDense):
            bias = np.ldexp(node.bias, -node.shift) + 0.5
            exact = (source @ np.ldexp(node.weights, -node.shift) + bias).quantize(f=0)
        elif isinstance(node, FixedRelu):
            exact = source.relu()
        else:
            assert isinstance(node, FixedCombine) and node.operator == "subtract"
            exact = tensors[node.operand] - source
        if node.name in network.watched:
            for top in np.asarray((exact * 2.0**-reach).quantize(f=0)):
                is_set = top.unary_bit_op("any")
                flags.append(is_set & ~top.unary_bit_op("all") if top.low < 0 else is_set)
            exact = exact.quantize(k=int(not isinstance(node, FixedRelu)), i=reach, f=0)
        tensors[node.name] = exact
    while len(flags) > 1:
        flags = [*flags[2:], flags[0] | flags[1]]
    terms = [value for name in network.terms for value in np.asarray(tensors[name])]
    logic = trace(tensors[INPUT], FVArray(np.array([*terms, *flags])))

    found, expected = logic.predict(examples.astype(float)), network.run(examples)
    watched = np.hstack([expected[name] for name in network.watched])
    is_plain = np.isin(watched, rails(network.bits)).sum(axis=1) == 0
    wanted = np.hstack([*(expected[name] for name in network.terms), ~is_plain[:, None]])
    if not is_plain.any() or not np.array_equal(found[is_plain], wanted[is_plain]):
        raise SystemExit("alkaid's design does not compute the network that passed the gate.")
    return logic


def write(logic: Any, folder: Path, ternary: bool) -> int:
    """Write a folder with a `files.f`, and return the number of pipeline stages."""
    model = RTLModel(logic, folder, TOP, latency_cutoff=_LATENCY_CUTOFF, ternary_fuse=ternary)
    model.write()
    sources = sorted(path for path in (folder / "src").rglob("*.v") if "wrapper" not in path.name)
    for source in sources:
        source.rename(folder / source.name)
    (folder / "files.f").write_text("\n".join(source.name for source in sources))
    return len(model.fsm.logic)
