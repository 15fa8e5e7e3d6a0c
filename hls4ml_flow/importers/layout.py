"""Which row and which column of the data each element of a model's inputs comes from."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.messages import list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.source import Shape, Source
from hls4ml_flow.monitor.windows import MAX_WINDOW
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.tensor import check_size
from hls4ml_flow.records import Ints

_MAX_INPUTS = 4
_FEATURES_REMEDY = (
    "Name the model's inputs, in its order, with --features, or leave columns out with --ignore."
)


@dataclass(frozen=True)
class Layout:
    """The network takes `window` rows, oldest first. Further inputs take the trailing features."""

    window: int
    features: int
    positions: Sequence[Ints]
    """For each input of the model, in its shape: positions in the network's input."""

    @property
    def size(self) -> int:
        return self.window * self.features

    @property
    def reconstructed(self) -> int:
        """How many features the first input takes."""
        return self.positions[0].size // self.window


class _Reading(NamedTuple):
    """One way to see an input as rows of features."""

    shape: tuple[int, ...]
    rows: int
    rows_last: bool = False

    @property
    def width(self) -> int:
        return math.prod(self.shape) // self.rows


def check_feature_count(what: str, count: int, features: Sequence[str]) -> None:
    if count != len(features):
        raise FlowError(
            f"{what} takes {count} features, and the data has {len(features)}: "
            f"{list_names(features)}. {_FEATURES_REMEDY}"
        )


def check_window(window: int | None) -> None:
    if window is not None and not 1 <= window <= MAX_WINDOW:
        raise FlowError(f"The window is {window:,} rows. Use from 1 to {MAX_WINDOW:,}.")


def lay_out(source: Source, features: Sequence[str], window: int | None) -> Layout:
    fits = [
        readings
        for readings in itertools.product(*_all_readings(source, len(features), window))
        if sum(reading.width for reading in readings) == len(features)
        and window in {None, readings[0].rows}
        and all(reading.rows in {1, readings[0].rows} for reading in readings)
    ]
    if not fits:
        raise _misfit(source, features, window)
    return _layout(source, fits)


def lay_out_alone(source: Source, window: int | None) -> Layout:
    """Without data: an input of several axes is taken to hold rows."""
    free = [name for name, shape in source.inputs if None in shape]
    if free and window is None:
        raise FlowError(f"{source.what} takes inputs of any length. Give one with --window.")
    fits = [
        readings
        for readings in itertools.product(*_all_readings(source, None, window))
        if window in {None, readings[0].rows}
        and all(reading.rows in {1, readings[0].rows} for reading in readings)
        and readings[0].rows <= MAX_WINDOW
    ]
    if not fits:
        raise FlowError(f"{_takes(source)}, which is not {window} rows. Leave --window out.")
    is_flat = window is None and sum(size != 1 for size in source.inputs[0][1]) < 2
    windowed = [fit for fit in fits[::-1] if fit[0].rows > 1 and not is_flat]
    return _layout(source, sorted(windowed, key=lambda fit: fit[0].rows_last) or fits)


def _all_readings(source: Source, features: int | None, window: int | None) -> list[list[_Reading]]:
    if not 1 <= len(source.inputs) <= _MAX_INPUTS:
        raise FlowError(
            f"{source.what} has {len(source.inputs)} inputs. "
            "Give it one for the features, and at most three for conditions."
        )
    shapes = [shape for _, shape in source.inputs]
    if features is not None and None in shapes[0]:
        features -= sum(shape[-1] or 0 for shape in shapes[1:] if shape)
    return [
        [
            reading
            for fixed in _fixed(shape, features, window)
            for reading in _readings(fixed, window)
        ]
        for shape in shapes
    ]


def _fixed(shape: Shape, features: int | None, window: int | None) -> Iterator[tuple[int, ...]]:
    """The shapes that free lengths may give. A sequence of one row is never a guess."""
    known = math.prod(filter(None, shape))
    check_size(known)
    lengths = [window] if window else []
    if features and len(shape) == 1:
        lengths.append(features * (window or 1))
    elif features and features > known:
        lengths.append(features // known)
    if shape.count(None) <= 3:
        yield from itertools.product(*([size] if size else lengths for size in shape))


def _readings(shape: tuple[int, ...], window: int | None) -> Iterator[_Reading]:
    yield _Reading(shape, 1)
    long = [size for size in shape if size > 1]
    if long and len(shape) > 1:
        yield _Reading(shape, long[0])
    if len(long) > 1:
        yield _Reading(shape, long[-1], rows_last=True)
    elif window and window > 1 and math.prod(shape) % window == 0:
        yield _Reading(shape, window)


def _layout(source: Source, fits: Sequence[Sequence[_Reading]]) -> Layout:
    readings = fits[0]
    if readings[0].rows > 1 and any(fit[0].rows_last for fit in fits[1:]):
        rows_last = _has_channels_first(source, [reading.shape for reading in readings])
        readings = next((fit for fit in fits if fit[0].rows_last == rows_last), readings)
    window, features = readings[0].rows, sum(reading.width for reading in readings)
    check_window(window)
    check_size(window, features)
    table, positions, start = np.arange(window * features).reshape(window, -1), [], 0
    for reading in readings:
        part = table[-reading.rows :, start : start + reading.width]
        positions.append((part.T if reading.rows_last else part).reshape(reading.shape))
        start += reading.width
    return Layout(window, features, positions)


def _has_channels_first(source: Source, shapes: Sequence[tuple[int, ...]]) -> bool:
    """Where the sizes cannot tell, the first layer that slides or steps over the input does."""
    sizes = [math.prod(shape) for shape in shapes]
    builder, starts = GraphBuilder(sum(sizes)), np.cumsum([0, *sizes])
    inputs = zip(starts, sizes, shapes, strict=False)
    source.trace(builder, [builder.input[at : at + n].reshape(*shape) for at, n, shape in inputs])
    for sequence in builder.sequences[:1]:
        channels = sequence.addresses.reshape(-1, sequence.shape[-1])[sequence.shape[0] // 2]
        return len(channels) > 1 and channels[1] < sizes[0] and channels[1] - channels[0] > 1
    return False


def _takes(source: Source) -> str:
    shapes = (" x ".join(str(size or "any") for size in shape) for _, shape in source.inputs)
    return f"{source.what} takes {' and '.join(shapes)} features"


def _misfit(source: Source, features: Sequence[str], window: int | None) -> FlowError:
    shape = source.inputs[0][1]
    rows, spare = divmod(math.prod(filter(None, shape)), len(features))
    hint = ""
    if window is None and None in shape:
        hint = " Give the number of rows in a sequence with --window."
    elif window is None and not spare and len(source.inputs) == 1:
        hint = f" If it takes {rows} consecutive rows, give --window {rows}."
    elif len(source.inputs) > 1:
        hint = " The columns of its further inputs come last."
    given = f"{window} rows of " if window else ""
    return FlowError(
        f"{_takes(source)}, and the data has {given}{len(features)}: {list_names(features)}. "
        f"{_FEATURES_REMEDY}{hint}"
    )
