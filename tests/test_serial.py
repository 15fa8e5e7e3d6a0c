"""The Python driver and `monitor`, through the UART pins of a simulated iCEBreaker."""

import os
import signal

import numpy as np
import pytest
from hls4ml_flow.firmware.drivers.hf_links import SerialLink
from hls4ml_flow.firmware.drivers.hf_monitor import Monitor, MonitorError
from hls4ml_flow.models import machine
from simulated import assert_reference, rows_of, score_all, uart_board

from hls4ml_flow import project
from hls4ml_flow.verification.design import open_build
from hls4ml_flow.verilog.synthesis import lint
from hls4ml_flow.verilog.top import rtl_sources


@pytest.fixture
def board(demo):
    source = project(demo.deployed.folder) / "src"
    # The host's clock is 2% fast.
    with uart_board(rtl_sources(source), source, 11.76) as port_and_process:
        yield port_and_process


def lit_leds(process):
    alarm, healthy = process.stdout.read().split()[-2:]
    return {name for name, level in (("alarm", alarm), ("healthy", healthy)) if level == b"0"}


def test_the_board_top_is_lint_clean(demo):
    source = project(demo.deployed.folder) / "src"
    lint(source, "board_top")
    assert "WATCHDOG_CYCLES(32'd120000000)" in (source / "board_top.v").read_text()


def test_scores_match_before_and_after_an_update_and_noise(demo, board):
    port, process = board
    with Monitor.over_serial(port, demo.deployed.folder, timeout=2) as monitor:
        score_all(monitor, demo.rows.take(slice(22)))
        assert monitor.read("model.tested"), "no self-test at power-up"
        assert lit_leds(process) == {"healthy"}
        assert_reference(score_all(monitor, demo.rows), demo.deployed, demo.rows)
        assert lit_leds(process) == {"alarm"}
        monitor.update(demo.update.folder)
        assert_reference(score_all(monitor, demo.rows), demo.update, demo.rows)

        monitor.link._port.timeout, monitor.link._attempts = 0.1, 40
        process.send_signal(signal.SIGUSR1)
        monitor.update(demo.deployed.folder)
        assert_reference(score_all(monitor, demo.rows), demo.deployed, demo.rows)
        assert monitor.link.retries >= 10
        process.send_signal(signal.SIGUSR2)
        monitor.link._port.write(bytes(range(256)) * 2 + b"\x55" * 700 + b"\x7d")
        assert_reference(score_all(monitor, demo.rows), demo.deployed, demo.rows)
        assert monitor.read("rows.count") == 22 + 4 * len(demo.rows)


def test_a_lost_reply_repeats_neither_a_row_nor_a_write(demo, board):
    class LosesReplies(SerialLink):
        lose = False

        def _reply(self, tag, size):
            reply, self.lose = super()._reply(tag, size), not self.lose
            return None if self.lose else reply

    with Monitor.over_serial(board[0], demo.deployed.folder, timeout=2) as monitor:
        monitor.link = LosesReplies(monitor.link._port)
        monitor.update(demo.update.folder)
        assert_reference(score_all(monitor, demo.rows), demo.update, demo.rows)
        assert monitor.link.retries > len(demo.rows) == monitor.read("rows.count")


def test_a_top_with_several_words_in_a_beat_gives_the_references_scores(small_build):
    design, source = open_build(small_build), project(small_build, board="arty-a7-35t") / "src"
    assert design.record.hardware.engine.ways > 1
    lint(source, "board_top")
    rows = design.rows().take(slice(40, 60))
    with (
        uart_board(rtl_sources(source), source, 100) as (port, _),
        Monitor.over_serial(port, small_build, timeout=2) as monitor,
    ):
        monitor.update()
        assert_reference(score_all(monitor, rows), design, rows)


def test_rows_of_the_wrong_length_are_invalid(demo, board):
    with Monitor.over_serial(board[0], demo.deployed.folder, timeout=2) as monitor:
        row = monitor.encode(rows_of(demo.rows)[0])
        results = monitor.score_words([[], row[:-1], row * 2, row])
        assert [result.status for result in results] == ["invalid"] * 3 + ["calibrating"]


def test_a_mistyped_register_is_explained(demo, board):
    with Monitor.over_serial(board[0], demo.deployed.folder, timeout=2) as monitor:
        with pytest.raises(MonitorError, match=r"no field 'events\.alarms'"):
            monitor.read("events.alarms")
        with pytest.raises(MonitorError, match=r"no 'reboot'.*'load'"):
            monitor.write("action", code="reboot")
        with pytest.raises(MonitorError, match="Name one of its fields"):
            monitor.write("debounce")


def test_the_monitor_command_shows_scores(demo, board, cli, tmp_path):
    rows, port = rows_of(demo.rows), board[0]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    machine.write_csv(columns | {"machine": demo.rows.units}, tmp_path / "rows.csv")
    sending = ["--data", tmp_path / "rows.csv"]
    assert "no row yet" in cli("monitor", demo.deployed.folder, port, "--count", 1)[1]
    status, output = cli("monitor", demo.update.folder, port, *sending)
    assert status == 2 and "Update it" in output
    status, output = cli("monitor", demo.update.folder, port, *sending, "--update", "--count", 25)
    assert status == 0 and "  healthy" not in output and "give --learn" in output
    status, output = cli("monitor", demo.update.folder, port, *sending, "--learn")
    lines = [line.split() for line in output.splitlines()[1:]]
    assert status == 0 and [line[2] for line in lines[20:24]] == [
        *("healthy", "healthy", "invalid", "unknown_condition")
    ]
    last = demo.update.fixed.read(demo.rows).score[-1]
    assert lines[-1][2] == "ALARM" and float(lines[-1][1]) == pytest.approx(last, rel=1e-3)
    assert "ALARM" in cli("monitor", demo.update.folder, port, "--count", 1)[1]


def test_a_missing_or_silent_port_is_explained(demo, cli, tmp_path):
    status, output = cli("monitor", demo.deployed.folder, tmp_path / "ttyUSB9")
    assert status == 2 and "Cannot open" in output
    inner, outer = os.openpty()
    with pytest.raises(MonitorError, match="does not answer"):
        Monitor.over_serial(os.ttyname(outer), demo.deployed.folder, timeout=0.01)
    os.close(inner)
    os.close(outer)
