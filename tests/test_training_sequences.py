"""Training on windows: the convolutional and recurrent forms, and the rows that they learn from."""

from dataclasses import replace

import numpy as np
import pytest
from hls4ml_flow.models.shapes import Layout
from training_data import fitted, fleet, noise, table

from hls4ml_flow.cli import main
from hls4ml_flow.commands.build import build
from hls4ml_flow.commands.evaluate import evaluate
from hls4ml_flow.commands.train import train
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.training import baselines
from hls4ml_flow.training.examples import after_faults, sample, usable
from hls4ml_flow.training.folder import load_model_folder
from hls4ml_flow.training.holdout import split
from hls4ml_flow.training.options import Options
from hls4ml_flow.training.thresholds import calibrate

torch = pytest.importorskip("torch")
generative = pytest.importorskip("hls4ml_flow.training.generative")

SEQUENCE_FORMS = ["conv", "lstm", "gru"]
FLEET = fleet(["mode", "temperature"], machines=5, rows=100, worn=0)


def cycle(rows, seed, direction=1):
    """A simulated rotor seen by four sensors. Run backwards, it gives the same rows reordered."""
    angle = direction * np.cumsum(0.6 + 0.05 * noise(rows, 1, seed), axis=0)
    return table(np.sin(angle + np.arange(4)) + 0.1 * noise(rows, 4, seed + 1))


def windowed_front(rows, window):
    return fitted(rows, window=window, hidden=(), steps=1, baseline_rows=0).monitor.front


def run(model):
    """The deployed network's tensors, and the inputs as PyTorch takes them."""
    prepared = model.monitor.front.prepare(FLEET)
    inputs = prepared.inputs[prepared.status == Status.OK]
    return model.monitor.network.run(inputs), torch.as_tensor(inputs)


@pytest.mark.parametrize("form", ["dense", *SEQUENCE_FORMS])
@pytest.mark.parametrize(
    "options",
    [{"window": 8}, {"window": 5, "hidden": (6, 3), "conditional": True, "model": "vae"}],
    ids=["ae", "deep conditional vae"],
)
def test_the_network_reconstructs_as_the_module_does(form, options):
    model = fitted(FLEET, form=form, steps=5, **options)
    network, module = model.monitor.network, generative.torch_module(model)
    tensors, inputs = run(model)
    expected = (module.split(inputs)[0] - module(inputs)).numpy()
    assert expected.shape[1] == options["window"] * 16
    np.testing.assert_allclose(tensors[network.contributions], expected, atol=1e-9)
    assert network.scores(tensors)[1] == pytest.approx(np.mean(expected**2, axis=1))
    assert network.macs() < 30_000


@pytest.mark.parametrize("form", SEQUENCE_FORMS)
def test_the_variance_heads_match_the_module(form):
    model = fitted(FLEET, form=form, steps=5, window=2, model="vae", score="latent")
    tensors, inputs = run(model)
    mean, log_variance = generative.torch_module(model).encoder(inputs)
    divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(1).numpy() / 2
    assert model.monitor.network.scores(tensors)[0] == pytest.approx(divergence / 32)
    assert generative.sample_prior(model, 3).shape == (3, 2, 16)
    density = generative.log_likelihood(model, FLEET.take(slice(30)), samples=4)
    assert np.isfinite(density).tolist() == [False] * 21 + [True] * 9

    model = fitted(FLEET, form=form, steps=5, likelihood="gaussian", score="nll", conditional=True)
    (tensors, inputs), module = run(model), generative.torch_module(model)
    nll = -module.log_likelihood_given(module.encoder(inputs)[0], inputs).numpy() / 128
    assert model.monitor.network.scores(tensors)[0] - nll == pytest.approx(2.331, abs=1e-3)


@pytest.mark.parametrize("form", ["dense", *SEQUENCE_FORMS])
def test_only_a_window_finds_a_fault_in_the_order_of_rows(form):
    monitor = fitted(cycle(2000, 0), form=form, steps=150).monitor
    healthy, backwards = (monitor.read(cycle(1000, 2, d)).alarm[7:].mean() for d in (1, -1))
    assert healthy < 0.03
    assert backwards < 0.03 if form == "dense" else backwards > 0.95


def test_the_baselines_read_the_same_window():
    rows, options = cycle(600, 0), Options()
    front = windowed_front(rows, 4)
    plain = baselines.reconstruction_monitor(front, rows, options)
    none = baselines.no_network_monitor(front, rows, options)
    backwards = cycle(300, 2, -1)
    assert plain.read(backwards).alarm[3:].mean() > 0.9 > 0.1 > none.read(backwards).alarm.mean()
    assert none.read(rows).score[3:].mean() == pytest.approx(1, abs=0.05)


def test_no_window_spans_machines_a_fault_or_the_held_out_rows():
    number = np.arange(120)
    features = noise(120)
    features[21] = np.nan
    rows = table(features, units=number % 2, faulty=np.isin(number, [40, 42]))
    front, number = windowed_front(rows, 3), np.delete(number, [21, 40, 42])
    status = front.prepare(rows.take(number)).status
    trained, unseen = split(front, rows, status, number >= 90)
    assert set(number[trained]) == set(range(4, 90)) - {21, 40, 42, 44, 46}
    assert set(number[unseen]) == set(range(94, 120))
    assert set(number[usable(front, rows, status) & ~trained & ~unseen]) == {90, 91, 92, 93}


def test_rows_after_a_fault_are_told_from_healthy_ones():
    rows = table(noise(100), faulty=np.isin(np.arange(100), [0, 1, 50]))
    front = windowed_front(rows, 3)
    mixed = after_faults(front, rows, front.prepare(rows).status)
    assert np.flatnonzero(mixed).tolist() == [2, 3, 51, 52]


def test_a_window_is_scored_between_trained_conditions():
    def at(speeds, seed):
        speed = np.repeat(speeds, 200)
        return table(cycle(len(speed), seed).features + speed[:, None] / 50, {"rpm": speed})

    monitor = fitted(at(np.arange(1000.0, 3500, 500), 0), form="conv", steps=50).monitor
    readings = monitor.read(at([1750.0], 2))
    assert (readings.status[7:] == Status.OK).all() and readings.alarm.mean() < 0.05


def test_gaps_left_by_faulty_rows_do_not_raise_the_thresholds():
    rows = cycle(2000, 0)
    monitor = fitted(rows, window=4, hidden=(), steps=150).monitor
    gapped = replace(rows, faulty=np.arange(2000) % 25 < 5)
    whole, kept, spliced = (
        calibrate(monitor.front, monitor.network, data).threshold[0]
        for data in (rows, gapped, rows.take(~gapped.faulty))
    )
    assert kept == pytest.approx(whole, rel=0.15) and spliced > 2 * whole


def test_many_windows_are_thinned_and_single_rows_are_not():
    rows = np.arange(100_000) % 2 == 0
    assert len(sample(Layout(1, 1000, 0), rows)) == 50_000
    thinned = sample(Layout(64, 16, 0), rows)
    assert len(set(thinned)) == 4096 and rows[thinned].all()


def test_a_window_is_not_smoothed_unless_asked():
    models = (fitted(FLEET, form="conv", steps=1, smoothing_shift=k) for k in (None, 2))
    assert [model.monitor.front.machines.smoothing_shift for model in models] == [0, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "lstm", "window": 1}, "--form lstm reads a sequence"),
        ({"form": "conv", "hidden": ()}, "--form conv needs a layer"),
        ({"form": "rnn"}, "--form is 'rnn'"),
        ({"window": 0}, "--window is 0"),
        ({"window": 5000}, "--window is 5000"),
        ({"form": "gru", "window": 90}, "too few windows of 90 .* shorten the window"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(FlowError, match=message):
        fitted(FLEET, **options)


def test_the_command_writes_a_folder_that_scores_windows(tmp_path, capsys):
    np.save(tmp_path / "rows.npy", cycle(300, 0).features)
    options = ["--form", "gru", "--window", "6", "--steps", "5", "--out", str(tmp_path / "model")]
    assert main(["train", str(tmp_path / "rows.npy"), *options]) == 0
    assert "gru over 6 rows" in "".join(capsys.readouterr())
    model, rows = load_model_folder(tmp_path / "model")
    assert model.monitor.read(rows).status.tolist() == [Status.CALIBRATING] * 5 + [Status.OK] * 295


def test_evaluate_measures_a_build_with_a_window(tmp_path):
    train(cycle(600, 0), tmp_path / "model", form="conv", window=4, hidden=[4], steps=150)
    build(tmp_path / "model", tmp_path / "build")
    parts = [cycle(200, 2), cycle(100, 4, -1), cycle(200, 6)]
    rows = table(np.vstack([p.features for p in parts]), faulty=np.arange(500) // 100 == 2)
    evaluation = evaluate(tmp_path / "build", rows)
    assert evaluation.unscored_rows == {"calibrating": 3} and evaluation.rows_after_faults == 3
    detection = {name: figures.detection for name, figures in evaluation.methods.items()}
    assert len(detection) == 5
    assert min(detection["Float"], detection["Fixed"]) > 0.9 > 0.2 > detection["Plain AE"]
