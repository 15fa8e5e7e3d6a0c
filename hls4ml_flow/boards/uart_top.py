"""The top of a board that talks through a UART: its sources, its clock and its pins."""

import re
import shutil
import tempfile
from pathlib import Path

from hls4ml_flow.boards.catalogue import Board, Pins
from hls4ml_flow.boards.needs import frame_bytes
from hls4ml_flow.boards.project import Project
from hls4ml_flow.errors import FlowError
from hls4ml_flow.sources import FIRMWARE, render
from hls4ml_flow.tools import ToolFailure, run_yowasp
from hls4ml_flow.verilog.monitor import monitor_ports
from hls4ml_flow.verilog.top import CLOCK_PORTS, port_names, rtl_sources, with_dependencies

TOP = "board_top"
_FEWEST_CYCLES_PER_BIT = 6
_BAUD_ERROR = 0.02
_CLOCK_ERROR = 0.001
_VCO_MHZ = {"xc7": (600, 1200), "xcup": (800, 1600)}
"""What an MMCM's oscillator may run at, in the slowest speed grade."""
_ACHIEVED = r"clkout0 frequency: ([\d.]+)|([\d.]+) MHz \(achieved"


def write_uart_top(folder: Path, project: Project) -> list[str]:
    """Write a folder like `rtl/`, whose top is `TOP`. Returns its sources and memory files."""
    design, board, clock_mhz = project.design, project.board, project.clock_mhz
    pins, i2s = board.pins, project.i2s
    assert pins
    rtl, ways = design.folder / "rtl", design.record.hardware.input_beat_bits // 32
    divisor = round(clock_mhz * 1e6 / pins.baud)
    if (
        divisor < _FEWEST_CYCLES_PER_BIT
        or abs(divisor * pins.baud / clock_mhz / 1e6 - 1) > _BAUD_ERROR
    ):
        raise FlowError(
            f"A clock of {clock_mhz:g} MHz cannot time {pins.baud} baud. Choose a multiple of it, "
            f"{_FEWEST_CYCLES_PER_BIT} or more, or lower `baud` in a copy of the board's file."
        )
    folder.mkdir(parents=True)
    monitor = rtl_sources(rtl)
    parts = [*(FIRMWARE / "uart").glob("*.sv")]
    if i2s:
        used = ["receiver", "source", *["clocks"] * i2s.is_master]
        parts += [FIRMWARE / "i2s" / f"hf_i2s_{part}.sv" for part in used]
    sources = [*monitor, *(p for p in with_dependencies(parts) if rtl / p.name not in monitor)]
    for path in [*sources, *(rtl / name for name in design.memory_files())]:
        shutil.copyfile(path, folder / path.name)
    texts, pll_ports = {}, None
    if clock_mhz != pins.oscillator_mhz:
        texts["hf_pll.v"], pll_ports = _pll(board, pins, clock_mhz)
    ports = [*CLOCK_PORTS, *monitor_ports(ways)]
    bridge = {port: port for port in port_names(FIRMWARE / "uart" / "hf_bridge.sv")}
    if i2s:
        bridge |= {f"s_axis_{s}": f"host_{s}" for s in ("tdata", "tuser", "tvalid", "tready")}
    texts[f"{TOP}.v"] = render(
        "board.v.j2",
        name=TOP,
        title=board.title,
        pins=pins,
        clock_mhz=clock_mhz,
        divisor=divisor,
        pll_ports=pll_ports,
        ways=ways,
        family=board.family,
        i2s=i2s,
        bridge_parameters={
            "WAYS": 1 if i2s else ways,
            "FRAME_BYTES": frame_bytes(design.record.layout),
            "SAMPLE_SOURCE": 2 if i2s else int(bool(design.record.layout.samples)),
        },
        bridge_nets=bridge | {"write_ready": "s_axil_awready"},
        monitor=design.record.name,
        monitor_ports=ports,
        monitor_parameters={
            "WATCHDOG_CYCLES": f"32'd{project.watchdog_cycles}",
            "SELF_TEST_AT_RESET": 1,
        },
        monitor_nets={port.name: port.name for port in ports},
    )
    for name, text in texts.items():
        (folder / name).write_text(text)
    names = [*(path.name for path in sources), *texts]
    (folder / "files.f").write_text("\n".join(names) + "\n")
    return [*names, *design.memory_files()]


def pin_constraints(project: Project) -> str:
    board, i2s = project.board, project.i2s
    assert board.pins
    return render(
        "pins.j2",
        family=board.family,
        pins=board.pins,
        places=board.pins.places | (i2s.places if i2s else {}),
        i2s=i2s,
        clock_mhz=project.clock_mhz,
    )


def _pll(board: Board, pins: Pins, clock_mhz: float) -> tuple[str, tuple[str, str]]:
    """The module `hf_pll`, and the names of its clock input and output."""
    oscillator, ports = pins.oscillator_mhz, ("clkin", "clkout0")
    if board.uses_vivado:
        multiplier, divider = _mmcm_ratio(board, oscillator, clock_mhz)
        made = oscillator * multiplier / divider
        settings = {"multiplier": multiplier, "divider": divider}
        text = render("mmcm.v.j2", oscillator_mhz=oscillator, clock_mhz=made, **settings)
    else:
        program, options = "ecppll", []
        if board.family == "ice40":
            program, ports = "icepll", ("clock_in", "clock_out")
            options = ["-m", "-p"] if pins.clock_on_pll_pad else ["-m"]
        options += ["-i", f"{oscillator:g}", "-o", f"{clock_mhz:g}", "-n", "hf_pll", "-f", "pll.v"]
        with tempfile.TemporaryDirectory(prefix="hls4ml-flow-") as scratch:
            try:
                log = run_yowasp(program, *options, cwd=Path(scratch))
            except ToolFailure as error:
                raise FlowError(f"{error}\nChoose another --clock.") from error
            text = Path(scratch, "pll.v").read_text()
        made = float("".join(re.findall(_ACHIEVED, log)[0]))
    if abs(made / clock_mhz - 1) > _CLOCK_ERROR:
        raise FlowError(
            f"The {board.title}'s PLL cannot make {clock_mhz:g} MHz. "
            f"The nearest is --clock {made:g}."
        )
    return text, ports


def _mmcm_ratio(board: Board, oscillator: float, clock_mhz: float) -> tuple[float, float]:
    """The multiplier and divider, in eighths, that come nearest with the VCO well within range."""
    low, high = _VCO_MHZ[board.family]
    ratios = [
        (multiplier, min(128, max(2, round(8 * multiplier * oscillator / clock_mhz) / 8)))
        for multiplier in (eighths / 8 for eighths in range(2 * 8, 64 * 8 + 1))
        if low <= multiplier * oscillator <= high
    ]
    if not ratios:
        raise FlowError(
            f"The {board.title}'s PLL cannot run from {oscillator:g} MHz. "
            f"Give --clock {oscillator:g}, which needs none."
        )

    def badness(ratio: tuple[float, float]) -> tuple[float, float]:
        vco = oscillator * ratio[0]
        return round(abs(vco / ratio[1] - clock_mhz), 6), abs(vco - 1000)

    return min(ratios, key=badness)
