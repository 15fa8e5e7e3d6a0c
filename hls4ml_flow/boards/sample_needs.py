"""What a spectrum front end is estimated to take of a board."""

from hls4ml_flow.boards.catalogue import FAMILIES, Board, Multipliers, Needs
from hls4ml_flow.boards.memories import Memory
from hls4ml_flow.verilog.layout import Layout

_RING_BITS = 25


def with_sample_needs(needs: Needs, layout: Layout, board: Board) -> Needs:
    if not layout.samples:
        return needs
    given = layout.numbers("samples")
    units, bits, channels = given["UNITS"], given["BITS"], given["CHANNELS"]
    ring, bands = 2 << given["STAGES"], given["BANDS"] + given.get("ENVELOPE_BANDS", 0)
    entries = ring // 8 + 66 + bands  # See TABLE_DEPTH in hf_spectrum_unit.
    as_logic = (bits - 1) * entries / 2 ** FAMILIES[board.family].lut_inputs
    memories = [Memory(bits - 1, entries, as_logic=as_logic)]
    if given["FOLDED"]:
        half = (bits + 1) // 2 + 1
        multipliers = Multipliers(units, half, half)
        memories.append(Memory(bits, (channels + 1) * ring, single_port=True))
    else:
        multipliers = Multipliers(units, bits, bits)
        memories += [Memory(_RING_BITS, channels * ring), Memory(bits, ring)]
    if units > 1:
        memories.append(Memory(32, channels * (bands + 3 * given["HAS_STATISTICS"]) + 1))
    unit = 24 * bits + 30 * given["STAGES"] + 30 * given["COLUMNS"] + 130 * given["FOLDED"]
    unit += 230 * given["HAS_STATISTICS"] + 70 * ("CARRIER_LAST" in given)
    unit += 60 * ("SPEED_WORD" in given)
    i2s = 10 + 48 * channels  # Whatever `--samples` will be, so that a build fits with either.
    return needs._replace(
        multipliers=[*needs.multipliers, multipliers],
        memories=[*needs.memories, *memories * units],
        luts=needs.luts + units * unit + 40 * (channels + given["COLUMNS"]) + 80 + i2s,
    )
