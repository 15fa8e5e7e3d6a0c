"""What went into a build and what came out of it, by hash."""

import hashlib
import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

from hls4ml_flow.data.paths import expanded
from hls4ml_flow.errors import FlowError
from hls4ml_flow.folders import STATE
from hls4ml_flow.records import Document
from hls4ml_flow.training.folder import MODEL_FILE, Input, TrainedModel
from hls4ml_flow.verification.design import DESIGN_FILE

MANIFEST_FILE = "manifest.json"
PLACES_FILE = f"{STATE}/inputs.json"
_HASHED = (DESIGN_FILE, "data.*", "drivers/*", "board/*")


class Manifest(Document):
    FORMAT: ClassVar[int] = 1

    inputs: tuple[Input, ...] = ()
    files: Mapping[str, str] = {}
    """The SHA-256 of each file that the design's own digests leave out."""
    tools: Mapping[str, str] = {}

    @classmethod
    def of(cls, folder: Path) -> "Manifest":
        """Empty for a build that is older than manifests."""
        return cls.load(path) if (path := folder / MANIFEST_FILE).exists() else cls()


class _Places(Document):
    """Where each input lay, seen from the build. Apart, as it depends on where the build is."""

    FORMAT: ClassVar[int] = 1

    paths: tuple[str, ...]


def hashed_inputs(given: Mapping[str, object], out: Path) -> tuple[Input, ...]:
    """`given` holds each role's argument. Those that are no paths have no hash of their own."""
    return tuple(
        Input(role=role, name=_name(path), sha256=_input_digest(path, out))
        for role, value in given.items()
        for path in _paths(value)
    )


def write_manifest(staging: Path, out: Path, given: Mapping[str, object]) -> None:
    found = [path for value in given.values() for path in _paths(value)]
    models = [file for path in _paths(given["model"]) if (file := path / MODEL_FILE).is_file()]
    # These go last and have no place, as `build` does not read them.
    trained_on = tuple(data for file in models for data in TrainedModel.load(file).inputs)
    written = [path for pattern in _HASHED for path in sorted(staging.glob(pattern))]
    Manifest(
        inputs=hashed_inputs(given, out) + trained_on,
        files={path.relative_to(staging).as_posix(): file_digest(path) for path in written},
        tools={name: version(name) for name in ("hls4ml-flow", "hls4ml", "numpy")},
    ).save(staging / MANIFEST_FILE)
    (staging / STATE).mkdir()
    places = (os.fsencode(os.path.relpath(path.resolve(), out.resolve())) for path in found)
    _Places(paths=tuple(path.decode(errors="replace") for path in places)).save(
        staging / PLACES_FILE
    )


def changed_inputs(folder: Path, manifest: Manifest) -> list[Input]:
    """Those that still lie where they lay, with other content."""
    try:
        places = _Places.load(folder / PLACES_FILE).paths
    except FlowError:  # Copies often leave hidden folders behind.
        return []
    return [
        given
        for given, place in zip(manifest.inputs, places, strict=False)
        if _paths(path := folder / place) and _input_digest(path, folder) != given.sha256
    ]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _paths(value: object) -> list[Path]:
    named = value if isinstance(value, list | tuple) else [value]
    paths = [expanded(item) for item in named if isinstance(item, str | Path)]
    return [path for path in paths if path.is_file() or path.is_dir()]


def _name(path: Path) -> str:
    name = os.fsencode(path.resolve().name).decode(errors="replace")
    return f"{name}/{MODEL_FILE}" if (path / MODEL_FILE).is_file() else name


def _input_digest(path: Path, out: Path) -> str:
    if (path / MODEL_FILE).is_file():
        path /= MODEL_FILE
    if path.is_file():
        return file_digest(path)
    digest, path, out = hashlib.sha256(), path.resolve(), out.resolve()
    for file in sorted(path.rglob("*")):
        if file.is_file() and not file.is_relative_to(out):
            digest.update(os.fsencode(f"{file.relative_to(path)} {file_digest(file)}\n"))
    return digest.hexdigest()
