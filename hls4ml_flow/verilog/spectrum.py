"""The spectrum front end's hardware: its parameters, its table and its speed."""

from typing import NamedTuple

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.quantize.front import FixedFront
from hls4ml_flow.quantize.spectrum import FixedSpectrum
from hls4ml_flow.verilog.images import Image, Parameters

MAX_UNITS = 32
_FOLDED_TICK = 5
_POWERS = 32
_MONITOR_SHARE = 0.25
"""Of the time between windows, the least that is left for the monitor behind."""


class Units(NamedTuple):
    """How many transforms run at once."""

    number: int
    folded: bool
    """One 16-bit multiplier and one single-port memory, at a fifth of the speed."""


def sample_words_per_beat(fixed: FixedSpectrum) -> int:
    return 1 << (len(fixed.spectrum.channels) - 1).bit_length()


def spectrum_parameters(front: FixedFront, units: Units) -> Parameters:
    fixed = front.spectrum
    assert fixed
    spectrum = fixed.spectrum
    parameters: Parameters = {
        "CHANNELS": len(spectrum.channels),
        "WORDS": sample_words_per_beat(fixed),
        "STAGES": fixed.stages,
        "HOP": spectrum.hop,
        "BITS": fixed.bits,
        "LOG_FRACTION": fixed.log_fraction,
        "ENERGY_TOP": fixed.energy_top,
        "LOAD_SHIFT": fixed.load_shift,
        "BANDS": len(spectrum.edges) - 1,
        "HAS_STATISTICS": int(spectrum.statistics),
        "FOLDED": int(units.folded),
        "UNITS": units.number,
        "COLUMNS": len(front.regimes.columns),
    }
    if any(spectrum.floors):
        # The count of shifts that a signal reaches only if its energy is below the floor.
        counts = [2 * (fixed.fraction + fixed.load_shift) - 1 - floor for floor in spectrum.floors]
        packed = sum(min(count, 63) << 8 * channel for channel, count in enumerate(counts))
        parameters["QUIET_SHIFTS"] = f"64'h{packed:x}"
    if spectrum.envelope:
        parameters |= {
            "ENVELOPE_BANDS": len(spectrum.envelope.edges) - 1,
            "ENVELOPE_TOP": fixed.spectrum.top_envelope_bin(),
            "CARRIER_FIRST": spectrum.demodulated_bins()[0],
            "CARRIER_LAST": spectrum.demodulated_bins()[-1],
        }
    if orders := spectrum.orders:
        columns = front.regimes.columns
        place = [column.name for column in columns].index(orders.column)
        shift = columns[place].fraction_bits - orders.fraction_bits
        if shift < 0:
            raise FlowError(
                f"These speeds in {orders.column!r} are far above those that placed the order "
                "bands. Train on this data."
            )
        parameters |= {"SPEED_WORD": place + 1, "SPEED_SHIFT": shift}
    return parameters


def table_image(fixed: FixedSpectrum) -> Image:
    """In the order that `hf_spectrum_operands` reads."""
    spectrum, cosines = fixed.spectrum, fixed.cosines()
    powers = 1 << np.minimum(np.arange(_POWERS), fixed.fraction - 1)
    edges = spectrum.edges + (spectrum.envelope.edges if spectrum.envelope else (0,))
    padded = np.pad(cosines, (0, -len(cosines) % _POWERS))
    return Image.pack([(np.r_[padded, powers, spectrum.edge_table(edges)], fixed.fraction)])


def unit_cycles(fixed: FixedSpectrum, folded: bool) -> int:
    """From a window's last sample to its last feature: exact, or with order bands the most."""
    spectrum, length, drain = fixed.spectrum, fixed.spectrum.window, 4 if folded else 5
    sweep = length + drain
    log = 2 * fixed.fraction - 1 + drain + fixed.log_fraction * (2 + drain) + (1 if folded else 2)
    transform = 2 * sweep + fixed.scale_shifts + drain + fixed.stages * (3 * length // 2 + drain)

    def bands(of_envelope: bool) -> int:
        fastest = np.array([np.inf])
        last = spectrum.band_bins(fastest, of_envelope)[1][0]
        bins = int(last[-1]) + 1 + len(last) * bool(spectrum.orders)
        edge = drain + (1 + drain) * bool(spectrum.orders)
        return 3 * length + drain + 2 * bins + (len(last) + 1) * edge + len(last) * log

    ticks = sweep + transform + bands(False)
    if spectrum.statistics:
        ticks += 3 * sweep + 1 + drain + 3 * log
    if spectrum.envelope:
        ticks += 2 * transform + sweep + bands(True)
    return len(spectrum.channels) * ticks * (_FOLDED_TICK if folded else 1)


def cycles_per_sample(fixed: FixedSpectrum, units: Units, monitor_cycles: int) -> int:
    """A pace at which no sample is ever lost, if results are taken at once."""
    hop, row = fixed.spectrum.hop, _row_cycles(fixed) + monitor_cycles
    in_turn = -(-(unit_cycles(fixed, units.folded) + row) // (units.number * hop))
    return max(in_turn, -(-row // hop), _beat_cycles(fixed, units.folded))


def plan_units(fixed: FixedSpectrum, clock_mhz: float, folded: bool) -> Units:
    """The fewest that keep up with the sample rate."""
    pace = _pace(fixed, clock_mhz)
    windows = unit_cycles(fixed, folded) / max(1, pace * fixed.spectrum.hop)
    most = Units(1 if folded else MAX_UNITS, folded)
    units = Units(min(int(windows + _MONITOR_SHARE) + 1, most.number), folded)
    if pace < _beat_cycles(fixed, folded) or monitor_cycles(fixed, units, clock_mhz) <= 0:
        rate = clock_mhz * 1e6 / cycles_per_sample(fixed, most, 0)
        raise FlowError(
            f"At {clock_mhz:g} MHz the spectrum takes less than {rate:,.0f} samples a second "
            f"(estimated), and the recordings have {fixed.spectrum.sample_rate:,.0f}. Raise --hop "
            "or --clock, measure less, or choose a larger board."
        )
    return units


def monitor_cycles(fixed: FixedSpectrum, units: Units, clock_mhz: float) -> int:
    """The longest that the monitor may take over a row."""
    period = _pace(fixed, clock_mhz) * fixed.spectrum.hop
    return min(period, units.number * period - unit_cycles(fixed, units.folded)) - _row_cycles(
        fixed
    )


def _pace(fixed: FixedSpectrum, clock_mhz: float) -> int:
    return int(clock_mhz * 1e6 / fixed.spectrum.sample_rate + 1e-9)


def _beat_cycles(fixed: FixedSpectrum, folded: bool) -> int:
    return (len(fixed.spectrum.channels) + 1) * (2 if folded else 1)


def _row_cycles(fixed: FixedSpectrum) -> int:
    """What handing a row over can add: its buffer, its header, and a tick at each end."""
    return 3 * len(fixed.spectrum.feature_names()) + 16 + 2 * _FOLDED_TICK
