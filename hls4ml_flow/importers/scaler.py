"""The user's own preprocessing, `(x - mean) / scale`."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from hls4ml_flow.data.sources import check_unpacked_size
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.layout import check_feature_count
from hls4ml_flow.records import Floats

Scaler: TypeAlias = str | PathLike[str] | Mapping[str, ArrayLike]

_KEYS = ("mean", "scale")
_REMEDY = (
    "Give a .npz or .json file with the keys mean and scale, for example from "
    "numpy.savez('scaler.npz', mean=scaler.mean_, scale=scaler.scale_)."
)


def read_scaler(scaler: Scaler | None, features: Sequence[str]) -> tuple[Floats, Floats]:
    """The mean and the scale of each feature. A single number stands for all of them."""
    if scaler is None:
        return np.zeros(len(features)), np.ones(len(features))
    if not isinstance(scaler, str | PathLike | Mapping):
        raise FlowError(f"A {type(scaler).__name__} cannot be used as a scaler. {_REMEDY}")
    what = "The scaler" if isinstance(scaler, Mapping) else f"The scaler {scaler}"
    content = scaler if isinstance(scaler, Mapping) else _load(Path(scaler))
    if missing := [key for key in _KEYS if key not in content]:
        raise FlowError(f"{what} has no {' and no '.join(missing)}. {_REMEDY}")
    try:
        arrays = [np.asarray(content[key], np.float64).ravel() for key in _KEYS]
    except (ValueError, TypeError, OverflowError) as error:
        raise FlowError(f"{what} does not hold lists of numbers. {_REMEDY}") from error
    for array in arrays:
        if array.size != 1:
            check_feature_count(what, array.size, features)
    mean, scale = (np.resize(array, len(features)) for array in arrays)
    usable = np.isfinite(mean) & np.isfinite(scale) & (scale > 0)
    if not usable.all():
        at = int(usable.argmin())
        raise FlowError(
            f"{what} gives {features[at]!r} a mean of {mean[at]:g} and a scale of {scale[at]:g}. "
            "Both must be finite and the scale positive: use 1 for a constant feature."
        )
    return mean, scale


def _load(path: Path) -> Mapping[str, ArrayLike]:
    if not path.is_file():
        raise FlowError(f"The scaler {path} is not a file. Check the name given to --scaler.")
    suffix = path.suffix.lower()
    if suffix not in {".npz", ".json"}:
        raise FlowError(f"{path} is not opened, because a pickled scaler can run code. {_REMEDY}")
    try:
        if suffix == ".json":
            return dict(json.loads(path.read_bytes()))
        check_unpacked_size(path)
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return {key: archive[key] for key in _KEYS if key in archive}
    except FlowError:
        raise
    except Exception as error:  # NumPy and zipfile have a dozen errors for a damaged file.
        raise FlowError(f"The scaler {path} is empty, cut short or damaged. {_REMEDY}") from error
