"""Instructions packed by the structs in `hf_program_pkg.sv`, which alone states their layout."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.sources import FIRMWARE
from hls4ml_flow.verilog.images import Image


@cache
def layout(struct: str) -> dict[str, int]:
    """The width of each field, highest first. Those of a nested struct are `outer.inner`."""
    source = (FIRMWARE / "engine" / "hf_program_pkg.sv").read_text()
    (body,) = re.findall(rf"packed {{([^}}]*)}} {struct};", source)
    widths = {}
    for kind, top, name in re.findall(r"^\s*(\w+) +(?:\[(\d+):0\])? *(\w+);", body, re.MULTILINE):
        if kind == "logic":
            widths[name] = int(top or 0) + 1
        else:
            widths |= {f"{name}.{inner}": width for inner, width in layout(kind).items()}
    return widths


def encode(struct: str, instructions: Sequence[Mapping[str, int]]) -> Image:
    """Fields that an instruction leaves out are zero."""
    assert set().union(*instructions) <= set(layout(struct))
    fields = []
    for name, width in reversed(layout(struct).items()):
        values = np.array([instruction.get(name, 0) for instruction in instructions], np.int64)
        if (values >> width).any():
            raise FlowError(
                f"The model is too large for the engine: its {name} does not fit {width} bits. "
                "Use a smaller model or more multipliers."
            )
        fields.append((values, width))
    return Image.pack(fields)
