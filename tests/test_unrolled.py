"""`build --unrolled`: its arithmetic, its RTL against the integer reference, and its refusals."""

import json
import shutil

import numpy as np
import pytest
from hls4ml_flow.models.dense import random_layers, save_onnx

from hls4ml_flow import FlowError, build, project, score, verify
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.conditioning import Conditioning
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.network.graph import INPUT, ZERO, Activation, Combine, Dense, Gather, Grid, Network
from hls4ml_flow.quantize.front import MISSING
from hls4ml_flow.training.regimes import fit_regimes
from hls4ml_flow.training.thresholds import calibrate
from hls4ml_flow.unrolled.graphs import Span, adder_graph, with_constants
from hls4ml_flow.unrolled.layers import few_digits
from hls4ml_flow.unrolled.monitor import assemble_pipeline, write_pipeline
from hls4ml_flow.unrolled.search import quantize_unrolled
from hls4ml_flow.verilog import frames
from hls4ml_flow.verilog.simulator import Simulator
from hls4ml_flow.verilog.synthesis import lint


def options_for(small):
    return {"data": small / "rows.csv", "condition": "mode", "unrolled": True}


@pytest.fixture(scope="module")
def unrolled(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unrolled") / "with a space"
    return build(small / "model.onnx", folder, debounce="2/3", **options_for(small))


def test_it_passes_the_gate_with_a_result_in_every_cycle(unrolled, small):
    report = verify(unrolled.folder)
    assert report.passed, report.failures
    assert "a_full_pipeline_waits_and_loses_nothing" in report.checks
    hardware = report.hardware
    assert (hardware.interval_cycles, hardware.input_beat_bits) == (1, 256)
    assert hardware.latency_cycles == hardware.estimated_latency_cycles
    lint(unrolled.folder / "rtl", "health_monitor")
    rtl, fixed = (score(unrolled.folder, small / "rows.csv", using=u) for u in ("rtl", "fixed"))
    for column in ("score", "alarm"):
        np.testing.assert_array_equal(rtl[column], fixed[column])


def test_a_wrong_adder_fails_the_gate_and_its_layer_is_named(unrolled, tmp_path):
    folder = shutil.copytree(unrolled.folder, tmp_path / "copy")
    source = folder / "rtl" / "hf_pipeline.sv"
    lines = source.read_text().splitlines()
    subtractions = [at for at, line in enumerate(lines) if "} - {{" in line and "1'b1" in line]
    lines[subtractions[-1]] = lines[subtractions[-1]].replace("} - {{", "} + {{")
    source.write_text("\n".join(lines))
    report = verify(folder)
    assert not report.passed and report.mismatch.layer == "residual"


def test_senders_are_told_of_one_unpadded_beat(unrolled):
    interface = json.loads((unrolled.folder / "rtl" / "interface.json").read_text())
    assert interface["words_per_beat"] == interface["words_per_row"] == 8
    assert [c["word"] for c in interface["conditions"] + interface["features"]] == [*range(7)]


@pytest.mark.parametrize("board", ["pynq-z2", "ulx3s-85f"])
def test_projects_hold_the_pipeline_and_nothing_of_alkaids(unrolled, tmp_path, board):
    folder = shutil.copytree(unrolled.folder, tmp_path / "copy")
    project(folder, board=board)
    sources = [path for path in (folder / "boards" / board).rglob("*") if path.suffix == ".sv"]
    assert any(path.stem.endswith("pipeline") for path in sources)
    assert not any("shift_adder" in path.read_text() for path in sources)


def test_a_beat_of_64_words_runs_in_c_and_is_too_wide_for_a_dma(tmp_path):
    rows = np.random.default_rng(0).normal(size=(100, 33))
    model = save_onnx(random_layers([33, 1, 33]), tmp_path / "model.onnx")
    folder = build(model, tmp_path / "ip", data=rows, unrolled=True, tolerance=0.1).folder
    hls, fixed = (score(folder, rows, using=using)["score"] for using in ("hls", "fixed"))
    np.testing.assert_array_equal(hls, fixed)
    with pytest.raises(FlowError, match=r"2,048 bits.*your own logic"):
        project(folder, board="kv260")


def every_kind_of_node(rng):
    def dense(name, source, inputs, outputs, **fields):
        weights, bias = rng.normal(0, 0.5, (inputs, outputs)), rng.normal(0, 0.2, outputs)
        if fields.get("exact"):
            weights, bias = np.rint(8 * weights) / 8, np.rint(8 * bias) / 8
        return Dense(name=name, source=source, weights=weights, bias=bias, **fields)

    def grid(rounding, signed):
        return Grid(bits=12, fraction=9, signed=signed, rounding=rounding)

    nodes = [
        dense("conv", INPUT, 2, 1, patches=[[ZERO, 0], [1, 2]]),
        Activation(name="tanh", source="conv", function="tanh"),
        dense("even", INPUT, 3, 2, grid=grid("half_even", False), exact=True),
        dense("zero", "even", 2, 2, grid=grid("toward_zero", True)),
        Combine(name="product", source="tanh", operand="zero", operator="multiply"),
        Combine(name="larger", source="product", operand=INPUT, operator="maximum"),
        Combine(name="sum", source="larger", operand="tanh", operator="add"),
        Activation(name="relu", source="sum", function="relu"),
        Gather(name="joined", source="relu", others=("even",), positions=[3, ZERO, 0, 1]),
        dense("latent", "joined", 4, 2),
        Activation(name="leaky", source="latent", function="leaky_relu", parameters=(0.2,)),
        dense("output", "leaky", 2, 3),
        Combine(name="residual", source="output", operand=INPUT, operator="subtract"),
    ]
    roles = {"residual": "residual", "terms": ("residual", "latent"), "contributions": INPUT}
    return Network(inputs=3, nodes=nodes, scale=1 / 3, **roles)


def test_every_kind_of_node_equals_the_reference_at_one_adder_a_stage(tmp_path):
    rng = np.random.default_rng(0)
    speed = rng.choice([10.0, 20.0, 30.0], 600) + rng.uniform(-1, 1, 600)
    values = rng.normal(size=(600, 3)) + 0.3 * speed[:, None]
    rows = Dataset(
        ("a", "b", "c"), values, {"speed": speed}, np.full(600, "m"), np.zeros(600, bool)
    )
    regimes = fit_regimes(rows)
    shape = len(regimes.names), 3
    conditioning = Conditioning(
        mean=rng.normal(0, 0.1, shape),
        scale=rng.uniform(0.8, 1.2, shape),
        slope=rng.uniform(0.29, 0.31, (shape[0], 1, 3)),
    )
    front = FrontEnd(features=rows.feature_names, regimes=regimes, conditioning=conditioning)
    monitor = calibrate(front, every_kind_of_node(rng), rows)
    fixed = quantize_unrolled(monitor, rows, tolerance=0.05, max_bits=20, seed=0).fixed
    pipeline = assemble_pipeline(fixed, front.features, 1)
    write_pipeline(tmp_path, "top", fixed, pipeline, 0, 0)
    lint(tmp_path, "top")

    # From healthy to the end of the word, so that every range is passed on both sides.
    words = fixed.front.encode(rows).take(np.arange(20_000) % 600)
    pushes = rng.normal(size=(20_000, 3)) * 2 ** rng.uniform(4, 20, (20_000, 1))
    pushes[::10] *= 2**12
    features = np.clip(words.features + pushes.astype(np.int64), MISSING + 1, -MISSING - 1)
    conditions = words.conditions + rng.choice([0] * 20 + [2**20, -(2**22), 2**24], (20_000, 1))
    words = words._replace(
        features=features, conditions=conditions, invalid=rng.random(20_000) < 0.02
    )
    expected = fixed.read_words(words)
    assert set(expected.status) == set(Status) - {Status.CALIBRATING}
    beats = frames.row_frames(words, ~words.invalid, 4, 0, one_beat=True)
    found = Simulator(tmp_path, "top", 128, 128, 1000).replay(beats, len(beats))
    np.testing.assert_array_equal(found.words, frames.results(expected, fixed.network.score_lsb))
    assert set(found.latency) == {pipeline.latency_cycles} and set(found.interval[1:]) == {1}


@pytest.mark.parametrize("seed", range(5))
def test_a_graph_is_exact_unless_it_may_drop_bits(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(-300, 300, (6, 5)) * (rng.random((6, 5)) < 0.8) * 1.0
    matrix[:, 0], matrix[seed], matrix[:, 1] = 0, 0, -4 * matrix[:, 2]
    spans = [Span(zeros % 3, 10, bool(zeros % 2)) for zeros in range(6)]
    inputs = np.column_stack(
        [rng.integers(-s.signed << 10, 1 << 10, 500) >> s.zeros << s.zeros for s in spans]
    )

    def errors(*dropping):
        graph = adder_graph(matrix, spans, *dropping)
        graph = with_constants(graph, inputs, inputs @ matrix, np.ones((500, 5)))
        return graph.apply(inputs) - inputs @ matrix

    assert not errors().any()
    assert 100 < np.mean(errors(np.eye(5), 100.0) ** 2) < 100 * 30


def test_digits_are_taken_only_while_they_pay():
    wanted = np.array([0.0, 0.02, 0.49, -0.74, 0.9375 + 2**-12])
    np.testing.assert_array_equal(few_digits(wanted, np.ones(5), 1e-3), [0, 0, 0.5, -0.75, 0.9375])


@pytest.mark.parametrize(
    "more, remedy",
    [
        ({"multipliers": 4, "latency": "3us"}, "Leave out --multipliers and --latency"),
        ({"like": "deployed"}, "Leave out --like"),
        ({"board": "icebreaker"}, "does not fit the iCEBreaker.*Leave out --unrolled"),
        ({"max_bits": 5}, "No unrolled design of up to 5 bits.*Raise --tolerance"),
    ],
)
def test_what_cannot_be_unrolled_is_refused(small, tmp_path, more, remedy):
    with pytest.raises(FlowError, match=remedy):
        build(small / "model.onnx", tmp_path / "out", **options_for(small), **more)
    assert not (tmp_path / "out").exists()


def test_machine_state_is_refused(fleet_model, tmp_path):
    with pytest.raises(FlowError, match="--baseline-rows 0"):
        build(fleet_model, tmp_path / "out", unrolled=True)


def test_an_unrolled_build_takes_no_update(unrolled, small, tmp_path):
    assert not (unrolled.folder / "drivers" / "model.bin").exists()
    with pytest.raises(FlowError, match="Deploy a new bitstream"):
        build(small / "model.onnx", tmp_path, data=small / "rows.csv", like=unrolled.folder)


def test_without_alkaid_the_extra_is_named(small, tmp_path, monkeypatch):
    monkeypatch.setattr("hls4ml_flow.boards.unrolled.find_spec", lambda name: None)
    with pytest.raises(FlowError, match=r"hls4ml-flow\[unrolled\]"):
        build(small / "model.onnx", tmp_path, **options_for(small))
