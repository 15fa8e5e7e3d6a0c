"""Each case is compared with PyTorch's own output."""

import copy

import numpy as np
import pytest
import torch
from import_support import load
from random_networks import MAX_MACS, Apply, export, random_network, windows_of
from torch import nn

from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.model import import_model, read_structure
from hls4ml_flow.network.graph import Activation, Dense, Gather, Loop, every_node

WINDOW, FEATURES = 8, 3
ROWS = np.random.default_rng(0).normal(size=(60, FEATURES))
CHANNELS_FIRST, ROWS_FIRST, IMAGE = (FEATURES, WINDOW), (WINDOW, FEATURES), (1, WINDOW, FEATURES)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def run(imported, rows):
    windows = windows_of((rows - imported.mean) / imported.scale, imported.window)
    return imported.network.run(windows.reshape(len(windows), -1))


def scores(imported, rows):
    return imported.network.scores(run(imported, rows))[0]


def assert_same_residual(imported, module, shape, rows=ROWS, channels_first=None):
    """Element by element, in the data's order."""
    channels_first = shape == CHANNELS_FIRST if channels_first is None else channels_first
    x = torch.tensor(windows_of(rows, imported.window).copy())
    x = x.transpose(1, 2) if channels_first else x.reshape(-1, *shape)
    with torch.no_grad():
        expected = x - copy.deepcopy(module).double().eval()(x)
    expected = (expected.transpose(1, 2) if channels_first else expected).flatten(1).numpy()
    network = imported.network
    actual = run(imported, rows)[network.contributions] * np.sqrt(network.scale * network.inputs)
    np.testing.assert_allclose(actual, expected, atol=2e-5)


def nodes_of(imported, kind):
    return [node for node, _ in every_node(imported.network.nodes) if isinstance(node, kind)]


def trained_norm(channels):
    layer = nn.BatchNorm1d(channels)
    nn.init.normal_(layer.running_mean)
    nn.init.normal_(layer.weight)
    return layer


def conv_then(*layers, channels=4):
    last = nn.Conv1d(channels, FEATURES, 3, padding=1)
    return nn.Sequential(nn.Conv1d(FEATURES, 4, 3, padding=1), *layers, last)


def repeat_vector(kind, **options):
    def forward(x, encoder, decoder, head):
        latent = encoder(x)[0][:, -1]
        return head(decoder(latent[:, None].repeat(1, WINDOW, 1))[0])

    width = 4 * (1 + options.get("bidirectional", 0))
    encoder = kind(FEATURES, 4, batch_first=True, **options)
    return Apply(forward, encoder, kind(width, 5, batch_first=True), nn.Linear(5, FEATURES))


def handed_states():
    def forward(x, encoder, decoder, head):
        return head(decoder(torch.zeros_like(x), encoder(x)[1])[0]).flip(1)

    pair = (nn.LSTM(FEATURES, 4, num_layers=2, batch_first=True) for _ in range(2))
    return Apply(forward, *pair, nn.Linear(4, FEATURES))


def pooled_gate(x, squeeze):
    return x * torch.sigmoid(squeeze(x.mean(2) + x.amax(2)))[..., None]


CASES = {
    "dilation": (CHANNELS_FIRST, lambda: conv_then(nn.Conv1d(4, 4, 3, padding="same", dilation=2))),
    "same 5": (CHANNELS_FIRST, lambda: conv_then(nn.ReLU(), nn.Conv1d(4, 4, 5, padding="same"))),
    "same even": (CHANNELS_FIRST, lambda: conv_then(nn.ReLU(), nn.Conv1d(4, 4, 4, padding="same"))),
    "even kernel, stride 2, output_padding": (
        CHANNELS_FIRST,
        lambda: conv_then(
            nn.Conv1d(4, 2, 4, stride=2, padding=1),
            nn.ELU(),
            nn.ConvTranspose1d(2, 4, 3, stride=2, padding=1, output_padding=1),
        ),
    ),
    "groups": (
        CHANNELS_FIRST,
        lambda: conv_then(
            nn.Conv1d(4, 4, 2, groups=4), nn.ConvTranspose1d(4, 6, 2, groups=2), channels=6
        ),
    ),
    "batch norm before padding": (CHANNELS_FIRST, lambda: conv_then(nn.ReLU(), trained_norm(4))),
    "pooling": (
        CHANNELS_FIRST,
        lambda: conv_then(
            nn.MaxPool1d(3, 2, ceil_mode=True),
            nn.AvgPool1d(3, 1, 1, count_include_pad=False),
            nn.Upsample(scale_factor=2, mode="linear", align_corners=True),
        ),
    ),
    "global pooling": (
        CHANNELS_FIRST,
        lambda: conv_then(nn.ReLU(), Apply(pooled_gate, nn.Linear(4, 4))),
    ),
    "2x2 upsampling": (
        IMAGE,
        lambda: nn.Sequential(
            nn.Conv2d(1, 2, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(2, 1, (3, 2), padding=(1, 0)),
        ),
    ),
    "unflatten": (
        IMAGE,
        lambda: nn.Sequential(
            nn.Flatten(),
            nn.Linear(24, 16),
            nn.ReLU(),
            nn.Unflatten(1, (2, 4, 2)),
            nn.ConvTranspose2d(2, 1, 3, stride=2, padding=1, output_padding=(1, 0)),
        ),
    ),
    "a tensor used twice": (
        CHANNELS_FIRST,
        lambda: conv_then(
            Apply(lambda h, f: torch.cat([h + f(h.relu()), h * h], 1), nn.Conv1d(4, 4, 1)),
            channels=8,
        ),
    ),
    "other activations": (
        CHANNELS_FIRST,
        lambda: conv_then(
            nn.Mish(), nn.Hardswish(), nn.CELU(2.0), nn.PReLU(4), nn.ReLU6(), nn.Hardsigmoid()
        ),
    ),
    "lstm": (ROWS_FIRST, lambda: repeat_vector(nn.LSTM, num_layers=2)),
    "gru": (ROWS_FIRST, lambda: repeat_vector(nn.GRU, bidirectional=True)),
    "rnn": (ROWS_FIRST, lambda: repeat_vector(nn.RNN, nonlinearity="relu")),
    "handed states": (ROWS_FIRST, handed_states),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_layers(path, case):
    shape, make = CASES[case]
    module = make()
    imported = load(export(module, [shape], path, batch=1 + len(case) % 3), ROWS)
    assert imported.window == WINDOW
    assert imported.mean.shape == imported.scale.shape == (FEATURES,)
    assert_same_residual(imported, module, shape)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ["dilation", "unflatten", "lstm"])
def test_modules_through_the_newer_exporter(case):
    shape, make = CASES[case]
    module = make()
    options = {"input_shape": shape} if shape == IMAGE else {"window": WINDOW}
    assert_same_residual(load(module, ROWS, **options), module, shape)


@pytest.mark.parametrize("seed", range(24))
def test_random_networks(path, seed):
    network = random_network(seed)
    imported = load(network.export(path), network.rows)
    assert imported.network.macs() <= MAX_MACS
    np.testing.assert_allclose(scores(imported, network.rows), network.scores(), rtol=1e-4)


@pytest.mark.parametrize(
    ("layer", "function"),
    [(nn.SiLU(), "silu"), (nn.GELU(), "gelu"), (nn.GELU("tanh"), "gelu_tanh"), (nn.Mish(), "mish")],
)
def test_a_spelled_out_activation_is_one_table(path, layer, function):
    module = nn.Sequential(nn.Linear(3, 2), layer, nn.Linear(2, 3))
    imported = load(export(module, [(3,)], path, opset_version=13), ROWS)
    assert [node.function for node in nodes_of(imported, Activation)] == [function]
    assert len(imported.network.nodes) == 4


def test_convolutions_read_runs_and_need_no_copies(path):
    module = nn.Sequential(
        *(nn.Conv1d(3, 4, 3, 2, 1), trained_norm(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 8)),
        *(nn.ReLU(), nn.Unflatten(1, (2, 4)), nn.ConvTranspose1d(2, 3, 4, 2, 1)),
    )
    imported = load(export(module, [CHANNELS_FIRST], path), ROWS + 0.5)
    first, middle, last = nodes_of(imported, Dense)
    assert not nodes_of(imported, Gather)
    assert first.patches[1].tolist() == list(range(3, 12))
    assert middle.patches is None
    assert last.patches[1].tolist() == [-1, -1, 0, 1, -1, -1, 2, 3]
    assert imported.network.macs() == 11 * 3 * 4 + 16 * 8 + 14 * 2 * 3


@pytest.mark.parametrize("channels_first", [False, True])
def test_the_first_layer_tells_rows_from_features_in_a_square_input(path, channels_first):
    module = conv_then(nn.ReLU())
    if not channels_first:
        module = Apply(lambda x, f: f(x.transpose(1, 2)).transpose(1, 2), module)
    imported = load(export(module, [(3, 3)], path), ROWS)
    assert_same_residual(imported, module, (3, 3), channels_first=channels_first)


def test_a_layer_applied_step_by_step_keeps_one_set_of_weights(path):
    layer = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
    module = Apply(lambda x, f: torch.stack([f(row) for row in x.unbind(1)], 1), layer)
    imported = load(export(module, [ROWS_FIRST], path), ROWS)
    assert_same_residual(imported, module, ROWS_FIRST)
    assert [node.kind for node in imported.network.nodes] == ["dense", "activation", "combine"]


def test_a_row_may_hold_a_whole_input(path):
    module, rows = conv_then(nn.ReLU()), ROWS[:56].reshape(7, 24)
    imported = load(export(module, [CHANNELS_FIRST], path), rows)
    assert imported.window == 1
    assert_same_residual(imported, module, CHANNELS_FIRST, rows, channels_first=False)


def test_a_dense_model_takes_stacked_rows(path):
    module = nn.Sequential(nn.Linear(12, 2), nn.Tanh(), nn.Linear(2, 12))
    with pytest.raises(FlowError, match="give --window 4"):
        load(export(module, [(12,)], path), ROWS)
    assert_same_residual(load(path, ROWS, window=4), module, (12,))


def test_a_free_length_needs_a_window(path):
    module, axes = conv_then(nn.ReLU()), {"x": {0: "batch", 2: "steps"}}
    export(module, [CHANNELS_FIRST], path, input_names=["x"], dynamic_axes=axes)
    with pytest.raises(FlowError, match="with --window"):
        load(path, ROWS)
    assert_same_residual(load(path, ROWS, window=5), module, CHANNELS_FIRST)
    assert read_structure(path, window=5).input_shapes == [(3, 5)]


def test_windows_stay_within_one_machine(path):
    export(conv_then(), [CHANNELS_FIRST], path)
    table = {**dict(zip("abc", ROWS.T, strict=True)), "machine": np.arange(60) % 9}
    with pytest.raises(FlowError, match="8 consecutive rows, and no machine"):
        import_model(path, read_dataset(table, Roles(unit="machine")))


class Conditioned(nn.Module):
    def __init__(self, film):
        super().__init__()
        self.film, self.modulation = film, nn.Linear(2, 8)
        self.encoder, self.decoder = nn.Linear(3 if film else 5, 4), nn.Linear(4, 3)

    def forward(self, x, c):
        if not self.film:
            return self.decoder(self.encoder(torch.cat([x, c], 1)).relu())
        gamma, beta = self.modulation(c).chunk(2, -1)
        if x.ndim == 3:
            gamma, beta = gamma[:, None], beta[:, None]
        return self.decoder(self.encoder(x).tanh() * (1 + gamma) + beta)


@pytest.mark.parametrize(("film", "window"), [(False, 1), (True, 1), (True, 4)])
def test_conditions_are_the_trailing_features(path, film, window):
    module, rows = Conditioned(film), np.hstack([ROWS, 5 + 3 * ROWS[::-1, :2]])
    shape = (window, 3) if window > 1 else (3,)
    imported = load(export(module, [shape, (2,)], path) if film else module, rows)
    windows = torch.tensor(windows_of(rows, window).copy())
    x = windows[..., :3].reshape(-1, *shape)
    expected = ((x - module.double()(x, windows[:, -1, 3:])) ** 2).flatten(1).mean(1).detach()
    np.testing.assert_allclose(scores(imported, rows), expected, rtol=1e-5)
    contributions = run(imported, rows)[imported.network.contributions].reshape(-1, window, 5)
    assert contributions.any(axis=(0, 1)).tolist() == [True, True, True, False, False]
    assert imported.notes[-1].endswith("takes c4, c5.")


def test_a_module_with_its_steps_first_is_refused():
    with pytest.raises(FlowError, match="batch_first=True"):
        load(Apply(lambda x, layer: layer(x)[0], nn.LSTM(3, 3)), ROWS, window=WINDOW)


def test_the_shapes_of_a_conditioned_module_are_found_without_data():
    assert read_structure(Conditioned(film=True)).input_shapes == [(3,), (2,)]


def test_structure_without_data(path):
    structure = read_structure(export(repeat_vector(nn.LSTM), [ROWS_FIRST], path))
    assert (structure.input_shapes, structure.window, structure.features) == ([(8, 3)], 8, 3)
    assert len(nodes_of(structure, Loop)) == 2
    assert structure.network.macs() == 8 * (4 * 7 * 4 + 4 * 9 * 5 + 15)

    module = conv_then(nn.LayerNorm(WINDOW), nn.Softmax(1))
    structure = read_structure(export(module, [CHANNELS_FIRST], path))
    assert (structure.network, structure.window) == (None, WINDOW)
    assert [cause.piece for cause in structure.unsupported] == ["LayerNormalization", "Softmax"]
