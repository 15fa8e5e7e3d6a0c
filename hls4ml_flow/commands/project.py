"""Write the project that puts a build on a board."""

from pathlib import Path

from hls4ml_flow.boards.project import Project
from hls4ml_flow.boards.toolchains import how_to_run, write_project
from hls4ml_flow.console import say
from hls4ml_flow.data.paths import expanded_if_path
from hls4ml_flow.verification.report import warn_unless_passed


def project(
    folder: str | Path,
    *,
    board: str | Path | None = None,
    clock: float | None = None,
    samples: str | None = None,
    sample_bits: int | None = None,
) -> Path:
    """Write `boards/<board>/`, which needs nothing outside itself, and return its path."""
    opened = Project.open(folder, expanded_if_path(board), clock, samples, sample_bits)
    write_project(opened)
    say(f"Wrote {opened.folder}. {how_to_run(opened)}")
    warn_unless_passed(opened.design.folder)
    return opened.folder
