"""A shaped view of the graph's values. Moving elements about adds nothing to the graph."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hls4ml_flow.errors import FlowError
from hls4ml_flow.network.graph import ZERO
from hls4ml_flow.records import Floats, Ints

MAX_ELEMENTS = 2**23


class UnsupportedUseError(Exception):
    """A supported layer, used in a way that is not. The message follows the layer's name."""


def check_size(*shape: int) -> None:
    if math.prod(map(int, shape)) > MAX_ELEMENTS:
        raise FlowError(
            f"A layer of the model reads {math.prod(map(int, shape)):,} values, which is past "
            f"the limit of {MAX_ELEMENTS:,}. Use a smaller model, window or batch size."
        )


@dataclass(frozen=True, eq=False)
class Tensor:
    """`value at address * gain + offset`, element by element.

    A `GraphBuilder` gives every element of every graph tensor an address, and a constant has
    `ZERO`. Gain and offset are affine steps that wait to be folded into a Dense node.
    """

    addresses: Ints
    gain: Floats
    offset: Floats

    @classmethod
    def plain(cls, addresses: Ints) -> "Tensor":
        return cls(addresses, np.ones(addresses.shape), np.zeros(addresses.shape))

    @classmethod
    def constant(cls, values: ArrayLike) -> "Tensor":
        offset = np.asarray(values, np.float64)
        return cls(np.full(offset.shape, ZERO), np.ones(offset.shape), offset)

    @classmethod
    def of(cls, value: "Tensor | ArrayLike") -> "Tensor":
        return value if isinstance(value, Tensor) else cls.constant(value)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.addresses.shape

    @property
    def ndim(self) -> int:
        return self.addresses.ndim

    @property
    def size(self) -> int:
        return self.addresses.size

    @property
    def arrays(self) -> tuple[Ints, Floats, Floats]:
        return self.addresses, self.gain, self.offset

    def is_constant(self) -> bool:
        return bool((self.addresses == ZERO).all())

    def is_plain(self) -> bool:
        # A step and its inverse leave rounding error.
        is_unit = (np.abs(self.gain - 1) < 1e-12) | (self.addresses == ZERO)
        return bool((is_unit & (np.abs(self.offset) < 1e-12)).all())

    def equals(self, other: "Tensor") -> bool:
        pairs = zip(self.arrays, other.arrays, strict=True)
        return all(np.array_equal(mine, theirs, equal_nan=True) for mine, theirs in pairs)

    def then(self, gain: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> "Tensor":
        """`self * gain + offset`, with broadcasting."""
        gain, offset = np.asarray(gain, np.float64), np.asarray(offset, np.float64)
        x = self.broadcast_to(np.broadcast_shapes(self.shape, gain.shape, offset.shape))
        return Tensor(x.addresses, np.asarray(x.gain * gain), np.asarray(x.offset * gain + offset))

    def view(self, move: Callable[[NDArray[Any]], Any]) -> "Tensor":
        """Apply any NumPy function that only moves, repeats or drops elements."""
        return Tensor(*(np.asarray(move(array)) for array in self.arrays))

    def __getitem__(self, index: Any) -> "Tensor":
        return self.view(lambda array: array[index])

    def reshape(self, *shape: int) -> "Tensor":
        return self.view(lambda array: array.reshape(shape))

    def transpose(self, *axes: int) -> "Tensor":
        return self.view(lambda array: array.transpose(*axes))

    def moveaxis(self, source: int, destination: int) -> "Tensor":
        return self.view(lambda array: np.moveaxis(array, source, destination))

    def take(self, positions: ArrayLike, axis: int) -> "Tensor":
        indices = np.asarray(positions, np.int64)
        check_size(self.size // max(self.shape[axis], 1), indices.size)
        return self.view(lambda array: array.take(indices, axis))

    def broadcast_to(self, shape: Sequence[int]) -> "Tensor":
        check_size(*shape)
        return self.view(lambda array: np.broadcast_to(array, shape))

    def repeat(self, times: int, axis: int) -> "Tensor":
        """Each element `times` over, which is nearest-neighbour upsampling."""
        check_size(self.size, times)
        return self.view(lambda array: array.repeat(times, axis))

    def pad(
        self, widths: Sequence[Sequence[int]], mode: str = "constant", value: float = 0.0
    ) -> "Tensor":
        """(before, after) for each axis, where a negative width crops. The modes are NumPy's."""
        check_size(
            *(n + max(a, 0) + max(b, 0) for n, (a, b) in zip(self.shape, widths, strict=True))
        )
        added = np.maximum(widths, 0)
        if mode == "constant":
            fills = zip(self.arrays, (ZERO, 1.0, value), strict=True)
            x = Tensor(*(np.pad(array, added, constant_values=fill) for array, fill in fills))
        else:
            padding: Any = mode
            x = self.view(lambda array: np.pad(array, added, padding))
        return x[tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in widths)]


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    check_size(sum(x.size for x in tensors))
    parts = zip(*(x.arrays for x in tensors), strict=True)
    return Tensor(*(np.concatenate(arrays, axis) for arrays in parts))


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concatenate([x.view(lambda array: np.expand_dims(array, axis)) for x in tensors], axis)


def broadcast(*tensors: Tensor) -> list[Tensor]:
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    return [x.broadcast_to(shape) for x in tensors]


def distinct(*columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """Where each distinct row first appears, in that order, and which of them each row is."""
    table = np.column_stack(columns) + 0.0  # Adding zero turns -0.0 into 0.0.
    rows = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, first, inverse = np.unique(rows, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse]


def in_stored_order(*tensors: Tensor) -> tuple[list[Tensor], Ints]:
    """The distinct elements in the order of the first tensor's addresses, and the way back."""
    first, inverse = distinct(*(array for x in tensors for array in x.arrays))
    order = np.argsort(tensors[0].addresses[first], kind="stable")
    return [x[first[order]] for x in tensors], np.argsort(order)[inverse]
