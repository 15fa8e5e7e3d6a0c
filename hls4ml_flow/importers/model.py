"""A user's trained autoencoder, as a network that scores rows."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.messages import first_line
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.autoencoder import Autoencoder
from hls4ml_flow.importers.check import check_import
from hls4ml_flow.importers.onnx_file import load_onnx
from hls4ml_flow.importers.onnx_graph import read_onnx
from hls4ml_flow.importers.scaler import Scaler, read_scaler
from hls4ml_flow.importers.score import add_score
from hls4ml_flow.network.graph import Dense, Network
from hls4ml_flow.records import Floats

if TYPE_CHECKING:
    import torch

Model: TypeAlias = "str | PathLike[str] | torch.nn.Module"

MAX_SAMPLED_ROWS = 2**16
_MAX_SAMPLED_VALUES = 2**22
_PICKLES = {".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib"}
_PICKLE_START = b"\x80"


@dataclass(frozen=True)
class Imported:
    network: Network
    """Takes `(x - mean) / scale`."""
    mean: Floats
    scale: Floats
    notes: list[str]
    """What was assumed, to be shown to the user."""


def import_model(model: Model, dataset: Dataset, *, scaler: Scaler | None = None) -> Imported:
    """Convert an ONNX file or a PyTorch module, and check it against the original on `dataset`.

    The network's score is the mean squared error between the model's input and its reconstruction.
    """
    what = str(model) if isinstance(model, str | PathLike) else "The model"
    with np.errstate(all="ignore"):
        try:
            autoencoder = _read(model, dataset.feature_names)
            _check_finite(autoencoder, what)
            mean, scale = read_scaler(scaler, dataset.feature_names)
            rows, healthy = ((sample - mean) / scale for sample in _samples(autoencoder, dataset))
            scorer = add_score(autoencoder, healthy)
            check_import(autoencoder, scorer, rows, healthy)
        except FlowError:
            raise
        except Exception as error:  # A damaged graph can fail in protobuf, NumPy or ONNX Runtime.
            raise FlowError(
                f"{what} cannot be read as an ONNX model, and may be empty, cut short or damaged "
                f"({first_line(error)}). Export it again."
            ) from error
    inner = scorer.model_input
    notes = [*autoencoder.notes, *scorer.notes]
    return Imported(scorer.network, mean + scale * inner.offset, scale * inner.gain, notes)


def _read(model: Model, features: tuple[str, ...]) -> Autoencoder:
    if isinstance(model, str | PathLike):
        return _read_file(Path(model), features)
    if not any(base.__module__ == "torch.nn.modules.module" for base in type(model).__mro__):
        raise FlowError(
            f"A {type(model).__name__} is not a model that can be imported. "
            "Give the path of an .onnx file, or a torch.nn.Module."
        )
    from hls4ml_flow.importers.pytorch import read_module

    return read_module(model, features)


def _read_file(path: Path, features: tuple[str, ...]) -> Autoencoder:
    if not path.is_file():
        raise FlowError(f"There is no model file {path}. Check its name.")
    with path.open("rb") as file:
        start = file.read(4)
    if path.suffix.lower() in _PICKLES or start.startswith(_PICKLE_START):
        raise FlowError(
            f"{path} is not opened, because a pickle can run code. Export the model with "
            "torch.onnx.export, or pass the torch.nn.Module to the Python API."
        )
    if path.suffix.lower() in {".h5", ".hdf5", ".keras", ".tflite", ".pb"}:
        raise FlowError(f"{path} is a TensorFlow or Keras file. Convert it to ONNX with tf2onnx.")
    return read_onnx(load_onnx(path), features, str(path))


def _check_finite(model: Autoencoder, what: str) -> None:
    layers = [node for node in model.graph.nodes if isinstance(node, Dense)]
    arrays = [(node.name, array) for node in layers for array in (node.weights, node.bias)]
    arrays += [(model.output.tensor, array) for array in (model.output.gain, model.output.offset)]
    for name, array in arrays:
        if not np.isfinite(array).all():
            raise FlowError(
                f"{what} has NaN or infinite weights at layer {name}. Check that training "
                "converged, and that no feature is divided by a deviation of zero."
            )


def _samples(model: Autoencoder, dataset: Dataset) -> tuple[Floats, Floats]:
    """Complete rows, and healthy rows without their glitches, from all along the data."""
    complete = np.isfinite(dataset.features).all(axis=1)
    if not complete.any():
        empty = np.isfinite(dataset.features).sum(axis=0).argmin()
        raise FlowError(
            f"No row of the data has a number for every feature; {dataset.feature_names[empty]!r} "
            "has the fewest. Give data with complete rows."
        )
    healthy = complete & ~dataset.faulty
    most = min(MAX_SAMPLED_ROWS, max(256, _MAX_SAMPLED_VALUES // max(model.graph.sizes().values())))
    random = np.random.default_rng(0)
    rows, typical = (
        dataset.features[np.sort(random.permutation(np.flatnonzero(chosen))[:most])]
        for chosen in (complete, healthy if healthy.any() else complete)
    )
    low, high = np.quantile(typical, [0.05, 0.95], axis=0, method="nearest")
    reach = 10 * np.where(high > low, high - low, 1 + np.abs(high))
    is_typical = ((typical >= low - reach) & (typical <= high + reach)).all(axis=1)
    return rows, typical[is_typical] if is_typical.any() else typical
