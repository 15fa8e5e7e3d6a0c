import itertools
import os
import shutil
import threading
from pathlib import Path

import pytest

from hls4ml_flow.errors import FlowError
from hls4ml_flow.folders import replacing, replacing_file, settle

OLD = {"report": "old", "gone/deep/file": "old", "turns_folder": "old", "turns_file/a": "old"}
NEW = {"report": "new", "rtl/top": "new", "turns_folder/a": "new", "turns_file": "new"}
FOREIGN = {"notes": "mine", "rtl/wrapper": "mine"}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def build(folder, files, kind="build"):
    with replacing(folder, kind) as staging:
        put(staging, files)


def content(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and ".hls4ml-flow" not in p.parts)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_only_the_earlier_output_of_that_kind_is_replaced(tmp_path):
    build(tmp_path, OLD)
    build(tmp_path, {"verdict": "passed"}, kind="verify")
    put(tmp_path, FOREIGN)
    build(tmp_path, NEW)
    assert content(tmp_path) == NEW | FOREIGN | {"verdict": "passed"}
    assert not (tmp_path / "gone").exists()


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_build_changes_nothing(tmp_path, error):
    build(tmp_path / "kept", OLD)
    for name in ("kept", "fresh"):
        with pytest.raises(error), replacing(tmp_path / name, "build") as staging:
            put(staging, NEW)
            raise error
    assert content(tmp_path / "kept") == OLD
    assert not (tmp_path / "fresh").exists()


def test_a_failed_first_build_keeps_what_others_added_meanwhile(tmp_path):
    with pytest.raises(OSError), replacing(tmp_path / "out", "build"):
        (tmp_path / "out" / "mine").mkdir()
        raise OSError
    assert (tmp_path / "out" / "mine").is_dir()


def states_of_a_build(folder, copies, monkeypatch):
    """The folder as a kill would leave it, before each change that a build makes to the disk."""
    states, copying = [], threading.Lock()

    def spy(change):
        def copy_first(*arguments, **options):
            if copying.acquire(blocking=False):
                states.append(shutil.copytree(folder, copies / str(len(states))))
                copying.release()
            return change(*arguments, **options)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir", "mkdir"):
            patch.setattr(os, name, spy(getattr(os, name)))
        build(folder, NEW)
    return states


@pytest.mark.parametrize("next_step", ["read", "build"])
def test_a_kill_at_any_step_leaves_one_whole_output(tmp_path, monkeypatch, next_step):
    build(tmp_path / "out", OLD)
    put(tmp_path / "out", FOREIGN)
    outcomes = []
    for state in states_of_a_build(tmp_path / "out", tmp_path, monkeypatch):
        if next_step == "read":
            settle(state, "build")
        else:
            build(state, {"report": "third"})
        outcomes.append(content(state))
    expected = [OLD, NEW] if next_step == "read" else [{"report": "third"}]
    assert len(outcomes) > 10
    assert [files for files, _ in itertools.groupby(outcomes)] == [e | FOREIGN for e in expected]


@pytest.mark.parametrize("name", ["rtl/top", "rtl", "rtl/top/inside", "turns_file/mine"])
def test_a_foreign_file_is_never_overwritten(tmp_path, name):
    build(tmp_path, OLD)
    put(tmp_path, {name: "mine"})
    with pytest.raises(FlowError, match="in the way"):
        build(tmp_path, NEW)
    assert content(tmp_path) == OLD | {name: "mine"}


def test_a_dangling_link_is_a_foreign_file(tmp_path):
    (tmp_path / "report").symlink_to("elsewhere")
    with pytest.raises(FlowError, match="in the way"):
        build(tmp_path, NEW)


def test_a_folder_that_took_the_place_of_an_output_is_kept(tmp_path):
    build(tmp_path, {"report": "old"})
    (tmp_path / "report").unlink()
    put(tmp_path, {"report/mine": "mine"})
    with pytest.raises(FlowError, match="in the way"):
        build(tmp_path, {"report": "new"})
    build(tmp_path, {"other": "new"})
    assert content(tmp_path) == {"report/mine": "mine", "other": "new"}


@pytest.mark.parametrize("listing", ["", '["report"', "[1]", "null"])
def test_a_damaged_listing_deletes_nothing(tmp_path, listing):
    build(tmp_path, OLD)
    (tmp_path / ".hls4ml-flow/build/files.json").write_text(listing)
    with pytest.raises(FlowError, match="damaged"):
        build(tmp_path, NEW)
    assert content(tmp_path) == OLD


def test_a_listing_cannot_reach_outside_the_folder(tmp_path):
    put(tmp_path, {"outside": "mine"})
    build(tmp_path / "out", OLD)
    listing = f'["../outside", "{(tmp_path / "outside").as_posix()}"]'
    (tmp_path / "out/.hls4ml-flow/build/files.json").write_text(listing)
    build(tmp_path / "out", {"other": "new"})
    assert (tmp_path / "outside").read_text() == "mine"


def test_two_builds_at_once_take_turns(tmp_path):
    second = threading.Thread(target=build, args=(tmp_path, NEW))
    with replacing(tmp_path, "build") as staging:
        second.start()
        second.join(0.1)
        put(staging, OLD)
    second.join()
    assert content(tmp_path) == NEW


@pytest.mark.parametrize("name", ["file", "file/out"])
def test_a_file_is_no_output_folder(tmp_path, name):
    put(tmp_path, {"file": "mine"})
    with pytest.raises(FlowError, match="--out"):
        build(tmp_path / name, NEW)


def test_a_file_changes_all_at_once(tmp_path):
    with replacing_file(tmp_path / "sub/scores") as partial:
        partial.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing_file(tmp_path / "sub/scores") as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert content(tmp_path) == {"sub/scores": "old"}


def test_a_folder_is_no_output_file():
    with pytest.raises(FlowError, match="is a folder"), replacing_file(Path()):
        pass
