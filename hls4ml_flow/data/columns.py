"""A column of a user's table, and what its cells mean, whatever file it came from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Bools, Floats, Ints

MAX_FEATURES = 4096
MAX_COLUMNS = MAX_FEATURES + 256
SAMPLE_ROWS = 1000
SPELLED_NUMBERS = {
    **dict.fromkeys(("", "na", "n/a", "#n/a", "<na>", "nat", "null", "none"), np.nan),
    "false": 0.0,
    "true": 1.0,
}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIMESTAMP = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}|\d{4}([-/.年])\d{1,2}[-/.月]\d|\d{8}T\d|.*\d:\d\d"
    rf"|(\w+, )?(\d{{1,2}}[- ]{_MONTH}[- ]|{_MONTH} \d{{1,2}},? )\d\d",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,' \xa0\u202f]\d{3})+([.,]\d+)?|[-+]?\d+,\d+")

Texts = NDArray[np.object_]


@dataclass(frozen=True)
class Column:
    name: str
    numbers: Floats
    """NaN where the cell is empty or a word."""
    is_word: Bools
    text: Callable[[], Texts]
    """The stripped cells. A function, because few columns are ever needed as text."""
    stored_as: type[np.generic] = np.float64
    """The file's own number type, which holds `numbers` exactly."""

    def is_blank(self) -> bool:
        return bool(np.isnan(self.numbers).all()) and not any(self.text())

    def is_mostly_words(self) -> bool:
        return bool(self.is_word.sum() > np.count_nonzero(~np.isnan(self.numbers)))

    def holds_states(self) -> bool:
        """Whether it names states. A column of numbers such as 1,480.5 is wrong, but does not."""
        if not self.is_mostly_words():
            return False
        return not all(map(_GROUPED.fullmatch, self.text()[self.is_word][:SAMPLE_ROWS]))

    def holds_timestamps(self) -> bool:
        if not self.is_mostly_words():
            return False
        sample = self.text()[self.is_word][:SAMPLE_ROWS]
        return 2 * sum(map(is_timestamp, sample)) > len(sample)


@dataclass(frozen=True)
class Table:
    origin: str
    """What messages call the table."""
    columns: Sequence[Column]
    has_header: bool
    first_row: int = 0
    """Where these rows start, if the table comes in chunks."""


def number_in(cell: str) -> float | None:
    """The cell's value, NaN if it is empty, or None if it is a word."""
    try:
        return float(cell)
    except ValueError:
        return SPELLED_NUMBERS.get(cell.lower())


def is_timestamp(cell: str) -> bool:
    return _TIMESTAMP.match(cell[:64]) is not None


def positional_names(count: int) -> list[str]:
    return [f"c{position + 1}" for position in range(count)]


def check_width(count: int, origin: str) -> None:
    if count > MAX_COLUMNS:
        raise FlowError(
            f"{origin} has {count} columns, and the limit is {MAX_FEATURES} features. "
            "Give one model input per row, without the columns that the model does not use."
        )


def column_of(name: str, values: NDArray[Any]) -> Column:
    """A column from a one-dimensional array of any type. Masked cells are empty."""
    is_empty = np.ma.getmaskarray(values)
    cells = np.ma.getdata(values)

    def text() -> Texts:
        spelled, position = _spellings(cells)
        return np.where(is_empty, "", np.array(spelled, object)[position])

    if cells.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            numbers = cells.astype(np.float64)
        numbers[is_empty] = np.nan
        is_narrow = cells.dtype.kind != "b" and cells.itemsize < 8 and not is_empty.any()
        stored_as = cells.dtype.type if is_narrow else np.float64
        return Column(name, numbers, np.zeros(len(cells), bool), text, stored_as)
    if cells.dtype.kind == "S":
        cells = np.char.decode(cells, errors="replace")
    if cells.dtype.kind == "M":
        return Column(name, np.full(len(cells), np.nan), ~is_empty & ~np.isnat(cells), text)
    return Column(name, *numbers_in(text()), text)


def numbers_in(cells: Texts) -> tuple[Floats, Bools]:
    """The cells' values, and which are words."""
    spelled, position = distinct(cells.tolist())
    parsed = [number_in(cell) for cell in spelled]
    is_word = np.array([number is None for number in parsed], bool)
    return np.array(parsed, np.float64)[position], is_word[position]


def distinct(cells: list[str]) -> tuple[list[str], Ints]:
    """The different cells, and where in them each cell is. Long columns repeat a few names."""
    position = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
    return list(position), np.fromiter(map(position.__getitem__, cells), np.int64, len(cells))


def _spellings(cells: NDArray[Any]) -> tuple[list[str], Ints]:
    if cells.dtype.kind in "biuf":
        values, position = np.unique(cells, return_inverse=True)
        return list(map(str, values)), position
    spelled, position = distinct(
        list(map(str, cells if cells.dtype.kind == "M" else cells.tolist()))
    )
    return ["" if c.strip() in ("None", "<NA>", "NaT") else c.strip() for c in spelled], position
