"""Projects for AMD parts, and running them in Vivado."""

import shutil
from pathlib import Path

from hls4ml_flow.boards.ip import LIBRARY, VENDOR, write_ip
from hls4ml_flow.boards.project import Project
from hls4ml_flow.boards.uart_top import TOP, pin_constraints, write_uart_top
from hls4ml_flow.console import progress
from hls4ml_flow.errors import FlowError
from hls4ml_flow.sources import render
from hls4ml_flow.tools import ToolFailure, run
from hls4ml_flow.verification.report import Routed

COMMAND: tuple[str, ...] = ("vivado", "-mode", "batch", "-source", "build.tcl")
_RESULT = "result.txt"
_WIDEST_DMA_BEAT = 1024


def write(folder: Path, project: Project) -> None:
    design, board = project.design, project.board
    if board.processor:
        if (bits := design.record.hardware.input_beat_bits) > _WIDEST_DMA_BEAT:
            raise FlowError(
                f"A row is a beat of {bits:,} bits, past AXI DMA's {_WIDEST_DMA_BEAT:,}. "
                "Feed the packaged IP from your own logic, or build without --unrolled."
            )
        files = [f"ip/{path}" for path in ("component.xml", *write_ip(folder / "ip", design))]
    else:
        files = [f"src/{name}" for name in write_uart_top(folder / "src", project)] + ["pins.xdc"]
        (folder / "pins.xdc").write_text(pin_constraints(project))
    script = render(
        "vivado/build.tcl.j2",
        name=design.unique_name,
        vlnv=f"{VENDOR}:{LIBRARY}:{design.unique_name}",
        board=board,
        top="system_wrapper" if board.processor else TOP,
        files=files,
        clock_mhz=project.clock_mhz,
        watchdog_cycles=project.watchdog_cycles,
        beat_bits=design.record.hardware.input_beat_bits,
        result_file=_RESULT,
    )
    (folder / "build.tcl").write_text(script)


def is_installed() -> bool:
    return shutil.which(COMMAND[0]) is not None


def implement(project: Project) -> Routed:
    result, bitstream = project.folder / _RESULT, project.folder / project.bitstream
    for stale in (result, bitstream):
        stale.unlink(missing_ok=True)
    failure = ToolFailure("Vivado ended without a bitstream.")
    try:
        with progress("Running Vivado"):
            run(COMMAND, project.folder)
    except ToolFailure as error:
        failure = error
    if result.exists():
        facts = dict(line.split(maxsplit=1) for line in result.read_text().splitlines())
        version, setup, hold = (
            facts.pop("version"),
            float(facts.pop("setup")),
            float(facts.pop("hold")),
        )
        if not (met := min(setup, hold) >= 0) or bitstream.exists():
            fmax = 1000 / (1000 / project.clock_mhz - setup)
            cells: dict[str, tuple[int, int | None]] = {k: (int(n), None) for k, n in facts.items()}
            return project.routed(met, fmax, cells, {"vivado": version})
    raise ToolFailure(f"{failure}\nSee {project.folder / 'vivado.log'}.")
