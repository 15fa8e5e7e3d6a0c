"""Deep pipelines for a fast clock, and wide values multiplied in two steps."""

import re

import numpy as np
import pytest
from hls4ml_flow.firmware.drivers.hf_monitor import Monitor
from hls4ml_flow.models.dense import random_layers, save_onnx
from keras_support import keras
from random_networks import export
from simulated import assert_reference, score_all, uart_board, verilate
from test_layers_in_hardware import recurrent, verified
from torch import manual_seed, nn

from hls4ml_flow import build, project
from hls4ml_flow.boards import floorplan, nextpnr
from hls4ml_flow.boards.floorplan import block_sites
from hls4ml_flow.boards.needs import needs_of
from hls4ml_flow.boards.project import Project
from hls4ml_flow.importers.keras.runtime import need
from hls4ml_flow.sources import FIRMWARE
from hls4ml_flow.tools import run
from hls4ml_flow.verification.simulate import run_rtl
from hls4ml_flow.verilog.synthesis import lint
from hls4ml_flow.verilog.top import rtl_sources

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated - use")
FAST = {"board": "ulx3s-85f", "clock": 100}


def assert_exact(design):
    words = design.fixed.front.encode(design.rows())
    simulated = run_rtl(design, words)
    np.testing.assert_array_equal(simulated.readings.score, design.fixed.read_words(words).score)
    assert len(np.unique(simulated.readings.score)) > 20
    assert simulated.latency_cycles == design.record.hardware.estimated_latency_cycles
    lint(design.folder / "rtl", design.record.name)


@pytest.mark.parametrize("defines", [[], ["-DHF_ECP5"]])
def test_products_of_any_width_are_exact(defines):
    sources = [FIRMWARE / "common" / f"hf_{name}.sv" for name in ("dsp", "multiply", "square")]
    program = verilate(sources, "products", "products.sv", "--main", "--timing", *defines)
    assert "All products agree" in run([program])


def test_only_a_fast_clock_gets_a_deep_engine(small, tmp_path, monkeypatch):
    inputs = {"data": small / "rows.csv", "condition": "mode", "multipliers": 4}
    usual = build(small / "model.onnx", tmp_path, **inputs, board="ulx3s-85f").record
    assert not usual.hardware.engine.deep and "DEEP" not in usual.layout.engine
    design = build(small / "model.onnx", tmp_path, **inputs, **FAST)
    assert design.record.hardware.engine.deep and design.record.layout.engine["EARLY_WRITE"]
    verified(design)

    # On a part this small, the array is large enough to be placed.
    monkeypatch.setitem(floorplan._SLICES, "85k", [(4, 10)])
    project(tmp_path)
    opened = Project.open(tmp_path, None, None)
    nextpnr.synthesise(opened)
    netlist, board = (opened.folder / nextpnr.NETLIST).read_text(), opened.board
    blocks = netlist.count("MULT18X18D #(")
    assert blocks == netlist.count('.REG_OUTPUT_CLK("CLK0")')
    placed = (opened.folder / "netlist.json").read_text().count('"BEL": "X')
    assert placed == design.record.hardware.multipliers
    assert 4 < blocks == board.dsps_for(needs_of(design.record.layout, board))


def test_tables_and_products_in_a_deep_engine(tmp_path):
    manual_seed(0)
    module, (_, features) = recurrent(nn.GRU)
    model = export(module, [(3, features)], tmp_path / "model.onnx")
    rows = np.random.default_rng(0).normal(size=(60, features))
    design = build(model, tmp_path / "build", data=rows, window=3, **FAST)
    engine = design.record.layout.engine
    assert engine["DEEP"] and engine["SEGMENTS"] and engine["HAS_MULTIPLIER"]
    assert "EARLY_WRITE" not in engine
    assert_exact(design)


def test_a_deep_engine_takes_an_update_over_its_uart(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 5))
    first, second = (
        save_onnx(random_layers([5, 7, 5], seed=seed), tmp_path / f"{seed}.onnx") for seed in (0, 1)
    )
    options = {"multipliers": 2, "spare_bits": 2, "board": "ulx3s-85f", "clock": 75}
    deployed = build(first, tmp_path / "deployed", data=rows, **options)
    update = build(second, tmp_path / "update", data=rows, like=deployed.folder)
    source, few = project(deployed.folder, clock=25) / "src", deployed.rows().take(slice(5))
    with (
        uart_board(rtl_sources(source), source, 25) as (port, _),
        Monitor.over_serial(port, deployed.folder, timeout=20) as monitor,
    ):
        assert_reference(score_all(monitor, few), deployed, few)
        monitor.update(update.folder)
        assert_reference(score_all(monitor, few), update, few)


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    """A QKeras model: its input must be wide, and its other layers have narrow integers."""
    qkeras, bits = need("qkeras"), "quantized_bits(6,0,alpha=1)"
    keras.utils.set_random_seed(0)
    layers = [keras.Input((10,))]
    for units in (15, 18):
        layers.append(qkeras.QDense(units, kernel_quantizer=bits, bias_quantizer=bits))
        layers.append(qkeras.QActivation("quantized_relu(6,3)"))
    layers.append(qkeras.QDense(10, kernel_quantizer=bits, bias_quantizer=bits))
    keras.Sequential(layers).save(path := tmp_path_factory.mktemp("stepped") / "model.keras")
    return path


@pytest.mark.parametrize("clock", [50, 100])
def test_a_board_short_of_dsp_blocks_takes_wide_values_in_two_steps(stepped, tmp_path, clock):
    text = (FIRMWARE / "boards" / "ulx3s-85f.toml").read_text()
    (board := tmp_path / "few.toml").write_text(text.replace("dsps = 156", "dsps = 24"))
    rows = np.random.default_rng(0).normal(size=(200, 10))
    design = build(stepped, tmp_path / "build", data=rows, board=board, clock=clock)
    hardware = design.record.hardware
    assert design.fixed.network.bits > 19 and hardware.engine.factor_bits == 18
    assert 2 * hardware.multipliers > 24
    assert_exact(design)
    again = build(stepped, tmp_path / "again", data=rows, like=design.folder)
    assert again.record.layout == design.record.layout


@pytest.mark.parametrize(("lanes", "value_bits", "blocks"), [(36, 18, 144), (16, 25, 128)])
def test_a_large_array_has_each_lane_in_its_own_dsp_slices(lanes, value_bits, blocks):
    engine = {"LANES": lanes, "TERMS": 4, "VALUE_BITS": value_bits, "WEIGHT_BITS": 15}
    sites = list(block_sites("85k", engine).values())
    assert len(set(sites)) == len(sites) == blocks
    places = np.array([re.findall(r"\d+", site)[:2] for site in sites], int).reshape(-1, 4, 2)
    assert (np.ptp(places, axis=1) == (5, 0)).all()
    assert not block_sites("85k", engine | {"LANES": 8}) and not block_sites("25k", engine)
