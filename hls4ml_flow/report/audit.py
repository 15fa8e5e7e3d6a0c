"""Whether a build folder still is what `build` wrote, and what its inputs would give."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from hls4ml_flow.boards.ip import write_ip
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.report.manifest import Manifest, changed_inputs, file_digest
from hls4ml_flow.verification.design import Design

# These define the gate, or must equal what reaches the hardware without being simulated.
_UNSIMULATED = re.compile(
    r"design\.json|data\.\w+|rtl/.*\.mem|.*/(model\.bin|interface\.json|\w+_design\.h)"
)


class Audit(NamedTuple):
    edited: list[str]
    failure: str | None
    """An edit that simulating `rtl/` and `hls/` cannot vouch for."""
    stale: list[str]
    """A sentence for each thing that is out of date, but leaves the verdict true."""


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
    unvouched = [name for name in edited if _UNSIMULATED.fullmatch(name)]
    unlike = _unlike_rtl(design)
    if not any(name.startswith("rtl/") for name in edited):
        edited, unvouched = edited + unlike, unvouched + unlike
    elif unlike and not unvouched:
        stale.append("ip/ lacks the edits in rtl/. Run `hls4ml-flow ip`.")
    stale += [
        f"{path.relative_to(folder)} is of an earlier build. Run `hls4ml-flow bitstream`."
        for path in sorted(folder.glob("boards/*/*.bi[nt]"))
        if re.fullmatch(r"\w+_[0-9a-f]{8}", path.stem) and path.stem != design.unique_name
    ]
    failure = (
        f"{list_names(unvouched)} changed after the build, and simulation cannot vouch for that. "
        "Run `build` again"
    )
    return Audit(edited, failure if unvouched else None, stale)


def _unlike_rtl(design: Design) -> list[str]:
    """The packaged sources that are not those of `rtl/`. Vivado takes these."""
    with tempfile.TemporaryDirectory(prefix="hls4ml-flow-") as scratch:
        try:
            sources = write_ip(Path(scratch), design)
        except UnicodeDecodeError:
            return ["ip/src"]
        return [
            f"ip/{name}"
            for name in sources
            if (packaged := design.folder / "ip" / name).is_file()
            and packaged.read_bytes() != Path(scratch, name).read_bytes()
        ]
