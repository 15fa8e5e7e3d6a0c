"""Rows with the roles of their columns resolved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.columns import distinct
from hls4ml_flow.data.recordings import Excerpts
from hls4ml_flow.records import Bools, Floats, Ints, Record
from hls4ml_flow.spectrum.features import CLIPPED
from hls4ml_flow.spectrum.settings import Spectrum


class Roles(Record):
    """Which column is what. With no `features`, they are the other columns, timestamps aside."""

    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()
    unit: str | None = None
    label: str | None = None
    spectrum: Spectrum | None = None
    """The data is waveforms, and this makes the features."""
    recording: tuple[str, ...] = ()
    """In waveforms, the columns at whose every change a recording ends, where they are present."""
    every_channel: bool = False
    """In waveforms, nobody chose the channels, so it is in doubt which to take from more."""

    def settled(self, features: tuple[str, ...]) -> "Roles":
        """For reading further data. In waveforms, an ignored time column must stay ignored."""
        return self.replace(features=features, ignore=self.ignore if self.spectrum else ())


class RoleOptions(TypedDict, total=False):
    """The roles as commands take them. docs/data.md explains them."""

    features: Sequence[str]
    ignore: Sequence[str]
    condition: Sequence[str]
    unit: str | None
    label: str | None


def roles_from(options: RoleOptions) -> Roles:
    """A lone name may stand for a list of one."""

    def names(given: Sequence[str]) -> tuple[str, ...]:
        return (given,) if isinstance(given, str) else tuple(given)

    return Roles(
        features=names(options.get("features", ())),
        ignore=names(options.get("ignore", ())),
        conditions=names(options.get("condition", ())),
        unit=options.get("unit"),
        label=options.get("label"),
    )


def as_text(cells: NDArray[Any]) -> NDArray[np.str_]:
    """States such as 1, 2 and idle read as numbers from a file that has only the first two."""
    if cells.dtype.kind != "f":
        return cells
    values, position = np.unique(cells, return_inverse=True)
    return np.where(np.isfinite(values), np.char.mod("%.15g", values), "")[position]


@dataclass(frozen=True)
class Dataset:
    """One row for each row of the user's table, in order."""

    feature_names: tuple[str, ...]
    features: Floats
    """Shape (rows, features). An empty cell is NaN."""
    conditions: dict[str, NDArray[Any]]
    """Each column holds floats (NaN where empty) or strings ("" where empty)."""
    units: NDArray[np.str_] | None
    """The machine of each row ("" where empty)."""
    faulty: Bools
    excerpts: Excerpts | None = None
    """The samples behind the features, if there are any."""

    def __len__(self) -> int:
        return len(self.features)

    def column(self, name: str) -> NDArray[Any]:
        """A condition, or a feature that stands in for one."""
        if name in self.conditions:
            return self.conditions[name]
        return self.features[:, self.feature_names.index(name)]

    def complete(self) -> Bools:
        """The rows with a finite value in every cell that scoring needs. The rest are invalid."""
        complete = np.ones(len(self), bool)
        complete[np.flatnonzero(~np.isfinite(self.features)) // self.features.shape[1]] = False
        for values in (*self.conditions.values(), *([] if self.units is None else [self.units])):
            complete &= np.isfinite(values) if values.dtype.kind == "f" else values != ""
        return complete

    def shaft_speed(self) -> Floats | None:
        """Of each window, if its bands are orders."""
        orders = self.excerpts.spectrum.orders if self.excerpts else None
        return self.column(orders.column) if orders else None

    def clipped(self) -> Bools:
        """The windows in which a channel reaches full scale."""
        if self.excerpts is None:
            return np.zeros(len(self), bool)
        return np.asarray((self.features == CLIPPED).any(axis=1))

    def overlapping(self, rows: Bools) -> Bools:
        """`rows`, and the others that share samples with them."""
        return rows if self.excerpts is None else self.excerpts.overlapping(rows)

    def take(self, rows: Ints | Bools | slice) -> "Dataset":
        return Dataset(
            self.feature_names,
            self.features[rows],
            {name: values[rows] for name, values in self.conditions.items()},
            None if self.units is None else self.units[rows],
            self.faulty[rows],
            self.excerpts and self.excerpts.take(rows),
        )

    def followed_by(self, other: "Dataset") -> "Dataset":
        """Both must have the same columns. A condition that is text in either becomes text."""
        conditions = {}
        for name, cells in self.conditions.items():
            pair = [cells, other.conditions[name]]
            is_text = any(part.dtype.kind != "f" for part in pair)
            conditions[name] = np.concatenate([as_text(part) for part in pair] if is_text else pair)
        return Dataset(
            self.feature_names,
            np.concatenate([self.features, other.features]),
            conditions,
            None if self.units is None else np.r_[self.units, other.units],
            np.r_[self.faulty, other.faulty],
            self.excerpts and other.excerpts and self.excerpts.followed_by(other.excerpts),
        )

    def machine_names(self) -> list[str]:
        """In order of first appearance. Rows of no machine are under an empty name."""
        return [""] if self.units is None else [*distinct(self.units).values]

    def machine_numbers(self, apart: bool = True) -> Ints:
        """Each row's machine, numbered in order of first appearance. Unless `apart`, all are 0."""
        if self.units is None or not apart:
            return np.zeros(len(self), np.int64)
        return distinct(self.units).position
