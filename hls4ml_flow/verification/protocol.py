"""The interface tests: what the cocotb bench needs to know about a design, and running it."""

import json
from typing import Any

import numpy as np

from hls4ml_flow.monitor.machines import rows_by_machine
from hls4ml_flow.quantize.front import Words
from hls4ml_flow.verification.design import Design
from hls4ml_flow.verification.simulate import row_frames, simulator_for
from hls4ml_flow.verilog import frames
from hls4ml_flow.verilog.registers import register_fields

_WORDS = 800
"""The rows are limited to about this many words, as Python handles each beat."""
_FEWEST_ROWS, _MOST_ROWS = 6, 40


def run_protocol_tests(design: Design, faults: Words) -> dict[str, str | None]:
    hardware, learning = design.record.hardware, design.monitor.front.calibrating_rows
    scored = max(_FEWEST_ROWS, min(_MOST_ROWS, _WORDS // faults.features.shape[1]) - learning)
    if hardware.machine_slots:
        # The two machines with most rows, interleaved.
        longest = sorted(rows_by_machine(faults.machine), key=len, reverse=True)
        longest = longest[: min(2, hardware.machine_slots)]
        length = learning + scored // 2 + 1
        chosen = np.column_stack([r[:length] for r in longest if len(r) >= length] or longest[:1])
        chosen = chosen.ravel()
    else:
        chosen = np.r_[0, np.random.default_rng(0).integers(len(faults.invalid), size=scored)]
    case = json.dumps(bench_case(design, faults.take(chosen)))
    return simulator_for(design).run_tests("protocol", {"case.json": case})


def bench_case(design: Design, words: Words) -> dict[str, Any]:
    """The design's facts, and these rows with their results."""
    record, hardware, machines = design.record, design.record.hardware, design.fixed.front.machines
    words = words._replace(machine=np.unique(words.machine, return_inverse=True)[1])
    header_words = words.conditions.shape[1] + bool(hardware.machine_slots)
    ways = hardware.engine.ways
    return {
        **shared_case(design, words),
        "rows": row_frames(design, words).view(np.uint32).tolist(),
        "ways": ways,
        "first_feature": frames.first_feature(header_words, ways, hardware.unrolled),
        "unrolled": hardware.unrolled,
        "features": words.features.shape[1],
        "columns": words.conditions.shape[1],
        "has_baselines": bool(machines),
        "odd_baseline": int(machines.baseline_limit[0]) + 1 if machines else 0,
        "window": design.fixed.front.window,
        "design_id": record.design_id,
        "hardware_id": record.layout.hardware_id,
        "self_test_cycles": design.fixed.network.bits * hardware.estimated_latency_cycles,
        "watchdog_cycles": record.watchdog_cycles,
    }


def shared_case(design: Design, words: Words) -> dict[str, object]:
    """What `testbench.harness` needs, with the results that these rows must give."""
    fixed, hardware = design.fixed, design.record.hardware
    return {
        "results": frames.results(fixed.read_words(words), fixed.network.score_lsb).tolist(),
        "slots": hardware.machine_slots,
        "latency": hardware.estimated_latency_cycles,
        "thresholds": fixed.threshold.tolist(),
        "fields": {
            f"{f.register}.{f.name}": [f.address, f.low, f.width] for f in register_fields()
        },
    }
