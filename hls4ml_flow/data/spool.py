"""Arrays too long for memory: written to a file, and mapped from there."""

import mmap
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_ALIGNMENT = 8
_VALUES_AT_ONCE = 2**20


class Extent(NamedTuple):
    """Where an array of rows lies in a file."""

    offset: int
    rows: int
    columns: int
    dtype: str

    def within(self, content: NDArray[np.uint8]) -> NDArray[Any]:
        values = np.frombuffer(content, self.dtype, self.rows * self.columns, self.offset)
        return values.reshape(self.rows, self.columns)


class Spool:
    """Writes arrays one after another, each in as many pieces as it comes in."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def append(self, rows: NDArray[Any], to: Extent | None = None) -> Extent:
        """Start an array, or lengthen the latest one."""
        if to is None:
            self.file.write(bytes(-self.file.tell() % _ALIGNMENT))
            to = Extent(self.file.tell(), 0, rows.shape[1], rows.dtype.newbyteorder("<").str)
        self.file.write(np.ascontiguousarray(rows, to.dtype).data)
        return to._replace(rows=to.rows + len(rows))

    def content(self) -> NDArray[np.uint8]:
        self.file.write(bytes(_ALIGNMENT))  # An empty file cannot be mapped.
        self.file.flush()
        return mapped(self.file)


def mapped(file: IO[bytes]) -> NDArray[np.uint8]:
    """The file's bytes. They outlive its closing, and its deletion."""
    return np.asarray(np.memmap(file, np.uint8, "r"))


def release(array: NDArray[Any]) -> None:
    """Give back the pages of a mapped file, which count as memory once they have been read."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        if isinstance(owner.base, mmap.mmap) and getattr(owner, "mode", None) == "r":
            owner.base.madvise(mmap.MADV_DONTNEED)
        owner = owner.base


def pieces(array: NDArray[Any], overlap: int = 0) -> Iterator[tuple[int, NDArray[Any]]]:
    """A long array some rows at a time, each with its start. They run `overlap` rows on."""
    for start in range(0, len(array) - overlap, _VALUES_AT_ONCE):
        yield start, array[start : start + _VALUES_AT_ONCE + overlap]
        release(array)
