"""Fitting everything ahead of the network."""

import numpy as np
from scipy.stats import t as student

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.machines import GLITCH, Machines, rows_by_machine
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.monitor.regimes import Regimes
from hls4ml_flow.records import Bools, Floats
from hls4ml_flow.training.conditioning import fit_conditioning, with_context
from hls4ml_flow.training.interpolation import with_scatter
from hls4ml_flow.training.options import Options
from hls4ml_flow.training.statistics import group_means

_FEW_ROWS = 20
_SLOWEST_SMOOTHING = 4
_WORTHWHILE_NOISE = 0.93
_ODD_MACHINE_RATE = 1e-3
"""The share of healthy machines whose baseline may be reported as unlike the fleet."""
_WIDEST_LIMIT = 15
"""In standard deviations. A tiny fleet would otherwise accept any baseline."""


def fit_front(
    healthy: Dataset, held_out: Bools, regimes: Regimes, options: Options
) -> tuple[FrontEnd, list[str]]:
    """The front end, and notes on the data for the user."""
    fitted = healthy.take(~held_out)
    conditioning, constant = fit_conditioning(fitted, regimes, options.conditioning)
    if constant.all():
        raise FlowError(
            "No feature varies within an operating condition, so there is nothing to learn. "
            "Check --features and --condition, or record more rows."
        )
    front = FrontEnd(features=healthy.feature_names, regimes=regimes, conditioning=conditioning)
    notes = []
    if constant.any():
        names = list_names(np.array(front.features)[constant].tolist())
        notes.append(
            f"Constant on healthy rows, so a change of 0.1% counts as one deviation: {names}."
        )
    rows = np.bincount(regimes.assign(regimes.values(healthy)), minlength=len(regimes.names))
    if few := [
        f"{n} ({c} rows)" for n, c in zip(regimes.names, rows, strict=True) if c < _FEW_ROWS
    ]:
        notes.append(f"Few rows, so these borrow from the other conditions: {list_names(few)}.")
    window = options.window_rows()
    if window > 1 and options.smoothing_shift is None:
        # Smoothing would blur the order of rows, which a window is there to see.
        options = options.replace(smoothing_shift=0)
    if healthy.units is not None and options.baseline_rows:
        notes += _short_machines(healthy.units, options.baseline_rows)
        front = _with_machines(front, healthy, held_out, constant, options)
    elif options.conditioning == "regression":
        front = with_scatter(front, healthy)
    if options.conditional:
        front = front.replace(conditioning=with_context(front.conditioning, regimes, fitted))
    return front.replace(window=window), notes


def machine_offsets(front: FrontEnd, rows: Dataset) -> Floats:
    """How each machine's mean differs from the fleet's, in the network's input units."""
    machine = rows.machine_numbers()
    offsets = group_means(_conditioned(front, rows), machine, machine.max() + 1)
    return np.asarray(offsets - offsets.mean(axis=0))


def _conditioned(front: FrontEnd, rows: Dataset) -> Floats:
    return front.replace(machines=None, window=1).prepare(rows).inputs[:][:, : len(front.features)]


def _short_machines(units: np.ndarray, baseline_rows: int) -> list[str]:
    names, counts = np.unique(units, return_counts=True)
    short = names[counts <= baseline_rows].tolist()
    if len(short) == len(names):
        raise FlowError(
            f"Each machine's first {baseline_rows} rows become its baseline, and none has more "
            f"than {counts.max()} healthy rows. Record more, lower --baseline-rows or drop --unit."
        )
    note = f"Never scored, having no rows beyond the {baseline_rows} of a baseline: "
    return [f"{note}{list_names(short)}."] if short else []


def _with_machines(
    front: FrontEnd, healthy: Dataset, held_out: Bools, constant: Bools, options: Options
) -> FrontEnd:
    def smoothed(shift: int) -> tuple[Machines, Floats]:
        machines = Machines(
            baseline_rows=options.baseline_rows,
            smoothing_shift=shift,
            baseline_limit=np.full(len(front.features), GLITCH),
        )
        inputs, _, status, _ = front.replace(machines=machines).prepare(healthy)
        scored = inputs[(status == Status.OK) & ~held_out]
        return machines, np.sqrt(np.sum(scored**2, axis=0) / max(len(scored), 1))

    machines, spread = smoothed(1 if options.smoothing_shift is None else options.smoothing_shift)
    # Smoothing delays every alarm, so it is doubled only while it still removes noise.
    while options.smoothing_shift is None and machines.smoothing_shift < _SLOWEST_SMOOTHING:
        slower, quieter = smoothed(machines.smoothing_shift + 1)
        if np.median(quieter[~constant] / (spread[~constant] + 1e-12)) > _WORTHWHILE_NOISE:
            break
        machines, spread = slower, quieter
    # The scale is set again, to give the network unit variance.
    gain = np.where(constant | (spread < 1e-6), 1, np.maximum(spread, 1 / 32))
    front = front.replace(
        conditioning=front.conditioning.replace(scale=front.conditioning.scale * gain)
    )
    limit = _baseline_limit(_conditioned(front, healthy), healthy, options.baseline_rows)
    return front.replace(machines=machines.replace(baseline_limit=limit))


def _baseline_limit(conditioned: Floats, healthy: Dataset, baseline_rows: int) -> Floats:
    """Per feature, a prediction interval for the baseline of one more healthy machine."""
    machines = [conditioned[rows] for rows in rows_by_machine(healthy.machine_numbers())]
    baselines = np.array(
        [m[:baseline_rows].mean(axis=0) for m in machines if len(m) > baseline_rows]
    )
    count, features = baselines.shape
    # A few machines may agree by luck, so the rows' own variance counts as one more machine.
    variance = (np.sum(baselines**2, axis=0) + np.maximum(conditioned.var(axis=0), 1)) / count
    deviations = student.isf(_ODD_MACHINE_RATE / (2 * features), max(count - 1, 1))
    return np.asarray(np.minimum(min(deviations, _WIDEST_LIMIT) * np.sqrt(variance), GLITCH / 2))
