"""The entry point through which hls4ml finds the `Verilog` backend."""

from collections.abc import Callable
from typing import Any


def register(register_backend: Callable[..., Any], register_writer: Callable[..., Any]) -> None:
    # hls4ml loads this while it is itself being imported, so the import has to wait until now.
    from hls4ml_flow.verilog.backend import VerilogBackend, VerilogWriter

    register_writer("Verilog", VerilogWriter)
    register_backend("Verilog", VerilogBackend)
