"""The two MLPerf Tiny models against their targets, as a table. Exits 1 if one is missed."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.datasets import VARIABLE
from benchmarks.measuring import Line, scratch_folder, table
from benchmarks.published import build_options
from hls4ml_flow import bitstream, build, verify
from hls4ml_flow.boards.catalogue import find_board
from hls4ml_flow.verification.report import Report
from hls4ml_flow.verilog.synthesis import synthesise, xc7_area

ENTRY_CLOCK_MHZ = 85
_CAVEAT = (
    "The entry's published 18.7 µs is for a PYNQ-Z2, measured from its host. The part and the "
    "method both differ here."
)


class Figure(NamedTuple):
    name: str
    method: str
    value: float
    most: float | None = None

    def line(self, design: str) -> Line:
        cells = design, self.name, self.method, round(self.value, 2)
        if self.most is None:
            return (*cells, ""), None
        return (*cells, self.most), self.value <= self.most


def _verified(model: Path, out: Path, **options: Any) -> tuple[Report, int]:
    build(model, out, **build_options(model.parent, model.name) | options)
    report = verify(out)
    assert report.hardware.latency_cycles
    return report, report.hardware.latency_cycles


def entry(model: Path, out: Path) -> Iterator[Figure]:
    """The hls4ml team's entry, routed on an ECP5-85F."""
    options = {"board": "ulx3s-85f", "multipliers": 144, "clock": ENTRY_CLOCK_MHZ}
    report, cycles = _verified(model, out, **options)
    routed = bitstream(out)
    assert routed
    yield Figure("Gate failures", "simulated", len(report.failures), 0)
    yield Figure("Cycles", "simulated", cycles)
    yield Figure("Highest clock, MHz", "routed", routed.fmax_mhz)
    yield Figure("µs at that clock", "simulated, routed", cycles / routed.fmax_mhz, 3)
    if routed.met_timing:
        name = f"µs at the bitstream's {routed.clock_mhz:g} MHz"
        yield Figure(name, "simulated, routed", cycles / routed.clock_mhz, 3)
    else:
        yield Figure("MHz short of a bitstream", "routed", routed.clock_mhz - routed.fmax_mhz, 0)
    for name, cell in (("LUTs", "TRELLIS_COMB"), ("DSPs", "MULT18X18D"), ("RAM blocks", "DP16KD")):
        yield Figure(name, "routed", *routed.utilisation[cell])


def reference(model: Path, out: Path) -> Iterator[Figure]:
    """The whole reference model, on chip on an xc7z020."""
    board, most_cycles = find_board("pynq-z2"), 2500
    report, cycles = _verified(model, out, board=board.name, multipliers=None, latency=most_cycles)
    luts, dsps, half_blocks = xc7_area(synthesise(out / "rtl", "health_monitor", board.family))
    yield Figure("Gate failures", "simulated", len(report.failures), 0)
    yield Figure("Cycles", "simulated", cycles, most_cycles)
    yield Figure("RAMB36", "synthesised", half_blocks / 2, 100)
    yield Figure("DSPs", "synthesised", dsps, board.dsps)
    yield Figure("LUTs, with those used as memory", "synthesised", luts, board.luts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="keep the builds in this folder")
    kept = parser.parse_args().out
    if VARIABLE not in os.environ:
        print(f"Both models are third-party inputs. Set {VARIABLE}.", file=sys.stderr)
        return 2
    models = Path(os.environ[VARIABLE], "models")
    designs = ("hls4ml_ad08_qkeras", "ECP5-85F", entry), ("mlperf_ad01", "xc7z020", reference)
    with scratch_folder() as scratch:
        lines = (
            figure.line(f"`{name}`, {part}")
            for name, part, measure in designs
            for figure in measure(models / f"{name}.h5", (kept or scratch) / name)
        )
        is_met = table(("Design", "Figure", "Method", "Measured", "At most"), lines)
    print(f"\n{_CAVEAT}")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
