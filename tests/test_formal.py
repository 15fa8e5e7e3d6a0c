"""SymbiYosys proofs of the streams and the AXI4-Lite slave."""

import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from hls4ml_flow.sources import FIRMWARE
from hls4ml_flow.tools import ToolFailure, find_tool, run_yowasp

FORMAL = Path(__file__).parent.parent / "formal"


def verdict(folder, task, file=None, old="", new=""):
    shutil.copytree(FORMAL, folder / "formal")
    sources = shutil.copytree(FIRMWARE / "monitor", folder / "firmware" / "monitor")
    shutil.copytree(FIRMWARE / "common", folder / "firmware" / "common")
    if file:
        text = (sources / file).read_text()
        assert old in text
        (sources / file).write_text(text.replace(old, new))
    yosys = find_tool("yosys").path
    native = ["--yosys", str(yosys), "--abc", str(yosys.with_name("yosys-abc"))]
    with suppress(ToolFailure):
        run_yowasp("sby", *native, "proofs.sby", task, cwd=folder / "formal")
    return (folder / "formal" / f"proofs_{task}" / "status").read_text().split()[0]


@pytest.mark.parametrize("task", ["axil", "stream", "stream_wide", "stream_plain"])
def test_the_proof_holds(tmp_path, task):
    assert verdict(tmp_path, task) == "PASS"


@pytest.mark.parametrize(
    ("task", "file", "old", "new"),
    [
        ("axil", "hf_axil.sv", " && !s_axil_bvalid", ""),
        ("axil", "hf_axil.sv", "if (s_axil_arready) s_axil_rdata", "s_axil_rdata"),
        ("stream", "hf_verdict.sv", "(done || (m_axis_tvalid && !m_axis_tready))", "done"),
        ("stream", "hf_verdict.sv", "invalid || no_model", "invalid"),
        ("stream", "hf_framer.sv", " || is_long) invalid", ") invalid"),
        ("stream_wide", "hf_framer.sv", "wanted || discarding_q", "wanted"),
        ("stream_plain", "hf_framer.sv", "wanted && s_axis_tvalid", "wanted"),
    ],
)
def test_the_proof_fails_on_broken_rtl(tmp_path, task, file, old, new):
    assert verdict(tmp_path, task, file, old, new) == "FAIL"
