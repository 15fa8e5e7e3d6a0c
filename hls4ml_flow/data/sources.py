"""Files and Python objects, each opened as a table of columns."""

import csv
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import gettempdir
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
    matrix_table,
    positional_names,
)
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.layout import find_layout, refuse_footer
from hls4ml_flow.data.messages import first_line
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.scratch import Scratch
from hls4ml_flow.data.spool import release
from hls4ml_flow.data.text import MAX_BYTES, read_text
from hls4ml_flow.errors import FlowError, is_full_disk


class DataFrame(Protocol):
    """What pandas and Polars frames have in common."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, name: Any, /) -> Any: ...


FileName: TypeAlias = str | PathLike[str]
Source: TypeAlias = (
    FileName | Sequence[FileName] | DataFrame | Mapping[str, ArrayLike] | NDArray[Any] | Dataset
)
SIGNAL_SUFFIXES = (".wav", ".flac", ".mat", ".tdms")
"""Formats that hold waveforms and nothing else."""
CHUNK_CELLS = 2**21
_CHUNKS_IN_A_QUERY = 2


def files_in(source: Source) -> list[Path]:
    """Empty if the source is a Python object."""
    if isinstance(source, str | PathLike):
        return [expanded(source)]
    if isinstance(source, Sequence) and all(isinstance(item, str | PathLike) for item in source):
        if not source:
            raise FlowError("No data file was given. Give at least one.")
        return [expanded(item) for item in source]
    return []


def open_tables(source: Source, scratch: Scratch) -> list[Table]:
    """One whole table for each file."""
    return [table for chunks in open_chunks(source, scratch, None) for table in chunks]


def open_chunks(source: Source, scratch: Scratch, most_cells: int | None) -> list[Iterator[Table]]:
    """For each file, its rows about `most_cells` at a time. Each chunk lasts until the next."""
    if files := files_in(source):
        for path in files:
            check_exists(path)
        return [_numbered(_open_file(path, scratch, most_cells)) for path in files]
    if isinstance(source, Dataset):
        source = dict(zip(source.feature_names, source.features.T, strict=True)) | source.conditions
    if is_columns(source):
        frame: Any = source
        names = frame if isinstance(frame, Mapping) else frame.columns
        return [_numbered(_named_tables(((n, frame[n]) for n in names), "the data", most_cells))]
    return [_numbered(_array_tables(as_array(source, "the data"), "the array", most_cells))]


def is_columns(source: object) -> bool:
    return isinstance(source, Mapping) or hasattr(source, "columns")


def check_exists(path: Path) -> None:
    if path.is_dir():
        raise FlowError(f"{path} is a folder. Give the data files in it.")
    if not path.exists():
        raise FlowError(f"{path} does not exist. Check the data file's name.")


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turn what a library makes of a bad file into a message."""
    try:
        yield
    except FlowError:
        raise
    except (MemoryError, duckdb.OutOfMemoryException) as error:
        raise FlowError(f"{path} does not fit in memory. Give fewer rows or columns.") from error
    except csv.Error as error:
        raise FlowError(f"{path} is not a table ({error}). Save it as CSV.") from error
    except Exception as error:  # Each library has its own errors for a damaged file.
        if is_full_disk(error):
            raise FlowError(
                f"There is no room to unpack {path}. Check the free space in {gettempdir()}."
            ) from error
        raise FlowError(
            f"{path} cannot be read, and may be empty, cut short or damaged ({first_line(error)}). "
            "Copy or export it again."
        ) from error


def _numbered(chunks: Iterator[Table]) -> Iterator[Table]:
    first_row = 0
    for chunk in chunks:
        yield replace(chunk, first_row=first_row)
        first_row += len(chunk.columns[0].numbers)


def _open_file(path: Path, scratch: Scratch, most_cells: int | None) -> Iterator[Table]:
    suffix = path.suffix.lower()
    if suffix in {".pkl", ".pickle", ".joblib"}:
        raise FlowError(f"{path} is a pickle, which can run code. Save it as CSV or Parquet.")
    if suffix in SIGNAL_SUFFIXES:
        raise FlowError(
            f"{path} holds waveforms, and this model takes a table of features. Give such a "
            "table, or train on waveforms."
        )
    with reading(path):
        yield from _READERS.get(suffix, read_text)(path, scratch, most_cells)


def as_array(values: Any, what: str) -> NDArray[Any]:
    try:
        return np.asanyarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise FlowError(f"Cannot make an array of {what} ({error}). Give a NumPy array.") from error


def chunk_slices(rows: int, width: int, most_cells: int | None) -> list[slice]:
    """At least one, even of no rows."""
    step = max(1, most_cells // width if most_cells else rows)
    return [slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]


def _named_tables(
    items: Iterable[tuple[Any, Any]], origin: str, most_cells: int | None
) -> Iterator[Table]:
    arrays = [(name, as_array(values, f"column {name!r}")) for name, values in items]
    check_width(len(arrays), origin)
    if len({array.shape for _, array in arrays}) != 1 or arrays[0][1].ndim != 1:
        shapes = ", ".join(f"{name}: {array.shape}" for name, array in arrays[:12])
        raise FlowError(
            f"The columns of {origin} are not of one length ({shapes or 'there are none'}). "
            "Give one value per row in each, under distinct names."
        )
    has_header = [name for name, _ in arrays] != list(range(len(arrays)))
    names = [str(n).strip() for n, _ in arrays] if has_header else positional_names(len(arrays))
    for rows in chunk_slices(len(arrays[0][1]), len(arrays), most_cells):
        columns = [column_of(n, array[rows]) for n, (_, array) in zip(names, arrays, strict=True)]
        yield Table(origin, columns, has_header)


def _array_tables(array: NDArray[Any], origin: str, most_cells: int | None) -> Iterator[Table]:
    if array.ndim == 0 or array.size == 0:
        raise FlowError(f"There are no rows in {origin}. Give one model input per row.")
    check_width(width := array.size // len(array), origin)
    for rows in chunk_slices(len(array), len(array.dtype.names or ()) or width, most_cells):
        block = array[rows].copy()
        release(array)
        if block.dtype.names:
            yield from _named_tables(((n, block[n]) for n in block.dtype.names), origin, None)
        elif block.dtype.kind in "biuf" and not np.ma.is_masked(block):
            yield matrix_table(np.asarray(block).reshape(-1, width), origin)
        else:
            yield from _named_tables(enumerate(block.reshape(-1, width).T), origin, None)


def map_npy(path: Path) -> NDArray[Any]:
    """Mapped, so that a damaged header cannot ask for more memory than the file holds."""
    return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def _read_npy(path: Path, _: Scratch, most_cells: int | None) -> Iterator[Table]:
    return _array_tables(map_npy(path), str(path), most_cells)


def check_unpacked_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise FlowError(f"{path} unpacks to over 1 GiB. Split it, or use Parquet.")


def load_npz(path: Path) -> dict[str, NDArray[Any]]:
    check_unpacked_size(path)
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def _read_npz(path: Path, _: Scratch, most_cells: int | None) -> Iterator[Table]:
    """Vectors are columns under their own names. One array of rows may stand beside them."""
    arrays = {name: array for name, array in load_npz(path).items() if array.ndim}
    blocks = [name for name, array in arrays.items() if array.ndim > 1]
    if len(blocks) > 1:
        raise FlowError(
            f"{path} holds several arrays of rows ({', '.join(blocks[:12])}). "
            "Save the one that you mean as a .npy file."
        )
    if not blocks:
        return _named_tables(arrays.items(), str(path), most_cells)
    block = arrays.pop(blocks[0])
    if not arrays:
        return _array_tables(block, str(path), most_cells)
    (table,) = _array_tables(block, str(path), None)
    numbered = {column.name: column.numbers for column in table.columns}
    return _named_tables([*numbered.items(), *arrays.items()], str(path), most_cells)


def _read_parquet(path: Path, scratch: Scratch, most_cells: int | None) -> Iterator[Table]:
    (link := scratch.new_file()).symlink_to(path.resolve())
    # These would hold whole row groups in memory.
    scratch.database.execute("SET disable_parquet_prefetching = true")
    scratch.database.execute("SET enable_external_file_cache = false")
    query = f"FROM read_parquet({scratch.literal(link)}, hive_partitioning=false)"
    count, width = scratch.database.sql(query).shape
    check_width(width, str(path))
    # Each query decodes its row group from the start, and pandas writes groups of a million rows.
    for rows in chunk_slices(count, width, most_cells and _CHUNKS_IN_A_QUERY * most_cells):
        chunk = scratch.database.sql(f"{query} LIMIT {rows.stop - rows.start} OFFSET {rows.start}")
        yield from _named_tables(chunk.fetchnumpy().items(), str(path), most_cells)


def _has_numbers(rows: Sequence[Sequence[Any]]) -> bool:
    return any(isinstance(cell, int | float) for row in rows[:SAMPLE_ROWS] for cell in row)


def _as_typed(row: Sequence[Any]) -> list[str]:
    return [str(cell).strip().removesuffix(".0") for cell in row]


def _read_workbook(path: Path, _: Scratch, most_cells: int | None) -> Iterator[Table]:
    if zipfile.is_zipfile(path):
        check_unpacked_size(path)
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
    sample = list(map(_as_typed, rows[:SAMPLE_ROWS]))
    header, start, width = find_layout(sample, str(path))
    refuse_footer(_as_typed(rows[-1]), sample[start:], str(path))
    cells = np.array(rows[start:], object).reshape(-1, width)
    return _named_tables(zip(header or range(width), cells.T, strict=True), str(path), most_cells)


_READERS: dict[str, Callable[[Path, Scratch, int | None], Iterator[Table]]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _read_workbook),
}
