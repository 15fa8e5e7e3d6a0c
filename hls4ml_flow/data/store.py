"""A dataset as an .npz file, whose bytes depend on nothing but the dataset.

The samples behind its features, if there are any, lie beside it in a file that can be mapped.
"""

import hashlib
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.recordings import Excerpts, Recording
from hls4ml_flow.data.spool import Extent, Spool, mapped, pieces
from hls4ml_flow.errors import FlowError
from hls4ml_flow.folders import replacing_file
from hls4ml_flow.records import Record
from hls4ml_flow.spectrum.settings import Spectrum

FORMAT = 1
_SAMPLES = ".samples"


class _Index(Record):
    spectrum: Spectrum
    recordings: tuple[tuple[str, float, Extent], ...]
    """The name, scale and place of each."""


def save_dataset(dataset: Dataset, path: Path) -> None:
    arrays = _arrays(dataset)
    if dataset.excerpts:
        arrays |= _save_excerpts(dataset.excerpts, path.with_suffix(_SAMPLES))
    with replacing_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in arrays.items():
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
                _load_excerpts(archive, path.with_suffix(_SAMPLES)) if "start" in archive else None,
            )
    except FlowError:
        raise
    except Exception as error:  # NumPy and zipfile have a dozen errors for a damaged file.
        raise _damaged(path) from error


def _save_excerpts(excerpts: Excerpts, path: Path) -> dict[str, NDArray[Any]]:
    stored = []
    with replacing_file(path) as partial, partial.open("wb") as file:
        spool = Spool(file)
        for recording in excerpts.recordings:
            extent = spool.append(recording.samples[:0])
            for _, piece in pieces(recording.samples):
                extent = spool.append(piece, extent)
            stored.append((recording.name, recording.scale, extent))
    index = _Index(spectrum=excerpts.spectrum, recordings=tuple(stored)).model_dump_json()
    return {
        "recordings": np.frombuffer(index.encode(), np.uint8),
        "recording": excerpts.recording.astype("<i8"),
        "start": excerpts.start.astype("<i8"),
    }


def _load_excerpts(archive: Mapping[str, NDArray[Any]], path: Path) -> Excerpts:
    index = _Index.model_validate_json(archive["recordings"].tobytes())
    try:
        with path.open("rb") as file:
            content = mapped(file)
        recordings = [Recording(n, at.within(content), scale) for n, scale, at in index.recordings]
    except (OSError, ValueError) as error:
        raise _damaged(path) from error
    return Excerpts(index.spectrum, tuple(recordings), archive["recording"], archive["start"])


def _damaged(path: Path) -> FlowError:
    return FlowError(f"{path} is missing or damaged. Restore it, or make the folder again.")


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
