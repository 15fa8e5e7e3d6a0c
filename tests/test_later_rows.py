import numpy as np
import pytest
from hls4ml_flow.models import machine

from hls4ml_flow import FlowError, build, score, verify
from hls4ml_flow.commands.later_rows import with_baselines
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.report.manifest import Manifest, changed_inputs


@pytest.fixture(scope="module")
def design(fleet_model, tmp_path_factory):
    return build(fleet_model, tmp_path_factory.mktemp("later"))


def test_verify_keeps_a_worn_machines_baseline_and_its_labels(fleet, design):
    worn = np.flatnonzero(fleet["machine"] == fleet["machine"][fleet["label"] == 1][-1])[-30:]
    today = {name: column[worn] for name, column in fleet.items()}
    alarms = score(design.folder, today)["alarm"]
    rows = with_baselines(design, read_dataset(today, design.roles))
    assert alarms.mean() > 0.5 and list(design.fixed.read(rows).alarm[-30:]) == list(alarms)
    assert list(rows.faulty[-30:]) == list(today["label"] == 1) and rows.faulty.any()
    with pytest.raises(FlowError, match="Cannot tell whether 'red'"):
        verify(design.folder, today | {"label": np.full(30, "red")})


def test_a_build_from_other_rows_keeps_their_labels(fleet, fleet_model, tmp_path):
    assert list(build(fleet_model, tmp_path, data=fleet).rows().faulty) == list(fleet["label"] == 1)


@pytest.mark.parametrize("command", [score, verify])
def test_machines_never_share_a_debounce(small, tmp_path, command):
    rows = np.loadtxt(small / "rows.csv", delimiter=",", skiprows=1, usecols=range(6))
    table = {f"f{i}": cells for i, cells in enumerate(rows.T)} | {"pump": np.full(1200, "a")}
    build(small / "model.onnx", tmp_path, data=table, unit="pump", debounce="3/4")
    with pytest.raises(FlowError, match="one debounce for all"):
        command(tmp_path, table | {"pump": np.resize([*"abcd"], 1200)})


def test_an_edited_architecture_file_makes_a_build_stale(tmp_path):
    import torch

    source = "from torch import nn\n\nclass Net(nn.Linear):\n    def __init__(self):\n"
    (arch := tmp_path / "net.py").write_text(source + "        super().__init__(4, 4)\n")
    torch.save(torch.nn.Linear(4, 4).state_dict(), tmp_path / "net.pt")
    columns = dict(zip("abcd", np.random.default_rng(0).normal(size=(4, 300)), strict=True))
    machine.write_csv(columns, tmp_path / "rows.csv")
    folder = tmp_path / "build"
    build(tmp_path / "net.pt", folder, data=tmp_path / "rows.csv", arch=f"{arch}:Net")
    arch.write_text(source + "        super().__init__(4, 4, bias=False)\n")
    assert [found.role for found in changed_inputs(folder, Manifest.of(folder))] == ["arch"]


@pytest.mark.parametrize("using", ["float", "fixed"])
def test_a_short_look_at_a_worn_machine_is_never_healthy(fleet, design, using):
    settling = 2 << design.monitor.front.machines.smoothing_shift
    worn = np.flatnonzero(fleet["machine"] == fleet["machine"][fleet["label"] == 1][-1])[-3:]
    found = score(design.folder, {name: cells[worn] for name, cells in fleet.items()}, using=using)
    assert settling > 3 and not ((found["status"] == "ok") & (found["alarm"] == 0)).any()

    healthy = np.flatnonzero(fleet["machine"] == fleet["machine"][0])[25 : 30 + settling]
    found = score(
        design.folder, {name: cells[healthy] for name, cells in fleet.items()}, using=using
    )
    assert found["status"].tolist() == ["calibrating"] * settling + ["ok"] * 5
    assert (found["score"] > 0).all()
