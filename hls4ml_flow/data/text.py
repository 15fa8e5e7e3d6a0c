"""Delimited text. DuckDB parses the cells; this module hands it the table and nothing else."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from hls4ml_flow.console import say
from hls4ml_flow.data.charsets import guess_encoding
from hls4ml_flow.data.columns import (
    POINT_OR_THOUSANDS,
    SAMPLE_ROWS,
    SPELLED_NUMBERS,
    Coded,
    Column,
    Table,
    distinct,
    number_in,
    positional_names,
)
from hls4ml_flow.data.layout import Row, find_layout, refuse_footer
from hls4ml_flow.data.scratch import Scratch
from hls4ml_flow.errors import FlowError

MAX_BYTES = 2**30
# DuckDB sets memory aside for every expression in a query, however few the rows.
_COLUMNS_AT_ONCE = 512
_BLOCK_BYTES, _HEAD_BYTES = 2**24, 2**20
_CHARACTERS_IN_A_CELL = 8
_LINES_IN_A_CELL = 100
_WORD_ROWS = 8
_LINE_END = re.compile(r"\A *(\r{0,2}\n|\r)")
_ONLY_SPACES = re.compile(r"\n +(?=\n|\Z)")
_SPACES = " "
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_SPACED_COMMA_NUMBERS = re.compile(rf" *{_COMMA_NUMBER.pattern}( +{_COMMA_NUMBER.pattern})+ *")
_POINT_NUMBER = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_UNDER_1000 = re.compile(r"[-+]?\d{1,3}")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_text(path: Path, scratch: Scratch, most_cells: int | None) -> Iterator[Table]:
    most = most_cells and most_cells * _CHARACTERS_IN_A_CELL
    content = _rereadable(path, scratch)
    encoding = _encoding(content, path, is_whole=most is None)
    chunks = _texts(content, encoding, path, most)
    text = next(chunks, "")
    lines = text.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
    separator = _separator(lines)
    sample = [_cells(line, separator) for line in lines]
    header, start, width = find_layout(sample, str(path))
    if header is None and start and all(map(_COMMA_NUMBER.fullmatch, lines[start:])):
        raise FlowError(
            f"{path} could be one column with decimal commas, or two columns below a title. "
            "Write decimal points, or give each column a name."
        )
    names = positional_names(width) if header is None else _fit(header, width, path)
    first_rows = sample[start:]
    decimal_commas = _has_decimal_commas(first_rows, separator, path)
    wordy = {at for row in first_rows[:_WORD_ROWS] for at, c in enumerate(row) if _is_word(c)}

    text = text[sum(len(line) + 1 for line in lines[:start]) :]
    while True:
        body = scratch.new_file()
        with body.open("w", encoding="utf-8", newline="") as file:
            file.writelines([_tidied(text, separator), "\n" * bool(text)])
        last_line = text[text.rfind("\n") + 1 :]
        count, text = text.count("\n") + bool(text), ""
        cells = scratch.database.sql(
            f"FROM read_csv({scratch.literal(body)}, auto_detect=false, header=false, "
            f"delim='{separator}', quote='\"', escape='\"', new_line='\\n', "
            f"columns={dict.fromkeys(positional_names(width), 'VARCHAR')})"
        )
        try:
            columns = _columns(cells, names, decimal_commas, wordy)
        except duckdb.InvalidInputException as error:
            line = re.search(r"on Line: (\d+)", str(error))
            raise FlowError(
                f"{f'Line {int(line[1]) + start}' if line else 'A line'} of {path} does not have "
                f"the {width} cells of the others: the file is cut short, or has a stray separator "
                "or quote. Complete or remove that line."
            ) from error
        if last_line.count('"') % 2 == 0:  # Otherwise it is the end of a cell of several lines.
            refuse_footer(_cells(last_line, separator), first_rows, str(path))
        yield Table(str(path), columns, has_header=header is not None, encoding=encoding)
        start += count
        if most_cells:
            body.unlink()
        if not (text := next(chunks, "")):
            return


def _tidied(text: str, separator: str) -> str:
    if separator != _SPACES:
        return text
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def _is_word(cell: str) -> bool:
    return number_in(cell.replace(",", ".")) is None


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


def _texts(content: Path, encoding: str, path: Path, most: int | None) -> Iterator[str]:
    """Whole lines: all at once, or about `most` characters of them. None ends in a newline."""
    rest = ""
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
            if "\r" in text:  # Python's csv module writes the first of these on Windows.
                text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
            if text := _ONLY_SPACES.sub("\n", f"\n{text}")[1:].rstrip("\n"):
                yield text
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
                if (guess := guess_encoding(_raw_header(content), block + tail)) is None:
                    raise _not_text(path) from None
    return guess or "utf-8"


def _raw_header(content: Path) -> bytes:
    """Empty if there is none. Its place does not depend on what its letters are."""
    with _open(content) as file:
        lines = file.read(_HEAD_BYTES).decode("ascii", "surrogateescape").splitlines()[:SAMPLE_ROWS]
    separator, header = _separator(lines), None
    with suppress(FlowError, csv.Error):
        header = find_layout([_cells(line, separator) for line in lines], "").header
    return ",".join(header or ()).encode("ascii", "surrogateescape")


def _not_text(path: Path) -> FlowError:
    return FlowError(f"{path} is not text, or is damaged. Save it as CSV in UTF-8.")


def _separator(lines: Sequence[str]) -> str:
    """The first separator that most lines use.

    DuckDB's sniffer does not know spaces, and reads a file with one short line as a single column.
    It also takes every row above a long line for a title, and a row that starts with #N/A for a
    comment.
    """
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines if line]
    if 2 * sum(map(bool, map(_SPACED_COMMA_NUMBERS.fullmatch, unquoted))) > len(unquoted):
        return _SPACES
    for separator in "\t;|,":
        if 2 * sum(separator in line for line in unquoted) > len(unquoted):
            return separator
    return _SPACES if 2 * sum(" " in line.strip() for line in unquoted) > len(unquoted) else "\t"


def _cells(line: str, separator: str) -> list[str]:
    rows = csv.reader([_tidied(line, separator)], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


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


def _has_decimal_commas(rows: Sequence[Row], separator: str, path: Path) -> bool:
    """If so, a number with a point is refused, as the point may group thousands."""
    cells = [cell for row in rows for cell in row]
    if any(_COMMA_NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells):
        return True
    points = list(filter(_POINT_NUMBER.fullmatch, cells))
    if separator != ";" or not all(map(POINT_OR_THOUSANDS.fullmatch, points)):
        return False
    # Every point is like that of 1.499. Where thousands are grouped, smaller numbers are whole.
    wholes = [at for row in rows for at, cell in enumerate(row) if _UNDER_1000.fullmatch(cell)]
    pointed = {at for row in rows for at, c in enumerate(row) if POINT_OR_THOUSANDS.fullmatch(c)}
    if len(wholes) >= len(points) or pointed.intersection(wholes):
        return True
    say(f"Taking the point of {points[0]} in {path} for a decimal point, not for thousands.")
    return False


def _columns(
    cells: duckdb.DuckDBPyRelation,
    names: Sequence[str],
    decimal_commas: bool,
    wordy: Collection[int],
) -> list[Column]:
    """Each query parses the file again, so the text of `wordy` columns comes with the numbers."""
    # Beside decimal commas a point may group thousands, so it makes the cell a word.
    spelling = "replace(replace({}, '.', '?'), ',', '.')" if decimal_commas else "{}"
    keys = positional_names(len(names))
    as_text = "trim(coalesce({0}, '')) AS {0}_text".format
    wanted = [
        f"CASE WHEN {key} IS NULL THEN 'nan'::DOUBLE "
        f"ELSE TRY_CAST({spelling.format(key)} AS DOUBLE) END AS {key}"
        for key in keys
    ] + [as_text(key) for at, key in enumerate(keys) if at in wordy]
    parsed: dict[str, Any] = {}
    for start in range(0, len(wanted), _COLUMNS_AT_ONCE):
        parsed |= cells.project(", ".join(wanted[start : start + _COLUMNS_AT_ONCE])).fetchnumpy()

    @cache
    def spellings(key: str) -> Coded:
        if f"{key}_text" not in parsed:
            parsed.update(cells.project(as_text(key)).fetchnumpy())
        return distinct(np.asarray(parsed.pop(f"{key}_text")))

    columns = []
    for key, name in zip(keys, names, strict=True):
        is_word = np.ma.getmaskarray(parsed[key]).copy()
        numbers = np.ma.filled(parsed.pop(key), np.nan)
        if is_word.any():
            words, position = spellings(key)
            spelled = [SPELLED_NUMBERS.get(word.lower()) for word in words]
            numbers[is_word] = np.array(spelled, np.float64)[position[is_word]]
            is_word &= np.array([number is None for number in spelled])[position]
        columns.append(Column(name, numbers, is_word, partial(spellings, key)))
    return columns
