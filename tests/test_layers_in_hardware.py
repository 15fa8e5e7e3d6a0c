"""Convolutional, recurrent and conditioned models, from the framework through to the RTL."""

import numpy as np
import pytest
import torch
from hls4ml_flow.models import machine
from random_networks import export, random_network
from test_import_pytorch_layers import Apply, Conditioned, handed_states
from torch import nn

from hls4ml_flow import build, inspect, score, train, verify
from hls4ml_flow.verification.simulate import run_rtl
from hls4ml_flow.verilog.synthesis import lint, synthesise


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def verified(design, data=None):
    report = verify(design.folder, data)
    assert report.passed, report.failures
    assert report.hardware.latency_cycles == report.hardware.estimated_latency_cycles
    lint(design.folder / "rtl", design.record.name)
    return report


@pytest.mark.parametrize("seed", range(6))
def test_random_networks_agree_from_pytorch_to_rtl(tmp_path, seed):
    network = random_network(seed)
    model, multipliers = network.export(tmp_path / "model.onnx"), (1, 6, 16, 40)[seed % 4]
    options = {"data": network.rows, "window": network.window, "multipliers": multipliers}
    design = build(model, tmp_path / "build", **options)
    verified(design)
    found, expected = score(design.folder, network.rows, using="rtl"), network.scores()
    assert (found["status"][: network.window - 1] == "calibrating").all()
    scores = found["score"][network.window - 1 :]
    np.testing.assert_allclose(scores, expected, rtol=0.02, atol=0.02 * np.median(expected))


def test_states_handed_from_encoder_to_decoder(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    verified(build(handed_states(), tmp_path, data=rows, window=5))


def test_film_over_a_window(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 5))
    model = export(Conditioned(film=True), [(4, 3), (2,)], tmp_path / "model.onnx")
    verified(build(model, tmp_path / "build", data=rows))


def test_each_machine_keeps_its_own_window(tmp_path):
    module = nn.Sequential(nn.Conv1d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv1d(4, 3, 3, padding=1))
    values = np.random.default_rng(0).normal(size=(300, 3))
    values[[40, 41, 100], 1], values[201, 2] = np.nan, 30
    rows = {**dict(zip("abc", values.T, strict=True)), "unit": np.arange(300) % 3}
    model = export(module, [(3, 5)], tmp_path / "model.onnx")
    design = build(model, tmp_path / "build", data=rows, unit="unit", debounce="2/2", machines=2)
    verified(design)
    found = score(design.folder, rows, using="rtl")
    # Row 46 is machine 1's, and its window skips the invalid row 40.
    window = torch.tensor(values[[31, 34, 37, 43, 46]].T).float()
    expected = (module(window) - window).square().mean().item()
    assert found["score"][46] == pytest.approx(expected, rel=0.02)
    assert found["status"][:13].tolist() == ["calibrating"] * 12 + ["ok"]
    assert found["feature_1"][[201, 204, 207]].tolist() == ["c", "c[-1]", "c[-2]"]
    assert synthesise(design.folder / "rtl", design.record.name, "ecp5")["MULT18X18D"] > 0


@pytest.mark.parametrize("options", [{"form": "conv"}, {"form": "gru", "model": "vae"}])
def test_trained_sequence_forms_pass_with_baselines(fleet, tmp_path, options):
    roles = {"features": machine.FEATURES[:7], "condition": "mode", "unit": "machine"}
    train(fleet, tmp_path / "model", **roles, label="label", steps=100, **options)
    report = verified(build(tmp_path / "model", tmp_path / "build"))
    assert "machine_state_is_saved_and_restored" in report.checks


def recurrent(kind):
    def forward(x, encoder, decoder, head):
        return head(decoder(encoder(x)[0][:, -1:].expand(-1, x.shape[1], -1))[0])

    layers = kind(8, 32, batch_first=True), kind(32, 32, batch_first=True), nn.Linear(32, 8)
    return Apply(forward, *layers), (16, 8)


def conv1d():
    down = nn.Conv1d(4, 16, 5, 2, 2), nn.ReLU(), nn.Conv1d(16, 8, 5, 2, 2), nn.ReLU()
    up = nn.ConvTranspose1d(8, 16, 5, 2, 2, 1), nn.ReLU(), nn.ConvTranspose1d(16, 4, 5, 2, 2, 1)
    return nn.Sequential(*down, *up), (4, 64)


def conv2d():
    down = nn.Conv2d(1, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 16, 3, 2, 1), nn.ReLU()
    up = nn.ConvTranspose2d(16, 16, 3, 2, 1, 1), nn.ReLU(), nn.ConvTranspose2d(16, 1, 3, 2, 1, 1)
    return nn.Sequential(*down, *up), (1, 16, 16)


@pytest.mark.parametrize(
    "make",
    [conv1d, conv2d, lambda: recurrent(nn.LSTM), lambda: recurrent(nn.GRU)],
    ids=["Conv1d", "Conv2d", "LSTM", "GRU"],
)
def test_32_multipliers_stay_busy(tmp_path, make):
    module, shape = make()
    model = export(module, [shape], tmp_path / "model.onnx")
    rows = np.random.default_rng(0).normal(size=(100, inspect(model).features))
    design = build(model, tmp_path / "build", data=rows, multipliers=32)
    words, hardware = design.fixed.front.encode(design.rows()), design.record.hardware
    run = run_rtl(design, words)
    np.testing.assert_array_equal(run.readings.score, design.fixed.read_words(words).score)
    assert hardware.multipliers == 32
    assert hardware.macs / (32 * run.latency_cycles) >= 0.7


def test_inserted_zeros_are_not_counted_as_work(tmp_path):
    module = nn.Sequential(nn.Conv1d(1, 3, 2, 2), nn.ReLU(), nn.ConvTranspose1d(3, 1, 2, 2))
    assert inspect(export(module, [(1, 8)], tmp_path / "model.onnx")).macs == 2 * 8 * 3


def test_inspect_names_every_unsupported_piece(tmp_path, cli):
    module = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Softmax(1))
    status, output = cli("inspect", export(module, [(4,)], tmp_path / "bad.onnx"))
    assert status == 2 and "LayerNormalization at" in output and "Softmax at" in output
    large = nn.Sequential(nn.Linear(400, 50), nn.ReLU(), nn.Linear(50, 400))
    status, output = cli("inspect", export(large, [(400,)], tmp_path / "large.onnx"))
    assert status == 0 and "40,000 MACs" in output
    assert "icebreaker: needs" in output and "ulx3s-85f: fits" in output


def test_a_model_whose_score_is_bounded_still_gets_faults(tmp_path):
    module = Apply(lambda x, a, b: x + b(torch.tanh(a(x))), nn.Linear(4, 3), nn.Linear(3, 4))
    rows = np.random.default_rng(0).normal(0, 0.1, (400, 4))
    (condition,) = verified(build(module, tmp_path, data=rows)).conditions
    assert condition.faults.measured_rows > 100


@pytest.mark.parametrize("case", ["forgotten scaler", "dead layer"])
def test_degenerate_models_still_convert_faithfully(tmp_path, case):
    module = nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 4), nn.Sigmoid())
    rows = np.random.default_rng(0).normal(size=(400, 4))
    if case == "dead layer":
        module[0].weight.data *= 1e-6
        module[0].bias.data[:] = -1
    else:
        rows[:, 0] += 1500
    verified(build(module, tmp_path, data=rows))
