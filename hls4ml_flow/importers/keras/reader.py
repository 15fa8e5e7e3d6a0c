"""The readers of Keras models: files, and live objects."""

import copy
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hls4ml_flow.data.messages import first_line
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.frameworks import quiet
from hls4ml_flow.importers.keras.call import OLD_HARD_SIGMOID
from hls4ml_flow.importers.keras.file import Json, SavedKeras, open_keras
from hls4ml_flow.importers.keras.legacy import MODELS, references
from hls4ml_flow.importers.keras.runtime import floats, need
from hls4ml_flow.importers.keras.sampling import TAKE_MEAN
from hls4ml_flow.importers.keras.screening import Screened, screen
from hls4ml_flow.importers.keras.trace import trace
from hls4ml_flow.importers.source import (
    Blocked,
    Options,
    Outputs,
    Shape,
    Source,
    check_limits,
    refusal,
)
from hls4ml_flow.isolation import read_apart
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.tensor import Tensor
from hls4ml_flow.records import Floats

_GIVE_HALVES = "Give its encoder as the model and its decoder as the decoder"


def read_keras(path: Path, options: Options) -> Source:
    """A `.keras` or `.h5` file, or the folder of an unzipped `.keras` file."""
    return read_saved(read_apart(open_keras, path), options, str(path))


def read_saved(saved: SavedKeras, options: Options, what: str) -> Source:
    screened = screen(saved.config, options, what, is_keras_2=saved.is_keras_2)
    return _source(screened, what, lambda: _load(_build(screened), saved))


def read_keras_model(original: Any, options: Options) -> Source:
    """A live model of Keras 3, or of Keras 2 from the package tf_keras."""
    what = f"The model {original.name}"
    if not original.built and not any(layer.built for layer in original.layers):
        raise FlowError(f"{what} has no weights yet. Train it, or call it on some rows first.")
    if any(base.__module__.startswith("tf_keras.") for base in type(original).__mro__):
        if not original.inputs:
            raise FlowError(f"{what} is subclassed. {_GIVE_HALVES}.")
        with tempfile.TemporaryDirectory() as folder, quiet():
            original.save(path := Path(folder, "model.h5"), include_optimizer=False)
            return read_saved(open_keras(path), options, what)
    with quiet():
        model = original if type(original).__name__ in MODELS else _recorded(original, what)
        screened = screen(need("keras").saving.serialize_keras_object(model), options, what)

    def changed() -> Any:
        rebuilt = _build(screened)
        _assign(rebuilt, rebuilt.weights, [floats(variable) for variable in model.weights])
        return rebuilt

    return _source(screened, what, changed if screened.is_changed else lambda: model)


def _recorded(model: Any, what: str) -> Any:
    """A subclassed model as a functional one, from the layers that its `call` uses."""
    keras = need("keras")
    if getattr(model, "inputs", None):
        return keras.Model(model.inputs, model.outputs)
    try:
        x = keras.Input(model.get_build_config()["input_shape"][1:])
        return keras.Model(x, model.call(x))
    except Exception as error:  # The user's own code.
        raise FlowError(
            f"{what} is subclassed, and its call method cannot be followed ({first_line(error)}). "
            f"{_GIVE_HALVES}, or use only layers and keras.ops on one input in that method."
        ) from error


def _source(screened: Screened, what: str, load: Callable[[], Any]) -> Source:
    inputs = _inputs(screened, what)
    if screened.unsupported:
        outputs: Outputs = [("output", Blocked(frozenset(screened.unsupported)))]
        return Source(what, inputs, lambda builder, tensors: outputs)
    with quiet():
        model = load()
    check_limits(what, parameters=model.count_params())
    tree, run = need("keras").tree, _runnable(model)

    def add_layers(builder: GraphBuilder, tensors: Sequence[Tensor]) -> Outputs:
        builder.notes += screened.notes
        with quiet():
            return trace(model, builder, tensors)

    def forward(batches: Sequence[Floats], output: int) -> Floats:
        arrays = [batch.astype(np.float32) for batch in batches]
        with quiet():
            given = arrays[0] if len(arrays) == 1 else tree.pack_sequence_as(model.input, arrays)
            return floats(tree.flatten(run(given, training=False))[output])

    return Source(
        what, inputs, add_layers, {"QKeras" if screened.qkeras_names else "Keras": forward}
    )


def _runnable(model: Any) -> Any:
    """On a CPU, TensorFlow runs a dilated transposed convolution only through its compiler."""
    layers = [layer for layer in model._flatten_layers() if "DTranspose" in type(layer).__name__]
    is_dilated = any(max(layer.dilation_rate) > 1 for layer in layers)
    if is_dilated and need("keras").backend.backend() == "tensorflow":
        return need("tensorflow").function(model, jit_compile=True, autograph=False)
    return model


def _inputs(screened: Screened, what: str) -> list[tuple[str, Shape]]:
    """In the order in which Keras flattens them."""
    config = screened.config["config"]
    layers = {layer["config"].get("name"): layer["config"] for layer in config["layers"]}
    listed = config.get("input_layers")
    listed = [listed[key] for key in sorted(listed)] if isinstance(listed, dict) else listed
    names = [reference[0] for reference in references(listed)] or list(layers)[:1]
    if all(layers[name].get("batch_shape") for name in names):
        return [(name, tuple(layers[name]["batch_shape"][1:])) for name in names]
    if screened.unsupported:
        raise refusal(screened.unsupported, what)
    raise FlowError(f"{what} does not say the shape of its input. Begin it with keras.Input.")


def _build(screened: Screened) -> Any:
    """With untrained weights."""
    keras = need("keras")

    class TakeMean(keras.layers.Layer):  # type: ignore[name-defined]
        def __init__(self, spread: str, **settings: Any) -> None:
            super().__init__(**settings)
            self.spread = spread

        def call(self, mean: Any, spread: Any) -> Any:
            return mean

    def old_hard_sigmoid(x: Any) -> Any:
        return keras.ops.clip(0.2 * x + 0.5, 0.0, 1.0)

    old_hard_sigmoid.__name__ = OLD_HARD_SIGMOID
    known = {name: getattr(need("qkeras"), name) for name in screened.qkeras_names}
    known |= {TAKE_MEAN: TakeMean, OLD_HARD_SIGMOID: old_hard_sigmoid}
    with keras.saving.custom_object_scope(known):
        model = keras.saving.deserialize_keras_object(copy.deepcopy(screened.config))
    _restore_order(model, screened.config)
    return model


def _restore_order(layer: Any, entry: Json) -> None:
    """Weights are stored in the order of the layers, which Keras derives from their connections.

    A stand-in or a loss that was left out can change that order, and swap layers of one shape.
    """
    config = entry["config"]
    if entry["class_name"] == "TimeDistributed":
        _restore_order(layer.layer, config["layer"])
    if entry["class_name"] not in MODELS:
        return
    entries = {inner["config"].get("name"): inner for inner in config["layers"]}
    for inner in layer.layers:
        _restore_order(inner, entries[inner.name])
    if entry["class_name"] == "Functional":
        places = {name: at for at, name in enumerate(entries)}
        for listing in (layer._operations, layer._layers):
            listing[:] = sorted(listing, key=lambda part: places.get(part.name, len(places)))


def _load(model: Any, saved: SavedKeras) -> Any:
    if saved.weights_file is None:
        for layer in model.layers:
            variables = layer.trainable_weights + layer.non_trainable_weights
            _assign(layer, variables, saved.layer_weights.get(layer.name, []))
        return model
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.weights.h5")).write_bytes(saved.weights_file)
        model.load_weights(path)
    return model


def _assign(layer: Any, variables: Sequence[Any], arrays: Sequence[Any]) -> None:
    if [tuple(variable.shape) for variable in variables] != [array.shape for array in arrays]:
        raise ValueError(f"the weights of {layer.name} do not fit it")
    for variable, array in zip(variables, arrays, strict=True):
        variable.assign(array)
    for inner in layer._flatten_layers():
        if type(inner).__name__ == "Normalization":
            inner.finalize_state()  # It computes with copies of its weights.
