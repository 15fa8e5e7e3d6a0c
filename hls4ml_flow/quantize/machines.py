"""The integer reference for each machine's baseline and smoothing."""

import numpy as np

from hls4ml_flow.monitor.machines import GLITCH, Machines, Tracked, rows_by_machine
from hls4ml_flow.quantize.arithmetic import rails, shift_rounding, to_saturated
from hls4ml_flow.records import Bools, Ints, Record

MAX_FRACTION = 19
"""Keeps a machine's state within the 32-bit register through which it is saved and restored."""


class FixedMachines(Record):
    """Takes conditioned values divided by `baseline_rows`, so that their sum is the baseline."""

    baseline_rows: int
    smoothing_shift: int
    baseline_limit: Ints
    fraction: int
    """Of the baseline and the smoothed value."""
    output_shift: int
    output_bits: int

    @property
    def state_bits(self) -> int:
        return int(GLITCH).bit_length() + self.fraction + 2

    def track(self, shares: Ints, glitch: Bools, machine: Ints) -> Tracked:
        features = len(self.baseline_limit)
        values = shares * self.baseline_rows
        calibrating, odd_baseline = np.zeros((2, len(shares)), bool)
        sequences = []
        for rows in rows_by_machine(machine):
            learning, later = np.split(rows[~glitch[rows]], [self.baseline_rows])
            calibrating[learning] = True
            baseline = shares[learning, :features].sum(axis=0)
            odd_baseline[later] = (np.abs(baseline) > self.baseline_limit).any()
            values[later, :features] -= baseline
            sequences.append(later)
        values[calibrating | glitch, :features] = 0
        self._smooth(values[:, :features], sequences)
        values = np.clip(shift_rounding(values, self.output_shift), *rails(self.output_bits))
        return Tracked(values, calibrating, odd_baseline, glitch)

    def _smooth(self, values: Ints, sequences: list[Ints]) -> None:
        """Step all machines together, since rounding makes each one's recurrence sequential."""
        sequences = sorted(sequences, key=len, reverse=True)
        step = np.concatenate([np.arange(len(rows)) for rows in sequences])
        rows = np.concatenate(sequences)[np.argsort(step, kind="stable")]
        ordered = values[rows]
        state = np.zeros((len(sequences), values.shape[1]), np.int64)
        start = 0
        for running in np.bincount(step).tolist():
            now = ordered[start : start + running]
            state = state[:running]
            now[:] = state = state + shift_rounding(now - state, self.smoothing_shift)
            start += running
        values[rows] = ordered


def quantize_machines(machines: Machines, bits: int, fraction: int) -> FixedMachines:
    guard_bits = max(machines.baseline_rows.bit_length(), machines.smoothing_shift) + 1
    state_fraction = min(MAX_FRACTION, fraction + guard_bits)
    widest = int(GLITCH) << state_fraction
    return FixedMachines(
        baseline_rows=machines.baseline_rows,
        smoothing_shift=machines.smoothing_shift,
        baseline_limit=to_saturated(machines.baseline_limit, state_fraction, 0, widest),
        fraction=state_fraction,
        output_shift=state_fraction - fraction,
        output_bits=bits,
    )
