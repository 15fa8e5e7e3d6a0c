"""Files that Keras 2 wrote, and SavedModel folders, against the framework that wrote them."""

import json

import h5py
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
    traced,
    trained,
)

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.keras.reader import read_keras, read_keras_model
from hls4ml_flow.importers.keras.runtime import need
from hls4ml_flow.importers.keras.saved_model import read_saved_model
from hls4ml_flow.importers.source import Options

tf, old = need("tensorflow"), need("tf_keras")
L = old.layers
pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5 file")


def _nested():
    frozen = L.Dense(6, trainable=False)
    encoder = functional(
        (6,), lambda x: [L.Dense(2)(x), L.Dense(6)(L.BatchNormalization()(frozen(x)))], old
    )
    decoder = chain((6,), L.Dense(6), L.LeakyReLU(0.1), framework=old)
    last = functional((6,), L.Dense(6), old)
    return functional((6,), lambda x: last(decoder(decoder(encoder(x)[1]))), old)


def _recurrent():
    def layers(x):
        _, *states = L.LSTM(3, return_state=True, recurrent_activation="hard_sigmoid")(x)
        y = L.LSTM(3, return_sequences=True)(x, initial_state=states)
        y = L.Bidirectional(L.GRU(2, return_sequences=True))(y)
        return L.TimeDistributed(L.Dense(2))(y)

    return functional((5, 2), layers, old)


def _convolutional():
    layers = [L.Conv2D(3, 4, 2, "same"), L.DepthwiseConv2D(1), L.SeparableConv2D(2, 1)]
    return chain((6, 6, 1), *layers, L.Conv2DTranspose(1, 3, 2, "same"), framework=old)


def _operations():
    def layers(x):
        y = tf.nn.relu(1 + L.Dense(6)(x) * 2)[:, :4] - np.arange(4, dtype="float32")
        y = tf.reshape(tf.concat([y, tf.tanh(-x[..., 4:]) / 2], axis=1), (-1, 2, 3))
        return tf.squeeze(tf.expand_dims(tf.transpose(tf.sigmoid(y), (0, 2, 1)), 1), axis=1)

    return functional((6,), layers, old)


@pytest.mark.parametrize("make", [_nested, _recurrent, _convolutional, _operations])
def test_h5_files_of_keras_2(make, tmp_path):
    assert_reloads(trained(make()), tmp_path / "model.h5")


@pytest.mark.parametrize("make", [_nested, _recurrent])
def test_keras_archives_of_keras_2(make, tmp_path):
    assert_reloads(trained(make()), tmp_path / "model.keras")


def test_h5_files_of_keras_3(tmp_path):
    inner = functional((6,), keras.layers.Dense(6, "relu"))
    model = functional((6,), lambda x: inner(keras.layers.Add()([x, inner(x) * 2 + x])))
    assert_reloads(trained(model), tmp_path / "model.h5")


def test_a_live_model_of_keras_2():
    model = trained(_nested())
    assert_computes(read_keras_model(model, Options()), examples(model), model(examples(model)))


def test_an_old_sequential_with_dropout_and_no_input_layer(tmp_path):
    model = trained(old.Sequential([L.Dense(3, input_dim=6), L.Dropout(0.2), L.Dense(6)]))
    model.save(path := tmp_path / "model.h5")
    with h5py.File(path, "r+") as file:  # As TensorFlow wrote it before 2.3.
        config = json.loads(file.attrs["model_config"])
        del config["config"]["layers"][0]
        file.attrs["model_config"] = json.dumps(config)
    source = read_keras(path, Options())
    assert source.inputs[0][1] == (6,)
    assert_computes(source, examples(model), model(examples(model)))


def test_a_sample_drawn_with_tensorflow_operations_becomes_its_mean(tmp_path):
    x = old.Input((6,))
    mean, log_variance, decoder = L.Dense(2)(x), L.Dense(2)(x), L.Dense(6)
    z = mean + tf.exp(0.5 * log_variance) * tf.random.normal(tf.shape(mean))
    model = trained(old.Model(x, decoder(z)))
    model.add_loss(tf.reduce_mean(tf.square(mean)))
    source, rows = saved(model, tmp_path / "model.h5"), examples(model)
    assert_computes(source, rows, old.Model(x, decoder(mean))(rows))
    builder = traced(source)[0]
    assert len(builder.samples) == 1
    assert "replaced by its mean" in builder.notes[0]


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_leaving_a_loss_out_does_not_swap_weights(suffix, tmp_path):
    x = old.Input((6,))
    first, second = L.Dense(6)(x), L.Dense(6)(x)
    inner = old.Model(x, L.Subtract()([first, L.BatchNormalization()(second)]))
    inner.add_loss(tf.reduce_mean(tf.exp(tf.square(first) + 1)))
    inner.trainable = False
    assert_reloads(trained(functional((6,), inner, old)), tmp_path / f"model{suffix}")


def _normalising():
    scale = L.Normalization()
    scale.adapt(np.random.default_rng(0).normal(3, 2, (50, 6)))
    return chain((6,), scale, L.Dropout(0.1), trained(_nested()), framework=old)


@pytest.mark.parametrize(
    ("make", "frameworks"),
    [
        (lambda: trained(_nested()), ["Keras", "TensorFlow"]),
        (_normalising, ["Keras"]),
        (lambda: trained(chain((3, 2), L.SimpleRNN(2), framework=old)), ["Keras", "TensorFlow"]),
    ],
)
def test_saved_models_of_keras_2(make, frameworks, tmp_path):
    model = make()
    model.save(tmp_path / "model")
    source = read_saved_model(tmp_path / "model", Options())
    assert list(source.references) == frameworks
    assert_computes(source, examples(model), model(examples(model)))


@pytest.mark.parametrize("kind", ["convolutional", "recurrent"])
def test_a_saved_model_that_keras_3_exported(kind, tmp_path):
    new = keras.layers
    layers = new.Conv1D(3, 4, 2, "same"), new.ReLU(), new.Conv1DTranspose(2, 3, 2, "same")
    if kind == "recurrent":
        layers = new.LSTM(3), new.RepeatVector(8), new.GRU(2, return_sequences=True)
    model = trained(chain((8, 2), *layers))
    model.export(tmp_path / "model", verbose=False)
    source = read_saved_model(tmp_path / "model" / "saved_model.pb", Options())
    assert "TensorFlow" in source.references
    assert_computes(source, examples(model), model(examples(model)))


def test_a_saved_model_that_writes_files_is_not_run(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec((None, 6))])
    def serve(x):
        tf.io.write_file(str(tmp_path / "written"), "")
        return x

    tf.saved_model.save(tf.Module(), tmp_path / "model", signatures=serve)
    with pytest.raises(FlowError, match=r"WriteFile.*model\.keras"):
        read_saved_model(tmp_path / "model", Options())
    assert not (tmp_path / "written").exists()
