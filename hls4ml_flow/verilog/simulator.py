"""A folder of RTL under Verilator, driven by a cocotb bench."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from cocotb_tools import config as cocotb_config
from find_libpython import find_libpython
from numpy.typing import NDArray

from hls4ml_flow import testbench
from hls4ml_flow.errors import FlowError
from hls4ml_flow.tools import ToolFailure, cache_folder, compiled, find_tool, run, watching
from hls4ml_flow.verilog.top import rtl_sources

_BENCH = Path(testbench.__file__).with_name("hf_bench.sv")
_TIMING_WORDS = 2


class Replayed(NamedTuple):
    """One entry for each output beat. There are fewer than expected if the design hung."""

    words: NDArray[np.uint32]
    latency: NDArray[np.uint32]
    """Cycles since the first input beat of the row that it answers."""
    interval: NDArray[np.uint32]
    """Cycles between the first input beats of that row and the one before."""


@dataclass(frozen=True)
class Simulator:
    folder: Path
    top: str
    input_bits: int
    output_bits: int
    patience: int
    """Cycles without a transfer after which the design counts as hung."""
    waveform: Path | None = None
    """Where a replay saves its last row, as VCD. That takes a slower program of its own."""
    pace: int = 0
    """If given, a replay offers a beat for one cycle in this many, whether or not it is taken."""

    def compile(self) -> Path:
        verilator, libraries = find_tool("verilator"), cocotb_config.libs_dir
        sources = [*rtl_sources(self.folder), _BENCH]
        options = [
            *("--cc", "--exe", "--build", "--vpi", "--prefix", "Vtop", "--top-module", "hf_bench"),
            *("-O3", "-Wno-fatal", "--x-assign", "fast", "--timescale", "1ns/1ns"),
            *("--converge-limit", "10000000"),
            *("--unroll-count", "4096", "--output-split", "0", "-MAKEFLAGS", "OPT_FAST=-O2"),
            *("-LDFLAGS", "-Lcocotb -lcocotbvpi_verilator", f"-DDESIGN={self.top}"),
            *(f"-GINPUT_BITS={self.input_bits}", f"-GOUTPUT_BITS={self.output_bits}"),
            *(["--trace", "--trace-structs", "--no-trace-params"] if self.waveform else []),
        ]

        def compile_in(scratch: Path) -> Path:
            # Short local names, because make cannot cope with spaces in paths.
            main = cocotb_config.share_dir / "lib" / "verilator" / "verilator.cpp"
            names = [Path(shutil.copy(source, scratch)).name for source in [*sources, main]]
            (scratch / "cocotb").symlink_to(libraries)
            environment = verilator.environment
            if shutil.which("ccache", path=environment["PATH"]):
                environment |= {"OBJCACHE": "ccache", "CCACHE_DIR": str(cache_folder() / "objects")}
                environment |= {"CCACHE_MAXSIZE": "500M"}
            jobs = ["-j", str(os.cpu_count()), "--Mdir", "."]
            run([verilator.path, *options, *jobs, *names], scratch, environment)
            return scratch / "Vtop"

        identity = [str(verilator.path), verilator.version, version("cocotb"), *options]
        return compiled([*identity, *map(Path.read_bytes, sources)], compile_in)

    def replay(
        self,
        rows: NDArray[np.int32] | Iterable[NDArray[np.int32]],
        beats_out: int,
        report: Callable[[int], None] = lambda beats: None,
    ) -> Replayed:
        """Stream rows of input words from the HDL side, at full speed, until `beats_out` return.

        Rows of different lengths come one at a time.
        """
        words_in, record = self.input_bits // 32, self.output_bits // 32 + _TIMING_WORDS
        with self._workspace() as scratch:
            sent = 0
            with (scratch / "beats").open("wb") as file:
                for group in [rows] if isinstance(rows, np.ndarray) else (r[None] for r in rows):
                    beats = group.reshape(len(group), -1, words_in)
                    is_last = np.zeros((*beats.shape[:2], 1), np.int32)
                    is_last[:, -1] = 1
                    file.write(np.dstack([is_last, beats[..., ::-1]]).astype(">i4").tobytes())
                    sent += len(group)
            plusargs = {"expected": beats_out, "patience": self.patience, "pace": self.pace}
            if self.waveform:
                plusargs["unseen_rows"] = sent - 1
            with watching(scratch / "results", 4 * record, report):
                self._run(scratch, "replay", plusargs)
            table = np.fromfile(scratch / "results", "<u4").reshape(-1, record)
        return Replayed(table[:, :-_TIMING_WORDS], table[:, -2], table[:, -1])

    def run_tests(self, module: str, files: Mapping[str, str]) -> dict[str, str | None]:
        """Run a bench beside these files. Returns each test's failure, or None if it passed."""
        with self._workspace() as scratch:
            for name, text in files.items():
                (scratch / name).write_text(text)
            return self._run(scratch, module, {"patience": self.patience})

    @contextmanager
    def _workspace(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="hls4ml-flow-") as scratch:
            for image in self.folder.glob("*.mem"):
                Path(scratch, image.name).symlink_to(image.absolute())
            yield Path(scratch)

    def _run(
        self, scratch: Path, module: str, plusargs: Mapping[str, int]
    ) -> dict[str, str | None]:
        if not (libpython := find_libpython()):
            raise FlowError(
                "cocotb needs Python's shared library. Install your system's libpython."
            )
        environment = {k: v for k, v in os.environ.items() if not k.startswith("COCOTB_")}
        libraries = [str(cocotb_config.libs_dir), *filter(None, [os.getenv("LD_LIBRARY_PATH")])]
        environment |= {
            "LD_LIBRARY_PATH": os.pathsep.join(libraries),
            "GPI_USERS": f"{libpython};{cocotb_config.pygpi_entry_point()}",
            "PYGPI_PYTHON_BIN": sys.executable,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "COCOTB_TOPLEVEL": "hf_bench",
            "COCOTB_TEST_MODULES": module if "." in module else f"{testbench.__name__}.{module}",
            "COCOTB_RANDOM_SEED": "1",
            "COCOTB_TRUST_INERTIAL_WRITES": "1",
            "COCOTB_LOG_LEVEL": "WARNING",
        }
        # Registers start from seeded noise, so that a missing reset shows.
        command: list[str | Path] = [self.compile(), "+verilator+rand+reset+2", "+verilator+seed+1"]
        if self.waveform:
            command += ["--trace", "--trace-file", self.waveform.absolute()]
        log = run([*command, *(f"+{k}={v}" for k, v in plusargs.items())], scratch, environment)
        if not (scratch / "results.xml").exists():
            raise ToolFailure(
                f"The simulation did not finish. Run `hls4ml-flow doctor`.\n{log[-500:]}"
            )
        outcomes: dict[str, str | None] = {}
        for case in ElementTree.parse(scratch / "results.xml").iter("testcase"):
            problem = next((part for part in case if part.tag in ("failure", "error")), None)
            if case.find("skipped") is None:
                outcomes[case.attrib["name"]] = None if problem is None else _message(problem)
        return outcomes


def _message(problem: ElementTree.Element) -> str:
    return (problem.get("message") or problem.get("type") or "failed").splitlines()[0]
