"""The monitor's handshakes, broken frames, reset, registers, alarm and machine state."""

from typing import Any

import cocotb
from cocotb.triggers import ClockCycles
from hls4ml_flow.testbench.harness import (
    ALL_ONES,
    CALIBRATING,
    CASE,
    INVALID,
    OK,
    UNKNOWN,
    Harness,
    Result,
)

MISSING = 2**31
LEARN, READ, WRITE, RESUME, FORGET = range(1, 6)
TESTING = 6
MOST_SELF_TEST_CYCLES = 30_000
"""Python runs on every clock here, so a longer self-test is left to the hardware."""
FIRST_OK = next((i for i, found in enumerate(CASE.results) if Result(*found).status == OK), 0)
OK_ROW = CASE.rows[FIRST_OK]
NOTHING_IS_OK = Result(*CASE.results[FIRST_OK]).status != OK


def steady_row() -> list[int]:
    """A row that stays `ok` when it is repeated: with state, its machine's first."""
    if not CASE.slots:
        return list(OK_ROW)
    return next([OK_ROW[0], *row[1:]] for row in CASE.rows if row[0] & 0xFFFF == OK_ROW[0])


async def started(dut: Any, seed: int) -> Harness:
    """A harness whose design would now score `OK_ROW` as the reference does."""
    harness = await Harness.start(dut, seed)
    await harness.expect_rows(FIRST_OK)
    await harness.write("debounce", needed=1, window=1)
    await harness.write("regime", select=Result(*CASE.results[FIRST_OK]).regime)
    return harness


@cocotb.test()
async def gaps_and_stalls(dut: Any) -> None:
    harness = await Harness.start(dut, 1)
    harness.disturb_streams()
    await harness.expect_rows()
    await harness.pass_cycles(CASE.latency + 20)
    assert harness.sink.empty(), "there are more results than rows"
    assert await harness.read("rows.count") == len(CASE.rows), "the row counter is wrong"


@cocotb.test()
async def broken_frames_are_invalid_and_leave_no_trace(dut: Any) -> None:
    harness = await Harness.start(dut, 2)
    harness.disturb_streams()
    rng, ways = harness.rng, CASE.ways
    last_feature = CASE.first_feature + CASE.features - 1

    def broken(kind: int, row: list[int]) -> None:
        if kind == 0 and len(row) > ways:
            harness.send(row[: ways * rng.randrange(1, len(row) // ways)])
        elif kind == 1:
            harness.send(row + row[: ways * rng.randint(1, len(row) // ways)])
        elif kind == 2:
            harness.send(row, tuser=[0] * 4 * (len(row) - ways) + [1] * 4 * ways)
        elif kind == 3:
            harness.send(row, tkeep=[int(i != 4 * last_feature) for i in range(4 * len(row))])
        else:
            index = rng.randint(CASE.first_feature, last_feature)
            harness.send([MISSING if i == index else word for i, word in enumerate(row)])

    for index, (row, expected) in enumerate(zip(CASE.rows, CASE.results, strict=True)):
        if index < 5 or rng.random() < 0.3:
            broken(index % 5, rng.choice(CASE.rows))
            found = await harness.receive()
            assert (found.status, found.score) == (INVALID, ALL_ONES), (
                f"a broken frame gave {found}"
            )
        harness.send(row)
        assert list(await harness.receive()) == expected, (
            f"row {index} is wrong after a broken frame"
        )
    assert await harness.read("events.invalid"), "no invalid event"


@cocotb.test()
async def reset_in_mid_frame(dut: Any) -> None:
    harness = await Harness.start(dut, 3)
    beats = len(OK_ROW) // CASE.ways
    for cycles in (beats // 2, harness.rng.randrange(CASE.latency), CASE.latency - 4):
        harness.send(CASE.rows[-1])
        await harness.pass_cycles(cycles)
        await harness.reset()
        await harness.expect_rows(1)
    await harness.reset()
    await harness.expect_rows(FIRST_OK + 2)


@cocotb.test()
async def batches_end_at_tlast(dut: Any) -> None:
    harness = await Harness.start(dut, 4)
    await harness.write("control", batch=1)
    harness.disturb_streams()
    harness.send([word for row in CASE.rows[:3] for word in row])
    assert [list(found) for found in await harness.packet(3)] == CASE.results[:3], (
        "a batch is wrong"
    )


@cocotb.test()
async def registers(dut: Any) -> None:
    harness = await Harness.start(dut, 5)
    harness.disturb_bus()
    assert await harness.read("id.magic") == 0x4846, "id is wrong"
    assert await harness.read("design.id") == CASE.design_id, "design is wrong"
    assert await harness.read("watchdog.cycles") == CASE.watchdog_cycles, "watchdog is wrong"
    await harness.write("watchdog", cycles=0x11223344)
    await harness.bus.write(CASE.fields["watchdog.cycles"][0] + 2, b"\xaa")
    assert await harness.read("watchdog.cycles") == 0x11AA3344, "byte strobes are ignored"
    await harness.write("regime", select=0)
    assert await harness.read("threshold.value") == CASE.thresholds[0], "threshold is wrong"
    assert not dut.healthy.value, "healthy before any row"


@cocotb.test(skip=NOTHING_IS_OK)
async def alarm_latches_until_acknowledged(dut: Any) -> None:
    harness = await started(dut, 6)
    await harness.write("threshold", value=ALL_ONES)
    await harness.write("events", alarm=1, odd_baseline=1)
    assert not (await harness.score(steady_row())).alarm, "an alarm below the threshold"
    assert dut.healthy.value and not dut.alarm.value and not dut.irq.value, "pins after a good row"
    await harness.write("threshold", value=0)
    found = await harness.score(steady_row())
    assert found.alarm and await harness.read("score.value") == found.score, "no alarm when over"
    await harness.write("threshold", value=ALL_ONES)
    await harness.score(steady_row())
    assert dut.alarm.value and dut.irq.value and not dut.healthy.value, "the alarm did not latch"
    await harness.write("interrupt", mask=0)
    await ClockCycles(dut.aclk, 2)
    assert dut.alarm.value and not dut.irq.value, "the interrupt mask is ignored"
    await harness.write("events", alarm=1)
    await ClockCycles(dut.aclk, 2)
    assert not dut.alarm.value and dut.healthy.value, "the acknowledgement is ignored"


@cocotb.test(skip=NOTHING_IS_OK)
async def debounce_counts_n_of_m(dut: Any) -> None:
    harness = await started(dut, 7)
    await harness.write("debounce", needed=2, window=3)
    overs, alarms = [0, 0, 1, 0, 1, 0, 0], []
    for over in overs:
        await harness.write("threshold", value=0 if over else ALL_ONES)
        alarms.append((await harness.score(steady_row())).alarm)
    assert alarms[2:] == [False, False, True, False, False], f"2 of 3 gave {alarms} for {overs}"


@cocotb.test()
async def watchdog_flags_silence(dut: Any) -> None:
    harness = await Harness.start(dut, 8)
    patience = CASE.latency + CASE.slots + 50
    await harness.score(CASE.rows[0])
    await harness.write("watchdog", cycles=patience)
    await harness.score(CASE.rows[1])
    assert not await harness.read("events.silent"), "silent while rows flow"
    await harness.write("events", alarm=1)
    await harness.pass_cycles(patience)
    assert await harness.read("events.silent") and dut.irq.value, "silence is not flagged"
    assert await harness.read("state.silent") and not dut.healthy.value, "healthy while silent"
    await harness.score(CASE.rows[2])
    assert not await harness.read("state.silent"), "still silent after a row"


@cocotb.test(skip=NOTHING_IS_OK or CASE.unrolled or CASE.self_test_cycles > MOST_SELF_TEST_CYCLES)
async def self_test_passes_and_leaves_no_trace(dut: Any) -> None:
    harness = await started(dut, 11)
    assert await harness.read("hardware.id") == CASE.hardware_id, "hardware is wrong"
    await harness.write("action", code=2)
    for _ in range(CASE.self_test_cycles // 100 + 2):
        if await harness.read("model.state") == TESTING:
            await harness.pass_cycles(100)
    assert await harness.read("model.tested"), "the self-test did not pass"
    assert (await harness.score(OK_ROW)).score == CASE.results[FIRST_OK][0], "it left a trace"


@cocotb.test(skip=NOTHING_IS_OK or not CASE.columns)
async def unknown_condition_is_not_scored(dut: Any) -> None:
    harness = await started(dut, 9)
    row = list(OK_ROW)
    row[bool(CASE.slots)] ^= 2**28
    found = await harness.score(row)
    assert (found.status, found.score, found.alarm) == (UNKNOWN, ALL_ONES, False), f"gave {found}"
    assert await harness.read("events.unknown") and not dut.healthy.value, "it is not flagged"
    assert (await harness.score(OK_ROW)).score == CASE.results[FIRST_OK][0], "it left a trace"


async def command(harness: Harness, code: int, **selection: int) -> int:
    await harness.write("machine", **selection)
    await harness.write("command", code=code)
    for _ in range(CASE.latency + CASE.slots + 10):
        if not await harness.read("reply.busy"):
            return await harness.read("saved.value")
    raise AssertionError("a command never finished")


async def whole_window(harness: Harness, row: list[int]) -> Result:
    return [await harness.score(row) for _ in range(CASE.window)][-1]


@cocotb.test(skip=NOTHING_IS_OK or not CASE.has_baselines)
async def machine_state_is_saved_and_restored(dut: Any) -> None:
    harness = await Harness.start(dut, 10)
    slot = OK_ROW[0]
    rows = [(i, [slot, *row[1:]]) for i, row in enumerate(CASE.rows) if row[0] & 0xFFFF == slot]
    (*earlier, (last, last_row)) = rows
    # A baseline that is not zero, so that losing it would show.
    earlier[0], earlier[-1] = (earlier[0][0], earlier[-1][1]), (earlier[-1][0], earlier[0][1])
    await harness.score(last_row)
    await command(harness, LEARN, slot=slot)
    for _, row in earlier:
        await harness.score(row)
    cells = [{"feature": f, "smoothed": s} for f in range(CASE.features) for s in (0, 1)]
    saved = [await command(harness, READ, slot=slot, **cell) for cell in cells]
    assert await harness.read("reply.ready") and any(saved[::2]), "no baseline was learnt"
    expected = await whole_window(harness, last_row)
    assert expected.status != CALIBRATING, f"row {last} is still calibrating"

    await harness.reset()
    assert (await harness.score(last_row)).status == CALIBRATING, "a baseline outlived reset"
    for values in ([0x1234] * len(saved), saved):
        for cell, value in zip(cells, values, strict=True):
            await harness.write("restore", value=value)
            await command(harness, WRITE, slot=slot, **cell)
        assert (await harness.score(last_row)).status == CALIBRATING, "scored before resume"
        await command(harness, RESUME, slot=slot)
        found = await whole_window(harness, last_row)
        assert (found.score == expected.score) == (values is saved), f"restoring gave {found}"
    await harness.write("events", odd_baseline=1)
    await harness.write("restore", value=CASE.odd_baseline)
    await command(harness, WRITE, slot=slot)
    await command(harness, RESUME, slot=slot)
    found = await harness.score(steady_row())
    is_reported = found.alarm and await harness.read("events.odd_baseline")
    assert is_reported, f"an odd baseline gave {found}"
    await command(harness, FORGET, slot=slot)
    assert (await harness.score(last_row)).status == CALIBRATING, "forget is ignored"
    assert (await harness.score([CASE.slots, *last_row[1:]])).status == INVALID, "no such slot"


@cocotb.test(skip=not CASE.unrolled)
async def a_full_pipeline_waits_and_loses_nothing(dut: Any) -> None:
    harness = await Harness.start(dut, 13)
    await harness.write("debounce", needed=1, window=1)
    rows = CASE.rows * (2 * CASE.latency // len(CASE.rows) + 2)
    harness.sink.pause = True
    for row in rows:
        harness.send(row)
    await harness.pass_cycles(len(rows) + CASE.latency)
    assert not dut.s_axis_tready.value, "rows are taken while no result can leave"
    harness.sink.pause = False
    for index in range(len(rows)):
        found, expected = await harness.receive(), CASE.results[index % len(CASE.rows)]
        assert found.score == expected[0], f"row {index} gave {found} after a long stall"


@cocotb.test(skip=CASE.unrolled)
async def an_unfinished_load_makes_rows_invalid(dut: Any) -> None:
    """Last of all, since reset does not bring the model back."""
    harness = await started(dut, 12)
    harness.disturb_streams()
    await harness.write("action", code=1)
    for _ in range(2):
        found = await harness.score(OK_ROW)
        assert (found.status, found.score) == (INVALID, ALL_ONES), f"it gave {found}"
        assert not dut.healthy.value, "healthy with no model"
        await harness.reset()
