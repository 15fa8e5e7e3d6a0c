"""The float features of windows of samples. Each is a base-2 logarithm, relative to full scale."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hls4ml_flow.records import Bools, Floats, Ints
from hls4ml_flow.spectrum.settings import SAMPLE_BITS, Spectrum

CLIPPED = 2.0**17
"""Every feature of a channel that clips, or is below its floor. It saturates any monitor."""
SAMPLE_MAX = 2 ** (SAMPLE_BITS - 1) - 1
CLIP_LEVEL = 127 << SAMPLE_BITS - 8
"""The top of an 8-bit converter's range, left-justified."""
_LEAST_ENERGY = 2.0**-100
_Number = TypeVar("_Number", bound=np.number)


def sample_words(spectrum: Spectrum, samples: Floats) -> Floats:
    """The whole numbers that the hardware receives, or NaN. The last axis but one is channels."""
    gain = (SAMPLE_MAX + 1) / np.array(spectrum.full_scale)[:, None]
    with np.errstate(over="ignore"):
        return np.clip(np.rint(samples * gain), ~SAMPLE_MAX, SAMPLE_MAX)


def window_energies(spectrum: Spectrum, windows: Floats) -> Floats:
    """Shape (rows, channels), as the hardware counts them: of whole samples less a whole mean."""
    words = sample_words(spectrum, windows)
    words -= np.floor(words.mean(axis=2, keepdims=True) + 0.5)
    return np.asarray(np.einsum("rcn,rcn->rc", words, words))


def unusable(spectrum: Spectrum, windows: Floats) -> tuple[Bools, Bools]:
    """Which rows are invalid, as a channel is constant or lacks a sample, and which channels are
    out of range."""
    lowest, highest = (
        sample_words(spectrum, extreme(windows, axis=2, keepdims=True))
        for extreme in (np.min, np.max)
    )
    clipped = ((lowest < -CLIP_LEVEL) | (highest >= CLIP_LEVEL))[..., 0]
    if any(spectrum.floors):
        clipped |= window_energies(spectrum, windows) < np.exp2(spectrum.floors)
    return ~np.all(lowest < highest, axis=(1, 2)), clipped


def window_features(spectrum: Spectrum, windows: Floats, speed: Floats | None = None) -> Floats:
    """From shape (rows, channels, window) to (rows, features). An invalid row is NaN.

    A few hundred thousand samples at a time are quickest.
    """
    windows = np.asarray(windows, np.float64)
    invalid, clipped = unusable(spectrum, windows)
    with np.errstate(all="ignore"):
        centred = windows / np.array(spectrum.full_scale)[:, None]
        centred -= centred.mean(axis=2, keepdims=True)
        parts = [_statistics(centred)] if spectrum.statistics else []
        parts.append(_log_bands(centred, *spectrum.band_bins(speed)))
        if spectrum.envelope:
            envelope = _squared_envelope(centred, spectrum.demodulated_bins())
            parts.append(_log_bands(envelope, *spectrum.band_bins(speed, of_envelope=True)))
    features = np.concatenate(parts, axis=2)
    features[clipped] = CLIPPED
    features[invalid] = np.nan
    return features.reshape(-1, features.shape[1] * features.shape[2])


def _statistics(centred: Floats) -> Floats:
    squares = centred**2
    power, peak, fourth = np.log2(
        [squares.mean(axis=2), squares.max(axis=2), (squares**2).mean(axis=2)]
    )
    return np.stack([power / 2, fourth - 2 * power, (peak - power) / 2], axis=2)


def _squared_envelope(centred: Floats, bins: range) -> Floats:
    one_sided = np.zeros(centred.shape, complex)
    one_sided[..., bins] = 2 * fft.rfft(centred)[..., bins]
    envelope = np.abs(fft.ifft(one_sided)) ** 2
    return envelope - envelope.mean(axis=2, keepdims=True)


def _log_bands(centred: Floats, first: Ints, last: Ints) -> Floats:
    length = centred.shape[2]
    bins = fft.rfft(centred * np.hanning(length + 1)[:-1])
    return np.log2(np.maximum(band_sums(bins.real**2 + bins.imag**2, first, last), _LEAST_ENERGY))


def band_sums(power: NDArray[_Number], first: Ints, last: Ints) -> NDArray[_Number]:
    """Over the last of three axes. A running sum would lose a quiet band after a loud one."""
    rows, channels, length = power.shape
    offsets = length * np.arange(rows * channels).reshape(rows, channels, 1, 1)
    bounds = np.stack([first, last + 1], axis=2)[:, None] + offsets
    sums = np.add.reduceat(np.append(power, 0), bounds.ravel())
    return sums[::2].reshape(bounds.shape[:3])
