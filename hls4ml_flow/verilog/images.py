"""Memory contents as `$readmemh` files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Parameters = dict[str, int | str]


@dataclass(frozen=True)
class Image:
    bits: NDArray[np.uint8]
    """Shape (words, width), lowest bit first."""

    @classmethod
    def pack(cls, fields: Sequence[tuple[ArrayLike, int]], ways: int = 1) -> Self:
        """Each entry takes one value from each field, lowest first; `ways` entries make a word."""
        columns = []
        for values, width in fields:
            octets = np.ascontiguousarray(values, "<i8").reshape(-1, 1).view(np.uint8)
            columns.append(np.unpackbits(octets, axis=1, count=width, bitorder="little"))
        entries = np.hstack(columns)
        return cls(entries.reshape(-1, ways * entries.shape[1]))

    @property
    def depth(self) -> int:
        return len(self.bits)

    def compacted(self, prefix: str) -> tuple["Image", Parameters]:
        """Only the bits that vary, and the `hf_rom` parameters that restore the others."""
        stored = (self.bits != self.bits[0]).any(axis=0)
        stored[0] |= not stored.any()
        width = len(stored)
        masks = _hexadecimal(np.array([stored, self.bits[0] & ~stored], np.uint8))
        names = (f"{prefix}_STORED", f"{prefix}_CONSTANT")
        return Image(self.bits[:, stored]), {
            name: f"{width}'h{mask}" for name, mask in zip(names, masks, strict=True)
        }

    def write(self, path: Path) -> None:
        path.write_text("\n".join(_hexadecimal(self.bits)) + "\n")


def _hexadecimal(bits: NDArray[np.uint8]) -> list[str]:
    octets = np.packbits(bits, axis=1, bitorder="little")[:, ::-1]
    text, stride, digits = octets.tobytes().hex(), 2 * octets.shape[1], -(-bits.shape[1] // 4)
    return [text[end - digits : end] for end in range(stride, len(text) + 1, stride)]
