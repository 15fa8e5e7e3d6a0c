"""Fitting a monitor to healthy rows."""
