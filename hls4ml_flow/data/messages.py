"""Pieces of messages about users' files."""

from collections.abc import Sequence


def list_names(names: Sequence[str], most: int = 40) -> str:
    shown = ", ".join(name[:60] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def first_line(error: BaseException) -> str:
    """The gist of a library's error."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
