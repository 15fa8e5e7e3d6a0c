"""The monitor's serial parts against the parallel ones, under the same random inputs."""

import subprocess

import pytest
from simulated import HARNESS, verilate

from hls4ml_flow.verilog.top import with_dependencies


@pytest.fixture(scope="module")
def twins():
    bench = HARNESS / "serial_twins.sv"
    return verilate(with_dependencies([bench]), "serial_twins", "serial_twins.cpp", "--assert")


def test_serial_parts_agree_with_parallel_ones(twins, tmp_path):
    run = subprocess.run([twins], capture_output=True, text=True, cwd=tmp_path)
    assert run.returncode == 0 and "agreed" in run.stdout, run.stdout
