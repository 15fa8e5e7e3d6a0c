"""A build's `drivers` folder: all that a host needs in order to run and update the monitor."""

import json
import re
import shutil
from pathlib import Path

from hls4ml_flow.sources import FIRMWARE, render
from hls4ml_flow.verilog.registers import register_fields


def write_drivers(folder: Path, name: str, interface: Path, image: bytes | None) -> None:
    folder.mkdir()
    for source in (FIRMWARE / "drivers").glob("hf_*"):
        shutil.copyfile(source, folder / source.name)
    shutil.copyfile(interface, folder / interface.name)
    if image:
        (folder / "model.bin").write_bytes(image)
    (folder / "hf_registers.h").write_text(render("hf_registers.h.j2", fields=register_fields()))
    facts = {"samples": None, "name": f"{name}_design", "c_string": _c_string}
    facts |= json.loads(interface.read_text())
    (folder / f"{name}_design.h").write_text(render("design.h.j2", **facts))


def _c_string(text: str) -> str:
    """With all but letters, digits, underscores and spaces as octal escapes."""
    escaped = re.sub(rb"[^\w ]", lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{escaped.decode()}"'
