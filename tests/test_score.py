import csv
import os

import numpy as np
import onnxruntime
import pytest
from hls4ml_flow.models import machine
from threadpoolctl import threadpool_info, threadpool_limits

from hls4ml_flow import FlowError, build, score
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.verification.design import open_build


def table_of(small):
    rows = np.loadtxt(small / "rows.csv", delimiter=",", skiprows=1, usecols=range(6))
    modes = np.loadtxt(small / "rows.csv", str, delimiter=",", skiprows=1, usecols=6)
    return rows, modes


def columns_of(rows, modes):
    return {**{f"f{i}": column for i, column in enumerate(rows.T)}, "mode": modes}


def test_the_float_score_is_the_models_mean_squared_error(small, small_original):
    rows, _ = table_of(small)
    session = onnxruntime.InferenceSession(small / "model.onnx")
    expected = ((rows - session.run(None, {"x": rows.astype(np.float32)})[0]) ** 2).mean(axis=1)
    found = score(small_original, small / "rows.csv", using="float")
    np.testing.assert_allclose(found["score"], expected, rtol=1e-4)
    assert 0.003 < found["alarm"].mean() < 0.02


@pytest.mark.parametrize("using", ["float", "fixed", "hls", "rtl"])
def test_every_row_is_written_and_none_passes_as_healthy(small_original, tmp_path, cli, using):
    (tmp_path / "rows.csv").write_text(
        "mode,F5,f4,f3,f2,f1,f0\nslow,0,0,0,0,0,0\nslow,0,,0,0,0,0\nfast,0,0,NaN,0,0,0\n"
        ",0,0,0,0,0,0\nreverse,0,0,0,0,0,0\nslow,0,0,0,1e300,0,0\nslow,0,0,1,0,0,0\nslow,inf,0,0,0,0,0\n"
    )
    out = tmp_path / "scores.csv"
    status, output = cli(
        "score", small_original, tmp_path / "rows.csv", "--with", using, "--out", out
    )
    assert status == 0 and "8 rows, of which 1 are healthy, 2 alarm" in output
    with out.open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["status"], row["alarm"], row["score"] == "") for row in rows] == [
        ("ok", "0", False),
        *[("invalid", "0", True)] * 3,
        ("unknown_condition", "0", True),
        ("saturated", "1", False),
        ("ok", "1", False),
        ("invalid", "0", True),
    ]
    assert (rows[6]["condition"], rows[6]["feature_1"]) == (
        "mode=slow",
        "" if using == "hls" else "f3",
    )


def assert_pushes_alarm(folder, healthy, features, spread):
    """Push each feature of each row alone, and expect the RTL to alarm wherever float does."""
    pushes = [(f, s * n) for f in features for n in (40, 64, 1500, 1e9) for s in (1, -1)]
    rows = {name: np.tile(column, len(pushes)) for name, column in healthy.items()}
    count = len(healthy[features[0]])
    for index, (feature, size) in enumerate(pushes):
        rows[feature][index * count : (index + 1) * count] += size * spread[feature]
    exact, hardware = (score(folder, rows, using=using) for using in ("float", "rtl"))
    assert exact["alarm"].mean() > 0.9
    assert hardware["alarm"][exact["alarm"] == 1].all()


def test_any_pushed_feature_alarms_in_rtl(small, small_original):
    columns = columns_of(*table_of(small))
    features = [f"f{i}" for i in range(6)]
    healthy = {name: column[::100] for name, column in columns.items()}
    assert_pushes_alarm(small_original, healthy, features, {f: columns[f].std() for f in features})


def test_debounce_is_the_same_in_every_engine(small, tmp_path):
    rows, modes = table_of(small)
    rows[[10, 20, 22, 30, 31, 32], 3] += 5
    rows[21, 0] = np.nan
    options = {
        "data": small / "rows.csv",
        "condition": "mode",
        "debounce": "2/3",
        "threshold": 0.05,
    }
    build(small / "model.onnx", tmp_path, **options)
    for using in ("float", "fixed", "hls", "rtl"):
        alarm = score(tmp_path, columns_of(rows, modes), using=using)["alarm"]
        assert np.flatnonzero(alarm).tolist() == [22, 23, 31, 32, 33], using


def test_a_machine_that_starts_out_broken_is_never_healthy(fleet_model, tmp_path):
    rows = machine.simulate(machines=2, rows=60, worn=0, seed=5)
    broken = rows["machine"] == "fan02"
    rows["band_outer_race"][broken] += 25
    build(fleet_model, tmp_path, debounce="8/8")
    found = score(tmp_path, rows, using="rtl", relearn=True)
    healthy = (found["status"] == "ok") & (found["alarm"] == 0)
    assert not healthy[broken].any() and found["odd_baseline"][broken].sum() >= 30
    assert healthy[~broken].sum() >= 30 and not found["odd_baseline"][~broken].any()
    assert (found["status"][:20] != "ok").all()


def test_only_a_file_of_scores_is_replaced(small, small_original, tmp_path):
    data = tmp_path / "rows.csv"
    data.write_text(text := (small / "rows.csv").read_text())
    with pytest.raises(FlowError, match="not a file of scores"):
        score(small_original, data, out=data)
    assert data.read_text() == text
    for _ in range(2):
        score(small_original, data, out=tmp_path / "scores.csv")
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 1201


@pytest.mark.parametrize("using", ["float", "rtl"])
def test_a_worn_machine_keeps_its_healthy_baseline(fleet, fleet_model, tmp_path, capsys, using):
    build(fleet_model, tmp_path)
    last = {name: column[fleet["machine"] == "fan08"] for name, column in fleet.items()}
    assert (score(tmp_path, last, using=using)["status"][:20] == "calibrating").all()
    today = {name: column[:60].copy() for name, column in last.items() if name != "label"}
    today["band_outer_race"][1:] += 4  # One row in common does not make it the old recording.
    found = score(tmp_path, today, using=using)
    assert (found["status"][20:] == "ok").all() and found["alarm"][20:].all()
    assert not ((found["status"] == "ok") & (found["alarm"] == 0)).any()
    assert "keep their baseline from the build: 1" in capsys.readouterr().err
    assert score(tmp_path, today, using=using, relearn=True)["alarm"].mean() < 0.1
    assert "must be healthy" in capsys.readouterr().err


def test_links_and_pipes_survive(small, small_original, tmp_path):
    (link := tmp_path / "link.csv").symlink_to("target.csv")
    score(small_original, small / "rows.csv", out=link)
    assert link.is_symlink() and (tmp_path / "target.csv").read_text().startswith("score,")
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    with pytest.raises(FlowError, match="not a regular file"):
        score(small_original, small / "rows.csv", out=pipe)
    assert pipe.is_fifo()


def test_numbered_states_match_in_a_file_without_the_named_ones(small, tmp_path):
    rows, modes = table_of(small)
    modes = np.where(np.arange(len(modes)) < 100, "2", modes)
    build(small / "model.onnx", tmp_path, data=columns_of(rows, modes), condition="mode")
    found = score(tmp_path, columns_of(rows[50:60], np.full(10, 2.0)))
    assert set(found["condition"]) == {"mode=2"}


def test_blas_has_one_thread_during_a_command_and_its_own_after(small_original, monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, read = [], FixedMonitor.read
    monkeypatch.setattr(FixedMonitor, "read", lambda *given: seen.append(threads()) or read(*given))
    with threadpool_limits(2, "blas"):
        score(small_original, open_build(small_original).rows())
        assert seen == [{1}] and threads() == {2}
