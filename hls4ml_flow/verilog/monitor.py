"""The monitor IP: the engine between its front end and its score, alarm and registers."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hls4ml_flow.quantize.front import WORD_BITS
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.network import SCORE_BITS
from hls4ml_flow.sources import render
from hls4ml_flow.verilog import update
from hls4ml_flow.verilog.front import front_part
from hls4ml_flow.verilog.images import Image, Parameters
from hls4ml_flow.verilog.layout import Layout
from hls4ml_flow.verilog.program import Program
from hls4ml_flow.verilog.registers import register_fields
from hls4ml_flow.verilog.room import Room, misfit, refit
from hls4ml_flow.verilog.sample_top import SAMPLE_PORTS, row_top, write_sample_top
from hls4ml_flow.verilog.schedule import Shape, ceil_div
from hls4ml_flow.verilog.spectrum import Units, sample_words_per_beat, spectrum_parameters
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
    "command_written command_smoothed busy read_ready write ends_packet model_rst hold_rows idle "
    "row_taken row_valid flush testing score_done action_code_write image_word_write model_tested "
    "load_stall stall sample_lost"
)
_WORDS = (
    "command_value read_value write_data write_mask read_data test_score image_word_next "
    "hardware_id design_id"
)
_BUSES = {"command": 3, "command_slot": 16, "command_feature": 12, "write_address": 12}
_BUSES |= {"read_address": 12, "action_code_next": 2, "model_state": 3}


@dataclass(frozen=True)
class Assembly:
    """A monitor's parts, sized and filled."""

    program: Program
    front: Part
    back: Part
    layout: Layout


def cycles_around_engine(fixed: FixedMonitor, shape: Shape, serial: bool = False) -> int:
    """What the header, front end and score add to the engine's latency, for the last regime."""
    front = fixed.front
    columns, slopes = len(front.regimes.columns), 0 if front.slope is None else front.slope.shape[1]
    header = ceil_div(columns + front.has_state, shape.ways)
    search = len(fixed.threshold) * (2 * columns if serial else 1) + 1 if columns else 0
    conditioning = 5 + 3 * bool(slopes) + 4 * bool(front.machines)
    if serial:  # With the levels and the debounce, which then follow the score.
        period = max(slopes + 4, 11 * bool(front.machines))
        conditioning = (front.mean.shape[1] - 1) * (period - 1) + slopes + 7
        conditioning += 7 * bool(front.machines) + 37
    window = ceil_div(front.gain.shape[1], shape.ways) + 2 if front.window > 1 else 0
    conditioning += 3 * shape.deep  # Two of them are in the score.
    return header + search + conditioning + window + 3 + shape.ways.bit_length()


def assemble_monitor(
    fixed: FixedMonitor,
    features: tuple[str, ...],
    program: Program,
    slots: int,
    *,
    serial: bool = False,
    spare_bits: int = 0,
    like: Layout | None = None,
    units: Units | None = None,
) -> Assembly:
    """With `like`, the parts take that layout, or the model is refused."""
    front_room, engine_room, back_room = (
        Room(getattr(like, part, None), spare_bits) for part in ("front", "engine", "back")
    )
    ways, network = program.shape.ways, fixed.network
    assert program.value_bits == network.bits
    regimes = front_room.size("REGIMES", len(fixed.threshold))
    common: Parameters = {
        "WAYS": ways,
        "VALUE_BITS": network.bits,
        "REGIMES": regimes,
        "SLOTS": slots,
        **program.shape.depth,
    }
    front = front_part(fixed.front, common, serial, front_room)
    program = refit(program, engine_room)
    squares = sum(network.sizes()[name] for name in {network.residual, *network.terms})
    sum_bits = 2 * network.bits + max(squares, ways).bit_length()
    parameters: Parameters = {
        **common,
        "CONTRIBUTIONS": network.sizes()[network.contributions],
        "SUM_BITS": max(sum_bits, network.score_shift + SCORE_BITS + 1),
        "SCORE_SHIFT": network.score_shift,
        "HAS_OTHER_TERMS": int(network.terms != (network.residual,)),
        "DEBOUNCE_NEEDED": f"6'd{fixed.debounce.needed}",
        "DEBOUNCE_WINDOW": f"6'd{fixed.debounce.window}",
    }
    levels = Image.pack([(np.column_stack([fixed.threshold, fixed.warning]), SCORE_BITS)])
    back = Part(
        "monitor/hf_back.sv", back_room.check(parameters), {"LEVEL": levels.padded(2 * regimes)}
    )
    memories = {**front.images, **program.images, **back.images}
    fractions = zip(features, fixed.front.word_fractions.tolist(), strict=True)
    layout = Layout(
        front=front.parameters,
        engine=program.parameters,
        back=back.parameters,
        memories={name: (image.width, image.depth) for name, image in memories.items()},
        inputs=[(c.name, c.fraction_bits, c.states) for c in fixed.front.regimes.columns]
        + [(name, bits, ()) for name, bits in fractions],
        samples=spectrum_parameters(fixed.front, units) if units else {},
    )
    for ours, theirs in zip(layout.inputs, like.inputs, strict=True) if like else ():
        if ours != theirs:
            cause = f"its {ours[0]!r} has another range than the hardware's"
            if ours[0] != theirs[0]:
                cause = f"it takes {ours[0]!r} where the hardware takes {theirs[0]!r}"
            elif ours[2] != theirs[2]:
                cause = f"its {ours[0]!r} has the states {[*ours[2]]}, not {[*theirs[2]]}"
            raise misfit(cause, "Train it on the same columns and conditions")
    assert like is None or layout == like
    return Assembly(program, front, back, layout)


def other_multipliers(layout: Layout) -> int:
    """Those outside the array: conditioning, slopes, tables, element-wise products and squares."""
    slopes = 0 if layout.front["SERIAL"] else int(layout.front["SLOPES"])
    in_engine = ("SEGMENT" in layout.memories) + int(layout.engine["HAS_MULTIPLIER"])
    return int(layout.engine["WAYS"]) * (2 + slopes + in_engine)


def monitor_ports(ways: int) -> list[Port]:
    beat = {"tdata": WORD_BITS * ways, "tkeep": WORD_BITS // 8 * ways, "tuser": 1, "tlast": 1}
    return [
        *stream_ports("s_axis", beat),
        *stream_ports("m_axis", {"tdata": RESULT_BITS, "tkeep": RESULT_BITS // 8, "tlast": 1}),
        *(
            Port(direction, f"s_axil_{signal}", width)
            for direction, signals in _AXI_LITE.items()
            for signal, width in signals.items()
        ),
        *(Port("output", pin) for pin in ("alarm", "healthy", "irq")),
    ]


def write_monitor(
    folder: Path,
    name: str,
    fixed: FixedMonitor,
    assembly: Assembly,
    watchdog_cycles: int,
    design_id: int,
) -> bytes:
    """Write the RTL, and return the image that loads the same model in the field."""
    program, layout, ways = assembly.program, assembly.layout, assembly.program.shape.ways
    signature = update.self_test_signature(fixed.network, ways)
    identity = {
        "DESIGN": Image.pack([(design_id, 32)]),
        "SIGNATURE": Image.pack([(signature, update.SIGNATURE_BITS)]),
    }
    memories = {**identity, **assembly.front.images, **program.images, **assembly.back.images}
    sections = update.sections(memories, layout.hardware_id)
    model = Part(
        "update/hf_model.sv",
        {
            **{key: layout.engine[key] for key in ("WAYS", "VALUE_BITS", "INPUT_GROUPS")},
            **program.shape.depth,
            **update.loader_parameters(sections),
            "HARDWARE_ID": f"32'h{layout.hardware_id:08x}",
            "SELF_TEST_AT_RESET": "SELF_TEST_AT_RESET",
        },
        identity,
    )
    engine, nets = engine_part(program)
    nets |= dict.fromkeys(_FLAGS.split(), 1) | dict.fromkeys(_WORDS.split(), 32) | _BUSES
    for net, count in (("regime", "REGIMES"), ("slot", "SLOTS")):
        nets[net] = max(0, int(layout.back[count]) - 1).bit_length()
    nets["row_values"] = nets["in_values"]
    ports, back = monitor_ports(ways), {**layout.back, "WATCHDOG_CYCLES": "WATCHDOG_CYCLES"}
    back["SERIAL"] = layout.front["SERIAL"]
    top_parameters: Parameters = {
        "WATCHDOG_CYCLES": f"32'd{watchdog_cycles}",
        "SELF_TEST_AT_RESET": 0,
    }
    assignments = {"model_rst": "!aresetn || flush", "m_axis_tkeep": "16'hffff"}
    assignments["m_axis_tlast"] = "ends_packet"
    if layout.samples:
        ports, back["HAS_SAMPLES"] = [*ports, *SAMPLE_PORTS], 1
        for port in SAMPLE_PORTS:
            del nets[port.name]
    else:
        assignments["sample_lost"] = "1'b0"
    write_rtl(
        folder,
        row_top(name, layout),
        "Rows in, health scores and alarms out. interface.json gives the formats.",
        ports,
        nets,
        [
            assembly.front,
            model,
            replace(engine, nets={"rst": "model_rst"}),
            replace(assembly.back, parameters=back),
            Part("monitor/hf_axil.sv", program.shape.depth),
        ],
        assignments=assignments,
        generated={"hf_registers.sv": render("hf_registers.sv.j2", fields=register_fields())},
        top_parameters=top_parameters,
    )
    if spectrum := fixed.front.spectrum:
        ports = monitor_ports(sample_words_per_beat(spectrum))
        write_sample_top(folder, name, spectrum, layout, ports, top_parameters)
    return update.image_file(sections, layout.hardware_id, design_id)
