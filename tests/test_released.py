"""What release 0.1.0 wrote still opens whole. Never make the archive again with later code.

It holds four simulated machines (`rows.csv`), and what that release made of them:

    train rows.csv --condition mode --condition rpm --unit machine --label label \\
        --hidden 4 --steps 300 --out model          # and `retrained`, with --seed 1
    build model --board own-board.toml --multipliers 4 --spare-bits 1 --debounce 2/3 --out build
    verify build
    bitstream build                                 # whose `boards/` is left out
    score build rows.csv --with fixed --out fixed.csv                    # and `float.csv`
"""

import csv
import importlib.util
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hls4ml_flow.firmware.drivers import hf_monitor
from simulated import Buffer, Ip, assert_reference, score_all

from hls4ml_flow import build, ip, project, score, verify
from hls4ml_flow.report.publish import withdraw
from hls4ml_flow.verification.design import open_build
from hls4ml_flow.verification.report import Report

ARCHIVE = Path(__file__).with_name("fixtures") / "release-0.1.0.tar.xz"


@pytest.fixture
def released(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def assert_stored_scores(folder, released, using, stored, tolerance):
    found = score(folder, released / "rows.csv", using=using)
    with (released / stored).open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["alarm"] for row in rows} == {"0", "1"}
    for name in rows[0]:
        cells = [row[name] for row in rows]
        if found[name].dtype.kind == "f":
            np.testing.assert_allclose(found[name], np.array(cells, float), tolerance, err_msg=name)
        else:
            assert [str(cell) for cell in found[name]] == cells, name


@pytest.mark.parametrize(
    ("using", "stored", "tolerance"),
    [("float", "float.csv", 1e-9), ("fixed", "fixed.csv", 0), ("rtl", "fixed.csv", 0)],
)
def test_a_build_gives_its_stored_scores(released, using, stored, tolerance):
    assert_stored_scores(released / "build", released, using, stored, tolerance)


def test_a_build_passes_the_gate_and_keeps_its_routed_result(released):
    before = Report.load(released / "build" / "report.json")
    report = verify(released / "build")
    assert report.passed, report.failures
    assert not report.edited_files
    assert report.hardware.latency_cycles == before.hardware.latency_cycles
    assert report.hardware.fmax_mhz == before.hardware.fmax_mhz > 0


def test_a_build_is_packaged_and_put_on_its_own_board(released):
    assert (ip(released / "build") / "component.xml").is_file()
    assert project(released / "build").name == "own-board"


def test_a_model_folder_builds_for_a_board_file_over_an_old_build(released):
    withdraw(open_build(released / "build"))  # Adds a page, which that release did not write.
    design = build(
        released / "model", released / "build", board=released / "own-board.toml", debounce="2/3"
    )
    assert design.record.board == "own-board" and not design.edited_files()
    assert_stored_scores(design.folder, released, "float", "float.csv", 1e-9)


def released_driver(folder):
    spec = importlib.util.spec_from_file_location("old", folder / "drivers" / "hf_monitor.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("driver", [released_driver, lambda folder: hf_monitor])
def test_an_update_loads_and_runs_in_the_released_rtl(released, monkeypatch, driver):
    pynq = SimpleNamespace(allocate=lambda shape, dtype: np.zeros(shape, dtype).view(Buffer))
    monkeypatch.setitem(sys.modules, "pynq", pynq)
    deployed = open_build(released / "build")
    update = build(released / "retrained", released / "update", like=deployed.folder)
    rows = deployed.rows()
    rows = rows.take(np.flatnonzero(rows.units == rows.units[-1]))
    monitor = driver(deployed.folder).Monitor.over_dma(Ip(deployed), deployed.folder)
    scores = []
    for design in (update, deployed):  # The second is the released `model.bin`.
        monitor.update(design.folder)
        assert monitor.read("model.tested")
        assert_reference(results := score_all(monitor, rows), design, rows)
        assert results[-1].alarm
        scores.append(results[-1].score)
    assert scores[0] != scores[1]


def test_an_update_for_the_released_rtl_passes_the_gate(released):
    update = build(released / "retrained", released / "update", like=released / "build")
    report = verify(update.folder)
    assert report.passed, report.failures
