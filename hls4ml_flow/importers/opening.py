"""From what the user gives as a model to a `Source`, by the reader that suits it."""

import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from hls4ml_flow.data.messages import first_line
from hls4ml_flow.errors import FlowError, unloadable
from hls4ml_flow.importers.halves import join
from hls4ml_flow.importers.keras.reader import read_keras, read_keras_model
from hls4ml_flow.importers.keras.saved_model import read_saved_model
from hls4ml_flow.importers.layout import check_window
from hls4ml_flow.importers.onnx.reader import read_onnx_file
from hls4ml_flow.importers.pytorch.state_dict import read_state_dict
from hls4ml_flow.importers.source import TIME_AXES, Options, Source
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.tensor import Tensor

if TYPE_CHECKING:
    import keras
    import torch

Model: TypeAlias = "str | PathLike[str] | keras.Model | torch.nn.Module"

NOMINAL_WINDOW = 32
"""Stands in for a free length until the user gives one."""

_READERS: dict[str, Callable[[Path, Options], Source]] = {
    ".onnx": read_onnx_file,
    **dict.fromkeys((".keras", ".h5", ".hdf5"), read_keras),
    ".pb": read_saved_model,
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".safetensors"), read_state_dict),
}
_KERAS_MODELS = ("keras.src.models.", "tf_keras.src.engine.training")
_PICKLES = {".pkl", ".pickle", ".joblib"}
_PICKLE_START = b"\x80"


@contextmanager
def naming_damage(model: Model) -> Iterator[None]:
    """A damaged model can fail anywhere: in its parser, in NumPy or in its runtime."""
    try:
        with np.errstate(all="ignore"):
            yield
    except FlowError:
        raise
    except Exception as error:
        what = model if isinstance(model, str | PathLike) else "The model"
        if _arose_in_import(error):
            raise unloadable("The model's framework", first_line(error)) from error
        if isinstance(error, MemoryError):
            raise FlowError(
                f"{what} cannot be read in the memory that there is. Allow more, as with "
                "`ulimit -v`. If the model is small, it may be damaged: save or export it again."
            ) from error
        raise FlowError(
            f"{what} cannot be read as a model, and may be empty, cut short or damaged "
            f"({first_line(error)}). Save or export it again."
        ) from error


def _arose_in_import(error: Exception) -> bool:
    """Frameworks import their parts late, and turn a failure there into errors of any type."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code.co_name == "<module>" for frame, _ in frames) or (
        # A module that is not found may be one that a damaged file names.
        isinstance(error, ImportError) and not isinstance(error, ModuleNotFoundError)
    )


def open_model(model: Model, decoder: "Model | None", options: Options) -> Source:
    """With a `decoder`, the model is its encoder."""
    check_window(options.window)
    if options.time_axis not in (None, *TIME_AXES):
        raise FlowError(f"--time-axis is {options.time_axis!r}. Give {' or '.join(TIME_AXES)}.")
    if any(size < 1 for size in options.input_shape or ()):
        raise FlowError(
            f"--input-shape is {options.input_shape}. Give positive sizes, without the batch axis."
        )
    if decoder is None:
        return _open(model, options)
    first = last = options.arch
    if options.arch and ":" in options.arch:  # file.py:Encoder,Decoder
        file, _, classes = options.arch.rpartition(":")
        names = classes.split(",")
        first, last = f"{file}:{names[0]}", f"{file}:{names[-1]}"
    encoder = _open(model, replace(options, arch=first, is_half=True))
    latents = _latent_shapes(encoder, options)
    with naming_damage(decoder):
        second = _open(decoder, replace(options, arch=last, is_half=True, latents=latents))
    return join(encoder, second, options)


def _latent_shapes(encoder: Source, options: Options) -> list[list[tuple[int, ...]]]:
    """What the decoder may be given, for a format that does not record it."""
    shapes = [[size or options.window or NOMINAL_WINDOW for size in s] for _, s in encoder.inputs]
    builder = GraphBuilder(max(map(math.prod, shapes), default=1))
    inputs = [builder.input[: math.prod(shape)].reshape(*shape) for shape in shapes]
    outputs = [x.shape for _, x in encoder.trace(builder, inputs) if isinstance(x, Tensor)]
    return [*([shape, *(x.shape for x in inputs[1:])] for shape in outputs), outputs]


def _open(model: Model, options: Options) -> Source:
    if isinstance(model, str | PathLike):
        return _open_path(Path(model), options)
    # Going by the modules' names spares importing a framework that the model is not from.
    modules = [base.__module__ for base in type(model).__mro__]
    if any(module.startswith(_KERAS_MODELS) for module in modules):
        return read_keras_model(model, options)
    if "torch.nn.modules.module" in modules:
        from hls4ml_flow.importers.pytorch.module import read_module

        return read_module(model, options)
    raise FlowError(
        f"A {type(model).__name__} is not a model that can be imported. "
        "Give the path of a model file, a keras.Model or a torch.nn.Module."
    )


def _open_path(path: Path, options: Options) -> Source:
    if not path.exists():
        raise FlowError(f"There is no model file {path}. Check its name.")
    if path.is_dir():
        return read_saved_model(path, options)
    suffix = path.suffix.lower()
    if suffix in _PICKLES or (suffix in {".onnx", ".keras", ".h5", ""} and _starts_as_pickle(path)):
        raise FlowError(
            f"{path} is not opened, because a pickle can run code. Save the model in its "
            "framework's own format, or export it to ONNX."
        )
    if suffix not in _READERS:
        raise FlowError(
            f"{path} is not a kind of model that can be read. Give one of {', '.join(_READERS)}."
        )
    return _READERS[suffix](path, options)


def _starts_as_pickle(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1) == _PICKLE_START
