"""A column of a user's table, and what its cells mean, whatever file it came from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Bools, Floats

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

Texts = NDArray[np.object_]


@dataclass(frozen=True)
class Column:
    name: str
    numbers: Floats
    """NaN where the cell is empty or a word."""
    is_word: Bools
    text: Callable[[], Texts]
    """The stripped cells. A function, because few columns are ever needed as text."""

    def is_blank(self) -> bool:
        return bool(np.isnan(self.numbers).all()) and not any(self.text())

    def is_mostly_words(self) -> bool:
        return bool(self.is_word.sum() > np.count_nonzero(~np.isnan(self.numbers)))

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
        spelled = np.array([str(cell).strip() for cell in cells], object)
        return np.where(is_empty | np.isin(spelled, ["None", "<NA>", "NaT"]), "", spelled)

    if cells.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            numbers = np.where(is_empty, np.nan, cells.astype(np.float64))
        return Column(name, numbers, np.zeros(len(cells), bool), text)
    if cells.dtype.kind == "S":
        cells = np.char.decode(cells, errors="replace")
    if cells.dtype.kind == "M":
        return Column(name, np.full(len(cells), np.nan), ~is_empty & ~np.isnat(cells), text)
    parsed = [number_in(cell) for cell in text()]
    is_word = np.array([number is None for number in parsed], bool)
    return Column(name, np.array(parsed, np.float64), is_word, text)
