"""Sliding windows over each machine's rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.monitor.machines import Carried, each_machine
from hls4ml_flow.network.graph import flatten
from hls4ml_flow.records import Bools, Ints

MAX_WINDOW = 1024


@dataclass(frozen=True)
class Windows:
    """Acts as an array with one window for each row: the rows up to it, oldest first, flattened.

    Windows are made when they are indexed, as all of them at once could fill the memory.
    """

    sequence: NDArray[Any]
    """A window of zeros, then each machine's rows."""
    ends: Ints
    length: int

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, rows: Ints | Bools | slice) -> NDArray[Any]:
        return flatten(self.sequence[self.ends[rows, None] + np.arange(1 - self.length, 1)])


def sliding(
    values: NDArray[Any], enters: Bools, machine: Ints, length: int, carried: Carried = None
) -> tuple[Windows, Bools]:
    """Windows over the rows that `enter`, and which rows have a full one. Others get zeros."""
    ends = np.full(len(values), length - 1)
    sequence, start = [np.zeros((length, values.shape[1]), values.dtype)], length
    for rows, state in each_machine(machine, enters, carried):
        own = values[rows] if state.latest is None else np.vstack([state.latest, values[rows]])
        full = np.arange(length - 1, len(own))
        ends[rows[len(rows) - len(full) :]] = start + full
        sequence.append(own)
        start, state.latest = start + len(own), own[len(full) :].copy()
    return Windows(np.vstack(sequence), ends, length), ends >= length
