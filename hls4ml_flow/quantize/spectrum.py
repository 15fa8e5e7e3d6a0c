"""The integer reference for the spectrum front end. docs/spectrum.md explains the arithmetic."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.quantize.arithmetic import rails
from hls4ml_flow.records import Bools, Floats, Ints, Record
from hls4ml_flow.spectrum.features import band_sums, sample_words, unusable
from hls4ml_flow.spectrum.settings import SAMPLE_BITS, Spectrum

WIDTHS = (25, 27, 30)
"""A sample less its mean takes the first. One iCE40 multiplier takes halves of the last."""
_CLIPPED_WORD = rails(32)[1]
_BLOCKS_AT_ONCE = 64


class FixedSpectrum(Record):
    """Arrays hold one signal in each column. Signals have `bits` bits, and one exponent each."""

    spectrum: Spectrum
    bits: int

    @property
    def fraction(self) -> int:
        return self.bits - 1

    @property
    def log_fraction(self) -> int:
        """Of each feature."""
        return self.bits - 11

    @property
    def stages(self) -> int:
        return self.spectrum.window.bit_length() - 1

    @property
    def energy_top(self) -> int:
        """The highest bit that a sum of squares can set."""
        return max(2 * SAMPLE_BITS - 3 + self.stages, 2 * self.fraction - 1)

    @property
    def load_shift(self) -> int:
        """The furthest that a signal is ever shifted down."""
        return (self.energy_top + 3 - 2 * self.fraction) // 2

    @property
    def scale_shifts(self) -> int:
        """The most leading zeros that are counted in a signal's energy."""
        return self.energy_top - 2 * self.load_shift

    def cosines(self) -> Ints:
        """A quarter wave, over the root of two so that no stage changes the signal's energy."""
        angles = np.linspace(0, np.pi / 2, self.spectrum.window // 4 + 1)
        return np.rint(np.cos(angles) * 2 ** (self.fraction - 0.5)).astype(np.int64)

    def words(self, dataset: Dataset) -> tuple[Ints, Bools]:
        """The feature words of every row, from its samples, and which rows those make invalid."""
        excerpts = dataset.excerpts
        assert excerpts
        speed = dataset.shaft_speed()
        words = np.empty((len(excerpts.start), len(self.spectrum.feature_names())), np.int64)
        invalid = np.empty(len(words), bool)

        def fill(block: tuple[slice, Floats]) -> None:
            rows, windows = block
            speeds = None if speed is None else speed[rows]
            words[rows], invalid[rows] = self.window_words(windows, speeds)

        blocks = excerpts.blocks()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            while list(pool.map(fill, islice(blocks, _BLOCKS_AT_ONCE))):
                pass
        return words, invalid

    def window_words(self, windows: Floats, speed: Floats | None) -> tuple[Ints, Bools]:
        spectrum = self.spectrum
        invalid, clipped = unusable(spectrum, windows)
        samples = np.nan_to_num(sample_words(spectrum, windows), copy=False)
        signal = samples.reshape(-1, spectrum.window).T.astype(np.int64, order="C")
        signal -= signal.sum(axis=0) + spectrum.window // 2 >> self.stages
        signal, gain = self._scaled(signal, SAMPLE_BITS - 1)
        parts = [self._statistics(signal, gain)] if spectrum.statistics else []
        bins = self._transform(signal)
        parts.append(self._log_bands(bins, gain, *spectrum.band_bins(speed)))
        if spectrum.envelope:
            parts.append(
                self._log_bands(*self._envelope(bins, gain), *spectrum.band_bins(speed, True))
            )
        words = np.vstack(parts).T.reshape(*clipped.shape, -1)
        words[clipped] = _CLIPPED_WORD
        return words.reshape(len(words), -1), invalid

    def _rounded(self, products: Ints) -> Ints:
        return products + (1 << self.fraction - 1) >> self.fraction

    def _scaled(self, signal: Ints, gain: int | Ints) -> tuple[Ints, Ints]:
        """As loud as it can be while its whole energy would still fit in any one value."""
        zeros = _leading_zeros(_energy(signal), self.energy_top, self.scale_shifts)
        up = zeros + 2 * (self.fraction - 1) - self.scale_shifts >> 1
        return signal << up >> self.load_shift, gain + up - self.load_shift

    def _transform(self, signal: Ints) -> Ints:
        """The Hartley transform, which is the FFT of a real signal and its own inverse."""
        length, quarter = len(signal), self.cosines()
        cosine = np.r_[quarter[:-1], ~quarter[:0:-1]]
        sine = np.r_[quarter[:0:-1], quarter[:-1]]
        for stage in range(self.stages):
            size, step = 1 << stage, length >> stage + 1
            even, odd = signal.reshape(size, 2, -1).swapaxes(0, 1)
            turned = odd[-np.arange(size)]
            turned *= sine[::step, None]
            turned += odd * cosine[::step, None]
            turned += 1 << self.fraction - 1
            kept = even * quarter[0]
            total, difference = halves = np.empty((2, *even.shape), np.int64)
            np.right_shift(kept + turned, self.fraction, out=total)
            np.subtract(self._rounded(kept), turned >> self.fraction, out=difference)
            signal = halves.reshape(length, -1)
        return signal

    def _envelope(self, bins: Ints, gain: Ints) -> tuple[Ints, Ints]:
        """The band's square holds half of its squared envelope, below `top_envelope_bin`."""
        inside, passed = np.array(self.spectrum.demodulated_bins()), np.zeros_like(bins)
        passed[inside], passed[-inside] = bins[inside], bins[-inside]
        passed, gain = self._scaled(passed, gain)
        squares = self._rounded(self._transform(passed) ** 2)
        squares, gain = self._scaled(squares, 2 * gain - self.fraction - 1)
        return self._transform(squares), gain

    def _log_bands(self, bins: Ints, gain: Ints, first: Ints, last: Ints) -> Ints:
        """A Hann window mixes each bin with its neighbours, and bin 0 holds what mean is left."""
        length = len(bins)
        around = np.pad(bins[1:], ((1, 1), (0, 0)))
        sides = (around[:-2] + around[2:]) * ~(1 << self.fraction - 2)
        squares = self._rounded(sides + (bins[1:] << self.fraction - 1)) ** 2
        power = np.pad((squares + squares[::-1])[: length // 2], ((1, 0), (0, 0)))
        by_row = power.T.reshape(-1, len(self.spectrum.channels), len(power))
        sums = band_sums(by_row, first, last).reshape(len(gain), -1).T
        return self._log(sums, self.stages - 1 - 2 * gain)

    def _statistics(self, signal: Ints, gain: Ints) -> Ints:
        squares, twice = self._rounded(signal**2), 2 * self.fraction
        power = self._log(_energy(signal), -self.stages)
        fourth = self._log(_energy(squares), twice - self.stages)
        peak = self._log(squares.max(axis=0) ** 2, twice)
        rms = (power >> 1) - (gain << self.log_fraction)
        return np.array([rms, fourth - 2 * power, (peak >> 1) - power >> 1])

    def _log(self, energy: Ints, offset: int | Ints) -> Ints:
        """Each squaring of the mantissa gives one more bit of its logarithm."""
        top = 2 * self.fraction - 1
        zeros = _leading_zeros(energy, top, top)
        log, mantissa = top - zeros + offset, energy << zeros >> self.fraction
        for _ in range(self.log_fraction):
            square = mantissa**2
            bit = square >> top
            log, mantissa = 2 * log + bit, square >> self.fraction - 1 + bit
        return log


def _energy(signal: Ints) -> Ints:
    return np.asarray(np.einsum("ij,ij->j", signal, signal))


def _leading_zeros(values: Ints, top: int, most: int) -> Ints:
    length = np.searchsorted(1 << np.arange(63), values, side="right")
    return np.minimum(top + 1 - length, most)
