"""The memories of `hf_weights.sv`: one for all tiles, and one for the low bits of some."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.records import Ints
from hls4ml_flow.verilog.images import Image

BLOCK_WORDS = 512
"""Of a RAM block at its widest."""
_LEAST_SAVING = 2**14
"""In bits. A second memory can cost a block RAM, so it must save one."""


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


def fine_tiles(tiles: Image, weight_bits: int) -> list[int]:
    """For each number of low bits, from 0, how many leading tiles must store them."""
    used = np.logical_or.accumulate(_by_weight(tiles, weight_bits).any(axis=1), axis=1)
    ends = (used * np.arange(1, tiles.depth + 1)[:, None]).max(axis=0)
    return [0, *ends[:-1].tolist()]


def best_low_bits(tiles: Image, weight_bits: int) -> int:
    counts = np.array(fine_tiles(tiles, weight_bits)) + 1
    savings = np.arange(weight_bits) * (tiles.depth - counts) * (tiles.width // weight_bits)
    return int(savings.argmax()) if savings.max() >= _LEAST_SAVING else 0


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
    if not (low_bits := int(engine.get("LOW_BITS", 0))):
        return {"TILE": tiles}
    bits = _by_weight(tiles, int(engine["WEIGHT_BITS"]))
    low, high = (part.reshape(tiles.depth, -1) for part in np.split(bits, [low_bits], axis=2))
    return {"TILE": Image(high), "LOW": Image(low[: int(engine["FINE_TILES"]) + 1])}


def _by_weight(tiles: Image, weight_bits: int) -> NDArray[np.uint8]:
    return tiles.bits.reshape(tiles.depth, -1, weight_bits)
