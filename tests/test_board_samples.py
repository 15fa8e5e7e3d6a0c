"""Simulated boards and IP that take samples: from the host, by DMA, and from an I2S converter."""

import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hls4ml_flow.firmware.drivers.hf_monitor import Monitor, MonitorError
from hls4ml_flow.firmware.drivers.hf_waveforms import WaveformMonitor
from hls4ml_flow.models.machine import write_csv
from simulated import (
    HARNESS,
    PYNQ,
    Ip,
    assert_heard,
    assert_reference,
    hear_a_recording,
    i2s_frames,
    i2s_options,
    ip_library,
    uart_board,
)
from test_updates import compile_c
from test_vivado import elaborate, vivado  # noqa: F401

from hls4ml_flow import FlowError, build, project, train
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.sources import FIRMWARE
from hls4ml_flow.verilog.synthesis import lint
from hls4ml_flow.verilog.top import rtl_sources

WINDOW, HOP, RATE = 64, 32, 25_600
CYCLES = 12e6 / RATE


def noise(seed, frames, channels=1):
    return np.random.default_rng(seed).normal(0, 0.05, (frames, channels))


def built(folder, table, board, clock=None, **roles):
    options = {"window": WINDOW, "hop": HOP, "sample_rate": RATE, "bands": 4, "full_scale": 1.0}
    train(table, folder / "model", **roles, **options, steps=50, false_alarm_rate=0.002)
    options = {"board": board, "clock": clock, "multipliers": 1, "tolerance": 0.05}
    return build(folder / "model", folder / "build", **options)


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    """One channel, a condition and baselines, on the iCEBreaker."""
    place = np.arange(6 * 8192)
    table = {"x": noise(0, len(place))[:, 0], "gear": np.array(["low", "high"])[place // 4096 % 2]}
    table["machine"] = np.char.add("m", (place // 8192).astype(str))
    roles = {"condition": ["gear"], "unit": "machine", "baseline_rows": 3}
    return built(tmp_path_factory.mktemp("single"), table, "icebreaker", **roles)


@pytest.fixture(scope="module")
def triple(tmp_path_factory):
    table = dict(zip("xyz", noise(0, 30_000, 3).T, strict=True))
    return built(tmp_path_factory.mktemp("triple"), table, "ulx3s-85f", clock=25)


def table_of(design, samples):
    table = dict(zip(design.roles.spectrum.channels, samples.T, strict=True))
    if design.roles.unit:
        table |= {"gear": np.full(len(samples), "high"), "machine": np.full(len(samples), "m")}
    return table


def windows_of(design, samples):
    return read_dataset(table_of(design, samples), design.roles)


def eventful():
    """Calibrating, healthy, then loud, clipped and constant."""
    samples = noise(1, 15 * HOP)
    samples[7 * HOP :] *= 4
    samples[10 * HOP + 3], samples[13 * HOP :] = 2, 0.25
    return samples


@contextmanager
def board_of(design, tmp_path, frames=None, **options):
    source = shutil.copytree(project(design.folder, **options) / "src", tmp_path / "src")
    lint(source, "board_top")
    flags = []
    if frames is not None:
        frames.tofile(source / "frames")
        flags = i2s_options(design, options["samples"])
    with uart_board(rtl_sources(source), source, design.record.clock_mhz, *flags) as board:
        yield SimpleNamespace(port=board[0], process=board[1], frames=source / "frames")


def score_in_pieces(monitor, samples):
    monitor.set_conditions({"gear": "high"})
    monitor.start_recording(slot=1, learn=True)
    pieces = np.split(samples, [5, 70, 71, 200])
    return [result for piece in pieces for result in monitor.score_samples(piece)]


def test_samples_from_the_host_give_the_references_scores(single, tmp_path, cli):
    samples = eventful()
    expected = windows_of(single, samples)
    with board_of(single, tmp_path) as board:
        with pytest.raises(MonitorError, match="WaveformMonitor"):
            Monitor.over_serial(board.port, single.folder)
        with WaveformMonitor.over_serial(board.port, single.folder, timeout=2) as monitor:
            assert_reference(results := score_in_pieces(monitor, samples), single, expected)
            assert {r.status for r in results} == {"calibrating", "ok", "saturated", "invalid"}
            with pytest.raises(MonitorError, match="come from the host"):
                next(monitor.listen())

            # Noise repeats no sample and drops none. A damaged result is marked, in its place.
            monitor.link._port.timeout, monitor.link._attempts = 0.2, 60
            monitor.link._SAMPLE_WORDS_PER_FRAME = 16
            board.process.send_signal(signal.SIGUSR1)
            again = [found for _ in range(3) for found in score_in_pieces(monitor, samples)]
            board.process.send_signal(signal.SIGUSR2)
            for found, first in zip(again, results * 3, strict=True):
                assert str(found) == str(first) or (found.status, found.healthy) == ("lost", False)
            assert monitor.link.retries and monitor.lost_samples() == 0

        write_csv(table_of(single, samples), tmp_path / "run.csv")
        sending = ["monitor", single.folder, board.port, "--data", tmp_path / "run.csv"]
        assert "  healthy" not in cli(*sending, "--count", 5)[1]
        status, output = cli(*sending, "--learn")
        scores = [float(line.split()[1]) for line in output.splitlines()[1:]]
        assert status == 0
        np.testing.assert_allclose(scores, [r.score for r in results], rtol=1e-4)
        assert "by I2S" in cli("monitor", single.folder, board.port, "--set", "gear=low")[1]


@pytest.mark.parametrize("is_unsigned", [False, True])
def test_samples_by_dma_and_from_c_give_the_references_scores(
    single, tmp_path, monkeypatch, is_unsigned
):
    monkeypatch.setitem(sys.modules, "pynq", PYNQ)
    samples = eventful()
    samples[HOP * 9] = np.nan
    expected, monitor = (
        windows_of(single, samples),
        WaveformMonitor.over_dma(Ip(single), single.folder),
    )
    drivers = shutil.copytree(single.folder / "drivers", tmp_path / "drivers")
    if is_unsigned:  # The same hardware, as if it had been trained on counts that rest at 1.
        samples, header = samples + 1, drivers / "health_monitor_design.h"
        monitor.interface["samples"]["unsigned"] = True
        header.write_text(header.read_text().replace("false, /* is_unsigned */", "true,"))
    assert_reference(results := score_in_pieces(monitor, samples), single, expected)
    with pytest.raises(MonitorError, match=r"a number for each of \['x'\]"):
        monitor.score_samples([[1, 2]])
    with pytest.raises(MonitorError, match="no condition 'rpm'"):
        monitor.set_conditions({"rpm": 1})

    subprocess.run([sys.executable, "-B", "-c", "import hf_waveforms"], cwd=drivers, check=True)
    sources = [HARNESS / "c_samples.c", drivers / "hf_monitor.c", ip_library(single)]
    compile_c(tmp_path, f"-I{drivers}", *sources, "-lm", "-Wl,--allow-shlib-undefined", "-o", "run")
    gear = monitor.interface["conditions"][0]["states"].index("high")
    lines = subprocess.check_output(
        [tmp_path / "run"], input=np.r_[gear, samples[:, 0]].tobytes(), cwd=single.folder / "ip/src"
    )
    np.testing.assert_array_equal(np.loadtxt(lines.splitlines()), [r.score for r in results])


@pytest.mark.parametrize(
    ("samples", "bits", "slot_bits"), [("i2s", 16, 16), ("i2s-master", 18, 32)]
)
def test_three_channels_come_by_i2s(triple, tmp_path, samples, bits, slot_bits):
    played = noise(2, 6 * HOP, 3) * [1, 2, 3]
    frames = i2s_frames(played, 25e6 / RATE * 1.0037, slot_bits)
    with (
        board_of(triple, tmp_path, frames, samples=samples, sample_bits=bits) as board,
        WaveformMonitor.over_serial(board.port, triple.folder, timeout=5) as monitor,
    ):
        heard = np.floor(played * 2 ** (bits - 1)) / 2 ** (bits - 1)
        assert_heard(hear_a_recording(monitor, 4), triple, heard, partial(windows_of, triple))


def test_a_faulty_i2s_line_never_reads_as_healthy(single, tmp_path, cli):
    played = noise(3, 9 * HOP)
    sound = i2s_frames(played, CYCLES * 0.9913)
    with board_of(single, tmp_path, sound, samples="i2s") as board:
        with WaveformMonitor.over_serial(board.port, single.folder, timeout=5) as monitor:
            assert monitor.has_i2s
            monitor.set_conditions({"gear": "high"})
            heard = np.floor(played * 2**23) / 2**23
            results = hear_a_recording(monitor, 7, learn=True)
            assert_heard(results, single, heard, partial(windows_of, single))
            with pytest.raises(MonitorError, match="from I2S"):
                monitor.score_samples(played)
            # Requests rewind the converter, and the windows that this makes must not alarm.
            for regime in range(len(monitor.interface["regimes"])):
                monitor.write("regime", select=regime)
                monitor.write("threshold", value=2**32 - 1)

            def assert_invalid_after(field, value):
                faulty = np.tile(sound, 4)
                faulty[field][WINDOW + 8 :] = value
                faulty.tofile(board.frames)
                monitor.acknowledge()
                board.process.stdout.read()
                found = [result.status for result in hear_a_recording(monitor, 5)]
                assert "ok" in found[:2] and found[-1] == "invalid", (field, value)
                lit = [level == b"0" for level in board.process.stdout.read().split()[1::2]]
                assert lit[-2:] in ([True, False], [False]), (field, value)

            assert_invalid_after("cycles", -CYCLES)  # The bit clock stops.
            for wrong_rate in (0.95, 1.05):
                assert_invalid_after("cycles", CYCLES * wrong_rate)
            assert_invalid_after("slot_bits", 16)
            for stuck in (0, -1):
                assert_invalid_after("samples", stuck)
            assert not monitor.read("events.lost") and monitor.lost_samples() == 0
            assert_invalid_after("cycles", CYCLES / 8)
            assert monitor.read("events.lost") and monitor.lost_samples() > 10
            np.tile(sound, 4).tofile(board.frames)

        listening = ["monitor", single.folder, board.port]
        status, output = cli(*listening, "--set", "gear=low", "--slot", 2, "--learn", "--count", 4)
        assert status == 0 and "calibrating        gear=low" in output and "has lost" in output
        assert "NAME=VALUE" in cli(*listening, "--set", "gear")[1]
        assert "Leave out --data" in cli(*listening, "--rate", 1)[1]


def test_i2s_is_refused_where_it_cannot_work(single, small_build, tmp_path):
    def refused(message, folder=single.folder, **options):
        with pytest.raises(FlowError, match=message):
            project(folder, **options)

    refused("Choose one of uart, i2s", samples="spi")
    refused("takes rows", small_build, board="arty-a7-35t", samples="i2s")
    refused("by DMA", board="pynq-z2", samples="i2s")
    refused("Give 16 to 24", samples="i2s", sample_bits=32)
    refused("Give --samples i2s", sample_bits=16)
    file, mine = (FIRMWARE / "boards" / "icebreaker.toml").read_text(), tmp_path / "mine.toml"
    for text, message in (
        (file.partition("[i2s]")[0], r"needs an \[i2s\] table"),
        (file.replace('ws = "2"', 'ws = "6"'), "pin 6 is given twice"),
        (file.replace("[pins]", "[pins]\nbaud = 115200"), "need 352,000 baud"),
    ):
        mine.write_text(text)
        refused(message, board=mine, samples="i2s")


def test_vivado_projects_constrain_i2s_and_size_the_dma(triple, vivado):  # noqa: F811
    folder = project(triple.folder, board="arty-a7-35t", clock=100, samples="i2s")
    (top,) = elaborate(rtl_sources(folder / "src")).getRoot().topInstances
    calls = vivado(folder / "pins.xdc")
    pins = {call[-1]: call[2].split()[1] for call in calls if call[0] == "set_property"}
    assert pins.keys() == {port.name for port in top.body.portList} > {"i2s_sd1"}
    assert ["create_clock", "-period", "305.176", "i2s_sck"] in calls
    delayed = {call[-1] for call in calls if call[0] == "set_input_delay"}
    assert delayed == {"i2s_ws i2s_sd0 i2s_sd1"}
    assert not [call for call in calls if call[0] == "set_false_path" and "i2s" in call[-1]]
    assert [call[-1] for call in calls if call[0] == "set_max_delay"] == ["10.000"]

    folder = project(triple.folder, board="pynq-z2")
    (top,) = elaborate(sorted((folder / "ip" / "src").glob("*v"))).getRoot().topInstances
    widths = {port.name: port.type.bitWidth for port in top.body.portList}
    settings = " ".join(word for call in vivado(folder / "build.tcl") for word in call)
    assert widths["s_axis_tdata"] == 128 and "c_m_axis_mm2s_tdata_width 128" in settings
