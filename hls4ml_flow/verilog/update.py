"""The image that a field update loads, and the hardware that takes it and tests itself."""

import re
import struct
import zlib
from collections.abc import Mapping
from functools import cache

import numpy as np

from hls4ml_flow.quantize.network import FixedNetwork
from hls4ml_flow.sources import FIRMWARE
from hls4ml_flow.verilog.images import Image, Parameters
from hls4ml_flow.verilog.schedule import ceil_div

FORMAT = 1
"""Part of every hardware id. Raise it when the RTL reads any memory or section differently."""
MAGIC = b"HFIM"
SIGNATURE_BITS = 16
_CRC_POLYNOMIAL = 0xEDB88320
_ABSENT = Image(np.zeros((1, 1), np.uint8))


@cache
def section_names() -> tuple[str, ...]:
    source = (FIRMWARE / "common" / "hf_load_pkg.sv").read_text()
    return tuple(re.findall(r"localparam logic \[3:0\] (\w+) =", source))


def sections(memories: Mapping[str, Image], hardware_id: int) -> list[Image]:
    """In the loader's order. The last one is blank, and ends the image on a whole word."""
    assert set(memories) <= set(section_names())
    known = {**memories, "HARDWARE": Image.pack([(hardware_id, 32)])}
    found = [known.get(name, _ABSENT) for name in section_names()[:-1]]
    padding = -sum(section.bits.size for section in found) % 32
    return [*found, Image(np.zeros((1, padding + 32), np.uint8))]


def loader_parameters(parts: list[Image]) -> Parameters:
    def vector(values: list[int], bits: int) -> str:
        assert max(values) < 2**bits
        return f"{bits * len(values)}'h" + "".join(f"{v:0{bits // 4}x}" for v in reversed(values))

    last_bits, last_addresses = [s.width - 1 for s in parts], [s.depth - 1 for s in parts]
    return {
        "LAST_BITS": vector(last_bits, 16),
        "LAST_ADDRESSES": vector(last_addresses, 24),
        "BIT_BITS": max(last_bits).bit_length(),
        "ADDRESS_BITS": max(last_addresses).bit_length(),
    }


def image_file(parts: list[Image], hardware_id: int, design_id: int) -> bytes:
    """A header for drivers, then the words for the `image` register."""
    bits = np.concatenate([section.bits[:, ::-1].ravel() for section in parts])
    body = np.packbits(bits[:-32], bitorder="little").tobytes()
    body += struct.pack("<I", zlib.crc32(body))
    return struct.pack("<4s4I", MAGIC, FORMAT, hardware_id, design_id, len(body) // 4) + body


def self_test_signature(network: FixedNetwork, ways: int) -> int:
    """What `hf_self_test` must find, by the integer reference."""
    bits, groups = network.bits, ceil_div(network.inputs, ways)
    count = bits - 2  # Half scale at most, as only the front end flags an input at a rail.
    states = [2**32 - 1]
    while len(states) < count * groups:
        states.append(states[-1] >> 1 ^ _CRC_POLYNOMIAL * (states[-1] & 1))
    doubled = np.array(states, np.uint64).reshape(count, groups, 1) * np.uint64(2**32 + 1)
    noise = (doubled >> 3 * np.arange(ways, dtype=np.uint64)).astype(np.int64).reshape(count, -1)
    mask = 2 ** np.arange(count, 0, -1)[:, None] - 1
    rows = np.where(noise >> bits - 1 & 1, noise | ~mask, noise & mask)
    signature = 0
    for score in network.score(rows[:, : network.inputs])[0].tolist():
        signature = (signature << 1 | signature >> 15) ^ score ^ score >> 16
        signature &= 2**SIGNATURE_BITS - 1
    return signature
