"""The integer reference for everything ahead of the network, and how its formats are chosen."""

from typing import NamedTuple

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.machines import GLITCH, Carried, Tracked
from hls4ml_flow.monitor.monitor import FrontEnd, Prepared, prepared_from
from hls4ml_flow.monitor.regimes import UNKNOWN, Regimes, first_box
from hls4ml_flow.quantize.arithmetic import (
    rails,
    shift_rounding,
    signed_bits,
    to_integers,
    to_saturated,
)
from hls4ml_flow.quantize.machines import FixedMachines, quantize_machines
from hls4ml_flow.quantize.spectrum import FixedSpectrum
from hls4ml_flow.records import Bools, Floats, Ints, Record

WORD_BITS = 32
WORD_MAX = rails(WORD_BITS)[1]
MISSING = rails(WORD_BITS)[0]
"""The input word that marks an empty cell, for senders that cannot drive TUSER."""
_GUARD_BITS = 2


class Words(NamedTuple):
    """Rows as the hardware receives them."""

    conditions: Ints
    features: Ints
    invalid: Bools
    machine: Ints

    def take(self, rows: Ints) -> "Words":
        return Words._make(column[rows] for column in self)


class FixedFront(Record):
    """`(word - mean - (conditions @ slope >> slope_shift)) * gain`, rounded by `shift`."""

    regimes: Regimes
    word_fractions: Ints
    """Per feature. Its word is `round(value * 2**fraction)`."""
    mean: Ints
    slope: Ints | None
    slope_shift: int
    gain: Ints
    shift: int
    limit: int
    """A result at or beyond `limit` or `~limit` saturates the row."""
    machines: FixedMachines | None
    window: int
    spectrum: FixedSpectrum | None = None
    """It makes the feature words from samples."""
    one_beat: bool = False
    """A row is a single beat, so no padding follows its header."""

    @property
    def has_state(self) -> bool:
        return self.machines is not None or self.window > 1

    @property
    def difference_bits(self) -> int:
        """A difference that needs more bits saturates anyway, so the multiplier is this narrow."""
        return signed_bits(((self.limit + 1) << self.shift) // int(self.gain.min()) + 1)

    def boxes(self) -> tuple[Ints, Ints]:
        grid = _condition_fractions(self.regimes)
        return to_integers(self.regimes.low, grid), to_integers(self.regimes.high, grid)

    def encode(self, dataset: Dataset) -> Words:
        with np.errstate(over="ignore"):
            on_grid = np.ldexp(self.regimes.values(dataset), _condition_fractions(self.regimes))
        if self.spectrum and dataset.excerpts:
            features, _ = self.spectrum.words(dataset)
        else:
            features = _to_words(dataset.features, self.word_fractions)
        return Words(
            _to_words(np.floor(on_grid), 0),
            features,
            ~dataset.complete(),
            dataset.machine_numbers(apart=self.has_state),
        )

    def regime(self, words: Words) -> Ints:
        return np.where(words.invalid, UNKNOWN, first_box(words.conditions, *self.boxes()))

    def prepare(self, words: Words, carried: Carried = None) -> Prepared:
        regime = self.regime(words)
        known = slice(None) if (regime != UNKNOWN).all() else regime != UNKNOWN  # Spares a copy.
        values = self._condition(words.features[known], regime[known], words.conditions[known])
        saturated = np.zeros(len(values), bool)
        if values.max(initial=0) == self.limit or values.min(initial=0) == ~self.limit:
            saturated = ((values == self.limit) | (values == ~self.limit)).any(axis=1)
        if self.machines:
            tracked = self.machines.track(values, saturated, words.machine[known], carried)
        else:
            never = np.zeros_like(saturated)
            tracked = Tracked(values, never, never, saturated)
        return prepared_from(
            words.invalid, regime, words.machine, tracked, self.window, bool(self.machines), carried
        )

    def _condition(self, features: Ints, regime: Ints, conditions: Ints) -> Ints:
        difference = (-self.mean).take(regime, axis=0)
        difference[:, : features.shape[1]] += features
        if self.slope is not None:
            trend = sum(c[:, None] * self.slope[regime, i] for i, c in enumerate(conditions.T))
            difference -= trend >> self.slope_shift
        product = np.clip(difference, *rails(self.difference_bits), out=difference)
        product *= self.gain.take(regime, axis=0)
        return np.clip(shift_rounding(product, self.shift), ~self.limit, self.limit, out=product)


def quantize_front(
    front: FrontEnd,
    bits: int,
    fraction: int,
    like: FixedFront | None = None,
    spectrum: FixedSpectrum | None = None,
    input_gain: float = 1.0,
) -> FixedFront:
    """A front end whose own rounding is small beside that of its `bits`-wide output.

    With `like`, the input words and the shifts stay those of its hardware.
    """
    conditioning, regimes = front.conditioning, front.regimes
    machines = quantize_machines(front.machines, bits, fraction) if front.machines else None
    if machines:
        reach, output_lsb = GLITCH, machines.baseline_rows * 2.0**-machines.fraction
    else:
        output_lsb = 2.0**-fraction / input_gain
        reach = output_lsb * 2 ** (bits - 1)
    centre, radius = (regimes.high + regimes.low) / 2, (regimes.high - regimes.low) / 2
    expected = conditioning.expected(np.arange(len(centre)), centre)
    extent = np.abs(expected) + 1.01 * reach * conditioning.scale
    if conditioning.slope is not None:
        extent += np.einsum("rc,rci->ri", radius, np.abs(conditioning.slope))

    # Words are as fine as is useful, unless a large offset leaves no room for that.
    finest = fraction + _GUARD_BITS + 1 - np.frexp(conditioning.scale.min(axis=0))[1]
    holding = WORD_BITS - 1 - np.frexp(extent.max(axis=0))[1]
    word_fractions = np.minimum(finest, holding)
    if spectrum:
        word_fractions[: len(front.features)] = spectrum.log_fraction
    if like:
        word_fractions[: len(front.features)] = like.word_fractions
        if (word_fractions > holding).any():
            raise FlowError(
                f"{front.features[(word_fractions > holding).argmax()]!r} has outgrown the "
                "deployed hardware's input word. Build without --like, and deploy a new bitstream."
            )
    gain = np.ldexp(1 / (conditioning.scale * output_lsb), -word_fractions)
    shift = like.shift if like else max(1, bits - 2 - int(np.frexp(gain.min())[1]))
    if gain.max() * 2.0**shift >= 2.0**WORD_BITS:
        worst = min(int(gain.max(axis=0).argmax()), len(front.features) - 1)
        raise FlowError(
            f"The spread of {front.features[worst]!r} is too small beside its level for a "
            f"{WORD_BITS}-bit input. Subtract its offset, or leave it out with --ignore."
        )

    mean, slope, slope_shift = to_integers(expected, word_fractions), None, 0
    if conditioning.slope is not None:
        grid = _condition_fractions(regimes)
        slope_shift = like.slope_shift if like else signed_bits(to_integers(radius, grid))
        slope = to_integers(conditioning.slope, word_fractions - grid[:, None] + slope_shift)
        # Anchoring each line at its regime's centre keeps the slope's rounding error small.
        mean -= np.einsum("rc,rci->ri", to_integers(centre, grid), slope) >> slope_shift
    return FixedFront(
        regimes=regimes,
        word_fractions=word_fractions[: len(front.features)],
        mean=mean,
        slope=slope,
        slope_shift=slope_shift,
        gain=to_integers(gain, shift),
        shift=shift,
        limit=round(reach / output_lsb) - 1,
        machines=machines,
        window=front.window,
        spectrum=spectrum,
    )


def _condition_fractions(regimes: Regimes) -> Ints:
    return np.array([column.fraction_bits for column in regimes.columns], np.int64)


def _to_words(values: Floats, fraction: int | Ints) -> Ints:
    with np.errstate(invalid="ignore"):
        words = to_saturated(values, fraction, -WORD_MAX, WORD_MAX)
    words[np.isnan(values)] = MISSING
    return words
