"""Users' tables, read into a `Dataset` by the roles of their columns."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.columns import MAX_FEATURES, Column, Table, number_in, positional_names
from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.data.scratch import open_scratch
from hls4ml_flow.data.sources import Source, open_tables
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Bools, Floats

__all__ = ["Source", "read_columns", "read_dataset"]

HEALTHY_WORDS = ("healthy", "normal", "ok", "good", "nominal", "baseline", "no", "n", "正常")
FAULTY_WORDS = (
    *("faulty", "fault", "anomaly", "anomalous", "abnormal", "failure", "failed", "bad"),
    *("broken", "yes", "y", "异常", "故障"),
)
_MAX_NAME_LENGTH = 256
_INDEX_NAME = re.compile(r"index|unnamed: 0(\.\d+)?|__index_level_\d+__")
_TIME_NAME = re.compile(
    r"((unix|utc|elapsed)[ _]?)?(time|time[ _]?stamp|date|date[ _]?time|epoch|时间|时间戳|日期)"
    r"([ _]?[(\[]?(s|ms|us|μs|ns|sec|seconds|min|h|utc)[)\]]?)?"
)


def read_dataset(source: Source, roles: Roles) -> Dataset:
    """Read every row of `source`, in order. Several files follow one another."""
    if isinstance(source, Dataset):
        return source
    _check_roles(roles)
    with open_scratch() as scratch:
        tables = [_Names(table) for table in open_tables(source, scratch)]
        names = roles.features or _default_features(tables, roles)
        if len(names) > MAX_FEATURES:
            raise FlowError(
                f"There are {len(names)} features, and the limit is {MAX_FEATURES}. "
                "Choose fewer with --features or --ignore."
            )
        features = [_features(table, names, roles) for table in tables]
        conditions = {name: _condition(tables, name) for name in roles.conditions}
        units = None if roles.unit is None else _words(tables, roles.unit)
        faulty = np.concatenate([_labels(table, roles.label) for table in tables])
    stacked = features[0] if len(features) == 1 else np.concatenate(features)
    return Dataset(tuple(names), stacked, conditions, units, faulty)


def read_columns(source: Source, names: Sequence[str]) -> dict[str, Floats]:
    """Numeric columns, with the same rows as `read_dataset` gives."""
    with open_scratch() as scratch:
        tables = [_Names(table) for table in open_tables(source, scratch)]
        return {name: np.concatenate([table.numbers(name) for table in tables]) for name in names}


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _key(name: str) -> str:
    return _tidy(name).casefold()


class _Names:
    """A table whose columns are found by name, in any letter case."""

    def __init__(self, table: Table) -> None:
        self.origin, self.has_header = table.origin, table.has_header
        self.rows = len(table.columns[0].numbers)
        if not self.rows:
            raise FlowError(f"There are no rows in {self.origin}. Give one row per sample.")
        self.columns: dict[str, list[Column]] = defaultdict(list)
        self.names: list[str] = []
        fallbacks = positional_names(len(table.columns))
        for column, fallback in zip(table.columns, fallbacks, strict=True):
            is_index = not column.name and column is table.columns[0]
            name = column.name or ("index" if is_index else fallback)
            self.columns[_key(name)].append(column)
            # A separator at the end of each line makes no column, unless one is asked for by name.
            is_unnamed = not column.name or (not table.has_header and column is table.columns[-1])
            if not (is_unnamed and column.is_blank()):
                self.names.append(name)

    def has(self, name: str) -> bool:
        return _key(name) in self.columns

    def find(self, name: str) -> Column:
        if not self.has(name):
            spellings = {_key(known): known for known in self.names}
            near = difflib.get_close_matches(_key(name), spellings, n=1)
            remedy = f"Did you mean {spellings[near[0]]!r}?" if near else "Use one of those names."
            raise FlowError(
                f"There is no column {name!r} in {self.origin}"
                f"{'' if self.has_header else ', which has no header'}. "
                f"Its {len(self.names)} columns are {list_names(self.names)}. {remedy}"
            )
        matches = self.columns[_key(name)]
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
        if number_in(re.sub(r"[,.' \xa0\u202f]", "", cell)) is not None and re.search(r"\d", cell):
            remedy = "Write numbers with one kind of decimal mark and no thousands separators."
        elif column.is_mostly_words():
            remedy = "If it is no feature, give it to --ignore, --condition, --unit or --label."
        else:
            remedy = "Correct the cell, or empty it to mark the row invalid."
        raise FlowError(
            f"Column {name!r} of {self.origin} has {cell[:60]!r} in row {row + 1} of the data, "
            f"where a number should be. {remedy}"
        )


def _other_roles(roles: Roles) -> list[str]:
    return [*roles.conditions, *(name for name in (roles.unit, roles.label) if name is not None)]


def _check_roles(roles: Roles) -> None:
    # A condition may be a feature as well, and a machine may be a condition.
    for names in ([*roles.features, *roles.ignore, *filter(None, [roles.label])], roles.conditions):
        counts = Counter(map(_key, names))
        if repeated := [name for name in names if counts[_key(name)] > 1]:
            raise FlowError(f"Column {repeated[0]!r} is named twice in the roles. Name it once.")


def _default_features(tables: Sequence[_Names], roles: Roles) -> list[str]:
    """The columns with no role in any of the tables, so that a file that lacks one is noticed."""
    for name in roles.ignore:
        if not any(table.has(name) for table in tables):
            tables[0].find(name)
    seen = {_key(name) for name in (*roles.ignore, *_other_roles(roles))}
    features = []
    for table in tables:
        for name in table.names:
            key = _key(name)
            if key in seen or _TIME_NAME.fullmatch(key) or _INDEX_NAME.fullmatch(key):
                continue
            seen.add(key)
            if not table.find(name).holds_timestamps():
                features.append(name)
    if not features:
        raise FlowError(
            f"No column of {tables[0].origin} is left to be a feature "
            f"(it has {list_names(tables[0].names)}). Name them with --features."
        )
    return features


def _features(table: _Names, names: Sequence[str], roles: Roles) -> Floats:
    by_position = (
        not table.has_header
        and len(table.names) == len(names)
        and not all(map(table.has, names))
        and not any(map(table.has, _other_roles(roles)))
    )
    columns = [table.numbers(name) for name in (table.names if by_position else names)]
    return np.ascontiguousarray(np.array(columns).T)


def _condition(tables: Sequence[_Names], name: str) -> NDArray[Any]:
    if any(table.find(name).is_mostly_words() for table in tables):
        return _words(tables, name)
    return np.concatenate([table.numbers(name) for table in tables])


def _words(tables: Sequence[_Names], name: str) -> NDArray[np.str_]:
    cells = np.concatenate([table.find(name).text() for table in tables]).tolist()
    # Machine 7 is the same machine after a gap in its column has made it 7.0.
    tidy = {cell: re.sub(r"(?i)^nan$|^(-?\d+)\.0$", r"\1", _tidy(cell)) for cell in set(cells)}
    if max(map(len, tidy)) > _MAX_NAME_LENGTH:
        raise FlowError(
            f"Column {name!r} has a cell of over {_MAX_NAME_LENGTH} characters. Use short names."
        )
    return np.array([tidy[cell] for cell in cells], np.str_)


def _labels(table: _Names, name: str | None) -> Bools:
    if name is None:
        return np.zeros(table.rows, bool)
    column = table.find(name)
    faulty = np.nan_to_num(column.numbers) != 0
    if column.is_word.any():
        words = [cell.casefold() for cell in column.text()[column.is_word]]
        unknown = sorted(set(words) - {*HEALTHY_WORDS, *FAULTY_WORDS})
        # Beside a word for healthy, the other words name kinds of fault.
        if unknown and set(words).isdisjoint(HEALTHY_WORDS):
            row = np.flatnonzero(column.is_word)[words.index(unknown[0])]
            raise FlowError(
                f"Cannot tell whether {unknown[0][:60]!r}, in row {row + 1} of column {name!r} of "
                f"{table.origin}, means healthy. Label healthy rows 0 or 'healthy', and others 1."
            )
        faulty[column.is_word] = [word not in HEALTHY_WORDS for word in words]
    return faulty
