"""One build on one board at one clock: what every toolchain starts from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hls4ml_flow.boards.catalogue import Board, find_board, kept_file
from hls4ml_flow.boards.i2s import I2s, choose_i2s
from hls4ml_flow.boards.needs import needs_of
from hls4ml_flow.boards.sizing import too_large
from hls4ml_flow.errors import FlowError
from hls4ml_flow.verification.design import Design, open_build, rtl_digest
from hls4ml_flow.verification.report import Routed


@dataclass(frozen=True)
class Project:
    design: Design
    board: Board
    clock_mhz: float
    rtl_digest: str
    i2s: I2s | None = None

    @classmethod
    def open(
        cls,
        folder: str | Path,
        board: str | Path | None,
        clock: float | None,
        samples: str | None = None,
        sample_bits: int | None = None,
    ) -> Self:
        design = open_build(folder)
        design.check_files()
        design.check_memories()
        record = design.record
        if (chosen := board or record.board) is None:
            raise FlowError(f"{folder} was built for no board in particular. Give --board.")
        kept = kept_file(design.folder, str(record.board))
        target = find_board(kept if not board and kept.is_file() else chosen)
        if clock is not None and not 1 <= clock <= 2000:
            raise FlowError(f"--clock is {clock:g}. Give a value from 1 to 2000.")
        if not target.fits(needs_of(record.layout, target)):
            remedy = f"Use `build --board {chosen}`, which looks for a leaner design"
            raise too_large("This build", record.layout, target, remedy)
        clock = clock or (record.clock_mhz if record.clock_given else target.clock_mhz)
        if (taken := record.hardware.samples) and taken.sample_rate > taken.rate_at(clock):
            raise FlowError(
                f"At {clock:g} MHz this build takes {taken.rate_at(clock):,.0f} samples a "
                f"second, and its recordings have {taken.sample_rate:,.0f}. Use `build --board "
                f"{chosen}`, with this clock."
            )
        front = design.fixed.front.spectrum
        i2s = choose_i2s(front.spectrum if front else None, target, clock, samples, sample_bits)
        return cls(design, target, clock, rtl_digest(design.folder), i2s)

    @property
    def place(self) -> Path:
        """Within the build folder."""
        return Path("boards", self.board.name)

    @property
    def folder(self) -> Path:
        return self.design.folder / self.place

    @property
    def watchdog_cycles(self) -> int:
        """For the time that the build asked for, at this clock."""
        record = self.design.record
        cycles = round(record.watchdog_cycles * self.clock_mhz / record.clock_mhz)
        return min(max(cycles, min(1, record.watchdog_cycles)), 2**32 - 1)

    @property
    def bitstream(self) -> str:
        return self.design.unique_name + (".bin" if self.board.family == "ice40" else ".bit")

    def routed(
        self,
        met_timing: bool,
        fmax_mhz: float,
        utilisation: dict[str, tuple[int, int | None]],
        tools: dict[str, str],
    ) -> Routed:
        return Routed(
            met_timing=met_timing,
            clock_mhz=self.clock_mhz,
            fmax_mhz=round(fmax_mhz, 2),
            utilisation=utilisation,
            bitstream=(self.place / self.bitstream).as_posix() if met_timing else None,
            tools=tools,
            rtl_digest=self.rtl_digest,
        )
