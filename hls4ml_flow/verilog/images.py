"""Memory contents as `$readmemh` files."""

from collections.abc import Mapping, Sequence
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

    @property
    def width(self) -> int:
        return int(self.bits.shape[1])

    def padded(self, depth: int) -> "Image":
        return Image(np.pad(self.bits, ((0, depth - self.depth), (0, 0))))

    def widened(self, fields: Sequence[tuple[int, int]]) -> "Image":
        """Each signed field of a word, lowest first, extended from one width to the other."""
        starts = np.cumsum([0, *(old for old, _ in fields)])
        columns = [
            start + np.minimum(np.arange(new), old - 1)
            for start, (old, new) in zip(starts, fields, strict=False)
        ]
        return Image(self.bits[:, np.concatenate(columns)])

    def expanded(self, prefix: str, parameters: Mapping[str, int | str]) -> "Image":
        """The whole words that `compacted` was given."""
        if f"{prefix}_STORED" not in parameters:
            return self
        stored, constant = _masks(prefix, parameters)
        bits = np.tile(constant, (self.depth, 1)).astype(np.uint8)
        bits[:, stored] = self.bits
        return Image(bits)

    def compacted_as(self, prefix: str, parameters: Mapping[str, int | str]) -> "Image | None":
        """The bits that an existing `hf_rom` stores, if its constants are right for the rest."""
        stored, constant = _masks(prefix, parameters)
        fits = len(stored) == self.width and (self.bits == constant)[:, ~stored].all()
        return Image(self.bits[:, stored]) if fits else None

    def compacted(self, prefix: str, may_vary: ArrayLike = False) -> tuple["Image", Parameters]:
        """Only the bits that vary, and the `hf_rom` parameters that restore the others."""
        stored = (self.bits != self.bits[0]).any(axis=0) | np.asarray(may_vary)
        stored[0] |= not stored.any()
        width = len(stored)
        masks = _hexadecimal(np.array([stored, self.bits[0] & ~stored], np.uint8))
        names = (f"{prefix}_STORED", f"{prefix}_CONSTANT")
        return Image(self.bits[:, stored]), {
            name: f"{width}'h{mask}" for name, mask in zip(names, masks, strict=True)
        }

    def write(self, path: Path) -> None:
        path.write_text("\n".join(_hexadecimal(self.bits)) + "\n")


def _masks(prefix: str, parameters: Mapping[str, int | str]) -> list[NDArray[np.bool_]]:
    literals = (str(parameters[f"{prefix}_{name}"]).split("'h") for name in ("STORED", "CONSTANT"))
    return [
        np.array([digit == "1" for digit in f"{int(value, 16):0{width}b}"[::-1]])
        for width, value in literals
    ]


def _hexadecimal(bits: NDArray[np.uint8]) -> list[str]:
    octets = np.packbits(bits, axis=1, bitorder="little")[:, ::-1]
    text, stride, digits = octets.tobytes().hex(), 2 * octets.shape[1], -(-bits.shape[1] // 4)
    return [text[end - digits : end] for end in range(stride, len(text) + 1, stride)]
