"""A folder of RTL: hand-written modules, memory images, and a generated Verilog top."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hls4ml_flow.sources import FIRMWARE, render
from hls4ml_flow.verilog.images import Image, Parameters
from hls4ml_flow.verilog.program import Program

LOAD_BUS_BITS = 31


class Port(NamedTuple):
    direction: str
    name: str
    width: int = 1


CLOCK_PORTS = (Port("input", "aclk"), Port("input", "aresetn"))


@dataclass(frozen=True)
class Part:
    """An instance of a hand-written module. Its ports connect to nets of the same names."""

    source: str
    """Under `firmware/`."""
    parameters: Parameters = field(default_factory=dict)
    images: Mapping[str, Image] = field(default_factory=dict)
    """By the prefix of the parameter that names each one's file."""
    nets: Mapping[str, str] = field(default_factory=dict)
    """For the ports that connect to a net of another name."""


class Instance(NamedTuple):
    module: str
    name: str
    parameters: Parameters
    ports: Mapping[str, str]


def engine_part(program: Program) -> tuple[Part, dict[str, int]]:
    """The engine, and the widths of the nets that it needs."""
    ways = program.shape.ways
    nets = dict.fromkeys(["clk", "rst", "in_valid", "out_valid", "out_last", "out_saturated"], 1)
    nets |= dict.fromkeys(["in_values", "out_values"], ways * program.value_bits)
    nets |= {"out_keep": ways, "out_tags": 3, "load": LOAD_BUS_BITS}
    return Part("engine/hf_engine.sv", program.parameters, program.stored), nets


def stream_ports(prefix: str, widths: Mapping[str, int]) -> list[Port]:
    forward, backward = ("input", "output") if prefix.startswith("s_") else ("output", "input")
    ports = [Port(forward, f"{prefix}_{name}", width) for name, width in widths.items()]
    return [*ports, Port(forward, f"{prefix}_tvalid"), Port(backward, f"{prefix}_tready")]


def write_rtl(
    folder: Path,
    name: str,
    summary: str,
    ports: Sequence[Port],
    nets: Mapping[str, int],
    parts: Sequence[Part],
    assignments: Mapping[str, str] | None = None,
    generated: Mapping[str, str] | None = None,
    top_parameters: Parameters | None = None,
    around: Instance | None = None,
) -> None:
    """`generated` holds the text of further modules. `files.f` lists all in compile order.

    `around` is of a top that is in the folder already.
    """
    folder.mkdir(parents=True, exist_ok=True)
    instances = []
    for part in parts:
        source, parameters = FIRMWARE / part.source, dict(part.parameters)
        for prefix, image in part.images.items():
            image.write(folder / f"{name}_{prefix.lower()}.mem")
            parameters[f"{prefix}_FILE"] = f'"{name}_{prefix.lower()}.mem"'
        wiring = {port: part.nets.get(port, port) for port in port_names(source)}
        instances.append(Instance(source.stem, source.stem.removeprefix("hf_"), parameters, wiring))
    modules = with_dependencies([FIRMWARE / part.source for part in parts])
    for module in modules:
        shutil.copyfile(module, folder / module.name)
    texts = dict(generated or {})
    texts[f"{name}.v"] = render(
        "top.v.j2",
        name=name,
        summary=summary,
        parameters=top_parameters,
        ports=[*CLOCK_PORTS, *ports],
        nets=nets,
        assignments={"clk": "aclk", "rst": "!aresetn", **(assignments or {})},
        parts=[*instances, around] if around else instances,
    )
    for file_name, text in texts.items():
        (folder / file_name).write_text(text)
    earlier = rtl_sources(folder) if around else []
    names = dict.fromkeys([*(module.name for module in [*earlier, *modules]), *texts])
    (folder / "files.f").write_text("\n".join(names) + "\n")


def port_names(source: Path) -> list[str]:
    return re.findall(r"^ +(?:in|out)put +logic (?:.*\])? *(\w+)", source.read_text(), re.M)


def rtl_sources(folder: Path) -> list[Path]:
    return [folder / name for name in (folder / "files.f").read_text().split()]


def with_dependencies(roots: Sequence[Path]) -> list[Path]:
    """The modules that these use, directly or not, with packages first."""
    library = {path.stem: path for path in FIRMWARE.rglob("hf_*.sv")}
    found, pending = set(), list(roots)
    while pending:
        found.add(module := pending.pop())
        code = re.sub("//.*", "", module.read_text())
        used = set(re.findall(r"\bhf_\w+", code)) & library.keys()
        pending += {library[name] for name in used} - found
    return sorted(found, key=lambda path: (not path.stem.endswith("_pkg"), path.name))
