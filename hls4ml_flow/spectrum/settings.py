"""What is measured in each window of samples, and which frequency bins that takes."""

from itertools import pairwise

import numpy as np

from hls4ml_flow.records import Floats, Ints, Record

MAX_CHANNELS = 8
MIN_WINDOW, MAX_WINDOW = 64, 4096
SAMPLE_BITS = 24
SPEED_BITS = 16
"""Of the fastest trained speed, on the grid that places the order bands."""
ORDER_FRACTION = 23
FLOOR_RANGE = (13, 52)
"""The hardware cannot tell lower energies apart, and floats do not hold higher ones exactly."""
STATISTICS = ("rms", "kurtosis", "crest")


class Orders(Record):
    """Band edges are multiples of the shaft speed, which a condition column gives."""

    column: str
    hertz: float
    """Revolutions a second, for one unit of the column."""
    fraction_bits: int

    def steps(self, speed: Floats) -> Ints:
        """Float and hardware must put an edge in the same bin, so both use this grid."""
        most = 2.0 ** (SAMPLE_BITS - 1)
        with np.errstate(over="ignore"):
            on_grid = np.floor(np.ldexp(np.nan_to_num(speed), self.fraction_bits))
        return np.clip(on_grid, -most, most - 1).astype(np.int64)


class Envelope(Record):
    """The spectrum of the squared envelope of what lies between `low` and `high` hertz."""

    low: float
    high: float
    edges: tuple[float, ...]


class Spectrum(Record):
    """A band holds the bins above its lower edge, up to and including its upper edge."""

    channels: tuple[str, ...]
    sample_rate: float
    window: int
    hop: int
    full_scale: tuple[float, ...]
    """For each channel, the value that the hardware receives as 2**23."""
    edges: tuple[float, ...]
    """In hertz or, with `orders`, in multiples of the shaft speed. So are the envelope's."""
    orders: Orders | None = None
    statistics: bool = False
    envelope: Envelope | None = None
    floors: tuple[int, ...] = ()
    """For each channel, log2 of the least energy that a live sensor gives, or 0."""
    unsigned: bool = False
    """It was trained on a converter's unsigned counts, which rest at `full_scale`."""

    def feature_names(self) -> tuple[str, ...]:
        unit = "orders" if self.orders else "Hz"

        def bands(edges: tuple[float, ...]) -> list[str]:
            return [f"{low:g}-{high:g} {unit}" for low, high in pairwise(edges)]

        names = [*STATISTICS] * self.statistics + bands(self.edges)
        if self.envelope:
            names += [f"envelope {band}" for band in bands(self.envelope.edges)]
        return tuple(f"{channel} {name}" for channel in self.channels for name in names)

    def last_bins(self, hertz: tuple[float, ...] | Floats) -> Ints:
        """The last bin at or below each frequency, forgiving the rounding of a typed edge."""
        return np.floor(np.multiply(hertz, self.window / self.sample_rate) + 1e-6).astype(np.int64)

    def edge_table(self, edges: tuple[float, ...]) -> Ints:
        """Each edge's bin or, with orders, its bins for one step of speed, as a fraction."""
        if self.orders is None:
            return self.last_bins(edges)
        bins = np.multiply(edges, self.orders.hertz * self.window / self.sample_rate)
        table = np.rint(np.ldexp(bins, ORDER_FRACTION - self.orders.fraction_bits))
        return np.minimum(table, 2**SAMPLE_BITS - 1).astype(np.int64)

    def demodulated_bins(self) -> range:
        assert self.envelope
        below, last = self.last_bins((self.envelope.low, self.envelope.high))
        return range(below + 1, last + 1)

    def top_envelope_bin(self) -> int:
        """Above this the envelope is zero, or mixes with the carrier's own square."""
        bins = self.demodulated_bins()
        return min(len(bins) - 1, 2 * bins[0] - 2, self.window - 2 * bins[-1] - 2)

    def band_bins(self, speed: Floats | None, of_envelope: bool = False) -> tuple[Ints, Ints]:
        """The first and last bin of each band, with shape (rows or 1, bands).

        At any speed a band has at least one bin, so bands that are too narrow spread upward.
        """
        edges, top = self.edges, self.window // 2
        if of_envelope and self.envelope:
            edges, top = self.envelope.edges, self.top_envelope_bin()
        wanted = self.edge_table(edges)[None]
        if self.orders:
            assert speed is not None
            wanted = self.orders.steps(speed)[:, None] * wanted >> ORDER_FRACTION
        place = np.arange(len(edges))
        last = np.maximum.accumulate(np.maximum(wanted, 0) - place, axis=1) + place
        return np.minimum(last[:, :-1] + 1, top), np.minimum(last[:, 1:], top)
