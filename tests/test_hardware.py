"""Latency, use of the multipliers and cell mapping, on the two shapes of MLPerf Tiny."""

import numpy as np
import pytest
from hls4ml_flow.models.dense import random_layers, save_onnx

from hls4ml_flow import build, verify
from hls4ml_flow.verification.simulate import run_rtl
from hls4ml_flow.verilog.synthesis import lint, synthesise


def built(folder, sizes, multipliers):
    rows = np.random.default_rng(0).normal(size=(200, sizes[0]))
    model = save_onnx(random_layers(sizes), folder / "model.onnx")
    design = build(model, folder / "build", data=rows, multipliers=multipliers)
    lint(design.folder / "rtl", design.record.name)
    return design


def test_the_small_shape_takes_at_most_250_cycles(tmp_path):
    report = verify(built(tmp_path, [64, 72, 72, 8, 72, 72, 64], 144).folder)
    assert report.passed, report.failures
    assert report.hardware.macs == 20_736 and report.hardware.multipliers <= 144
    assert 144 < report.hardware.latency_cycles <= 250


def test_the_large_shape_keeps_64_multipliers_busy(tmp_path):
    design = built(tmp_path, [640, *[128] * 4, 8, *[128] * 4, 640], 64)
    words = design.fixed.front.encode(design.rows().take(slice(20)))
    run, hardware = run_rtl(design, words), design.record.hardware
    np.testing.assert_array_equal(run.readings.score, design.fixed.read_words(words).score)
    assert (hardware.macs, hardware.multipliers) == (264_192, 64)
    assert hardware.macs / (hardware.multipliers * run.latency_cycles) >= 0.8


@pytest.mark.parametrize(
    ("family", "dsp", "rams"),
    [("xc7", "DSP48E1", ("RAMB18E1", "RAMB36E1")), ("ecp5", "MULT18X18D", ("DP16KD", "PDPW16KD"))],
)
def test_yosys_maps_to_dsp_and_block_ram(tmp_path, family, dsp, rams):
    design = built(tmp_path, [64, 72, 8, 72, 64], 4)
    cells, hardware = (
        synthesise(design.folder / "rtl", design.record.name, family),
        design.record.hardware,
    )
    # A wide conditioning product may span two blocks.
    assert cells[dsp] - hardware.multipliers - hardware.other_multipliers in (0, 1)
    assert sum(cells.get(ram, 0) for ram in rams) >= 3
    assert not [cell for cell in cells if cell.startswith("$") and cell != "$scopeinfo"]


def test_yosys_takes_the_design_with_machine_state(fleet_model, tmp_path):
    design = build(fleet_model, tmp_path, multipliers=2)
    cells = synthesise(tmp_path / "rtl", design.record.name, "ecp5")
    assert cells["MULT18X18D"] >= design.record.hardware.multipliers + 2
