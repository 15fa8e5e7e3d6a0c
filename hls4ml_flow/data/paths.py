"""Paths as users type them. `make`, TOML files and Python leave a leading `~` as it is."""

import os
from pathlib import Path
from typing import Any


def expanded(path: str | os.PathLike[str]) -> Path:
    return Path(expanded_if_path(path))


def expanded_if_path(value: Any) -> Any:
    """For an argument that may be a name or an object instead, as a board or a model may."""
    # Unlike `Path.expanduser`, this accepts a name such as `~draft.csv`.
    return os.path.expanduser(value) if isinstance(value, str | os.PathLike) else value  # noqa: PTH111
