"""The integer reference for each machine's baseline and smoothing."""

import numpy as np

from hls4ml_flow.monitor.machines import GLITCH, Carried, Machines, Tracked, each_machine
from hls4ml_flow.quantize.arithmetic import rails, shift_rounding, to_saturated
from hls4ml_flow.records import Bools, Ints, Record

MAX_FRACTION = 19
"""Keeps a machine's state within the 32-bit register through which it is saved and restored."""
_SETTLING = 32
"""In this many time constants, smoothing nearly always forgets its start, to the last bit."""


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

    def track(self, shares: Ints, glitch: Bools, machine: Ints, carried: Carried = None) -> Tracked:
        features = len(self.baseline_limit)
        values = shares * self.baseline_rows
        calibrating, odd_baseline = np.zeros((2, len(shares)), bool)
        sequences, states = [], []
        for rows, state in each_machine(machine, ~glitch, carried):
            learning, later = state.learn(rows, shares[:, :features], self.baseline_rows)
            calibrating[learning] = True
            odd_baseline[later] = (np.abs(state.learnt_sum) > self.baseline_limit).any()
            values[later, :features] -= state.learnt_sum
            if len(later):
                sequences.append(later)
                states.append(state)
        values[calibrating | glitch, :features] = 0
        if sequences and self.smoothing_shift:
            self._smooth(values[:, :features], sequences, [state.smoothed for state in states])
            for rows, state in zip(sequences, states, strict=True):
                state.smoothed = values[rows[-1], :features].copy()
        values = np.clip(shift_rounding(values, self.output_shift), *rails(self.output_bits))
        return Tracked(values, calibrating, odd_baseline, glitch)

    def _smooth(self, values: Ints, sequences: list[Ints], before: list[Ints | int]) -> None:
        """Rounding makes each machine's recurrence sequential, so its rows are cut into pieces.

        All pieces step together from a guess. Those that began wrong run again, until none does.
        """
        length, inputs = _SETTLING << self.smoothing_shift, values.copy()
        pieces = [(n, at) for n, rows in enumerate(sequences) for at in range(0, len(rows), length)]
        rows = [sequences[n][at : at + length] for n, at in pieces]
        follows = np.array([[at > 0] for _, at in pieces])
        previous = np.roll([own[-1] for own in rows], 1)
        start = np.array([np.broadcast_to(before[n], values.shape[1]) for n, _ in pieces], np.int64)
        wrong = np.arange(len(pieces))
        while len(wrong):
            self._step(inputs, values, [rows[piece] for piece in wrong], start[wrong])
            start, guessed = np.where(follows, values[previous], start), start
            wrong = np.flatnonzero((start != guessed).any(axis=1))

    def _step(self, inputs: Ints, outputs: Ints, pieces: list[Ints], state: Ints) -> None:
        order = np.argsort([-len(rows) for rows in pieces], kind="stable")
        step = np.concatenate([np.arange(len(pieces[at])) for at in order])
        rows = np.concatenate([pieces[at] for at in order])[np.argsort(step, kind="stable")]
        ordered, state, start = inputs[rows], state[order], 0
        for running in np.bincount(step).tolist():
            now = ordered[start : start + running]
            state = state[:running]
            now[:] = state = state + shift_rounding(now - state, self.smoothing_shift)
            start += running
        outputs[rows] = ordered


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
