"""From an autoencoder to a network that scores, with values that suit narrow fixed point.

Offsets and unequal spreads move out of the network, to the wide `(x - mean) / scale` ahead of it.
The score stays the same.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hls4ml_flow.importers.autoencoder import Autoencoder
from hls4ml_flow.importers.variational import divergence_terms
from hls4ml_flow.network.graph import Network
from hls4ml_flow.network.layers import combine
from hls4ml_flow.records import Floats

MAX_SPREAD_RATIO = 8
_CLEARLY_BETTER = 2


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


@dataclass(frozen=True)
class Scorer:
    network: Network
    model_input: Affine
    """The model's own input, from the network's."""
    target: Affine
    """What the model reconstructs, from its own input."""
    notes: list[str]


def plain_score(model: Autoencoder, kl_weight: float = 0.0) -> Scorer:
    """With the model's own input and units, for when there is no data."""
    plain = Affine.plain(model.layout.features)
    return _scorer(model, plain, plain.offset, plain.gain, kl_weight, [])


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


def measure_fit(model: Autoencoder, windows: Floats, target: Affine | None = None) -> Fit:
    """`windows` are of the model's own input. The target is found, unless it is given."""
    rows = windows.reshape(-1, model.layout.features)
    reconstruction = model.reconstruct(windows).reshape(len(rows), -1)
    notes: list[str] = []
    if target is None:
        target, notes = _choose_target(model, _normalisations(model), rows, reconstruction)
    return Fit(target, notes, target.apply(rows), reconstruction)


def add_score(model: Autoencoder, fit: Fit, kl_weight: float = 0.0) -> Scorer:
    """`fit` is on the healthy rows."""
    features, count = model.layout.features, model.layout.reconstructed
    normalisations, target, notes = _normalisations(model), fit.target, fit.notes
    centre, deviation = fit.targets.mean(axis=0), fit.targets.std(axis=0)
    if model.is_quantized:
        return _scorer(model, target, np.zeros(features), np.ones(features), kl_weight, notes)

    unit, output = (
        np.where(deviation > 1e-9 * np.abs(centre), deviation, 1.0),
        model.plain.reconstruction,
    )
    if model.plain.builder.is_free_to_settle(output):
        unit[:count] = _units(deviation[:count], np.sqrt(fit.errors))
    else:
        # Behind an activation, the only free choice is the model's own last affine step.
        last = output[-1]
        centre[:count], unit[:count] = last.offset, np.abs(last.gain) + (last.gain == 0)
    # Padding is zero in the model's own units, so another centre can cost a layer that restores it.
    own_zero = normalisations[0].inverse().offset if normalisations else np.zeros(features)
    centres = (centre, target.apply(own_zero))
    scorers = [_scorer(model, target, at, unit, kl_weight, notes) for at in centres]
    return scorers[
        bool(model.plain.builder.sequences) and _layers(scorers[1]) < _layers(scorers[0])
    ]


def _layers(scorer: Scorer) -> int:
    return len(scorer.network.nodes)


def _scorer(
    model: Autoencoder,
    target: Affine,
    centre: Floats,
    unit: Floats,
    kl_weight: float,
    notes: list[str],
) -> Scorer:
    """The network takes `(target - centre) / unit`, but for its sign."""
    layout, count = model.layout, model.layout.reconstructed
    signed_unit = np.copysign(unit, target.gain)
    model_input = Affine(signed_unit / target.gain, (centre - target.offset) / target.gain)
    traced = model.trace(*model_input)
    builder, known = traced.builder, len(traced.builder.notes)
    unit, centre, signed_unit = unit[:count], centre[:count], signed_unit[:count]
    inputs = builder.input.reshape(layout.window, -1)[:, :count]
    output = traced.reconstruction.then(1 / signed_unit, -centre / signed_unit)
    residual = combine(builder, "residual", inputs, "subtract", builder.settle(output))
    # Conditions are not reconstructed, and so contribute nothing.
    weighted = residual.then(unit / unit.max()).pad([(0, 0), (0, layout.features - count)])
    scale = unit.max() ** 2 / inputs.size
    builder.store(weighted)  # Ahead of other terms, as the engine fuses it with the last layer.
    terms = [weighted]
    if kl_weight:
        terms += divergence_terms(traced, kl_weight / scale, model.options, model.source.what)
    graph, names = builder.finish(terms)
    notes = [*notes, *builder.notes[known:]]
    if not np.allclose(unit, unit.max(), rtol=1e-12, atol=0):
        notes.append(
            f"The features' spreads differ {unit.max() / unit.min():.3g}-fold, so the network "
            "works on them standardised, and one more layer restores the units of the score."
        )
    network = Network(
        inputs=graph.inputs,
        nodes=graph.nodes,
        residual=names[0],
        terms=tuple(names),
        contributions=names[0],
        scale=scale,
    )
    return Scorer(network, model_input, target, notes)


def _normalisations(model: Autoencoder) -> list[Affine]:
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
    model: Autoencoder, candidates: list[Affine], rows: Floats, reconstruction: Floats
) -> tuple[Affine, list[str]]:
    """The model's input, unless its output is clearly closer to its own normalised input."""
    plain, count = Affine.plain(rows.shape[1]), reconstruction.shape[1]
    if not candidates:
        return plain, []

    def distance(target: Affine) -> float:
        error = target.apply(rows)[:, :count] - reconstruction
        return float(np.mean((error / target.gain[:count]) ** 2))

    gains = [step.gain[:count] for step in candidates]
    last_gain = model.plain.reconstruction.gain
    is_undone = any(np.allclose(gain * last_gain, 1) and not np.allclose(gain, 1) for gain in gains)
    best = min(candidates, key=distance)
    if not is_undone and _CLEARLY_BETTER * distance(best) < distance(plain):
        return best, [
            "The model normalises its input and reconstructs the normalised values, so the score "
            "compares its output with the normalised input."
        ]
    return plain, [
        "The model normalises its input, and its output is taken to be in the input's own units, "
        "so the score is in those units too."
    ]


def _units(deviation: Floats, error: Floats) -> Floats:
    """What 1.0 stands for in each feature, as input and residual share one binary point."""
    spread = np.maximum(deviation, error)
    varies = deviation > 1e-9 * spread.max()
    if not varies.any():
        return np.ones(len(spread))
    spread = np.where(varies, spread, np.maximum(spread, np.median(spread[varies])))
    if spread.max() > MAX_SPREAD_RATIO * spread.min():
        return spread
    # One round unit for all, which is 1 for data that is standardised already.
    return np.full(len(spread), 16.0 ** np.round(np.log2(spread.max()) / 4))
