"""Bulk rows. The HDL side feeds and records them, and no Python runs on each clock."""

from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge, Timer


@cocotb.test()
async def replay(dut: Any) -> None:
    for signal in (dut.aresetn, dut.s_axis_tvalid, dut.s_axis_tuser):
        signal.value = 0
    for signal in (dut.s_axil_awvalid, dut.s_axil_wvalid, dut.s_axil_arvalid):
        signal.value = 0
    dut.s_axis_tkeep.value = 2 ** len(dut.s_axis_tkeep) - 1
    dut.m_axis_tready.value = dut.replay.value = 1
    await Timer(1, "ns")
    Clock(dut.aclk, 2, "ns", impl="gpi").start()
    await Timer(5, "ns")
    dut.aresetn.value = 1
    await RisingEdge(dut.done)
    await Timer(4, "ns")
