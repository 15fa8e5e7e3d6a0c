"""Delimited text. DuckDB parses the cells; this module hands it the table and nothing else."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain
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
    distinct,
    positional_names,
)
from hls4ml_flow.data.layout import Row, find_layout
from hls4ml_flow.data.scratch import Scratch
from hls4ml_flow.errors import FlowError

MAX_BYTES = 2**30
# DuckDB sets memory aside for every expression in a query, however few the rows.
_COLUMNS_AT_ONCE = 512
_BLOCK_BYTES = 2**24
_CHARACTERS_IN_A_CELL = 8
_LINES_IN_A_CELL = 100
_LINE_END = re.compile(r"\A *(\r{0,2}\n|\r)")
_ONLY_SPACES = re.compile(r"\n +(?=\n|\Z)")
_SPACES = " "
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_POINT_NUMBER = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_text(path: Path, scratch: Scratch, most_cells: int | None) -> Iterator[Table]:
    chunks = _lines(
        _rereadable(path, scratch), path, most_cells and most_cells * _CHARACTERS_IN_A_CELL
    )
    lines = next(chunks, [])
    separator = _separator(lines[:SAMPLE_ROWS])
    sample = [_cells(line, separator) for line in _tidied(lines[:SAMPLE_ROWS], separator)]
    header, start, width = find_layout(sample, str(path))
    if header is None and start and all(map(_COMMA_NUMBER.fullmatch, lines[start:SAMPLE_ROWS])):
        raise FlowError(
            f"{path} could be one column with decimal commas, or two columns below a title. "
            "Write decimal points, or give each column a name."
        )
    names = positional_names(width) if header is None else _fit(header, width, path)
    decimal_commas = _has_decimal_commas(sample[start:], separator)

    del lines[:start]
    for chunk in chain([lines], chunks):
        body, count = scratch.new_file(), len(chunk)
        with body.open("w", encoding="utf-8", newline="") as file:
            file.write("\n".join([*_tidied(chunk, separator), ""]))
        chunk.clear()
        cells = scratch.database.sql(
            f"FROM read_csv({scratch.literal(body)}, auto_detect=false, header=false, "
            f"delim='{separator}', quote='\"', escape='\"', new_line='\\n', "
            f"columns={dict.fromkeys(positional_names(width), 'VARCHAR')})"
        )
        try:
            columns = _columns(cells, names, decimal_commas)
        except duckdb.InvalidInputException as error:
            line = re.search(r"on Line: (\d+)", str(error))
            raise FlowError(
                f"{f'Line {int(line[1]) + start}' if line else 'A line'} of {path} does not have "
                f"the {width} cells of the others: the file is cut short, or has a stray separator "
                "or quote. Complete or remove that line."
            ) from error
        yield Table(str(path), columns, has_header=header is not None)
        start += count
        if most_cells:
            body.unlink()


def _tidied(lines: list[str], separator: str) -> list[str]:
    return [" ".join(line.split()) for line in lines] if separator == _SPACES else lines


def _rereadable(path: Path, scratch: Scratch) -> Path:
    """The file itself, or what a pipe gives."""
    if path.is_file():
        return path
    with path.open("rb") as pipe, (copy := scratch.new_file()).open("wb") as file:
        while block := pipe.read(_BLOCK_BYTES):
            file.write(block)
            if file.tell() > MAX_BYTES:
                raise FlowError(f"{path} gives over 1 GiB of text. Save it as a file.")
    return copy


def _lines(content: Path, path: Path, most: int | None) -> Iterator[list[str]]:
    """All lines at once, or about `most` characters of them. Blank lines at the end are none."""
    encoding, rest = _encoding(content, path, is_whole=most is None), ""
    with io.TextIOWrapper(_open(content), encoding, newline="") as file:
        while True:
            more = file.read(most or -1)
            text, is_last = rest + more, most is None or len(more) < most
            if "\0" in more or (most and len(rest) > most):
                raise _not_text(path)
            end = len(text) if is_last else _end_of_rows(text)
            rest = _LINE_END.sub("", text[end:], count=1) if end else text
            text = text[:end].lstrip("\ufeff")
            del more
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
            lines = _ONLY_SPACES.sub("\n", f"\n{text}").split("\n")[1:]
            del text
            while lines and not lines[-1]:
                lines.pop()
            if lines:
                yield lines
            if is_last:
                return


def _end_of_rows(text: str) -> int:
    """The end of a late line, but not the last, that is neither blank nor inside quotes."""
    ends: list[int] = []
    end = len(text.rstrip("\r\n "))
    quotes = text.count('"', 0, end)
    while end and len(ends) < _LINES_IN_A_CELL:
        start = text.rfind("\n", 0, end)
        start = max(start, text.rfind("\r", max(start, 0), end), 0)
        quotes -= text.count('"', start, end)
        end = start
        while end and text[end - 1] in "\r\n ":
            end -= 1
        if quotes % 2 == 0:
            return end
        ends.append(end)
    return ends[0] if ends else 0


def _open(path: Path) -> Any:
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzip else path.open("rb")


def _encoding(content: Path, path: Path, is_whole: bool) -> str:
    """UTF-8 if it can be, as a guess can be wrong even about valid UTF-8."""
    decoder, size, guess = codecs.getincrementaldecoder("utf-8")(), 0, None
    with _open(content) as file:
        while block := file.read(_BLOCK_BYTES):
            size += len(block)
            if is_whole and size > MAX_BYTES:
                raise FlowError(f"{path} holds over 1 GiB of text. Split it, or use Parquet.")
            try:
                if guess is None:
                    decoder.decode(block, final=len(block) < _BLOCK_BYTES)
            except UnicodeDecodeError:
                # A whole number of lines, so that no character is cut, unless this is UTF-16.
                tail = b"" if b"\0" in block else file.readline(_BLOCK_BYTES)
                if (guess := charset_normalizer.from_bytes(block + tail).best()) is None:
                    raise _not_text(path) from None
    return "utf-8" if guess is None else guess.encoding


def _not_text(path: Path) -> FlowError:
    return FlowError(f"{path} is not text, or is damaged. Save it as CSV in UTF-8.")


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
            words, position = distinct(text(key)[rows].tolist())
            spelled = [SPELLED_NUMBERS.get(word.lower()) for word in words]
            numbers[rows] = np.array(spelled, np.float64)[position]
            is_word[rows] = np.array([number is None for number in spelled])[position]
        columns.append(Column(name, numbers, is_word, partial(text, key)))
    return columns
