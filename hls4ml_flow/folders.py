"""Output folders that change all at once, and never lose a file that someone else put there.

New files are written to a staging folder inside the output. One rename commits them. They are then
moved into place, and whoever opens the folder next finishes that move if it was cut short.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from hls4ml_flow.errors import FlowError

STATE = ".hls4ml-flow"
_OWNED = "files.json"


@contextmanager
def replacing(folder: Path, kind: str) -> Iterator[Path]:
    """Yield an empty folder whose files replace the earlier `kind` output if the block succeeds."""
    if folder.exists() and not folder.is_dir():
        raise FlowError(f"{folder} is a file. Give --out a folder.")
    is_new = not folder.exists()
    state = folder / STATE / kind
    _make_folder(state)
    staging = state / "staging"
    with FileLock(state / "lock"):
        _install(folder, state)
        shutil.rmtree(staging, ignore_errors=True)
        (staging / "files").mkdir(parents=True)
        try:
            yield staging / "files"
            names = _file_names(staging / "files")
            _refuse_overwriting(folder, names, set(_owned(state)))
            (staging / _OWNED).write_text(json.dumps(names, indent=1))
        except BaseException:
            own = [state.parent, state]
            is_untouched = is_new and [*folder.iterdir(), *state.parent.iterdir()] == own
            shutil.rmtree(folder if is_untouched else staging, ignore_errors=True)
            raise
        staging.rename(state / "committed")
        _install(folder, state)


def settle(folder: Path, kind: str) -> None:
    """Finish a replacement that was committed but interrupted. Call this before reading."""
    state = folder / STATE / kind
    if (state / "committed").exists():
        with FileLock(state / "lock"):
            _install(folder, state)


class Amendment(NamedTuple):
    """Adds files to an output, so that its next replacement removes them with the rest."""

    folder: Path
    state: Path

    def put(self, name: str, start: str, content: str | Path | None) -> None:
        """Write text, copy a file, or with None remove it. Only a file that begins with `start`
        gives way: the listing cannot tell, as copies of a folder often leave it behind.
        """
        path = self.folder / name
        if os.path.lexists(path) and not _starts_with(path, start):
            if content is None:
                return
            raise FlowError(f"{path} is in the way, and hls4ml-flow did not write it. Move it.")
        owned = set(_owned(self.state))
        wanted = owned - {name} if content is None else owned | {name}
        if content is None:
            path.unlink(missing_ok=True)
        if wanted != owned:
            with replacing_file(self.state / _OWNED) as listing:
                listing.write_text(json.dumps(sorted(wanted), indent=1))
        if content is not None:
            with replacing_file(path) as partial:
                if isinstance(content, Path):
                    shutil.copyfile(content, partial)
                else:
                    partial.write_text(content, encoding="utf-8", errors="replace")


@contextmanager
def amending(folder: Path, kind: str) -> Iterator[Amendment]:
    """No replacement runs during the block."""
    state = folder / STATE / kind
    _make_folder(state)
    with FileLock(state / "lock"):
        _install(folder, state)
        yield Amendment(folder, state)


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds."""
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "not a regular file"
        raise FlowError(f"{path} is {kind}. Give --out a file name.")
    path = path.resolve()  # A link stays a link, and its target changes.
    _make_folder(path.parent)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FlowError(
            f"Cannot make the folder {folder} ({error.strerror}). Choose another --out."
        ) from error


def _starts_with(path: Path, start: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return start.encode().startswith(file.read(len(start)))  # It may have been cut short.


def _file_names(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in files)


def _owned(state: Path) -> list[str]:
    listing = state / _OWNED
    try:
        paths = map(Path, json.loads(listing.read_text()) if listing.exists() else [])
        return [path.as_posix() for path in paths if not path.anchor and ".." not in path.parts]
    except (ValueError, TypeError) as error:
        raise FlowError(
            f"{listing} is damaged, so there is no telling which files hls4ml-flow wrote. "
            "Delete the output folder, or choose another --out."
        ) from error


def _refuse_overwriting(folder: Path, names: list[str], owned: set[str]) -> None:
    for name in names:
        path = folder / name
        blockers = [
            parent.as_posix()
            for parent in Path(name).parents
            if os.path.lexists(folder / parent) and not (folder / parent).is_dir()
        ]
        if path.is_dir() and not path.is_symlink():
            # A folder gives way only if removing the earlier output removes it.
            for inner in (path, *path.rglob("*")):
                relative = inner.relative_to(folder).as_posix()
                if not inner.is_dir():
                    blockers.append(relative)
                elif not any(file.startswith(f"{relative}/") for file in owned):
                    blockers.append(f"{relative}/")
        elif os.path.lexists(path):
            blockers.append(name)
        if foreign := [blocker for blocker in blockers if blocker not in owned]:
            raise FlowError(
                f"{folder / foreign[0]} is in the way, and is no earlier output of this command. "
                "Move it, or choose another --out."
            )


def _install(folder: Path, state: Path) -> None:
    committed = state / "committed"
    if (committed / _OWNED).exists():
        for name in set(_owned(state)) - set(_owned(committed)):
            if (folder / name).is_file():
                (folder / name).unlink()
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):
                    (folder / parent).rmdir()
        for name in _file_names(committed / "files"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (committed / "files" / name).replace(folder / name)
        (committed / _OWNED).replace(state / _OWNED)
    shutil.rmtree(committed, ignore_errors=True)
