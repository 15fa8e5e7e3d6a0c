"""The first reading of users' data, which settles whether it is waveforms, and their features."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypedDict

import numpy as np

from hls4ml_flow.console import say
from hls4ml_flow.data.captures import is_manifest
from hls4ml_flow.data.counts import are_unsigned, centre_counts, middle_counts, notes_on_counts
from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.data.floors import with_learned_floors
from hls4ml_flow.data.levels import default_full_scale, measure, notes_on
from hls4ml_flow.data.names import FILE, Names, check_roles, is_of_windows, name_key, other_roles
from hls4ml_flow.data.scratch import open_scratch
from hls4ml_flow.data.sources import SIGNAL_SUFFIXES, Source, files_in, open_tables
from hls4ml_flow.data.table import dataset_of
from hls4ml_flow.data.waveforms import Windowed, check_speeds, read_windowed
from hls4ml_flow.errors import FlowError
from hls4ml_flow.spectrum.features import sample_words
from hls4ml_flow.spectrum.options import Bands, plan_spectrum
from hls4ml_flow.spectrum.settings import Spectrum

_DEFAULT_WINDOW = 1024
_MOST_VALUES, _FEWEST_WINDOWS = 2**22, 2**15
"""Training holds several copies of the features, and gains nothing from more of them."""
_HERTZ = {"rpm": 1 / 60, "hz": 1.0}
_NAMES_HERTZ = re.compile(r"(^|[\W_])(hz|rps)($|[\W_])", re.IGNORECASE)


class SpectrumOptions(TypedDict, total=False):
    """docs/waveforms.md explains them."""

    window: int | None
    hop: int | None
    sample_rate: float | None
    bands: Bands
    spacing: str | None
    orders: str | None
    speed_unit: str | None
    statistics: bool
    envelope: Sequence[float] | None
    envelope_bands: Bands
    full_scale: float | Sequence[float] | None
    recording: str | None


class WaveformOptions(SpectrumOptions, total=False):
    sequence: int | None


def given_among(options: Mapping[str, object], kind: type) -> list[str]:
    """The names of those `options` that belong to the TypedDict `kind`, and are set."""
    values = {name: options.get(name) for name in kind.__annotations__}
    return [name for name, value in values.items() if value is not None and value is not False]


def rows_in_an_input(options: WaveformOptions, roles: Roles) -> int | None:
    if (sequence := options.get("sequence")) is not None and sequence < 1:
        raise FlowError(f"--sequence is {sequence}. Give at least 1 window.")
    return sequence if roles.spectrum else options.get("window")


def read_examples(source: Source, roles: Roles, options: WaveformOptions) -> tuple[Dataset, Roles]:
    """The rows to learn from, and the roles with which `read_dataset` reads more like them.

    A clipped window is labelled faulty, so that nothing is fitted to it.
    """
    says_waveforms = bool({*given_among(options, WaveformOptions)} - {"window"})
    if isinstance(source, Dataset):
        if says_waveforms and not source.excerpts:
            raise FlowError("A Dataset holds features. Give the waveforms, or no waveform options.")
        return source, roles.replace(spectrum=source.excerpts and source.excerpts.spectrum)
    check_roles(roles)
    is_signal = any(path.suffix.lower() in SIGNAL_SUFFIXES for path in files_in(source))
    if not (says_waveforms or is_signal):
        with open_scratch() as scratch:
            tables = [Names(table) for table in open_tables(source, scratch)]
            is_plain = FILE in map(name_key, other_roles(roles)) or is_of_windows(tables[0], roles)
            if is_plain or not is_manifest(tables[0], roles):
                return dataset_of(tables, roles), roles
    windowed, spectrum = plan(source, roles, options)
    most = max(_MOST_VALUES // len(spectrum.feature_names()), _FEWEST_WINDOWS)
    thinned = replace(windowed, thinning=-(-windowed.count() // most))
    if thinned.count() < windowed.count():
        say(f"That is plenty: taking {thinned.count():,}, in runs spread over every recording.")
    dataset = thinned.dataset(spectrum)
    _report_unusable(dataset)
    # Windows below the new floors count as clipped too.
    dataset = clipped_as_faulty(with_learned_floors(clipped_as_faulty(dataset)))
    return dataset, windowed.roles.replace(spectrum=dataset.excerpts and dataset.excerpts.spectrum)


def clipped_as_faulty(dataset: Dataset) -> Dataset:
    return replace(dataset, faulty=dataset.faulty | dataset.clipped())


def plan(source: Source, roles: Roles, options: SpectrumOptions) -> tuple[Windowed, Spectrum]:
    window, given_rate = options.get("window"), options.get("sample_rate")
    window = _DEFAULT_WINDOW if window is None else window
    shape: dict[str, Any] = {
        "window": window,
        "hop": options.get("hop"),
        "spacing": options.get("spacing") or "linear",
    }
    # Mistakes in these are refused before any file is read.
    rate = 1.0 if given_rate is None else given_rate
    hop = plan_spectrum([""], rate, [1.0], **shape).hop
    orders, hertz = _orders(options, roles)
    if orders is not None and orders not in roles.conditions:
        roles = roles.replace(conditions=(*roles.conditions, orders))
    # The label ends a recording for the commands that read no labels, too.
    recording = options.get("recording")
    breaks = [name for name in (recording, roles.label) if name is not None]
    roles = roles.replace(recording=tuple(breaks))
    windowed = read_windowed(source, roles, window, hop)
    if recording and not any(recording in t.states for t in windowed.takes):
        raise FlowError(f"No file has a column {recording!r}. Check --recording.")

    channels, takes = windowed.roles.features, windowed.takes
    rate = windowed.sample_rate(given_rate)
    levels = [measure([take.recording for take in takes], at) for at in range(len(channels))]
    given = options.get("full_scale")
    scales = default_full_scale(takes, levels) if given is None else np.ravel(given).tolist()
    if not all(isinstance(scale, Real) for scale in scales):
        raise FlowError(f"--full-scale is {given!r}. Give a number, or one for each channel.")
    if is_unsigned := are_unsigned(takes):
        scales = middle_counts(levels, None if given is None else scales)
    speeds = None
    if orders is not None:
        check_speeds(speeds := windowed.column(orders), orders)
    spectrum = plan_spectrum(
        channels,
        rate,
        scales * len(channels) if len(scales) == 1 else scales,
        **shape,
        bands=options.get("bands"),
        statistics=options.get("statistics", False),
        envelope=options.get("envelope"),
        envelope_bands=options.get("envelope_bands"),
        orders=orders,
        speeds=speeds,
        hertz=hertz,
    ).replace(unsigned=is_unsigned)
    centre_counts(takes, spectrum.full_scale)
    say(_summary(windowed, spectrum))
    for channel in zip(channels, levels, spectrum.full_scale, strict=True):
        for note in (notes_on_counts if is_unsigned else notes_on)(*channel):
            say(note)
    return windowed, spectrum


def _orders(options: SpectrumOptions, roles: Roles) -> tuple[str | None, float]:
    """The speed's name as the conditions spell it, and its unit in hertz."""
    column, unit = options.get("orders"), options.get("speed_unit")
    if column is None:
        if unit is not None:
            raise FlowError("--speed-unit is the unit of the column that --orders names. Add that.")
        return None, 1.0
    unit = unit or ("hz" if _NAMES_HERTZ.search(column) else "rpm")
    if unit.lower() not in _HERTZ:
        raise FlowError(f"--speed-unit is {unit!r}. Choose rpm or hz.")
    spellings = {name_key(name): name for name in roles.conditions}
    return spellings.get(name_key(column), column), _HERTZ[unit.lower()]


def _summary(windowed: Windowed, spectrum: Spectrum) -> str:
    windows, recordings = windowed.count(), sum(map(len, windowed.spans))
    scales = zip(spectrum.channels, spectrum.full_scale, strict=True)
    text = (
        f"Waveforms: {windows:,} windows of {spectrum.window:,} samples at "
        f"{spectrum.sample_rate:,.9g} Hz, from {recordings:,} recording{'s' * (recordings > 1)}. "
        f"Full scale: {', '.join(f'{name} {scale:.10g}' for name, scale in scales)}."
    )
    if orders := spectrum.orders:
        text += f" Orders take {orders.column!r} to be in {'Hz' if orders.hertz == 1 else 'rpm'}."
    return text


def _report_unusable(dataset: Dataset) -> None:
    """Say which healthy windows teach nothing, and stop if that is all of them."""
    excerpts, healthy = dataset.excerpts, ~dataset.faulty
    assert excerpts
    spectrum, notes = excerpts.spectrum, []
    clipped, invalid = dataset.clipped() & healthy, np.isnan(dataset.features[:, 0]) & healthy
    for rows in (clipped, invalid):
        if not rows.any():
            continue
        first = excerpts.take(np.flatnonzero(rows)[:1])
        words = sample_words(spectrum, next(first.blocks())[1])[0]
        if rows is clipped:
            channel, cause = np.abs(words).max(axis=1).argmax(), "reaches full scale"
            remedy = "Raise --full-scale if the sensor can measure more, or lower its gain."
        elif np.isnan(words).any():
            channel, cause = np.isnan(words).any(axis=1).argmax(), "has an empty cell"
            remedy = "Fill the gaps, or leave the channel out of --features."
        else:
            channel, cause = np.ptp(words, axis=1).argmin(), "is constant"
            remedy = "Check its sensor and --full-scale, or leave it out of --features."
        notes.append(
            f"Left out {rows.sum():,} of {healthy.sum():,} healthy windows as "
            f"{'clipped' if rows is clipped else 'invalid'}. In the first, at sample "
            f"{first.start[0]:,} of {first.recordings[first.recording[0]].name}, channel "
            f"{spectrum.channels[channel]!r} {cause}. {remedy}"
        )
    if notes and not (healthy & ~clipped & ~invalid).any():
        raise FlowError(" ".join(notes))
    for note in notes:
        say(note)
