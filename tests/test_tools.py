import os

import pytest

from hls4ml_flow import FlowError, tools


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """An empty cache and PATH. Returns a function that puts a Verilator of some version on PATH."""
    monkeypatch.setenv("HLS4ML_FLOW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))

    def provide(version):
        (tmp_path / "verilator").write_text(f"#!/bin/sh\necho Verilator {version} 2026-01-01\n")
        (tmp_path / "verilator").chmod(0o755)

    return provide


find_tool = tools.find_tool.__wrapped__


def test_a_new_enough_tool_comes_from_path(machine, tmp_path):
    machine("5.100")
    assert find_tool("verilator") == tools.Tool(tmp_path / "verilator", "5.100")


def test_an_old_tool_is_replaced_once_and_a_failed_install_is_retried(machine, monkeypatch, capsys):
    machine("5.006")
    attempts = []

    def install(name, specs, prefix):
        attempts.append(specs[0])
        prefix.mkdir()
        if len(attempts) == 1:
            raise FlowError("no network")

    monkeypatch.setattr(tools, "_install", install)
    with pytest.raises(FlowError):
        find_tool("verilator")
    assert find_tool("verilator") == find_tool("verilator")
    assert find_tool("verilator").path.is_relative_to(tools.cache_folder())
    assert attempts == ["verilator=5.052"] * 2
    assert capsys.readouterr().err.count("Installing verilator 5.052") == 2


def test_an_unchanged_program_is_not_compiled_again(machine, monkeypatch):
    monkeypatch.setattr(tools, "_KEPT_PROGRAMS", 2)
    made = []

    def compile_in(scratch):
        made.append(scratch)
        (scratch / "program").write_text(str(len(made)))
        return scratch / "program"

    first = tools.compiled(["a"], compile_in)
    assert tools.compiled(["a"], compile_in).read_text() == "1"
    os.utime(first, (0, 0))
    assert [tools.compiled([source], compile_in).read_text() for source in "bc"] == ["2", "3"]
    assert not first.exists()


def test_doctor_finds_the_tools(cli):
    status, output = cli("doctor")
    assert status == 0 and "ok      verilator" in output and "ok      yosys" in output
