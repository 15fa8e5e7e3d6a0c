"""What the healthy rows tell about how a model is fed, which the import check cannot see."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hls4ml_flow.importers.autoencoder import Autoencoder
from hls4ml_flow.importers.layout import Layout
from hls4ml_flow.records import Floats

POOR_FIT = 0.5
"""The share of the variance left unexplained."""
_BETTER_AXIS, _BETTER_TARGET = 1.25, 2
"""Ratios of errors, by which another reading must beat the usual one."""


class Affine(NamedTuple):
    """One gain and one offset for each feature."""

    gain: Floats
    offset: Floats

    @classmethod
    def plain(cls, features: int) -> "Affine":
        return cls(np.ones(features), np.zeros(features))

    def apply(self, windows: Floats) -> Floats:
        rows = windows.reshape(-1, len(self.gain))
        return (rows * self.gain + self.offset).reshape(windows.shape)

    def inverse(self) -> "Affine":
        return Affine(1 / self.gain, -self.offset / self.gain)


class Fit(NamedTuple):
    """How well a model reconstructs some windows. The arrays hold one row of the data each."""

    target: Affine
    notes: list[str]
    targets: Floats
    """With the conditions."""
    reconstruction: Floats

    @property
    def wanted(self) -> Floats:
        return self.targets[:, : self.reconstruction.shape[1]]

    @property
    def errors(self) -> Floats:
        return np.mean((self.wanted - self.reconstruction) ** 2, axis=0)

    @property
    def error(self) -> float:
        return float(self.errors.mean())

    @property
    def variance(self) -> float:
        return float(self.wanted.var(axis=0).mean())

    @property
    def unexplained(self) -> float:
        """The share of the variance that is left in the error."""
        return self.error / self.variance if self.variance > 0 else math.inf


def measure_fit(model: Autoencoder, windows: Floats, target: Affine | None = None) -> Fit:
    """`windows` are of the model's own input. The target is found, unless it is given."""
    rows = windows.reshape(-1, model.layout.features)
    reconstruction = model.reconstruct(windows).reshape(len(rows), -1)
    notes: list[str] = []
    if target is None:
        target, notes = _choose_target(model, rows, reconstruction)
    return Fit(target, notes, target.apply(rows), reconstruction)


def input_normalisations(model: Autoencoder) -> list[Affine]:
    """The scaled forms of the input that the model's layers take, if each row is scaled alike."""
    found = []
    for use in model.plain.builder.input_uses:
        step, feature = Affine.plain(model.layout.features), use.addresses % model.layout.features
        step.gain[feature], step.offset[feature] = use.gain, use.offset
        is_shared = (step.gain[feature] == use.gain) & (step.offset[feature] == use.offset)
        is_scaled = not use[feature < model.layout.reconstructed].is_plain()
        if is_scaled and is_shared.all() and step.gain.all():
            found.append(step)
    return found


def _choose_target(
    model: Autoencoder, rows: Floats, reconstruction: Floats
) -> tuple[Affine, list[str]]:
    """The model's input, unless its output is clearly closer to its own normalised input."""
    plain, count = Affine.plain(rows.shape[1]), reconstruction.shape[1]
    if not (candidates := input_normalisations(model)):
        return plain, []

    def distance(target: Affine) -> float:
        error = target.apply(rows)[:, :count] - reconstruction
        return float(np.mean((error / target.gain[:count]) ** 2))

    gains = [step.gain[:count] for step in candidates]
    last_gain = model.plain.reconstruction.gain
    is_undone = any(np.allclose(gain * last_gain, 1) and not np.allclose(gain, 1) for gain in gains)
    best = min(candidates, key=distance)
    if not is_undone and _BETTER_TARGET * distance(best) < distance(plain):
        return best, [
            "The model normalises its input and reconstructs the normalised values, so the score "
            "compares its output with the normalised input."
        ]
    return plain, [
        "The model normalises its input, and its output is taken to be in the input's own units, "
        "so the score is in those units too."
    ]


def layout_note(layout: Layout, reason: str = "") -> list[str]:
    return [f"The model's input is read as {layout}.{reason}"] if layout.window > 1 else []


def doubt(other: Layout) -> str:
    return f" That is a guess: if it was trained on {other}, give --time-axis {other.time_axis}."


def choose_reading(
    models: Sequence[Autoencoder], healthy: Floats
) -> tuple[Autoencoder, Fit, list[str]]:
    """Of one model under one or two layouts, the first unless the other is clearly better."""
    tried = [(model, measure_fit(model, healthy)) for model in models]
    (model, fit), reason = tried[0], ""
    if len(tried) > 1:
        (best, good), (worst, bad) = sorted(tried, key=lambda pair: pair[1].unexplained)
        if good.unexplained < min(1, bad.unexplained / _BETTER_AXIS):
            model, fit = best, good
            reason = (
                f" Its error on the healthy rows is {good.error:.3g} that way, and "
                f"{bad.error:.3g} with time {worst.layout.time_axis}."
            )
        else:
            reason = doubt(models[1].layout)
    return model, fit, layout_note(model.layout, reason)


def fit_note(fit: Fit) -> str:
    if not fit.variance > 0:
        return "The healthy rows do not vary, so how well the model fits them cannot be told."
    share = fit.unexplained
    explained = f"{1 - share:.1%}" if share < 1 else "none"
    note = (
        f"The model explains {explained} of the healthy rows' variance (mean squared error "
        f"{fit.error:.3g}, variance {fit.variance:.3g})."
    )
    if share <= POOR_FIT:
        return note
    note += (
        " That is poor, and faults may be missed. Check for a forgotten --scaler, and that the "
        "features are in the model's order."
    )
    low, high = fit.wanted.min(), fit.wanted.max()
    floor = 0 if fit.reconstruction.min() >= 0 else -1
    if np.abs(fit.reconstruction).max() <= 1 and (low < floor - 0.5 or high > 1.5):
        note += (
            f" Its output stays within {floor} and 1, as after min-max scaling, but the rows "
            f"run from {low:.3g} to {high:.3g}."
        )
    return note
