"""The monitor IP: the engine between its front end and its score, alarm and registers."""

from pathlib import Path

import numpy as np

from hls4ml_flow.monitor.regimes import CONDITION_BITS
from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.quantize.front import WORD_BITS
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.network import SCORE_BITS
from hls4ml_flow.records import Ints
from hls4ml_flow.sources import render
from hls4ml_flow.verilog.images import Image, Parameters
from hls4ml_flow.verilog.program import Program
from hls4ml_flow.verilog.registers import register_fields
from hls4ml_flow.verilog.schedule import Shape, ceil_div
from hls4ml_flow.verilog.top import Part, Port, engine_part, stream_ports, write_rtl

RESULT_BITS = 128

_AXI_LITE = {
    "input": {"awaddr": 12, "awvalid": 1, "wdata": 32, "wstrb": 4, "wvalid": 1, "bready": 1}
    | {"araddr": 12, "arvalid": 1, "rready": 1},
    "output": {"awready": 1, "wready": 1, "bresp": 2, "bvalid": 1}
    | {"arready": 1, "rdata": 32, "rresp": 2, "rvalid": 1},
}
_FLAGS = (
    "batch commit release_row in_saturated invalid unknown glitch calibrating odd_baseline fresh "
    "command_written command_smoothed busy read_ready write"
)
_BUSES = {"command": 3, "command_slot": 16, "command_feature": 12, "command_value": 32}
_BUSES |= {"read_value": 32, "write_address": 12, "write_data": 32, "write_mask": 32}
_BUSES |= {"read_address": 12, "read_data": 32}


def cycles_around_engine(fixed: FixedMonitor, shape: Shape) -> int:
    """What the header, front end and score add to the engine's latency, for the last regime."""
    front = fixed.front
    columns = len(front.regimes.columns)
    header = ceil_div(columns + front.has_state, shape.ways)
    search = len(fixed.threshold) + 1 if columns else 0
    conditioning = 5 + 3 * (front.slope is not None) + 4 * bool(front.machines)
    window = ceil_div(front.gain.shape[1], shape.ways) + 2 if front.window > 1 else 0
    return header + search + conditioning + window + 3 + shape.ways.bit_length()


def other_multipliers(fixed: FixedMonitor, program: Program) -> int:
    """Those outside the array: conditioning, slopes, tables, element-wise products and squares."""
    slopes = 0 if fixed.front.slope is None else fixed.front.slope.shape[1]
    in_engine = ("SEGMENT" in program.images) + int(program.parameters["HAS_MULTIPLIER"])
    return program.shape.ways * (2 + slopes + in_engine)


def write_monitor(
    folder: Path,
    name: str,
    fixed: FixedMonitor,
    program: Program,
    slots: int,
    watchdog_cycles: int,
    design_id: int,
) -> None:
    ways, network, regimes = program.shape.ways, fixed.network, len(fixed.threshold)
    assert program.value_bits == network.bits
    common: Parameters = {
        "WAYS": ways,
        "VALUE_BITS": network.bits,
        "REGIMES": regimes,
        "SLOTS": slots,
    }
    squares = sum(network.sizes()[name] for name in {network.residual, *network.terms})
    sum_bits = 2 * network.bits + max(squares, ways).bit_length()
    back = Part(
        "monitor/hf_back.sv",
        {
            **common,
            "CONTRIBUTIONS": network.sizes()[network.contributions],
            "SUM_BITS": max(sum_bits, network.score_shift + SCORE_BITS + 1),
            "SCORE_SHIFT": network.score_shift,
            "HAS_OTHER_TERMS": int(network.terms != (network.residual,)),
            "DESIGN_ID": f"32'h{design_id:08x}",
            "DEBOUNCE_NEEDED": f"6'd{fixed.debounce.needed}",
            "DEBOUNCE_WINDOW": f"6'd{fixed.debounce.window}",
            "WATCHDOG_CYCLES": f"32'd{watchdog_cycles}",
        },
        {
            "THRESHOLD": Image.pack([(fixed.threshold, SCORE_BITS)]),
            "WARNING": Image.pack([(fixed.warning, SCORE_BITS)]),
        },
    )
    engine, nets = engine_part(program)
    nets |= dict.fromkeys([*_FLAGS.split(), "ends_packet"], 1) | _BUSES
    nets |= {"regime": (regimes - 1).bit_length(), "slot": max(0, slots - 1).bit_length()}
    beat = {"tdata": WORD_BITS * ways, "tkeep": WORD_BITS // 8 * ways, "tuser": 1, "tlast": 1}
    ports = [
        *stream_ports("s_axis", beat),
        *stream_ports("m_axis", {"tdata": RESULT_BITS, "tkeep": RESULT_BITS // 8, "tlast": 1}),
        *(
            Port(direction, f"s_axil_{signal}", width)
            for direction, signals in _AXI_LITE.items()
            for signal, width in signals.items()
        ),
        *(Port("output", pin) for pin in ("alarm", "healthy", "irq")),
    ]
    write_rtl(
        folder,
        name,
        "Rows in, health scores and alarms out. interface.json gives the formats.",
        ports,
        nets,
        [_front_part(fixed, program, common), engine, back, Part("monitor/hf_axil.sv")],
        assignments={"m_axis_tkeep": "16'hffff", "m_axis_tlast": "ends_packet"},
        generated={"hf_registers.sv": render("hf_registers.sv.j2", fields=register_fields())},
    )


def _front_part(fixed: FixedMonitor, program: Program, common: Parameters) -> Part:
    front, ways, row = fixed.front, program.shape.ways, fixed.front.gain.shape[1]

    def padded(values: Ints) -> Ints:
        spare = ceil_div(row, ways) * ways - values.shape[-1]
        return np.pad(np.atleast_2d(values), ((0, 0), (0, spare)))

    slopes = [] if front.slope is None else list(front.slope.swapaxes(0, 1))
    mean_bits, gain_bits = signed_bits(front.mean), signed_bits(front.gain)
    slope_bits = signed_bits(0, *slopes)
    entry = [(front.mean, mean_bits), (front.gain, gain_bits), *((s, slope_bits) for s in slopes)]
    images = {"COEFFICIENT": Image.pack([(padded(values), bits) for values, bits in entry], ways)}
    parameters: Parameters = {
        **common,
        "FEATURES": len(front.word_fractions),
        "ROW": row,
        "WINDOW": front.window,
        "GROUPS": ceil_div(row, ways),
        "COLUMNS": len(front.regimes.columns),
        "SLOPES": len(slopes),
        "MEAN_BITS": mean_bits,
        "GAIN_BITS": gain_bits,
        "SLOPE_BITS": slope_bits,
        "SLOPE_SHIFT": front.slope_shift,
        "DIFFERENCE_BITS": front.difference_bits,
        "CONDITIONING_SHIFT": front.shift,
        "LIMIT": front.limit,
    }
    if front.regimes.columns:
        edges = [(edge, CONDITION_BITS) for edge in front.boxes()]
        images["BOX"] = Image.pack(edges, len(front.regimes.columns))
    if machines := front.machines:
        images["LIMIT"] = Image.pack([(padded(machines.baseline_limit), machines.state_bits)], ways)
        parameters |= {
            "STATE_BITS": machines.state_bits,
            "BASELINE_ROWS": machines.baseline_rows,
            "SMOOTHING_SHIFT": machines.smoothing_shift,
            "STATE_SHIFT": machines.output_shift,
        }
    return Part("monitor/hf_front.sv", parameters, images)
