"""LUTs as a weighted sum of a layout's quantities. `benchmarks/estimates.py` fits the weights."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from hls4ml_flow.boards.catalogue import Board
from hls4ml_flow.verilog.layout import Layout

WEIGHTS_FILE = Path(__file__).with_suffix(".toml")
LUTS_PER_GATE = 0.6
"""Of a table that is logic. Yosys gains little there from LUTs of six inputs."""
_PIPELINE_LOGIC = "CONSTANT_ADDER COMPARISON TEST CHOICE CLEARING SHIFT_REGISTER"


@cache
def weights() -> dict[str, dict[str, float]]:
    """For each family, the LUTs that one of each quantity takes."""
    return tomllib.loads(WEIGHTS_FILE.read_text())


def luts_of(quantities: Mapping[str, float], family: str) -> int:
    return round(sum(weights()[family][name] * amount for name, amount in quantities.items()))


def pipeline_quantities(layout: Layout, board: Board) -> dict[str, float]:
    """Bits of each kind of logic in an unrolled design."""
    work = layout.numbers("engine")
    found = {name.lower(): work.get(name, 0) for name in _PIPELINE_LOGIC.split()}
    return {
        **found,
        "unrolled": 1,
        "word": int(layout.front["WORDS"]),
        # Only on AMD parts does a carry pass through a bit without taking its LUT.
        "adder": work.get("ADDER" if board.uses_vivado else "CARRY", 0),
        "table": LUTS_PER_GATE * work.get("TABLE_GATES", 0),
    }


def engine_quantities(layout: Layout) -> dict[str, float]:
    front, engine = layout.numbers("front"), layout.numbers("engine")
    ways, lanes, terms = engine["WAYS"], engine["LANES"], engine["TERMS"]
    bits, sum_bits, serial = engine["VALUE_BITS"], engine["SUM_BITS"], front["SERIAL"]
    state_bits = front.get("STATE_BITS", 0)
    return {
        "serial" if serial else "parallel": 1,
        "way": ways * (not serial),
        "deep_bit": ways * bits * ("DEEP" in engine),
        "operand_bit": ways * bits * engine["HAS_OPERANDS"],
        "program_bit": sum(layout.memories[name][0] for name in ("RUN", "PASS")),
        "column": front["COLUMNS"],
        "slope": ways * front["SLOPES"] * (not serial),
        "serial_state_bit" if serial else "state_bit": ways * state_bits,
        "window_bit": ways * ways.bit_length() * bits * (front["WINDOW"] > 1),
        "value_bit": ways * bits,
        "sum_bit": ways * sum_bits,
        "lane_bit": lanes * sum_bits,
        "tree_bit": lanes * (terms - 1) * (bits + engine["WEIGHT_BITS"]),
        "segment_bit": ways * bits * ("SEGMENTS" in engine),
        "product_bit": ways * bits * engine["HAS_MULTIPLIER"],
    }
