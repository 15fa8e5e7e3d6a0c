"""From an autoencoder to a network that scores, with values that suit narrow fixed point.

Offsets and unequal spreads move out of the network, to the wide `(x - mean) / scale` ahead of it.
The score stays the same.
"""

from dataclasses import dataclass

import numpy as np

from hls4ml_flow.importers.autoencoder import Autoencoder
from hls4ml_flow.importers.fit import Affine, Fit, input_normalisations
from hls4ml_flow.importers.variational import divergence_terms
from hls4ml_flow.network.graph import Network
from hls4ml_flow.network.layers import combine
from hls4ml_flow.records import Floats

_MAX_SPREAD_RATIO = 8


@dataclass(frozen=True)
class Scorer:
    network: Network
    model_input: Affine
    """The model's own input, from the network's."""
    target: Affine
    """What the model reconstructs, from its own input."""
    notes: list[str]


def plain_score(model: Autoencoder) -> Scorer:
    """With the model's own input and units, for when there is no data."""
    plain = Affine.plain(model.layout.features)
    return _scorer(model, plain, plain.offset, plain.gain, kl_weight=0.0, notes=[])


def add_score(model: Autoencoder, fit: Fit, kl_weight: float) -> Scorer:
    """`fit` is on the healthy rows."""
    features, count = model.layout.features, model.layout.reconstructed
    target, notes = fit.target, fit.notes
    centre, deviation = fit.targets.mean(axis=0), fit.targets.std(axis=0)
    if model.is_quantized:
        return _scorer(model, target, np.zeros(features), np.ones(features), kl_weight, notes)

    unit = np.where(deviation > 1e-9 * np.abs(centre), deviation, 1.0)
    output = model.plain.reconstruction
    if model.plain.builder.is_free_to_settle(output):
        unit[:count] = _units(deviation[:count], np.sqrt(fit.errors))
    else:
        # Behind an activation, the only free choice is the model's own last affine step.
        last = output[-1]
        centre[:count], unit[:count] = last.offset, np.abs(last.gain) + (last.gain == 0)
    centred = _scorer(model, target, centre, unit, kl_weight, notes)
    if not model.plain.builder.sequences:
        return centred
    # Padding is zero in the model's own units, so another centre can cost a layer that restores it.
    normalisations = input_normalisations(model)
    own_zero = normalisations[0].inverse().offset if normalisations else np.zeros(features)
    uncentred = _scorer(model, target, target.apply(own_zero), unit, kl_weight, notes)
    return min(centred, uncentred, key=lambda scorer: len(scorer.network.nodes))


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


def _units(deviation: Floats, error: Floats) -> Floats:
    """What 1.0 stands for in each feature, as input and residual share one binary point."""
    spread = np.maximum(deviation, error)
    varies = deviation > 1e-9 * spread.max()
    if not varies.any():
        return np.ones(len(spread))
    spread = np.where(varies, spread, np.maximum(spread, np.median(spread[varies])))
    if spread.max() > _MAX_SPREAD_RATIO * spread.min():
        return spread
    # One round unit for all, which is 1 for data that is standardised already.
    return np.full(len(spread), 16.0 ** np.round(np.log2(spread.max()) / 4))
