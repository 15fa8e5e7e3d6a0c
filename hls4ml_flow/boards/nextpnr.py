"""Projects for Lattice parts, and running them through Yosys, nextpnr and the packers."""

import json
import shlex
from importlib.metadata import version
from pathlib import Path

from hls4ml_flow.boards.needs import needs_of
from hls4ml_flow.boards.project import Project
from hls4ml_flow.boards.uart_top import TOP, pin_constraints, write_uart_top
from hls4ml_flow.console import progress
from hls4ml_flow.tools import ToolFailure, find_tool, run_yowasp
from hls4ml_flow.verification.report import Routed
from hls4ml_flow.verilog.synthesis import SCRIPTS

COMMAND: tuple[str, ...] = ("sh", "build.sh")
NETLIST = "netlist.v"
_SYNTHESISE = ("yosys", "-q", "-l", "yosys.log", "synthesise.ys")
_REPORT = "nextpnr.json"


def write(folder: Path, project: Project) -> None:
    board = project.board
    sources = [
        f"src/{n}" for n in write_uart_top(folder / "src", project) if not n.endswith(".mem")
    ]
    synthesis = f"{SCRIPTS[board.family]} -top {TOP}"
    steps = [f"read_verilog -defer -sv {' '.join(sources)}", synthesis]
    if any(map(board.takes_large_ram, needs_of(project.design.record.layout, board).memories)):
        # Yosys would rather use many small RAM blocks than a large one that is mostly empty.
        steps[1:] = [
            f"{synthesis} -run :map_ram",
            'setattr -set ram_style "huge" a:single_port',
            f"{synthesis} -spram -run map_ram:",
        ]
    steps += ["write_json netlist.json", f"write_verilog -noattr {NETLIST}"]
    (folder / _SYNTHESISE[-1]).write_text("\n".join(steps) + "\n")
    (folder / _constraints(project)).write_text(pin_constraints(board))
    commands = map(shlex.join, (_SYNTHESISE, _route(project), _pack(project)))
    lines = ["#!/bin/sh", "# What `hls4ml-flow bitstream` runs, for tools of your own on PATH."]
    lines += ['cd "$(dirname "$0")" || exit', "set -e", *commands]
    (folder / COMMAND[-1]).write_text("\n".join(lines) + "\n")


def is_installed() -> bool:
    return True


def synthesise(project: Project) -> None:
    with progress("Synthesising"):
        find_tool("yosys").run(*_SYNTHESISE[1:], cwd=project.folder)


def implement(project: Project) -> Routed:
    folder = project.folder
    for stale in (_REPORT, project.bitstream):
        (folder / stale).unlink(missing_ok=True)
    synthesise(project)
    try:
        with progress("Placing and routing"):
            run_yowasp(*_route(project), "--timing-allow-fail", cwd=folder)
    except ToolFailure as error:
        raise ToolFailure(
            f"{error}\nSee {folder / 'nextpnr.log'}. If the part is full, build with fewer "
            "--multipliers or choose a larger board."
        ) from error
    report = json.loads((folder / _REPORT).read_text())
    (clock,) = report["fmax"].values()
    if met := clock["achieved"] >= project.clock_mhz:
        with progress("Packing the bitstream"):
            run_yowasp(*_pack(project), cwd=folder)
    cells = {k: (n["used"], n["available"]) for k, n in report["utilization"].items() if n["used"]}
    router = _route(project)[0]
    tools = {"yosys": find_tool("yosys").version, router: version(f"yowasp-{router}")}
    return project.routed(met, clock["achieved"], cells, tools)


def _constraints(project: Project) -> str:
    return "pins.pcf" if project.board.family == "ice40" else "pins.lpf"


def _route(project: Project) -> list[str]:
    board = project.board
    command = [f"nextpnr-{board.family}", f"--{board.part}", "--package", str(board.package)]
    if board.family == "ice40":
        command += ["--pcf", _constraints(project), "--asc", "routed.txt"]
    else:
        command += ["--lpf", _constraints(project), "--textcfg", "routed.txt"]
        command += ["--speed", str(board.speed)] if board.speed else []
    command += ["--json", "netlist.json", "--freq", f"{project.clock_mhz:g}", "--seed", "1"]
    return [*command, "--report", _REPORT, "--quiet", "--log", "nextpnr.log"]


def _pack(project: Project) -> list[str]:
    packer = ["icepack"] if project.board.family == "ice40" else ["ecppack", "--compress"]
    return [*packer, "routed.txt", project.bitstream]
