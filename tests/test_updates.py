"""Field updates and the self-test, on the packaged IP behind the Python driver's DMA link."""

import json
import shutil
import struct
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hls4ml_flow.firmware.drivers.hf_monitor import Monitor, MonitorError
from hls4ml_flow.models import machine
from hls4ml_flow.models.dense import random_layers, save_onnx
from simulated import HARNESS, PYNQ, Ip, assert_reference, ip_library, rows_of, score_all

from hls4ml_flow import FlowError, build, train, verify
from hls4ml_flow.sources import FIRMWARE
from hls4ml_flow.tools import find_compiler, run


@pytest.fixture(autouse=True)
def pynq(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynq", PYNQ)


@pytest.fixture
def running(demo):
    """The deployed IP and its driver, after rows that leave it healthy."""
    ip = Ip(demo.deployed)
    monitor = Monitor.over_dma(ip, demo.deployed.folder)
    assert score_all(monitor, demo.rows.take(slice(22)))[-1].healthy and ip.healthy()
    return ip, monitor


def image_of(design):
    content = (design.folder / "drivers" / "model.bin").read_bytes()
    return list(struct.unpack(f"<{len(content) // 4}I", content))[5:]


def load(monitor, words):
    monitor.write("action", code="load")
    monitor.link.write(monitor.interface["registers"]["image.word"]["address"], words)


def assert_no_row_is_scored(ip, monitor, rows):
    assert not ip.healthy()
    words = [monitor.encode(row, learn=i == 0) for i, row in enumerate(rows_of(rows))]
    results = monitor.link.exchange(words)
    assert {monitor.decode(result).status for result in results} == {"invalid"}
    assert all(result[:8] == b"\xff" * 8 and result[8] & 0x80 for result in results)
    assert not ip.healthy()
    with pytest.raises(MonitorError, match="no usable model"):
        monitor.score(rows_of(rows)[0])


def test_a_retrained_model_loads_into_the_deployed_hardware(demo):
    monitor = Monitor.over_dma(Ip(demo.deployed), demo.deployed.folder)
    before = score_all(monitor, demo.rows)
    assert_reference(before, demo.deployed, demo.rows)
    assert len({result.status for result in before}) == 5 and before[-1].alarm
    monitor.update(demo.update.folder)
    assert (
        monitor.read("model.tested") and monitor.read("design.id") == demo.update.record.design_id
    )
    assert monitor.score(rows_of(demo.rows)[0]).status == "calibrating", "a baseline survived"
    after = score_all(monitor, demo.rows)
    assert_reference(after, demo.update, demo.rows)
    assert after[-1].score != before[-1].score


def test_an_update_passes_the_gate(demo, tmp_path):
    report = verify(shutil.copytree(demo.update.folder, tmp_path / "update"))
    assert report.passed, report.failures
    assert report.hardware.serial_front
    assert report.hardware.latency_cycles == report.hardware.estimated_latency_cycles


def flipped(words, index):
    words[index] ^= 1 << 9
    return words


@pytest.mark.parametrize(
    ("damage", "state"),
    [
        (lambda words: [], "loading"),
        (lambda words: words[: len(words) // 2], "loading"),
        (lambda words: words[:-1], "loading"),
        (lambda words: [*words, 0], "incomplete"),
        (lambda words: flipped(words, 0), "wrong_hardware"),
        (lambda words: flipped(words, 1), "bad_checksum"),
        (lambda words: flipped(words, -20), "bad_checksum"),
        (lambda words: flipped(words, -1), "bad_checksum"),
        (lambda words: [words[0], *[2**32 - 1] * (len(words) - 1)], "bad_checksum"),
    ],
)
def test_a_bad_load_is_never_healthy_even_after_reset(demo, running, damage, state):
    ip, monitor = running
    load(monitor, damage(image_of(demo.update)))
    assert monitor.read_name("model.state") == state
    assert_no_row_is_scored(ip, monitor, demo.rows)
    assert not monitor.self_test()
    ip.library.ip_reset()
    assert_no_row_is_scored(ip, monitor, demo.rows)
    monitor.update(demo.update.folder)
    assert not ip.healthy(), "healthy before the new model has scored a row"
    assert_reference(score_all(monitor, demo.rows), demo.update, demo.rows)


@pytest.mark.parametrize("delay", [0, 100, 300, 2000])
def test_a_row_that_a_load_overtakes_gets_one_result(demo, running, delay):
    ip, monitor = running
    ip.stream(monitor.encode(rows_of(demo.rows)[21]), room=0)
    ip.library.ip_wait(delay)
    load(monitor, image_of(demo.update))
    (result,) = ip.stream([])
    assert monitor.decode(result.tobytes()).status == ("ok" if delay == 2000 else "invalid")
    ip.library.ip_wait(20_000)
    assert monitor.read_name("model.state") == "ready" and not ip.healthy()
    assert_reference(
        score_all(Monitor.over_dma(ip, demo.update.folder), demo.rows), demo.update, demo.rows
    )


def test_a_row_that_spans_a_whole_load_is_invalid(demo, running):
    ip, monitor = running
    words = monitor.encode(rows_of(demo.rows)[21])
    ip.stream(words[:9], ends=False, room=0)
    load(monitor, image_of(demo.update))
    assert monitor.decode(ip.stream(words[9:]).tobytes()).status == "invalid"


def test_the_self_test_leaves_the_machines_alone(demo, running):
    _, monitor = running
    assert not monitor.read("model.tested") and monitor.self_test()
    found = [result.score for result in monitor.score_rows(rows_of(demo.rows)[22:])]
    np.testing.assert_array_equal(found, demo.deployed.fixed.read(demo.rows).score[22:])
    assert monitor.read("rows.count") == len(demo.rows)


@pytest.mark.parametrize(("memory", "bit"), [("tile", 3), ("bias", 18)])
def test_the_self_test_finds_one_wrong_bit(demo, tmp_path, memory, bit):
    memories = shutil.copytree(demo.deployed.folder / "ip" / "src", tmp_path / "src")
    (file,) = memories.glob(f"*_{memory}.mem")
    words = file.read_text().split()
    # A word that the self-test's rows bring into play. Not every weight is one.
    words[21] = f"{int(words[21], 16) ^ 1 << bit:0{len(words[21])}x}"
    file.write_text("\n".join(words))
    monitor = Monitor.over_dma(ip := Ip(demo.deployed, memories), demo.deployed.folder)
    assert not monitor.self_test() and monitor.read_name("model.state") == "test_failed"
    ip.library.ip_reset()
    assert_no_row_is_scored(ip, monitor, demo.rows)
    monitor.update()
    assert_reference(score_all(monitor, demo.rows), demo.deployed, demo.rows)


@pytest.mark.parametrize("kind", ["serial", "parallel"])
def test_no_row_is_healthy_with_a_blank_memory_that_the_self_test_skips(demo, tanh, tmp_path, kind):
    design = demo.deployed if kind == "serial" else tanh.deployed
    rows = demo.rows if kind == "serial" else design.rows().take(slice(40))

    def reads_healthy(memories):
        monitor = Monitor.over_dma(Ip(design, memories), design.folder)
        return any(result.healthy for result in score_all(monitor, rows))

    source = design.folder / "ip" / "src"
    assert reads_healthy(source)
    for name in {"COEFFICIENT", "BOX", "LIMIT", "LEVEL"} & design.record.layout.memories.keys():
        (file,) = source.glob(f"*_{name.lower()}.mem")
        memories = shutil.copytree(source, tmp_path / file.stem)
        (memories / file.name).write_text("0\n" * len(file.read_text().split()))
        assert not reads_healthy(memories), file.name


def test_the_driver_refuses_what_would_stop_a_working_model(demo, running, small_build, tmp_path):
    ip, monitor = running
    with pytest.raises(MonitorError, match="build it with --like"):
        monitor.update(small_build)
    damaged = shutil.copytree(demo.update.folder / "drivers", tmp_path / "drivers")
    (damaged / "model.bin").write_bytes((damaged / "model.bin").read_bytes()[:-8])
    with pytest.raises(MonitorError, match="damaged"):
        monitor.update(damaged)
    with pytest.raises(MonitorError, match="runs design"):
        Monitor.over_dma(ip, demo.update.folder).score(rows_of(demo.rows)[0])
    with pytest.raises(MonitorError, match="has no 'mode'"):
        monitor.score({})
    assert ip.healthy()


def test_a_baseline_and_a_threshold_go_through_the_driver(demo, running):
    ip, monitor = running
    saved, row = json.loads(json.dumps(monitor.save_baseline(0))), rows_of(demo.rows)[24]
    expected = monitor.score(row)
    ip.library.ip_reset()
    with pytest.raises(MonitorError, match="no baseline"):
        monitor.save_baseline(0)
    monitor.restore_baseline(5, saved)
    assert monitor.score(row, slot=5) == expected and expected.healthy
    monitor.set_threshold(expected.condition, expected.score / 10)
    assert monitor.score(row, slot=5).alarm
    monitor.acknowledge()
    assert not monitor.read("events.alarm")


def compile_c(folder, *arguments):
    compiler = find_compiler().path
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]
    run([compiler.with_name(compiler.name.replace("g++", "gcc")), *strict, *arguments], folder)


def test_the_c_driver_gets_the_references_scores(demo, tmp_path):
    for name, design in (("first", demo.deployed), ("second", demo.update)):
        shutil.copytree(design.folder / "drivers", tmp_path / name)
        header = (tmp_path / name / "health_monitor_design.h").read_text()
        header = header.replace("health_monitor", name).replace("HEALTH_MONITOR", name.upper())
        (tmp_path / name / f"{name}_design.h").write_text(header)
    sources = [HARNESS / "c_driver.c", "first/hf_monitor.c", ip_library(demo.deployed)]
    compile_c(tmp_path, "-I.", *sources, "-lm", "-Wl,--allow-shlib-undefined", "-o", "run")
    values = np.hstack([demo.deployed.fixed.front.regimes.values(demo.rows), demo.rows.features])
    *lines, name = subprocess.check_output(
        [tmp_path / "run", tmp_path / "second" / "model.bin"],
        input=values.tobytes(),
        cwd=demo.deployed.folder / "ip" / "src",
    ).splitlines()
    expected = [design.fixed.read(demo.rows) for design in (demo.deployed, demo.update)]
    columns = [np.c_[e.score, e.status, e.alarm, e.regime, e.top_features[:, 0]] for e in expected]
    np.testing.assert_array_equal(np.loadtxt(lines), np.vstack(columns))
    assert name.decode() == demo.rows.feature_names[0]


def test_any_name_stays_text_in_the_c_header(tmp_path):
    names = ['a"\\', "*/ ??/\n#error", "µm/s²1"]
    rows = dict(zip(names, np.random.default_rng(0).normal(size=(3, 200)), strict=True))
    build(save_onnx(random_layers([3, 2, 3]), tmp_path / "model.onnx"), tmp_path, data=rows)
    (tmp_path / "names.c").write_text(
        '#include <stdio.h>\n#include "drivers/health_monitor_design.h"\nint main(void) {'
        'for (int i = 0; i < 3; i++) printf("%s|", health_monitor_design.columns[i].name); }'
    )
    compile_c(tmp_path, "names.c", "-o", "names")
    assert subprocess.check_output([tmp_path / "names"]).decode().split("|")[:3] == names


@pytest.fixture(scope="module")
def tanh(tmp_path_factory):
    """Tables, a parallel front end, several ways and no machine state."""
    folder, rng = tmp_path_factory.mktemp("tanh"), np.random.default_rng(0)
    rows = {f"f{i}": rng.normal(size=600) for i in range(7)} | {"gear": np.arange(600) // 20 % 3}
    layers = random_layers([7, 8, 7], "Tanh")

    def built(name, layers, rows=rows, **options):
        model = save_onnx(layers, folder / f"{name}.onnx")
        return build(model, folder / name, data=rows, condition="gear", **options)

    deployed = built("deployed", layers, multipliers=32, spare_bits=1)
    return SimpleNamespace(built=built, layers=layers, rows=rows, deployed=deployed)


def test_an_update_may_have_other_tables_and_fewer_conditions(tanh):
    rng = np.random.default_rng(1)
    layers = [(w * rng.uniform(0.3, 1.5, w.shape), b, f) for w, b, f in tanh.layers]
    rows = {name: cells[tanh.rows["gear"] != 1] for name, cells in tanh.rows.items()}
    update = tanh.built("update", layers, rows, like=tanh.deployed.folder)
    assert update.record.hardware.engine.ways > 1 and len(update.fixed.threshold) == 2
    monitor = Monitor.over_dma(Ip(tanh.deployed), tanh.deployed.folder)
    monitor.update(update.folder)
    results = score_all(monitor, rows := tanh.deployed.rows())
    assert_reference(results, update, rows)
    assert {result.status for result in results} == {"ok", "unknown_condition"}


def test_a_model_that_does_not_fit_is_refused(tanh):
    def refused(message, layers=tanh.layers, rows=tanh.rows, name="refused", **options):
        with pytest.raises(FlowError, match=message):
            tanh.built(name, layers, rows, like=tanh.deployed.folder, **options)

    refused("does not fit the deployed hardware", random_layers([7, 24, 7], "Tanh"))
    refused("does not fit the deployed hardware", random_layers([7, 8, 7], "Relu"))
    refused("hardware's widths: with values of", tolerance=1e-5)
    refused(
        "regimes must be 4, and the hardware has 3",
        rows=tanh.rows | {"gear": np.arange(600) // 20 % 4},
    )
    refused("its features are", rows={name.replace("f0", "g"): c for name, c in tanh.rows.items()})
    refused("Leave those options out", multipliers=4)
    refused("Choose another --out", name="deployed")
    assert not (tanh.deployed.folder.parent / "refused").exists()


def test_a_serial_design_with_a_window_takes_an_update(fleet, tmp_path):
    roles = {"features": machine.FEATURES[:4], "condition": ["mode", "rpm"], "unit": "machine"}
    for seed in (0, 1):
        options = {"window": 3, "hidden": [4], "steps": 100, "seed": seed}
        train(fleet, tmp_path / f"model{seed}", **roles, label="label", **options)
    board = (FIRMWARE / "boards" / "icebreaker.toml").read_text().replace("5280", "7680")
    (tmp_path / "mine.toml").write_text(board.replace("ram_blocks = 30", "ram_blocks = 36"))
    deployed = build(
        tmp_path / "model0", tmp_path / "a", board=tmp_path / "mine.toml", spare_bits=1
    )
    update = build(tmp_path / "model1", tmp_path / "b", like=deployed.folder)
    assert deployed.record.hardware.serial_front
    rows = deployed.rows()
    rows = rows.take(np.flatnonzero(rows.units == rows.units[0])[:40])
    monitor = Monitor.over_dma(Ip(deployed), deployed.folder)
    assert monitor.self_test()
    assert_reference(score_all(monitor, rows), deployed, rows)
    monitor.update(update.folder)
    assert_reference(results := score_all(monitor, rows), update, rows)
    assert any("[-" in name for result in results for name in result.top_features)
