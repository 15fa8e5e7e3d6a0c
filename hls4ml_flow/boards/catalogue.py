"""The boards, one TOML file each, and whether a design's needs fit one."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, model_validator

from hls4ml_flow.boards.memories import LutRam, Mapped, Memory, mapped
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Record
from hls4ml_flow.sources import FIRMWARE

SEARCH_PATH = "HLS4ML_FLOW_BOARDS"
"""The environment variable that lists folders of the user's own board files."""

# These reach Tcl, constraints, paths and command lines, so they can hold no syntax.
_WORD = r"[A-Za-z0-9][A-Za-z0-9_.:-]*"
Word = Annotated[str, Field(pattern=f"^{_WORD}$")]
Megahertz = Annotated[float, Field(ge=1, le=2000)]


class Family(NamedTuple):
    dsp_bits: tuple[int, int]
    most_soft_bits: int
    ram_shapes: tuple[tuple[int, int], ...]
    """The widths and depths that one RAM block can take, with a write port and a read port."""
    lut_rams: tuple[LutRam, ...]
    lut_inputs: int
    uses_vivado: bool


_LUTS_PER_DSP = 40
"""For a product with a factor of two or three bits."""
_RAM_18K = ((36, 512), (18, 1024), (9, 2048), (4, 4096), (2, 8192), (1, 16384))
_AMD_LUT_RAMS = (
    LutRam(6, 32, luts=4, cost=1, bit_cost=7 / 6),
    LutRam(3, 64, luts=4, cost=1, bit_cost=7 / 3),
    *(LutRam(1, 64 * luts, luts, cost=2 * luts, one_address=True) for luts in (1, 2, 4)),
)
FAMILIES = {
    "ice40": Family((16, 16), 3, ((16, 256), (8, 512), (4, 1024), (2, 2048)), (), 4, False),
    "ecp5": Family((18, 18), 1, _RAM_18K, (LutRam(4, 16, luts=6, cost=4),), 4, False),
    "xc7": Family((25, 18), 1, _RAM_18K, _AMD_LUT_RAMS, 6, True),
    "xcup": Family((27, 18), 1, _RAM_18K, _AMD_LUT_RAMS, 6, True),
}


class Multipliers(NamedTuple):
    """Signed multipliers of one size."""

    number: int
    a_bits: int
    b_bits: int


class Needs(NamedTuple):
    multipliers: Sequence[Multipliers] = ()
    memory_bits: int = 0
    """Of memories whose shapes are not known yet. They are taken to fill their blocks."""
    memories: Sequence[Memory] = ()
    luts: int = 0
    """The board's own, or on an iCE40 its logic cells."""


class Pins(Record):
    """Of a board that talks through a UART."""

    oscillator_mhz: Megahertz
    clock: Word
    clock_on_pll_pad: bool = False
    """An iCE40's PLL takes over one pin, and must then be fed from it directly."""
    rx: Word
    """The FPGA's input."""
    tx: Word
    alarm_led: Word
    healthy_led: Word
    leds_active_low: bool = False
    button: Word | None = None
    """Resets the design while it is low."""
    io_standard: Word = "LVCMOS33"
    baud: int = Field(1_000_000, ge=300)

    @property
    def places(self) -> dict[str, str]:
        """The pin of each port."""
        ports = ("clock", "button", "rx", "tx", "alarm_led", "healthy_led")
        return {port: pin for port in ports if (pin := getattr(self, port))}


class I2sPins(Record):
    sck: Word
    ws: Word
    sd: tuple[Word, ...] = Field(min_length=1, max_length=4)
    """Each data line carries two channels."""


class Processor(Record):
    """Of a board whose processor feeds the IP by DMA."""

    kind: Literal["zynq", "zynqmp"]
    board_part: Word
    """Without its version: the newest that Vivado has is used."""


class Board(Record):
    format: Literal[1]
    name: Word
    title: str = Field(pattern=r"^[\w .+()-]+$")
    family: Literal["ice40", "ecp5", "xc7", "xcup"]
    part: Word
    package: Word | None = None
    speed: int | None = None
    luts: int = Field(gt=0)
    dsps: int = Field(ge=0)
    ram_blocks: int = Field(ge=0)
    """Of 4 kbit on iCE40, and otherwise of 18 kbit."""
    large_rams: int = Field(0, ge=0)
    """The single-port RAMs of an iCE40 UltraPlus, each 16,384 words of 16 bits."""
    clock_mhz: Megahertz
    """What the design runs at, unless it was built with `--clock`."""
    pins: Pins | None = None
    i2s: I2sPins | None = None
    processor: Processor | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.pins is None) == (self.processor is None):
            raise ValueError("give either [pins] or [processor]")
        if not self.uses_vivado and not (self.pins and self.package):
            raise ValueError(f"{self.family} needs a package and [pins]")
        used = [*self.pins.places.values()] if self.pins else []
        used += [self.i2s.sck, self.i2s.ws, *self.i2s.sd] if self.i2s else []
        if repeated := [pin for pin in used if used.count(pin) > 1]:
            raise ValueError(f"pin {repeated[0]} is given twice")
        return self

    @property
    def uses_vivado(self) -> bool:
        return FAMILIES[self.family].uses_vivado

    def soft_bits_for(self, needs: Needs) -> int:
        """How many bits of a factor, beyond whole DSP blocks, are multiplied in LUTs."""
        return 1 if self._dsps(needs, 1) <= self.dsps else FAMILIES[self.family].most_soft_bits

    def dsps_for(self, needs: Needs) -> int:
        return self._dsps(needs, self.soft_bits_for(needs))

    def luts_for(self, needs: Needs) -> int:
        saved_dsps = self._dsps(needs, 1) - self.dsps_for(needs)
        return needs.luts + _LUTS_PER_DSP * saved_dsps

    def _dsps(self, needs: Needs, soft_bits: int) -> int:
        wide, narrow = FAMILIES[self.family].dsp_bits

        soft_bits -= self.uses_vivado  # Those blocks are always signed, so a low piece is shorter.

        def pieces(bits: int, port: int) -> int:
            return max(1, -(-(bits - soft_bits) // port))

        return sum(
            number * pieces(max(a, b), wide) * pieces(min(a, b), narrow)
            for number, a, b in needs.multipliers
        )

    def ram_blocks_for(self, needs: Needs) -> int:
        family = FAMILIES[self.family]
        block_bits = max(width * depth for width, depth in family.ram_shapes)
        return -(-needs.memory_bits // block_bits) + sum(m.blocks for m in self.memories_for(needs))

    def memories_for(self, needs: Needs) -> list[Mapped]:
        family = FAMILIES[self.family]
        return [
            mapped(memory, family.ram_shapes, family.lut_rams, family.lut_inputs)
            for memory in needs.memories
            if not self.takes_large_ram(memory)
        ]

    def takes_large_ram(self, memory: Memory) -> bool:
        return memory.single_port and _large_rams(memory) <= self.large_rams

    def large_rams_for(self, needs: Needs) -> int:
        return sum(map(_large_rams, filter(self.takes_large_ram, needs.memories)))

    def shortfalls(self, needs: Needs) -> list[str]:
        """Such as `12 DSP blocks of 8`, for each resource that is estimated to run out."""
        resources = (
            ("DSP blocks", self.dsps_for(needs), self.dsps),
            ("RAM blocks", self.ram_blocks_for(needs), self.ram_blocks),
            ("large RAMs", self.large_rams_for(needs), self.large_rams),
            ("LUTs", self.luts_for(needs), self.luts),
        )
        return [f"{used:,} {what} of {has:,}" for what, used, has in resources if used > has]

    def fits(self, needs: Needs) -> bool:
        return not self.shortfalls(needs)


def boards() -> list[Board]:
    """Smallest first. A user's file replaces a built-in one of the same name."""
    return sorted(map(_load, _files().values()), key=lambda board: (board.luts, board.name))


def find_board(name: str | Path) -> Board:
    """By name, or from the path of a board file."""
    if str(name).endswith(".toml"):
        return _load(Path(name))
    files = _files()
    if (path := files.get(str(name))) is None:
        raise FlowError(
            f"There is no board {str(name)!r}. Choose one of {', '.join(sorted(files))}, or give "
            "the path of a board file."
        )
    return _load(path)


def kept_file(build: Path, name: str) -> Path:
    """Where a build keeps its copy of a board file that was given by its path."""
    return build / "board" / f"{name}.toml"


def _large_rams(memory: Memory) -> int:
    return -(-memory.width // 16) * -(-memory.depth // 16384)


def _files() -> dict[str, Path]:
    own = filter(None, os.environ.get(SEARCH_PATH, "").split(os.pathsep))
    folders = [FIRMWARE / "boards", *map(Path, own)]
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def _load(path: Path) -> Board:
    if not re.fullmatch(_WORD, path.stem):
        raise FlowError(f"{path} names its board. Use only letters, digits and hyphens in it.")
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Board.model_validate({**content, "name": path.stem})
    except OSError as error:
        raise FlowError(f"Cannot read {path} ({error.strerror}). Check its name.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FlowError(f"{path} is not valid TOML: {error}. Correct it.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the board"
        raise FlowError(
            f"In {path}, {where}: {problem['msg']}. docs/boards.md describes board files."
        ) from error
