"""Convolution, pooling and interpolation over tensors of shape (*positions, channels)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.graph import ZERO
from hls4ml_flow.network.layers import combine, dense
from hls4ml_flow.network.tensor import (
    Tensor,
    UnsupportedUseError,
    check_size,
    concatenate,
    distinct,
)
from hls4ml_flow.records import Floats, Ints

Pads = Sequence[Sequence[int]]
_MAX_POOLING_WEIGHTS = 4096


@dataclass(frozen=True)
class Sliding:
    """How a kernel moves, with one entry for each axis. Left out, an entry has no effect."""

    kernel: Sequence[int]
    strides: Sequence[int] | None = None
    dilations: Sequence[int] | None = None
    pads: Pads | None = None
    """(before, after). A transposed convolution crops its full result by these, or extends it."""

    def axes(self) -> list[tuple[int, int, int, int, int]]:
        """(kernel, stride, dilation, before, after) for each axis."""
        ones = [1] * len(self.kernel)
        pads = self.pads or [(0, 0)] * len(ones)
        axes = zip(self.kernel, self.strides or ones, self.dilations or ones, pads, strict=True)
        return [(k, s, d, before, after) for k, s, d, (before, after) in axes]

    def same(self, sizes: Sequence[int], *, extra_first: bool = False) -> "Sliding":
        """Padded so that `ceil(size / stride)` positions remain. An odd zero goes at the end."""
        pads = []
        for size, (kernel, stride, dilation, *_) in zip(sizes, self.axes(), strict=True):
            total = max((-(-size // stride) - 1) * stride + (kernel - 1) * dilation + 1 - size, 0)
            pads.append((total // 2, total - total // 2)[:: -1 if extra_first else 1])
        return Sliding(self.kernel, self.strides, self.dilations, pads)

    def taps(self, sizes: Sequence[int], *, transposed: bool = False) -> Ints:
        """Shape (*output positions, taps): flat input positions, or `ZERO` outside the input."""
        flat, is_inside, rank = np.zeros((), np.int64), np.ones((), bool), len(sizes)
        for axis, (size, entry) in enumerate(zip(sizes, self.axes(), strict=True)):
            kernel, stride, dilation, before, after = entry
            reach = (kernel - 1) * dilation + 1
            if transposed:
                count = (size - 1) * stride + reach - before - after
            else:
                count = (size + before + after - reach) // stride + 1
            if min(count, kernel, stride, dilation) < 1:
                raise UnsupportedUseError("with a kernel that does not fit its input")
            check_size(flat.size, count, kernel)
            output, tap = np.arange(count)[:, None], np.arange(kernel) * dilation
            if transposed:
                at, remainder = np.divmod(output + before - tap, stride)
                at = np.where(remainder == 0, at, ZERO)
            else:
                at = output * stride - before + tap
            shape = [1] * 2 * rank
            shape[axis], shape[rank + axis] = count, kernel
            at = at.reshape(shape)
            flat, is_inside = flat * size + at, is_inside & (at >= 0) & (at < size)
        return np.where(is_inside, flat, ZERO).reshape(*flat.shape[:rank], -1)


def _read(x: Tensor, taps: Ints) -> Tensor:
    """Shape (*output positions, taps, channels)."""
    return x.reshape(-1, x.shape[-1]).pad([(0, 1), (0, 0)]).take(taps, axis=0)


def convolution(
    builder: GraphBuilder,
    label: str,
    x: Tensor,
    kernel: ArrayLike,
    bias: ArrayLike | None,
    sliding: Sliding,
    *,
    groups: int = 1,
    transposed: bool = False,
    exact: bool = False,
) -> Tensor:
    """`kernel` has the shape (*taps, inputs / groups, outputs), transposed or not."""
    weights = np.asarray(kernel, np.float64)
    weights = weights.reshape(-1, *weights.shape[-2:])
    count, inputs, outputs = weights.shape
    if inputs * groups != x.shape[-1] or outputs % groups:
        raise ValueError(f"the weights of {label} do not fit its input")
    check_size(weights.size, groups)
    is_in_group = (
        np.arange(x.shape[-1])[:, None] // inputs == np.arange(outputs) * groups // outputs
    )
    weights = np.tile(weights, (1, groups, 1)) * is_in_group
    taps = sliding.taps(x.shape[:-1], transposed=transposed)
    if transposed:  # So that a patch reads its inputs in rising order.
        taps, weights = taps[..., ::-1], weights[::-1]
    builder.sequences.append(x)
    patches = _read(builder.in_order(x), taps).reshape(*taps.shape[:-1], count * x.shape[-1])
    return dense(builder, label, patches, weights.reshape(-1, outputs), bias, exact=exact)


def _pooling_taps(x: Tensor, sliding: Sliding | None) -> Ints:
    if sliding is None:
        return np.arange(math.prod(x.shape[:-1]))
    taps = sliding.taps(x.shape[:-1])
    if (taps == ZERO).all(axis=-1).any():
        raise UnsupportedUseError("over nothing but padding")
    return taps


def max_pool(
    builder: GraphBuilder, label: str, x: Tensor, sliding: Sliding | None = None
) -> Tensor:
    """Padding never wins. Without `sliding`, the pooling is global and gives (channels,)."""
    taps = _pooling_taps(x, sliding)
    if builder.is_free_to_settle(x):
        x = builder.settle(x)
    x = _read(x, np.where(taps == ZERO, taps.max(axis=-1, keepdims=True), taps))
    while (count := x.shape[-2]) > 1:
        half = count // 2
        larger = combine(builder, label, x[..., :half, :], "maximum", x[..., half : 2 * half, :])
        x = concatenate([larger, x[..., 2 * half :, :]], axis=-2)
    return x[..., 0, :]


def average_pool(
    builder: GraphBuilder, label: str, x: Tensor, sliding: Sliding | None = None
) -> Tensor:
    """Padding is not counted: `Tensor.pad` first to count it. Without `sliding`, it is global."""
    taps = _pooling_taps(x, sliding)
    counts = (taps != ZERO).sum(axis=-1, keepdims=True)
    return _weighted_sums(builder, label, _read(x, taps), np.ones(taps.shape) / counts)


def interpolate(builder: GraphBuilder, label: str, x: Tensor, at: Floats, axis: int) -> Tensor:
    """Linear interpolation at fractional positions along an axis, held constant past its ends."""
    at = np.clip(at, 0, x.shape[axis] - 1)
    pairs = np.stack([np.floor(at), np.ceil(at)], axis=-1)
    taps = x.moveaxis(axis, 0).take(pairs, axis=0).moveaxis(1, -2 if x.ndim > 1 else -1)
    if x.ndim == 1:
        taps = taps[..., None]
    share = np.round(at - pairs[:, 0], 12).reshape(-1, *[1] * (taps.ndim - 2))
    weights = np.broadcast_to(np.concatenate([1 - share, share], axis=-1), taps.shape[:-1])
    result = _weighted_sums(builder, label, taps, weights)
    return result.reshape(-1) if x.ndim == 1 else result.moveaxis(0, axis)


def _weighted_sums(builder: GraphBuilder, label: str, taps: Tensor, weights: Floats) -> Tensor:
    """Sums over (..., taps, channels) by weights (..., taps), with a layer for each set."""
    *positions, count, channels = taps.shape
    taps, weights = taps.reshape(-1, count, channels), weights.reshape(-1, count)
    first, kinds = distinct(weights)
    results = []
    for kind, row in enumerate(weights[first]):
        chosen = taps[kinds == kind]
        if count * channels**2 <= _MAX_POOLING_WEIGHTS:
            matrix = np.kron(row[:, None], np.eye(channels))
            results.append(dense(builder, label, chosen.reshape(-1, count * channels), matrix))
        else:
            results.append(dense(builder, label, chosen.transpose(0, 2, 1), row[:, None])[..., 0])
    order = np.argsort(np.argsort(kinds, kind="stable"))
    return concatenate(results, axis=0)[order].reshape(*positions, channels)
