import inspect
import json
import shutil
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
from hls4ml_flow.models.dense import random_layers, save_onnx

import hls4ml_flow
from hls4ml_flow import build, score, verify
from hls4ml_flow.arguments import FUNCTIONS, parser
from hls4ml_flow.commands import build as build_command
from hls4ml_flow.sources import FIRMWARE
from hls4ml_flow.tools import cache_folder


def contents(folder):
    local = ("lock", "inputs.json")
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in local)
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture
def arguments(small):
    return ["build", small / "model.onnx", "--data", small / "rows.csv", "--condition", "mode"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--latency", "20"], "the quickest takes"),
        (
            ["--latency", "0.1us", "--multipliers", "4"],
            "up to 4 multipliers scores a row in 10 cycles",
        ),
        (["--rate", "5e7"], "Allow more time"),
        (["--latency", "soon"], "Give a time such as 3us"),
        (["--max-bits", "8"], "No precision of up to 8 bits passes the gate. In condition 'mode="),
        (["--multipliers", "0"], "Give a whole number from 1 to 1024"),
        (["--threshold", "nan"], "--threshold is nan"),
        (["--debounce", "5/3"], "Give N/M"),
        (["--watchdog", "1000"], "at most 42.9 s"),
        (["--name", "a; rm"], "letters, digits"),
        (["--machines", "4"], "keeps no state for each machine"),
        (["--ignore", "f5"], "--features"),
        (["--unit", "engine"], "engine"),
    ],
)
def test_bad_input_leaves_the_previous_build_whole(arguments, small_build, cli, options, message):
    before = contents(small_build)
    status, output = cli(*arguments, "--out", small_build, *options)
    assert status == 2 and message in output and "Traceback" not in output
    assert contents(small_build) == before


def test_an_interrupted_build_leaves_the_previous_one_whole(
    arguments, small_build, cli, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = contents(small_build)
    monkeypatch.setattr(build_command, "write_hls_project", interrupt)
    assert cli(*arguments, "--out", small_build)[0] == 130
    assert contents(small_build) == before


def test_a_rebuild_keeps_other_files_and_drops_its_own_old_ones(arguments, small_build, cli):
    (small_build / "rtl" / "notes.txt").write_text("mine")
    assert cli(*arguments, "--out", small_build, "--name", "pump")[0] == 0
    assert (small_build / "rtl" / "notes.txt").read_text() == "mine"
    assert [path.name for path in (small_build / "rtl").glob("*.v")] == ["pump_monitor.v"]


def test_the_same_inputs_give_the_same_files(arguments, small_original, tmp_path):
    command = [sys.executable, "-m", "hls4ml_flow", *arguments, "--multipliers", "8"]
    subprocess.run([*command, "--out", tmp_path], check=True)
    assert contents(tmp_path) == contents(small_original)


def test_a_latency_or_rate_gets_the_smallest_engine_that_meets_it(small, tmp_path):
    def hardware(**budget):
        design = build(
            small / "model.onnx", tmp_path, data=small / "rows.csv", condition="mode", **budget
        )
        return design.record.hardware

    slow, quick = hardware(rate=1000), hardware(latency="1.2us", clock=50)
    assert slow.multipliers == 1 and slow.estimated_latency_cycles > 84
    assert 1 < quick.multipliers < 16 and quick.estimated_latency_cycles <= 60


def test_a_scaler_runs_in_the_hardware(small, tmp_path):
    rows = np.loadtxt(small / "rows.csv", delimiter=",", skiprows=1, usecols=range(6))
    mean, scale = np.array([9000, -3, 0, 1e-3, 2388, 5e6]), np.array([20, 1, 1e-6, 1e-4, 0.05, 1e5])
    (tmp_path / "scaler.json").write_text(json.dumps({"mean": list(mean), "scale": list(scale)}))
    raw = rows * scale + mean
    build(small / "model.onnx", tmp_path / "plain", data=rows)
    build(small / "model.onnx", tmp_path / "scaled", data=raw, scaler=tmp_path / "scaler.json")
    expected = score(tmp_path / "plain", rows, using="float")["score"]
    found = score(tmp_path / "scaled", raw, using="rtl")["score"]
    np.testing.assert_allclose(found, expected, rtol=0.01, atol=0.01 * np.median(expected))


def test_a_torch_module_with_built_in_normalisation_passes(fleet, tmp_path):
    import torch
    from torch import nn

    names = ["band_1x", "vibration_rms", "kurtosis", "current", "winding_temperature"]
    rows = np.column_stack([fleet[name] for name in names])[fleet["label"] == 0]

    class Normalised(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.tensor(rows.mean(axis=0)).float())
            self.register_buffer("std", torch.tensor(rows.std(axis=0)).float())
            self.layers = nn.Sequential(
                nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 2), nn.Linear(2, 5)
            )

        def forward(self, x):
            return self.layers((x - self.mean) / self.std) * self.std + self.mean

    torch.manual_seed(0)
    module, x = Normalised(), torch.tensor(rows).float()
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(200):
        optimiser.zero_grad()
        ((module(x) - x) / module.std).square().mean().backward()
        optimiser.step()
    report = verify(build(module, tmp_path, data=rows).folder)
    assert report.passed, report.failures
    expected = (module.eval()(x) - x).square().mean(dim=1).detach().numpy()
    found = score(tmp_path, rows)["score"]
    np.testing.assert_allclose(found, expected, rtol=0.02, atol=0.02 * np.median(expected))


def test_an_unsupported_operator_is_named(tmp_path, cli):
    model = save_onnx(random_layers([4, 3, 4], "Softmax"), tmp_path / "model.onnx")
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(100, 4)))
    status, output = cli("build", model, "--data", tmp_path / "rows.npy", "--out", tmp_path / "out")
    assert status == 2 and "Softmax" in output and not (tmp_path / "out").exists()


def test_options_come_from_a_toml_file_unless_given(small, tmp_path, cli):
    settings = tmp_path / "flow.toml"
    settings.write_text(
        f"[build]\ndata = '{small / 'rows.csv'}'\ncondition = ['mode']\nmultipliers = 1\n"
        f"max_bits = 4\nout = '{tmp_path / 'out'}'\n"
    )
    status, output = cli("build", small / "model.onnx", "--config", settings, "--max-bits", "20")
    assert status == 0 and "on 1 multiplier." in output
    settings.write_text("[build]\nmultiplers = 1\n")
    status, output = cli("build", small / "model.onnx", "--config", settings)
    assert status == 2 and "multiplers" in output


def keywords(function):
    names = set()
    for name, parameter in inspect.signature(function).parameters.items():
        is_shared = parameter.kind is parameter.VAR_KEYWORD
        names |= {*get_args(parameter.annotation)[0].__annotations__} if is_shared else {name}
    return names


def test_every_keyword_is_an_option():
    commands = parser()._subparsers._group_actions[0].choices
    for name, command in commands.items():
        options = {action.dest for action in command._actions} - {"help", "config"}
        assert options == keywords(getattr(hls4ml_flow, FUNCTIONS.get(name, name))), name


@pytest.mark.parametrize("name", ["build", "explore", "features", "inspect", "train"])
def test_an_unknown_keyword_is_refused(name, tmp_path):
    paths = [tmp_path / "absent"] * (1 if name == "inspect" else 2)
    with pytest.raises(TypeError, match=rf"{name}\(\) got an unexpected keyword argument 'lable'"):
        getattr(hls4ml_flow, name)(*paths, lable="y")


def test_every_path_may_start_with_a_tilde(small, tmp_path, cli, monkeypatch):
    home = shutil.copytree(small, tmp_path / "home", ignore=shutil.ignore_patterns("build"))
    monkeypatch.setenv("HLS4ML_FLOW_CACHE", str(cache_folder()))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIRMWARE / "boards" / "ulx3s-85f.toml", home / "own.toml")
    (home / "scaler.json").write_text('{"mean": 0, "scale": 1}')
    (home / "flow.toml").write_text(
        "[build]\ndata = '~/rows.csv'\ncondition = 'mode'\nscaler = '~/scaler.json'\n"
    )
    build = ["build", "~/model.onnx", "--config", "~/flow.toml"]
    for arguments in (
        ["inspect", "~/model.onnx"],
        [*build, "--board", "~/own.toml", "--out=~/ip"],
        [*build, "--like", "~/ip", "--out", "~/update"],
        ["project", "~/ip", "--board", "~/own.toml"],
        ["score", "~/update", "~/rows.csv", "--out", "~/scores.csv"],
    ):
        assert cli(*arguments)[0] == 0
    assert [*tmp_path.iterdir()] == [home]


def test_help_imports_nothing_slow():
    check = (
        "import sys, hls4ml_flow.cli; assert not {'numpy', 'pydantic', 'rich'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
