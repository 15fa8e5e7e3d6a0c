"""A `Spectrum` from a user's options, or the reason why there can be none."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Floats
from hls4ml_flow.spectrum.settings import (
    MAX_CHANNELS,
    MAX_WINDOW,
    MIN_WINDOW,
    SPEED_BITS,
    Envelope,
    Orders,
    Spectrum,
)

SPACINGS = ("linear", "log", "mel")
MAX_BANDS = 256
_DEFAULT_BANDS, _DEFAULT_ENVELOPE_BANDS = 32, 8
_FEWEST_BINS = 4
"""In a default band. The logarithm of fewer is too noisy to be worth a feature."""
_MEL_CORNER = 700.0

Bands = int | Sequence[float] | None
"""A count, or edges."""


def plan_spectrum(
    channels: Sequence[str],
    sample_rate: float,
    full_scale: Sequence[float],
    *,
    window: int = 1024,
    hop: int | None = None,
    bands: Bands = None,
    spacing: str = "linear",
    statistics: bool = False,
    envelope: Sequence[float] | None = None,
    envelope_bands: Bands = None,
    orders: str | None = None,
    speeds: Floats | None = None,
    hertz: float = 1 / 60,
) -> Spectrum:
    """`speeds` are the values of the column `orders`, of which one unit is `hertz`."""
    _check(channels, sample_rate, full_scale, window, hop, spacing)
    spectrum = Spectrum(
        channels=tuple(channels),
        sample_rate=sample_rate,
        window=window,
        hop=window // 2 if hop is None else hop,
        full_scale=tuple(full_scale),
        edges=(),
        statistics=statistics,
    )
    shaft = None
    if orders is not None:
        assert speeds is not None
        known = speeds[np.isfinite(speeds)]
        if not len(known) or known.min() < 0 or known.max() == 0:
            raise FlowError(f"--orders needs positive speeds in {orders!r}. Correct the column.")
        bits = SPEED_BITS - int(np.frexp(known.max())[1])
        spectrum = spectrum.replace(orders=Orders(column=orders, hertz=hertz, fraction_bits=bits))
        shaft = float(known.max()) * hertz
    placer = _Placer(spectrum, spacing, shaft)
    edges = placer.edges("bands", bands, _DEFAULT_BANDS, window // 2)
    if shaft and (bands is None or isinstance(bands, Integral)):
        # The outer bands are open, so that no frequency goes unmeasured at a lower speed.
        inner = edges[:-2] if edges[0] else edges[1:-1]
        edges = (0.0, *inner, np.inf)
    spectrum = spectrum.replace(edges=edges)
    if envelope is not None:
        return _with_envelope(spectrum, envelope, envelope_bands, placer)
    if envelope_bands is not None:
        raise FlowError("--envelope-bands needs --envelope LOW,HIGH: the band to demodulate.")
    return spectrum


def _check(
    channels: Sequence[str],
    sample_rate: float,
    full_scale: Sequence[float],
    window: int,
    hop: int | None,
    spacing: str,
) -> None:
    if not 1 <= len(channels) <= MAX_CHANNELS:
        raise FlowError(
            f"There are {len(channels)} channels ({', '.join(channels[:12])}). Choose 1 to "
            f"{MAX_CHANNELS} with --features."
        )
    if not 0 < sample_rate < np.inf:
        raise FlowError(f"--sample-rate is {sample_rate!r}. Give a positive rate in hertz.")
    if len(full_scale) != len(channels) or not all(0 < scale < np.inf for scale in full_scale):
        raise FlowError("--full-scale needs a positive value, or one for each channel.")
    is_in_range = isinstance(window, Integral) and MIN_WINDOW <= window <= MAX_WINDOW
    if not is_in_range or window & (window - 1):
        raise FlowError(
            f"--window is {window!r}. For waveforms, give a power of two from {MIN_WINDOW} to "
            f"{MAX_WINDOW}."
        )
    if hop is not None and not (isinstance(hop, Integral) and 1 <= hop <= window):
        raise FlowError(f"--hop is {hop!r}. Give 1 to {window}, so that no sample is skipped.")
    if spacing not in SPACINGS:
        raise FlowError(f"--spacing is {spacing!r}. Choose from {', '.join(SPACINGS)}.")


class _Placer:
    def __init__(self, spectrum: Spectrum, spacing: str, shaft: float | None) -> None:
        """`shaft` is the fastest speed in hertz, if edges are orders."""
        self.spectrum, self.spacing, self.shaft = spectrum, spacing, shaft
        self.bin_hertz = spectrum.sample_rate / spectrum.window

    def edges(
        self, option: str, bands: Bands, default: int, top: int, spread_to: int | None = None
    ) -> tuple[float, ...]:
        """Edges within bin `top`. A count of bands spreads up to bin `spread_to`."""
        spread_to = spread_to or top
        if bands is None:
            bands = max(1, min(default, spread_to // _FEWEST_BINS))
        if not isinstance(bands, Integral | int):
            return self._given(option, np.array(bands, float), top)
        if not 1 <= (count := int(bands)) <= min(top, MAX_BANDS):
            raise FlowError(
                f"--{option} is {bands}. Give 1 to {min(top, MAX_BANDS)}, or a longer --window."
            )
        spread_to = max(spread_to, count)
        if self.shaft is None:
            return tuple(self._spaced(count, spread_to, self.bin_hertz) * self.bin_hertz)
        # Edges lie between whole orders, where a shaft puts no energy.
        bins_an_order = self.shaft / self.bin_hertz
        whole_orders = int(spread_to / bins_an_order - 0.5)
        if whole_orders >= count:
            return tuple(self._spaced(count, whole_orders, self.shaft) + 0.5)
        return tuple(self._spaced(count, spread_to, self.bin_hertz) / bins_an_order)

    def _spaced(self, count: int, steps: int, step_hertz: float) -> Floats:
        """Distinct whole numbers from 0 to `steps`."""
        corner = 1.0 if self.spacing == "log" else _MEL_CORNER / step_hertz
        ideal = np.linspace(0, steps, count + 1)
        if self.spacing != "linear":
            ideal = np.geomspace(corner, steps + corner, count + 1) - corner
        place = np.arange(count + 1)
        return np.maximum.accumulate(np.rint(ideal) - place) + place

    def _given(self, option: str, edges: Floats, top: int) -> tuple[float, ...]:
        is_list = edges.ndim == 1 and 2 <= len(edges) <= MAX_BANDS + 1
        if not (is_list and edges[0] >= 0 and (np.diff(edges) > 0).all()):
            raise FlowError(f"--{option} takes a count, or 2 to {MAX_BANDS + 1} rising edges.")
        hertz = edges * (self.shaft or 1)
        is_open = self.shaft is not None and edges[-1] == np.inf
        if not hertz[-1 - is_open] < (top + 1) * self.bin_hertz:
            highest = top * self.bin_hertz / (self.shaft or 1)
            unit = "orders at the fastest speed" if self.shaft else "Hz"
            raise FlowError(
                f"--{option} reaches {edges[-1 - is_open]:g}. End at {highest:g} {unit} or less."
            )
        # Order bands that are too narrow spread upward, as they must at low speeds anyway.
        if not self.shaft and (empty := np.diff(self.spectrum.last_bins(hertz)) == 0).any():
            low, high = edges[empty.argmax() :][:2]
            raise FlowError(
                f"The band from {low:g} to {high:g} holds no frequency bin, as they are "
                f"{self.bin_hertz:g} Hz apart. Widen it, or give a longer --window."
            )
        return tuple(edges)


def _with_envelope(
    spectrum: Spectrum, band: Sequence[float], bands: Bands, placer: _Placer
) -> Spectrum:
    nyquist = spectrum.sample_rate / 2
    advice = f"such as {nyquist / 4:g},{nyquist * 3 / 4:g}"
    if len(band) != 2 or not 0 < band[0] < band[1] <= nyquist:
        raise FlowError(f"--envelope takes LOW,HIGH in hertz, below {nyquist:g}, {advice}.")
    envelope = Envelope(low=band[0], high=band[1], edges=())
    spectrum = spectrum.replace(envelope=envelope)
    bins = spectrum.demodulated_bins()
    if not bins or (top := spectrum.top_envelope_bin()) < _FEWEST_BINS:
        raise FlowError(
            f"--envelope is too narrow, or too near 0 or {nyquist:g} Hz, to carry an envelope. "
            f"Give a band {advice}."
        )
    # Impacts repeat far more slowly than the resonance that they ring.
    spread_to = min(top, max(len(bins) // 4, _FEWEST_BINS))
    edges = placer.edges("envelope-bands", bands, _DEFAULT_ENVELOPE_BANDS, top, spread_to)
    return spectrum.replace(envelope=envelope.replace(edges=edges))
