"""Check, and if need be install, what the other commands use."""

import shutil
from collections.abc import Callable
from importlib import metadata
from typing import NamedTuple

from find_libpython import find_libpython

from hls4ml_flow.errors import FlowError
from hls4ml_flow.tools import Tool, cache_folder, find_compiler, find_tool


class Finding(NamedTuple):
    name: str
    found: bool
    required: bool
    detail: str


def doctor() -> list[Finding]:
    libpython, vitis = find_libpython(), shutil.which("vitis-run")
    vivado = shutil.which("vivado")
    return [
        *(_package(name, "Reinstall hls4ml-flow.") for name in ("hls4ml", "cocotb", "onnxruntime")),
        _program("verilator", lambda: find_tool("verilator")),
        _program("yosys", lambda: find_tool("yosys")),
        *(_package(f"yowasp-nextpnr-{f}", "Reinstall hls4ml-flow.") for f in ("ecp5", "ice40")),
        _program("C++ compiler", find_compiler),
        Finding(
            "libpython", bool(libpython), True, libpython or "Install your system's libpython."
        ),
        _package("torch", "Only `train` and PyTorch models need the torch extra.", required=False),
        Finding("Vitis HLS", bool(vitis), False, vitis or "Only synthesis of hls/ needs it."),
        Finding("Vivado", bool(vivado), False, vivado or "Only bitstreams for AMD parts need it."),
        Finding("cache", True, False, str(cache_folder())),
    ]


def _package(name: str, remedy: str, required: bool = True) -> Finding:
    try:
        return Finding(name, True, required, metadata.version(name))
    except metadata.PackageNotFoundError:
        return Finding(name, False, required, remedy)


def _program(name: str, find: Callable[[], Tool]) -> Finding:
    try:
        tool = find()
        tool.run("--version")
    except (FlowError, OSError) as error:
        return Finding(name, False, True, str(error))
    return Finding(name, True, True, f"{tool.version} at {tool.path}")
