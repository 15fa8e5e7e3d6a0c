"""A build's `drivers` folder: all that a host needs in order to run and update the monitor."""

import json
import shutil
from pathlib import Path

from hls4ml_flow.sources import FIRMWARE, render
from hls4ml_flow.verilog.registers import register_fields


def write_drivers(folder: Path, name: str, interface: Path, image: bytes | None) -> None:
    folder.mkdir()
    for file in ("hf_monitor.py", "hf_waveforms.py", "hf_monitor.h", "hf_monitor.c"):
        shutil.copyfile(FIRMWARE / "drivers" / file, folder / file)
    shutil.copyfile(interface, folder / interface.name)
    if image:
        (folder / "model.bin").write_bytes(image)
    (folder / "hf_registers.h").write_text(render("hf_registers.h.j2", fields=register_fields()))
    facts = {"samples": None, "name": f"{name}_design", "c_string": _c_string}
    facts |= json.loads(interface.read_text())
    (folder / f"{name}_design.h").write_text(render("design.h.j2", **facts))


def _c_string(text: str) -> str:
    plain = (chr(byte) if byte < 128 else "" for byte in text.encode())
    pieces = zip(plain, text.encode(), strict=True)
    return (
        '"'
        + "".join(c if c.isalnum() or c in ("_", " ") else f"\\{b:03o}" for c, b in pieces)
        + '"'
    )
