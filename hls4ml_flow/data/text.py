"""Delimited text. DuckDB parses the cells; this module hands it the table and nothing else."""

import csv
import gzip
import re
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import charset_normalizer
import duckdb
import numpy as np

from hls4ml_flow.data.columns import (
    SAMPLE_ROWS,
    SPELLED_NUMBERS,
    Column,
    Table,
    Texts,
    positional_names,
)
from hls4ml_flow.data.layout import Row, find_layout
from hls4ml_flow.data.scratch import Scratch
from hls4ml_flow.errors import FlowError

MAX_BYTES = 2**30
# DuckDB sets memory aside for every expression in a query, however few the rows.
_COLUMNS_AT_ONCE = 512
_SPACES = " "
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_POINT_NUMBER = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_text(path: Path, scratch: Scratch) -> Table:
    lines = _lines(path)
    separator = _separator(lines[:SAMPLE_ROWS])
    if separator == _SPACES:
        lines = [" ".join(line.split()) for line in lines]
    sample = [_cells(line, separator) for line in lines[:SAMPLE_ROWS]]
    header, start, width = find_layout(sample, str(path))
    if header is None and start and all(map(_COMMA_NUMBER.fullmatch, lines[start:SAMPLE_ROWS])):
        raise FlowError(
            f"{path} could be one column with decimal commas, or two columns below a title. "
            "Write decimal points, or give each column a name."
        )
    names = positional_names(width) if header is None else _fit(header, width, path)

    body = scratch.new_file()
    with body.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{line}\n" for line in lines[start:])
    del lines
    cells = scratch.database.sql(
        f"FROM read_csv({scratch.literal(body)}, auto_detect=false, header=false, "
        f"delim='{separator}', quote='\"', escape='\"', new_line='\\n', "
        f"columns={dict.fromkeys(positional_names(width), 'VARCHAR')})"
    )
    try:
        columns = _columns(cells, names, _has_decimal_commas(sample[start:], separator))
    except duckdb.InvalidInputException as error:
        line = re.search(r"on Line: (\d+)", str(error))
        raise FlowError(
            f"{f'Line {int(line[1]) + start}' if line else 'A line'} of {path} does not have the "
            f"{width} cells of the others: the file is cut short, or has a stray separator or "
            "quote. Complete or remove that line."
        ) from error
    return Table(str(path), columns, has_header=header is not None)


def _lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        is_gzip = file.peek(2).startswith(b"\x1f\x8b")
        stream = gzip.GzipFile(fileobj=file) if is_gzip else file
        content = bytearray()
        while chunk := stream.read(2**24):
            content += chunk
            if len(content) > MAX_BYTES:
                raise FlowError(f"{path} holds over 1 GiB of text. Split it, or use Parquet.")
    try:
        text = content.decode()
    except UnicodeDecodeError:  # Only then, as the guess can be wrong even about valid UTF-8.
        text = str(charset_normalizer.from_bytes(content).best() or "\0")
    if "\0" in text:
        raise FlowError(f"{path} is not text, or is damaged. Save it as CSV in UTF-8.")
    del content
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    lines = [line if line.strip(" ") else "" for line in text.lstrip("\ufeff").split("\n")]
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _separator(lines: Sequence[str]) -> str:
    """The first separator that most lines use.

    DuckDB's sniffer does not know spaces, splits at decimal commas, and reads a file with one short
    line as a single column.
    """
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines if line]
    for separator in "\t;|,":
        if 2 * sum(separator in line for line in unquoted) > len(unquoted):
            return separator
    return _SPACES if 2 * sum(" " in line.strip() for line in unquoted) > len(unquoted) else "\t"


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _fit(header: Row, width: int, path: Path) -> Row:
    """The header at the rows' width. Either may end in a separator that the other lacks."""
    names = [header[0].removeprefix("#").strip(), *header[1:]]
    if header[0] == "#" and len(header) > width:
        names = names[1:]
    if any(names[width:]):
        raise FlowError(
            f"The header of {path} has {len(names)} names, and its rows have {width} cells. "
            "Give each column one name, in quotes if it holds a space or the separator."
        )
    return [*names, *[""] * width][:width]


def _has_decimal_commas(rows: Sequence[Row], separator: str) -> bool:
    cells = [cell for row in rows for cell in row]
    if any(_COMMA_NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells):
        return True
    return separator == ";" and not any(map(_POINT_NUMBER.fullmatch, cells))


def _columns(
    cells: duckdb.DuckDBPyRelation, names: Sequence[str], decimal_commas: bool
) -> list[Column]:
    # Beside decimal commas a point may group thousands, so it makes the cell a word.
    spelling = "replace(replace({}, '.', '?'), ',', '.')" if decimal_commas else "{}"
    keys = positional_names(len(names))
    casts = [
        f"CASE WHEN {key} IS NULL THEN 'nan'::DOUBLE "
        f"ELSE TRY_CAST({spelling.format(key)} AS DOUBLE) END AS {key}"
        for key in keys
    ]
    parsed: dict[str, Any] = {}
    for start in range(0, len(casts), _COLUMNS_AT_ONCE):
        parsed |= cells.project(", ".join(casts[start : start + _COLUMNS_AT_ONCE])).fetchnumpy()

    @cache
    def text(key: str) -> Texts:
        return np.asarray(cells.project(f"trim(coalesce({key}, '')) AS t").fetchnumpy()["t"])

    columns = []
    for key, name in zip(keys, names, strict=True):
        is_word = np.ma.getmaskarray(parsed[key]).copy()
        numbers = np.ma.filled(parsed.pop(key), np.nan)
        if is_word.any():
            rows = np.flatnonzero(is_word)
            spelled = [SPELLED_NUMBERS.get(cell.lower()) for cell in text(key)[rows]]
            numbers[rows] = np.array(spelled, np.float64)
            is_word[rows] = [number is None for number in spelled]
        columns.append(Column(name, numbers, is_word, partial(text, key)))
    return columns
