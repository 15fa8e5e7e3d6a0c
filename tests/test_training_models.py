"""The deployed networks against the PyTorch modules and the textbook formulas."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm
from training_data import fitted, fleet, noise, table

from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.network.functions import DECODER_LOG_VARIANCE, FUNCTIONS
from hls4ml_flow.quantize.search import quantize_monitor
from hls4ml_flow.training.options import PLAIN

torch = pytest.importorskip("torch")
generative = pytest.importorskip("hls4ml_flow.training.generative")

ROWS = fleet(machines=8, rows=200, worn=0)
MODELS = {
    "default": {},
    "deep": {"hidden": (12, 8)},
    "conditional": {"conditional": True, "hidden": (8,)},
    "vae": {"model": "vae", "hidden": (8,)},
    "mixture": {"model": "vae", "prior_components": 3, "hidden": ()},
    "bce": {"model": "vae", "likelihood": "bce", "beta": 0.2, "hidden": ()},
    "nll": {
        "model": "vae",
        "likelihood": "gaussian",
        "score": "nll",
        "conditional": True,
        "hidden": (),
    },
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return fitted(ROWS, **MODELS[request.param])


def scored_inputs(model):
    prepared = model.monitor.front.prepare(ROWS)
    return prepared.inputs[prepared.status == Status.OK]


def scores(model, inputs):
    return model.monitor.network.scores(model.monitor.network.run(inputs))


def test_the_network_reconstructs_as_the_module_does(model):
    inputs = scored_inputs(model)
    expected = generative.torch_module(model)(torch.as_tensor(inputs)).numpy()
    assert scores(model, inputs)[1] == pytest.approx(np.mean((inputs[:, :16] - expected) ** 2, 1))
    assert inputs[:, :16].std(axis=0) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("size", [-1e9, -30, 30])
def test_any_one_feature_alarms_and_is_named(model, size):
    for feature in range(16):
        features = ROWS.features[:200].copy()
        features[150:, feature] += size * model.monitor.front.conditioning.scale[:, feature].max()
        readings = model.monitor.read(replace(ROWS.take(slice(200)), features=features))
        assert readings.alarm[180:].all()
        if abs(size) < 1e9 and model.options.score != "nll":
            assert np.mean(readings.top_features[180:, 0] == feature) > 0.9


def test_every_model_can_be_quantized(model):
    fixed = quantize_monitor(model.monitor, ROWS).fixed.read(ROWS)
    assert fixed.score == pytest.approx(model.monitor.read(ROWS).score, rel=0.05)


def test_the_plain_autoencoder_is_plain():
    rows = fleet([], units=False, worn=0)
    monitor = fitted(rows, **{**PLAIN, "steps": 200}).monitor
    assert monitor.front.conditioning.scale[0] == pytest.approx(rows.features.std(axis=0), rel=0.1)
    readings = monitor.read(rows)
    assert np.array_equal(readings.score, readings.reconstruction_error)
    assert np.median(readings.score) < 0.1 and monitor.network.macs() == 2 * (16 * 32 + 32 * 4)


def test_a_vaes_latent_score_is_its_kl_divergence():
    model = fitted(ROWS, model="vae", score="latent", hidden=(8,))
    inputs = scored_inputs(model)
    mean, log_variance = generative.torch_module(model).encoder(torch.as_tensor(inputs))
    normal = torch.distributions.Normal
    divergence = torch.distributions.kl_divergence(
        normal(mean, (log_variance / 2).exp()), normal(0, 1)
    )
    assert scores(model, inputs)[0] == pytest.approx(divergence.sum(1).numpy() / 16)


def test_the_nll_score_is_the_gaussian_nll_plus_a_constant():
    model = fitted(ROWS, likelihood="gaussian", score="nll", hidden=(8,))
    inputs, module = scored_inputs(model), generative.torch_module(model)
    mean, log_variance = module.decoder(module.encoder(torch.as_tensor(inputs))[0])
    nll = -norm.logpdf(inputs, mean, np.exp(log_variance.numpy() / 2)).mean(axis=1)
    constant = (1 - DECODER_LOG_VARIANCE[0] - np.log(2 * np.pi)) / 2
    assert scores(model, inputs)[0] == pytest.approx(nll + constant)


@pytest.mark.parametrize(
    ("name", "parameters"), [("kl_root", [1.0]), ("nll_weight", []), ("nll_root", [])]
)
def test_the_score_tables_are_monotonic_and_flat_where_they_say(name, parameters):
    function = FUNCTIONS[name]
    steps = np.diff(function.evaluate(np.linspace(-20, 20, 4001), *parameters))
    assert (steps > 0).all() or (steps < 0).all()
    edges = np.array([-1.0, 1.0]) * function.flat_beyond
    assert function.evaluate(edges * 1e300, *parameters) == pytest.approx(
        function.evaluate(edges, *parameters)
    )


def test_a_larger_beta_leaves_less_in_the_latent():
    low, high = (fitted(ROWS, model="vae", score="latent", hidden=(), beta=b) for b in (0.1, 4))
    assert low.monitor.typical_score.mean() > 3 * high.monitor.typical_score.mean()


def test_the_latent_term_finds_a_fault_along_the_healthy_manifold():
    healthy = table(noise(2000, 1) * np.ones(6) + 0.1 * noise(2000, seed=1))
    fault = table(np.full((1, 6), 8.0))
    alarms = [
        fitted(healthy, latent=1, hidden=(), score=score, steps=800).monitor.read(fault).alarm[0]
        for score in ("reconstruction", "sum")
    ]
    assert alarms == [False, True]


def test_a_hidden_layer_is_kept_only_where_it_helps():
    position = np.random.default_rng(0).uniform(-2, 2, (2000, 1))
    curve = np.hstack([position, position**2, np.abs(position)]) + 0.02 * noise(2000, 3)
    assert fitted(table(curve), latent=1, steps=400).options.hidden == (16,)
    assert fitted(table(noise(2000)), latent=1).options.hidden == ()


@pytest.mark.parametrize(("penalty", "most"), [("mi_penalty", 0.6), ("adversary", 0.8)])
def test_decoupling_takes_the_condition_out_of_the_latent(penalty, most):
    mode = np.arange(3000) % 2
    rows = table(noise(3000) + 4 * mode[:, None], {"mode": mode * 1.0})
    options = {
        "conditioning": "global",
        "conditional": True,
        "latent": 2,
        "hidden": (),
        "steps": 400,
    }
    coupled, decoupled = (fitted(rows, **options, **{penalty: w}).probe for w in (0, 2))
    assert coupled.chance == 0.5
    assert coupled.accuracy > 0.95 and decoupled.accuracy < most


def test_importance_sampling_recovers_a_linear_vaes_exact_likelihood():
    rows = table(noise(2000, 1) * np.ones(6) + 0.5 * noise(2000, seed=1))
    model = fitted(rows, model="vae", hidden=(), latent=2, steps=400)
    weights, bias = (model.parameters[f"decoder.mean.{name}"] for name in ("weight", "bias"))
    few = rows.take(slice(100))
    exact = multivariate_normal(bias, weights @ weights.T + np.eye(6))
    expected = exact.logpdf(model.monitor.front.prepare(few).inputs)
    assert generative.log_likelihood(model, few, samples=500) == pytest.approx(expected, abs=0.05)
    odd = generative.log_likelihood(model, table([[np.nan] * 6, [1e200] * 6]))
    assert np.isnan(odd[0]) and odd[1] == -np.inf


def test_prior_samples_resemble_their_condition():
    rows = fleet(["mode"], units=False, worn=0)
    model = fitted(rows, model="vae", conditional=True, prior_components=2, hidden=(8,))
    full = rows.features[rows.conditions["mode"] == "full"]
    drawn = generative.sample_prior(model, 500, condition="mode=full")
    assert (np.abs(drawn.mean(axis=0) - full.mean(axis=0)) < full.std(axis=0)).all()
    assert np.median(drawn.std(axis=0) / full.std(axis=0)) > 0.3
    assert np.array_equal(drawn, generative.sample_prior(model, 500, condition="mode=full"))
    with pytest.raises(FlowError, match="Choose from: mode=cruise"):
        generative.sample_prior(model, 1, condition="boost")
    with pytest.raises(FlowError, match="count is -1"):
        generative.sample_prior(model, -1)
    with pytest.raises(FlowError, match="--model vae"):
        generative.sample_prior(fitted(rows, steps=1), 1)
