"""cocotbext-axi drivers around the monitor, with seeded gaps and stalls."""

import json
import logging
import random
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge, Timer, with_timeout
from cocotbext.axi import (
    AxiLiteBus,
    AxiLiteMaster,
    AxiStreamBus,
    AxiStreamFrame,
    AxiStreamSink,
    AxiStreamSource,
)

OK, CALIBRATING, SATURATED, UNKNOWN, INVALID = range(1, 6)
ALL_ONES = 2**32 - 1
_PERIOD_NS = 2

CASE = SimpleNamespace(**json.loads(Path("case.json").read_text()))
"""The design's facts, and rows with the results that the integer reference gives them."""


class Result(NamedTuple):
    score: int
    error: int
    flags: int
    top: int

    @property
    def status(self) -> int:
        return self.flags & 7

    @property
    def over(self) -> bool:
        return bool(self.flags & 8)

    @property
    def alarm(self) -> bool:
        return bool(self.flags & 16)

    @property
    def regime(self) -> int:
        return self.flags >> 8 & 0xFF


def _pauses(rng: random.Random) -> Iterator[bool]:
    """Bursts of both kinds, so that single cycles and long stalls both occur."""
    while True:
        yield from [rng.random() < 0.4] * rng.choice([1, 1, 1, 2, 3, 12])


class Harness:
    def __init__(self, dut: Any, seed: int) -> None:
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        self.dut, self.rng = dut, random.Random(seed)
        clocking = {"clock": dut.aclk, "reset": dut.aresetn, "reset_active_level": False}
        self.source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), **clocking)
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), **clocking)
        self.bus = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), **clocking)

    @classmethod
    async def start(cls, dut: Any, seed: int) -> Self:
        dut.replay.value = dut.aresetn.value = dut.waiting.value = 0
        dut.hurry.value = 1
        await Timer(1, "ns")
        Clock(dut.aclk, _PERIOD_NS, "ns", impl="gpi").start()
        await ClockCycles(dut.aclk, 2)
        harness = cls(dut, seed)
        await harness.reset()
        # An earlier test may have changed these, and reset keeps them.
        await harness.set_thresholds(CASE.thresholds)
        return harness

    async def reset(self, cycles: int = 1) -> None:
        self.dut.aresetn.value = 0
        await ClockCycles(self.dut.aclk, cycles)
        self.source.clear()
        self.sink.clear()
        self.dut.aresetn.value = 1
        await ClockCycles(self.dut.aclk, 2)

    def disturb_streams(self) -> None:
        for end in (self.source, self.sink):
            end.set_pause_generator(_pauses(random.Random(self.rng.random())))

    async def pass_cycles(self, cycles: int) -> None:
        """Exactly this many, at the clock's own pace."""
        self.dut.hurry.value = 0
        await Timer(cycles * _PERIOD_NS + 1, "ns")
        await RisingEdge(self.dut.aclk)
        self.dut.hurry.value = 1

    def disturb_bus(self) -> None:
        writing, reading = self.bus.write_if, self.bus.read_if
        channels = writing.aw_channel, writing.w_channel, writing.b_channel
        for channel in (*channels, reading.ar_channel, reading.r_channel):
            channel.set_pause_generator(_pauses(random.Random(self.rng.random())))

    def send(self, words: Sequence[int], **sideband: Any) -> None:
        self.source.send_nowait(AxiStreamFrame(struct.pack(f"<{len(words)}I", *words), **sideband))

    async def packet(self, rows: int = 1) -> list[Result]:
        """The results up to the next TLAST."""
        frame = await self._in_time(
            self.sink.recv(), rows * (2 * CASE.latency + 30 * len(CASE.rows[0]))
        )
        assert not self.dut.unstable.value, "a result changed or vanished while it was stalled"
        return [Result(*words) for words in struct.iter_unpack("<4I", frame.tdata)]

    async def receive(self) -> Result:
        results = await self.packet()
        assert len(results) == 1, "a result came without TLAST"
        return results[0]

    async def score(self, words: Sequence[int]) -> Result:
        self.send(words)
        result = await self.receive()
        await ClockCycles(self.dut.aclk, 4)  # The pins follow the result.
        return result

    async def expect_rows(self, count: int | None = None) -> None:
        """Send the case's rows back to back, and compare every result."""
        for row in CASE.rows[:count]:
            self.send(row)
        for index, expected in enumerate(CASE.results[:count]):
            found = await self.receive()
            assert list(found) == expected, f"row {index} gave {found}, not {Result(*expected)}"

    async def read(self, field: str) -> int:
        address, low, width = CASE.fields[field]
        return int(await self._in_time(self.bus.read_dword(address)) >> low & 2**width - 1)

    async def write(self, register: str, **fields: int) -> None:
        """Fields that are left out become zero."""
        placed = [(CASE.fields[f"{register}.{name}"], value) for name, value in fields.items()]
        word = sum(value << low for (_, low, _), value in placed)
        await self._in_time(self.bus.write_dword(placed[0][0][0], word))

    async def set_thresholds(self, levels: Sequence[int]) -> None:
        for regime, level in enumerate(levels):
            await self.write("regime", select=regime)
            await self.write("threshold", value=level)

    async def _in_time(self, awaited: Any, cycles: int = 0) -> Any:
        try:
            return await with_timeout(awaited, (cycles + CASE.slots + 1000) * _PERIOD_NS, "ns")
        except TimeoutError:
            raise AssertionError("the design stopped answering") from None
