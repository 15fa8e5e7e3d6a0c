"""The engine's operations, and values as views of their results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from hls4ml_flow.network.graph import ZERO, Grid, Operator, Rounding
from hls4ml_flow.records import Ints

TAG_SCORE, TAG_RESIDUAL, TAG_RANKED = 1, 2, 4
TAG_OUTPUT = 1


class Format(Grid):
    wraps: bool = False


@dataclass
class Stage:
    low: int
    high: int
    """The bounds of the stage's result."""
    shift: int = 0
    rounding: Rounding = "floor"
    limit: Format | None = None
    watched: bool = False


@dataclass
class Table:
    base: Ints
    slope: Ints
    offset_bits: int


@dataclass(eq=False)
class Tensor:
    name: str
    size: int


@dataclass(eq=False)
class Operation(Tensor):
    """What the engine does in one sweep over a layer: a sum of matrix products, then optionally a
    table, then optionally an operand. Each of those three stages ends in a shift and a limit.
    """

    sources: dict[Tensor, csc_array]
    """Each matrix has shape (the source's size, this size)."""
    bias: Ints
    sum: Stage
    sum_bound: int
    product_shift: int = 0
    product_rounds: bool = False
    relu_before: bool = False
    relu_after: bool = False
    table: Table | None = None
    line: Stage | None = None
    operator: Operator | None = None
    operand: Tensor | None = None
    combined: Stage | None = None
    tags: int = 0

    @property
    def stages(self) -> list[Stage]:
        return [stage for stage in (self.sum, self.line, self.combined) if stage]

    @property
    def reads(self) -> list[Tensor]:
        return [*self.sources, *([self.operand] if self.operand else [])]


@dataclass(frozen=True, eq=False)
class Value:
    """Elements picked from tensors. While `is_open`, it is a whole result that nothing else reads,
    so its operation may be extended.
    """

    tensors: tuple[Tensor, ...]
    owners: Ints
    """For each element, its place in `tensors`, or `ZERO`."""
    offsets: Ints
    fraction: int
    low: int
    high: int
    is_open: bool = False

    @classmethod
    def whole(
        cls, tensor: Tensor, fraction: int, low: int, high: int, is_open: bool = False
    ) -> Self:
        offsets = np.arange(tensor.size)
        return cls((tensor,), offsets * 0, offsets, fraction, low, high, is_open)

    @classmethod
    def zeros(cls, size: int, fraction: int) -> Self:
        return cls((), np.full(size, ZERO), np.zeros(size, np.int64), fraction, 0, 0)

    @classmethod
    def joined(cls, parts: Sequence["Value"], fraction: int) -> Self:
        """The parts' raw bits, one after another."""
        tensors = tuple(dict.fromkeys(tensor for part in parts for tensor in part.tensors))
        place = {tensor: index for index, tensor in enumerate(tensors)}
        owners = [np.array([*map(place.get, part.tensors), ZERO])[part.owners] for part in parts]
        offsets = np.concatenate([part.offsets for part in parts])
        low, high = min(part.low for part in parts), max(part.high for part in parts)
        return cls(tensors, np.concatenate(owners), offsets, fraction, low, high)

    @property
    def size(self) -> int:
        return len(self.owners)

    @property
    def start_of(self) -> Tensor | None:
        """The tensor whose leading elements this is, if there is one."""
        owner = self.owners[0]
        is_leading = (self.owners == owner).all() and (self.offsets == np.arange(self.size)).all()
        return self.tensors[owner] if is_leading and owner != ZERO else None

    @property
    def operation(self) -> Operation | None:
        return self.tensors[0] if self.is_open and isinstance(self.tensors[0], Operation) else None

    def closed(self) -> Self:
        return replace(self, is_open=False)

    def picked(self, positions: Ints) -> Self:
        owners, offsets = np.r_[self.owners, ZERO][positions], np.r_[self.offsets, 0][positions]
        low, high = min(self.low, 0), max(self.high, 0)
        return replace(self, owners=owners, offsets=offsets, low=low, high=high, is_open=False)

    def matrices(
        self, elements: Ints, outputs: Ints, weights: Ints, size: int
    ) -> dict[Tensor, csc_array]:
        """Weights from elements of this value to outputs, as a matrix for each tensor read."""
        owners = np.r_[self.owners, ZERO][elements]
        found = {}
        for owner in np.flatnonzero(np.bincount(owners - ZERO)[1:]):
            tensor, chosen = self.tensors[owner], owners == owner
            places = self.offsets[elements[chosen]], outputs[chosen]
            found[tensor] = csc_array((weights[chosen], places), shape=(tensor.size, size))
        return found
