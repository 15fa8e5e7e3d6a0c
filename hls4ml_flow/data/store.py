"""A dataset as one .npz file, whose bytes depend on nothing but the dataset."""

import hashlib
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.folders import replacing_file

FORMAT = 1


def save_dataset(dataset: Dataset, path: Path) -> None:
    with replacing_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in _arrays(dataset).items():
            # A bare ZipInfo carries a fixed date.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load_dataset(path: Path) -> Dataset:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if (version := archive["format"].item()) != FORMAT:
                raise FlowError(
                    f"{path} has format {version}, and this release reads format {FORMAT}. "
                    "Upgrade hls4ml-flow."
                )
            conditions = enumerate(archive["condition_names"].tolist())
            return Dataset(
                tuple(archive["feature_names"].tolist()),
                archive["features"],
                {name: archive[f"condition_{position}"] for position, name in conditions},
                archive["units"] if archive["has_units"].item() else None,
                archive["faulty"],
            )
    except FlowError:
        raise
    except Exception as error:  # NumPy and zipfile have a dozen errors for a damaged file.
        raise FlowError(
            f"{path} is missing or damaged. Restore it, or make the folder again."
        ) from error


def fingerprint(dataset: Dataset) -> str:
    """The SHA-256 of the names and values, which is the same whatever file they were read from."""
    digest = hashlib.sha256()
    for name, array in _arrays(dataset).items():
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _arrays(dataset: Dataset) -> dict[str, NDArray[Any]]:
    arrays = {
        "format": np.array([FORMAT], "<i8"),
        "feature_names": np.array(dataset.feature_names, np.str_),
        "features": dataset.features,
        "condition_names": np.array(list(dataset.conditions), np.str_),
        **{f"condition_{at}": values for at, values in enumerate(dataset.conditions.values())},
        "has_units": np.array([dataset.units is not None]),
        "units": np.array([], np.str_) if dataset.units is None else dataset.units,
        "faulty": dataset.faulty,
    }
    return {name: np.ascontiguousarray(_canonical(array)) for name, array in arrays.items()}


def _canonical(array: NDArray[Any]) -> NDArray[Any]:
    """One bit pattern for each value: one NaN, one zero, and strings no wider than needed."""
    if array.dtype.kind == "f":
        return np.where(np.isnan(array), np.nan, array + 0.0).astype("<f8", copy=False)
    if array.dtype.kind == "U":
        return array.astype(f"<U{np.strings.str_len(array).max(initial=1)}")
    return array
