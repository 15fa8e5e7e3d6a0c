"""The Verilog backend for hls4ml, and the monitor IP around its engine."""
