"""What a monitor is estimated to take of a board, from its layout alone."""

from hls4ml_flow.boards.catalogue import FAMILIES, Board, Needs, boards, find_board
from hls4ml_flow.boards.deep import DEEPEST_IN_LUTS
from hls4ml_flow.boards.luts import LUTS_PER_GATE, engine_quantities, luts_of, pipeline_quantities
from hls4ml_flow.boards.memories import Memory
from hls4ml_flow.boards.products import products_of, split_adder_bits
from hls4ml_flow.boards.sample_needs import with_sample_needs
from hls4ml_flow.quantize.network import SCORE_BITS
from hls4ml_flow.unrolled.monitor import queue_bits
from hls4ml_flow.verification.design import Area
from hls4ml_flow.verilog.layout import Layout
from hls4ml_flow.verilog.monitor import RESULT_BITS
from hls4ml_flow.verilog.weights import low_memories

USUAL_BOARD = "pynq-z2"
"""Estimates are for this one unless another is named."""
FRAME_BYTES = 512
"""The UART bridge's buffer is at least this large."""
_QUEUED_BITS = RESULT_BITS - 1
"""An unrolled design's result and its TLAST, less two flags that it never sets."""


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
    needs, products = _blocks(layout, board), products_of(layout)
    ports = FAMILIES[board.family].dsp_bits
    found = pipeline_quantities(layout, board) if layout.is_unrolled else engine_quantities(layout)
    return found | {
        "bridge": bool(board.pins) * board.uses_vivado,  # The other families always have one.
        "spectrum": needs.luts,
        "memory": sum(memory.luts for memory in board.memories_for(needs)),
        "thin_bit": products.thin_bits,
        "split_bit": products.adder_bits
        + sum(split_adder_bits(whole, ports) for whole in needs.multipliers),
    }


def _blocks(layout: Layout, board: Board) -> Needs:
    """With only the spectrum's LUTs, before their weight."""
    memories = _pipeline_memories(layout) if layout.is_unrolled else _engine_memories(layout)
    bridge = [Memory(8, frame_bytes(layout))] if board.pins else []
    needs = Needs(products_of(layout).multipliers, memories=[*memories, *bridge])
    return with_sample_needs(needs, layout, board)


def area_of(layout: Layout, board: Board | None) -> Area:
    board = board or find_board(USUAL_BOARD)
    needs = needs_of(layout, board)
    return Area(
        board=board.name,
        luts=board.luts_for(needs),
        dsps=board.dsps_for(needs),
        ram_blocks=board.ram_blocks_for(needs),
    )


def _pipeline_memories(layout: Layout) -> list[Memory]:
    queue = Memory(_QUEUED_BITS, 2 ** queue_bits(layout))
    levels = [Memory(SCORE_BITS, int(layout.back["REGIMES"]))] * 4  # Two, with two readers each.
    tables = [
        Memory(width, depth, as_logic=LUTS_PER_GATE * gates)
        for number, width, depth, gates in layout.counted("TABLES")
        for _ in range(number)
    ]
    return [queue, *levels, *tables]


def _engine_memories(layout: Layout) -> list[Memory]:
    front, engine = layout.numbers("front"), layout.numbers("engine")
    ways, bits, slots = engine["WAYS"], engine["VALUE_BITS"], front["SLOTS"]
    array, banks = engine["LANES"] * engine["TERMS"], engine["TERMS"] // ways

    shapes = dict(layout.memories)
    for name, (low_bits, words) in low_memories(engine).items():
        shapes["TILE"] = shapes["TILE"][0] - array * low_bits, engine["TILES"]
        shapes[name] = array * low_bits, words
    if front["SERIAL"] and {"BOX", "LIMIT"} <= shapes.keys():  # They share one memory.
        (edge_bits, edges), (limit_bits, limits) = shapes.pop("BOX"), shapes["LIMIT"]
        shapes["LIMIT"] = max(edge_bits, limit_bits), edges + limits
    shapes["TILE"] = shapes["TILE"][0], engine["TILES"] - engine.get("TAIL_TILES", 0)
    weights = [Memory(*shapes.pop(name)) for name in [*shapes] if name.startswith(("TILE", "LOW"))]
    memories = [Memory(*shape) for shape in shapes.values()]
    if "SEGMENT" in shapes:  # Each way has a copy.
        memories += [Memory(*shapes["SEGMENT"])] * (ways - 1)
    memories += [Memory(ways * bits, engine["WORDS"])] * banks
    memories += [Memory(ways * bits, engine["WORDS"] * banks)] * engine["HAS_OPERANDS"]
    if front["WINDOW"] > 1:
        ring = 2 ** (front["WINDOW"] * front["ROW"] + ways - 1).bit_length()
        memories += [Memory(bits, slots * ring // ways, one_address=True)] * ways
        memories.append(Memory(ring.bit_length() + front["WINDOW"].bit_length(), slots))
    # Debounce. Yosys keeps that of one or two machines in flip-flops.
    memories.append(Memory(1, 32 * slots) if front["SERIAL"] and slots > 2 else Memory(31, slots))
    if "BASELINE_ROWS" in front:
        width, depth = ways * front["STATE_BITS"], 2 * slots * front["GROUPS"]
        states = Memory(2 * width, depth)
        if front["SERIAL"]:
            states = Memory(width, 2 * depth, single_port=True)
        memories += [states, Memory(front["BASELINE_ROWS"].bit_length() + 3, slots)]
    if "DEEP" in engine:
        memories = [one._replace(in_luts=one.depth <= DEEPEST_IN_LUTS) for one in memories]
    return [*weights, *memories]


def frame_bytes(layout: Layout) -> int:
    """A buffer that holds a row with its padding and framing."""
    words = len(layout.inputs) + 2 * int(layout.front["WAYS"]) + 2
    return max(FRAME_BYTES, 2 ** (4 * words).bit_length())


def boards_that_fit(layout: Layout) -> list[str]:
    return [board.name for board in boards() if board.fits(needs_of(layout, board))]
