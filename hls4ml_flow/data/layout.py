"""Where the header and the data start, in the first rows of a text file or a worksheet."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hls4ml_flow.data.columns import check_width, is_timestamp, number_in
from hls4ml_flow.errors import FlowError

Row = Sequence[str]
_FOOTER_ROWS, _MOST_STATES = 8, 16
_UNIT = re.compile(
    r"|[(\[].*[)\]]|[-%℃]|°[CF]?|(?i:rpm|psi|deg ?[CF]?)|min|h"
    r"|[kMmµμu]?(m|s|g|A|V|W|Wh|N|Nm|K|Pa|bar|Hz|dB|l|L)[23²³]?|\S{1,3}/(s|min|h)\^?[2²]?"
)
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt(summe|ergebnis)?|ergebnis|somme|suma|totale|average"
    r"|mean|mittelwert|durchschnitt|moyenne|合计|总计|合計|平均值?|итого) ?:?",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    header: Row | None
    start: int
    """The position of the first row of data."""
    width: int


def find_layout(rows: Sequence[Row], origin: str) -> Layout:
    """Pass over titles and find the header, without ever passing over a row of data."""
    widths = Counter(len(row) for row in rows if any(row))
    if not widths:
        raise FlowError(f"{origin} is empty. Give a file with one row per sample.")
    width = max(widths, key=lambda count: (widths[count], count))
    check_width(width, origin)
    full = [row for row in rows if len(row) == width and any(row)]
    # The later half, so that titles and the header do not vote in a short file.
    voters = full[len(full) // 2 :][-32:]
    measured = [at for at in range(width) if any(_is_value(row[at]) for row in voters)]
    if not measured:
        position = rows.index(full[0])
        if not any(map(_is_name, full[0])):
            return Layout(None, position, width)
        return Layout(full[0], position + 1, width)

    header, most_names = None, 0
    for position, row in enumerate(rows):
        cells = [row[at] for at in measured if at < len(row)]
        values, names = sum(map(_is_value, cells)), sum(map(_is_name, cells))
        if header is None and _counts_columns(row, rows[position + 1 :], width):
            return Layout(None if all(map(_is_value, row)) else row, position + 1, width)
        if 2 * values > len(measured) or (header is not None and values and not names):
            if header is None and names:
                raise _header_or_data(cells, origin)
            break
        # Of two rows with as many names, an empty row between them makes the first a title.
        is_set_apart = names == most_names > 0 and not (
            any(rows[position - 1]) or _are_units(cells)
        )
        if (names > most_names or is_set_apart) and not _is_title(row, measured, width):
            header, most_names = position, names
    if header is None:
        start = next((at for at, row in enumerate(rows) if _is_data(row, measured, width)), 0)
        # Empty rows below a title belong to it.
        while any(map(any, rows[:start])) and start < position and not any(rows[start]):
            start += 1
        return Layout(None, start, width)
    if sum(map(_is_value, rows[header])) >= most_names:
        raise _header_or_data(rows[header], origin)
    return Layout(rows[header], _below_header(rows, header, measured, origin), width)


def _below_header(rows: Sequence[Row], header: int, measured: Sequence[int], origin: str) -> int:
    """Where the data starts, past a row of units."""
    below = next((at for at in range(header + 1, len(rows)) if rows[at]), header)
    cells = [rows[below][at] for at in measured if at < len(rows[below])]
    if below == header or any(map(_is_value, cells)) or not any(map(_is_name, cells)):
        return header + 1
    if _are_units(cells):
        return below + 1
    first, second = (", ".join(rows[at])[:60] for at in (header, below))
    raise FlowError(
        f"{origin} has two rows of words above its numbers, {first!r} and {second!r}. Keep the "
        "one that names the columns, and remove the title, units or other words."
    )


def _are_units(cells: Row) -> bool:
    """Dashes alone may be missing values."""
    return all(map(_UNIT.fullmatch, cells)) and bool({*cells} - {"", "-"})


def refuse_footer(last: Row, first_rows: Sequence[Row], origin: str) -> None:
    """A row of totals starts with a word for them, or with any word below times or readings."""
    above = [row[0] for row in first_rows[:-_FOOTER_ROWS] or first_rows[:1] if row and row[0]]
    if not (last and last[0][:1].isalpha() and _is_name(last[0])) or last[0] in above:
        return
    are_no_states = len({*above}) > _MOST_STATES or any(map(is_timestamp, above))
    if _TOTAL.fullmatch(last[0]) or (are_no_states and all(map(_is_value, above))):
        raise FlowError(
            f"The last row of {origin} starts with {last[0][:60]!r}, like a footer of totals. "
            "Remove the footer, or correct that cell if the row is a sample."
        )


def _header_or_data(cells: Row, origin: str) -> FlowError:
    return FlowError(
        f"Row 1 of {origin} has the word {next(filter(_is_name, cells))[:60]!r} among numbers, so "
        "it could be a header or data. Correct that cell, or start each name with a letter."
    )


def _is_title(row: Row, measured: Sequence[int], width: int) -> bool:
    is_alone = width > 1 and sum(map(bool, row)) == 1 and (len(measured) > 1 or not row[-1])
    return is_alone or len(row) < max(measured)


def _is_value(cell: str) -> bool:
    number = number_in(cell.replace(",", ""))
    return is_timestamp(cell) if number is None else not math.isnan(number)


def _is_name(cell: str) -> bool:
    return number_in(cell) is None and not _is_value(cell)


def _is_data(row: Row, measured: Sequence[int], width: int) -> bool:
    if len(row) != width:
        return any(row) and not any(map(_is_name, row))
    return any(_is_value(row[at]) for at in measured) or not any(map(_is_name, row))


def _counts_columns(row: Row, later: Sequence[Row], width: int) -> bool:
    """Whether this is the header 0, 1, 2, ... that pandas gives to an array's columns."""
    numbers = [cell for cell in row if _is_value(cell)]
    if len(row) != width or len(numbers) < 2 or numbers != list(map(str, range(len(numbers)))):
        return False
    return len(numbers) > 4 or any({*cell} & {*".,"} for cells in later[:32] for cell in cells)
