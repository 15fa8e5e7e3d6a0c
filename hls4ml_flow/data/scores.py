"""Results as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hls4ml_flow.data.columns import Coded, distinct
from hls4ml_flow.data.scratch import Scratch, open_scratch
from hls4ml_flow.errors import FlowError
from hls4ml_flow.folders import replacing_file

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

Columns = Mapping[str, ArrayLike | Coded]


def write_table(columns: Columns, path: Path) -> None:
    """Floats keep every digit, NaN is an empty cell, and booleans are 0 and 1."""
    write_chunks([columns], path)


def write_chunks(chunks: Iterable[Columns], path: Path) -> None:
    """One table from chunks with the same columns. Nothing is replaced unless all are written."""
    with open_scratch() as scratch, replacing_file(path) as partial:
        body = scratch.new_file()
        for number, columns in enumerate(chunks):
            try:
                _write_rows(columns, body, scratch)
                with partial.open("ab" if number else "wb") as output, body.open("rb") as rows:
                    output.write(b"" if number else _header(columns))
                    shutil.copyfileobj(rows, output)
            except (OSError, duckdb.IOException) as error:
                raise FlowError(f"Cannot write {path} ({error}). Choose another --out.") from error


def refuse_overwriting(out: Path, what: str, header: str) -> None:
    """Only an earlier file of `what`, which starts with `header`, may be replaced."""
    if out.suffix.lower() in (".gz", ".zip", ".xlsx", ".parquet", ".npy", ".npz", ".json"):
        raise FlowError(
            f"{what.capitalize()} are written as CSV. Give --out a name such as {out.stem}.csv."
        )
    if out.is_file() and out.stat().st_size:
        with out.open("rb") as file:
            if not file.readline(200).startswith(header.encode()):
                raise FlowError(
                    f"{out} exists, and is not a file of {what}. Move it, or choose another --out."
                )


def _header(names: Iterable[str]) -> bytes:
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(map(_as_text, names))
    return header.getvalue().encode()


def _write_rows(columns: Columns, path: Path, scratch: Scratch) -> None:
    arrays = {f"c{at}": _cells(values) for at, values in enumerate(columns.values())}
    selected = [
        f"nullif({key}::VARCHAR, '')" if array.dtype.kind == "O" else key
        for key, array in arrays.items()
    ]
    scratch.database.register("cells", arrays)
    rows = scratch.database.sql(f"SELECT {', '.join(selected)} FROM cells")
    rows.write_csv(str(path), header=False)


def _cells(column: ArrayLike | Coded) -> NDArray[Any]:
    if not isinstance(column, Coded):
        if (cells := np.asarray(column)).dtype.kind in "biuf":
            return np.ascontiguousarray(cells, np.float64 if cells.dtype.kind == "f" else np.int64)
        column = distinct(cells)
    spelled = ["" if value != value else _as_text(str(value)) for value in column.values]
    return np.array(spelled, object)[column.position]


def _as_text(cell: str) -> str:
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
