"""Verilated hardware for the drivers to talk to."""

import ctypes
import os
import shutil
import subprocess
import tty
from contextlib import chdir, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.tools import compiled, find_tool
from hls4ml_flow.verilog.top import rtl_sources

HARNESS = Path(__file__).with_name("harness")


def verilate(sources, top, harness, *options):
    sources, headers = [*sources, HARNESS / harness], sorted(HARNESS.glob("*.h"))
    options = ["--top-module", top, "--prefix", "Vtop", "-Wno-fatal", "--Mdir", ".", *options]

    def compile_in(scratch):
        names = [Path(shutil.copy(source, scratch)).name for source in sources]
        for header in headers:
            shutil.copy(header, scratch)
        quick = ["--output-split", "0", "-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0"]
        find_tool("verilator").run(
            "--cc", "--exe", "--build", *quick, *options, *names, cwd=scratch
        )
        return scratch / "Vtop"

    return compiled([*options, *(file.read_bytes() for file in [*sources, *headers])], compile_in)


@contextmanager
def uart_board(sources, memories, bit_cycles, *options):
    """Yields the name of the board's serial port, and its process."""
    program = verilate(sources, "board_top", "uart_board.cpp", *options)
    inner, outer = os.openpty()
    tty.setraw(outer)
    command = [program, str(inner), str(bit_cycles), "+verilator+rand+reset+2", "+verilator+seed+1"]
    with subprocess.Popen(command, cwd=memories, pass_fds=[inner], stdout=subprocess.PIPE) as board:
        os.set_blocking(board.stdout.fileno(), False)
        try:
            yield os.ttyname(outer), board
        finally:
            board.kill()
            os.close(inner)
            os.close(outer)


def ip_library(design):
    """The packaged IP, rather than `rtl/`, so that its renamed files are what runs."""
    core = (design.folder / "ip" / "package.tcl").read_text().split()
    sources = [design.folder / "ip" / p for p in core if p.startswith("src/") and p.endswith("v")]
    assert len(sources) == len(rtl_sources(design.folder / "rtl"))
    shared = ["-CFLAGS", "-fPIC", "-LDFLAGS", "-shared -static-libstdc++"]
    return verilate(sources, design.unique_name, "ip_bus.cpp", *shared)


class Ip:
    """Stands in for PYNQ's overlay and its DMA, with the Verilated IP behind them."""

    def __init__(self, design, memories=None):
        self.library = ctypes.CDLL(ip_library(design))
        self.library.ip_read.restype = ctypes.c_uint32
        with chdir(memories or design.folder / "ip" / "src"):
            self.library.ip_power_on()
        self.monitor = self
        receiving = SimpleNamespace(transfer=self._arm, wait=lambda: None, idle=False)
        sending = SimpleNamespace(transfer=self._send, wait=lambda: None)
        self.dma = SimpleNamespace(recvchannel=receiving, sendchannel=sending)

    def read(self, address):
        return self.library.ip_read(None, address)

    def write(self, address, word):
        self.library.ip_write(None, address, ctypes.c_uint32(word))

    def stream(self, words, ends=True, room=1):
        words, results = np.array(words, np.int32), np.zeros((room, 4), np.uint32)
        count = self.library.ip_stream(words.ctypes, words.size, ends, results.ctypes, room)
        return results[:count]

    def healthy(self):
        self.library.ip_wait(4)
        return bool(self.library.ip_healthy())

    def _arm(self, buffer):
        self._buffer, self.dma.recvchannel.idle = buffer, False

    def _send(self, buffer):
        results = self.stream(buffer, room=len(self._buffer))
        self._buffer[: len(results)], self.dma.recvchannel.idle = results, True


class Buffer(np.ndarray):
    """As `pynq.allocate` gives."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def flush(self):
        pass


PYNQ = SimpleNamespace(allocate=lambda shape, dtype: np.zeros(shape, dtype).view(Buffer))
"""Stands in for the module."""


def rows_of(dataset):
    """In engineering units, as a user would give them to the driver."""
    columns = dict(zip(dataset.feature_names, dataset.features.T, strict=True)) | dataset.conditions
    return [{name: cells[i].item() for name, cells in columns.items()} for i in range(len(dataset))]


def assert_reference(results, design, dataset):
    expected, front = design.fixed.read(dataset), design.monitor.front
    assert [r.status for r in results] == [Status(s).name.lower() for s in expected.status]
    np.testing.assert_array_equal([r.score for r in results], expected.score)
    errors = [r.reconstruction_error for r in results]
    np.testing.assert_array_equal(errors, expected.reconstruction_error)
    assert [r.alarm for r in results] == expected.alarm.tolist()
    assert [r.condition for r in results] == [
        [*front.regimes.names, ""][r] for r in expected.regime
    ]
    tops = [
        tuple(front.contribution_names()[i] for i in top if i >= 0) for top in expected.top_features
    ]
    assert [r.top_features for r in results] == tops


def score_all(monitor, dataset):
    first, *others = rows_of(dataset)
    return [monitor.score(first, learn=True), *monitor.score_rows(others)]


def i2s_options(design, source):
    lines = (len(design.roles.spectrum.channels) + 1) // 2
    return ["-CFLAGS", f"-DI2S={lines}" + " -DI2S_MASTER" * (source == "i2s-master")]


def i2s_frames(samples, cycles, slot_bits=32):
    """What `i2s_converter.h` plays, from samples in units of full scale."""
    fields = [("cycles", "f8"), ("slot_bits", "i4"), ("samples", "i4", 8)]
    frames = np.zeros(len(samples), np.dtype(fields, align=True))
    frames["cycles"], frames["slot_bits"] = cycles, slot_bits
    frames["samples"][:, : samples.shape[1]] = np.floor(samples * 2**31)
    return frames


def hear_a_recording(monitor, count, learn=False):
    """The converter rewinds with the request. The first result may be of the recording before."""
    monitor.start_recording(learn=learn)
    monitor.link.unasked.clear()
    for _ in range(3 * count):
        if len(monitor.link.unasked) < count:
            monitor.link.receive()
    return [monitor.decode(result) for _, result in monitor.link.unasked]


def assert_heard(results, design, samples, windows_of):
    """A recording starts within a frame or two of the converter's rewinding."""
    starts = [windows_of(samples[np.arange(late, len(samples)).clip(0)]) for late in range(-2, 3)]
    matches = [
        (results[stale:], rows.take(slice(len(results) - stale)))
        for rows in starts
        for stale in (0, 1)
        if design.fixed.read(rows).score[len(results) - stale - 1] == results[-1].score > 0
    ]
    assert matches, results
    assert_reference(matches[0][0], design, matches[0][1])
