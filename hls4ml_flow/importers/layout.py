"""Which row and which column of the data each element of a model's inputs comes from."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.messages import list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.source import TIME_AXES, Shape, Source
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
    rows_last: bool = False

    def __str__(self) -> str:
        return f"{self.window} rows x {self.reconstructed} features, time {self.time_axis}"

    @property
    def time_axis(self) -> str:
        return TIME_AXES[self.rows_last]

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


def lay_out(
    source: Source, features: Sequence[str], window: int | None, time_axis: str | None
) -> list[Layout]:
    """Those that the sizes and the layers allow, the usual one first."""
    fits = [
        readings
        for readings in itertools.product(*_all_readings(source, len(features), window))
        if sum(reading.width for reading in readings) == len(features)
        and window in {None, readings[0].rows}
        and all(reading.rows in {1, readings[0].rows} for reading in readings)
    ]
    if not fits:
        raise _misfit(source, features, window)
    return _layouts(source, [fit for fit in fits if fit[0].rows == fits[0][0].rows], time_axis)


def lay_out_alone(source: Source, window: int | None, time_axis: str | None) -> list[Layout]:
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
    return _layouts(source, sorted(windowed, key=lambda fit: fit[0].rows_last) or fits, time_axis)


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
        if math.prod(shape) > window:
            yield _Reading(shape, window, rows_last=True)


def _layouts(
    source: Source, fits: Sequence[Sequence[_Reading]], time_axis: str | None
) -> list[Layout]:
    by_axis: dict[bool, Sequence[_Reading]] = {}
    for fit in fits:
        by_axis.setdefault(fit[0].rows_last, fit)
    layouts = [_layout(fit) for fit in by_axis.values()]
    usual = layouts[0]
    if usual.window == 1:
        if time_axis:
            raise FlowError(
                f"{_takes(source)}, which is one row. Give --window, or leave --time-axis out."
            )
        return [usual]
    if time_axis:
        # With one feature, both axes mean the same.
        if chosen := [x for x in layouts if x.time_axis == time_axis or x.reconstructed == 1]:
            return chosen[:1]
        raise FlowError(
            f"{_takes(source)}, which fits only as {usual}. Leave --time-axis out, or check the "
            f"columns. {_FEATURES_REMEDY}"
        )
    verdicts = [(layout, _steps_through_rows(source, layout)) for layout in layouts]
    for wanted in (True, None):
        if allowed := [layout for layout, verdict in verdicts if verdict is wanted]:
            return allowed
    raise FlowError(
        f"{_takes(source)}, and its first convolution or recurrent layer has {usual.window} "
        f"channels. Read as {usual}, it would step across the features instead of through time. "
        f"{_FEATURES_REMEDY} If it was trained that way, give --time-axis {usual.time_axis}."
    )


def _layout(readings: Sequence[_Reading]) -> Layout:
    window, features = readings[0].rows, sum(reading.width for reading in readings)
    check_window(window)
    check_size(window, features)
    table, positions, start = np.arange(window * features).reshape(window, -1), [], 0
    for reading in readings:
        part = table[-reading.rows :, start : start + reading.width]
        positions.append((part.T if reading.rows_last else part).reshape(reading.shape))
        start += reading.width
    return Layout(window, features, positions, readings[0].rows_last)


def _steps_through_rows(source: Source, layout: Layout) -> bool | None:
    """Whether the first layer that slides or steps along one axis of the input follows time.

    None if there is no such layer, or if it follows neither the rows nor the features.
    """
    builder = GraphBuilder(layout.size)
    source.trace(builder, [builder.input[at] for at in layout.positions])
    if not builder.sequences or sum(size > 1 for size in builder.sequences[0].shape[:-1]) != 1:
        return None
    steps = builder.sequences[0].addresses.reshape(-1, builder.sequences[0].shape[-1])
    is_input = np.isin(steps, layout.positions[0])  # Not padding, a condition or a layer's result.
    steps = steps[is_input.any(axis=1)][:, is_input.any(axis=0)]
    if min(steps.shape) < 2:
        return None
    rows = steps // layout.features
    by_step, by_channel = (bool(np.ptp(rows, axis=axis).any()) for axis in (0, 1))
    return None if by_step == by_channel else by_step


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
