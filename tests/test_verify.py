import json
from xml.etree import ElementTree

import numpy as np
import pytest
from hls4ml_flow.models import machine
from hls4ml_flow.models.dense import random_layers, save_onnx

from hls4ml_flow import build, train, verify
from hls4ml_flow.commands import build as build_command
from hls4ml_flow.verification.design import open_build
from hls4ml_flow.verilog.synthesis import lint


def replace_text(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def report_of(folder):
    return json.loads((folder / "report.json").read_text())


def junit_failures(folder):
    cases = ElementTree.parse(folder / "junit.xml").iter("testcase")
    return {case.get("name") for case in cases if case.find("failure") is not None}


def test_a_sound_build_passes(small_build, cli):
    assert report_of(small_build)["passed"] is False
    status, output = cli("verify", small_build)
    report = report_of(small_build)
    assert (status, report["passed"], junit_failures(small_build)) == (0, True, set())
    assert "mode=fast" in output and "mode=slow" in output
    for condition in report["conditions"]:
        assert condition["held_out"]["rows"] + condition["searched"]["rows"] == 600
        assert condition["held_out"]["rows"] >= 300
        assert 0 < condition["held_out"]["error_p99"] <= 0.01
        assert 500 < condition["faults"]["measured_rows"] < condition["faults"]["rows"]
    hardware = report["hardware"]
    assert hardware["macs"] == 2 * 6 * 7
    assert hardware["latency_cycles"] == hardware["estimated_latency_cycles"]
    assert hardware["interval_cycles"] == hardware["latency_cycles"] + 1
    assert len(report["checks"]) >= 10


def test_a_corrupt_weight_fails(small_build, cli):
    image = small_build / "rtl" / "health_monitor_tile.mem"
    first, *others = image.read_text().split()
    image.write_text("\n".join([f"{int(first, 16) ^ 1:0{len(first)}x}", *others]))
    status, output = cli("verify", small_build)
    assert status == 1
    assert "Condition 'mode=fast': the RTL differs from the integer reference" in output
    assert "Edited since the build: rtl/health_monitor_tile.mem" in output
    assert {"mode=fast", "mode=slow"} <= junit_failures(small_build)
    assert "The RTL first differs on row " in output and ", in layer 'dense1'" in output


def test_a_corrupt_rounding_step_fails(small_build, cli):
    source = small_build / "rtl" / "hf_round.sv"
    replace_text(source, "{1'b0, product[SHIFT-1]}", "2'b00")
    status, output = cli("verify", small_build)
    assert status == 1 and "the RTL differs from the integer reference" in output
    assert ", in the front end" in output


def test_a_corrupt_hls_project_fails(small_build, cli):
    replace_text(
        small_build / "hls" / "firmware" / "defines.h",
        "AP_RND,AP_SAT,0> layer",
        "AP_TRN,AP_SAT,0> layer",
    )
    status, output = cli("verify", small_build)
    assert status == 1 and "the C simulation differs" in output and "the RTL differs" not in output


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("hf_verdict.sv", "(done || (m_axis_tvalid && !m_axis_tready))", "done"),
        (
            "hf_framer.sv",
            "wire take = wanted && s_axis_tvalid;",
            "wire take = wanted && (s_axis_tvalid || !idle);",
        ),
    ],
    ids=["ignores tready", "ignores tvalid"],
)
def test_a_corrupt_handshake_fails(small_build, cli, file, old, new):
    replace_text(small_build / "rtl" / file, old, new)
    status, output = cli("verify", small_build)
    assert status == 1 and "Check gaps_and_stalls" in output
    # At full speed the fault is invisible, so only the protocol tests can have found it.
    assert all(condition["passed"] for condition in report_of(small_build)["conditions"])


def test_hardware_that_hangs_fails(small_build, cli):
    replace_text(small_build / "rtl" / "hf_score.sv", "{ended_q, ending}", "{1'b0, ending}")
    status, output = cli("verify", small_build)
    assert status == 1 and "stopped answering" in output
    assert "row 1, in the score and alarm, after the network: result is none" in output


def test_zeroing_a_unit_that_only_faults_activate_fails(small, tmp_path, cli, monkeypatch):
    search = build_command.quantize_with_spectrum

    def pruned(*arguments, **options):
        found = search(*arguments, **options)
        next(n for n in found.fixed.network.nodes if n.name == "dense2").weights[6] = 0
        return found

    monkeypatch.setattr(build_command, "quantize_with_spectrum", pruned)
    build(small / "model.onnx", tmp_path, data=small / "rows.csv", condition="mode", multipliers=8)
    status, output = cli("verify", tmp_path)
    assert status == 1
    assert (
        "on synthetic faults, score error is" in output and "adds most error is 'dense2'" in output
    )
    for condition in report_of(tmp_path)["conditions"]:
        assert condition["held_out"]["error_max"] < 0.01 and condition["rtl_mismatches"] == 0


def test_a_condition_without_rows_is_not_checked(small, small_build, tmp_path):
    lines = (small / "rows.csv").read_text().splitlines()
    (tmp_path / "slow.csv").write_text(
        "\n".join([*lines[:40], "1,,1,1,1,1,slow", "1,1,1,1,1,1,odd"])
    )
    report = verify(small_build, tmp_path / "slow.csv")
    assert not report.passed
    assert {c.name: c.passed for c in report.conditions} == {"mode=slow": True, "mode=fast": False}
    assert "not checked" in report.failures[0]
    assert (report.invalid_rows, report.unknown_condition_rows) == (1, 1)


def test_a_missing_file_is_named(small_build, cli):
    (small_build / "rtl" / "health_monitor_bias.mem").unlink()
    status, output = cli("verify", small_build)
    assert status == 2 and "health_monitor_bias.mem is missing. Run `build` again." in output


def test_machine_state_passes_with_interleaved_machines(fleet, fleet_model, tmp_path):
    order = np.argsort(np.arange(len(fleet["machine"])) % 200, kind="stable")
    rows = {name: column[order] for name, column in fleet.items()}
    rows["kurtosis"][[3, 90, 700]] = np.nan
    rows["rpm"][[4, 900]] = 9000
    rows["current"][[50, 1000]] = 1e9
    rows["band_1x"][rows["machine"] == "fan02"] += 30
    design = build(fleet_model, tmp_path, machines=3, debounce="2/3", multipliers=24)
    report = verify(tmp_path, rows)
    assert report.passed, report.failures
    assert "machine_state_is_saved_and_restored" in report.checks
    assert (report.invalid_rows, report.unknown_condition_rows) == (3, 2)
    assert report.hardware.latency_cycles == report.hardware.estimated_latency_cycles
    lint(tmp_path / "rtl", design.record.name)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "vae", "hidden": [12], "conditional": True, "unit": "machine"},
        {
            "model": "vae",
            "hidden": [12],
            "likelihood": "gaussian",
            "score": "nll",
            "ignore": "machine",
        },
    ],
    ids=["conditional with KL", "Gaussian likelihood"],
)
def test_variational_scores_pass(fleet, tmp_path, options):
    roles = {"features": machine.FEATURES, "condition": "mode", "label": "label"}
    train(fleet, tmp_path / "model", **roles, steps=300, **options)
    design = build(tmp_path / "model", tmp_path / "build", multipliers=32)
    report = verify(design.folder)
    assert report.passed, report.failures
    assert report.hardware.latency_cycles == report.hardware.estimated_latency_cycles
    lint(design.folder / "rtl", design.record.name)


@pytest.mark.parametrize(
    ("activation", "multipliers"), [("Tanh", 1), ("Sigmoid", 7), ("LeakyRelu", 300)]
)
def test_activations_pass_on_engines_of_every_size(tmp_path, activation, multipliers):
    model = save_onnx(random_layers([19, 40, 3, 40, 19], activation), tmp_path / "model.onnx")
    rows = np.random.default_rng(0).normal(size=(300, 19))
    design = build(model, tmp_path / "build", data=rows, multipliers=multipliers)
    report = verify(design.folder)
    assert report.passed, report.failures
    assert report.hardware.multipliers <= multipliers
    assert report.hardware.latency_cycles == report.hardware.estimated_latency_cycles
    lint(design.folder / "rtl", design.record.name)


def test_a_dead_odd_baseline_alarm_fails(fleet_model, tmp_path):
    build(fleet_model, tmp_path)
    replace_text(
        tmp_path / "rtl" / "hf_machines.sv", "odd_baseline <= 1'b1", "odd_baseline <= 1'b0"
    )
    failures = " ".join(verify(tmp_path).failures)
    assert (
        "alarm differently from the float model" in failures and "an odd baseline gave" in failures
    )


def test_the_weights_that_vitis_would_synthesise_are_checked(small_build):
    header = min((small_build / "hls" / "firmware" / "weights").glob("w*.h"))
    first = header.read_text().partition("= {")[2].partition(",")[0]
    replace_text(header, f"= {{{first},", "= {0,")
    assert "the C simulation differs" in verify(small_build).failures[0]


def test_searched_rows_are_not_held_out_in_another_file(small_build):
    design = open_build(small_build)
    report = verify(small_build, design.rows().take(design.record.searched_rows))
    assert all(c.held_out.rows == 0 and "not checked" in c.failures[0] for c in report.conditions)


@pytest.mark.parametrize("threshold", [0.01, 1e-7])
def test_a_threshold_below_healthy_scores_is_pointed_out_and_passes(
    fleet_model, tmp_path, capsys, threshold
):
    build(fleet_model, tmp_path, threshold=threshold)
    assert "Most healthy rows will alarm" in capsys.readouterr().err
    report = verify(tmp_path)
    assert report.passed, report.failures


def test_a_latent_score_passes(fleet, tmp_path):
    roles = {"features": machine.FEATURES, "condition": "mode", "label": "label"}
    train(fleet, tmp_path / "model", **roles, steps=300, score="latent")
    report = verify(build(tmp_path / "model", tmp_path / "build").folder)
    assert report.passed, report.failures
