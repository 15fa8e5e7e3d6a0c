"""Operating conditions: which regime a row is in, if any."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from hls4ml_flow.data.columns import distinct
from hls4ml_flow.data.dataset import Dataset, as_text
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Floats, Ints, Record

UNKNOWN = -1
MAX_REGIMES = 255
MAX_COLUMNS = 8
CONDITION_BITS = 24
BETWEEN = "between "
"""Starts the name of a regime that was interpolated, and so has no rows of its own."""


class ConditionColumn(Record):
    name: str
    states: tuple[str, ...] = ()
    """The names of a text column, whose value is the position in this list."""
    fraction_bits: int = 0
    """The hardware takes `floor(value * 2**fraction_bits)`. Set by `Regimes.from_boxes`."""

    def values(self, dataset: Dataset) -> Floats:
        """The column as numbers. A state that training never saw lies below every regime."""
        cells = dataset.column(self.name)
        if not self.states:
            if cells.dtype.kind != "f":
                raise FlowError(
                    f"Condition {self.name!r} held numbers in training, and holds text here. "
                    "Correct the column, or leave such cells empty."
                )
            return cells
        names, inverse = distinct(as_text(cells))
        position = {state.casefold(): index for index, state in enumerate(self.states)}
        return np.array([position.get(name.casefold(), -1) for name in names], float)[inverse]


class Regimes(Record):
    """Boxes in the space of the condition columns. A row is in the first box that holds it."""

    columns: tuple[ConditionColumn, ...]
    names: tuple[str, ...]
    low: Floats
    """Shape (regimes, columns), inclusive."""
    high: Floats
    """Shape (regimes, columns), exclusive."""

    @classmethod
    def single(cls) -> Self:
        return cls(columns=(), names=("all",), low=np.zeros((1, 0)), high=np.zeros((1, 0)))

    @classmethod
    def from_boxes(
        cls, columns: Sequence[ConditionColumn], names: Sequence[str], low: Floats, high: Floats
    ) -> Self:
        """Boxes that hold `low` to `high` inclusive (both finite).

        Edges move outward onto the hardware's grid, so that float and hardware never disagree.
        """
        if len(names) > MAX_REGIMES or len(columns) > MAX_COLUMNS:
            raise FlowError(
                f"The conditions give {len(names)} regimes over {len(columns)} columns, and the "
                f"limits are {MAX_REGIMES} and {MAX_COLUMNS}. Use fewer --condition columns."
            )
        _, exponents = np.frexp(np.maximum(np.abs(low), np.abs(high)).max(axis=0))
        named = np.array([bool(column.states) for column in columns])
        bits = np.where(named, 0, CONDITION_BITS - 2 - exponents)
        step = 2.0**-bits
        return cls(
            columns=tuple(
                column.replace(fraction_bits=int(count))
                for column, count in zip(columns, bits, strict=True)
            ),
            names=tuple(names),
            low=np.floor(low / step) * step,
            high=(np.floor(high / step) + 1) * step,
        )

    def values(self, dataset: Dataset) -> Floats:
        """Shape (rows, columns)."""
        values = [column.values(dataset) for column in self.columns]
        return np.array(values, np.float64).reshape(len(values), len(dataset)).T

    def assign(self, values: Floats) -> Ints:
        return first_box(values, self.low, self.high)


def first_box(values: Floats | Ints, low: Floats | Ints, high: Floats | Ints) -> Ints:
    regime = np.full(len(values), UNKNOWN)
    for index in reversed(range(len(low))):
        regime[((values >= low[index]) & (values < high[index])).all(axis=1)] = index
    return regime
