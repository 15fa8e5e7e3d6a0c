"""Drivers that a build carries with it."""
