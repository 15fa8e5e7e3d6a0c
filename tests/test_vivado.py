"""The packaged IP and the Vivado projects, as far as they can be checked without Vivado."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyslang
import pytest
from lxml import etree
from simulated import HARNESS

from hls4ml_flow import build, ip, project
from hls4ml_flow.sources import FIRMWARE
from hls4ml_flow.tools import find_tool
from hls4ml_flow.verification.design import open_build
from hls4ml_flow.verilog.registers import register_fields

SPIRIT = "http://www.spiritconsortium.org/XMLSchema/SPIRIT/1685-2009"
LITE = "AWADDR AWVALID AWREADY WDATA WSTRB WVALID WREADY BRESP BVALID BREADY ARADDR ARVALID ARREADY"
# Each bus's type, mode, and logical ports, from Xilinx's bus definitions.
BUSES = {
    "s_axis": ("interface:axis", "slave", "TDATA TKEEP TUSER TLAST TVALID TREADY"),
    "m_axis": ("interface:axis", "master", "TDATA TKEEP TLAST TVALID TREADY"),
    "s_axil": ("interface:aximm", "slave", f"{LITE} RDATA RRESP RVALID RREADY"),
    "aclk": ("signal:clock", "slave", "CLK"),
    "aresetn": ("signal:reset", "slave", "RST"),
    "irq": ("signal:interrupt", "master", "INTERRUPT"),
}


def find(element, path):
    return element.xpath(path, namespaces={"s": SPIRIT})


def text(element, path):
    return find(element, f"string({path})")


def component(folder):
    return etree.parse(folder / "ip" / "component.xml").getroot()


def listed_files(folder, view="anylanguagesynthesis"):
    fileset = f"//s:fileSet[s:name='xilinx_{view}_view_fileset']"
    return [folder / "ip" / name for name in find(component(folder), f"{fileset}/*/s:name/text()")]


def buses(root):
    def vlnv(element):
        return ":".join(
            element.get(f"{{{SPIRIT}}}{key}") for key in ("vendor", "library", "name", "version")
        )

    return {
        text(bus, "s:name"): (
            *map(vlnv, find(bus, "s:busType | s:abstractionType")),
            text(bus, "local-name(s:master | s:slave)"),
            {
                text(m, "s:logicalPort/*"): text(m, "s:physicalPort/*")
                for m in find(bus, ".//s:portMap")
            },
            {text(p, "s:name"): text(p, "s:value") for p in find(bus, ".//s:parameter")},
        )
        for bus in find(root, "//s:busInterface")
    }


def elaborate(files):
    """With slang, which is strict about the standard where Verilator and Yosys are not."""
    compilation = pyslang.ast.Compilation()
    for file in (file for file in files if file.suffix != ".mem"):
        compilation.addSyntaxTree(pyslang.syntax.SyntaxTree.fromText(file.read_text()))
    found = compilation.getAllDiagnostics()
    report = pyslang.DiagnosticEngine.reportAll(compilation.sourceManager, found)
    assert not any(diagnostic.isError() for diagnostic in found), report
    return compilation


@pytest.fixture
def vivado(tmp_path, monkeypatch):
    """Puts the stand-in on PATH. Returns a function that runs a script and gives its calls."""
    tclsh = shutil.which("tclsh") or find_tool("verilator").path.with_name("tclsh")
    program, record = tmp_path / "bin" / "vivado", tmp_path / "record"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec "{tclsh}" "{HARNESS / "vivado.tcl"}" "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("RECORD", str(record))

    def run(script, *arguments, fails=None):
        command = ["vivado", "-mode", "batch", "-source", script, "-tclargs", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert (result.returncode, result.stderr) == (int(fails is not None), ""), result.stdout
        assert (fails or "") in result.stdout
        return [line.split("\t") for line in record.read_text().splitlines()]

    return run


def test_the_component_follows_the_schema(shared, small_build):
    schema = etree.XMLSchema(file=shared / "reference" / "ipxact-1685-2009" / "index.xsd")
    schema.assertValid(component(small_build))


def test_the_bus_definitions_are_those_that_vivado_writes(shared, small_build):
    known = {}
    for file in (shared / "reference" / "component-xml").glob("*/component.xml"):
        for kind, abstraction, _, ports, settings in buses(etree.parse(file)).values():
            known.setdefault((kind, abstraction), set()).update(ports, settings)
    for kind, abstraction, _, ports, settings in buses(component(small_build)).values():
        assert {*ports, *settings} <= known[kind, abstraction]


def test_the_buses_and_ports_are_the_rtls(small_build):
    root = component(small_build)
    (top,) = elaborate(listed_files(small_build)).getRoot().topInstances
    assert set(find(root, "//s:modelName/text()")) == {top.name} == {text(root, "s:name")}
    rtl = {p.name: (p.direction.name.lower(), p.type.bitWidth) for p in top.body.portList}
    assert rtl == {
        text(port, "s:name"): (text(port, ".//s:direction"), int(text(port, ".//s:left") or 0) + 1)
        for port in find(root, "//s:ports/s:port")
    }
    assert {p.name: p.value.convertToInt().value for p in top.body.parameters} == {
        text(p, "s:name"): int(text(p, "s:value")) for p in find(root, "//s:modelParameter")
    }
    found = buses(root)
    assert found.keys() == BUSES.keys()
    for name, (kind, mode, logical) in BUSES.items():
        assert found[name][:3] == (f"xilinx.com:{kind}:1.0", f"xilinx.com:{kind}_rtl:1.0", mode)
        is_signal = kind.startswith("signal")
        ports = {port: name if is_signal else f"{name}_{port.lower()}" for port in logical.split()}
        assert found[name][3] == ports
        for port, physical in ports.items():
            backward = port.endswith("READY") != (kind.endswith("aximm") and port[0] in "BR")
            assert rtl.pop(physical)[0] == ("out" if backward == (mode == "slave") else "in")
    assert rtl.keys() == {"alarm", "healthy"}
    assert found["aclk"][4] == {
        "ASSOCIATED_BUSIF": "s_axis:m_axis:s_axil",
        "ASSOCIATED_RESET": "aresetn",
    }
    assert found["aresetn"][4] == {"POLARITY": "ACTIVE_LOW"}
    assert found["irq"][4] == {"SENSITIVITY": "LEVEL_HIGH"}


def test_the_register_map_is_the_descriptions(small_build):
    assert [
        (
            int(text(f, "../s:addressOffset"), 16),
            int(text(f, "s:bitOffset")),
            int(text(f, "s:bitWidth")),
        )
        for f in find(component(small_build), "//s:memoryMap[s:name='s_axil']//s:field")
    ] == [(field.address, field.low, field.width) for field in register_fields()]


def test_every_file_is_listed_and_every_memory_is_there(small_build):
    files = listed_files(small_build)
    assert files == listed_files(small_build, "anylanguagebehavioralsimulation")
    assert sorted(files) == sorted((small_build / "ip" / "src").iterdir())
    assert listed_files(small_build, "xpgui") == list((small_build / "ip" / "xgui").iterdir())
    (top,) = (file.read_text() for file in files if file.suffix == ".v")
    assert set(top.split('"')[1::2]) == {file.name for file in files if file.suffix == ".mem"}


def test_two_builds_of_one_name_live_in_one_design(demo, small_build):
    folders = [demo.deployed.folder, demo.update.folder, small_build]
    files = [file for folder in folders for file in listed_files(folder)]
    assert len({file.name for file in files}) == len(files)
    compilation = elaborate(files)
    names = [definition.name for definition in compilation.getDefinitions()]
    assert len(set(names)) == len(names) and len(compilation.getRoot().topInstances) == 3


def test_an_edit_is_packaged_again(small_build):
    with (small_build / "rtl" / "hf_axil.sv").open("a") as source:
        source.write("// edited\n")
    (packaged,) = (ip(small_build) / "src").glob("*_axil.sv")
    assert packaged.read_text().endswith("// edited\n")


def test_fusesoc_finds_the_core_and_its_memories(small_build, tmp_path):
    name = open_build(small_build).unique_name
    fusesoc = [Path(sys.executable).with_name("fusesoc"), "--cores-root", small_build / "ip"]
    setup = [
        "run",
        "--setup",
        "--tool",
        "icarus",
        "--work-root",
        "work",
        f"hls4ml-flow:monitor:{name}",
    ]
    subprocess.run([*fusesoc, *setup], check=True, cwd=tmp_path, env={"HOME": str(tmp_path)})
    found = {path.name for path in (tmp_path / "work").rglob("*")}
    assert {file.name for file in listed_files(small_build)} <= found
    assert (tmp_path / "work" / f"{name}_tile.mem").exists()


def test_the_packaging_script_asks_for_the_same_component(small_build, vivado, tmp_path):
    calls = vivado(small_build / "ip" / "package.tcl", "new ip")
    (added,) = (call[-1].split() for call in calls if call[0] == "add_files")
    assert [small_build / "ip" / name for name in added] == listed_files(small_build)
    assert ["ipx::package_project", "-root_dir", str(tmp_path / "new ip")] in [c[:3] for c in calls]
    for name, (kind, _, mode, ports, settings) in buses(component(small_build)).items():
        expected = [["bus_type_vlnv", kind, name], ["interface_mode", mode, name]]
        expected += [["physical_name", physical, logical] for logical, physical in ports.items()]
        expected += [["value", value, key] for key, value in settings.items()]
        assert all(["set_property", *call] in calls for call in expected)
    assert [call[0] for call in calls[-3:-1]] == ["ipx::check_integrity", "ipx::save_core"]


def test_the_dialog_sets_the_parameters(small_build, vivado, tmp_path):
    (tmp_path / "open.tcl").write_text(
        "source [lindex $argv 0]; init_gui ip; update_MODELPARAM_VALUE.WATCHDOG_CYCLES model user"
    )
    calls = vivado("open.tcl", *listed_files(small_build, "xpgui"))
    shown = {call[3] for call in calls if call[0] == "ipgui::add_param"}
    assert shown == set(find(component(small_build), "s:parameters/*/s:name/text()"))
    assert calls[-2:] == [
        ["get_property", "value", "user"],
        ["set_property", "value", "value", "model"],
    ]


@pytest.mark.parametrize(
    ("board", "part", "processor"),
    [
        ("pynq-z2", "xc7z020clg400-1", "processing_system7"),
        ("kv260", "xck26-sfvc784-2LV-c", "zynq_ultra_ps_e"),
    ],
)
def test_a_block_design_connects_the_ip_to_a_dma(
    small_build, vivado, tmp_path, board, part, processor
):
    folder = shutil.move(project(small_build, board=board), tmp_path / "on another machine")
    calls, design = vivado(folder / "build.tcl"), open_build(small_build)
    assert calls[0][-2:] == ["-part", part]
    cells = {call[-1]: call[-2] for call in calls if call[0] == "create_bd_cell"}
    assert cells["processor"] == f"xilinx.com:ip:{processor}:1.10"
    vlnv = ":".join(text(component(folder), f"s:{key}") for key in ("vendor", "library", "name"))
    assert cells["monitor"].startswith(f"{vlnv}:")
    assert ["set_property", "ip_repo_paths", f"{{{folder / 'ip'}}}", ""] in calls
    ends = [end for call in calls if call[0].startswith("connect_bd") for end in call[1:]]
    assert {end.split("/")[0] for end in ends} == cells.keys()
    assert sorted(end[8:] for end in ends if end.startswith("monitor/")) == sorted(BUSES)
    (dma,) = (
        call[2].split()
        for call in calls
        if call[:2] == ["set_property", "-dict"] and call[3] == "dma"
    )
    dma = dict(zip(dma[::2], dma[1::2], strict=True))
    assert dma["CONFIG.c_m_axis_mm2s_tdata_width"] == str(design.record.hardware.input_beat_bits)
    assert (dma["CONFIG.c_include_sg"], dma["CONFIG.c_sg_length_width"]) == ("0", "26")
    assert {file.suffix for file in folder.glob(f"{design.unique_name}.*")} == {".bit", ".hwh"}


def test_the_arty_project_constrains_every_port(small_build, vivado):
    folder = project(small_build, board="arty-a7-35t")
    added = [call[-1].split() for call in vivado(folder / "build.tcl") if call[0] == "add_files"]
    assert added[1] == ["pins.xdc"] and any(name.endswith("_tile.mem") for name in added[0])
    (top,) = elaborate([folder / name for name in added[0]]).getRoot().topInstances
    calls = vivado(folder / "pins.xdc")
    pins = {call[-1]: call[2].split()[1] for call in calls if call[0] == "set_property"}
    assert pins.keys() == {port.name for port in top.body.portList}
    assert (pins["clock"], pins["rx"], pins["tx"]) == ("E3", "A9", "D10")
    assert ["create_clock", "-period", "10.000", "clock"] in calls
    pll = project(small_build, board="arty-a7-35t", clock=50) / "src" / "hf_pll.v"
    assert "MULT_F(10.000)" in pll.read_text() and "DIVIDE_F(20.000)" in pll.read_text()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("SLACK", "-0.2", "Timing failed"),
        ("SLACK", "", "no timed paths"),
        ("FAILED_RUN", "synth_1", "synth_1 failed"),
        ("FAILED_RUN", "impl_1", "impl_1 failed"),
        (
            "SYNTHESIS_LOG",
            "WARNING: [Synth 8-4445] could not open $readmem data file",
            "memory file",
        ),
        ("NO_BOARD_FILES", "1", "no board files"),
    ],
)
def test_a_failed_run_leaves_no_bitstream(
    small_build, vivado, monkeypatch, variable, value, message
):
    folder = project(small_build, board="pynq-z2")
    vivado(folder / "build.tcl")
    monkeypatch.setenv(variable, value)
    vivado(folder / "build.tcl", fails=message)
    assert not list(folder.rglob("*.bit") if variable == "SLACK" else folder.glob("*.bit"))


@pytest.mark.parametrize("board", ["kv260", "arty-a7-100t"])
def test_a_missing_memory_file_is_an_error(small_build, vivado, board):
    folder = project(small_build, board=board)
    next(folder.rglob("*_tile.mem")).unlink()
    assert vivado(folder / "build.tcl", fails="_tile.mem is missing") == []


def test_bitstream_runs_vivado_and_reports_its_timing(small_build, vivado, cli, monkeypatch):
    def outcome():
        status = cli("bitstream", small_build, "--board", "arty-a7-35t")[0]
        report = json.loads((small_build / "report.json").read_text())
        return status, report["hardware"]["fmax_mhz"], len(list(small_build.glob("boards/*/*.bit")))

    assert outcome() == (0, 125, 1)
    monkeypatch.setenv("SLACK", "-2.5")
    assert outcome() == (1, 80, 0)
    monkeypatch.setenv("FAILED_RUN", "impl_1")
    assert outcome() == (2, None, 0)


def test_without_vivado_bitstream_says_how_to_run_it(small, tmp_path, cli, monkeypatch):
    build(small / "model.onnx", tmp_path, data=small / "rows.csv", condition="mode", board="kv260")
    monkeypatch.setenv("PATH", "")
    status, output = cli("bitstream", tmp_path)
    assert status == 0 and "vivado -mode batch -source build.tcl" in output
    assert (tmp_path / "boards" / "kv260" / "build.tcl").exists()


def test_a_build_keeps_the_board_file_that_it_was_given(small, tmp_path):
    file, inputs = tmp_path / "arty-a7-35t.toml", {"data": small / "rows.csv", "condition": "mode"}
    file.write_text((FIRMWARE / "boards" / file.name).read_text().replace('"A9"', '"G13"'))
    build(small / "model.onnx", tmp_path / "first", **inputs, board=file, multipliers=2)
    file.unlink()
    build(small / "model.onnx", tmp_path / "update", **inputs, like=tmp_path / "first")
    for folder in (tmp_path / "first", tmp_path / "update"):
        assert "G13" in (project(folder) / "pins.xdc").read_text()
    assert "A9" in (project(folder, board=file.stem) / "pins.xdc").read_text()


@pytest.mark.parametrize(("oscillator", "clock"), [(12, 100), (100, 75), (125, 100)])
def test_the_mmcm_stays_within_its_limits(small_build, tmp_path, oscillator, clock):
    file = (FIRMWARE / "boards" / "arty-a7-35t.toml").read_text()
    mine = tmp_path / "mine.toml"
    mine.write_text(file.replace("oscillator_mhz = 100", f"oscillator_mhz = {oscillator}"))
    pll = (project(small_build, board=mine, clock=clock) / "src" / "hf_pll.v").read_text()
    multiplier, divider = map(float, re.findall(r"_F\((.*)\)", pll))
    assert multiplier <= 64 and 600 <= oscillator * multiplier <= 1200
    assert oscillator * multiplier / divider == clock


@pytest.mark.parametrize("command", [["ip"], ["project", "--board", "kv260"]])
def test_a_damaged_memory_file_is_not_packaged(small_build, cli, command):
    (small_build / "rtl" / "health_monitor_coefficient.mem").write_text("")
    status, output = cli(command[0], small_build, *command[1:])
    assert status == 2 and "coefficient.mem has changed" in output
