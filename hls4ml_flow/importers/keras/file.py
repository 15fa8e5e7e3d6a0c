"""Opening `.keras` and `.h5` files as plain data, with no framework involved."""

import io
import json
import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.errors import FlowError

Json = dict[str, Any]

_MAX_BYTES = 2**28
"""Unpacked, with the optimizer's state."""
_MEMBERS = ("metadata.json", "config.json", "model.weights.h5")
_SAVE_WHOLE = "Save the whole model, with model.save('model.keras')."


@dataclass(frozen=True)
class SavedKeras:
    config: Json
    is_keras_2: bool
    weights_file: bytes | None = None
    """Of a `.keras` file, in Keras's own layout."""
    layer_weights: dict[str, list[NDArray[Any]]] = field(default_factory=dict)
    """Of the older formats: each outermost layer's trainable weights, then its others."""


def open_keras(path: Path) -> SavedKeras:
    """The content decides, because TensorFlow before 2.12 wrote HDF5 under the name `.keras`."""
    if path.is_dir():
        check_files(path, [path / name for name in _MEMBERS])
        return _from_members(path, {file.name: file.read_bytes for file in path.iterdir()})
    _check_size(path.stat().st_size, path)
    if h5py.is_hdf5(path):
        return _open_hdf5(path)
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), path)
        members = {name: partial(_unpack, archive, name) for name in archive.namelist()}
        return _from_members(path, members)


def check_files(folder: Path, files: Sequence[Path]) -> None:
    """Those of a model that is saved as a folder."""
    for file in files:
        if not file.resolve().is_relative_to(folder.resolve()):
            raise FlowError(f"{file} is a link that leaves the model's folder. Copy it there.")
    _check_size(sum(file.stat().st_size for file in files if file.exists()), folder)


def _check_size(size: int, path: Path) -> None:
    if size > _MAX_BYTES:
        raise FlowError(
            f"{path} unpacks to more than {_MAX_BYTES >> 20} MiB. Use a smaller model, or save it "
            "without its optimizer."
        )


def _from_members(path: Path, members: Mapping[str, Callable[[], bytes]]) -> SavedKeras:
    if missing := [name for name in _MEMBERS if name not in members]:
        raise FlowError(f"{path} holds no {' and no '.join(missing)}. {_SAVE_WHOLE}")
    metadata, config, weights = (members[name]() for name in _MEMBERS)
    with h5py.File(io.BytesIO(weights)) as file:
        _check_contained(file, path)
    return SavedKeras(json.loads(config), _is_keras_2(json.loads(metadata)), weights_file=weights)


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    """`archive.read` would inflate a member that understates its size before cutting it."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def _open_hdf5(path: Path) -> SavedKeras:
    with h5py.File(path, locking=False) as file:
        _check_contained(file, path)
        if "model_config" not in file.attrs:
            raise FlowError(f"{path} holds no layers, at most their weights. {_SAVE_WHOLE}")
        weights = {}
        for name in _names(file["model_weights"], "layer_names"):
            group = file["model_weights"][name]
            weights[name] = [np.asarray(group[key]) for key in _names(group, "weight_names")]
        config = json.loads(file.attrs["model_config"])
        return SavedKeras(config, _is_keras_2(file.attrs), layer_weights=weights)


def _is_keras_2(metadata: Any) -> bool:
    version = metadata.get("keras_version", "2")
    return (version.decode() if isinstance(version, bytes) else version).startswith("2")


def _names(group: h5py.Group, attribute: str) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else name for name in group.attrs[attribute]]


def _check_contained(file: h5py.File, path: Path) -> None:
    """HDF5 has three ways to read another file, and filters that load a plugin."""
    links: list[tuple[str, Any]] = []
    file.visititems_links(lambda name, link: links.append((name, link)))
    size = 0
    for name, link in links:
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if isinstance(item, h5py.Group):
            continue
        if not isinstance(item, h5py.Dataset) or item.external or item.is_virtual:
            raise FlowError(
                f"{path} is not opened, because {name!r} in it is a link to data elsewhere. "
                f"{_SAVE_WHOLE}"
            )
        creation = item.id.get_create_plist()
        filters = [creation.get_filter(index)[0] for index in range(creation.get_nfilters())]
        if max(filters, default=0) > h5py.h5z.FILTER_SCALEOFFSET:
            raise FlowError(
                f"{path} is not opened, because {name!r} in it needs an HDF5 plugin. {_SAVE_WHOLE}"
            )
        size += math.prod(item.shape or ()) * item.dtype.itemsize
    _check_size(size, path)
