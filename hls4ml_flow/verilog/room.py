"""Hardware sizes that leave room for a retrained model, or that deployed hardware already has."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.errors import FlowError
from hls4ml_flow.quantize.arithmetic import DSP_BITS
from hls4ml_flow.verilog.images import Image, Parameters
from hls4ml_flow.verilog.instructions import layout
from hls4ml_flow.verilog.program import Program
from hls4ml_flow.verilog.weights import (
    BLOCK_WORDS,
    LOW_MEMORIES,
    best_low_bits,
    fine_tiles,
    low_memories,
)

_SAME_SHAPE = "Train it with the same layers and options"
_REMEDIES = {
    "BASELINE_ROWS": "Train it with the same --baseline-rows",
    "SMOOTHING_SHIFT": "Train it with the same --smoothing-shift",
    "WINDOW": "Train it with the same window",
    "REGIMES": "Train it on no more conditions than before",
    "SLOPES": "Train it with the same --conditioning",
}


def misfit(cause: str, remedy: str = _SAME_SHAPE, how: str = "") -> FlowError:
    return FlowError(
        f"The model does not fit the deployed hardware: {cause}. {remedy}, or build without --like "
        f"{how}and deploy a new bitstream."
    )


@dataclass(frozen=True)
class Room:
    """Sizes the parameters of one module."""

    deployed: Mapping[str, int | str] | None = None
    spare_bits: int = 0
    """What the user adds to every width of new hardware."""

    def size(self, name: str, needed: int, spare: int = 0) -> int:
        if self.deployed is None:
            return needed + spare
        if (present := int(self.deployed.get(name, 0))) < needed:
            raise _differing(name, needed, present)
        return present

    def bits(self, name: str, needed: int, spare: int) -> int:
        return self.size(name, needed, spare + self.spare_bits)

    def factor_bits(self, name: str, needed: int, spare: int) -> int:
        """For a multiplier's input, where room that nobody asked for must not cost a DSP block."""
        return self.bits(name, needed, min(spare, -needed % DSP_BITS))

    def check(self, parameters: Parameters) -> Parameters:
        """What has no room to vary must be as it was deployed."""
        deployed = parameters if self.deployed is None else self.deployed
        for name in {**parameters, **deployed}:
            if parameters.get(name, 0) != deployed.get(name, 0):
                raise _differing(name, parameters.get(name, 0), deployed.get(name, 0))
        return parameters


def refit(program: Program, room: Room) -> Program:
    """The same program, packed into an engine with this room."""
    old, ways = program.parameters, program.shape.ways
    images = {name: image.expanded(name, old) for name, image in program.images.items()}
    needed = {name: value for name, value in old.items() if isinstance(value, int)}
    # Weights that round to zero shorten a run, and equal biases are stored once.
    sizes = {
        "WEIGHT_BITS": room.size("WEIGHT_BITS", needed["WEIGHT_BITS"]),
        "SUM_BITS": room.bits("SUM_BITS", needed["SUM_BITS"], 2),
        "BIAS_BITS": room.bits("BIAS_BITS", needed["BIAS_BITS"], 2),
        "TILES": room.size("TILES", needed["TILES"], needed["TILES"] // 64 + 4),
        "BIASES": room.size("BIASES", needed["BIASES"], needed["BIASES"] // 16 + 4),
    }

    def resized(name: str, depth: str, widths: list[str]) -> Image:
        wider = images[name].widened([(needed[width], sizes[width]) for width in widths])
        return wider.padded(sizes[depth])

    images["TILE"] = resized("TILE", "TILES", ["WEIGHT_BITS"] * program.shape.multipliers)
    # Its address comparison slows a deep engine, and a short memory has no RAM block to save.
    if not program.shape.deep or sizes["TILES"] > BLOCK_WORDS:
        sizes |= _low_memories(images["TILE"], sizes["WEIGHT_BITS"], room)
    images["BIAS"] = resized("BIAS", "BIASES", ["BIAS_BITS"] * ways)
    varying = {"BIAS": np.ones(images["BIAS"].width, bool)}
    if "SEGMENT" in images:
        sizes |= {
            "SEGMENTS": room.size("SEGMENTS", needed["SEGMENTS"]),
            "BASE_BITS": room.size("BASE_BITS", needed["BASE_BITS"], 1),
            "SLOPE_BITS": room.size("SLOPE_BITS", needed["SLOPE_BITS"], 1),
            "LINE_BITS": room.size("LINE_BITS", needed["LINE_BITS"], 1),
        }
        images["SEGMENT"] = resized("SEGMENT", "SEGMENTS", ["BASE_BITS", "SLOPE_BITS"])
        # A base's lowest bits are zero in every table.
        varying["SEGMENT"] = np.logical_or.accumulate(images["SEGMENT"].bits.any(axis=0))
    room.check(
        {name: value for name, value in old.items() if name in needed} | sizes | _masks(room)
    )

    reach = {"weight_address": sizes["TILES"] - 1, "bias_address": sizes["BIASES"] - 1}
    reach |= {"read_address": needed["WORDS"] - 1, "sum_limit.watched": 1}
    reach |= {"table_limit.watched": int("SEGMENT" in images)}
    reach |= {"combine_limit.watched": needed["HAS_OPERANDS"]}
    for name, struct in (("RUN", "run_t"), ("PASS", "pass_t")):
        varying[name] = _varying_bits(images[name], struct, reach)
    parameters: Parameters = {**old, **sizes}
    for name, may_vary in varying.items():
        if room.deployed is None:
            images[name], masks = images[name].compacted(name, may_vary)
        elif (packed := images[name].compacted_as(name, room.deployed)) is None:
            raise misfit(f"its {name.lower()} memory needs bits that the hardware does not store")
        else:
            images[name], masks = packed, {}
        parameters |= masks
    return replace(program, parameters=parameters | _masks(room), images=images)


def _low_memories(tiles: Image, weight_bits: int, room: Room) -> dict[str, int]:
    if room.deployed is None:
        widths = best_low_bits(tiles, weight_bits)
    else:
        widths = [bits for bits, _ in low_memories(room.deployed).values()]
    counts, sizes = fine_tiles(tiles, weight_bits), dict[str, int]()
    for name, bits, end in zip(LOW_MEMORIES, widths, accumulate(widths), strict=False):
        needed = counts[end]
        spare = min(needed // 64 + 4, tiles.depth - needed - 1)
        sizes |= {f"{name}_BITS": bits, f"{name}_TILES": room.size(f"{name}_TILES", needed, spare)}
    return sizes


def _masks(room: Room) -> Parameters:
    return {name: value for name, value in (room.deployed or {}).items() if isinstance(value, str)}


def _varying_bits(image: Image, struct: str, reach: Mapping[str, int]) -> NDArray[np.bool_]:
    """The bits of an instruction that other weights for the same layers could set."""
    margins = {"wait_cycles": 4, "more_steps": 1, "shift": 3, "product_shift": 3, "table_centre": 0}
    varying, low = np.zeros(image.width, bool), 0
    for name, width in reversed(layout(struct).items()):
        largest = int((image.bits[:, low : low + width] @ 2 ** np.arange(width)).max())
        if name in margins and (largest or struct == "run_t"):
            varying[low : low + min(width, (largest + margins[name]).bit_length())] = True
        varying[low : low + min(width, reach.get(name, 0).bit_length())] = True
        low += width
    return varying


def _differing(name: str, needed: int | str, present: int | str) -> FlowError:
    cause = f"its {name.lower().replace('_', ' ')} must be {needed}, and the hardware has {present}"
    if name.endswith("_BITS"):
        return misfit(cause, "Train it on data more like the first", "but with more --spare-bits, ")
    return misfit(cause, _REMEDIES.get(name, _SAME_SHAPE))
