"""The sample port's rules: gaps and stalls, reset, batches and lost samples."""

from typing import Any

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from hls4ml_flow.testbench.harness import CASE, INVALID, Harness, Result


async def _results(harness: Harness, packets: list[list[int]], count: int) -> list[Result]:
    """Up to the first TLAST after `count` of them."""
    for words in packets:
        harness.send(words)
    await harness.source.wait()
    harness.dut.waiting.value = 1
    results: list[Result] = []
    while len(results) < count:
        results += await harness.packet(count)
    harness.dut.waiting.value = 0
    return results


async def _expect_windows(harness: Harness, packets: list[list[int]]) -> None:
    found = [list(result) for result in await _results(harness, packets, len(CASE.results))]
    assert found == CASE.results, f"the windows gave {found}, not {CASE.results}"
    assert not await harness.read("lost.count"), "a source that waits lost samples"


@cocotb.test()
async def samples_with_gaps_and_stalls(dut: Any) -> None:
    harness = await Harness.start(dut, 1)
    harness.disturb_streams()
    await _expect_windows(harness, CASE.rows)


@cocotb.test()
async def reset_during_a_window(dut: Any) -> None:
    harness = await Harness.start(dut, 2)
    await _results(harness, CASE.rows[:1], 0)
    await ClockCycles(dut.aclk, 100)
    await harness.reset()
    await _expect_windows(harness, CASE.rows)


@cocotb.test()
async def batch_of_samples(dut: Any) -> None:
    harness = await Harness.start(dut, 3)
    await harness.write("control", batch=1)
    results = await _results(harness, [[word for row in CASE.rows for word in row]], 1)
    assert len(results) == len(CASE.results), f"TLAST came with result {len(results)}"


@cocotb.test()
async def marked_samples(dut: Any) -> None:
    harness = await Harness.start(dut, 5)
    window, byte = CASE.rows[0], 4 * (len(CASE.rows[0]) - CASE.ways)
    for sideband, usual in (("tuser", 0), ("tkeep", 1)):
        marks = [usual] * 4 * len(window)
        marks[byte:] = [1 - usual] * 4 * CASE.ways
        harness.send(window, **{sideband: marks})
        (result,) = await _results(harness, [], 1)
        assert result.status == INVALID, f"a sample's {sideband.upper()} was ignored"


@cocotb.test()
async def lost_samples(dut: Any) -> None:
    harness = await Harness.start(dut, 4)
    head, last = CASE.rows[0][: -2 * CASE.ways], CASE.rows[0][-CASE.ways :]
    await _results(harness, [head], 0)
    await ClockCycles(dut.aclk, 40)
    # The port takes no beat straight after another, so the second of these is lost.
    dut.hurry.value, dut.s_axis_tvalid.value = 0, 1
    await ClockCycles(dut.aclk, 2)
    dut.s_axis_tvalid.value = 0
    await RisingEdge(dut.aclk)
    dut.hurry.value = 1
    (result,) = await _results(harness, [last], 1)
    assert result.status == INVALID, "a window with a gap was scored"
    assert await harness.read("lost.count") == 1, "the lost sample was not counted"
    assert await harness.read("events.lost") and not dut.healthy.value, "the loss was not flagged"
