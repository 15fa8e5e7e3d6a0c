"""The unrolled monitor IP: a generated pipeline between hand-written streams and registers."""

import tempfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hls4ml_flow.monitor.readings import TOP_FEATURES
from hls4ml_flow.quantize.arithmetic import rails
from hls4ml_flow.quantize.front import WORD_BITS
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.network import SCORE_BITS
from hls4ml_flow.sources import render
from hls4ml_flow.unrolled.datapath import Datapath
from hls4ml_flow.unrolled.netlist import Netlist
from hls4ml_flow.unrolled.stages import ADDER
from hls4ml_flow.unrolled.values import Value, constant
from hls4ml_flow.verilog.images import Image, Parameters
from hls4ml_flow.verilog.layout import Layout
from hls4ml_flow.verilog.monitor import RESULT_BITS, monitor_ports
from hls4ml_flow.verilog.registers import register_fields
from hls4ml_flow.verilog.top import Part, write_rtl

CYCLES_AROUND_PIPELINE = 3
_MODULE = "hf_pipeline"
_NO_POSITION = constant(2**16 - 1)
_FLAGS = "batch release_row valid invalid unknown saturated ends_packet is_new write stall"
_NETS = dict.fromkeys(_FLAGS.split(), 1)
_NETS |= dict.fromkeys(["score", "error", "threshold", "warning_level"], SCORE_BITS)
_NETS |= dict.fromkeys(["write_data", "write_mask", "read_data"], 32)
_NETS |= {"clk": 1, "rst": 1, "regime": 8, "positions": 48, "result": RESULT_BITS}
_NETS |= {"debounce_needed": 6, "debounce_window": 6, "write_address": 12, "read_address": 12}


class Pipeline(NamedTuple):
    verilog: str
    layout: Layout

    @property
    def latency_cycles(self) -> int:
        return int(self.layout.engine["CYCLES"]) + CYCLES_AROUND_PIPELINE


def queue_bits(layout: Layout) -> int:
    """Of an address in the queue of results, which has a place for every row in flight."""
    return (int(layout.engine["CYCLES"]) + CYCLES_AROUND_PIPELINE + 1).bit_length()


def module_text(
    netlist: Netlist,
    name: str,
    summary: str,
    inputs: Mapping[str, int],
    outputs: Mapping[str, tuple[Sequence[Value], int]],
) -> tuple[str, int]:
    """The module and its latency. Each output is a register of some values of one width."""
    cycles = 1 + max(value.wire.stage for values, _ in outputs.values() for value in values)
    ports = {}
    for port, (values, width) in outputs.items():
        parts = [netlist.text(value, 0, width, cycles) for value in reversed(values)]
        ports[port] = width * len(values), f"{{{', '.join(parts)}}}"
    facts = {"name": name, "summary": summary, "cycles": cycles, "inputs": inputs, "outputs": ports}
    return render(
        "pipeline.sv.j2", lines=netlist.lines, registers=netlist.registers, **facts
    ), cycles


def assemble_pipeline(fixed: FixedMonitor, features: Sequence[str], stage_adders: int) -> Pipeline:
    front, network, netlist = fixed.front, fixed.network, Netlist(ADDER * stage_adders)
    columns = len(front.regimes.columns)
    words = [
        netlist.port(f"words[{WORD_BITS * at}+:{WORD_BITS}]", *rails(WORD_BITS))
        for at in range(columns + len(features))
    ]
    datapath = Datapath(netlist, network.bits)
    regime, unknown = datapath.regime(front, words[:columns])
    inputs = datapath.conditioned(front, regime, words[:columns], words[columns:])
    tensors = datapath.network(network, inputs)
    score, error = datapath.scores(network, tensors)
    positions = [*datapath.ranking(tensors[network.contributions]), *[_NO_POSITION] * TOP_FEATURES]
    saturated = netlist.any(datapath.flags)
    for at, values in enumerate(tensors.values()):  # `verify` looks for these after a mismatch.
        netlist.show(f"layer_{at}", values, network.bits)
    verilog, cycles = module_text(
        netlist,
        _MODULE,
        "A row's regime, conditioning, network, score and top features.",
        {"words": WORD_BITS * len(words)},
        {
            "regime": ([regime], 8),
            "unknown": ([unknown], 1),
            "saturated": ([saturated], 1),
            "score": ([score], SCORE_BITS),
            "error": ([error], SCORE_BITS),
            "positions": (positions[:TOP_FEATURES], 16),
        },
    )
    fractions = zip(features, front.word_fractions.tolist(), strict=True)
    layout = Layout(
        # A DMA's streams, and the UART bridge's, are a power of two wide.
        front={"WAYS": 1 << (len(words) - 1).bit_length(), "WORDS": len(words)},
        engine={
            "CYCLES": cycles,
            "STAGE_ADDERS": stage_adders,
            "CRC": zlib.crc32(verilog.encode()),
            **(netlist.work + netlist.tables()),
        },
        back={"REGIMES": len(fixed.threshold)},
        memories={},
        inputs=[(c.name, c.fraction_bits, c.states) for c in front.regimes.columns]
        + [(name, bits, ()) for name, bits in fractions],
    )
    return Pipeline(verilog, layout)


def write_pipeline(
    folder: Path,
    name: str,
    fixed: FixedMonitor,
    pipeline: Pipeline,
    watchdog_cycles: int,
    design_id: int,
) -> None:
    layout = pipeline.layout
    queue: Parameters = {"PLACE_BITS": queue_bits(layout)}
    intake = {**layout.front, "CYCLES": layout.engine["CYCLES"], **queue}
    registers = Part(
        "unrolled/hf_row_registers.sv",
        {
            **layout.back,
            "DEBOUNCE_NEEDED": f"6'd{fixed.debounce.needed}",
            "DEBOUNCE_WINDOW": f"6'd{fixed.debounce.window}",
            "HARDWARE_ID": f"32'h{layout.hardware_id:08x}",
            "DESIGN_ID": f"32'h{design_id:08x}",
            "WATCHDOG_CYCLES": "WATCHDOG_CYCLES",
            "SELF_TEST_AT_RESET": "SELF_TEST_AT_RESET",
        },
        {
            "THRESHOLD": Image.pack([(fixed.threshold, SCORE_BITS)]),
            "WARNING": Image.pack([(fixed.warning, SCORE_BITS)]),
        },
    )
    with tempfile.TemporaryDirectory(prefix="hls4ml-flow-") as scratch:
        (source := Path(scratch, f"{_MODULE}.sv")).write_text(pipeline.verilog)
        write_rtl(
            folder,
            name,
            "A row in and a result out in every cycle. interface.json gives the formats.",
            monitor_ports(int(layout.front["WAYS"])),
            _NETS | {"words": WORD_BITS * int(layout.front["WORDS"])},
            [
                Part("unrolled/hf_row_intake.sv", intake),
                Part(str(source)),
                Part("unrolled/hf_row_verdict.sv", queue),
                registers,
                Part("monitor/hf_axil.sv"),
            ],
            assignments={"m_axis_tkeep": "16'hffff", "stall": "1'b0"},
            generated={"hf_registers.sv": render("hf_registers.sv.j2", fields=register_fields())},
            top_parameters={"WATCHDOG_CYCLES": f"32'd{watchdog_cycles}", "SELF_TEST_AT_RESET": 0},
        )
