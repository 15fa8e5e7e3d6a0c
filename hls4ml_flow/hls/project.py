"""The Vitis HLS project: hls4ml's own, plus an AXI4-Stream top with TLAST around it."""

import re
import shutil
from pathlib import Path

from hls4ml.writer import VitisWriter

from hls4ml_flow.hls.graph import model_graph
from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.sources import FIRMWARE, render

PART = "xc7z020clg400-1"


class _Writer(VitisWriter):
    def write_yml(self, model: object) -> None:
        """Left out: it would record this path, and load TensorFlow wherever that is installed."""


def write_hls_project(
    fixed: FixedMonitor, folder: Path, name: str, ways: int, clock_mhz: float
) -> None:
    graph = model_graph(fixed.network, "Vitis", name, part=PART, clock_period=1000 / clock_mhz)
    settings = graph.config.config
    # `graph.write()` would add a random stamp.
    settings |= {"OutputDir": str(folder), "Stamp": "0"}
    _Writer().write_hls(graph)
    # A dataflow region allows no tensor two readers, and a pipeline would unroll every loop.
    top = folder / "firmware" / f"{name}.cpp"
    has_loops = any(
        layer.class_name in ("LoopStart", "DensePatches") for layer in graph.get_layers()
    )
    styles = "DATAFLOW|PIPELINE" if has_loops else "DATAFLOW"
    top.write_text(re.sub(rf" *#pragma HLS ({styles})\n", "", top.read_text()))

    # The project holds only what follows the last stage with state.
    front = None if fixed.front.has_state else fixed.front
    values = {
        "name": name,
        "ways": ways,
        "front": front,
        "inputs": fixed.network.inputs,
        "features": len(front.word_fractions) if front else fixed.network.inputs,
        "columns": len(front.regimes.columns) if front else 0,
        "mean_bits": signed_bits(fixed.front.mean),
        "gain_bits": signed_bits(fixed.front.gain),
        "slope_bits": 0 if fixed.front.slope is None else signed_bits(fixed.front.slope),
    }
    for path, template in {
        f"firmware/{name}_axis.h": "axis.h.j2",
        f"firmware/{name}_axis.cpp": "axis.cpp.j2",
        f"{name}_axis_test.cpp": "axis_test.cpp.j2",
        "build_axis.tcl": "build_axis.tcl.j2",
    }.items():
        (folder / path).write_text(render(template, **values))
    (folder / "without_vitis").mkdir()
    shutil.copy(FIRMWARE / "hls" / "ap_axi_sdata.h", folder / "without_vitis")
