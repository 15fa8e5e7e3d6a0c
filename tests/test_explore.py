"""`explore`: its points are `build`'s, wherever they are computed."""

import csv

import pytest
from distributed import LocalCluster

from hls4ml_flow import FlowError, build, explore, inspect


def test_its_points_are_what_build_makes(small, tmp_path, cli):
    model, rows = small / "model.onnx", small / "rows.csv"
    options = "--multipliers", "2,8", "--tolerances", "0.01,0.05", "--jobs", 1, "--out", tmp_path
    status, output = cli("explore", model, "--data", rows, "--condition", "mode", *options)
    assert status == 0 and "--unrolled --tolerance 0.05" in output
    assert (tmp_path / "designs.png").read_bytes().startswith(b"\x89PNG")
    points = list(csv.DictReader((tmp_path / "designs.csv").read_text().splitlines()))
    assert [point["multipliers"] for point in points] == ["2", "8", "0"] * 2
    errors = [float(point["score_error"]) for point in points]
    assert 0 < errors[2] <= 0.01 < errors[5] <= 0.05
    for point, size in ((points[1], {"multipliers": 8}), (points[2], {"unrolled": True})):
        built = build(model, tmp_path / "ip", data=rows, condition="mode", **size).record.hardware
        assert int(point["latency_cycles"]) == built.estimated_latency_cycles
        assert int(point["luts"]) == built.estimated_area.luts


def test_inspect_knows_the_cycles_without_data(small, tmp_path):
    engine = inspect(small / "model.onnx").engine
    built = build(small / "model.onnx", tmp_path, data=small / "rows.csv", ignore="mode")
    hardware = built.record.hardware
    assert (engine.multipliers, engine.cycles) == (
        hardware.multipliers,
        hardware.estimated_latency_cycles,
    )
    assert engine.area.luts == pytest.approx(hardware.estimated_area.luts, rel=0.15)


def test_a_dask_cluster_takes_the_jobs(fleet_model, tmp_path):
    options = {"multipliers": [4], "tolerances": [0.05]}
    local = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        found = explore(fleet_model, tmp_path, scheduler=cluster.scheduler_address, **options)
        assert cluster.workers[0].state.executed_count >= 2
    assert [point.multipliers for point in found.points] == [4] and found.points[0].passes
    assert "--baseline-rows 0" in found.left_out[0]


@pytest.mark.parametrize(
    "options", [{"multipliers": []}, {"multipliers": 4}, {"tolerances": [0.5]}, {"jobs": 0}]
)
def test_bad_options_are_refused(options, tmp_path):
    with pytest.raises(FlowError, match=f"--{next(iter(options))} is"):
        explore("model.onnx", tmp_path, **options)
