"""Simulation of a build, and its report."""
