import sys
from dataclasses import replace

import numpy as np
import pytest
from hls4ml_flow.models.machine import simulate, write_csv
from training_data import fleet

from hls4ml_flow.commands.build import build
from hls4ml_flow.commands.evaluate import evaluate
from hls4ml_flow.commands.score import score
from hls4ml_flow.commands.train import train
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.training.metrics import measure

pytest.importorskip("torch")

NO_NETWORK = "No network, same inputs"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("evaluate")
    write_csv(simulate(worn=0), root / "healthy.csv")
    write_csv(simulate(6, seed=1), root / "labelled.csv")
    roles = {"condition": ["mode", "temperature"], "unit": "machine"}
    ignore = ["wear", "label", "rpm", "load"]
    train(root / "healthy.csv", root / "model", **roles, ignore=ignore, steps=200)
    build(root / "model", out=root / "build")
    return root


@pytest.fixture
def without_torch(monkeypatch):
    class Absent:
        def find_spec(self, name, *_):
            if name == "torch":
                raise ModuleNotFoundError(name=name)

    monkeypatch.setattr(sys, "meta_path", [Absent(), *sys.meta_path])
    monkeypatch.delitem(sys.modules, "torch")
    monkeypatch.delitem(sys.modules, "hls4ml_flow.training.learning")


def test_the_monitor_stands_beside_its_baselines(folder, capsys):
    options = {"label": "label", "wear": "wear", "relearn": True}  # Other machines, named alike.
    evaluation = evaluate(folder / "build", folder / "labelled.csv", **options)
    methods = evaluation.methods
    assert len(methods) == 5 and not evaluation.unavailable
    assert evaluation.unscored_rows == {"calibrating": 120}
    assert evaluation.healthy_rows + evaluation.faulty_rows == 2400 - 120
    assert methods["Fixed"].auc == pytest.approx(methods["Float"].auc, abs=0.002)
    assert methods["Fixed"].detection > max(0.8, methods["Plain AE"].detection)
    assert methods["Fixed"].wear_correlation > 0.8
    assert methods[NO_NETWORK].false_alarms.keys() == methods["Float"].false_alarms.keys()
    evaluation.show()
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("AUC", "mode=idle", "120 calibrating"))


def test_a_worn_machine_keeps_its_baseline_as_in_score(folder, without_torch):
    rows = {name: column[100:200] for name, column in simulate(worn=0).items()}
    rows["band_outer_race"] += 4
    rows["label"][:], rows["wear"] = 1, np.arange(100.0)
    kept = evaluate(folder / "build", rows, label="label", wear="wear")
    assert (kept.healthy_rows, kept.faulty_rows, kept.unscored_rows) == (0, 100, {})
    assert kept.methods["Fixed"].alarms == score(folder / "build", rows)["alarm"].mean() > 0.8
    anew = evaluate(folder / "build", rows, label="label", relearn=True)
    assert anew.faulty_rows == 80 and anew.methods["Fixed"].alarms < 0.1


def test_without_torch_the_autoencoders_are_reported_missing(folder, without_torch, capsys):
    evaluation = evaluate(folder / "build", folder / "labelled.csv", label="label")
    assert list(evaluation.methods) == ["Float", "Fixed", NO_NETWORK]
    evaluation.show()
    assert "Plain AE: not measured. This needs PyTorch" in capsys.readouterr().out


def test_healthy_rows_alone_give_false_alarms_only(folder, without_torch):
    figures = evaluate(folder / "build", folder / "healthy.csv", label="label").methods["Fixed"]
    assert figures.detection is None and figures.auc is None
    assert figures.worst_false_alarms < 0.03


def test_rows_that_cannot_be_evaluated_are_refused(folder):
    with pytest.raises(FlowError, match="--label"):
        evaluate(folder / "build", folder / "labelled.csv")
    with pytest.raises(FlowError, match="no column 'nosuch'"):
        evaluate(folder / "build", folder / "labelled.csv", label="nosuch")
    with pytest.raises(FlowError, match=r"No row has a score \(10 calibrating\)"):
        evaluate(folder / "build", fleet(["mode", "temperature"]).take(slice(10)), relearn=True)


def test_figures_match_a_hand_calculation():
    scores = np.array([1, 2, 3, 4, 2.5, 9, np.inf, np.nan])
    status = np.array([Status.OK] * 6 + [Status.SATURATED, Status.UNKNOWN_CONDITION])
    blank = Readings(*np.zeros((9, 8)))
    faulty = np.arange(8) >= 4
    figures = measure(
        replace(blank, score=scores, status=status, alarm=scores > 3.5),
        healthy=~faulty,
        faulty=faulty,
        condition=np.array(list("aabbaaaa")),
        machine=np.array([0, 0, 0, 0, 1, 1, 1, 1]),
        wear=np.array([0, 1, 2, 3, 2, 1, 0, 0.0]),
    )
    assert (figures.detection, figures.alarms, figures.auc) == (0.5, 0.5, 10 / 16)
    assert figures.false_alarms == {"a": 0, "b": 0.5}
    assert figures.wear_correlation == pytest.approx(0)
