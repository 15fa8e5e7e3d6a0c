"""What a build folder records about its design."""

import hashlib
from pathlib import Path
from typing import ClassVar, NamedTuple

from hls4ml_flow import folders
from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.store import load_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.quantize.formats import Precision
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.records import Document, Ints, Record
from hls4ml_flow.verilog.layout import Layout
from hls4ml_flow.verilog.schedule import Shape

KIND = "build"
DESIGN_FILE = "design.json"
DATA_FILE = "data.npz"


class SampleHardware(Record):
    """The spectrum front end."""

    sample_rate: float
    units: int
    bits: int
    cycles_per_sample: int
    """A pace that it sustains: estimated by `build`, then simulated by `verify`."""
    estimated_cycles: int
    """From a window's last sample to its last feature."""
    latency_cycles: int | None = None
    """Simulated at that pace: from a window's last sample to its result, at worst."""
    simulated_windows: int | None = None
    """Those that went through the RTL as raw samples, faults included."""

    def rate_at(self, clock_mhz: float) -> float:
        return clock_mhz * 1e6 / self.cycles_per_sample


class Area(Record):
    board: str
    luts: int
    dsps: int
    ram_blocks: int
    """Of 4 kbit on iCE40, and otherwise of 18 kbit."""

    def __str__(self) -> str:
        return f"{self.luts:,} LUTs, {self.dsps:,} DSP blocks and {self.ram_blocks:,} RAM blocks"


class Hardware(Record):
    macs: int
    multipliers: int
    """The network's array."""
    other_multipliers: int
    weight_bits: int
    input_beat_bits: int
    engine: Shape
    serial_front: bool
    """The front end has one multiplier and one comparator, to fit a small part."""
    unrolled: bool = False
    """Each weight is logic, and the engine's `ways` is only the words of a beat."""
    machine_slots: int
    estimated_latency_cycles: int
    estimated_area: Area | None = None
    latency_cycles: int | None = None
    """Simulated: from a row's first input beat to its result, at worst."""
    interval_cycles: int | None = None
    """Simulated: between rows at full speed, at worst."""
    fmax_mhz: float | None = None
    """Routed, on the board that was last routed."""
    samples: SampleHardware | None = None

    @property
    def cycles_to_result(self) -> int:
        """From a row's first beat, or a window's last sample. Estimated, until it is simulated."""
        spectrum = self.samples.estimated_cycles if self.samples else 0
        return (self.samples or self).latency_cycles or self.estimated_latency_cycles + spectrum


class DesignRecord(Document):
    FORMAT: ClassVar[int] = 2

    name: str
    design_id: int
    roles: Roles
    monitor: Monitor
    fixed: FixedMonitor
    precision: Precision
    hardware: Hardware
    layout: Layout
    board: str | None
    """The one that it was sized for."""
    clock_mhz: float
    clock_given: bool
    """Otherwise each board runs it at that board's own clock."""
    watchdog_cycles: int
    tolerance: float
    seed: int
    data_fingerprint: str
    searched_rows: Ints
    digests: dict[str, str]
    """Of each file under `rtl/` and `hls/`, as it was written."""


class Design(NamedTuple):
    """An opened build folder."""

    folder: Path
    record: DesignRecord

    @property
    def monitor(self) -> Monitor:
        return self.record.monitor

    @property
    def fixed(self) -> FixedMonitor:
        return self.record.fixed

    @property
    def roles(self) -> Roles:
        return self.record.roles

    def rows(self) -> Dataset:
        """The rows that it was built from."""
        return load_dataset(self.folder / DATA_FILE)

    @property
    def unique_name(self) -> str:
        """Names what must differ between any two builds: the packaged IP, and bitstreams."""
        return f"{self.record.name}_{self.record.design_id:08x}"

    def memory_files(self) -> list[str]:
        """Their names within `rtl/`."""
        paths = map(Path, self.record.digests)
        return [path.name for path in paths if path.parts[0] == "rtl" and path.suffix == ".mem"]

    def check_files(self) -> None:
        for name in self.record.digests:
            if not (self.folder / name).is_file():
                raise FlowError(f"{self.folder / name} is missing. Run `build` again.")

    def check_memories(self) -> None:
        """A design id vouches for the model, and the self-test does not read every memory."""
        for name in self.edited_files():
            if name.startswith("rtl/") and name.endswith(".mem"):
                raise FlowError(f"{self.folder / name} has changed. Run `build` again.")

    def edited_files(self) -> list[str]:
        now = digests(self.folder)
        return [name for name, digest in self.record.digests.items() if now.get(name) != digest]


def digests(folder: Path) -> dict[str, str]:
    files = (
        path for part in ("rtl", "hls") for path in (folder / part).rglob("*") if path.is_file()
    )
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        for path in sorted(files)
    }


def rtl_digest(folder: Path) -> str:
    files = {name: digest for name, digest in digests(folder).items() if name.startswith("rtl/")}
    return hashlib.sha256(repr(files).encode()).hexdigest()[:16]


def open_build(path: str | Path) -> Design:
    folder = expanded(path)
    folders.settle(folder, KIND)
    if not (folder / DESIGN_FILE).is_file():
        raise FlowError(f"{folder} holds no {DESIGN_FILE}. Give a folder that `build` wrote.")
    return Design(folder, DesignRecord.load(folder / DESIGN_FILE))
