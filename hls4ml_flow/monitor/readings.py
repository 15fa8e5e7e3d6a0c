"""What a monitor says about each row, and the alarm rules that float and hardware share."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np
from pydantic import Field

from hls4ml_flow.monitor.machines import Carried, each_machine
from hls4ml_flow.records import Bools, Floats, Ints, Record

TOP_FEATURES = 3
MAX_DEBOUNCE = 32


class Status(IntEnum):
    """The highest that applies wins. Zero is not `OK`, so a blank result never reads as healthy."""

    OK = 1
    CALIBRATING = 2
    SATURATED = 3
    UNKNOWN_CONDITION = 4
    INVALID = 5


def status_of(invalid: Bools, unknown: Bools, saturated: Bools, calibrating: Bools) -> Ints:
    ranked = [Status.INVALID, Status.UNKNOWN_CONDITION, Status.SATURATED, Status.CALIBRATING]
    return np.select([invalid, unknown, saturated, calibrating], ranked, Status.OK)


class Debounce(Record):
    """Alarm when at least `needed` of a machine's last `window` scored rows were over."""

    needed: int = Field(default=1, ge=1, le=MAX_DEBOUNCE)
    window: int = Field(default=1, ge=1, le=MAX_DEBOUNCE)

    def apply(self, over: Bools, status: Ints, machine: Ints, carried: Carried = None) -> Bools:
        alarm = status == Status.SATURATED
        if self.window == self.needed == 1:  # Nothing need be remembered.
            return np.asarray(alarm | over & (status == Status.OK))
        for rows, state in each_machine(machine, alarm | (status == Status.OK), carried):
            own = np.r_[state.over, over[rows]]
            count = np.cumsum(own, dtype=np.int64)
            count[self.window :] -= count[: -self.window].copy()
            alarm[rows] |= count[-len(rows) :] >= self.needed
            state.over = own[-self.window :].copy()
        return alarm


@dataclass(frozen=True)
class Readings:
    """One entry for each input row. Scores are NaN on invalid and unknown rows."""

    score: Floats
    reconstruction_error: Floats
    status: Ints
    regime: Ints
    """`UNKNOWN` on invalid and unknown rows."""
    over: Bools
    """The alarm before debounce."""
    alarm: Bools
    warning: Bools
    odd_baseline: Bools
    top_features: Ints
    """Shape (rows, `TOP_FEATURES`), largest contribution first; -1 where there is none."""

    @classmethod
    def joined(cls, parts: Sequence["Readings"]) -> "Readings":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def is_scored(self) -> Bools:
        return np.asarray((self.status == Status.OK) | (self.status == Status.SATURATED))

    def take(self, rows: Ints | Bools | slice) -> "Readings":
        return Readings(*(getattr(self, field.name)[rows] for field in fields(self)))

    def differs_from(self, other: "Readings", ignore: str = "") -> Bools:
        differs = np.zeros(len(self.score), bool)
        for name in (field.name for field in fields(self) if field.name != ignore):
            ours, theirs = getattr(self, name), getattr(other, name)
            is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
            differs |= ~is_same.all(axis=tuple(range(1, is_same.ndim)))
        return differs


def top_features(contributions: Floats | Ints) -> Ints:
    """The positions of the largest magnitudes in each row. The lower position wins a tie."""
    magnitude = np.abs(contributions)
    top = np.full((len(magnitude), TOP_FEATURES), -1)
    for place in range(min(TOP_FEATURES, magnitude.shape[1])):
        top[:, place] = magnitude.argmax(axis=1)
        magnitude[np.arange(len(magnitude)), top[:, place]] = -1
    return top


def blocks(rows: int, width: int) -> list[slice]:
    """Slices small enough that a layer's values for one of them stay in the processor's cache."""
    step = max(32, 2**17 // width)
    return [slice(start, start + step) for start in range(0, rows, step)]
