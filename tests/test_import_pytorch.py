import copy

import numpy as np
import pytest
import torch
from import_support import load, scores
from torch import nn

from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.model import import_model

ROWS = 1500 + 3 * np.random.default_rng(0).normal(size=(101, 6))
DATASET = read_dataset(ROWS, Roles())


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.register_buffer("mean", torch.full((6,), 1500.0))
        self.encoder = nn.Sequential(
            nn.Linear(6, 5), nn.BatchNorm1d(5), nn.LeakyReLU(0.2), nn.Dropout(), nn.Linear(5, 2)
        )
        self.decoder = nn.Sequential(nn.Linear(2, 5, bias=False), nn.Tanh(), nn.Linear(5, 6))
        self.encoder[1].running_mean.normal_()
        self.encoder[1].running_var.uniform_(0.5, 2)

    def forward(self, x):
        latent = self.encoder((x.view(x.size(0), -1) - self.mean) / 3)
        return latent, self.decoder(latent) * 3 + self.mean


def assert_same_score(imported, module):
    with torch.no_grad():
        reconstruction = copy.deepcopy(module).eval().double()(torch.tensor(ROWS))[1].numpy()
    expected = np.mean((ROWS - reconstruction) ** 2, axis=1)
    np.testing.assert_allclose(scores(imported, ROWS), expected, rtol=1e-5)
    layers = [node.name for node in imported.network.nodes if node.kind == "dense"]
    assert layers == ["encoder_0", "encoder_4", "decoder_0", "decoder_2"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_module_is_imported_quietly_and_left_unchanged(capfd, dtype):
    module = Autoencoder().to(getattr(torch, dtype))
    before = copy.deepcopy(module.state_dict())
    assert_same_score(import_model(module, DATASET), module)
    assert all(layer.training for layer in module.modules())
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_files_of_both_exporters(tmp_path, dynamo):
    module, path = Autoencoder().eval(), tmp_path / "model.onnx"
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(module, (torch.zeros(3, 6),), path, dynamo=dynamo, **axes)
    assert_same_score(import_model(path, DATASET), module)


def test_a_module_that_its_export_misrepresents_is_stopped():
    class TwoFaced(nn.Linear):
        def forward(self, x):
            return super().forward(x) * (1.0 if len(x) < 10 else 1.01)

    with pytest.raises(FlowError, match="differs from PyTorch"):
        import_model(TwoFaced(6, 6), DATASET)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_module_that_holds_computed_tensors_from_its_training():
    class Keeping(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder, self.decoder = nn.utils.weight_norm(nn.Linear(6, 2)), nn.Linear(2, 6)

        def forward(self, x):
            latent = self.encoder(x)
            self.penalty = latent.square().sum()
            return self.decoder(latent)

    module, x = Keeping(), torch.tensor(ROWS).float()
    expected = (x - module(x)).square().mean(1).detach()
    np.testing.assert_allclose(scores(import_model(module, DATASET), ROWS), expected, rtol=1e-4)
    assert module.penalty.requires_grad


def test_an_input_shape_has_no_batch_axis():
    with pytest.raises(FlowError, match=r"--input-shape is \[-1, 6\].*without the batch axis"):
        import_model(nn.Linear(6, 6), DATASET, input_shape=[-1, 6])


def test_feature_count_must_match():
    with pytest.raises(FlowError, match=r"takes 4 features, and the data has 6: c1, .*--ignore"):
        import_model(nn.Linear(4, 4), DATASET)


def test_unsupported_layers_are_named():
    with pytest.raises(FlowError, match=r"LayerNormalization at .*Softmax at"):
        import_model(nn.Sequential(nn.Linear(6, 6), nn.LayerNorm(6), nn.Softmax(1)), DATASET)


def test_a_state_dict_is_not_a_model():
    with pytest.raises(FlowError, match=r"OrderedDict is not a model.*torch\.nn\.Module"):
        import_model(Autoencoder().state_dict(), DATASET)


def test_rounding_of_large_raw_features_is_not_taken_for_a_difference():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1000, 6)) * [300, 1, 0.1, 50, 2, 3] + [101325, 20, 1, 3000, 60, 0]
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 2), nn.Linear(2, 6))
    x, optimiser = torch.tensor(rows).float(), torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(1000):
        optimiser.zero_grad()
        (module(x) - x).square().mean().backward()
        optimiser.step()
    expected = (module(x) - x).square().mean(dim=1).detach()
    np.testing.assert_allclose(scores(load(module, rows), rows), expected, rtol=1e-2)
