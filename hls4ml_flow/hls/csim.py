"""C simulation of the HLS project, in a process of its own so that an abort stays there."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.tools import compiled, find_compiler, run, watching

_FLAGS = ["-O2", "-std=c++14", "-w", "-DAP_INT_MAX_W=2048", '-DWEIGHTS_DIR="."']


def compile_hls(folder: Path, name: str) -> Path:
    compiler = find_compiler()

    def compile_in(scratch: Path) -> Path:
        # One translation unit parses the arbitrary-precision headers once.
        parts = [f"firmware/{name}.cpp", f"firmware/{name}_axis.cpp", f"{name}_axis_test.cpp"]
        (scratch / "all.cpp").write_text("".join(f'#include "{part}"\n' for part in parts))
        includes = ["-I.", "-Ifirmware/ap_types", "-Iwithout_vitis"]
        compiler.run(*_FLAGS, *includes, scratch / "all.cpp", "-o", scratch / "csim", cwd=folder)
        return scratch / "csim"

    sources = sorted(path for path in folder.rglob("*") if path.suffix in (".h", ".cpp"))
    return compiled([compiler.version, *_FLAGS, *map(Path.read_bytes, sources)], compile_in)


def run_hls(
    program: Path, folder: Path, rows: NDArray[np.int32], report: Callable[[int], None]
) -> NDArray[np.uint32]:
    """Four result words for each row of input words."""
    with tempfile.TemporaryDirectory(prefix="hls4ml-flow-") as scratch:
        rows_file, results_file = Path(scratch, "rows"), Path(scratch, "results")
        rows.tofile(rows_file)
        # C simulation loads text files, as initialisers compile slowly. Synthesis takes the
        # initialisers, so the text is made from those.
        for header in (folder / "firmware" / "weights").glob("*.h"):
            values = header.read_text().partition("= {")[2].partition("}")[0]
            Path(scratch, f"{header.stem}.txt").write_text(values)
        with watching(results_file, 16, report):
            run([program, rows_file, results_file], cwd=Path(scratch))
        return np.fromfile(results_file, np.uint32).reshape(-1, 4)
