"""Small seeded PyTorch autoencoders, made at random from the supported layers."""

import copy
import math
import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

ACTIVATIONS = (
    *(nn.ReLU, nn.ReLU, nn.LeakyReLU, nn.Tanh, nn.Sigmoid, nn.ELU, nn.SELU, nn.GELU, nn.SiLU),
    *(nn.Softplus, lambda: nn.GELU("tanh")),
)
MAX_MACS = 5000


class Apply(nn.Module):
    """`function(x, *layers)`, for what `nn.Sequential` cannot say."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def export(module, shapes, path, batch=1, dynamo=False, **options):
    """An ONNX file. `shapes` has one for each input, without the batch axis."""
    example = tuple(torch.zeros(batch, *shape) for shape in shapes)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), example, path, dynamo=dynamo, verbose=False, **options)
    return path


def windows_of(rows, window):
    """Shape (windows, rows, features)."""
    return np.lib.stride_tricks.sliding_window_view(rows, window, axis=0).transpose(0, 2, 1)


@dataclass(frozen=True)
class RandomNetwork:
    module: nn.Module
    """Takes and gives (batch, window, features)."""
    window: int
    features: int
    rows: np.ndarray

    def export(self, path):
        return export(self.module, [(self.window, self.features)], path)

    def scores(self):
        """PyTorch's mean squared error for each full window of `rows`."""
        x = torch.tensor(windows_of(self.rows, self.window).copy())
        with torch.no_grad():
            return ((x - copy.deepcopy(self.module).double()(x)) ** 2).mean((1, 2)).numpy()


class _Stack:
    """Layers so far, and a batch of their results: (batch, channels, *positions)."""

    def __init__(self, random, x):
        self.random, self.x, self.layers, self.macs = random, x, [], 0

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    @property
    def channels(self):
        return self.x.shape[1]

    def kind(self, name):
        return getattr(nn, f"{name}{max(self.x.ndim - 2, 1)}d")

    def per_axis(self, *choices):
        return tuple(self.pick(*choices) for _ in self.x.shape[2:])

    def add(self, layer):
        """A layer that does not fit, or that loses the input, is left out."""
        try:
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):
                result = layer.eval()(self.x)
        except RuntimeError:
            return
        positions = max(math.prod(self.x.shape[2:]), math.prod(result.shape[2:]))
        macs = positions * sum(p.numel() for p in layer.parameters() if p.ndim > 1)
        varies = (result[0] != result[1]).any()
        if varies and 2 <= result[0].numel() <= 96 and self.macs + macs <= MAX_MACS * 0.6:
            self.x, self.macs = result, self.macs + macs
            self.layers.append(layer)

    def finish_layer(self):
        if self.pick(True, False, False):
            self.batch_norm()
        if self.pick(True, True, True, False):
            self.add(self.pick(*ACTIVATIONS)())

    def batch_norm(self):
        layer = self.kind("BatchNorm")(self.channels)
        nn.init.uniform_(layer.weight, 0.6, 1.5).data[0] *= self.pick(1, -1)
        nn.init.normal_(layer.running_mean, 0, 0.3)
        self.add(layer)

    def convolution(self):
        groups = self.pick(1, 1, *(g for g in (2, 3, 4) if self.channels % g == 0))
        outputs = groups * self.pick(1, 2) if groups > 1 else self.pick(2, 3, 4)
        sizes = (self.channels, outputs, self.per_axis(1, 2, 3, 4), self.per_axis(1, 1, 2, 3))
        shared = {"padding": self.per_axis(0, 1, 2), "dilation": self.per_axis(1, 1, 2)}
        if self.pick(True, False):
            mode = self.pick("zeros", "zeros", "reflect", "replicate")
            self.add(self.kind("Conv")(*sizes, groups=groups, padding_mode=mode, **shared))
        else:
            extra = tuple(self.pick(*range(stride)) for stride in sizes[3])
            transposed = self.kind("ConvTranspose")
            self.add(transposed(*sizes, groups=groups, output_padding=extra, **shared))
        self.finish_layer()

    def pooling(self):
        pool = self.kind(self.pick("MaxPool", "AvgPool"))
        sizes = self.per_axis(2, 3), self.per_axis(1, 2), self.per_axis(0, 1)
        self.add(self.pick(*[pool(*sizes)] * 4, self.kind("AdaptiveAvgPool")(1)))

    def move(self):
        linear = "linear" if self.x.ndim == 3 else "bilinear"
        self.add(
            self.pick(
                nn.Upsample(scale_factor=2),
                nn.Upsample(scale_factor=2, mode=linear),
                self.kind("ZeroPad")(1),
                Apply(lambda x: x[..., 1:]),
                Apply(lambda x: x.transpose(1, -1)),
            )
        )

    def branch(self):
        def side():
            same = self.kind("Conv")(self.channels, self.channels, 3, padding=1)
            layer = same if self.x.ndim > 2 else nn.Linear(self.channels, self.channels)
            return nn.Sequential(layer, self.pick(*ACTIVATIONS)())

        self.add(
            self.pick(
                Apply(lambda x, f: x + f(x), side()),
                Apply(lambda x, f: f(x) - x, side()),
                Apply(lambda x, f: torch.maximum(x, f(x)), side()),
                Apply(lambda x, f: torch.cat([x, f(x)], 1), side()),
                Apply(lambda x, gamma, beta: x * (1 + gamma(x)) + beta(x), side(), side()),
            )
        )

    def recurrent(self):
        options = {"num_layers": self.pick(1, 1, 2), "bidirectional": self.pick(False, False, True)}
        layer = self.pick(nn.LSTM, nn.GRU, nn.RNN)
        layer = layer(self.channels, self.pick(2, 3, 4), batch_first=True, **options)
        self.add(Apply(lambda x, rnn: rnn(x.transpose(1, 2))[0].transpose(1, 2), layer))
        if self.pick(True, False, False):
            self.add(Apply(lambda x: x[:, :, -1:].repeat(1, 1, 3)))

    def dense(self):
        self.add(nn.Linear(self.channels, self.pick(3, 4, 6, 8)))
        self.finish_layer()


def random_network(seed, rows=120):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    form = ("dense", "sequence", "image", "recurrent")[seed % 4]
    window = 1 if form == "dense" else int(random.integers(4, 8))
    features = int(random.integers(2, 5)) + 3 * (form == "dense")
    stack = _Stack(random, torch.randn(2, window, features))
    starts = {"dense": lambda x: x[:, 0], "image": lambda x: x[:, None]}
    stack.add(Apply(starts.get(form, lambda x: x.transpose(1, 2))))
    spatial = (stack.convolution, stack.convolution, stack.pooling, stack.move)
    steps = {"dense": (stack.dense,), "recurrent": (stack.recurrent,) * 4 + spatial}.get(
        form, spatial
    )
    for _ in range(3):
        stack.pick(*steps[:2])()
        stack.pick(*steps, stack.branch, stack.batch_norm)()

    decoder = [nn.Flatten(), nn.Linear(stack.x[0].numel(), 4), stack.pick(*ACTIVATIONS)()]
    if form == "dense" or stack.pick(True, False):
        decoder += [nn.Linear(4, window * features), nn.Unflatten(1, (window, features))]
    else:
        decoder += [nn.Linear(4, 2 * window), nn.Tanh(), nn.Unflatten(1, (2, window))]
        decoder += [nn.Conv1d(2, features, 3, padding=1), Apply(lambda x: x.transpose(1, 2))]
    module = nn.Sequential(*stack.layers, *decoder).eval()
    with torch.no_grad():  # At PyTorch's own scale, the input fades out within a few layers.
        for weights in module.parameters():
            weights *= 1.7 if weights.ndim > 1 else 1
    return RandomNetwork(module, window, features, random.normal(size=(rows, features)))
