"""A user's trained autoencoder, as a network that scores rows."""

import dataclasses
import importlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.messages import first_line
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.autoencoder import Autoencoder, UnsupportedModelError
from hls4ml_flow.importers.check import check_import
from hls4ml_flow.importers.fit import choose_reading, doubt, fit_note, layout_note, order_note
from hls4ml_flow.importers.halves import join
from hls4ml_flow.importers.layout import check_window, lay_out, lay_out_alone
from hls4ml_flow.importers.samples import sample_windows
from hls4ml_flow.importers.scaler import Scaler, read_scaler
from hls4ml_flow.importers.score import Affine, add_score, plain_score
from hls4ml_flow.importers.source import TIME_AXES, Options, Reader, Source, Unsupported
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.graph import Dense, Graph, Network, every_node
from hls4ml_flow.network.tensor import Tensor
from hls4ml_flow.records import Floats

if TYPE_CHECKING:
    import keras
    import torch

Model: TypeAlias = "str | PathLike[str] | keras.Model | torch.nn.Module"

FOLDER = "/"
READERS = {
    ".onnx": "onnx_graph:read_onnx_file",
    **dict.fromkeys((".keras", ".h5", ".hdf5"), "keras_model:read_keras"),
    **dict.fromkeys((FOLDER, ".pb"), "keras_saved_model:read_saved_model"),
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".safetensors"), "state_dict:read_state_dict"),
}
"""By suffix, a module of this package and its `Reader`, imported only when it is needed."""

_KERAS_MODELS = ("keras.src.models.", "tf_keras.src.engine.training")
_PICKLES = {".pkl", ".pickle", ".joblib"}
_PICKLE_START = b"\x80"
_NOMINAL_WINDOW = 32


@dataclass(frozen=True)
class Imported:
    network: Network
    """Takes `(x - mean) / scale` of `window` rows, oldest first, one after another."""
    mean: Floats
    scale: Floats
    notes: list[str]
    """What was assumed, to be shown to the user."""
    window: int = 1


@dataclass(frozen=True)
class Structure:
    network: Network | None
    """In the model's own units. There is none if a piece is unsupported."""
    input_shapes: list[tuple[int, ...]]
    """The model's own, without the batch axis."""
    window: int
    features: int
    unsupported: list[Unsupported]
    notes: list[str]


def import_model(
    model: Model,
    dataset: Dataset,
    *,
    scaler: Scaler | None = None,
    decoder: "Model | None" = None,
    arch: str | None = None,
    window: int | None = None,
    kl_weight: float = 0.0,
    z_mean: str | None = None,
    output: str | None = None,
    input_shape: Sequence[int] | None = None,
    time_axis: str | None = None,
) -> Imported:
    """Convert a model, and check it against the original on `dataset`. See docs/models.md.

    The network's score is the mean squared error between the model's input and its reconstruction,
    plus `kl_weight` times the KL divergence of its latent.
    """
    if not 0 <= kl_weight < math.inf:
        raise FlowError(f"--kl-weight is {kl_weight:g}. Give a finite value of 0 or more.")
    features = dataset.feature_names
    options = Options(arch, z_mean, output, time_axis, window, features, input_shape)
    with _reading(model):
        readings = _candidates(model, decoder, features, options)
        mean, scale = read_scaler(scaler, features)
        window = readings[0].layout.window
        widest = max(max(reading.graph.sizes().values()) for reading in readings)
        samples, scaling = sample_windows(dataset, window, widest), Affine(scale, mean).inverse()
        rows, healthy = map(scaling.apply, samples)
        autoencoder, fit, reading_notes = choose_reading(readings, healthy)
        scorer = add_score(autoencoder, fit, kl_weight)
        check_import(autoencoder, scorer, rows, healthy)
        notes = [*autoencoder.notes, *scorer.notes, *reading_notes, fit_note(fit)]
        notes += order_note(autoencoder, fit, samples[1], scaling, features, scorer.network.macs())
    inner = scorer.model_input
    if conditions := features[autoencoder.layout.reconstructed :]:
        notes.append(f"The model's further inputs, not reconstructed, are {', '.join(conditions)}.")
    return Imported(scorer.network, mean + scale * inner.offset, scale * inner.gain, notes, window)


def read_structure(
    model: Model,
    *,
    decoder: "Model | None" = None,
    arch: str | None = None,
    window: int | None = None,
    z_mean: str | None = None,
    output: str | None = None,
    input_shape: Sequence[int] | None = None,
    time_axis: str | None = None,
) -> Structure:
    """What can be told without data. Nothing is compared with the source framework."""
    options, notes = Options(arch, z_mean, output, time_axis, window, None, input_shape), []
    with _reading(model):
        source = _open_whole(model, decoder, options)
        if window is None and any(None in shape for _, shape in source.inputs):
            window = _NOMINAL_WINDOW
            notes.append(f"The model takes any length. This is for {window}: set it with --window.")
        layout, *others = lay_out_alone(source, window, time_axis)
        notes += layout_note(layout, doubt(others[0]) if others else "")
        autoencoder = Autoencoder(source, layout, options)
        sizes = [at.shape for at in layout.positions], layout.window, layout.features
        try:
            _check_finite(autoencoder.graph, source.what)
        except UnsupportedModelError as error:
            return Structure(None, *sizes, error.causes, notes)
        return Structure(plain_score(autoencoder).network, *sizes, [], notes + autoencoder.notes)


def _candidates(
    model: Model, decoder: "Model | None", features: Sequence[str], options: Options
) -> list[Autoencoder]:
    """The model with time first, time last or both, as far as only the data can tell."""
    source = _open_whole(model, decoder, options)
    layouts = lay_out(source, features, options.window, options.time_axis)
    readings = [Autoencoder(source, layout, options) for layout in layouts]
    _check_finite(readings[0].graph, source.what)
    if source.is_transposable and len(readings) == 1:
        with suppress(FlowError):  # Then only the first shape works.
            time_last = dataclasses.replace(options, time_axis="last")
            other = _open_whole(model, decoder, time_last)
            layout = lay_out(other, features, options.window, None)[-1]
            reading = Autoencoder(other, layout, options)
            _check_finite(reading.graph, other.what)
            readings += [reading] if layout.rows_last else []
    return readings


@contextmanager
def _reading(model: Model) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except FlowError:
        raise
    except Exception as error:  # A damaged model can fail in its parser, NumPy or its runtime.
        what = model if isinstance(model, str | PathLike) else "The model"
        raise FlowError(
            f"{what} cannot be read as a model, and may be empty, cut short or damaged "
            f"({first_line(error)}). Save or export it again."
        ) from error


def _open_whole(model: Model, decoder: "Model | None", options: Options) -> Source:
    check_window(options.window)
    if options.time_axis not in (None, *TIME_AXES):
        raise FlowError(f"--time-axis is {options.time_axis!r}. Give {' or '.join(TIME_AXES)}.")
    if decoder is None:
        return _open(model, options)
    file, _, classes = (options.arch or "").rpartition(":")
    first, *_, last = [
        f"{file}:{name}" if file else options.arch for name in classes.split(",") * 2
    ]
    encoder = _open(model, dataclasses.replace(options, arch=first, is_half=True))
    latents = _latent_shapes(encoder, options)
    with _reading(decoder):
        second = _open(
            decoder, dataclasses.replace(options, arch=last, is_half=True, latents=latents)
        )
    return join(encoder, second, options)


def _latent_shapes(encoder: Source, options: Options) -> list[list[tuple[int, ...]]]:
    """What the decoder may be given, for a format that does not record it."""
    shapes = [[size or options.window or _NOMINAL_WINDOW for size in s] for _, s in encoder.inputs]
    builder = GraphBuilder(max(map(math.prod, shapes), default=1))
    inputs = [builder.input[: math.prod(shape)].reshape(*shape) for shape in shapes]
    outputs = [x.shape for _, x in encoder.trace(builder, inputs) if isinstance(x, Tensor)]
    return [*([shape, *(x.shape for x in inputs[1:])] for shape in outputs), outputs]


def _open(model: Model, options: Options) -> Source:
    if isinstance(model, str | PathLike):
        return _reader(Path(model))(Path(model), options)
    if any(base.__module__.startswith(_KERAS_MODELS) for base in type(model).__mro__):
        from hls4ml_flow.importers.keras_model import read_keras_model

        return read_keras_model(model, options)
    if not any(base.__module__ == "torch.nn.modules.module" for base in type(model).__mro__):
        raise FlowError(
            f"A {type(model).__name__} is not a model that can be imported. "
            "Give the path of a model file, a keras.Model or a torch.nn.Module."
        )
    from hls4ml_flow.importers.pytorch import read_module

    return read_module(model, options)


def _reader(path: Path) -> Reader:
    if not path.exists():
        raise FlowError(f"There is no model file {path}. Check its name.")
    suffix = FOLDER if path.is_dir() else path.suffix.lower()
    if suffix in _PICKLES or (suffix in {".onnx", ".keras", ".h5", ""} and _starts_as_pickle(path)):
        raise FlowError(
            f"{path} is not opened, because a pickle can run code. Save the model in its "
            "framework's own format, or export it to ONNX."
        )
    if suffix not in READERS:
        kinds = ", ".join(kind for kind in READERS if kind != FOLDER)
        raise FlowError(f"{path} is not a kind of model that can be read. Give one of {kinds}.")
    module, _, function = READERS[suffix].partition(":")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)


def _starts_as_pickle(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1) == _PICKLE_START


def _check_finite(graph: Graph, what: str) -> None:
    for node, _ in every_node(graph.nodes):
        if isinstance(node, Dense) and not np.isfinite(np.vstack([node.weights, node.bias])).all():
            raise FlowError(
                f"{what} has NaN or infinite weights at layer {node.name}. Check that training "
                "converged, and that no feature is divided by a deviation of zero."
            )
