"""Variational models, models in two files, and state dicts."""

import runpy

import numpy as np
import pytest
import torch
from import_support import ROWS, load, scores
from random_networks import Apply, export
from safetensors.torch import save_file
from torch import nn

from hls4ml_flow.errors import FlowError

X = torch.tensor(ROWS, dtype=torch.float32)
SAMPLERS = {
    "exp": lambda mu, v: mu + torch.exp(0.5 * v) * torch.randn_like(mu),
    "sqrt": lambda mu, v: torch.randn(mu.shape).mul(v.exp().sqrt()).add(mu),
    "rsample": lambda mu, v: torch.distributions.Normal(mu, (v / 2).exp()).rsample(),
    "none": lambda mu, v: mu,
}
ARCHITECTURE = """
from torch import nn

def Encoder():
    return nn.Sequential(nn.Linear(6, 2), nn.ELU())

def Decoder():
    return nn.Linear(2, 6)

class Whole(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = Encoder(), Decoder()

    def forward(self, x):
        return self.decoder(self.encoder(x))
"""


class Variational(nn.Module):
    def __init__(self, sampler="exp", order=(0, 1, 2)):
        super().__init__()
        torch.manual_seed(0)
        self.sampler, self.order = SAMPLERS[sampler], order
        self.body, self.mean, self.spread = nn.Linear(6, 5), nn.Linear(5, 2), nn.Linear(5, 2)
        self.decoder = nn.Sequential(nn.Linear(2, 5), nn.ReLU(), nn.Linear(5, 6))

    def encode(self, x):
        hidden = self.body(x).relu()
        return self.mean(hidden), self.spread(hidden)

    def forward(self, x):
        mu, logvar = self.encode(x)
        results = self.decoder(self.sampler(mu, logvar)), mu, logvar
        return tuple(results[at] for at in self.order)

    def expected(self, kl_weight=0.0):
        mu, logvar = self.encode(X)
        divergence = (mu**2 + logvar.exp() - 1 - logvar).sum(1) / 2
        return (((X - self.decoder(mu)) ** 2).mean(1) + kl_weight * divergence).detach().numpy()


def assert_scores(imported, expected):
    np.testing.assert_allclose(scores(imported, ROWS), expected, rtol=1e-4)


@pytest.mark.parametrize("kl_weight", [0.0, 0.7])
@pytest.mark.parametrize(
    ("sampler", "order"),
    [("exp", (0, 1, 2)), ("exp", (0,)), ("sqrt", (2, 0, 1)), ("none", (2, 1, 0))],
)
def test_a_variational_file(tmp_path, sampler, order, kl_weight):
    module = Variational(sampler, order)
    imported = load(export(module, [(6,)], tmp_path / "m.onnx", batch=2), kl_weight=kl_weight)
    assert_scores(imported, module.expected(kl_weight))
    assert any("z = mean" in note for note in imported.notes) == (sampler != "none")
    assert len(imported.network.terms) == (3 if kl_weight else 1)


@pytest.mark.parametrize("sampler", ["exp", "rsample"])
def test_a_variational_module(sampler):
    module = Variational(sampler)
    assert_scores(load(module, kl_weight=2.0), module.expected(2.0))
    with pytest.raises(ValueError, match="scale"):  # Validation is on again.
        torch.distributions.Normal(0.0, -1.0)


@pytest.mark.parametrize("case", ["drawn twice", "a drawn reconstruction"])
def test_the_kl_term_counts_the_latent_once_and_nothing_else(tmp_path, case):
    def forward(x, whole):
        sample, latent = SAMPLERS["exp"], whole.encode(x)
        first, second = (whole.decoder(sample(*latent)) for _ in range(2))
        return (first + second) / 2 if case == "drawn twice" else sample(first, second - 3)

    module = Variational()
    path = export(Apply(forward, module), [(6,)], tmp_path / "m.onnx", batch=2)
    assert_scores(load(path, kl_weight=0.7), module.expected(0.7))


@pytest.mark.parametrize(
    ("name", "head", "log_variance"),
    [
        ("z_log_var", nn.functional.softplus, lambda spread: spread),
        ("spread", lambda v: 2 - nn.functional.softplus(v), lambda spread: spread),
        ("spread", lambda v: nn.functional.softplus(v) + 0.1, lambda spread: 2 * spread.log()),
        ("variance", torch.exp, torch.log),
        ("log_sigma", lambda v: v, lambda spread: 2 * spread),
        ("variational/std", lambda v: v + 3, lambda spread: 2 * spread.log()),
    ],
)
def test_a_spread_is_read_by_its_name_and_then_by_its_layer(tmp_path, name, head, log_variance):
    def forward(x, whole):
        mu, spread = whole.encode(x)
        return whole.decoder(mu), mu, head(spread)

    module = Apply(forward, Variational())
    path = export(module, [(6,)], tmp_path / "m.onnx", output_names=["y", "mu", name])
    y, mu, spread = module(X)
    divergence = (mu**2 + log_variance(spread).exp() - 1 - log_variance(spread)).sum(1) / 2
    assert_scores(load(path, kl_weight=1.0), (((X - y) ** 2).mean(1) + divergence).detach())


def test_a_failed_export_prints_nothing(capfd):
    module = Apply(lambda x, layer: layer(x) if x.sum() > 0 else x, nn.Linear(6, 6))
    with pytest.raises(FlowError, match="cannot export"):
        load(module)
    assert capfd.readouterr() == ("", "")


def test_the_kl_term_needs_a_latent(tmp_path):
    path = export(Variational("none", (0,)), [(6,)], tmp_path / "m.onnx")
    with pytest.raises(FlowError, match="--kl-weight needs a variational model"):
        load(path, kl_weight=1.0)
    encoder = Apply(lambda x, layer: (mean := layer(x), mean.clone()), nn.Linear(6, 2))
    export(encoder, [(6,)], path, output_names=["z_mean", "z"])
    with pytest.raises(FlowError, match="--kl-weight needs a variational model"):
        load(path, decoder=export(nn.Linear(2, 6), [(2,)], tmp_path / "d.onnx"), kl_weight=1.0)


def test_an_encoder_with_two_heads_and_its_decoder(tmp_path):
    module = Variational()
    encoder = Apply(lambda x, whole: whole.encode(x)[::-1], module)
    decoder = export(module.decoder, [(2,)], tmp_path / "decoder.onnx", batch=3)
    named = export(encoder, [(6,)], tmp_path / "named.onnx", output_names=["log_var", "mu"])
    assert_scores(load(named, decoder=decoder, kl_weight=0.5), module.expected(0.5))
    unnamed = export(encoder, [(6,)], tmp_path / "unnamed.onnx", output_names=["a", "b"])
    with pytest.raises(FlowError, match=r"Which of a, b is the latent mean.*--z-mean"):
        load(unnamed, decoder=decoder)
    assert_scores(load(unnamed, decoder=decoder, z_mean="1"), module.expected())
    with pytest.raises(FlowError, match="its own decoder"):
        load(named, decoder=named)


def test_the_faults_of_both_halves_are_named_at_once(tmp_path):
    encoder = export(nn.Sequential(nn.Linear(6, 2), nn.Softmax(1)), [(6,)], tmp_path / "e.onnx")
    decoder = export(nn.Sequential(nn.Linear(2, 6), nn.LayerNorm(6)), [(2,)], tmp_path / "d.onnx")
    with pytest.raises(FlowError, match=r"LayerNormalization at .*Softmax at"):
        load(encoder, decoder=decoder)


@pytest.fixture
def saved(tmp_path):
    """A module, its scores, and the file of its class."""
    (file := tmp_path / "architecture.py").write_text(ARCHITECTURE)
    module = runpy.run_path(str(file))["Whole"]()
    return module, ((X - module(X)) ** 2).mean(1).detach().numpy(), file


def test_a_checkpoint_with_its_class(tmp_path, saved):
    module, expected, file = saved
    weights = {f"module.{name}": value for name, value in module.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": weights}, path := tmp_path / "model.pt")
    assert_scores(load(path, arch=f"{file}:Whole"), expected)
    for arch, message in [
        (None, "needs --arch"),
        (f"{file}:Decoder", "differ in the weights"),
        (f"{file}:Missing", "no attribute 'Missing'"),
        ("nowhere.py:Whole", "an existing Python file"),
    ]:
        with pytest.raises(FlowError, match=message):
            load(path, arch=arch)


def test_two_state_dicts_one_of_them_safetensors(tmp_path, saved):
    module, expected, file = saved
    torch.save(module.encoder.state_dict(), tmp_path / "encoder.pth")
    save_file(module.decoder.state_dict(), decoder := tmp_path / "decoder.safetensors")
    imported = load(tmp_path / "encoder.pth", decoder=decoder, arch=f"{file}:Encoder,Decoder")
    assert_scores(imported, expected)


def test_a_safetensors_file_that_is_cut_short(tmp_path, saved):
    save_file(saved[0].state_dict(), path := tmp_path / "model.safetensors")
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(FlowError, match="cut short"):
        load(path, arch=f"{saved[2]}:Whole")


def test_a_whole_pickled_module_is_refused(tmp_path, saved):
    torch.save(nn.Linear(6, 6), path := tmp_path / "model.pt")
    with pytest.raises(FlowError, match="a pickle can run code"):
        load(path, arch=f"{saved[2]}:Whole")
