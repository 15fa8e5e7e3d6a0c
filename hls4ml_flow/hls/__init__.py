"""The hls4ml graph and its Vitis HLS project."""
