from itertools import pairwise

import numpy as np
import pytest
from scipy import signal, stats

from hls4ml_flow.data.recordings import Excerpts, Recording
from hls4ml_flow.errors import FlowError
from hls4ml_flow.spectrum.features import CLIPPED, window_features
from hls4ml_flow.spectrum.options import plan_spectrum

RATE = 8000.0


def plan(**options):
    return plan_spectrum(["x"], RATE, [8.0], **options)


def noise(rows, window, seed=0):
    return np.random.default_rng(seed).laplace(0.5, 0.3, (rows, 1, window))


def scipy_bands(samples, edges):
    """log2 of the unscaled energy in each band, by SciPy's own windowing and detrending."""
    length = samples.shape[-1]
    hertz, power = signal.periodogram(
        samples, RATE, "hann", detrend="constant", scaling="spectrum", return_onesided=False
    )
    hertz[length // 2] *= -1
    inside = [(hertz > a + 1e-9) & (hertz <= b + 1e-9) for a, b in pairwise(edges)]
    return np.log2(power @ np.transpose(inside) * (length / 2) ** 2)


@pytest.mark.parametrize("window", [64, 1024, 4096])
@pytest.mark.parametrize("spacing", ["linear", "log", "mel"])
def test_features_agree_with_scipy(window, spacing):
    spectrum = plan(window=window, spacing=spacing, statistics=True, envelope=(1000, 3000))
    windows = noise(5, window)
    x = windows[:, 0] / 8
    centred = signal.detrend(x, type="constant")
    hertz = np.fft.rfftfreq(window, 1 / RATE)
    passed = np.fft.irfft(np.fft.rfft(x) * ((hertz > 1000) & (hertz <= 3000)))
    expected = np.c_[
        np.log2(x.std(axis=1)),
        np.log2(stats.kurtosis(x, axis=1, fisher=False)),
        np.log2(np.abs(centred).max(axis=1) / x.std(axis=1)),
        scipy_bands(x, spectrum.edges),
        scipy_bands(np.abs(signal.hilbert(passed)) ** 2, spectrum.envelope.edges),
    ]
    np.testing.assert_allclose(window_features(spectrum, windows), expected, atol=1e-9)
    assert len(set(spectrum.feature_names())) == expected.shape[1]
    assert (spectrum.edges[0], spectrum.edges[-1]) == (0, RATE / 2)


def test_mel_bands_are_even_on_the_mel_scale():
    mel = 2595 * np.log10(1 + np.array(plan(window=4096, bands=16, spacing="mel").edges) / 700)
    np.testing.assert_allclose(np.diff(mel), mel[-1] / 16, rtol=0.03)


def test_a_harmonic_stays_in_its_order_band_at_any_speed():
    rpm = np.linspace(2400, 6000, 40)
    spectrum = plan(orders="rpm", speeds=rpm, bands=np.arange(10) + 0.5)
    third = np.sin(2 * np.pi * 3 * rpm[:, None, None] / 60 * np.arange(1024) / RATE)
    features = window_features(spectrum, third, rpm)
    assert spectrum.feature_names()[2] == "x 2.5-3.5 orders"
    assert (features.argmax(axis=1) == 2).all()
    assert np.ptp(features[:, 2]) < 0.01


def test_every_order_band_has_a_bin_at_any_speed():
    spectrum = plan(orders="rpm", speeds=np.array([3000.0]), envelope=(1000, 3000))
    speeds = np.array([-1e300, -5, 0, 1, 3000, 1e4, 1e300, np.nan])
    for of_envelope in (False, True):
        first, last = spectrum.band_bins(speeds, of_envelope)
        assert ((first >= 1) & (first <= last) & (last <= 512)).all()


@pytest.mark.parametrize("bands", [1, 2, 8, 256])
def test_counted_order_bands_cover_every_bin_at_any_trained_speed(bands):
    rpm = np.array([200.0, 900, 3000])
    first, last = plan(orders="rpm", speeds=rpm, bands=bands).band_bins(rpm)
    assert first.shape == (3, bands) and (first[:, 0] == 1).all() and (last[:, -1] == 512).all()
    assert (first[:, 1:] <= last[:, :-1] + 1).all()
    edges = plan(orders="rpm", speeds=rpm, bands=bands).edges
    assert plan(orders="rpm", speeds=rpm, bands=edges).edges == edges


def test_dead_and_clipped_windows_are_marked():
    windows = noise(5, 64)
    windows[0] = 0.25
    windows[1, 0, 7] = np.nan
    windows[2, 0, 7] = 8 * 127 / 128
    windows[3, 0, 7] = -np.inf
    windows[4, 0, 7] = 8 * 126.9 / 128
    features = window_features(plan(window=64), windows)
    assert np.isnan(features[:2]).all()
    assert (features[2:4] == CLIPPED).all()
    assert (np.abs(features[4]) < 30).all()


def test_windows_are_cut_from_their_own_recordings():
    spectrum = plan(window=4096, hop=100)
    ramp = np.arange(8000)[:, None]
    recording, start = np.r_[[0] * 30, 1, 1, 0], np.r_[np.arange(30) * 100, 0, 300, 400]
    excerpts = Excerpts(
        spectrum, (Recording("a", ramp), Recording("b", ramp, -1)), recording, start
    )
    windows = np.concatenate([block for _, block in excerpts.blocks()])[:, 0]
    expected = (start[:, None] + np.arange(4096)) * (1 - 2 * recording[:, None])
    np.testing.assert_array_equal(windows, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 200}, "power of two"),
        ({"window": 8192}, "power of two"),
        ({"hop": 2000}, "no sample is skipped"),
        ({"window": 64, "bands": 33}, "Give 1 to 32"),
        ({"bands": [100, 50]}, "rising edges"),
        ({"bands": [0, 5000]}, "End at 4000 Hz"),
        ({"bands": [100, 101, 400]}, "from 100 to 101 holds no frequency bin"),
        ({"envelope": (1000, 4000)}, "too near 0 or 4000 Hz"),
        ({"envelope": (1000, 3000), "envelope_bands": [0, 3000]}, "End at 1984"),
        ({"envelope_bands": 4}, "needs --envelope"),
        ({"orders": "rpm", "speeds": np.zeros(3)}, "positive speeds"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(FlowError, match=message):
        plan(**options)
