"""The spectrum front end on real recordings, and routed at speed, as Markdown tables.

    HLS4ML_FLOW_SHARED=FOLDER python -m benchmarks.waveforms [--only PART ...]

It exits 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from hls4ml_flow.models import machine

from benchmarks.datasets import CALIBRATION, TEST, TRAINING
from benchmarks.raw import LOADERS, Raw
from hls4ml_flow import bitstream, build, score, train, verify
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.verification.design import open_build
from hls4ml_flow.verification.report import Report

MOST_DETECTION_GAP = 0.02
BOARDS: dict[str, tuple[float, dict[str, Any]]] = {
    "icebreaker": (25_600, {}),
    "ulx3s-85f": (10_000_000, {"clock": 60, "multipliers": 2}),
}
"""The sample rate that each must sustain, and its options."""


def built(raw: Raw, folder: Path) -> Path:
    """From the healthy rows that are not test rows."""
    training, calibration = (raw.part(part, healthy_only=True) for part in (TRAINING, CALIBRATION))
    train(training, folder / "model", calibration=calibration, **raw.options)
    return build(folder / "model", folder / "build").folder


def detection(scores: Any, faulty: Any) -> float:
    """The faulty windows above the healthy ones' 99th percentile. One with no score is missed."""
    return float(np.mean(scores[faulty] > np.nanquantile(scores[~faulty], 0.99)))


def worst_error(report: Report, *groups: str) -> str:
    found = (getattr(condition, group) for condition in report.conditions for group in groups)
    return f"{max(accuracy.error_p99 for accuracy in found if accuracy):.2%}"


def recordings(scratch: Path) -> bool:
    print("| Recordings | Test windows | Gate | Worst p99 error | With faults added ", end="")
    print("| Detection, float | Detection, RTL |\n" + "|---" * 7 + "|")
    met = True
    for name, load in LOADERS.items():
        folder, test = built(raw := load(), scratch), raw.part(TEST, healthy_only=False)
        report = verify(folder, test)
        faulty = read_dataset(test, open_build(folder).roles).faulty
        exact, rtl = (
            detection(score(folder, test, using=using)["score"], faulty)
            for using in ("float", "rtl")
        )
        met &= report.passed and abs(exact - rtl) <= MOST_DETECTION_GAP
        print(
            f"| {name} | {len(faulty):,} | {'pass' if report.passed else 'FAIL'} "
            f"| {worst_error(report, 'held_out')} "
            f"| {worst_error(report, 'faults', 'sample_faults')} "
            f"| {exact:.1%} | {rtl:.1%} |",
            flush=True,
        )
    return met


def boards(scratch: Path, names: list[str]) -> bool:
    """The demo's simulated machines, their samples relabelled with each board's rate."""
    facts, waveforms = machine.record()
    table = {name: np.repeat(values, waveforms.shape[1]) for name, values in facts.items()}
    table["x"] = waveforms.ravel()
    print("\n| Board | Clock, and the most (routed) | Units | Sustains (simulated) ", end="")
    print("| Last sample to result (simulated) | Cells (routed) |\n" + "|---" * 6 + "|")
    met = True
    for board in names:
        rate, options = BOARDS[board]
        roles = {"features": "x", "condition": "rpm", "unit": "machine", "label": "label"}
        train(table, scratch / "model", sample_rate=rate, hidden=[16], **roles)  # type: ignore
        folder = build(scratch / "model", scratch / board, board=board, **options).folder
        report, routed = verify(folder), bitstream(folder)
        samples = report.hardware.samples
        assert routed and samples and samples.latency_cycles
        clock = routed.clock_mhz
        met &= report.passed and routed.met_timing and samples.rate_at(clock) >= rate
        cells = ", ".join(f"{used:,} {cell}" for cell, (used, _) in routed.utilisation.items())
        print(
            f"| `{board}` | {clock:g} MHz, {routed.fmax_mhz:.1f} MHz | {samples.units} "
            f"| {samples.rate_at(clock):,.0f} S/s | {samples.latency_cycles / clock:,.0f} µs "
            f"| {cells} |",
            flush=True,
        )
    return met


def main() -> int:
    parser, parts = argparse.ArgumentParser(), ["recordings", *BOARDS]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as scratch:
        met = "recordings" not in only or recordings(Path(scratch))
        if names := [name for name in BOARDS if name in only]:
            met &= boards(Path(scratch), names)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
