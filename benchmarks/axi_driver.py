"""The usual cocotb bench, to compare with: cocotbext-axi sends and receives each row."""

import json
import time
from pathlib import Path
from typing import Any

import cocotb
from hls4ml_flow.testbench.harness import CASE, Harness


@cocotb.test()
async def rows(dut: Any) -> None:
    harness = await Harness.start(dut, seed=0)
    dut.hurry.value = 0
    start = time.process_time()
    await harness.expect_rows()
    Path(CASE.timing_file).write_text(json.dumps(time.process_time() - start))
