"""A table's columns by name, as the numbers, states and labels that their roles need."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.charsets import readings
from hls4ml_flow.data.columns import (
    MAX_COLUMNS,
    POINT_OR_THOUSANDS,
    Column,
    Table,
    distinct,
    is_misspelt_number,
    positional_names,
)
from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Bools, Floats

HEALTHY_WORDS = ("healthy", "normal", "ok", "good", "nominal", "baseline", "no", "n", "正常")
FAULTY_WORDS = (
    *("faulty", "fault", "anomaly", "anomalous", "abnormal", "failure", "failed", "bad"),
    *("broken", "yes", "y", "异常", "故障"),
)
FILE, START = _WINDOW_COLUMNS = "file", "start"
_MAX_NAME_LENGTH = 256
_INDEX_NAME = re.compile(r"index|unnamed: 0(\.\d+)?|__index_level_\d+__")
TIME_NAME = re.compile(
    r"((unix|utc|elapsed)[ _]?)?(time|time[ _]?stamp|date|date[ _]?time|epoch|时间|时间戳|日期)"
    r"([ _]?[(\[]?(s|ms|us|μs|ns|sec|seconds|min|h|utc)[)\]]?)?"
)


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


@lru_cache(maxsize=2 * MAX_COLUMNS)
def name_key(name: str) -> str:
    return _tidy(name).casefold()


class Names:
    """A table whose columns are found by name, in any letter case."""

    def __init__(self, table: Table) -> None:
        self.origin, self.has_header = table.origin, table.has_header
        self.first_row, self._table = table.first_row, table
        self.rows = len(table.columns[0].numbers)
        if not self.rows:
            raise FlowError(f"There are no rows in {self.origin}. Give one row per sample.")
        self.columns: dict[str, list[Column]] = defaultdict(list)
        self.names: list[str] = []
        fallbacks = positional_names(len(table.columns))
        for column, fallback in zip(table.columns, fallbacks, strict=True):
            is_index = not column.name and column is table.columns[0]
            name = column.name or ("index" if is_index else fallback)
            self.columns[name_key(name)].append(column)
            # A separator at the end of each line makes no column, unless one is asked for by name.
            is_unnamed = not column.name or (not table.has_header and column is table.columns[-1])
            if not (is_unnamed and column.is_blank()):
                self.names.append(name)

    def key(self, name: str) -> str:
        """A guess at the encoding may be wrong, so a column with the name's bytes has that name."""
        key, encoding = name_key(name), self._table.encoding
        if key in self.columns or encoding is None or name.isascii():
            return key
        others = (name_key(reading) for reading in readings(name, encoding))
        return next((k for k in others if k in self.columns), key)

    def has(self, name: str) -> bool:
        return self.key(name) in self.columns

    def lacks(self, name: str | None) -> bool:
        return name is not None and not self.has(name)

    def find(self, name: str) -> Column:
        if not self.has(name):
            spellings = {name_key(known): known for known in self.names}
            near = difflib.get_close_matches(name_key(name), spellings, n=1)
            remedy = f"Did you mean {spellings[near[0]]!r}?" if near else "Use one of those names."
            raise FlowError(
                f"There is no column {name!r} in {self.origin}"
                f"{'' if self.has_header else ', which has no header'}. "
                f"Its {len(self.names)} columns are {list_names(self.names)}. {remedy}"
            )
        matches = self.columns[self.key(name)]
        if len(matches) > 1:
            raise FlowError(
                f"{len(matches)} columns of {self.origin} are called {name!r}, letter case aside. "
                "Rename all but one."
            )
        return matches[0]

    def numbers(self, name: str) -> Floats:
        column = self.find(name)
        if not column.is_word.any():
            return column.numbers
        row = int(column.is_word.argmax())
        cell = column.text()[row]
        if POINT_OR_THOUSANDS.fullmatch(cell):
            remedy = (
                "Its point could group thousands. Save the file with no thousands separators and "
                "one decimal mark. If that is a point, put commas between the cells."
            )
        elif is_misspelt_number(cell):
            remedy = "Write numbers as -1234.5, with one decimal mark and no thousands separators."
        elif column.is_mostly_words():
            remedy = "If it is no feature, give it to --ignore, --condition, --unit or --label."
        else:
            remedy = "Correct the cell, empty it to mark the row invalid, or remove the row."
        raise FlowError(
            f"Column {name!r} of {self.origin} has {cell[:60]!r} in row {self.first_row + row + 1} "
            f"of the data, where a number should be. {remedy}"
        )

    def matrix(self, names: Sequence[str]) -> Floats:
        """Shape (rows, names)."""
        whole = self._table.matrix
        if whole is not None and list(names) == positional_names(whole.shape[1]):
            return whole
        return np.column_stack([self.numbers(name) for name in names])

    def words(self, name: str) -> NDArray[np.str_]:
        cells, position = self.find(name).spellings()
        # Machine 7 is the same machine after a gap in its column has made it 7.0.
        tidy = [re.sub(r"(?i)^nan$|^(-?\d+)\.0$", r"\1", _tidy(cell)) for cell in cells]
        if max(map(len, tidy)) > _MAX_NAME_LENGTH:
            raise FlowError(
                f"Column {name!r} has a cell of over {_MAX_NAME_LENGTH} characters. Shorten it."
            )
        return np.array(tidy, np.str_)[position]

    def labels(self, name: str | None) -> Bools:
        if name is None:
            return np.zeros(self.rows, bool)
        return are_faulty(
            self.find(name), lambda row: f"row {row + 1} of column {name!r} of {self.origin}"
        )

    def feature_columns(self, names: Sequence[str], roles: Roles) -> Sequence[str]:
        """What `names` are called here. A table with no header may be taken by position."""
        by_position = (
            not self.has_header
            and len(self.names) == len(names)
            and not all(map(self.has, names))
            and not any(map(self.has, other_roles(roles)))
        )
        return self.names if by_position else names


def named_chunks(chunks: Iterable[Table]) -> Iterator[Names]:
    """A column that is empty throughout a later chunk is still a column."""
    names = None
    for chunk in map(Names, chunks):
        chunk.names = names = names or chunk.names
        yield chunk


def other_roles(roles: Roles) -> list[str]:
    return [*roles.conditions, *(name for name in (roles.unit, roles.label) if name is not None)]


def check_roles(roles: Roles) -> None:
    # A condition may be a feature as well, and a machine may be a condition.
    for names in ([*roles.features, *roles.ignore, *filter(None, [roles.label])], roles.conditions):
        counts = Counter(map(name_key, names))
        if repeated := [name for name in names if counts[name_key(name)] > 1]:
            raise FlowError(f"Column {repeated[0]!r} is named twice in the roles. Name it once.")


def is_of_windows(table: Names, roles: Roles) -> bool:
    """Whether it says which file and start each row is from, as the `features` command writes."""
    has_role = FILE in map(name_key, (*roles.ignore, *other_roles(roles)))
    has_both = all(map(table.has, _WINDOW_COLUMNS))
    if has_role or not has_both:
        return False
    return table.find(FILE).is_mostly_words() and not table.find(START).is_mostly_words()


def default_features(tables: Sequence[Names], roles: Roles) -> list[str]:
    """The columns with no role in any of the tables, so that a file that lacks one is noticed."""
    for name in roles.ignore:
        if not any(table.has(name) for table in tables):
            tables[0].find(name)
    features: list[str] = []
    passed = [*roles.ignore, *other_roles(roles)]
    for table in tables:
        seen = set(map(table.key, (*passed, *features)))
        placing = _WINDOW_COLUMNS if is_of_windows(table, roles) else ()
        for name in table.names:
            key = name_key(name)
            if (
                key in seen
                or key in placing
                or TIME_NAME.fullmatch(key)
                or _INDEX_NAME.fullmatch(key)
            ):
                continue
            seen.add(key)
            (passed if table.find(name).holds_timestamps() else features).append(name)
    if not features:
        raise FlowError(
            f"No column of {tables[0].origin} is left to be a feature "
            f"(it has {list_names(tables[0].names)}). Name them with --features."
        )
    return features


def are_faulty(labels: Column, place: Callable[[int], str]) -> Bools:
    """`place` says where a cell is, for a message."""
    faulty = np.nan_to_num(labels.numbers) != 0
    if labels.is_word.any():
        cells, position = distinct(labels.text()[labels.is_word])
        words = [name_key(cell).rstrip(".") for cell in cells]
        unknown = sorted(set(words) - {*HEALTHY_WORDS, *FAULTY_WORDS})
        # Beside a word for healthy, the other words name kinds of fault.
        if unknown and set(words).isdisjoint(HEALTHY_WORDS):
            row = int(
                np.flatnonzero(labels.is_word)[np.argmax(position == words.index(unknown[0]))]
            )
            raise FlowError(
                f"Cannot tell whether {unknown[0][:60]!r}, in {place(row)}, means healthy. Label "
                "healthy rows 0 or 'healthy', and others 1."
            )
        faulty[labels.is_word] = ~np.isin(words, HEALTHY_WORDS)[position]
    return faulty
