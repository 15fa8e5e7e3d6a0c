"""Score rows with a build's float model, integer reference, C simulation or RTL."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.console import progress, say
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.names import FILE, START
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.data.scores import refuse_overwriting, write_table
from hls4ml_flow.data.table import Source, read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.history import baseline_history
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.verification.design import Design, open_build

Engine = Literal["float", "fixed", "hls", "rtl"]


def score(
    folder: str | Path,
    data: Source,
    *,
    using: Engine = "fixed",
    relearn: bool = False,
    out: str | Path | None = None,
) -> dict[str, NDArray[Any]]:
    """One entry for each row, in order, by column. With `out`, also write them as CSV.

    A machine that the build has seen keeps its baseline, unless `relearn` is set.
    """
    design = open_build(expanded(folder))
    if out is not None:
        refuse_overwriting(expanded(out), "scores", "score,threshold,alarm,")
    dataset = read_dataset(data, design.roles.replace(label=None))
    front = design.monitor.front
    earlier = _history(design, dataset, relearn) if front.machines else dataset.take(slice(0))
    found = _read(design, earlier.followed_by(dataset) if len(earlier) else dataset, using)
    found = found.take(slice(len(earlier), None))
    threshold, warning = design.monitor.threshold, design.monitor.warning
    if using != "float":
        lsb = design.fixed.network.score_lsb
        threshold, warning = design.fixed.threshold * lsb, design.fixed.warning * lsb
    # An index of -1 picks the blank that each list ends in.
    columns: dict[str, NDArray[Any]] = {
        "score": found.score,
        "threshold": np.r_[threshold, np.nan][found.regime],
        "alarm": found.alarm.astype(np.int8),
        "condition": np.array([*front.regimes.names, ""], object)[found.regime],
        "status": np.array(["", *(status.name.lower() for status in Status)], object)[found.status],
        "warning": found.warning.astype(np.int8),
        "warning_level": np.r_[warning, np.nan][found.regime],
        "reconstruction_error": found.reconstruction_error,
    }
    names = front.contribution_names()
    for place, features in enumerate(found.top_features.T, start=1):
        columns[f"feature_{place}"] = np.array([*names, ""], object)[features]
    if front.machines:
        columns["odd_baseline"] = found.odd_baseline.astype(np.int8)
    if dataset.units is not None:
        columns["unit"] = dataset.units
    if dataset.excerpts:
        columns |= {FILE: dataset.excerpts.files(), START: dataset.excerpts.start}
    if out is not None:
        write_table(columns, expanded(out))
    return columns


def _history(design: Design, dataset: Dataset, relearn: bool) -> Dataset:
    earlier = dataset.take(slice(0)) if relearn else design.rows()
    history = baseline_history(design.monitor.front, earlier, dataset)
    if history.known:
        say(f"Machines that keep their baseline from the build: {history.known:,}.")
    if history.new:
        say(
            f"Machines that learn a baseline from their first rows here: {history.new:,}. Those "
            "rows must be healthy, so give an earlier recording first if there is any doubt."
        )
    return history.rows


def _read(design: Design, dataset: Dataset, using: Engine) -> Readings:
    if using in ("float", "fixed"):
        with progress("Scoring"):
            return (design.monitor if using == "float" else design.fixed).read(dataset)
    if using not in ("hls", "rtl"):
        raise FlowError(f"Cannot score with {using!r}. Choose float, fixed, hls or rtl.")
    from hls4ml_flow.verification import simulate, simulate_samples  # Slow to import.

    design.check_files()
    words = design.fixed.front.encode(dataset)
    if using == "hls":
        return simulate.run_csim(design, words)
    if dataset.excerpts:
        return simulate.check_answered(
            simulate_samples.run_samples(design, dataset, words).readings
        )
    return simulate.check_answered(simulate.run_rtl(design, words).readings)
