"""`--unrolled` beside alkaid's own RTL under one Yosys, and a VAE encoder's latency.

Name cases to run only those. The exit status is 1 if a target is missed.
"""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from hls4ml_flow.models import machine

from benchmarks import alkaid_baseline
from benchmarks.datasets import VARIABLE, fd002
from benchmarks.measuring import heading, row, scratch_folder
from benchmarks.published import build_options
from hls4ml_flow import build, train, verify
from hls4ml_flow.boards.unrolled import stage_adders
from hls4ml_flow.network.rewrite import needed
from hls4ml_flow.quantize.arithmetic import rails
from hls4ml_flow.quantize.formats import Precision
from hls4ml_flow.quantize.network import FixedNetwork
from hls4ml_flow.quantize.search import MAX_BITS, MIN_BITS
from hls4ml_flow.quantize.trials import Trials
from hls4ml_flow.records import Ints
from hls4ml_flow.training.folder import load_model_folder, save_model_folder
from hls4ml_flow.training.options import PLAIN
from hls4ml_flow.training.thresholds import calibrate
from hls4ml_flow.unrolled.datapath import Datapath
from hls4ml_flow.unrolled.monitor import assemble_pipeline, module_text
from hls4ml_flow.unrolled.netlist import Netlist
from hls4ml_flow.unrolled.stages import ADDER
from hls4ml_flow.verification.design import Design
from hls4ml_flow.verification.reference import ReferenceGate
from hls4ml_flow.verilog.synthesis import cells_in, reports, xc7_area

TARGET = 1.4
ENCODER_MHZ, PUBLISHED_NS = 200, 80


class Measured(NamedTuple):
    luts: int
    carries: int
    flip_flops: int
    stages: int
    depth: int
    """Cells on the longest path between registers."""


def measure(folder: Path, top: str, stages: int) -> Measured:
    statistics, _, path = reports(folder, top, "xc7", "stat -json", "delete t:FD* t:SRL*", "ltp")
    cells = cells_in(statistics)
    return Measured(
        xc7_area(cells)[0],
        cells["CARRY4"],
        sum(count for cell, count in cells.items() if cell.startswith("FD")),
        stages,
        int(re.findall(r"length=(\d+)", path)[0]),
    )


def simulated_fans(scratch: Path) -> Design:
    roles: dict[str, Any] = {"features": machine.FEATURES, "condition": ["mode"], "label": "label"}
    options = {**PLAIN, "conditioning": "regime", "hidden": (8,), "latent": 3}
    train(machine.simulate(), scratch / "model", **roles, **options)
    return build(scratch / "model", scratch / "build", unrolled=True)


def edge(scratch: Path) -> Design:
    models, name = Path(os.environ[VARIABLE], "models"), "edge_dense_ae.onnx"
    rows = build_options(models, name)["data"]
    return build(models / name, scratch / "build", data=rows, unrolled=True)


def turbofans(scratch: Path) -> Design:
    rows = fd002(0).rows
    train(rows.take(~rows.faulty), scratch / "model", condition=list(rows.conditions), **PLAIN)
    return build(scratch / "model", scratch / "build", unrolled=True)


def narrowest_uniform(design: Design) -> tuple[Precision, FixedNetwork, Ints]:
    """The widths that just pass on `verify`'s own rows, with none of our search's margin."""
    record, rows = design.record, design.rows()
    trials = Trials(design.monitor, rows, record.tolerance, record.seed)
    gate = ReferenceGate(design.monitor, rows, record.seed)

    def passes(precision: Precision) -> bool:
        fixed = trials.monitor_of(trials.network(precision))
        found = gate.accuracies(fixed, record.searched_rows, record.tolerance)
        return not any(part.failures(record.tolerance) for part in found)

    def at(values: int, weights: int) -> Precision:
        return Precision(value_bits=values, weight_bits=weights, table_bits=values)

    widths = range(MIN_BITS, MAX_BITS + 1)
    fewest = next(values for values in widths if passes(at(values, MAX_BITS)))
    options = [
        next(at(values, weights) for weights in widths if passes(at(values, weights)))
        for values in range(fewest, fewest + 3)
    ]
    precision = min(options, key=lambda option: option.value_bits * option.weight_bits)
    network = trials.network(precision)
    examples = np.vstack([sample.inputs for sample in trials.judged])
    return precision, network, network.input_words(examples)


def write_ours(design: Design, folder: Path) -> int:
    """The part of the pipeline that the baseline has too. Returns its stages."""
    network, bits = design.fixed.network, design.fixed.network.bits
    netlist = Netlist(ADDER * int(design.record.layout.engine["STAGE_ADDERS"]))
    datapath = Datapath(netlist, bits)
    inputs = [netlist.port(f"x[{at * bits}+:{bits}]", *rails(bits)) for at in range(network.inputs)]
    tensors = datapath.network(network, inputs)
    terms = [value for name in network.terms for value in tensors[name]]
    outputs = {"y": (terms, bits), "overflow": ([netlist.any(datapath.flags)], 1)}
    text, stages = module_text(netlist, "ours", "The network.", {"x": bits * len(inputs)}, outputs)
    folder.mkdir()
    (folder / "ours.sv").write_text(text)
    (folder / "files.f").write_text("ours.sv")
    return stages


def compare(name: str, design: Design, scratch: Path) -> bool:
    passed = verify(design.folder).passed
    ours = measure(scratch / "ours", "ours", write_ours(design, scratch / "ours"))
    precision, network, examples = narrowest_uniform(design)
    logic, rivals = alkaid_baseline.traced(network, examples), []
    for adders, ternary in (("ternary", True), ("binary", False)):
        stages = alkaid_baseline.write(logic, scratch / adders, ternary)
        rivals.append(measure(scratch / adders, alkaid_baseline.TOP, stages))
        widths = f"{precision.value_bits} × {precision.weight_bits} bits"
        row(name, f"alkaid, {widths}, {adders} adders", *rivals[-1], "")
    best = min(rivals)
    row(
        name,
        "`--unrolled`" + ", FAILS THE GATE" * (not passed),
        *ours,
        f"{best.luts / ours.luts:.2f}",
    )
    is_as_quick = all(mine <= theirs for mine, theirs in zip(ours[3:], best[3:], strict=True))
    return passed and is_as_quick and best.luts >= TARGET * ours.luts


def encoder(scratch: Path) -> bool:
    """A VAE trained on simulated rows, without its decoder. The KL term is the whole score."""
    rng = np.random.default_rng(0)
    hidden = np.tanh(rng.normal(size=(4000, 3)) @ rng.normal(size=(3, 24)))
    rows = hidden @ rng.normal(size=(24, 57))
    options = {"model": "vae", "hidden": (32, 16), "latent": 3, "score": "latent"}
    train(rows + rng.normal(size=rows.shape), scratch / "model", **{**PLAIN, **options})
    trained, dataset = load_model_folder(scratch / "model")
    whole = trained.monitor.network
    mean = whole.terms[0]
    nodes = tuple(needed(whole.nodes, whole.terms))
    network = whole.replace(nodes=nodes, residual=mean, contributions=mean)
    monitor = calibrate(trained.monitor.front, network, dataset)
    save_model_folder(trained.replace(monitor=monitor), dataset, scratch / "model")
    design = build(
        scratch / "model", scratch / "build", unrolled=True, board="kv260", clock=ENCODER_MHZ
    )
    report, core = verify(design.folder), write_ours(design, scratch / "ours")
    hardware = report.hardware
    heading("57-32-16-3 VAE encoder, KL score, for UltraScale+", "")
    row("Gate", "passed" if report.passed else "FAILED")
    row("Input beat to result, simulated", f"{hardware.latency_cycles} cycles")
    row("Of those, in the network", f"{core} cycles")
    row("Between rows, simulated", f"{hardware.interval_cycles} cycle")
    nanoseconds = (hardware.latency_cycles or 0) * 1000 / ENCODER_MHZ
    row(f"At {ENCODER_MHZ} MHz, not routed", f"{nanoseconds:g} ns (published: {PUBLISHED_NS} ns)")
    features = monitor.front.features
    slower = assemble_pipeline(design.fixed, features, stage_adders(ENCODER_MHZ)).latency_cycles
    row("Pipelined for a 7-series part instead", f"{slower} cycles")
    row("Area, estimated", hardware.estimated_area)
    return report.passed and hardware.interval_cycles == 1


CASES: dict[str, Callable[[Path], Design]] = {
    "fans": simulated_fans,
    "edge": edge,
    "fd002": turbofans,
}


def main(names: list[str]) -> int:
    if not names and VARIABLE not in os.environ:
        print(f"Third-party inputs are skipped, as {VARIABLE} is not set.\n")
        names = ["fans", "encoder"]
    heading("Model", "Design", "LUTs", "CARRY4", "Flip-flops", "Stages", "Depth", "Fewer LUTs")
    met = []
    for name in names or [*CASES, "encoder"]:
        with scratch_folder() as scratch:
            is_encoder = name == "encoder"
            met.append(
                encoder(scratch) if is_encoder else compare(name, CASES[name](scratch), scratch)
            )
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
