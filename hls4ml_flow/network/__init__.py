"""The floating-point network graph."""
