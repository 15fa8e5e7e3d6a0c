"""Package a build's RTL as Vivado IP."""

from pathlib import Path

from hls4ml_flow.boards.ip import LIBRARY, VENDOR, write_ip
from hls4ml_flow.console import say
from hls4ml_flow.verification.design import open_build
from hls4ml_flow.verification.report import warn_unless_passed


def ip(folder: str | Path) -> Path:
    """Write `ip/` from `rtl/` as it is now, as `build` did at first, and return its path."""
    design = open_build(folder)
    design.check_files()
    design.check_memories()
    write_ip(repository := design.folder / "ip", design)
    vlnv = f"{VENDOR}:{LIBRARY}:{design.unique_name}:1.0"
    say(f"Add {repository} to Vivado's IP repositories. It holds {vlnv}.")
    warn_unless_passed(design.folder)
    return repository
