"""A quantized monitor as hardware: on the engine, or unrolled."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hls4ml_flow.boards.catalogue import Board
from hls4ml_flow.boards.needs import area_of
from hls4ml_flow.boards.sample_sizing import keeping_up, sample_hardware, units_for
from hls4ml_flow.boards.sizing import Sizer
from hls4ml_flow.boards.unrolled import size_pipeline
from hls4ml_flow.hls.graph import model_graph
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.unrolled.monitor import write_pipeline
from hls4ml_flow.verification.design import DesignRecord, Hardware
from hls4ml_flow.verilog.layout import Layout
from hls4ml_flow.verilog.lowering import lower
from hls4ml_flow.verilog.monitor import other_multipliers, write_monitor


class Budget(NamedTuple):
    clock_mhz: float
    board: Board | None
    slots: int
    multipliers: int | None = None
    cycles: int | None = None
    spare_bits: int = 0
    deployed: DesignRecord | None = None
    """Its hardware takes the place of all the others."""


class Architecture(NamedTuple):
    hardware: Hardware
    layout: Layout
    write: Callable[[Path, str, int, int], bytes | None]
    """The RTL, given its folder, top, watchdog and design id. Returns any update image."""


def unrolled_for(monitor: Monitor, fixed: FixedMonitor, budget: Budget) -> Architecture:
    pipeline, hardware = size_pipeline(monitor, fixed, budget.clock_mhz, budget.board)
    return Architecture(
        hardware.replace(estimated_area=area_of(pipeline.layout, budget.board)),
        pipeline.layout,
        lambda folder, top, *identity: write_pipeline(folder, top, fixed, pipeline, *identity),
    )


def engine_for(monitor: Monitor, fixed: FixedMonitor, budget: Budget) -> Architecture:
    clock, board, slots, multipliers, cycles, spare_bits, deployed = budget
    lowered, _ = lower(model_graph(fixed.network, "Verilog", "engine"))
    units = units_for(fixed.front.spectrum, clock, board, deployed.layout if deployed else None)
    sizer = Sizer(lowered, fixed, monitor.front.features, slots, spare_bits, units)
    assembly, latency = (
        sizer.like(deployed.layout)
        if deployed
        else keeping_up(sizer, board, multipliers, cycles, clock)
    )
    layout, shape = assembly.layout, assembly.program.shape
    deployed_area = deployed.hardware.estimated_area if deployed else None
    hardware = Hardware(
        macs=monitor.network.macs(),
        multipliers=shape.multipliers,
        other_multipliers=other_multipliers(layout),
        weight_bits=assembly.program.weight_bits,
        input_beat_bits=32 * int(layout.samples.get("WORDS", shape.ways)),
        engine=shape,
        serial_front=bool(layout.front["SERIAL"]),
        machine_slots=slots,
        estimated_latency_cycles=latency,
        estimated_area=deployed_area or area_of(layout, board),
        samples=sample_hardware(sizer, latency, clock),
    )
    return Architecture(
        hardware,
        layout,
        lambda folder, top, *identity: write_monitor(folder, top, fixed, assembly, *identity),
    )
