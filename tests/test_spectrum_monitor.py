"""Raw samples to an alarm, through `build`, `verify` and `score`."""

import shutil

import numpy as np
import pytest

from benchmarks import raw, waveforms
from benchmarks.datasets import TEST
from hls4ml_flow import FlowError, build, project, score, train, verify
from hls4ml_flow.verilog.synthesis import lint

RATE, LENGTH, FULL_SCALE = 8000, 1600, 16.0
OPTIONS = {
    "features": ["x", "y", "z"],
    "condition": "rpm",
    "unit": "machine",
    "sample_rate": RATE,
    "window": 64,
    "bands": 2,
    "orders": "rpm",
    "statistics": True,
    "envelope": (1000, 3000),
    "envelope_bands": 1,
    "full_scale": FULL_SCALE,
    "baseline_rows": 8,
    "hidden": [],
    "steps": 100,
}


def recordings(machines=3, gain=1.0, seed=0):
    """Simulated: each machine runs at two speeds, the slower 40 dB quieter."""
    rng, parts = np.random.default_rng(seed), []
    for machine in range(machines):
        for rpm, level in ((30_000.0, 1.0), (15_000.0, 0.01)) * 2:
            shaft = np.sin(2 * np.pi * rpm / 60 * np.arange(LENGTH) / RATE)
            axes = gain * level * (shaft + rng.normal(0, 0.5, (3, LENGTH))) + [[0], [0], [1]]
            facts = {"rpm": np.full(LENGTH, rpm), "machine": np.full(LENGTH, f"m{machine}")}
            parts.append(dict(zip("xyz", axes, strict=True)) | facts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    train(recordings(), folder := tmp_path_factory.mktemp("spectrum") / "model", **OPTIONS)
    return folder


@pytest.fixture(scope="module")
def design(model):
    """The clock is so slow that several units and a quicker engine are needed."""
    return build(model, model.with_name("build"), clock=1)


def test_the_gate_passes_from_raw_samples(design):
    report = verify(design.folder)
    assert report.passed, report.failures
    samples = report.hardware.samples
    assert samples.units > 1 and samples.rate_at(1) >= RATE
    assert samples.simulated_windows > len(design.rows())
    assert 0.9 < samples.latency_cycles / samples.estimated_cycles < 1.1
    assert {"recorded_samples", "continuous_stream", "lost_samples"} <= report.checks.keys()
    trained = [c for c in report.conditions if c.rows]
    assert all(c.sample_faults.measured_rows > 20 for c in trained) and len(trained) == 2
    lint(design.folder / "rtl", design.record.name)


def test_verify_finds_a_fault_in_the_spectrum_alone(design, tmp_path):
    folder = shutil.copytree(design.folder, tmp_path / "build")
    table = folder / "rtl" / "health_monitor_table.mem"
    entries = table.read_text().split()
    entries[3] = f"{int(entries[3], 16) + 4096:06x}"
    table.write_text("\n".join(entries))
    report = verify(folder)
    assert "from raw samples, the RTL differs" in report.checks["recorded_samples"]
    assert not report.passed and all(condition.passed for condition in report.conditions)


@pytest.mark.parametrize("using", ["float", "fixed", "rtl"])
def test_a_broken_sensor_never_reads_as_healthy(design, using):
    table = {name: column[:LENGTH] for name, column in recordings(1, seed=1).items()}
    hiss = np.random.default_rng(0).integers(-2, 3, 320) * FULL_SCALE / 2**23
    table["y"][320:480], table["x"][640], table["z"][800] = 0.0, np.nan, FULL_SCALE
    table["x"][-320:] = hiss
    scores = score(design.folder, table, using=using)
    status = dict(zip(scores["start"], scores["status"], strict=True))
    assert [status[start] for start in (352, 608, 768)] == ["invalid", "invalid", "saturated"]
    assert status[224] == "calibrating" and scores["score"][224 // 32] > 0
    assert scores["alarm"][-9:].all() and not scores["alarm"][:9].any()


def test_a_dead_sensor_alarms_although_the_healthy_level_varies(tmp_path):
    rng = np.random.default_rng(0)
    levels = np.repeat(rng.permutation(np.geomspace(0.05, 1, 60)), 640)
    options = {"sample_rate": RATE, "window": 64, "steps": 100}
    train({"x": levels * rng.normal(size=len(levels))}, tmp_path / "model", **options)
    folder = build(tmp_path / "model", tmp_path / "build").folder
    for using in ("float", "fixed"):
        quiet, dead = (
            score(folder, {"x": rng.normal(0, level, 3200)}, using=using)["alarm"]
            for level in (0.05, 0.01)
        )
        assert dead.all() and quiet.mean() < 0.2


def test_an_update_keeps_the_spectrum(design, tmp_path):
    train(recordings(gain=0.7, seed=2), tmp_path / "same", **OPTIONS)
    options = {"clock": 1, "spare_bits": 2}
    deployed = build(design.folder.with_name("model"), tmp_path / "deployed", **options)
    update = build(tmp_path / "same", tmp_path / "update", like=deployed.folder)
    assert update.record.layout == deployed.record.layout
    train(recordings(), tmp_path / "other", **OPTIONS | {"full_scale": 32})
    with pytest.raises(FlowError, match="its full scale is"):
        build(tmp_path / "other", tmp_path / "update", like=deployed.folder)


def test_a_clock_that_cannot_keep_up_is_refused(model, tmp_path):
    with pytest.raises(FlowError, match="samples a second"):
        build(model, tmp_path / "slow", clock=0.02)
    with pytest.raises(FlowError, match="samples a second"):
        project(build(model, tmp_path / "one unit").folder, board="ulx3s-85f", clock=1)


def test_samples_too_quiet_for_full_scale_are_refused(tmp_path):
    train(recordings(gain=0.002), tmp_path / "model", **OPTIONS)
    with pytest.raises(FlowError, match="Lower --full-scale"):
        build(tmp_path / "model", tmp_path / "build")


def test_a_real_bearing_passes_loud_and_quiet(shared, tmp_path):
    bearing = raw.bearing()
    test = bearing.part(TEST, healthy_only=False)
    every_fifth = {name: column[test["recording"] % 5 == 0] for name, column in test.items()}
    report = verify(waveforms.built(bearing, tmp_path), every_fifth)
    assert report.passed, report.failures
    assert [condition.name for condition in report.conditions] == ["level=loud", "level=quiet"]
