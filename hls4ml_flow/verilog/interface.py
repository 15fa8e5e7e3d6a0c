"""`interface.json`: what software needs in order to talk to one build's IP."""

import json
from pathlib import Path

from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.verilog.schedule import ceil_div

FORMAT = 1


def write_interface(
    path: Path,
    features: tuple[str, ...],
    fixed: FixedMonitor,
    ways: int,
    slots: int,
    design_id: int,
) -> None:
    regimes = fixed.front.regimes
    first_condition = int(slots > 0)
    first_feature = ceil_div(first_condition + len(regimes.columns), ways) * ways
    fractions = fixed.front.word_fractions.tolist()
    content = {
        "format": FORMAT,
        "design_id": design_id,
        "words_per_beat": ways,
        "words_per_row": first_feature + ceil_div(len(features), ways) * ways,
        "machine_slots": slots,
        "window_rows": fixed.front.window,
        "conditions": [
            {"word": word, **column.model_dump()}
            for word, column in enumerate(regimes.columns, first_condition)
        ],
        "features": [
            {"word": word, "name": name, "fraction_bits": bits}
            for word, (name, bits) in enumerate(
                zip(features, fractions, strict=True), first_feature
            )
        ],
        "regimes": regimes.names,
        "score_lsb": fixed.network.score_lsb,
        "thresholds": fixed.threshold.tolist(),
        "warning_levels": fixed.warning.tolist(),
    }
    if machines := fixed.front.machines:
        content["baseline_rows"] = machines.baseline_rows
    path.write_text(json.dumps(content, indent=1) + "\n")
