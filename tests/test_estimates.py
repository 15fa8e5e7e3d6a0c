"""Area estimates against counts from Yosys 0.69. `benchmarks/estimates.py` synthesises afresh."""

import numpy as np
import pytest
from hls4ml_flow.models.dense import random_layers, save_onnx

from hls4ml_flow import build
from hls4ml_flow.boards.catalogue import Needs, find_board
from hls4ml_flow.boards.memories import Memory
from hls4ml_flow.unrolled.netlist import Netlist
from hls4ml_flow.unrolled.stages import ADDER


@pytest.mark.parametrize(
    ("board", "memory", "blocks"),
    [
        ("icebreaker", Memory(11, 1175), 4),
        ("pynq-z2", Memory(25, 65), 0),
        ("pynq-z2", Memory(17, 192, one_address=True), 0),
        ("pynq-z2", Memory(24, 204, as_logic=77), 0),
        ("ulx3s-85f", Memory(24, 204, as_logic=306), 1),
        ("ulx3s-85f", Memory(108, 40), 3),
        ("ulx3s-85f", Memory(108, 40, in_luts=True), 0),
    ],
)
def test_a_memory_goes_where_yosys_puts_it(board, memory, blocks):
    assert find_board(board).ram_blocks_for(Needs(memories=[memory])) == blocks


def test_a_deep_engine_has_thin_pieces_and_short_memories_in_luts(tmp_path):
    model = save_onnx(random_layers([48, 40, 8, 40, 48]), tmp_path / "model.onnx")
    rows = np.random.default_rng(0).normal(size=(200, 48))
    options = {"board": "ulx3s-85f", "clock": 85, "multipliers": 32, "tolerance": 0.001}
    record = build(model, tmp_path / "build", data=rows, **options).record
    assert record.layout.engine["VALUE_BITS"] == 21
    area = record.hardware.estimated_area
    assert (area.dsps, area.luts) == (36, pytest.approx(14_815, rel=0.15))


@pytest.mark.parametrize(("stage_adders", "fits_a_block"), [(1, True), (8, False)])
def test_a_table_needs_a_register_beside_it_to_be_a_ram_block(stage_adders, fits_a_block):
    netlist = Netlist(ADDER * stage_adders)
    a, b = (netlist.port(name, 0, 511) for name in "ab")
    netlist.add(netlist.look_up(netlist.add(a, b), [at * at for at in range(1024)]), a)
    (kind,) = netlist.tables()
    assert kind.startswith("TABLES_20_1024" if fits_a_block else "TABLE_GATES")
