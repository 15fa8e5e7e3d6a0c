"""A plain hls4ml model on the engine, behind AXI4-Stream, with no monitor around it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Floats
from hls4ml_flow.verilog.lowering import lower, to_format
from hls4ml_flow.verilog.program import assemble
from hls4ml_flow.verilog.schedule import Scheduler, ceil_div
from hls4ml_flow.verilog.simulator import Simulator
from hls4ml_flow.verilog.top import Part, engine_part, stream_ports, write_rtl
from hls4ml_flow.verilog.values import Format, Value


@dataclass(frozen=True)
class Standalone:
    simulator: Simulator
    ways: int
    input_size: int
    input_format: Format
    output: Value

    @classmethod
    def write(cls, model: Any) -> Self:
        lowered, output = lower(model)
        assert output
        schedule = Scheduler(lowered).fastest(model.config.get_config_value("Multipliers"))
        program = assemble(lowered, schedule)
        ways, lane_bits = program.shape.ways, 32 if program.value_bits <= 32 else 64
        beat_bits = ways * lane_bits
        shell = Part(
            "engine/hf_stream_shell.sv",
            {
                "WAYS": ways,
                "VALUE_BITS": program.value_bits,
                "LANE_BITS": lane_bits,
                "INPUT_GROUPS": program.input_groups,
                "OUTPUT_GROUPS": ceil_div(output.size, ways),
            },
        )
        engine, nets = engine_part(program)
        folder, name = Path(model.config.get_output_dir(), "rtl"), model.config.get_project_name()
        write_rtl(
            folder,
            name,
            f"A beat holds {ways} signed {lane_bits}-bit values, the first in its low bits.\n"
            f"// A row is {lowered.input.size} inputs with {lowered.input_format.fraction} "
            f"fraction bits, and gives {output.size} outputs with {output.fraction}.",
            stream_ports("s_axis", {"tdata": beat_bits})
            + stream_ports("m_axis", {"tdata": beat_bits, "tlast": 1}),
            nets,
            [shell, engine],
            assignments={"load": "0"},
        )
        simulator = Simulator(folder.absolute(), name, beat_bits, beat_bits, schedule.cycles + 100)
        return cls(simulator, ways, lowered.input.size, lowered.input_format, output)

    def predict(self, x: Floats) -> Floats:
        """Simulate the RTL. Like hls4ml, return a vector for one sample and a matrix for more."""
        x = np.asarray(x)
        if not x.size or x.size % self.input_size or not np.isfinite(x).all():
            raise FlowError(f"predict takes rows of {self.input_size} finite numbers.")
        rows = to_format(x.reshape(-1, self.input_size), self.input_format)
        lane = f"<i{self.simulator.input_bits // self.ways // 8}"
        rows = np.pad(rows, ((0, 0), (0, -self.input_size % self.ways))).astype(lane)
        beats = len(rows) * ceil_div(self.output.size, self.ways)
        words = self.simulator.replay(rows.view(np.int32), beats).words
        if len(words) != beats:
            raise FlowError(
                "The simulated design hung. Write it again, and report this if it recurs."
            )
        outputs = (
            np.ascontiguousarray(words).view(lane).reshape(len(rows), -1)[:, : self.output.size]
        )
        dtype = np.float32 if x.dtype == np.float32 else np.float64
        values: Floats = np.ldexp(outputs.astype(np.float64), -self.output.fraction).astype(dtype)
        return values[0] if len(rows) == 1 else values
