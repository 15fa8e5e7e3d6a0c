"""Fitted weights: each step against a slow or independent form of itself, then the whole."""

import sys
from copy import copy
from types import SimpleNamespace

import numpy as np
import pytest
from hls4ml_flow.firmware.drivers.hf_monitor import Monitor
from hls4ml_flow.models.dense import random_layers, save_onnx
from simulated import Buffer, Ip, assert_reference, score_all

from hls4ml_flow import FlowError, build
from hls4ml_flow.monitor.readings import Debounce, top_features
from hls4ml_flow.network.gradients import backward
from hls4ml_flow.network.graph import (
    INPUT,
    ZERO,
    Activation,
    Combine,
    Dense,
    Gather,
    Grid,
    Loop,
    Network,
    State,
    every_node,
)
from hls4ml_flow.quantize.arithmetic import rails
from hls4ml_flow.quantize.blame import layer_errors
from hls4ml_flow.quantize.channels import PINNED, Channels, followers
from hls4ml_flow.quantize.equalise import Table, aligned, equalised
from hls4ml_flow.quantize.feedback import Feedback, round_with_feedback
from hls4ml_flow.quantize.fitting import fittable_layers
from hls4ml_flow.quantize.formats import Precision, quantize_network
from hls4ml_flow.quantize.narrowing import fitter_for
from hls4ml_flow.quantize.network import FULL_SCALE, _top_features
from hls4ml_flow.quantize.points import BinaryPoints
from hls4ml_flow.quantize.search import MAX_BITS, cheapest_nearest
from hls4ml_flow.quantize.trials import Trials
from hls4ml_flow.quantize.widths import MOST_WIDTHS, shared_out
from hls4ml_flow.verification.design import open_build
from hls4ml_flow.verilog.images import Image
from hls4ml_flow.verilog.weights import best_low_bits, finest_first, low_memories


def dense(rng, name, source, shape, **fields):
    weights, bias = rng.normal(0, shape[0] ** -0.5, shape), rng.normal(0, 0.2, shape[1])
    return Dense(name=name, source=source, weights=weights, bias=bias, **fields)


def every_kind(seed=0, **last):
    """A padded convolution, pooling, a skip, a join and a gated loop."""
    rng = np.random.default_rng(seed)
    patches = np.r_[ZERO, np.arange(6), ZERO][np.arange(6)[:, None] + np.arange(3)]
    cell = (
        Gather(name="both", source="item", others=("state",), positions=np.arange(5)),
        dense(rng, "gate", "both", (5, 3)),
        Activation(name="squashed", source="gate", function="tanh"),
        Combine(name="kept", source="squashed", operand="state", operator="multiply"),
        Combine(name="next", source="kept", operand="squashed", operator="add"),
    )
    nodes = (
        dense(rng, "conv", INPUT, (3, 4), patches=patches),
        Activation(name="relu", source="conv", function="relu"),
        Gather(name="left", source="relu", positions=np.arange(12)),
        Gather(name="right", source="relu", positions=np.arange(12, 24)),
        Combine(name="pooled", source="left", operand="right", operator="maximum"),
        dense(rng, "wide", "pooled", (12, 8)),
        Activation(name="leaky", source="wide", function="leaky_relu", parameters=(0.1,)),
        dense(rng, "branch", "leaky", (8, 8)),
        Combine(name="skip", source="branch", operand="leaky", operator="add"),
        dense(rng, "sequence", "skip", (8, 6)),
        dense(rng, "start", "skip", (8, 3)),
        Loop(
            name="loop",
            source="sequence",
            item="item",
            items=np.arange(6).reshape(3, 2),
            states=(State(name="state", size=3, next="next", initial="start"),),
            cell=cell,
            output="next",
        ),
        Gather(name="joined", source="loop", others=("pooled",), positions=np.r_[:21, ZERO]),
        dense(rng, "out", "joined", (22, 5), **last),
        Combine(name="residual", source="out", operand=INPUT, operator="subtract"),
    )
    roles = {"residual": "residual", "terms": ("residual",), "contributions": "residual"}
    return Network(inputs=6, nodes=nodes, scale=0.2, **roles)


def test_gradients_equal_finite_differences():
    network, rng = every_kind(), np.random.default_rng(1)
    rows, way = rng.normal(size=(2, 40, 6))
    tensors = network.run(rows)
    found = backward(network.nodes, tensors, {"residual": 0.4 * tensors["residual"]})
    ahead, behind = (network.scores(network.run(rows + step * way))[0] for step in (1e-7, -1e-7))
    expected = (ahead - behind) / 2e-7
    np.testing.assert_allclose((found[INPUT] * way).sum(axis=1), expected, rtol=0.01, atol=1e-3)


def test_gains_change_hidden_values_and_no_score():
    network, rng = every_kind(), np.random.default_rng(2)
    channels = Channels(network, {layer.name for layer in fittable_layers(network)})
    gains = np.where(np.arange(channels.count) == PINNED, 1, rng.uniform(0.1, 10, channels.count))
    rows = rng.normal(size=(50, 6))
    before, after = network.run(rows), channels.scaled(gains).run(rows)
    for name, elements in channels.elements.items():
        np.testing.assert_allclose(after[name], before[name] * gains[elements], atol=1e-12)
    free = {name for name, columns in channels.columns.items() if (columns != PINNED).all()}
    assert free == {"conv", "wide", "branch"}
    assert not any(followers(network, layer) for layer in fittable_layers(network))


def test_exact_sparse_and_shared_weights_are_not_fitted():
    rng = np.random.default_rng(0)
    plain, twice = dense(rng, "plain", INPUT, (6, 6)), dense(rng, "twice", "plain", (6, 6))
    others = (
        twice.replace(name="again", source="twice"),
        dense(rng, "exact", "again", (6, 6), exact=True),
        plain.replace(name="residual", source="exact", weights=np.eye(6)),
    )
    network = every_kind().replace(nodes=(plain, twice, *others))
    assert [layer.name for layer in fittable_layers(network)] == ["plain"]


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (7, 1), (9, 4), (3, 8)])
def test_feedback_is_sequential_rounding_under_the_product_metric(shape):
    rng = np.random.default_rng(3)
    roots = [rng.normal(size=(size, size + 1)) for size in shape]
    rows, columns = (root @ root.T for root in roots)
    matrix, down, across = rng.normal(0, 3, shape), Feedback.of(rows), Feedback.of(columns)
    order = (down.order[:, None] * shape[1] + across.order).ravel()
    metric, wanted = np.kron(rows, columns)[np.ix_(order, order)], matrix.ravel()[order]
    expected = np.zeros(matrix.size)
    for at in range(matrix.size):  # Round one entry of the best completion of those before it.
        best = wanted[at:] + np.linalg.solve(
            metric[at:, at:], metric[at:, :at] @ (wanted - expected)[:at]
        )
        expected[at] = np.clip(np.rint(best[0]), -4, 5)
    found = round_with_feedback(matrix, down, across, low=-4, high=5)
    np.testing.assert_array_equal(found.ravel()[order], expected)


def test_equalising_undoes_lopsided_channels_and_fills_the_range():
    spread, hidden, ones = 2.0 ** np.arange(-3, 4), np.arange(1, 8), np.ones(7)
    pinned = np.full(7, PINNED)
    tables = [
        Table(np.outer(ones, spread), pinned, hidden, ones, spread**-2),
        Table(np.outer(0.9 / spread, ones), hidden, pinned, spread**2, ones),
    ]
    gains = equalised(tables, np.ones(8))
    assert gains[PINNED] == 1 and np.ptp(np.log2(gains[1:] * spread)) < 0.05
    gains = aligned(tables, gains, np.r_[0, hidden > 0], np.random.default_rng(0))
    assert all(np.frexp(table.scaled(gains).magnitudes.max())[0] > 0.85 for table in tables)


@pytest.mark.parametrize(("values", "weights"), [(6, 4), (16, 9), (25, 25), (25, 32)])
@pytest.mark.parametrize("grid", [None, Grid(bits=5, fraction=2)])
def test_scoring_in_doubles_equals_the_integer_run(values, weights, grid):
    network, rng = every_kind(grid=grid), np.random.default_rng(values)
    precision = Precision(value_bits=values, weight_bits=weights, table_bits=6)
    ranges = dict.fromkeys(network.sizes(), (-3.9, 3.9))
    fixed = quantize_network(network, BinaryPoints(network), ranges, precision, 100.0)
    low, high = rails(values)
    inputs = rng.integers(low, high + 1, (2000, 6)) >> rng.integers(values, size=(2000, 1))
    tensors = fixed.run(inputs)
    watched = np.hstack([tensors[name] for name in (INPUT, *fixed.watched)])
    saturated = np.isin(watched, (low, high)).any(axis=1)
    squares = (tensors["residual"] ** 2).sum(axis=1) >> fixed.score_shift
    score, _, top = fixed.score(inputs)
    assert 0 < saturated.mean() < 0.5
    np.testing.assert_array_equal(score, np.where(saturated, FULL_SCALE, squares))
    np.testing.assert_array_equal(top, top_features(tensors["residual"]))


@pytest.mark.parametrize("count", [1, 2, 3, 63, 64, 640])
def test_top_features_hold_at_the_rails_and_in_ties(count):
    choices = [*rails(25), -1, 0, 1]
    values = np.random.default_rng(count).choice(choices, (200, count))
    np.testing.assert_array_equal(_top_features(values.astype(float), 25), top_features(values))


def test_a_changed_layer_forgets_its_bound(small_original):
    layer = open_build(small_original).fixed.network.nodes[0]
    bound = layer.bound(16)
    assert layer.replace(weights=2 * layer.weights, bias=2 * layer.bias).bound(16) == 2 * bound


def test_rows_read_in_parts_as_they_do_whole(small_original):
    design = open_build(small_original)
    rows = design.rows().take(np.arange(50_000) % len(design.rows()))
    fixed = design.fixed.replace(debounce=Debounce(needed=12, window=30))
    fixed = fixed.replace(threshold=design.monitor.typical_score // fixed.network.score_lsb)
    whole = fixed.read_words(fixed.front.encode(rows))
    assert (whole.alarm != whole.over).any() and not fixed.read(rows).differs_from(whole).any()


def test_bits_go_to_the_dearest_channels_within_the_budget():
    sizes = np.full(12, 2**14)
    widths = shared_out(4.0 ** np.repeat([3, 0, -3], 4), sizes, 8, 14)
    assert widths.tolist() == [11] * 4 + [8] * 4 + [5] * 4
    widths = shared_out(4.0 ** -np.arange(12), sizes, 8.5, 12)
    assert (np.diff(widths) <= 0).all() and len(set(widths)) == MOST_WIDTHS
    assert 8.25 <= widths.mean() <= 8.5 and widths.max() <= 12


def test_low_memories_end_where_the_weights_get_coarser():
    dropped = np.repeat([0, 2, 5, 6], [100, 1000, 3000, 10])
    weights = np.ones((len(dropped), 16), np.int64) << dropped[:, None]
    assert best_low_bits(Image.pack([(weights, 10)], 16), 10) == [2, 3]
    assert best_low_bits(Image.pack([(weights[:200], 10)], 16), 10) == []


def test_runs_follow_their_tiles_to_the_front():
    tiles = np.array([8, 0, 4, 1, 16, 2, 0]).reshape(-1, 1, 1)
    spans = [(0, 2), (2, 2), (3, 2), (5, 1), (6, 1)]
    runs = [{"weight_address": first, "more_steps": count - 1} for first, count in spans]
    moved = finest_first(tiles, runs)
    assert moved.ravel().tolist() == [4, 1, 16, 2, 8, 0, 0]
    for (first, count), run in zip(spans, runs, strict=True):
        assert (moved[run["weight_address"] :][:count] == tiles[first:][:count]).all()


@pytest.fixture(scope="module")
def trials(small_original):
    design = open_build(small_original)
    return Trials(design.monitor, design.rows(), 0.01, 0)


def test_a_build_has_narrower_weights_and_no_wider_values_than_nearest(small_original, trials):
    found, nearest = open_build(small_original).record.precision, cheapest_nearest(trials, MAX_BITS)
    assert found.fitted and found.weight_bits <= nearest.weight_bits - 2
    assert found.value_bits <= nearest.value_bits


def test_few_rows_are_fitted_only_on_request(small, tmp_path):
    rows = np.loadtxt(small / "rows.csv", delimiter=",", skiprows=1, usecols=range(6))[:200]
    for asked in (False, True):
        design = build(small / "model.onnx", tmp_path, data=rows, fit_weights=asked)
        assert design.record.precision.fitted == asked


def test_a_large_network_is_fitted_to_fewer_rows(trials):
    few = trials.samples.rows[0]._replace(inputs=np.zeros((100, 6)))
    rng, own = np.random.default_rng(0), copy(trials)
    own.samples = trials.samples._replace(rows=[few])
    assert not own.fitting_is_safe()
    nodes = dense(rng, "wide", INPUT, (6, 6000)), dense(rng, "residual", "wide", (6000, 6))
    own.monitor = trials.monitor.replace(network=every_kind().replace(nodes=nodes))
    assert own.fitting_is_safe()


def test_the_front_end_applies_the_gain_that_fills_the_input(small_original, trials):
    design = open_build(small_original)
    front, network, rows = design.fixed.front, design.fixed.network, design.rows()
    assert network.input_gain > 1
    expected = network.input_words(design.monitor.front.prepare(rows).inputs)
    assert np.abs(front.prepare(front.encode(rows)).inputs - expected).max() <= 1
    peak = max(np.abs(trials.extents[name]).max() for name in (INPUT, network.residual))
    assert network.input_words(np.array([peak]))[0] < rails(network.bits)[1]


def test_an_update_scales_its_input_down_into_a_narrower_range(small_original, trials):
    design = open_build(small_original)
    network = design.fixed.network
    narrower = network.replace(fractions=network.fractions | {INPUT: network.fractions[INPUT] + 3})
    gain = Trials(design.monitor, design.rows(), 0.01, 0, narrower).input_gain()
    assert gain == pytest.approx(trials.input_gain() / 8, abs=1 / 16)


def test_the_faults_that_judge_are_not_those_that_are_fitted(trials):
    samples = trials.samples
    fitted = {row.tobytes() for sample in samples.fitted for row in sample.inputs}
    for sample in samples.faults + samples.unfitted_rows:
        assert np.mean([row.tobytes() in fitted for row in sample.inputs]) < 0.02


@pytest.mark.parametrize("block", [1024, 5])
def test_each_step_lowers_the_error_of_every_kind_of_layer(small_original, monkeypatch, block):
    monkeypatch.setattr("hls4ml_flow.quantize.sensitivity._BLOCK", block)
    monkeypatch.setattr("hls4ml_flow.quantize.tuning._MOST_STEPS", 8)
    monkeypatch.setattr("hls4ml_flow.quantize.samples._SAMPLES", 1000)
    levels = {"threshold": np.full(2, 2.0), "typical_score": np.full(2, 0.5)}
    design = open_build(small_original)
    monitor = design.monitor.replace(network=every_kind(), **levels)
    own = Trials(
        monitor.replace(typical_reconstruction_error=levels["typical_score"]),
        design.rows(),
        0.01,
        0,
    )
    precision, fitter = Precision(value_bits=20, weight_bits=6, table_bits=14), fitter_for(own, 0)
    # One rounding differs from the next by a tenth, so each figure is a mean of several.
    plans = [
        [None],
        *([fitter.plan(precision, fine_tune=tune) for _ in range(4)] for tune in (0, 1)),
    ]
    networks = [[own.network(precision, plan) for plan in group] for group in plans]
    nearest, fitted, tuned = (
        np.mean([own.load(n, s) for n in group for s in own.judged]) for group in networks
    )
    assert max(fitted, tuned) < 0.7 * nearest
    assert tuned < fitted or block == 5, "small blocks need more than these few steps"
    layers = [node for node, _ in every_node(networks[2][0].nodes) if hasattr(node, "weights")]
    assert all(layer.weights.min() >= -32 and layer.weights.max() < 32 for layer in layers)


def uneven(folder, seed):
    """A model in which a few hidden channels matter far more than the rest."""
    layers = random_layers([96, 192, 8, 192, 96], seed=seed)
    for weights, *_ in layers[1::2]:
        ranked = np.random.default_rng(seed).permutation(192)
        weights[ranked[12:]] *= 0.1
        weights[ranked[96:]] *= 0.01
    return save_onnx(layers, folder / f"model{seed}.onnx")


def test_low_bits_are_stored_for_few_channels_and_take_an_update(tmp_path, monkeypatch):
    monkeypatch.setattr("hls4ml_flow.quantize.samples._SAMPLES", 1000)
    rows = np.random.default_rng(0).normal(size=(400, 96))
    deployed = build(uneven(tmp_path, 0), tmp_path / "deployed", data=rows, spare_bits=1)
    engine, hardware = deployed.record.layout.engine, deployed.record.hardware
    lows = low_memories(engine)
    assert len(lows) >= 2 and engine["LOW0_TILES"] < engine["LOW1_TILES"] < engine["TILES"]
    files = ["tile", *map(str.lower, lows), "run", "pass", "bias"]
    texts = [
        (deployed.folder / "rtl" / f"health_monitor_{name}.mem").read_text().split()
        for name in files
    ]
    in_files = sum(4 * len(word) for words in texts for word in words)
    assert 0.99 * in_files < hardware.weight_bits <= in_files
    of_weights = sum(4 * len(word) for words in texts[:-3] for word in words)
    assert of_weights < hardware.macs * (engine["WEIGHT_BITS"] - 0.5)

    update = build(uneven(tmp_path, 1), tmp_path / "update", data=rows, like=deployed.folder)
    assert update.fixed.network.orders
    exact, found = update.monitor.read(update.rows()), update.fixed.read(update.rows())
    np.testing.assert_allclose(found.score, exact.score, rtol=0.01)
    assert max(layer_errors(update.monitor, update.fixed.network, 0, [rows]).values()) < 0.005
    pynq = SimpleNamespace(allocate=lambda shape, dtype: np.zeros(shape, dtype).view(Buffer))
    monkeypatch.setitem(sys.modules, "pynq", pynq)
    monitor = Monitor.over_dma(Ip(deployed), deployed.folder)
    monitor.update(update.folder)
    assert_reference(score_all(monitor, some := update.rows().take(slice(5))), update, some)

    shallow = save_onnx(random_layers([96, 8, 96]), tmp_path / "shallow.onnx")
    with pytest.raises(FlowError, match="its layers differ"):
        build(shallow, tmp_path / "refused", data=rows, like=deployed.folder)
