"""Lint with Verilator, and cell counts from Yosys."""

import json
import shutil
import tempfile
from pathlib import Path

from hls4ml_flow.errors import FlowError
from hls4ml_flow.tools import find_tool
from hls4ml_flow.verilog.top import rtl_sources

SCRIPTS = {
    "xc7": "synth_xilinx -family xc7 -flatten -noiopad",
    "ecp5": "synth_ecp5",
    "ice40": "synth_ice40 -dsp",
}


def lint(folder: Path, top: str) -> None:
    """Raise unless `verilator --lint-only -Wall` has nothing to say."""
    options = ["--lint-only", "-Wall", "--top-module", top, "-f", "files.f"]
    find_tool("verilator").run(*options, cwd=folder)


def synthesise(folder: Path, top: str, family: str) -> dict[str, int]:
    if family not in SCRIPTS:
        raise FlowError(f"There is no family {family!r}. Choose one of {', '.join(SCRIPTS)}.")
    sources = " ".join(source.name for source in rtl_sources(folder))
    script = f"read_verilog -defer -sv {sources}; {SCRIPTS[family]} -top {top}"
    with tempfile.TemporaryDirectory(prefix="hls4ml-flow-") as scratch:
        copy = shutil.copytree(folder, Path(scratch, "rtl"))
        find_tool("yosys").run("-q", "-p", f"{script}; tee -q -o cells.json stat -json", cwd=copy)
        return dict(json.loads((copy / "cells.json").read_text())["design"]["num_cells_by_type"])
