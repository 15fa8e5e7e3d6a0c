import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from confined import confining
from hls4ml_flow.models import machine
from hls4ml_flow.models.dense import save_onnx

from hls4ml_flow import build, train
from hls4ml_flow.cli import main
from hls4ml_flow.verification.design import open_build

DEMO = Path(machine.__file__).with_name("table.toml")


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data and models."""
    if "HLS4ML_FLOW_SHARED" not in os.environ:
        pytest.skip("HLS4ML_FLOW_SHARED does not name the folder of third-party data and models")
    return Path(os.environ["HLS4ML_FLOW_SHARED"])


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command, and returns its exit status and all that it printed."""
    monkeypatch.setenv("HLS4ML_FLOW_DEBUG", "1")

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def confined():
    """Runs a command in a process with 2 GB of memory, and any other limits that are given."""
    with confining() as run:
        yield run


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A folder with `model.onnx`, a 6-7-6 autoencoder, and `rows.csv`, healthy in two modes.

    The rows lie near a plane. Hidden units 0 to 3 reconstruct it, 4 and 5 add a little, and unit 6
    is idle unless the first feature is far too high.
    """
    folder, rng = tmp_path_factory.mktemp("small"), np.random.default_rng(0)
    plane = np.linalg.qr(rng.normal(size=(6, 2)))[0]
    mode = np.arange(1200) // 50 % 2
    rows = (rng.normal(size=(1200, 2)) * 0.3 + mode[:, None]) @ plane.T
    rows += rng.normal(0, 0.1, rows.shape)
    encoder = np.column_stack([plane, -plane, rng.normal(0, 0.3, (6, 2)), np.eye(6)[0]])
    decoder = np.vstack([plane.T, -plane.T, rng.normal(0, 0.03, (2, 6)), np.eye(6)[1]])
    bias = np.r_[np.zeros(6), -rows[:, 0].max() - 0.05]
    save_onnx([(encoder, bias, "Relu"), (decoder, np.zeros(6), None)], folder / "model.onnx")
    columns = {f"f{i}": column for i, column in enumerate(rows.T)}
    machine.write_csv({**columns, "mode": np.array(["slow", "fast"])[mode]}, folder / "rows.csv")
    return folder


@pytest.fixture(scope="session")
def small_original(small):
    options = {"data": small / "rows.csv", "condition": "mode", "multipliers": 8}
    return build(small / "model.onnx", small / "build", **options).folder


@pytest.fixture
def small_build(small_original, tmp_path):
    """A build of `small` that a test may change, moved to a path with a space."""
    return shutil.copytree(small_original, tmp_path / "my build")


@pytest.fixture(scope="session")
def fleet():
    return machine.simulate(machines=8, rows=200)


@pytest.fixture(scope="session")
def fleet_model(fleet, tmp_path_factory):
    """Regimes, slopes, baselines and smoothing, trained on simulated machines."""
    folder = tmp_path_factory.mktemp("fleet") / "model"
    roles = {"features": machine.FEATURES, "condition": ["mode", "rpm", "load", "temperature"]}
    train(fleet, folder, **roles, unit="machine", label="label", steps=300)
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The simulated table built for the iCEBreaker, a retrained update for it, and test rows.

    The rows are one machine's: healthy, then worn, with one invalid, unknown and saturated row.
    """
    folder, config = tmp_path_factory.mktemp("demo") / "with a space", ["--config", str(DEMO)]
    folder.mkdir()
    machine.write_csv(machine.simulate(), folder / "rows.csv")
    for name, seed, options in (
        ("deployed", "0", [*config, "--board", "icebreaker"]),
        ("update", "1", ["--like", str(folder / "deployed")]),
    ):
        model = str(folder / f"{name} model")
        assert (
            main(["train", str(folder / "rows.csv"), *config, "--seed", seed, "--out", model]) == 0
        )
        assert main(["build", model, *options, "--out", str(folder / name)]) == 0
    deployed, update = open_build(folder / "deployed"), open_build(folder / "update")
    rows = deployed.rows()
    own = np.flatnonzero(rows.units == rows.units[rows.faulty][-1])
    rows = rows.take(np.r_[own[:26], own[-14:]])
    rows.features[22, 3], rows.features[36, 0], rows.conditions["rpm"][23] = np.nan, 1e30, 1e5
    return SimpleNamespace(deployed=deployed, update=update, rows=rows)
