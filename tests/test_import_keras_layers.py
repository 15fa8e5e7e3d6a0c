"""Each supported layer, saved to a file and compared with Keras's own output."""

import numpy as np
import pytest
from keras_support import (
    assert_computes,
    assert_reloads,
    chain,
    examples,
    functional,
    keras,
    saved,
    trained,
)

from hls4ml_flow.importers.keras.call import ACTIVATIONS, OLD_HARD_SIGMOID
from hls4ml_flow.importers.keras.layers import LAYERS
from hls4ml_flow.importers.keras.operations import OPERATIONS

L, ops = keras.layers, keras.ops
ROW, SEQUENCE, IMAGE = (6,), (9, 4), (5, 6, 2)
FIRST = {"data_format": "channels_first"}


def _film(x):
    h, condition = L.Dense(4)(x[:, :4]), x[:, 4:]
    return h * (1 + L.Dense(4)(condition)) + L.Dense(4)(condition)


def _shared(x):
    layer = L.Dense(6, "tanh")
    inner = chain(ROW, L.Dense(6, "tanh"))
    return L.Add()([layer(layer(x)), inner(inner(x))])


def _nested(x):
    encoder = functional(ROW, lambda y: [L.Dense(2)(y), L.Dense(3, "relu")(y)])
    return functional((3,), L.Dense(6))(encoder(x)[1])


def _sequence_to_sequence(x):
    _, *states = L.LSTM(3, return_state=True)(x)
    return L.LSTM(3, return_sequences=True, go_backwards=True)(x, initial_state=states)


def _merges(x):
    kinds = (L.Add, L.Subtract, L.Multiply, L.Average, L.Maximum, L.Minimum, L.Concatenate)
    pair = [L.Dense(6)(x), x]
    return [kind()(pair) for kind in kinds]


def _arithmetic(x):
    y = L.Dense(6)(x)
    table = np.arange(12, dtype="float32").reshape(6, 2)
    results = [2 - x / 4, -y, ops.divide(x, 3), ops.maximum(x, y), ops.minimum(x, 0.5)]
    return [*results, x - table[:, 0], ops.matmul(x, table), ops.clip(y, -0.5, 1.0)]


def _curves(x):
    functions = (ops.exp, ops.tanh, ops.relu, ops.leaky_relu, ops.sigmoid, ops.elu, ops.selu)
    others = (ops.gelu, ops.silu, ops.softplus, keras.activations.relu, keras.activations.gelu)
    return [function(x) for function in (*functions, *others)]


def _moves(x):
    y = ops.transpose(ops.reshape(x, (-1, 6, 6)), (0, 2, 1))
    left, right = ops.split(ops.swapaxes(ops.flip(y, 1), 1, 2), 2, axis=-1)
    stacked = ops.stack([right, left], axis=1)[..., ::-1]
    return [stacked, ops.concatenate([ops.squeeze(ops.expand_dims(y, 2), 2), left], axis=2)]


CHAINS = {
    "dilation_rate=2": (SEQUENCE, lambda: [L.Conv1D(3, 3, dilation_rate=2, padding="same")]),
    "same, kernel 5": (SEQUENCE, lambda: [L.Conv1D(3, 5, padding="same", activation="relu")]),
    "same, even kernel, stride 2": (SEQUENCE, lambda: [L.Conv1D(3, 4, 2, "same")]),
    "same in 2D": (IMAGE, lambda: [L.Conv2D(3, (4, 2), 2, "same"), L.Conv2D(2, 5, padding="same")]),
    "dilation in 2D": (IMAGE, lambda: [L.Conv2D(3, 2, dilation_rate=(2, 3), use_bias=False)]),
    "causal": (SEQUENCE, lambda: [L.Conv1D(3, 3, dilation_rate=2, padding="causal")]),
    "groups": (SEQUENCE, lambda: [L.Conv1D(6, 3, groups=2)]),
    "channels first": (
        IMAGE,
        lambda: [L.ZeroPadding2D(1, **FIRST), L.Conv2D(3, 2, **FIRST), L.Flatten(**FIRST)],
    ),
    "depthwise": (
        SEQUENCE,
        lambda: [L.DepthwiseConv1D(3, depth_multiplier=2), L.SeparableConv1D(3, 2, 2, "same")],
    ),
    "depthwise in 2D": (
        IMAGE,
        lambda: [L.DepthwiseConv2D(2), L.SeparableConv2D(3, 2, depth_multiplier=2)],
    ),
    "transposed in 2D": (IMAGE, lambda: [L.Conv2DTranspose(3, (3, 4), (2, 3), "same")]),
    "2x2 upsampling": (IMAGE, lambda: [L.UpSampling2D(2), L.Conv2D(2, 3)]),
    "bilinear": (IMAGE, lambda: [L.UpSampling2D((2, 3), interpolation="bilinear")]),
    "resizing": (SEQUENCE, lambda: [L.UpSampling1D(3), L.ZeroPadding1D((1, 2)), L.Cropping1D(2)]),
    "resizing in 2D": (IMAGE, lambda: [L.ZeroPadding2D(((0, 1), (2, 0))), L.Cropping2D((1, 0))]),
    "pooling": (
        SEQUENCE,
        lambda: [L.MaxPooling1D(2, padding="same"), L.AveragePooling1D(3, 2, "same")],
    ),
    "pooling in 2D": (IMAGE, lambda: [L.AveragePooling2D(2, 1), L.MaxPooling2D(3, 2, "same")]),
    "reshape": (ROW, lambda: [L.Reshape((-1, 2)), L.Permute((2, 1)), L.Flatten(), L.Identity()]),
    "batch norm": (
        SEQUENCE,
        lambda: [L.BatchNormalization(axis=1), L.Dense(3), L.BatchNormalization(scale=False)],
    ),
    "rescaling": (ROW, lambda: [L.Rescaling(0.25, -1.0), L.Dense(3)]),
    "layers as activations": (
        ROW,
        lambda: [
            L.Dense(6, L.LeakyReLU(0.1)),
            L.PReLU(),
            L.ELU(0.5),
            L.LeakyReLU(),
            L.ReLU(0.4, 0.25),
        ],
    ),
    "only in training": (
        IMAGE,
        lambda: [
            *(L.SpatialDropout2D(0.5), L.Reshape((30, 2)), L.SpatialDropout1D(0.5)),
            *(L.Dropout(0.5), L.AlphaDropout(0.5), L.GaussianDropout(0.5), L.GaussianNoise(1.0)),
            L.ActivityRegularization(0.1),
        ],
    ),
    "LSTM autoencoder": (
        SEQUENCE,
        lambda: [
            *(L.LSTM(5, return_sequences=True), L.LSTM(3, "relu"), L.RepeatVector(9)),
            *(L.LSTM(5, return_sequences=True), L.TimeDistributed(L.Dense(4))),
        ],
    ),
    "GRU": (
        SEQUENCE,
        lambda: [L.GRU(5, return_sequences=True), L.GRU(3, reset_after=False, use_bias=False)],
    ),
    "bidirectional": (
        SEQUENCE,
        lambda: [
            L.Bidirectional(L.SimpleRNN(3, return_sequences=True)),
            L.Bidirectional(L.GRU(2), merge_mode="ave"),
        ],
    ),
    "convolution at each step": (IMAGE, lambda: [L.TimeDistributed(L.Conv1D(2, 3))]),
}
GRAPHS = {
    "decoder(encoder(x))": (ROW, _nested),
    "FiLM": (ROW, _film),
    "shared layers": (ROW, _shared),
    "merges": (ROW, _merges),
    "merge of two ranks": (SEQUENCE, lambda x: L.Multiply()([x, L.Dense(4)(L.Flatten()(x))])),
    "initial state": (SEQUENCE, _sequence_to_sequence),
    "activations": (
        ROW,
        lambda x: [L.Activation(a)(x * 4) for a in ACTIVATIONS if a != OLD_HARD_SIGMOID],
    ),
    "global pooling": (
        SEQUENCE,
        lambda x: [L.GlobalMaxPooling1D()(x), L.GlobalAveragePooling1D(keepdims=True)(x)],
    ),
    "global pooling in 2D": (
        IMAGE,
        lambda x: [L.GlobalMaxPooling2D(**FIRST)(x), L.GlobalAveragePooling2D()(x)],
    ),
    "arithmetic": (ROW, _arithmetic),
    "curves": (ROW, _curves),
    "moves": (SEQUENCE, _moves),
}


def _model(case):
    if case in CHAINS:
        shape, layers = CHAINS[case]
        return chain(shape, *layers())
    return functional(*GRAPHS[case])


@pytest.mark.parametrize("case", [*CHAINS, *GRAPHS])
def test_the_graph_computes_what_keras_does(case, tmp_path):
    assert_reloads(trained(_model(case)), tmp_path / "model.keras")


def test_the_cases_cover_all_that_is_supported():
    models = map(_model, [*CHAINS, *GRAPHS])
    used = {type(part).__name__ for m in models for part in getattr(m, "operations", m.layers)}
    tested_below = {"Normalization", "SimpleRNN", "Conv1DTranspose"}
    assert set(LAYERS).union(*OPERATIONS.values()) - used <= tested_below


@pytest.mark.parametrize("padding", ["same", "valid"])
def test_transposed_convolutions_of_every_form(padding, tmp_path):
    def every_form(x):
        return [
            L.Conv1DTranspose(2, kernel, stride, padding, output_padding=extra)(x)
            for kernel in (1, 2, 3, 4, 5)
            for stride, extra in ((1, None), (2, None), (3, None), (2, 0), (2, 1), (3, 2))
            if extra is None or padding == "valid" or kernel % 2  # TensorFlow fails on the rest.
        ]

    assert_reloads(trained(functional((4, 2), every_form)), tmp_path / "model.keras")


def test_a_dilated_transposed_convolution(tmp_path):
    model = trained(chain(SEQUENCE, L.Conv1DTranspose(2, 3, dilation_rate=2, padding="same")))
    model.compile(jit_compile=True)
    expected = model.predict_on_batch(examples(model))
    assert_computes(saved(model, tmp_path / "model.keras"), examples(model), expected)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_normalization_of_values_near_1500(suffix, tmp_path):
    rows = np.random.default_rng(0).normal(1500, 0.5, (200, 6)).astype(np.float32)
    scale, restore = L.Normalization(), L.Normalization(invert=True)
    scale.adapt(rows)
    restore.adapt(rows)
    inner = trained(chain(ROW, L.Dense(3, "tanh"), L.Dense(6)))
    model = functional(ROW, lambda x: [scale(x), restore(inner(scale(x))) - x])
    if suffix == ".h5":
        model = chain(ROW, scale, inner)
    assert_reloads(model, tmp_path / f"model{suffix}", rows.astype(np.float64), tolerance=3e-4)
