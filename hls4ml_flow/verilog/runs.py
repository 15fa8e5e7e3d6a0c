"""Which words each pass reads. Words that meet only zero weights are left out, which is what makes
a convolution cost no more than its own multiplications.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hls4ml_flow.records import Ints
from hls4ml_flow.verilog.values import Operation

NO_SOURCE = -1
"""A pass without weights still takes one step, to deliver its bias."""

WHOLE, LOW, HIGH = range(3)
"""The bits of each value that a run multiplies."""

_BRIDGED_ZEROS = 3
"""So few zero weights are cheaper to multiply than to skip with another instruction."""


class Runs(NamedTuple):
    """Stretches of consecutive words, by pass, then source, then word."""

    passes: Ints
    sources: Ints
    """A place in the operation's `sources`, or `NO_SOURCE`."""
    first_words: Ints
    steps: Ints
    pieces: Ints


class RunFinder:
    def __init__(self, operations: Sequence[Operation]) -> None:
        self._operations = operations
        stretches = [np.zeros((5, 0), np.int64)]
        for number, operation in enumerate(operations):
            for source, matrix in enumerate(operation.sources.values()):
                rows = matrix.indices
                outputs = np.repeat(np.arange(operation.size), np.diff(matrix.indptr))
                is_break = (np.diff(rows) > _BRIDGED_ZEROS + 1) | (np.diff(outputs) != 0)
                first, last = (
                    np.flatnonzero(np.r_[True, is_break]),
                    np.flatnonzero(np.r_[is_break, True]),
                )
                found = np.broadcast_arrays(number, source, outputs[first], rows[first], rows[last])
                stretches.append(np.array(found))
        self._numbers, self._sources, self._outputs, self._first_rows, self._last_rows = np.hstack(
            stretches
        )

    def all_runs(self, lanes: int, terms: int) -> tuple[Runs, Ints]:
        """The runs of all operations, with passes numbered throughout, and where each starts."""
        counts = [-(-operation.size // lanes) for operation in self._operations]
        starts = np.cumsum([0, *counts])
        passes = starts[self._numbers] + self._outputs // lanes
        idle = np.flatnonzero(np.bincount(passes, minlength=starts[-1]) == 0)
        # Stretches merge on one line of all words, with gaps between sources and passes.
        span, slots = int(self._last_rows.max(initial=0)) + 2, int(self._sources.max(initial=0)) + 2
        bases = (passes * slots + self._sources - NO_SOURCE) * span
        first = np.r_[bases + self._first_rows // terms, idle * slots * span]
        last = np.r_[bases + self._last_rows // terms, idle * slots * span]
        first.sort()
        last.sort()
        is_break = first[1:] > last[:-1] + 1
        first, last = first[np.r_[True, is_break]], last[np.r_[is_break, True]]
        slot, word = np.divmod(first, span)
        pieces = np.full(len(word), WHOLE)
        return Runs(slot // slots, slot % slots + NO_SOURCE, word, last - first + 1, pieces), starts

    def by_operation(self, lanes: int, terms: int) -> dict[Operation, Runs]:
        runs, starts = self.all_runs(lanes, terms)
        edges = np.searchsorted(runs.passes, starts)
        return {
            operation: Runs(runs.passes[a:b] - start, *(column[a:b] for column in runs[1:]))
            for operation, start, a, b in zip(
                self._operations, starts, edges, edges[1:], strict=False
            )
        }
