"""The folder that `train` writes: the model, and the rows it was given."""

from pathlib import Path
from typing import ClassVar

from hls4ml_flow import folders
from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.store import load_dataset, save_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.records import Document, Floats, Record
from hls4ml_flow.training.options import Options
from hls4ml_flow.training.probe import Probe

MODEL_FILE = "model.json"
DATA_FILE = "data.npz"
_KIND = "model"


class RowCounts(Record):
    fitted: int
    held_out: int
    faulty: int
    """Left out, as are the incomplete ones and the outliers."""
    incomplete: int
    outliers: int = 0


class Input(Record):
    """A file or folder that was read."""

    role: str
    name: str
    sha256: str


class TrainedModel(Document):
    FORMAT: ClassVar[int] = 2

    monitor: Monitor
    roles: Roles
    options: Options
    rows: RowCounts
    probe: Probe | None
    """How much of the condition is left in the latent. None with a single regime."""
    notes: tuple[str, ...]
    """What the user should know about the data."""
    parameters: dict[str, Floats]
    """The PyTorch module's state, for what is done in floating point only."""
    inputs: tuple[Input, ...] = ()


def save_model_folder(model: TrainedModel, dataset: Dataset, path: Path) -> None:
    with folders.replacing(path, _KIND) as staging:
        model.save(staging / MODEL_FILE)
        save_dataset(dataset, staging / DATA_FILE)


def is_model_folder(model: object) -> bool:
    """Whether this is a folder, other than one that TensorFlow or Keras saved."""
    if not isinstance(model, str | Path) or not (folder := expanded(model)).is_dir():
        return False
    return not any((folder / name).exists() for name in ("saved_model.pb", "config.json"))


def load_model_folder(path: str | Path) -> tuple[TrainedModel, Dataset]:
    folder = expanded(path)
    folders.settle(folder, _KIND)
    if not (folder / MODEL_FILE).is_file():
        raise FlowError(f"{folder} holds no {MODEL_FILE}. Give a folder that `train` wrote.")
    return TrainedModel.load(folder / MODEL_FILE), load_dataset(folder / DATA_FILE)
