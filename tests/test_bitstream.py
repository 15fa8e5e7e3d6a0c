"""Sizing for a board, a real bitstream, and the netlist that went into it."""

import json
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from hls4ml_flow.firmware.drivers.hf_waveforms import WaveformMonitor
from hls4ml_flow.models import machine
from hls4ml_flow.models.dense import random_layers, save_onnx
from simulated import assert_heard, hear_a_recording, i2s_frames, i2s_options, uart_board
from test_build import contents

from hls4ml_flow import FlowError, build, project
from hls4ml_flow.boards import nextpnr
from hls4ml_flow.boards.catalogue import find_board
from hls4ml_flow.boards.needs import needs_of
from hls4ml_flow.boards.project import Project
from hls4ml_flow.cli import main
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.sources import FIRMWARE
from hls4ml_flow.tools import find_tool
from hls4ml_flow.verification.design import open_build
from hls4ml_flow.verification.report import Report
from hls4ml_flow.verification.simulate import run_rtl
from hls4ml_flow.verilog.synthesis import lint


@pytest.fixture(scope="module")
def waveform_demo(tmp_path_factory):
    """And an update for it. A baseline takes two windows, since a netlist simulates slowly."""
    folder = tmp_path_factory.mktemp("waveforms") / "with a space"
    folder.mkdir()
    machine.write_recordings(*machine.record(), folder / "list.csv")
    config = ["--config", str(Path(machine.__file__).with_name("demo.toml"))]
    for name, seed, options in (
        ("deployed", "0", [*config, "--board", "icebreaker"]),
        ("update", "1", ["--like", str(folder / "deployed")]),
    ):
        model, training = str(folder / f"{name} model"), ["--baseline-rows", "2", "--seed", seed]
        assert main(["train", str(folder / "list.csv"), *config, *training, "--out", model]) == 0
        assert main(["build", model, *options, "--out", str(folder / name)]) == 0
    return open_build(folder / "deployed"), open_build(folder / "update")


def test_the_demo_gives_a_bitstream_whose_netlist_matches_the_reference(
    waveform_demo, tmp_path, cli
):
    deployed, update = waveform_demo
    folder = shutil.copytree(deployed.folder, tmp_path / "moved build")
    status, output = cli("bitstream", folder, "--samples", "i2s")
    assert status == 0, output
    report = Report.load(folder / "report.json")
    routed, board = report.boards["icebreaker"], find_board("icebreaker")
    assert routed.met_timing and report.hardware.fmax_mhz == routed.fmax_mhz >= 12
    content = (folder / routed.bitstream).read_bytes()
    assert b"\x7e\xaa\x99\x7e" in content[:16] and len(content) > 100_000
    needs, used = needs_of(deployed.record.layout, board), routed.utilisation
    assert used["ICESTORM_DSP"][0] == board.dsps_for(needs)
    assert used["ICESTORM_RAM"][0] == board.ram_blocks_for(needs)
    assert used["ICESTORM_LC"][0] == pytest.approx(board.luts_for(needs), rel=0.1)

    # The result stands as long as the RTL does.
    assert Report.unverified(deployed.record).with_boards(folder).boards == report.boards
    next((folder / "rtl").glob("*_tile.mem")).write_text("0\n")
    assert report.with_boards(folder).hardware.fmax_mhz is None

    cells = find_tool("yosys").path.resolve().parents[1] / "share/yosys/ice40/cells_sim.v"
    sources = [cells, folder / "boards" / "icebreaker" / nextpnr.NETLIST]
    excerpts = deployed.rows().excerpts
    spectrum, rpm = excerpts.spectrum, deployed.rows().conditions["rpm"][0]
    scale = spectrum.full_scale[0]
    played = excerpts.recordings[0].frames(0, spectrum.window + 4 * spectrum.hop).T / scale
    i2s_frames(played, 12e6 / spectrum.sample_rate * 0.993).tofile(tmp_path / "frames")

    def windows_of(samples):
        table = {spectrum.channels[0]: samples[:, 0] * scale, "rpm": np.full(len(samples), rpm)}
        table["machine"] = np.full(len(samples), "m")
        return read_dataset(table, deployed.roles.replace(label=None))

    options = ["-DNO_ICE40_DEFAULT_ASSIGNMENTS", *i2s_options(deployed, "i2s")]
    options += ["-MAKEFLAGS", "VM_PARALLEL_BUILDS=1"]  # Leaves start-up code, half of it, at -O0.
    with (
        uart_board(sources, tmp_path, 12, *options) as (port, _),
        WaveformMonitor.over_serial(port, folder, timeout=120) as monitor,
    ):
        monitor.set_conditions({"rpm": rpm})
        assert_heard(hear_a_recording(monitor, 4, learn=True), deployed, played, windows_of)
        assert monitor.lost_samples() == 0
        monitor.update(update.folder)
        assert_heard(hear_a_recording(monitor, 4, learn=True), update, played, windows_of)


def test_an_ice40_short_of_dsp_blocks_multiplies_thin_factors_in_luts(small, tmp_path):
    inputs = {"data": small / "rows.csv", "condition": "mode", "tolerance": 0.05, "spare_bits": 1}
    build(small / "model.onnx", tmp_path, **inputs, board="icebreaker")
    opened = Project.open(tmp_path, None, None)
    needs = needs_of(opened.design.record.layout, opened.board)
    assert opened.board.soft_bits_for(needs) > 1
    project(tmp_path)
    nextpnr.synthesise(opened)
    netlist = (opened.folder / nextpnr.NETLIST).read_text()
    assert netlist.count("SB_MAC16 #(") == opened.board.dsps_for(needs) <= 8


def test_missed_timing_is_exit_1_and_leaves_no_bitstream(small_build, cli, monkeypatch):
    def route(program, *arguments, cwd):
        assert program == "nextpnr-ecp5"
        assert arguments[arguments.index("--freq") + 1] == "50"
        timing = {"fmax": {"clk": {"achieved": 49.9}}, "utilization": {}}
        (cwd / "nextpnr.json").write_text(json.dumps(timing))

    monkeypatch.setattr(nextpnr, "synthesise", lambda project: None)
    monkeypatch.setattr(nextpnr, "run_yowasp", route)
    status, output = cli("bitstream", small_build, "--board", "ulx3s-85f")
    assert status == 1 and "Timing FAILED" in output and not list(small_build.rglob("*.bit"))
    assert not Report.load(small_build / "report.json").boards["ulx3s-85f"].met_timing


def test_a_pll_makes_the_clock_and_the_watchdog_keeps_its_time(small_build, demo, tmp_path):
    source = project(small_build, board="ulx3s-85f") / "src"
    assert "EHXPLLL" in (source / "hf_pll.v").read_text()
    assert "WATCHDOG_CYCLES(32'd500000000)" in (source / "board_top.v").read_text()
    folder = shutil.copytree(demo.deployed.folder, tmp_path / "copy")
    assert "SB_PLL40_PAD" in (project(folder, clock=18) / "src" / "hf_pll.v").read_text()
    with pytest.raises(FlowError, match=r"cannot make 17 MHz. The nearest is --clock 1\d"):
        project(folder, clock=17)
    with pytest.raises(FlowError, match="cannot time 1000000 baud"):
        project(folder, clock=4)


@pytest.mark.parametrize("board", ["ulx3s-85f", "pynq-z2", "arty-a7-35t"])
def test_a_project_does_not_depend_on_where_it_is(small_build, tmp_path, board):
    elsewhere = shutil.copytree(small_build, tmp_path / "elsewhere")
    assert contents(project(small_build, board=board)) == contents(project(elsewhere, board=board))


def test_a_rate_gets_the_smallest_engine_and_too_high_a_one_the_quickest(demo, tmp_path):
    def hardware(**budget):
        model = demo.deployed.folder.with_name("deployed model")
        return build(model, tmp_path, **budget).record.hardware

    assert hardware(board="icebreaker", rate=1000).multipliers == 1
    with pytest.raises(FlowError, match="No design that fits the iCEBreaker") as refusal:
        hardware(board="icebreaker", latency="10us")
    quickest = int(re.search(r"quickest takes (\d+)", str(refusal.value))[1])
    assert hardware(board="icebreaker", latency=quickest).estimated_latency_cycles == quickest
    roomy = hardware(board="ulx3s-85f", latency="10us")
    assert roomy.estimated_latency_cycles <= 500 and not roomy.serial_front


def test_a_board_short_of_ram_gets_a_serial_front_end(small, tmp_path):
    rows = np.loadtxt(small / "rows.csv", delimiter=",", skiprows=1, usecols=range(6))
    table = {f"f{i}": cells for i, cells in enumerate(rows.T)} | {"gear": np.arange(1200) // 10 % 3}
    inputs = {"data": table, "condition": "gear", "tolerance": 0.05, "multipliers": 1}
    board = find_board("icebreaker")
    usual = build(small / "model.onnx", tmp_path, **inputs).record.layout
    fewer = f"ram_blocks = {board.ram_blocks_for(needs_of(usual, board)) - 1}"
    file = (FIRMWARE / "boards" / "icebreaker.toml").read_text()
    (tmp_path / "mine.toml").write_text(file.replace("ram_blocks = 30", fewer))
    design = build(small / "model.onnx", tmp_path, **inputs, board=tmp_path / "mine.toml")
    hardware, words = design.record.hardware, design.fixed.front.encode(design.rows())
    assert hardware.serial_front
    lint(tmp_path / "rtl", design.record.name)
    run = run_rtl(design, words)
    np.testing.assert_array_equal(run.readings.score, design.fixed.read_words(words).score)
    assert run.latency_cycles == hardware.estimated_latency_cycles


def test_a_model_that_cannot_fit_is_refused_with_the_boards_that_would_do(tmp_path):
    model = save_onnx(random_layers([64, 128, 8, 128, 64]), tmp_path / "model.onnx")
    rows, start = np.random.default_rng(0).normal(size=(200, 64)), time.process_time()
    with pytest.raises(FlowError, match=r"needs \d+ RAM blocks of 30.*it fits: arty-a7-35t"):
        build(model, tmp_path / "out", data=rows, board="icebreaker")
    assert time.process_time() - start < 30 and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give --board"),
        (["--board", "de10"], "Choose one of"),
        (["--board", "icebreaker"], "Use `build --board icebreaker`"),
        (["--board", "kv260", "--clock", "0"], "Give a value from 1"),
    ],
)
def test_bitstream_refuses_before_it_writes(small_build, cli, options, message):
    status, output = cli("bitstream", small_build, *options)
    assert status == 2 and message in output and not (small_build / "boards").exists()
