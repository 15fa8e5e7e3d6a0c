"""Files and Python objects, each opened as a table of columns."""

import csv
import shutil
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import duckdb
import numpy as np
from numpy.typing import ArrayLike, NDArray
from python_calamine import CalamineWorkbook

from hls4ml_flow.data.columns import (
    SAMPLE_ROWS,
    Table,
    check_width,
    column_of,
    positional_names,
)
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.layout import find_layout
from hls4ml_flow.data.messages import first_line
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.scratch import Scratch
from hls4ml_flow.data.text import MAX_BYTES, read_text
from hls4ml_flow.errors import FlowError


class DataFrame(Protocol):
    """What pandas and Polars frames have in common."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, name: Any, /) -> Any: ...


FileName: TypeAlias = str | PathLike[str]
Source: TypeAlias = (
    FileName | Sequence[FileName] | DataFrame | Mapping[str, ArrayLike] | NDArray[Any] | Dataset
)


def open_tables(source: Source, scratch: Scratch) -> list[Table]:
    if isinstance(source, str | PathLike):
        return [_open_file(expanded(source), scratch)]
    if isinstance(source, Dataset):
        features = dict(zip(source.feature_names, source.features.T, strict=True))
        return [_named_table((features | source.conditions).items(), "the data")]
    if isinstance(source, Mapping):
        return [_named_table(source.items(), "the data")]
    if hasattr(source, "columns"):
        frame: Any = source
        return [_named_table(((name, frame[name]) for name in frame.columns), "the data")]
    if isinstance(source, Sequence) and all(isinstance(item, str | PathLike) for item in source):
        if not source:
            raise FlowError("No data file was given. Give at least one.")
        return [_open_file(expanded(item), scratch) for item in source]
    return [_array_table(_as_array(source, "the data"), "the array")]


def _open_file(path: Path, scratch: Scratch) -> Table:
    if path.is_dir():
        raise FlowError(f"{path} is a folder. Give the data files in it.")
    if not path.exists():
        raise FlowError(f"{path} does not exist. Check the data file's name.")
    suffix = path.suffix.lower()
    if suffix in {".pkl", ".pickle", ".joblib"}:
        raise FlowError(f"{path} is a pickle, which can run code. Save it as CSV or Parquet.")
    try:
        return _READERS.get(suffix, read_text)(path, scratch)
    except FlowError:
        raise
    except (MemoryError, duckdb.OutOfMemoryException) as error:
        raise FlowError(f"{path} does not fit in memory. Give fewer rows or columns.") from error
    except csv.Error as error:
        raise FlowError(f"{path} is not a table ({error}). Save it as CSV.") from error
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise FlowError(
            f"{path} cannot be read, and may be empty, cut short or damaged ({first_line(error)}). "
            "Copy or export it again."
        ) from error


def _as_array(values: Any, what: str) -> NDArray[Any]:
    try:
        return np.asanyarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise FlowError(f"Cannot make an array of {what} ({error}). Give a NumPy array.") from error


def _named_table(items: Iterable[tuple[Any, Any]], origin: str) -> Table:
    arrays = [(name, _as_array(values, f"column {name!r}")) for name, values in items]
    check_width(len(arrays), origin)
    if len({array.shape for _, array in arrays}) != 1 or arrays[0][1].ndim != 1:
        shapes = ", ".join(f"{name}: {array.shape}" for name, array in arrays[:12])
        raise FlowError(
            f"The columns of {origin} are not of one length ({shapes or 'there are none'}). "
            "Give one value per row in each, under distinct names."
        )
    if [name for name, _ in arrays] == list(range(len(arrays))):
        names = positional_names(len(arrays))
        columns = [column_of(name, array) for name, (_, array) in zip(names, arrays, strict=True)]
        return Table(origin, columns, has_header=False)
    return Table(origin, [column_of(str(name).strip(), array) for name, array in arrays], True)


def _array_table(array: NDArray[Any], origin: str) -> Table:
    if array.dtype.names:
        return _named_table(((name, array[name]) for name in array.dtype.names), origin)
    if array.ndim == 0 or array.size == 0:
        raise FlowError(f"There are no rows in {origin}. Give one model input per row.")
    check_width(array.size // len(array), origin)
    return _named_table(enumerate(np.ascontiguousarray(array.reshape(len(array), -1).T)), origin)


def _read_npy(path: Path, _: Scratch) -> Table:
    # Mapped, so that a damaged header cannot ask for more memory than the file holds.
    return _array_table(np.array(np.lib.format.open_memmap(path, mode="r")), str(path))


def _check_unpacked_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise FlowError(f"{path} unpacks to over 1 GiB. Split it, or use Parquet.")


def _read_npz(path: Path, _: Scratch) -> Table:
    """Vectors are columns under their own names. One array of rows may stand beside them."""
    _check_unpacked_size(path)
    with np.load(path, allow_pickle=False) as archive:
        arrays = {name: array for name, array in archive.items() if array.ndim}
    blocks = [name for name, array in arrays.items() if array.ndim > 1]
    if len(blocks) > 1:
        raise FlowError(
            f"{path} holds several arrays of rows ({', '.join(blocks[:12])}). "
            "Save the one that you mean as a .npy file."
        )
    if not blocks:
        return _named_table(arrays.items(), str(path))
    block = _array_table(arrays.pop(blocks[0]), str(path))
    if not arrays:
        return block
    numbered = {column.name: column.numbers for column in block.columns}
    return _named_table([*numbered.items(), *arrays.items()], str(path))


def _read_parquet(path: Path, scratch: Scratch) -> Table:
    copy = shutil.copyfile(path, scratch.new_file())
    query = f"FROM read_parquet({scratch.literal(copy)}, hive_partitioning=false)"
    return _named_table(scratch.database.sql(query).fetchnumpy().items(), str(path))


def _has_numbers(rows: Sequence[Sequence[Any]]) -> bool:
    return any(isinstance(cell, int | float) for row in rows[:SAMPLE_ROWS] for cell in row)


def _read_workbook(path: Path, _: Scratch) -> Table:
    if zipfile.is_zipfile(path):
        _check_unpacked_size(path)
    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in book.sheet_names
        }
    filled = [name for name, rows in sheets.items() if _has_numbers(rows)]
    if len(filled) > 1:
        raise FlowError(
            f"{path} has several sheets of numbers ({', '.join(filled)}). "
            "Save the one that you mean as CSV or as a workbook of its own."
        )
    rows = sheets[filled[0]] if filled else next(iter(sheets.values()))
    sample = [[str(cell).strip().removesuffix(".0") for cell in row] for row in rows[:SAMPLE_ROWS]]
    header, start, width = find_layout(sample, str(path))
    cells = np.array(rows[start:], object).reshape(-1, width)
    return _named_table(zip(header or range(width), cells.T, strict=True), str(path))


_READERS: dict[str, Callable[[Path, Scratch], Table]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _read_workbook),
}
