"""External programs: from PATH when new enough, otherwise installed once into the user's cache."""

import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from threading import Event, Thread

from filelock import FileLock
from platformdirs import user_cache_path

from hls4ml_flow.console import say
from hls4ml_flow.errors import FlowError, is_full_disk
from hls4ml_flow.folders import replacing_file

_KEPT_PROGRAMS = 100
_LONGEST_LINE = 300


@dataclass(frozen=True)
class Requirement:
    oldest: str
    pinned: str
    companions: tuple[str, ...] = ()


REQUIREMENTS = {
    # ccache spares each new design the compilation of Verilator's own runtime.
    "verilator": Requirement(oldest="5.040", pinned="5.052", companions=("ccache=4.14",)),
    "yosys": Requirement(oldest="0.69", pinned="0.69"),
}


@dataclass(frozen=True)
class Tool:
    path: Path
    version: str

    @property
    def environment(self) -> dict[str, str]:
        """With the tool's folder first on PATH, as its compiler and make may live beside it."""
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
        if self.path.is_relative_to(cache_folder()):
            environment["PATH"] = f"{self.path.parent}{os.pathsep}{os.environ.get('PATH', '')}"
            environment.pop("VERILATOR_ROOT", None)
        return environment

    def run(self, *arguments: str | Path, cwd: Path | None = None) -> str:
        return run([self.path, *arguments], cwd=cwd, environment=self.environment)


class ToolFailure(FlowError):
    """An external program ended with an error."""


def cache_folder() -> Path:
    return Path(os.environ.get("HLS4ML_FLOW_CACHE") or user_cache_path("hls4ml-flow")).absolute()


def run(
    command: Sequence[str | Path],
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
    name: str | None = None,
) -> str:
    """Run a program to its end, and return all that it printed."""
    result = subprocess.run(
        command,
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if result.returncode:
        lines = result.stdout.splitlines()
        errors = [line for line in lines if "error" in line.lower()][:5] or lines[-5:]
        heading = f"{name or Path(command[0]).name} failed with status {result.returncode}:"
        if is_full_disk(result.stdout):
            errors = [f"Check the free space in {tempfile.gettempdir()} and {cache_folder()}."]
        raise ToolFailure("\n  ".join([heading, *(line[:_LONGEST_LINE] for line in errors)]))
    return result.stdout


@contextmanager
def watching(file: Path, record_bytes: int, report: Callable[[int], None]) -> Iterator[None]:
    """While the block runs, report how many records a program has written to `file`."""
    file.touch()
    finished = Event()

    def watch() -> None:
        while not finished.wait(0.2):
            report(file.stat().st_size // record_bytes)

    (watcher := Thread(target=watch)).start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


@cache
def find_tool(name: str) -> Tool:
    requirement = REQUIREMENTS[name]
    if found := shutil.which(name):
        version = _version(Path(found))
        if _numbers(version) >= _numbers(requirement.oldest):
            return Tool(Path(found), version)
    prefix = cache_folder() / "tools" / f"{name}-{requirement.pinned}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    complete = prefix / "installed"
    with FileLock(prefix.with_name(f"{prefix.name}.lock")):
        if not complete.exists():
            say(f"Installing {name} {requirement.pinned} from conda-forge into {prefix}")
            shutil.rmtree(prefix, ignore_errors=True)
            _install(name, [f"{name}={requirement.pinned}", *requirement.companions], prefix)
            complete.touch()
    return Tool(prefix / "bin" / name, requirement.pinned)


def run_yowasp(program: str, *arguments: str, cwd: Path) -> str:
    """Run a WebAssembly tool from PyPI. It sees only some folders, so give it relative paths."""
    scripts = metadata.entry_points(group="console_scripts", name=f"yowasp-{program}")
    if not scripts:
        raise FlowError(f"yowasp-{program} is missing. Reinstall hls4ml-flow.")
    script = next(iter(scripts))
    call = f"import {script.module}; {script.module}.{script.attr}()"
    return run([sys.executable, "-P", "-c", call, *arguments], cwd, name=program)


def find_compiler() -> Tool:
    """The system's C++ compiler, or else the one that comes with the cached Verilator."""
    found = shutil.which("g++") or next(find_tool("verilator").path.parent.glob("*-g++"), None)
    if found is None:
        raise FlowError("No C++ compiler was found. Install g++.")
    return Tool(Path(found), _version(Path(found)))


def compiled(identity: Iterable[str | bytes], compile_in: Callable[[Path], Path]) -> Path:
    """A cached program, which `compile_in` makes in a scratch folder if this identity is new."""
    digest = hashlib.sha256()
    for part in identity:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    folder = cache_folder() / "programs"
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / f"{digest.hexdigest()[:32]}.exe"
    with FileLock(program.with_suffix(".lock")):
        if not program.exists():
            with (
                tempfile.TemporaryDirectory(prefix="hls4ml-flow-") as scratch,
                replacing_file(program) as partial,
            ):
                shutil.copy(compile_in(Path(scratch)), partial)
        program.touch()
    with FileLock(folder / "pruning.lock"):
        for old in sorted(folder.glob("[!.]*.exe"), key=os.path.getmtime)[:-_KEPT_PROGRAMS]:
            old.unlink()
            old.with_suffix(".lock").unlink(missing_ok=True)
    return program


def _version(program: Path) -> str:
    try:
        match = re.search(r"\d+\.\d+", run([program, "--version"]))
    except (ToolFailure, OSError):
        return "0"
    return match[0] if match else "0"


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _install(name: str, specs: list[str], prefix: Path) -> None:
    import rattler

    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    try:
        with ThreadPoolExecutor(1) as pool:  # A notebook already runs an event loop on this thread.
            pool.submit(asyncio.run, install()).result()
    except Exception as error:  # rattler's errors share no narrower base class.
        raise FlowError(
            f"Could not install {name} from conda-forge ({str(error).splitlines()[0]}). Check the "
            f"network, or put {name} {REQUIREMENTS[name].oldest} or later on PATH."
        ) from error
