"""A column of a user's table, and what its cells mean, whatever file it came from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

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
_NOTHING = ("None", "<NA>", "NaT")
"""How Python and pandas spell an empty cell."""
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIMESTAMP = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}|\d{4}([-/.年])\d{1,2}[-/.月]\d|\d{8}T\d|.*\d:\d\d"
    rf"|(\w+, )?(\d{{1,2}}[- ]{_MONTH}[- ]|{_MONTH} \d{{1,2}},? )\d\d",
    re.IGNORECASE,
)
POINT_OR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_MISSPELT_NUMBER = re.compile(
    r"[-+]?\d{1,3}([.,' \xa0\u202f]\d{3})+([.,]\d+)?|[-+]?\d+,\d+"
    r"|\u2212\d*[.,]?\d+|\d*[.,]?\d+-|\(\d*[.,]\d+\)"
)
"""With thousands separators, the wrong decimal mark, or a typesetter's or accountant's minus."""

Texts = NDArray[np.object_]


class Coded(NamedTuple):
    """Cells as positions in a list, since long columns repeat a few values."""

    values: Sequence[Any]
    position: Ints

    def cells(self) -> NDArray[Any]:
        is_text = isinstance(self.values[0], str)
        return np.array(self.values, object if is_text else None)[self.position]


@dataclass(frozen=True)
class Column:
    name: str
    numbers: Floats
    """NaN where the cell is empty or a word."""
    is_word: Bools
    spellings: Callable[[], Coded]
    """The stripped cells. A function, because few columns are ever needed as text."""
    stored_as: type[np.generic] = np.float64
    """The file's own number type, which holds `numbers` exactly."""

    def text(self) -> Texts:
        return self.spellings().cells()

    def is_blank(self) -> bool:
        return bool(np.isnan(self.numbers).all()) and not any(self.text())

    def is_mostly_words(self) -> bool:
        return bool(self.is_word.sum() > np.count_nonzero(~np.isnan(self.numbers)))

    def holds_states(self) -> bool:
        """Whether it names states. A column of numbers such as 1,480.5 is wrong, but does not."""
        if not self.is_mostly_words():
            return False
        return not all(map(is_misspelt_number, self.text()[self.is_word][:SAMPLE_ROWS]))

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
    matrix: Floats | None = None
    """The columns' numbers side by side, if that is how they lie."""
    encoding: str | None = None
    """What a text file was taken for."""


def number_in(cell: str) -> float | None:
    """The cell's value, NaN if it is empty, or None if it is a word."""
    try:
        return float(cell)
    except ValueError:
        return SPELLED_NUMBERS.get(cell.lower())


def is_misspelt_number(cell: str) -> bool:
    return _MISSPELT_NUMBER.fullmatch(cell) is not None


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
    is_empty, cells = np.ma.getmaskarray(values), np.ma.getdata(values)
    spellings = cache(partial(_spellings, values))
    if cells.dtype.kind in "biuf":
        numbers = _as_floats(cells)
        numbers[is_empty] = np.nan
        is_narrow = cells.dtype.kind != "b" and cells.itemsize < 8 and not is_empty.any()
        stored_as = cells.dtype.type if is_narrow else np.float64
        return Column(name, numbers, np.zeros(len(cells), bool), spellings, stored_as)
    if cells.dtype.kind == "M":
        return Column(name, np.full(len(cells), np.nan), ~is_empty & ~np.isnat(cells), spellings)
    spelled, position = spellings()
    parsed = [number_in(cell) for cell in spelled]
    is_word = np.array([number is None for number in parsed], bool)
    return Column(name, np.array(parsed, np.float64)[position], is_word[position], spellings)


def matrix_table(rows: NDArray[Any], origin: str) -> Table:
    """From numbers in the shape (rows, columns), which are copied once."""
    matrix, never = _as_floats(rows), np.zeros(len(rows), bool)
    columns = [
        Column(name, matrix[:, at], never, partial(_spellings, rows[:, at]))
        for at, name in enumerate(positional_names(rows.shape[1]))
    ]
    return Table(origin, columns, has_header=False, matrix=matrix)


def changes(cells: NDArray[Any]) -> Ints:
    """The first cell, and each that differs from the one before. NaN equals NaN."""
    now, before = cells[1:], cells[:-1]
    differs = now != before
    if cells.dtype.kind == "f":
        differs &= ~(np.isnan(now) & np.isnan(before))
    return np.flatnonzero(np.r_[True, differs][: len(cells)])


def distinct(cells: NDArray[Any]) -> Coded:
    """The different texts, in the order of their first cells. A run of equal ones is read once."""
    starts = changes(cells)
    runs = cells[starts].tolist()
    position = {cell: at for at, cell in enumerate(dict.fromkeys(runs))}
    of_runs = np.fromiter(map(position.__getitem__, runs), np.int64, len(runs))
    return Coded(list(position), np.repeat(of_runs, np.diff(starts, append=len(cells))))


def _as_floats(cells: NDArray[Any]) -> Floats:
    with np.errstate(invalid="ignore"):  # A damaged file may hold signalling NaNs.
        return cells.astype(np.float64, order="C")


def _spellings(values: NDArray[Any]) -> Coded:
    cells = np.ma.getdata(values)
    if cells.dtype.kind in "biuf":
        numbers, position = np.unique(cells, return_inverse=True)
        spelled = list(map(str, numbers))
    else:
        if cells.dtype.kind == "S":
            cells = np.char.decode(cells, errors="replace")
        elif cells.dtype.kind != "U":
            cells = np.fromiter(map(str, cells), object, len(cells))
        texts, position = distinct(cells)
        spelled = ["" if text in _NOTHING else text for text in map(str.strip, texts)]
    return Coded([*spelled, ""], np.where(np.ma.getmaskarray(values), -1, position))
