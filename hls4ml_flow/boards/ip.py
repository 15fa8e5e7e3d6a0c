"""A build's RTL as a Vivado IP repository and a FuseSoC core."""

import re
from pathlib import Path
from typing import NamedTuple

from hls4ml_flow import folders
from hls4ml_flow.sources import render
from hls4ml_flow.verification.design import Design
from hls4ml_flow.verilog.monitor import monitor_ports
from hls4ml_flow.verilog.registers import Field, register_fields
from hls4ml_flow.verilog.top import CLOCK_PORTS, Port, rtl_sources

VENDOR, LIBRARY = "hls4ml-flow", "monitor"
_DESCRIPTION = "Machine-health monitor. Rows in, health scores and alarms out."
_FAMILIES = "spartan7 artix7 kintex7 virtex7 zynq kintexu virtexu artixuplus kintexuplus "
_FAMILIES += "virtexuplus zynquplus versal"
_FILE_TYPES = {".sv": "systemVerilogSource", ".v": "verilogSource", ".mem": "mem"}


class Bus(NamedTuple):
    name: str
    library: str
    kind: str
    mode: str
    ports: dict[str, str]
    """The physical port of each logical one."""
    settings: dict[str, str]


def write_ip(folder: Path, design: Design) -> list[str]:
    """Returns the paths of the sources and memory files within `folder`."""
    name, record = design.unique_name, design.record
    texts = _renamed_sources(design)
    sources, ports = (
        list(texts),
        [*CLOCK_PORTS, *monitor_ports(record.hardware.input_beat_bits // 32)],
    )
    keep = next(port for port in ports if port.name == "s_axis_tkeep")
    facts = {
        "vendor": VENDOR,
        "library": LIBRARY,
        "name": name,
        "description": _DESCRIPTION,
        "families": _FAMILIES.split(),
        "ports": ports,
        # For senders without these signals, such as AXI DMA, which has no TUSER.
        "defaults": {"s_axis_tuser": 0, keep.name: 2**keep.width - 1},
        "buses": _buses(ports),
        "fields": register_fields(),
        "access": _access,
        "parameters": {"WATCHDOG_CYCLES": record.watchdog_cycles, "SELF_TEST_AT_RESET": 0},
        "files": {path: _FILE_TYPES[Path(path).suffix] for path in sources},
        "xgui": f"xgui/{name}_v1_0.tcl",
    }
    for path, template in {
        "component.xml": "component.xml",
        "package.tcl": "package.tcl",
        f"{name}.core": "fusesoc.core",
        str(facts["xgui"]): "xgui.tcl",
    }.items():
        texts[path] = render(f"vivado/{template}.j2", **facts)
    for path, text in texts.items():
        with folders.replacing_file(folder / path) as partial:
            partial.write_text(text)
    return sources


def _renamed_sources(design: Design) -> dict[str, str]:
    """Modules, packages and memory files each share one namespace with every other IP's."""
    rtl, top, unique = design.folder / "rtl", design.record.name, design.unique_name
    sources, memories = rtl_sources(rtl), [rtl / name for name in design.memory_files()]
    names = {path.stem: f"{unique}_{path.stem.removeprefix('hf_')}" for path in sources}
    names |= {path.stem: unique + path.stem.removeprefix(top) for path in memories} | {top: unique}

    def renamed(path: Path) -> str:
        text = path.read_text()
        return text if path in memories else re.sub(r"\w+", lambda m: names.get(m[0], m[0]), text)

    return {f"src/{names[path.stem]}{path.suffix}": renamed(path) for path in [*sources, *memories]}


def _buses(ports: list[Port]) -> list[Bus]:
    def axi(name: str, kind: str, mode: str, **settings: str) -> Bus:
        own = (port.name for port in ports if port.name.startswith(f"{name}_"))
        logical = {port.removeprefix(f"{name}_").upper(): port for port in own}
        return Bus(name, "interface", kind, mode, logical, settings)

    buses = [axi("s_axis", "axis", "slave"), axi("m_axis", "axis", "master")]
    buses.append(axi("s_axil", "aximm", "slave", PROTOCOL="AXI4LITE"))
    clocked = {"ASSOCIATED_BUSIF": ":".join(bus.name for bus in buses)}
    clocked |= {"ASSOCIATED_RESET": "aresetn"}
    return [
        *buses,
        Bus("aclk", "signal", "clock", "slave", {"CLK": "aclk"}, clocked),
        Bus("aresetn", "signal", "reset", "slave", {"RST": "aresetn"}, {"POLARITY": "ACTIVE_LOW"}),
        Bus(
            "irq",
            "signal",
            "interrupt",
            "master",
            {"INTERRUPT": "irq"},
            {"SENSITIVITY": "LEVEL_HIGH"},
        ),
    ]


def _access(field: Field) -> str:
    return "read-only" if field.kind in ("constant", "reading") else "read-write"
