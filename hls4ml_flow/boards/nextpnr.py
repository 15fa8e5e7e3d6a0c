"""Projects for Lattice parts, and running them through Yosys, nextpnr and the packers."""

import json
import shlex
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

from hls4ml_flow.boards.deep import DEEPEST_IN_LUTS
from hls4ml_flow.boards.floorplan import block_sites
from hls4ml_flow.boards.needs import needs_of
from hls4ml_flow.boards.project import Project
from hls4ml_flow.boards.uart_top import TOP, pin_constraints, write_uart_top
from hls4ml_flow.console import progress
from hls4ml_flow.sources import render
from hls4ml_flow.tools import ToolFailure, find_tool, run_yowasp
from hls4ml_flow.verification.report import Routed
from hls4ml_flow.verilog.synthesis import SCRIPTS

COMMAND: tuple[str, ...] = ("sh", "build.sh")
NETLIST = "netlist.v"
_SYNTHESISE = ("yosys", "-q", "-l", "yosys.log", "synthesise.ys")
_REPORT = "nextpnr.json"
_COMPARISONS = "comparisons.v"


def write(folder: Path, project: Project) -> None:
    sources = [
        f"src/{n}" for n in write_uart_top(folder / "src", project) if not n.endswith(".mem")
    ]
    reading = f"read_verilog -defer -sv -DHF_{project.board.family.upper()}"
    steps = [f"{reading} {' '.join(sources)}", *_synthesis(project)]
    steps += [
        f'setattr -set BEL "{site}" c:{name} t:MULT18X18D %i'
        for name, site in _floorplan(project).items()
    ]
    steps += ["write_json netlist.json", f"write_verilog -noattr {NETLIST}"]
    (folder / _SYNTHESISE[-1]).write_text("\n".join(steps) + "\n")
    (folder / _constraints(project)).write_text(pin_constraints(project))
    if project.board.family == "ice40":
        (folder / _COMPARISONS).write_text(render(f"{_COMPARISONS}.j2"))
    commands = map(shlex.join, (_SYNTHESISE, _route(project), _pack(project)))
    lines = ["#!/bin/sh", "# What `hls4ml-flow bitstream` runs, for tools of your own on PATH."]
    lines += ['cd "$(dirname "$0")" || exit', "set -e", *commands]
    (folder / COMMAND[-1]).write_text("\n".join(lines) + "\n")


def is_installed() -> bool:
    return True


def synthesise(project: Project) -> None:
    with progress("Synthesising"):
        find_tool("yosys").run(*_SYNTHESISE[1:], cwd=project.folder)


def packed(project: Project) -> dict[str, int]:
    """The cells of each kind that it takes, without placing them."""
    synthesise(project)
    command = _route(project)
    del command[(at := command.index("routed.txt")) - 1 : at + 1]  # There is nothing to write.
    run_yowasp(*command, "--pack-only", cwd=project.folder)
    report = json.loads((project.folder / _REPORT).read_text())
    return {cell: count["used"] for cell, count in report["utilization"].items()}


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
    bit_clocks = [report["fmax"].pop(name) for name in list(report["fmax"]) if "i2s_sck" in name]
    fmax = min(clock["achieved"] for clock in report["fmax"].values())
    if met := fmax >= project.clock_mhz and all(
        clock["achieved"] >= clock["constraint"] for clock in bit_clocks
    ):
        with progress("Packing the bitstream"):
            run_yowasp(*_pack(project), cwd=folder)
    cells = {k: (n["used"], n["available"]) for k, n in report["utilization"].items() if n["used"]}
    router = _route(project)[0]
    tools = {"yosys": find_tool("yosys").version, router: version(f"yowasp-{router}")}
    return project.routed(met, fmax, cells, tools)


def _synthesis(project: Project) -> list[str]:
    """Yosys's own script for the family, with steps put in before the labels where it wastes."""
    board, needs = project.board, needs_of(project.design.record.layout, project.board)
    extra: dict[str, list[str]] = {"coarse": [], "map_ram": []}
    if board.family == "ice40":
        extra["coarse"] += [f"opt_expr; opt_clean; wreduce; techmap -map {_COMPARISONS}"]
        # It makes small memories of flip-flops, and cells run out before RAM blocks do.
        extra["map_ram"] += [
            'setattr -set ram_style "block" a:no_rw_check r:SIZE>2 %i r:WIDTH>1 %i'
        ]
    if (soft := board.soft_bits_for(needs)) > 1:
        # It spends four of an iCE40's eight DSP blocks on one 18-bit square.
        sizes = ["A_MAXWIDTH=16", "B_MAXWIDTH=16", "Y_MINWIDTH=11", "NAME=$__MUL16X16"]
        sizes += [f"{port}_MINWIDTH={soft + 1}" for port in "AB"]
        extra["coarse"] += [
            "opt -nodffe -nosdff; wreduce; opt_clean; wreduce t:$mul",
            "techmap -map +/mul2dsp.v -map +/ice40/dsp_map.v -D DSP_" + " -D DSP_".join(sizes),
            "chtype -set $mul t:$__soft_mul; alumacc t:$mul",
        ]
    if any(map(board.takes_large_ram, needs.memories)):
        # It would rather use many small RAM blocks than a large one that is mostly empty.
        extra["map_ram"] += ['setattr -set ram_style "huge" a:single_port']
    if board.family == "ecp5" and project.design.record.hardware.engine.deep:
        short = f"r:SIZE<={DEEPEST_IN_LUTS} c:*weight_memory* %d"
        extra["map_ram"] += [f'setattr -set ram_style "distributed" {short}']
    return [
        step
        for start, end in pairwise(["", *filter(extra.get, extra), ""])
        for step in (f"{SCRIPTS[board.family]} -top {TOP} -run {start}:{end}", *extra.get(end, ()))
    ]


def _floorplan(project: Project) -> dict[str, str]:
    record = project.design.record
    deep = record.hardware.engine.deep
    return block_sites(project.board.part, record.layout.engine) if deep else {}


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
        command += ["--placer", "static"] if _floorplan(project) else []
    command += ["--json", "netlist.json", "--freq", f"{project.clock_mhz:g}", "--seed", "1"]
    return [*command, "--report", _REPORT, "--quiet", "--log", "nextpnr.log"]


def _pack(project: Project) -> list[str]:
    packer = ["icepack"] if project.board.family == "ice40" else ["ecppack", "--compress"]
    return [*packer, "routed.txt", project.bitstream]
