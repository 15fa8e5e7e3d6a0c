"""Results as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hls4ml_flow.data.scratch import open_scratch
from hls4ml_flow.errors import FlowError
from hls4ml_flow.folders import replacing_file

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def write_table(columns: Mapping[str, ArrayLike], path: Path) -> None:
    """Floats keep every digit, NaN is an empty cell, and booleans are 0 and 1."""
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(map(_as_text, columns))
    arrays = {f"c{at}": _cells(np.asarray(values)) for at, values in enumerate(columns.values())}
    selected = [
        f"nullif({key}::VARCHAR, '')" if array.dtype.kind == "O" else key
        for key, array in arrays.items()
    ]
    try:
        with open_scratch() as scratch, replacing_file(path) as partial:
            body = scratch.new_file()
            scratch.database.register("cells", arrays)
            rows = scratch.database.sql(f"SELECT {', '.join(selected)} FROM cells")
            rows.write_csv(str(body), header=False)
            with partial.open("wb") as output, body.open("rb") as written:
                output.write(header.getvalue().encode())
                shutil.copyfileobj(written, output)
    except (OSError, duckdb.IOException) as error:
        raise FlowError(f"Cannot write {path} ({error}). Choose another --out.") from error


def _cells(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind in "biuf":
        return np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else np.int64)
    cells = values.tolist()
    safe = {cell: _as_text(str(cell)) for cell in set(cells)}
    return np.array([safe[cell] for cell in cells], object)


def _as_text(cell: str) -> str:
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
