"""The spectrum front end on real recordings, and routed at speed, as Markdown tables.

    HLS4ML_FLOW_SHARED=FOLDER python -m benchmarks.waveforms [--only PART ...]

It exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from hls4ml_flow.models import machine

from benchmarks.datasets import CALIBRATION, TEST, TRAINING
from benchmarks.measuring import Line, scratch_folder, table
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


def recordings(scratch: Path) -> Iterator[Line]:
    for name, load in LOADERS.items():
        folder, test = built(raw := load(), scratch), raw.part(TEST, healthy_only=False)
        report = verify(folder, test)
        faulty = read_dataset(test, open_build(folder).roles).faulty
        exact, rtl = (
            detection(score(folder, test, using=using)["score"], faulty)
            for using in ("float", "rtl")
        )
        errors = worst_error(report, "held_out"), worst_error(report, "faults", "sample_faults")
        gate = "pass" if report.passed else "FAIL"
        cells = name, len(faulty), gate, *errors, f"{exact:.1%}", f"{rtl:.1%}"
        yield cells, report.passed and abs(exact - rtl) <= MOST_DETECTION_GAP


def boards(scratch: Path, names: list[str]) -> Iterator[Line]:
    """The demo's simulated machines, their samples relabelled with each board's rate."""
    facts, waveforms = machine.record()
    columns = {name: np.repeat(values, waveforms.shape[1]) for name, values in facts.items()}
    columns["x"] = waveforms.ravel()
    roles: dict[str, Any] = {"features": "x", "condition": "rpm", "unit": "machine"}
    for board in names:
        rate, options = BOARDS[board]
        train(columns, scratch / "model", label="label", sample_rate=rate, hidden=[16], **roles)
        folder = build(scratch / "model", scratch / board, board=board, **options).folder
        report, routed = verify(folder), bitstream(folder)
        samples = report.hardware.samples
        assert routed and samples and samples.latency_cycles
        clock = routed.clock_mhz
        cells = (
            f"`{board}`",
            f"{clock:g} MHz, {routed.fmax_mhz:.1f} MHz",
            samples.units,
            f"{samples.rate_at(clock):,.0f} S/s",
            f"{samples.latency_cycles / clock:,.0f} µs",
            ", ".join(f"{used:,} {cell}" for cell, (used, _) in routed.utilisation.items()),
        )
        yield cells, report.passed and routed.met_timing and samples.rate_at(clock) >= rate


def main() -> int:
    parser, parts = argparse.ArgumentParser(), ["recordings", *BOARDS]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    only = parser.parse_args().only
    with scratch_folder() as scratch:
        titles = ["Recordings", "Test windows", "Gate", "Worst p99 error", "With faults added"]
        titles += ["Detection, float", "Detection, RTL"]
        is_met = "recordings" not in only or table(titles, recordings(scratch))
        if names := [name for name in BOARDS if name in only]:
            titles = ["Board", "Clock, and the most (routed)", "Units", "Sustains (simulated)"]
            titles += ["Last sample to result (simulated)", "Cells (routed)"]
            is_met &= table(titles, boards(scratch, names))
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
