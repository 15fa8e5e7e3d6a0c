"""`interface.json`: what software needs in order to talk to one build's IP."""

import json
from pathlib import Path

from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.verilog import frames
from hls4ml_flow.verilog.registers import register_fields
from hls4ml_flow.verilog.schedule import ceil_div
from hls4ml_flow.verilog.spectrum import sample_words_per_beat

FORMAT = 1


def write_interface(
    path: Path,
    front: FrontEnd,
    fixed: FixedMonitor,
    ways: int,
    slots: int,
    design_id: int,
    hardware_id: int,
) -> None:
    features, regimes = front.features, fixed.front.regimes
    first_condition = int(slots > 0)
    header_words = first_condition + len(regimes.columns)
    first_feature = frames.first_feature(header_words, ways, fixed.front.one_beat)
    fractions = fixed.front.word_fractions.tolist()
    content = {
        "format": FORMAT,
        "design_id": design_id,
        "hardware_id": hardware_id,
        "words_per_beat": ways,
        "words_per_row": ceil_div(first_feature + len(features), ways) * ways,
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
        "contributions": front.contribution_names(),
        "regimes": regimes.names,
        "score_lsb": fixed.network.score_lsb,
        "thresholds": fixed.threshold.tolist(),
        "warning_levels": fixed.warning.tolist(),
        "registers": {
            f"{field.register}.{field.name}": {
                key: getattr(field, key) for key in ("address", "low", "width", "codes")
            }
            for field in register_fields()
        },
    }
    if machines := fixed.front.machines:
        content["baseline_rows"] = machines.baseline_rows
    if spectrum := fixed.front.spectrum:
        content["samples"] = {
            "words_per_beat": sample_words_per_beat(spectrum),
            **spectrum.spectrum.model_dump(
                include={"channels", "full_scale", "unsigned", "sample_rate", "window", "hop"}
            ),
        }
    path.write_text(json.dumps(content, indent=1) + "\n")
