import pytest

from hls4ml_flow import FlowError
from hls4ml_flow.boards.catalogue import Multipliers, Needs, boards, find_board
from hls4ml_flow.boards.memories import Memory
from hls4ml_flow.sources import FIRMWARE

ICEBREAKER = (FIRMWARE / "boards" / "icebreaker.toml").read_text()


def test_boards_are_listed_smallest_first():
    names = ["icebreaker", "arty-a7-35t", "pynq-z2", "arty-a7-100t", "ulx3s-85f", "kv260"]
    assert [board.name for board in boards()] == names


def test_wide_products_take_several_dsp_blocks():
    needs = Needs([Multipliers(3, 18, 24)])
    counts = [find_board(name).dsps_for(needs) for name in ("icebreaker", "ulx3s-85f", "pynq-z2")]
    assert counts == [6, 6, 3]
    assert find_board("icebreaker").shortfalls(Needs([Multipliers(3, 20, 24)])) == [
        "12 DSP blocks of 8"
    ]


def test_memory_counts_whole_blocks():
    board = find_board("icebreaker")
    assert board.ram_blocks_for(Needs(memories=[Memory(192, 8), Memory(12, 640)])) == 12 + 3
    assert board.fits(Needs(memory_bits=30 * 4096))
    assert not board.fits(Needs(memory_bits=30 * 4096 + 1))


def test_users_add_boards_by_path_or_by_folder(tmp_path, monkeypatch):
    (tmp_path / "mine.toml").write_text(ICEBREAKER.replace('"35"', '"20"'))
    assert find_board(tmp_path / "mine.toml").pins.clock == "20"
    with pytest.raises(FlowError, match=r"no board 'mine'.*icebreaker"):
        find_board("mine")
    monkeypatch.setenv("HLS4ML_FLOW_BOARDS", str(tmp_path))
    assert find_board("mine") in boards()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"35"', '"35]; exec ls"', "pins.clock"),
        ('tx = "9"', 'tx = "6"', "pin 6 is given twice"),
        ("format = 1", "format = 2", "format"),
        ('package = "sg48"', "", "needs a package"),
        ("luts", "lutz", "luts"),
        ("[pins]", "[pins", "not valid TOML"),
    ],
)
def test_a_bad_board_file_is_explained(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text(ICEBREAKER.replace(old, new))
    with pytest.raises(FlowError, match=message):
        find_board(tmp_path / "mine.toml")
