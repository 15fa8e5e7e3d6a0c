"""A private DuckDB database and folder, so that users' file names never reach SQL or a glob."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@dataclass
class Scratch:
    database: duckdb.DuckDBPyConnection
    folder: Path
    files: int = 0

    def new_file(self) -> Path:
        self.files += 1
        return self.folder / str(self.files)

    @staticmethod
    def literal(path: Path) -> str:
        """The SQL string with which DuckDB reads this file and no other."""
        return "'" + glob.escape(str(path)).replace("'", "''") + "'"


@contextmanager
def open_scratch() -> Iterator[Scratch]:
    with (
        TemporaryDirectory(prefix="hls4ml-flow-") as folder,
        duckdb.connect(config={**_OFFLINE, "temp_directory": folder}) as database,
    ):
        database.execute("SET enable_progress_bar = false")
        yield Scratch(database, Path(folder))
