"""Whether a build folder still is what `build` wrote, and what its inputs would give."""

import re
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from hls4ml_flow.boards.ip import write_ip
from hls4ml_flow.report.manifest import Manifest, changed_inputs, file_digest
from hls4ml_flow.verification.design import Design
from hls4ml_flow.verilog.top import rtl_sources

# These define the gate, or must equal what reaches the hardware without being simulated.
_UNSIMULATED = re.compile(
    r"design\.json|data\.\w+|rtl/.*\.mem|.*/(model\.bin|interface\.json|\w+_design\.h)"
)
_BITSTREAM = re.compile(r"(\w+_[0-9a-f]{8})\.bi[nt]\b")
_MOST_NAMES = 3


class Audit(NamedTuple):
    edited: list[str]
    failure: str | None
    """An edit that simulating `rtl/` and `hls/` cannot vouch for."""
    stale: list[str]
    """A sentence for each thing that is out of date, but leaves the verdict true."""


class _Wanted(NamedTuple):
    """A file of a copy of the RTL."""

    content: bytes
    original: str | None
    """None for the files that describe the IP to Vivado and FuseSoC."""


def audit(design: Design) -> Audit:
    folder, manifest = design.folder, Manifest.of(design.folder)
    edited = design.edited_files() + [
        name
        for name, digest in manifest.files.items()
        if (folder / name).is_file() and file_digest(folder / name) != digest
    ]
    stale = [
        f"The {given.role} {given.name!r} has changed since this build. Run `build` again."
        for given in changed_inputs(folder, manifest)
    ]
    image = [] if design.record.hardware.unrolled else ["drivers/model.bin"]
    expected = manifest.files or ["drivers/interface.json", *image]
    missing = [name for name in expected if not (folder / name).is_file()]
    unvouched = [name for name in edited if _UNSIMULATED.fullmatch(name)]
    failures = _failure(folder, unvouched + missing, "Run `build` again")
    edited += missing
    try:
        copies = list(_copies(design))
    except UnicodeDecodeError:
        copies = []
        failures += ["a file of rtl/ is not text, and cannot be packaged. Run `build` again"]
    is_this_release = manifest.tools.get("hls4ml-flow") == version("hls4ml-flow")
    for place, wanted, remedy in copies:
        wrong, behind, older = [], False, []
        for name, (content, original) in wanted.items():
            if not (path := folder / place / name).is_file():
                wrong.append(f"{place}/{name}")
            elif path.read_bytes() == content:
                continue
            elif original in edited:
                behind = True
            elif original or is_this_release:
                wrong.append(f"{place}/{name}")
            else:
                older.append(f"{place}/{name}")
        edited += wrong
        failures += _failure(folder, wrong, remedy)
        if behind and not unvouched:
            stale.append(f"{place}/ lacks the edits in rtl/. {remedy}.")
        if older:
            stale.append(f"This release writes {_some(older)} differently. {remedy}.")
    return Audit(edited, ". ".join(failures) or None, stale + left_by_earlier_builds(design))


def left_by_earlier_builds(design: Design) -> list[str]:
    """A sentence for each project and bitstream of another design.

    They stay, as they may hold the user's constraints or be what is deployed, and they carry their
    own design's id.
    """
    folder = design.folder
    return [
        f"boards/{project.name}/ is the project of an earlier build, and would make that "
        f"design's bitstream. {_project_remedy(project)}, or delete it."
        for project in sorted(folder.glob("boards/*/"))
        if (made := _designs_made_by(project)) and design.unique_name not in made
    ] + [
        f"{path.relative_to(folder)} is of an earlier build. Run `hls4ml-flow bitstream`, and "
        "delete the old file."
        for path in sorted(folder.glob("boards/*/*.bi[nt]"))
        if _BITSTREAM.fullmatch(path.name) and path.stem != design.unique_name
    ]


def _failure(folder: Path, names: list[str], remedy: str) -> list[str]:
    """One sentence and its remedy, or none."""
    changed = [name for name in names if (folder / name).is_file()]
    missing = [name for name in names if name not in changed]
    causes = []
    if changed:
        listed = _some(changed)
        causes.append(f"{listed} changed after the build, and simulation cannot vouch for that")
    if missing:
        causes.append(f"{_some(missing)} {'is' if len(missing) == 1 else 'are'} missing")
    return [f"{'; '.join(causes)}. {remedy}"] if causes else []


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _copies(design: Design) -> Iterator[tuple[str, dict[str, _Wanted], str]]:
    """Where synthesis reads this design, what `rtl/` would give there now, and how to renew it.

    A project's constraints, scripts and board top are the user's to edit, and are left out.
    """
    rtl = design.folder / "rtl"
    originals = [*rtl_sources(rtl), *(rtl / name for name in design.memory_files())]
    plain = {path.name: _Wanted(path.read_bytes(), f"rtl/{path.name}") for path in originals}
    with tempfile.TemporaryDirectory(prefix="hls4ml-flow-") as scratch:
        sources = write_ip(Path(scratch), design)
        renamed = {new: f"rtl/{old.name}" for new, old in zip(sources, originals, strict=True)}
        files = {
            path.relative_to(scratch).as_posix(): path.read_bytes()
            for path in sorted(Path(scratch).rglob("*"))
            if path.is_file()
        }
    packaged = {name: _Wanted(content, renamed.get(name)) for name, content in files.items()}
    yield "ip", packaged, "Run `hls4ml-flow ip`"
    for project in sorted(design.folder.glob("boards/*/")):
        if design.unique_name in _designs_made_by(project):
            part, wanted = ("ip", packaged) if (project / "ip").is_dir() else ("src", plain)
            remedy = f"{_project_remedy(project)}, and make any bitstream again"
            yield f"boards/{project.name}/{part}", wanted, remedy


def _designs_made_by(project: Path) -> set[str]:
    """By the bitstreams that its script names. A folder that is no project has none."""
    scripts = (path for name in ("build.tcl", "build.sh") if (path := project / name).is_file())
    texts = (path.read_text(errors="replace") for path in scripts)
    return {name for text in texts for name in _BITSTREAM.findall(text)}


def _project_remedy(project: Path) -> str:
    return f"Run `hls4ml-flow project` for {project.name}"
