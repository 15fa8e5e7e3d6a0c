"""What a monitor is estimated to take of a board, from its layout alone."""

from hls4ml_flow.boards.catalogue import Board, Memory, Multipliers, Needs, boards, find_board
from hls4ml_flow.boards.luts import engine_quantities, luts_of, pipeline_quantities
from hls4ml_flow.boards.sample_needs import with_sample_needs
from hls4ml_flow.monitor.regimes import CONDITION_BITS
from hls4ml_flow.verification.design import Area
from hls4ml_flow.verilog.layout import Layout
from hls4ml_flow.verilog.weights import low_memories

USUAL_BOARD = "pynq-z2"
"""Estimates are for this one unless another is named."""
FRAME_BYTES = 512
"""The UART bridge's buffer is at least this large."""


def needs_of(layout: Layout, board: Board) -> Needs:
    luts = luts_of(quantities(layout, board), board.family) + _tail_luts(layout.numbers("engine"))
    return _blocks(layout, board)._replace(luts=luts)


def _tail_luts(engine: dict[str, int]) -> int:
    """Four LUTs hold 64 words of three bits, and each bit has a multiplexer."""
    if not (tail := engine.get("TAIL_TILES")):
        return 0
    high_bits = engine["WEIGHT_BITS"] - sum(bits for bits, _ in low_memories(engine).values())
    width = engine["LANES"] * engine["TERMS"] * high_bits
    return width * -(-tail // 64) * 4 // 3 + width


def quantities(layout: Layout, board: Board) -> dict[str, float]:
    """What the LUTs are estimated from."""
    needs = _blocks(layout, board)
    found = pipeline_quantities(layout) if layout.is_unrolled else engine_quantities(layout)
    return found | {
        "bridge": bool(board.pins) * board.uses_vivado,  # The other families always have one.
        "table": _tables(layout, board)[1],
        "spectrum": needs.luts,
        "memory": sum(memory.luts for memory in board.memories_for(needs)),
        "split_product": board.dsps_for(needs) - sum(number for number, _, _ in needs.multipliers),
    }


def _blocks(layout: Layout, board: Board) -> Needs:
    if layout.is_unrolled:
        needs = Needs(products(layout), memories=_tables(layout, board)[0])
    else:
        needs = _engine_needs(layout)
    bridge = [Memory(8, frame_bytes(layout))] if board.pins else []
    return needs._replace(memories=[*needs.memories, *bridge])


def area_of(layout: Layout, board: Board | None) -> Area:
    board = board or find_board(USUAL_BOARD)
    needs = needs_of(layout, board)
    return Area(
        board=board.name,
        luts=board.luts_for(needs),
        dsps=board.dsps_for(needs),
        ram_blocks=board.ram_blocks_for(needs),
    )


def _engine_needs(layout: Layout) -> Needs:
    front, engine = layout.numbers("front"), layout.numbers("engine")
    ways, bits, slots = engine["WAYS"], engine["VALUE_BITS"], front["SLOTS"]
    array, banks = engine["LANES"] * engine["TERMS"], engine["TERMS"] // ways
    deep = "DEEP" in engine
    multipliers = [
        Multipliers(array, engine.get("FACTOR_BITS", bits), engine["WEIGHT_BITS"]),
        Multipliers(ways * engine["HAS_MULTIPLIER"], bits, bits),
        Multipliers(ways, bits, min(bits, 18) if deep else bits),  # See hf_square.
    ]
    if front["SERIAL"]:
        operand = max(front["DIFFERENCE_BITS"], CONDITION_BITS * bool(front["SLOPES"]))
        multipliers.append(Multipliers(1, operand, front["GAIN_BITS"]))
    else:
        if not deep or front["GAIN_BITS"] > 4:  # See hf_dsp.
            multipliers.append(Multipliers(ways, front["DIFFERENCE_BITS"], front["GAIN_BITS"]))
        multipliers.append(Multipliers(ways * front["SLOPES"], CONDITION_BITS, front["SLOPE_BITS"]))
    if "SEGMENTS" in engine:
        multipliers.append(Multipliers(ways, engine["SLOPE_BITS"], engine["OFFSET_BITS"] + 1))

    shapes = dict(layout.memories)
    for name, (low_bits, words) in low_memories(engine).items():
        shapes["TILE"] = shapes["TILE"][0] - array * low_bits, engine["TILES"]
        shapes[name] = array * low_bits, words
    if front["SERIAL"] and {"BOX", "LIMIT"} <= shapes.keys():  # They share one memory.
        (edge_bits, edges), (limit_bits, limits) = shapes.pop("BOX"), shapes["LIMIT"]
        shapes["LIMIT"] = max(edge_bits, limit_bits), edges + limits
    shapes["TILE"] = shapes["TILE"][0], engine["TILES"] - engine.get("TAIL_TILES", 0)
    memories = [Memory(*shape) for shape in shapes.values()]
    if "SEGMENT" in shapes:  # Each way has a copy.
        memories += [Memory(*shapes["SEGMENT"])] * (ways - 1)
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
    return with_sample_needs(Needs(multipliers, memories=memories), layout)


def frame_bytes(layout: Layout) -> int:
    """A buffer that holds a row with its padding and framing."""
    words = len(layout.inputs) + 2 * int(layout.front["WAYS"]) + 2
    return max(FRAME_BYTES, 2 ** (4 * words).bit_length())


def boards_that_fit(layout: Layout) -> list[str]:
    return [board.name for board in boards() if board.fits(needs_of(layout, board))]


def products(layout: Layout) -> list[Multipliers]:
    """Those of an unrolled design."""
    return [Multipliers(*found) for found in _counted(layout, "PRODUCTS_")]


def _tables(layout: Layout, board: Board) -> tuple[list[Memory], float]:
    """An unrolled design's tables that are cheaper in RAM blocks, and the LUTs of the others."""
    memories, luts = [], 0.0
    for number, width, depth in _counted(layout, "TABLES_"):
        (as_memory,) = board.memories_for(Needs(memories=[Memory(width, depth)]))
        # A few entries have few distinct columns, which share their LUTs.
        as_logic = min(width, 2 ** min(depth, 16) / 4) * max(
            1, depth / (64 if board.uses_vivado else 16)
        )
        if as_memory.blocks and as_memory.cost < as_logic:
            memories += [Memory(width, depth)] * number
        else:
            luts += number * as_logic
    return memories, luts


def _counted(layout: Layout, prefix: str) -> list[tuple[int, int, int]]:
    """How many there are of each size. A parameter's name holds the size."""
    sizes = {name: name.split("_")[1:] for name in layout.engine if name.startswith(prefix)}
    return [(int(layout.engine[name]), int(a), int(b)) for name, (a, b) in sizes.items()]
