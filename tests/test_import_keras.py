"""Keras models through the whole import: variational ones, live ones, and bad files."""

import json
import pickle
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
from import_support import load, scores
from keras_support import chain, functional, keras, trained

from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.keras.runtime import need
from hls4ml_flow.importers.model import import_model, read_structure

L = keras.layers
ROWS = np.random.default_rng(0).normal(size=(60, 6))
DATA = read_dataset(ROWS, Roles())


class Sampling(L.Layer):
    def call(self, inputs):
        mean, log_variance = inputs
        return mean + keras.ops.exp(log_variance / 2) * keras.random.normal(keras.ops.shape(mean))


def dense():
    return trained(chain((6,), L.Dense(3, "relu"), L.Dense(6)))


def error_of(model, rows):
    return np.square(rows - model(rows)).reshape(len(rows), -1).mean(axis=1)


def assert_scores(imported, rows, expected):
    np.testing.assert_allclose(scores(imported, rows), expected, rtol=1e-4)


def variational(names, sampling=Sampling):
    """The model, its deterministic form, and its latent."""
    x, decoder = keras.Input((6,)), L.Dense(6)
    mean, log_variance = (L.Dense(2, name=name)(x) for name in names)
    model = trained(keras.Model(x, [mean, decoder(sampling()([mean, log_variance]))]))
    return model, keras.Model(x, decoder(mean)), keras.Model(x, [mean, log_variance])


@pytest.mark.parametrize("is_live", [False, True])
def test_a_custom_sampling_layer_becomes_its_mean(is_live, tmp_path):
    model, plain, latent = variational(["z_mean", "z_log_var"])
    model.save(path := tmp_path / "vae.keras")
    imported = import_model(model if is_live else path, DATA, kl_weight=0.5)
    mean, log_variance = map(np.asarray, latent(ROWS))
    divergence = (mean**2 + np.exp(log_variance) - log_variance - 1).sum(axis=1) / 2
    assert_scores(imported, ROWS, error_of(plain, ROWS) + 0.5 * divergence)
    (note,) = (note for note in imported.notes if "z = " in note)
    assert "assumed" in note and "z = z_mean" in note


@pytest.mark.parametrize("form", ["live", ".keras", ".h5"])
def test_heads_of_one_shape_keep_their_own_weights_if_the_mean_comes_second(form, tmp_path):
    x, decoder = keras.Input((6,)), L.Dense(6)
    log_variance, mean = L.Dense(2, name="log_var")(x), L.Dense(2, name="mu")(x)
    encoder = keras.Model(x, Sampling()([log_variance, mean]))
    model = trained(functional((6,), lambda y: decoder(encoder(y))))
    if form != "live":
        model.save(model := tmp_path / f"vae{form}")
    assert_scores(import_model(model, DATA), ROWS, error_of(keras.Model(x, decoder(mean)), ROWS))


def test_a_mean_that_cannot_be_told_is_asked_for(tmp_path):
    model, plain, _ = variational(["first", "second"])
    model.save(path := tmp_path / "vae.keras")
    with pytest.raises(FlowError, match=r"first, second.*--z-mean"):
        import_model(path, DATA)
    assert_scores(import_model(path, DATA, z_mean="first"), ROWS, error_of(plain, ROWS))


def test_a_live_subclassed_model_is_followed_and_its_file_is_explained(tmp_path):
    class Detector(keras.Model):
        def __init__(self):
            super().__init__()
            self.encoder = keras.Sequential([L.Dense(3, "relu")])
            self.decoder = keras.Sequential([L.Dense(6, "sigmoid")])

        def call(self, x):
            return self.decoder(self.encoder(x)) * 2

    model = Detector()
    with pytest.raises(FlowError, match="no weights yet"):
        import_model(model, DATA)
    expected = error_of(model, ROWS)
    assert_scores(import_model(model, DATA), ROWS, expected)
    model.save(path := tmp_path / "model.keras")
    with pytest.raises(FlowError, match=r"subclassed model \(Detector\).*--decoder"):
        import_model(path, DATA)
    model.encoder.save(tmp_path / "encoder.keras")
    model.decoder.save(tmp_path / "decoder.h5")
    halves = import_model(tmp_path / "encoder.keras", DATA, decoder=tmp_path / "decoder.h5")
    assert_scores(halves, ROWS, error_of(lambda x: model(x) / 2, ROWS))


def test_a_layer_shared_between_nested_models_is_read_only_live(tmp_path):
    layer = L.Dense(6, "tanh")
    model = trained(functional((6,), lambda x: functional((6,), layer)(layer(x))))
    assert_scores(import_model(model, DATA), ROWS, error_of(model, ROWS))
    model.save(path := tmp_path / "model.keras")
    with pytest.raises(FlowError, match="shared between nested models"):
        import_model(path, DATA)


def test_values_near_1500_are_normalized_ahead_of_the_network(tmp_path):
    rows = (1500 + ROWS / 2).astype(np.float32)
    scale, restore = L.Normalization(), L.Normalization(invert=True)
    scale.adapt(rows)
    restore.adapt(rows)
    (model := chain((6,), scale, dense(), restore)).save(path := tmp_path / "model.keras")
    imported = load(path, rows)
    np.testing.assert_allclose(imported.mean, 1500, atol=1)
    np.testing.assert_allclose(scores(imported, rows), error_of(model, rows), rtol=2e-3)


def test_a_second_input_is_a_condition(tmp_path):
    x, condition = keras.Input((4,), name="x"), keras.Input((2,), name="condition")
    joined = L.Concatenate()([x, condition])
    model = trained(keras.Model([x, condition], L.Dense(4)(L.Dense(3, "tanh")(joined))))
    model.save(path := tmp_path / "model.keras")
    expected = error_of(lambda rows: model([rows, ROWS[:, 4:]]), ROWS[:, :4])
    assert_scores(import_model(path, DATA), ROWS, expected)


def test_the_user_is_told_which_columns_named_inputs_take():
    def model(features):
        sizes = {features: 3, "speed": 1, "load": 2}
        inputs = {name: keras.Input((size,), name=name) for name, size in sizes.items()}
        return trained(keras.Model(inputs, L.Dense(3)(L.Concatenate()(list(inputs.values())))))

    assert "'load' takes c4, c5; 'speed' takes c6." in import_model(model("bands"), DATA).notes[-1]
    with pytest.raises(FlowError, match="first of its inputs: load, speed, x"):
        import_model(model("x"), DATA)


def test_a_model_of_any_length_takes_the_window_that_is_given():
    model = trained(chain((None, 6), L.Conv1D(3, 3, padding="causal"), L.Dense(6)))
    windows = ROWS.reshape(-1, 5, 6)
    assert_scores(import_model(model, DATA, window=5), windows, error_of(model, windows))


@pytest.mark.parametrize("form", ["unzipped", "exported"])
def test_models_saved_as_folders_build(form, tmp_path, cli):
    if form == "unzipped":
        dense().save(tmp_path / "model", zipped=False)
    else:
        dense().export(tmp_path / "model", verbose=False)
    np.save(rows := tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(400, 6)))
    status, printed = cli("build", tmp_path / "model", "--data", rows, "--out", tmp_path / "ip")
    assert status == 0, printed
    assert "36 multiplications" in printed


def test_an_exported_normalization_is_frozen(tmp_path):
    normalization = L.Normalization(mean=np.arange(6.0), variance=np.arange(1.0, 7.0))
    model = chain((6,), normalization, L.Dense(3, "relu"), L.Dense(6))
    model.export(path := tmp_path / "model", verbose=False)
    assert read_structure(path).input_shapes == [(6,)]
    assert_scores(import_model(path, DATA), ROWS, error_of(model, ROWS))


def test_a_convolution_across_the_sensors_is_refused():
    with pytest.raises(FlowError, match=r"4 channels.*across the features"):
        import_model(chain((6, 4), L.Conv1D(4, 3, padding="same")), DATA)


def test_a_custom_layer_of_another_name_samples_only_if_the_user_says_so(tmp_path):
    class Draw(Sampling):
        pass

    model, plain, _ = variational(["mu", "logvar"], Draw)
    model.save(path := tmp_path / "vae.h5")
    with pytest.raises(FlowError, match=r"Draw at draw.*--z-mean"):
        import_model(path, DATA)
    assert_scores(import_model(path, DATA, z_mean="mu"), ROWS, error_of(plain, ROWS))


def test_half_precision_is_pointed_out(tmp_path):
    chain((6,), L.Dense(6, dtype="mixed_float16")).save(path := tmp_path / "model.keras")
    assert any("mixed_float16" in note for note in import_model(path, DATA).notes)


@pytest.mark.parametrize("kind", ["dense", "convolutional"])
def test_exports_of_tf2onnx(kind, tmp_path):
    layers = [L.Conv1D(3, 4, 2, "same", activation="elu"), L.UpSampling1D(2), L.Conv1D(6, 1)]
    model = dense() if kind == "dense" else trained(chain((4, 6), *layers))
    tf, path = need("tensorflow"), tmp_path / "model.onnx"
    signature = [tf.TensorSpec(model.inputs[0].shape)]
    need("tf2onnx").convert.from_function(tf.function(model), signature, output_path=str(path))
    rows = ROWS.reshape(-1, *model.inputs[0].shape[1:])
    assert_scores(import_model(path, DATA), rows, error_of(model, rows))


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_every_unsupported_piece_is_named_at_once_with_no_data(suffix, tmp_path):
    x = keras.Input((4, 6), batch_size=1)
    y = L.LSTM(3, stateful=True, return_sequences=True, name="a")(x)
    y = L.Lambda(lambda value: value * 2, name="c")(L.LayerNormalization(name="b")(y))
    y = L.Dense(6, "softmax", name="e")(L.Dropout(0.1, name="d")(y, training=True))
    keras.Model(x, y).save(path := tmp_path / f"model{suffix}")
    assert {(piece, where) for piece, where, _ in read_structure(path).unsupported} == {
        ("LSTM with stateful", "a"),
        ("LayerNormalization", "b"),
        ("Lambda", "c"),
        ("Dropout with training=True", "d"),
        ("the activation softmax", "e"),
    }
    with pytest.raises(FlowError, match=r"Lambda at c.*Python bytecode, which is never run"):
        import_model(path, DATA)


def rewritten(folder, member, change):
    """A `.keras` file with one member changed."""
    dense().save(folder / "original.keras")
    with (
        zipfile.ZipFile(folder / "original.keras") as original,
        zipfile.ZipFile(folder / "model.keras", "w", zipfile.ZIP_DEFLATED) as copy,
    ):
        for name in original.namelist():
            content = original.read(name)
            copy.writestr(name, change(content) if name == member else content)
    return folder / "model.keras"


@pytest.mark.parametrize("place", ["module", "activation", "units", "kernel_initializer"])
def test_a_configuration_cannot_choose_code_to_run(place, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)

    def plant(content):
        config = json.loads(content)
        layer = config["config"]["layers"][1]
        if place == "module":
            layer["module"] = "planted"
        else:
            layer["config"][place] = {"module": "planted", "class_name": "function", "config": "f"}
        return json.dumps(config)

    unsupported = read_structure(rewritten(tmp_path, "config.json", plant)).unsupported
    assert len(unsupported) == (place != "kernel_initializer")  # Initializers are left out.
    assert "planted" not in sys.modules


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_hdf5_that_reads_other_files_is_refused(kind, tmp_path):
    dense().save(path := tmp_path / "model.h5")
    other = str(tmp_path / "other.h5")
    with h5py.File(path, "r+") as file:
        if kind == "link":
            file["model_weights/extra"] = h5py.ExternalLink(other, "/")
        elif kind == "storage":
            file.create_dataset("extra", (1,), "f4", external=[(other, 0, 4)])
        else:
            layout = h5py.VirtualLayout((1,), "f4")
            layout[:] = h5py.VirtualSource(other, "values", (1,))
            file.create_virtual_dataset("extra", layout)
    archive = rewritten(tmp_path, "model.weights.h5", lambda _: path.read_bytes())
    for model in (path, archive):
        with pytest.raises(FlowError, match="link to data elsewhere"):
            import_model(model, DATA)


def test_files_that_unpack_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("hls4ml_flow.importers.keras.file._MAX_BYTES", 2**20)
    dense().save(path := tmp_path / "model.h5")
    with h5py.File(path, "r+") as file:
        file.create_dataset("sparse", (2**40,), "f4", chunks=(1,))
    for model in (path, rewritten(tmp_path, "config.json", lambda text: text + b" " * 2**20)):
        with pytest.raises(FlowError, match="more than 1 MiB"):
            import_model(model, DATA)


def test_files_that_are_no_whole_models(tmp_path):
    dense().save_weights(tmp_path / "only.weights.h5")
    dense().save(cut := tmp_path / "cut.keras")
    cut.write_bytes(cut.read_bytes()[:2000])
    (tmp_path / "pickled.keras").write_bytes(pickle.dumps([]))
    (tmp_path / "folder").mkdir()
    rewritten(tmp_path, "config.json", lambda text: text.replace(b'"units": 3', b'"units": 4'))
    for name, message in {
        "only.weights.h5": "Save the whole model",
        "cut.keras": "cut short",
        "pickled.keras": "a pickle can run code",
        "folder": "not a SavedModel",
        "model.keras": "damaged",
    }.items():
        with pytest.raises(FlowError, match=message):
            import_model(tmp_path / name, DATA)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    dense().save(path := tmp_path / "model.keras")
    monkeypatch.setitem(sys.modules, "keras", None)
    with pytest.raises(FlowError, match=r"pip install 'hls4ml-flow\[keras\]'"):
        import_model(path, DATA)


def test_reading_prints_nothing(tmp_path):
    dense().save(path := tmp_path / "model.h5")
    code = f"from hls4ml_flow.importers.model import *; read_structure({str(path)!r})"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, env={}, check=True)
    assert result.stdout + result.stderr == b""


def test_the_mlperf_reference_model(shared):
    frames = np.fromfile(shared / "models/mlperf_ad01_input.bin", np.float32).reshape(200, 128)
    rows = np.hstack([frames[at : 196 + at] for at in range(5)]).astype(np.float64)
    imported = load(shared / "models/mlperf_ad01.h5", rows)
    assert scores(imported, rows).mean() == pytest.approx(9.49, abs=0.005)


@pytest.mark.parametrize(
    ("files", "features"),
    [(["turbofan_lstm_ae"], 11), (["ts_vae_encoder", "ts_vae_decoder"], 38)],
)
def test_published_recurrent_models(files, features, shared):
    paths = [shared / "models" / f"{name}.keras" for name in files]
    rows = np.random.default_rng(0).uniform(size=(60, features))
    decoder = paths[1] if paths[1:] else None
    imported = load(paths[0], rows, decoder=decoder)
    windows = result = rows.reshape(2, 30, features)
    for path in paths:
        model = keras.saving.load_model(path, {"Custom>Sampling": Sampling}, compile=False)
        result = keras.tree.flatten(model(result))[0]
    assert_scores(imported, windows, error_of(lambda _: result, windows))
