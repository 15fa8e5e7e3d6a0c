"""The toolchain of each board, behind one interface."""

import shlex
from pathlib import Path
from typing import Protocol

from hls4ml_flow import folders
from hls4ml_flow.boards import nextpnr, vivado
from hls4ml_flow.boards.project import Project
from hls4ml_flow.verification.report import Routed


class Toolchain(Protocol):
    COMMAND: tuple[str, ...]

    def write(self, folder: Path, project: Project) -> None: ...
    def is_installed(self) -> bool: ...
    def implement(self, project: Project) -> Routed: ...


def toolchain(project: Project) -> Toolchain:
    if project.board.uses_vivado:
        return vivado
    return nextpnr


def write_project(project: Project) -> None:
    with folders.replacing(project.folder, "project") as staging:
        toolchain(project).write(staging, project)


def how_to_run(project: Project) -> str:
    command = shlex.join(toolchain(project).COMMAND)
    return f"To make {project.bitstream}, run this in that folder:\n  {command}"
