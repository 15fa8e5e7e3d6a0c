"""Results as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
import shutil
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
from numpy.typing import ArrayLike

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

        def append(columns: Columns, is_first: bool) -> None:
            try:
                _write_rows(columns, body, scratch)
                with partial.open("wb" if is_first else "ab") as output, body.open("rb") as rows:
                    output.write(_header(columns) if is_first else b"")
                    shutil.copyfileobj(rows, output)
            except (OSError, duckdb.IOException) as error:
                raise FlowError(f"Cannot write {path} ({error}). Choose another --out.") from error

        # Each chunk is written while the next is made.
        with ThreadPoolExecutor(1) as writer:
            pending = None
            for columns in chunks:
                if pending:
                    pending.result()
                pending = writer.submit(append, columns, is_first=pending is None)
            if pending:
                pending.result()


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
    arrays, selected, texts = {}, [], {}
    for number, column in enumerate(columns.values()):
        key = f"c{number}"
        if not isinstance(column, Coded):
            if (cells := np.asarray(column)).dtype.kind in "biuf":
                kind = np.float64 if cells.dtype.kind == "f" else np.int64
                arrays[key] = np.ascontiguousarray(cells, kind)
                selected.append(key)
                continue
            column = distinct(cells)
        # DuckDB looks the texts up itself, and so does not wait for the interpreter.
        texts[key] = [None if v != v else _as_text(str(v)) or None for v in column.values]
        arrays[key] = np.arange(1, len(column.values) + 1)[column.position]
        selected.append(f"(${key}::VARCHAR[])[{key}]")
    scratch.database.register("cells", arrays)
    query = f"COPY (SELECT {', '.join(selected)} FROM cells) TO $path (FORMAT csv, HEADER false)"
    scratch.database.execute(query, {**texts, "path": str(path)})


def _as_text(cell: str) -> str:
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
