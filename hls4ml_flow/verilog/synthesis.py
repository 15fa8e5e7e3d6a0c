"""Lint with Verilator, and cell counts from Yosys."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from hls4ml_flow.errors import FlowError
from hls4ml_flow.tools import find_tool
from hls4ml_flow.verilog.top import rtl_sources

SCRIPTS = {
    "xc7": "synth_xilinx -family xc7 -flatten -noiopad",
    "ecp5": "synth_ecp5",
    "ice40": "synth_ice40 -dsp",
}
_XC7_LUTS = {
    cell: luts
    for luts, cells in {
        1: "LUT1 LUT2 LUT3 LUT4 LUT5 LUT6 INV SRL16E SRLC32E RAM32X1S RAM64X1S",
        2: "RAM32X1D RAM64X1D RAM128X1S",
        4: "RAM32M RAM64M RAM128X1D RAM256X1S",
    }.items()
    for cell in cells.split()
}


def lint(folder: Path, top: str) -> None:
    """Raise unless `verilator --lint-only -Wall` has nothing to say."""
    options = ["--lint-only", "-Wall", "--top-module", top, "-f", "files.f"]
    find_tool("verilator").run(*options, cwd=folder)


def synthesise(folder: Path, top: str, family: str) -> dict[str, int]:
    return cells_in(reports(folder, top, family, "stat -json")[0])


def reports(folder: Path, top: str, family: str, *commands: str) -> list[str]:
    """What each Yosys command prints, after synthesis."""
    if family not in SCRIPTS:
        raise FlowError(f"There is no family {family!r}. Choose one of {', '.join(SCRIPTS)}.")
    sources = " ".join(source.name for source in rtl_sources(folder))
    steps = [f"read_verilog -defer -sv {sources}", f"{SCRIPTS[family]} -top {top}"]
    steps += [f"tee -q -o {at}.txt {command}" for at, command in enumerate(commands)]
    with tempfile.TemporaryDirectory(prefix="hls4ml-flow-") as scratch:
        copy = shutil.copytree(folder, Path(scratch, "rtl"))
        find_tool("yosys").run("-q", "-p", "; ".join(steps), cwd=copy)
        return [(copy / f"{at}.txt").read_text() for at in range(len(commands))]


def cells_in(statistics: str) -> dict[str, int]:
    """From what `stat -json` prints."""
    return dict(json.loads(statistics)["design"]["num_cells_by_type"])


def xc7_area(cells: Mapping[str, int]) -> tuple[int, int, int]:
    """LUTs, whatever they serve as; DSP blocks; and RAM blocks of 18 kbit."""
    luts = sum(_XC7_LUTS.get(cell, 0) * count for cell, count in cells.items())
    return luts, cells.get("DSP48E1", 0), cells.get("RAMB18E1", 0) + 2 * cells.get("RAMB36E1", 0)
