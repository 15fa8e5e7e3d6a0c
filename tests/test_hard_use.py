"""Hostile names, kills, full disks, builds that collide, and folders that were tampered with."""

import csv
import hashlib
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from browser import open_page
from hls4ml_flow.models.dense import random_layers, save_onnx
from test_updates import compile_c

from hls4ml_flow import FlowError, build, ip, project, score, tools, train, verify
from hls4ml_flow.commands import verify as verify_command
from hls4ml_flow.importers.keras.runtime import need
from hls4ml_flow.importers.opening import naming_damage
from hls4ml_flow.report.audit import audit
from hls4ml_flow.verification.design import open_build
from hls4ml_flow.verification.report import Report

NAMES = [
    "</script><img src=x>",
    "=1+1",
    "[exit] $env(HOME)",
    '*/ `include "x" ??/',
    "温度 °C",
    "{{ 7 * 7 }} &amp; '\\",
]
TRACES = re.compile(r"</script|=1\+1|\[exit|`include \"x|温度|7 \* 7")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """Every feature, state, machine, layer, file and folder has one of the names."""
    folder, rng = tmp_path_factory.mktemp("[exit] $x 温度"), np.random.default_rng(0)
    model = onnx.load(path := save_onnx(random_layers([6, 4, 6]), folder / "<b>[exit] 温度.onnx"))
    for node, name in zip(model.graph.node, NAMES[::-1] * 9, strict=False):
        node.name = f"{name} {node.name}"
    onnx.save(model, path)
    turn, values = np.arange(1800), rng.normal(size=(1800, 6))
    values[turn[:-37:-1], turn[:36] % 6] = 30
    rows = dict(zip(NAMES, values.T, strict=True))
    rows |= {"@[exit]": np.array(NAMES)[turn // 50 % 6], "unit": np.array(NAMES)[turn % 6]}
    design = build(path, folder / "build", data=rows, condition="@[exit]", unit="unit")
    report = verify(design.folder)
    assert report.passed, report.failures
    return design, rows


def test_names_stay_text_in_the_page(hostile):
    with open_page(hostile[0].folder / "report.html") as page:
        assert not page.locator("script, img, #provenance b").count()
        for section, prefix in (("#conditions", "@[exit]="), ("#machines", ""), ("#alarms", "")):
            shown = page.locator(f"{section} bdi").all_inner_texts()
            assert {prefix + name for name in NAMES} <= set(shown), section
        assert "<b>[exit] 温度.onnx" in page.inner_text("#provenance")


def test_names_stay_text_in_junit_and_csv(hostile, tmp_path):
    design, rows = hostile
    cases = {case.get("name") for case in ElementTree.parse(design.folder / "junit.xml").iter()}
    assert {f"@[exit]={name}" for name in NAMES} <= cases
    score(design.folder, rows, out=tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open(newline="", encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    guarded = {f"'{name}" if name[0] == "=" else name for name in NAMES}
    assert {row["unit"] for row in table} == {row["feature_1"] for row in table} == guarded
    assert {row["condition"] for row in table} == {f"'@[exit]={name}" for name in NAMES}


def test_names_never_reach_tcl_verilog_or_hls(hostile):
    folder = hostile[0].folder
    for board in ("pynq-z2", "arty-a7-100t", "ulx3s-85f"):
        project(folder, board=board)
    parts = (folder / part for part in ("rtl", "ip", "hls", "boards"))
    files = [path for part in parts for path in part.rglob("*") if path.is_file()]
    assert {".tcl", ".xdc", ".v", ".sv", ".cpp", ".xml"} <= {path.suffix for path in files}
    traced = {path.name for path in files if TRACES.search(path.read_text(encoding="utf-8"))}
    assert traced <= {"interface.json", "health_monitor_design.h"}


def test_names_stay_text_in_c(hostile, tmp_path):
    (tmp_path / "names.c").write_text(
        '#include <stdio.h>\n#include "health_monitor_design.h"\nint main(void) {'
        "for (int i = 1; i < 7; i++) puts(health_monitor_design.columns[i].name); }"
    )
    compile_c(tmp_path, "-I", hostile[0].folder / "drivers", "names.c", "-o", "names")
    lines = subprocess.check_output([tmp_path / "names"]).decode().splitlines()
    assert lines == NAMES


@pytest.fixture
def rebuild(small, small_build):
    data = ["--data", small / "rows.csv", "--condition", "mode"]
    return ["build", small / "model.onnx", *data, "--out", small_build, "--multipliers"]


def whole_design(folder):
    """The number of multipliers of the one build that the folder holds, with nothing amiss."""
    design = open_build(folder)
    design.check_files()
    assert audit(design).edited == []
    assert json.loads((folder / "report.json").read_text())["design_id"] == design.record.design_id
    assert design.unique_name in (folder / "report.html").read_text()
    assert len(design.rows()) == 1200
    return design.record.hardware.multipliers


def test_a_killed_build_leaves_a_whole_one(confined, rebuild, small_build):
    """test_folders.py stops the replacement itself at every step."""
    found = []
    for event in (("os.mkdir", 12), ("os.rename", 30), ("os.rename", 150)):
        assert confined(*rebuild, 1, kill_at=event).status == -9
        found.append(whole_design(small_build))
    assert found == [8, 8, 1], "the kills did not fall on both sides of the commit"
    assert confined(*rebuild, 2).status == 0 and whole_design(small_build) == 2


@pytest.mark.parametrize("room", [1000, 50_000, 200_000])
def test_a_build_on_a_full_disk_leaves_the_last_one(confined, rebuild, small_build, room):
    """A limit on the size of files makes writes fail as a full disk does."""
    assert (ended := confined(*rebuild, 1, file_bytes=room)).is_refusal, ended
    assert "free space" in ended.output, ended
    assert whole_design(small_build) == 8
    assert not (small_build / ".hls4ml-flow" / "build" / "staging").exists()


def test_the_cache_survives_a_full_disk_and_a_kill(confined, small, small_original, tmp_path):
    command = ["score", small_original, small / "rows.csv", "--with", "rtl"]
    command += ["--out", tmp_path / "scores.csv"]
    tools.find_tool("verilator")
    (cache := tmp_path / "cache").mkdir()
    for shared in ("tools", "objects"):
        (tools.cache_folder() / shared).mkdir(parents=True, exist_ok=True)
        (cache / shared).symlink_to(tools.cache_folder() / shared)
    assert (ended := confined(*command, cache=str(cache), file_bytes=150_000)).is_refusal, ended
    assert confined(*command, cache=str(cache), kill_at=("os.rename", 0)).status == -9
    assert not list(cache.glob("programs/[!.]*.exe"))
    assert (ended := confined(*command, cache=str(cache))).status == 0, ended


def test_two_compilations_at_once_make_one_program(tmp_path, monkeypatch):
    monkeypatch.setenv("HLS4ML_FLOW_CACHE", str(tmp_path))
    made = []

    def compile_in(scratch):
        made.append(scratch / "program")
        subprocess.run([sys.executable, "-c", f"open({str(made[-1])!r}, 'w').write('whole')"])
        return made[-1]

    with ThreadPoolExecutor(4) as pool:
        programs = list(pool.map(lambda _: tools.compiled(["a"], compile_in).read_text(), range(4)))
    assert (programs, len(made)) == (["whole"] * 4, 1)


def test_two_builds_at_once_leave_one_of_them(rebuild, small_build):
    builds = [subprocess.Popen([sys.executable, "-m", "hls4ml_flow", *rebuild, n]) for n in "12"]
    assert [process.wait() for process in builds] == [0, 0]
    assert whole_design(small_build) in (1, 2)


def test_a_verdict_is_not_given_to_a_build_that_arrives_meanwhile(
    rebuild, small_build, cli, monkeypatch
):
    def rebuilding_first(*arguments):
        assert cli(*rebuild, 1)[0] == 0
        return conclude(*arguments)

    conclude = verify_command.conclude
    monkeypatch.setattr(verify_command, "conclude", rebuilding_first)
    with pytest.raises(FlowError, match="was built again meanwhile"):
        verify(small_build)
    assert whole_design(small_build) == 1
    assert json.loads((small_build / "report.json").read_text())["passed"] is False


def append(path, text=b"\n"):
    path.write_bytes(path.read_bytes() + text)


def test_a_loosened_tolerance_is_noticed(small_build, cli):
    path, record = small_build / "design.json", open_build(small_build).record
    path.write_text(path.read_text().replace('"tolerance": 0.01', '"tolerance": 0.1'))
    status, output = cli("verify", small_build)
    assert status == 2 and "design.json was edited" in output
    record.replace(tolerance=0.1).save(path)
    status, output = cli("verify", small_build)
    assert status == 1 and "Check build_folder: design.json changed after the build" in output


@pytest.mark.parametrize(
    "pattern",
    [
        "data.npz",
        "drivers/model.bin",
        "drivers/interface.json",
        "drivers/*_design.h",
        "rtl/interface.json",
        "rtl/*_tile.mem",
        "ip/src/*_score.sv",
        "ip/src/*_tile.mem",
        "ip/component.xml",
    ],
)
def test_an_edit_that_simulation_cannot_vouch_for_fails(small_build, pattern):
    (path,) = small_build.glob(pattern)
    append(path)
    assert f"{path.name} changed" in audit(open_build(small_build)).failure
    if not pattern.startswith("rtl"):  # There, `verify` does not get as far as the audit.
        path.unlink()
        assert f"{path.name} is missing" in audit(open_build(small_build)).failure


@pytest.mark.parametrize("board", ["kv260", "arty-a7-35t", "ulx3s-85f"])
def test_a_project_must_hold_the_rtl_but_its_constraints_are_the_users(small_build, board):
    design, folder = open_build(small_build), project(small_build, board=board)
    for path in (*folder.glob("pins.*"), *folder.glob("build.*")):
        append(path)
    assert audit(design) == ([], None, [])
    append(weights := next(folder.rglob("*_tile.mem")))
    (source := next(folder.rglob("*_score.sv"))).unlink()
    for part in (f"{weights.name} changed", f"{source.name} is missing", f"project` for {board}"):
        assert part in audit(design).failure
    project(small_build, board=board)
    assert audit(design) == ([], None, [])
    append(small_build / "rtl" / "hf_score.sv")
    assert audit(design).failure is None and f"boards/{board}/" in audit(design).stale[1]


def test_a_new_build_names_the_projects_that_it_outdates(small_build, rebuild, cli):
    boards = ("kv260", "ulx3s-85f")
    for board in boards:
        project(small_build, board=board)
    status, output = cli(*rebuild, 1, "--threshold", 0.5)
    found = audit(design := open_build(small_build))
    assert status == 0 and "on 1 multiplier." in output and found.failure is None
    for board, sentence in zip(boards, found.stale, strict=True):
        assert f"{board}/ is the project of an earlier build" in sentence and sentence in output
        project(small_build, board=board)
    assert audit(design) == ([], None, [])


@pytest.mark.parametrize("pattern", ["*_tile.mem", "*_engine.sv"])
def test_an_edit_in_rtl_excuses_no_other_in_the_package(small_build, pattern):
    append(small_build / "rtl" / "hf_score.sv")
    append(path := next(ip(small_build).glob(f"src/{pattern}")))
    assert f"{path.name} changed" in audit(open_build(small_build)).failure


@pytest.mark.parametrize("command", ["ip", "project --board kv260", "bitstream --board kv260"])
def test_a_design_is_not_handed_on_without_its_verdict(small_build, cli, monkeypatch, command):
    monkeypatch.setenv("PATH", "")
    arguments, report = (*command.split(), small_build), Report.load(small_build / "report.json")
    assert "has not been verified" in cli(*arguments)[1]
    report.replace(checks={}, failures=["Too coarse."]).write(small_build)
    assert "FAILED its last verification. Too coarse." in cli(*arguments)[1]
    report.replace(checks={}, failures=[], passed=True).write(small_build)
    assert "This build" not in cli(*arguments)[1]


@pytest.mark.parametrize("error", ["ImportError", "RuntimeError", "MemoryError"])
def test_a_framework_that_cannot_load_is_not_the_models_fault(tmp_path, monkeypatch, error):
    (tmp_path / "framework.py").write_text(f"raise {error}('failed to map segment')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("resource.getrlimit", lambda kind: (2 * 10**9, 2 * 10**9))
    message = r"framework failed to load .* 2\.0 GB \(failed to map segment\)\. Raise `ulimit"
    with pytest.raises(FlowError, match=message), naming_damage("pump.keras"):
        need("framework")


def test_edited_rtl_is_listed_and_its_package_is_stale_until_made_again(small_build):
    append(small_build / "rtl" / "hf_score.sv")
    append(small_build / "drivers" / "hf_monitor.py")
    edited = ["rtl/hf_score.sv", "drivers/hf_monitor.py"]
    found = audit(design := open_build(small_build))
    assert found == (edited, None, ["ip/ lacks the edits in rtl/. Run `hls4ml-flow ip`."])
    ip(small_build)
    assert audit(design) == (edited, None, [])


def test_the_report_names_the_data_that_trained_the_model(small, tmp_path):
    train(small / "rows.csv", tmp_path / "model", condition="mode", hidden=[4], steps=20)
    page = (build(tmp_path / "model", tmp_path / "build").folder / "report.html").read_text()
    assert "rows.csv" in page
    assert hashlib.sha256((small / "rows.csv").read_bytes()).hexdigest() in page


def test_a_changed_model_and_an_old_bitstream_are_stale(small, tmp_path, cli):
    (first := tmp_path / "first").mkdir()
    model, data = (shutil.copy(small / name, first) for name in ("model.onnx", "rows.csv"))
    build(model, first / "build", data=data, condition="mode", multipliers=8)
    folder = first.rename(tmp_path / "moved") / "build"
    assert audit(open_build(folder)).stale == []
    save_onnx(random_layers([6, 3, 6]), folder.parent / "model.onnx")
    (folder.parent / "rows.csv").unlink()
    (folder / "boards" / "ulx3s-85f").mkdir(parents=True)
    for name in ("health_monitor_0123abcd", open_build(folder).unique_name):
        (folder / "boards" / "ulx3s-85f" / f"{name}.bit").touch()
    status, output = cli("verify", folder)
    stale = json.loads((folder / "report.json").read_text())["stale"]
    assert status == 0 and len(stale) == 2 and all(sentence in output for sentence in stale)
    assert "The model 'model.onnx' has changed" in stale[0] and "0123abcd.bit is of an" in stale[1]
    assert "has changed since this build" in (folder / "report.html").read_text()
