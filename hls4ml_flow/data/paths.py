"""Paths as users type them."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """With a leading `~` replaced, which `make` and TOML files leave as it is."""
    # Unlike `Path.expanduser`, this accepts a name such as `~draft.csv`.
    return Path(os.path.expanduser(path))  # noqa: PTH111
