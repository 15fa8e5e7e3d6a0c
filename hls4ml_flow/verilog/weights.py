"""The memories of `hf_weights.sv`: one for all tiles, and shorter ones for the low bits of some."""

from collections.abc import Mapping
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.quantize.widths import MOST_WIDTHS
from hls4ml_flow.records import Ints
from hls4ml_flow.verilog.images import Image

BLOCK_WORDS = 512
"""Of a RAM block at its widest."""
LOW_MEMORIES = [f"LOW{number}" for number in range(MOST_WIDTHS - 1)]
_LEAST_SAVING = 2**14
"""In bits. A further memory can cost a block RAM, so it must save one."""


def finest_first(tiles: Ints, runs: list[dict[str, int]]) -> Ints:
    """The tiles, with those that use the lowest bits first. The runs' addresses follow them."""
    continues = np.zeros(len(tiles), bool)
    for run in runs:
        continues[run["weight_address"] + 1 :][: run["more_steps"]] = True
    used = np.bitwise_or.reduce(tiles.reshape(len(tiles), -1), axis=1)
    used = np.bitwise_or.reduceat(used, np.flatnonzero(~continues))
    lowest_bit = np.where(used, used & -used, np.iinfo(np.int64).max)
    order = np.argsort(lowest_bit[np.cumsum(~continues) - 1], kind="stable")
    addresses = order.argsort().tolist()
    for run in runs:
        run["weight_address"] = addresses[run["weight_address"]]
    return tiles[order]


def low_memories(engine: Mapping[str, int | str]) -> dict[str, tuple[int, int]]:
    """For each one that this engine has, lowest first: its bits of a weight, and its words."""
    names = (name for name in LOW_MEMORIES if f"{name}_BITS" in engine)
    return {n: (int(engine[f"{n}_BITS"]), int(engine[f"{n}_TILES"]) + 1) for n in names}


def fine_tiles(tiles: Image, weight_bits: int) -> list[int]:
    """For each number of low bits, from 0, how many leading tiles must store them."""
    used = np.logical_or.accumulate(_by_weight(tiles, weight_bits).any(axis=1), axis=1)
    ends = (used * np.arange(1, tiles.depth + 1)[:, None]).max(axis=0)
    return [0, *ends[:-1].tolist()]


def best_low_bits(tiles: Image, weight_bits: int) -> list[int]:
    """How many bits of a weight each low memory should hold, lowest first."""
    needed, count = fine_tiles(tiles, weight_bits), tiles.width // weight_bits
    # On average, the last half of a row of RAM blocks stays empty.
    price = max(_LEAST_SAVING, count * BLOCK_WORDS // 2)

    def saving(ends: tuple[int, ...]) -> int:
        spans = pairwise((0, *ends))
        return sum((b - a) * (tiles.depth - needed[b] - 1) * count - price for a, b in spans)

    steps = np.flatnonzero(np.diff([*needed, tiles.depth])).tolist()
    options = (ends for size in range(MOST_WIDTHS) for ends in combinations(steps, size))
    return list(map(int, np.diff([0, *max(options, key=saving)])))


def weight_memories(tiles: Image, engine: Mapping[str, int | str]) -> dict[str, Image]:
    """What an engine with these parameters stores of the tiles."""
    found = _by_precision(tiles, engine)
    if tail := int(engine.get("TAIL_TILES", 0)):
        bits = found["TILE"].bits
        found |= {"TILE": Image(bits[:-tail]), "TAIL": Image(bits[-tail:])}
    return found


def short_tail(tiles: int) -> int:
    """The words beyond whole rows of RAM blocks, if so few that LUTs hold them more cheaply."""
    tail = tiles % BLOCK_WORDS
    return tail if tiles > BLOCK_WORDS and tail <= BLOCK_WORDS // 4 else 0


def _by_precision(tiles: Image, engine: Mapping[str, int | str]) -> dict[str, Image]:
    bits, found = _by_weight(tiles, int(engine["WEIGHT_BITS"])), {}
    for name, (count, words) in low_memories(engine).items():
        found[name], bits = Image(bits[:words, :, :count].reshape(words, -1)), bits[..., count:]
    return {"TILE": Image(bits.reshape(tiles.depth, -1)), **found}


def _by_weight(tiles: Image, weight_bits: int) -> NDArray[np.uint8]:
    return tiles.bits.reshape(tiles.depth, -1, weight_bits)
