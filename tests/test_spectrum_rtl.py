"""The spectrum front end alone: every word of every row, against the integer reference."""

import numpy as np
import pytest

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.recordings import Excerpts, Recording
from hls4ml_flow.monitor.regimes import ConditionColumn, Regimes
from hls4ml_flow.quantize.front import FixedFront, Words
from hls4ml_flow.quantize.spectrum import FixedSpectrum
from hls4ml_flow.spectrum.features import window_features
from hls4ml_flow.spectrum.options import plan_spectrum
from hls4ml_flow.verilog.monitor import monitor_ports
from hls4ml_flow.verilog.sample_beats import CONDITION, RESTART, window_beats
from hls4ml_flow.verilog.simulator import Simulator
from hls4ml_flow.verilog.spectrum import (
    Units,
    cycles_per_sample,
    spectrum_parameters,
    table_image,
    unit_cycles,
)
from hls4ml_flow.verilog.synthesis import lint
from hls4ml_flow.verilog.top import Part, write_rtl

RATE, FASTEST = 8000.0, 6000.0
EVERYTHING = {"statistics": True, "envelope": (1000, 3000), "envelope_bands": 3}
ORDERS = {"orders": "rpm", "speeds": np.array([FASTEST])}
CASES = {
    "plain": (1, 25, Units(1, False), {"window": 1024}),
    "folded": (3, 25, Units(1, True), {"window": 64, "hop": 16, **EVERYTHING, **ORDERS}),
    "folded and wide": (1, 30, Units(1, True), {"window": 128, "bands": [500, 1000, 3000]}),
    "in turn": (2, 27, Units(5, False), {"window": 256, "hop": 100, "bands": 5, **EVERYTHING}),
    "largest": (8, 30, Units(1, False), {"window": 4096, "spacing": "mel", **ORDERS}),
}


class Bench:
    """A top whose results are the words of the rows, each with its TUSER and the lost count."""

    def __init__(self, folder, channels, bits, units, options):
        spectrum = plan_spectrum(list("abcdefgh"[:channels]), RATE, [1.0] * channels, **options)
        spectrum = spectrum.replace(floors=(0, 20, 13, 0, 0, 0, 0, 22)[-channels:])
        self.fixed, self.units = FixedSpectrum(spectrum=spectrum, bits=bits), units
        self.regimes = Regimes.from_boxes(
            [ConditionColumn(name="rpm")], ["all"], np.zeros((1, 1)), np.full((1, 1), FASTEST)
        )
        front = FixedFront.model_construct(regimes=self.regimes, spectrum=self.fixed)
        parameters = spectrum_parameters(front, units) | {"SLOTS": 4}
        self.width, self.folder = parameters["WORDS"], folder
        nets = {"row_tvalid": "m_axis_tvalid", "row_tready": "m_axis_tready"}
        nets |= {"row_tlast": "m_axis_tlast", "batch": "1'b0"}
        ports = monitor_ports(self.width)
        unused = {p.name: "0" for p in ports if p.direction == "output" and "axis" not in p.name}
        write_rtl(
            folder,
            "rows",
            "",
            ports,
            {"clk": 1, "rst": 1, "row_tdata": 32, "row_tuser": 1, "sample_lost": 1},
            [Part("spectrum/hf_spectrum.sv", parameters, {"TABLE": table_image(self.fixed)}, nets)],
            unused | {"m_axis_tkeep": "0", "m_axis_tdata": "{95'b0, row_tuser, row_tdata}"},
        )
        self.cycles = unit_cycles(self.fixed, units.folded)

    def run(self, packets, pace=0, rows=None):
        length = 2 + len(self.fixed.spectrum.feature_names())
        simulator = Simulator(
            self.folder, "rows", 32 * self.width, 128, self.cycles + 999, pace=pace
        )
        replay = simulator.replay(packets, (rows or len(packets)) * length)
        whole = len(replay.words) // length * length
        words = replay.words[:whole].view(np.int32).reshape(-1, length, 4)
        return words[:, :, 0], words[:, -1, 1] == 1, replay.latency[length - 1 :: length]

    def dataset(self, recordings, rpm):
        spectrum = self.fixed.spectrum
        places = [
            (number, start)
            for number, samples in enumerate(recordings)
            for start in range(0, len(samples) - spectrum.window + 1, spectrum.hop)
        ]
        sources = tuple(Recording("", samples) for samples in recordings)
        excerpts = Excerpts(spectrum, sources, *np.array(places).T)
        rpm = np.resize(rpm, len(places)).astype(float)
        features = [
            window_features(spectrum, block, rpm[rows]) for rows, block in excerpts.blocks()
        ]
        return Dataset((), np.vstack(features), {"rpm": rpm}, None, rpm < 0, excerpts)

    def packets(self, dataset):
        fraction = self.regimes.columns[0].fraction_bits
        conditions = np.floor(dataset.conditions["rpm"][:, None] * 2.0**fraction).astype(int)
        machine = dataset.excerpts.recording
        words = Words(conditions, None, ~dataset.complete(), machine)
        return list(window_beats(dataset.excerpts, words, machine >= 0, 4, self.width)), conditions

    def noise(self, windows, seed=0):
        spectrum = self.fixed.spectrum
        shape = spectrum.window + (windows - 1) * spectrum.hop, len(spectrum.channels)
        return np.random.default_rng(seed).laplace(0.1, 0.03, shape)


@pytest.fixture(scope="module", params=CASES)
def bench(request, tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("rows"), *CASES[request.param])


def at_the_floor(like, floor, below):
    """An energy of exactly 2**floor, or just below."""
    words, count = np.zeros_like(like), 2 if floor % 2 else 4
    words[:count] = 2 ** ((floor - 1) // 2) * (-1) ** np.arange(count)[:, None]
    words[0] -= below
    return words / 2**23


def hard_recordings(bench):
    """Each of the ways in which a word could overflow or run out of bits."""
    one = bench.noise(1)
    time, loudest = np.arange(len(one))[:, None] + 0 * one, 126.99 / 128
    broken = [one.copy() for _ in range(3)]
    broken[0][5, -1], broken[1][:, -1], broken[2][-1, 0] = -1, 0.25, np.nan
    return [
        bench.noise(4),
        bench.noise(2, seed=1) / 1000,
        np.rint(one * 30) / 2**23,
        loudest * np.sin(time * np.pi / 2 + np.pi / 4),
        loudest * (-1) ** time,
        loudest * np.where(time == 3, 1, -1),
        loudest * np.sign(np.sin(time * 0.9 + 0.1)),
        (time == 0) / 2**23,
        *(at_the_floor(one, floor, offset) for floor in (13, 20, 22) for offset in (0, 1)),
        *broken,
    ]


def test_rows_match_the_reference_bit_for_bit(bench):
    rpm = [FASTEST, 3000, 3000, 100, 0, -50, 1.9 * FASTEST, 4321.5]
    dataset = bench.dataset(hard_recordings(bench), rpm)
    packets, conditions = bench.packets(dataset)
    words, invalid, _ = bench.run(packets)
    expected, expected_invalid = bench.fixed.words(dataset)
    assert list(expected_invalid[-3:]) == [False, True, True]
    np.testing.assert_array_equal(invalid, expected_invalid)
    np.testing.assert_array_equal(words[~invalid, 2:], expected[~invalid])
    np.testing.assert_array_equal(words[:, 1:2], conditions)
    recording, start = dataset.excerpts.recording, dataset.excerpts.start
    np.testing.assert_array_equal(words[:, 0], recording % 4 + (start == 0) * 2**16)


def test_reference_follows_float_from_loud_to_quiet(bench):
    on_grid = [np.rint(bench.noise(2) * gain * 2**23) / 2**23 for gain in (1, 1e-3)]
    dataset = bench.dataset(on_grid, [FASTEST, 2000])
    found = np.ldexp(bench.fixed.words(dataset)[0], -bench.fixed.log_fraction)
    np.testing.assert_allclose(found, dataset.features, atol=0.003)


def test_keeps_the_estimated_pace_and_flags_a_quicker_one(bench):
    dataset = bench.dataset([bench.noise(2 * bench.units.number + 2)], [FASTEST])
    packets, _ = bench.packets(dataset)
    pace = cycles_per_sample(bench.fixed, bench.units, 0)
    words, invalid, latency = bench.run(packets, pace)
    assert not invalid.any()
    np.testing.assert_array_equal(words[:, 2:], bench.fixed.words(dataset)[0])
    taken = latency[0] - pace * (len(packets[0]) - 1)
    early = 0.03 * bench.cycles if bench.fixed.spectrum.orders else 10
    assert -early <= int(taken) - bench.cycles <= 30

    words, invalid, _ = bench.run(packets * 2, pace * 3 // 4, rows=bench.units.number + 2)
    assert not invalid[0] and invalid[-1]


def test_bad_words_and_unset_conditions_make_windows_invalid(bench):
    packets, _ = bench.packets(bench.dataset([bench.noise(1)], [FASTEST]))
    restart, condition, frames = np.split(packets[0], [1, 2])

    def with_word(word):
        changed = frames.copy()
        changed[7, 0] = word
        return np.vstack([restart, changed])

    no_slot = restart.copy()
    no_slot[0, 0] = RESTART | 4
    sent = [
        np.vstack([restart, frames]),
        np.vstack([restart, condition, frames[:-1], restart, frames]),
        with_word(2**23),
        with_word(CONDITION + (1 << 24)),
        np.vstack([no_slot, frames]),
        np.vstack([restart, frames]),
    ]
    assert list(bench.run(sent)[1]) == [True, False, True, True, True, False]


def test_lint_is_clean(bench):
    top = bench.folder / "rows.v"
    top.write_text("/* verilator lint_off UNUSEDSIGNAL */\n" + top.read_text())
    lint(bench.folder, "rows")
