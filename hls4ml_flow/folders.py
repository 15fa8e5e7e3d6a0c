"""Output folders that change all at once, and never lose a file that someone else put there.

New files are written to a staging folder inside the output. One rename commits them. They are then
moved into place, and whoever opens the folder next finishes that move if it was cut short.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from hls4ml_flow.errors import FlowError

_STATE = ".hls4ml-flow"
_OWNED = "files.json"


@contextmanager
def replacing(folder: Path, kind: str) -> Iterator[Path]:
    """Yield an empty folder whose files replace the earlier `kind` output, if the block succeeds."""
    if folder.exists() and not folder.is_dir():
        raise FlowError(f"{folder} is a file. Give --out a folder.")
    is_new = not folder.exists()
    state = folder / _STATE / kind
    state.mkdir(parents=True, exist_ok=True)
    staging = state / "staging"
    with FileLock(state / "lock"):
        _install(folder, state)
        shutil.rmtree(staging, ignore_errors=True)
        (staging / "files").mkdir(parents=True)
        try:
            yield staging / "files"
            names = _file_names(staging / "files")
            _refuse_overwriting(folder, set(names) - set(_owned(state)))
            (staging / _OWNED).write_text(json.dumps(names, indent=1))
        except BaseException:
            is_untouched = is_new and _file_names(folder, skip=folder / _STATE) == []
            shutil.rmtree(folder if is_untouched else staging, ignore_errors=True)
            raise
        staging.rename(state / "committed")
        _install(folder, state)


def settle(folder: Path, kind: str) -> None:
    """Finish a replacement that was committed but interrupted. Call this before reading."""
    state = folder / _STATE / kind
    if (state / "committed").exists():
        with FileLock(state / "lock"):
            _install(folder, state)


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _file_names(folder: Path, skip: Path | None = None) -> list[str]:
    files = (p for p in folder.rglob("*") if p.is_file() and skip not in p.parents)
    return sorted(path.relative_to(folder).as_posix() for path in files)


def _owned(state: Path) -> list[str]:
    listing = state / _OWNED
    names: list[str] = json.loads(listing.read_text()) if listing.exists() else []
    return [name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts]


def _refuse_overwriting(folder: Path, names: set[str]) -> None:
    for name in sorted(names):
        blockers = [folder / parent for parent in Path(name).parents if (folder / parent).is_file()]
        if blockers or (folder / name).exists():
            raise FlowError(
                f"{[*blockers, folder / name][0]} is in the way, and hls4ml-flow did not write it. "
                "Move it, or choose another --out."
            )


def _install(folder: Path, state: Path) -> None:
    committed = state / "committed"
    if (committed / _OWNED).exists():
        for name in set(_owned(state)) - set(_owned(committed)):
            (folder / name).unlink(missing_ok=True)
            with suppress(OSError):
                (folder / name).parent.rmdir()
        for name in _file_names(committed / "files"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (committed / "files" / name).replace(folder / name)
        (committed / _OWNED).replace(state / _OWNED)
    shutil.rmtree(committed, ignore_errors=True)
