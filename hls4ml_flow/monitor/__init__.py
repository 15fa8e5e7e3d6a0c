"""The floating-point monitor: conditions, conditioning, machines, network and thresholds."""
