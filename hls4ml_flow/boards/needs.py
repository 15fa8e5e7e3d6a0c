"""What a monitor is estimated to take of a board, from its layout alone."""

from hls4ml_flow.boards.catalogue import Board, Memory, Multipliers, Needs, boards
from hls4ml_flow.boards.sample_needs import with_sample_needs
from hls4ml_flow.monitor.regimes import CONDITION_BITS
from hls4ml_flow.verilog.images import Parameters
from hls4ml_flow.verilog.layout import Layout

FRAME_BYTES = 512
"""The UART bridge's buffer is at least this large."""


def needs_of(layout: Layout, board: Board) -> Needs:
    front, engine = _numbers(layout.front), _numbers(layout.engine)
    ways, bits, slots = engine["WAYS"], engine["VALUE_BITS"], front["SLOTS"]
    array, banks = engine["LANES"] * engine["TERMS"], engine["TERMS"] // ways
    multipliers = [
        Multipliers(array, bits, engine["WEIGHT_BITS"]),
        Multipliers(ways * (1 + engine["HAS_MULTIPLIER"]), bits, bits),
    ]
    if front["SERIAL"]:
        operand = max(front["DIFFERENCE_BITS"], CONDITION_BITS * bool(front["SLOPES"]))
        multipliers.append(Multipliers(1, operand, front["GAIN_BITS"]))
    else:
        multipliers.append(Multipliers(ways, front["DIFFERENCE_BITS"], front["GAIN_BITS"]))
        multipliers.append(Multipliers(ways * front["SLOPES"], CONDITION_BITS, front["SLOPE_BITS"]))
    if "SEGMENTS" in engine:
        multipliers.append(Multipliers(ways, engine["SLOPE_BITS"], engine["OFFSET_BITS"] + 1))

    memories = [Memory(*shape) for shape in layout.memories.values()]
    memories += [Memory(ways * bits, engine["WORDS"])] * banks
    memories += [Memory(ways * bits, engine["WORDS"] * banks)] * engine["HAS_OPERANDS"]
    if front["WINDOW"] > 1:
        ring = 2 ** (front["WINDOW"] * front["ROW"] + ways - 1).bit_length()
        memories += [Memory(bits, slots * ring // ways)] * ways
        memories.append(Memory(ring.bit_length() + front["WINDOW"].bit_length(), slots))
    # Debounce. Yosys keeps that of one or two machines in flip-flops.
    memories.append(Memory(1, 32 * slots) if front["SERIAL"] and slots > 2 else Memory(31, slots))
    if "BASELINE_ROWS" in front:
        width, depth = ways * front["STATE_BITS"], 2 * slots * front["GROUPS"]
        states = Memory(width, 2 * depth, True) if front["SERIAL"] else Memory(2 * width, depth)
        memories += [states, Memory(front["BASELINE_ROWS"].bit_length() + 3, slots)]
    if board.pins:
        memories.append(Memory(8, frame_bytes(layout)))
    needs = Needs(multipliers, memories=memories, luts=_luts(front, engine))
    return with_sample_needs(needs, layout)


def frame_bytes(layout: Layout) -> int:
    """A buffer that holds a row with its padding and framing."""
    front = _numbers(layout.front)
    words = front["COLUMNS"] + front["FEATURES"] + 2 * front["WAYS"] + 2
    return max(FRAME_BYTES, 2 ** (4 * words).bit_length())


def boards_that_fit(layout: Layout) -> list[str]:
    return [board.name for board in boards() if board.fits(needs_of(layout, board))]


def _luts(front: dict[str, int], engine: dict[str, int]) -> int:
    """Four-input LUTs with their flip-flops. Fitted to a few designs, so only a guide."""
    bits, sum_bits = engine["VALUE_BITS"], engine["SUM_BITS"]
    way = 14 * sum_bits + 35 * bits + (10 if front["SERIAL"] else 22) * front.get("STATE_BITS", 0)
    way += 25 * bits * (("SEGMENTS" in engine) + engine["HAS_MULTIPLIER"])
    way += 5 * bits * (front["WINDOW"] > 1)
    way += 0 if front["SERIAL"] else 150 * front["SLOPES"]
    array = engine["LANES"] * (2 * sum_bits + engine["TERMS"] * (bits + engine["WEIGHT_BITS"]))
    fixed = 2080 if front["SERIAL"] else 2750
    return fixed + 90 * front["COLUMNS"] + engine["WAYS"] * way + array


def _numbers(parameters: Parameters) -> dict[str, int]:
    return {name: value for name, value in parameters.items() if isinstance(value, int)}
