"""The narrowest spectrum front end whose error is small beside the gate's tolerance."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hls4ml_flow.console import progress
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.network.graph import INPUT
from hls4ml_flow.quantize.formats import Precision
from hls4ml_flow.quantize.front import quantize_front
from hls4ml_flow.quantize.gate import accuracy
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.search import Quantized, quantize_monitor
from hls4ml_flow.quantize.spectrum import WIDTHS, FixedSpectrum
from hls4ml_flow.quantize.waveform_faults import waveform_faults
from hls4ml_flow.records import Ints

_SEARCH_STREAM = 2
_WINDOWS, _FEWEST = 600, 20
_SMALL_SHARE, _LARGEST_SHARE = 0.2, 0.8
"""Of the tolerance."""
_WORTH_WIDENING = 1.25


class _Width(NamedTuple):
    fixed: FixedSpectrum
    tolerance: float
    """What it leaves for the rest of the monitor."""
    searched_rows: Ints


def quantize_with_spectrum(
    monitor: Monitor,
    dataset: Dataset,
    *,
    tolerance: float,
    seed: int,
    like: tuple[FixedMonitor, Precision] | None,
    **options: Any,
) -> Quantized:
    """As `quantize_monitor`, behind a spectrum front end if the rows come from waveforms."""
    search = partial(quantize_monitor, monitor, dataset, seed=seed, like=like, **options)
    if not dataset.excerpts:
        return search(tolerance=tolerance)
    deployed = like[0].front if like else None
    with progress("Searching for the spectrum's width"):
        width = _search(monitor, dataset, tolerance, seed, deployed.spectrum if deployed else None)
    found = search(tolerance=width.tolerance)
    network = found.fixed.network
    front = quantize_front(
        monitor.front,
        network.bits,
        network.fractions[INPUT],
        deployed,
        width.fixed,
        network.input_gain,
    )
    seen = dataset.overlapping(np.isin(np.arange(len(dataset)), width.searched_rows))
    return found._replace(
        fixed=found.fixed.replace(front=front),
        searched_rows=np.union1d(found.searched_rows, np.flatnonzero(seen)),
    )


def _search(
    monitor: Monitor, dataset: Dataset, tolerance: float, seed: int, like: FixedSpectrum | None
) -> _Width:
    """The error is the float monitor's on the hardware's features, sample rounding and all."""
    assert dataset.excerpts
    rng, regimes = np.random.default_rng([_SEARCH_STREAM, seed]), len(monitor.threshold)
    count, prepared = max(_FEWEST, _WINDOWS // regimes), monitor.front.prepare(dataset)
    is_ok = prepared.status == Status.OK
    # The network's search sees the second tenth of a condition too.
    healthy = [
        np.array_split(np.flatnonzero(is_ok & (prepared.regime == regime)), 10)[1][:count]
        for regime in range(regimes)
    ]
    widths = [FixedSpectrum(spectrum=dataset.excerpts.spectrum, bits=bits) for bits in WIDTHS]
    if not any(map(len, healthy)):
        return _Width(like or widths[0], tolerance, np.zeros(0, np.int64))
    rows = waveform_faults(monitor.front, dataset, healthy, count, rng)
    exact = monitor.read(rows)

    def share(fixed: FixedSpectrum) -> float:
        words, invalid = fixed.words(rows)
        features = np.where(invalid[:, None], np.nan, np.ldexp(words, -fixed.log_fraction))
        found = monitor.read(replace(rows, features=features))
        parts = ((regime, exact.regime == regime) for regime in range(regimes))
        return max(
            accuracy(monitor, regime, exact.take(part), found.take(part), tolerance).load(tolerance)
            for regime, part in parts
        )

    shares: dict[FixedSpectrum, float] = {}
    for fixed in [like] if like else widths:
        shares[fixed] = share(fixed)
        if shares[fixed] <= _SMALL_SHARE:
            break
    enough = max(_SMALL_SHARE, min(_LARGEST_SHARE, _WORTH_WIDENING * min(shares.values())))
    for fixed, used in shares.items():
        if used <= enough:
            return _Width(fixed, tolerance * (1 - used), np.concatenate(healthy))
    raise FlowError(
        f"Samples of 24 bits and a transform of {fixed.bits} already move the score by "
        f"{shares[fixed] * tolerance:.2%}: some band is almost silent beside full scale. Lower "
        "--full-scale, leave that band out with --bands, or raise --tolerance."
    )
