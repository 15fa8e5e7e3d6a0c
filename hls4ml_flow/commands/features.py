"""Write the features of waveforms as a table, to train a model of one's own on."""

from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.commands.keywords import FeatureOptions, refuse_unknown
from hls4ml_flow.console import say
from hls4ml_flow.data.counts import top_count
from hls4ml_flow.data.dataset import Dataset, Roles, roles_from
from hls4ml_flow.data.names import FILE, START, check_roles
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.planning import plan
from hls4ml_flow.data.scores import refuse_overwriting, write_chunks
from hls4ml_flow.data.sources import Source
from hls4ml_flow.spectrum.features import CLIPPED
from hls4ml_flow.spectrum.settings import Spectrum


def features(data: Source, out: str | Path, **options: Unpack[FeatureOptions]) -> Spectrum:
    """Write one row for each window to the CSV file `out`, and return how they were measured.

    docs/waveforms.md explains the options. A channel that clips has empty cells.
    """
    refuse_unknown("features", options, FeatureOptions)
    refuse_overwriting(path := expanded(out), "features", f"{FILE},{START},")
    check_roles(roles := roles_from(options))
    windowed, spectrum = plan(data, roles, options)
    write_chunks((_columns(chunk, windowed.roles) for chunk in windowed.chunks(spectrum)), path)
    say(
        f"Wrote {path}: {len(spectrum.feature_names())} features of each window. To measure other "
        f"recordings alike, or to build a model of these, give the same options with "
        f"{_settled(spectrum)}"
    )
    return spectrum


def _columns(rows: Dataset, roles: Roles) -> dict[str, NDArray[Any]]:
    assert rows.excerpts
    columns = {FILE: rows.excerpts.files(), START: rows.excerpts.start, **rows.conditions}
    if roles.unit is not None and rows.units is not None:
        columns[roles.unit] = rows.units
    if roles.label is not None:
        columns[roles.label] = rows.faulty
    measured = np.where(rows.features == CLIPPED, np.nan, rows.features)
    return columns | dict(zip(rows.feature_names, measured.T, strict=True))


def _settled(spectrum: Spectrum) -> str:
    """The options whose defaults depend on the recordings."""
    scales = (
        tuple(map(top_count, spectrum.full_scale)) if spectrum.unsigned else spectrum.full_scale
    )
    options = {"sample-rate": (spectrum.sample_rate,), "full-scale": scales}
    if spectrum.orders:
        options["bands"] = spectrum.edges
        options |= {"envelope-bands": spectrum.envelope.edges} if spectrum.envelope else {}
    spelled = {o: ",".join(f"{value:.15g}" for value in values) for o, values in options.items()}
    return " ".join(f"--{option} {values}" for option, values in spelled.items())
