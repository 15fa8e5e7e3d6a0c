"""The last words of a weight memory, kept in LUTs."""

import numpy as np
from hls4ml_flow.firmware.drivers.hf_monitor import Monitor
from hls4ml_flow.models.dense import random_layers, save_onnx
from simulated import Ip, assert_reference, score_all
from test_updates import pynq  # noqa: F401

from hls4ml_flow import build
from hls4ml_flow.verilog.synthesis import lint


def test_a_tail_is_read_and_updated_with_the_rest(tmp_path):
    rows, sizes = np.random.default_rng(0).normal(size=(200, 20)), [20, 28, 20]
    first, second = (
        save_onnx(random_layers(sizes, seed=seed), tmp_path / f"{seed}.onnx") for seed in (0, 1)
    )
    options = {"data": rows, "multipliers": 2, "spare_bits": 2}
    plain = build(first, tmp_path / "plain", **options, board="ulx3s-85f").record.layout
    assert "TAIL_TILES" not in plain.engine
    deployed = build(first, tmp_path / "deployed", **options, board="pynq-z2")
    engine = deployed.record.layout.engine
    assert engine["TILES"] - engine["TAIL_TILES"] == 512
    lint(deployed.folder / "rtl", deployed.record.name)

    update = build(second, tmp_path / "update", data=rows, like=deployed.folder)
    monitor, few = Monitor.over_dma(Ip(deployed), deployed.folder), deployed.rows().take(slice(9))
    assert_reference(score_all(monitor, few), deployed, few)
    monitor.update(update.folder)
    assert_reference(score_all(monitor, few), update, few)
