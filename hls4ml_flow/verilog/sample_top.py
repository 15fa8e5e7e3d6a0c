"""The top of a design that takes samples: the spectrum front end, ahead of the row monitor."""

from collections.abc import Sequence
from pathlib import Path

from hls4ml_flow.quantize.front import WORD_BITS
from hls4ml_flow.quantize.spectrum import FixedSpectrum
from hls4ml_flow.verilog.images import Parameters
from hls4ml_flow.verilog.layout import Layout
from hls4ml_flow.verilog.spectrum import table_image
from hls4ml_flow.verilog.top import CLOCK_PORTS, Instance, Part, Port, write_rtl

SAMPLE_PORTS = (Port("input", "sample_lost"), Port("output", "batch"))
"""What the row monitor has besides, when it sits behind the spectrum."""


def row_top(name: str, layout: Layout) -> str:
    """The module that takes rows."""
    return f"{name}_rows" if layout.samples else name


def write_sample_top(
    folder: Path,
    name: str,
    fixed: FixedSpectrum,
    layout: Layout,
    ports: Sequence[Port],
    parameters: Parameters,
) -> None:
    """Add it to the row monitor in `folder`, whose `parameters` it passes on."""
    ways, slots = int(layout.front["WAYS"]), int(layout.front["SLOTS"])
    nets = dict.fromkeys(["clk", "rst", "row_tuser", "row_tlast", "row_tvalid", "row_tready"], 1)
    nets |= {"row_tdata": WORD_BITS * ways, "row_tkeep": 4 * ways}
    nets |= {port.name: port.width for port in SAMPLE_PORTS}
    every_port = (*CLOCK_PORTS, *ports, *SAMPLE_PORTS)
    monitor = Instance(
        row_top(name, layout),
        "monitor",
        {key: key for key in parameters},
        {port.name: port.name.replace("s_axis_", "row_") for port in every_port},
    )
    front = Part(
        "spectrum/hf_spectrum.sv",
        {**layout.samples, "WAYS": ways, "SLOTS": slots},
        {"TABLE": table_image(fixed)},
    )
    write_rtl(
        folder,
        name,
        "Samples in, health scores and alarms out. interface.json gives the formats.",
        ports,
        nets,
        [front],
        assignments={"row_tkeep": f"{{{4 * ways}{{1'b1}}}}"},
        top_parameters=parameters,
        around=monitor,
    )
