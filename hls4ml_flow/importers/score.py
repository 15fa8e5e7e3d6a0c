"""From an autoencoder to a network that scores, with values that suit narrow fixed point.

Offsets and unequal spreads move out of the network, to the wide `(x - mean) / scale` ahead of it.
The score stays the same.
"""

from dataclasses import dataclass

import numpy as np

from hls4ml_flow.importers.autoencoder import Autoencoder
from hls4ml_flow.importers.old_rewrite import GraphBuilder, Scaled
from hls4ml_flow.network.graph import INPUT, Dense, Network
from hls4ml_flow.records import Floats

MAX_SPREAD_RATIO = 8
POOR_FIT = 3
_CLEARLY_BETTER = 2


@dataclass(frozen=True)
class Scorer:
    network: Network
    model_input: Scaled
    """The model's own input, from the network's."""
    target: Scaled
    """What the model reconstructs, from its own input."""
    notes: list[str]


def add_score(model: Autoencoder, healthy: Floats) -> Scorer:
    """`healthy` holds rows of the model's own input."""
    reconstruction = model.reconstruct(healthy)
    target, notes = _choose_target(model, healthy, reconstruction)
    targets = target.apply(healthy)
    errors = np.mean((targets - reconstruction) ** 2, axis=0)
    if errors.mean() > POOR_FIT * targets.var(axis=0).mean() > 0:
        notes.append(
            f"The model reconstructs the healthy rows far worse (mean squared error "
            f"{errors.mean():.3g}) than their own mean would ({targets.var(axis=0).mean():.3g}). "
            "Check for a forgotten --scaler, and that the features are in the model's order."
        )

    if isinstance(model.graph.nodes[-1], Dense):
        centre, unit = targets.mean(axis=0), _units(targets.std(axis=0), np.sqrt(errors))
    else:
        # Behind an activation, the only free choice is the model's own last affine step.
        centre, unit = model.output.offset, np.abs(model.output.gain) + (model.output.gain == 0)
    signed_unit = np.copysign(unit, target.gain)
    model_input = Scaled(INPUT, signed_unit / target.gain, (centre - target.offset) / target.gain)

    builder = GraphBuilder(target.size)
    output = builder.replay(model.graph, model_input)[model.output.tensor]
    gain, offset = model.output.gain / signed_unit, (model.output.offset - centre) / signed_unit
    residual = builder.combine("residual", builder.input, "subtract", output.then(gain, offset))
    weighted = residual.then(gain=unit / unit.max())
    if not weighted.is_plain():
        notes.append(
            f"The features' spreads differ {unit.max() / unit.min():.3g}-fold, so the network "
            "works on them standardised, and one more layer restores the units of the score."
        )
    graph = builder.finish(builder.settle(weighted))
    name = graph.nodes[-1].name
    network = Network(
        inputs=graph.inputs,
        nodes=graph.nodes,
        residual=name,
        terms=(name,),
        contributions=name,
        scale=unit.max() ** 2 / graph.inputs,
    )
    return Scorer(network, model_input, target, notes)


def _choose_target(
    model: Autoencoder, rows: Floats, reconstruction: Floats
) -> tuple[Scaled, list[str]]:
    """The model's input, unless its output is clearly closer to its own normalised input."""
    plain = Scaled.plain(INPUT, rows.shape[1])
    candidates = [scaled for scaled in model.normalisations if scaled.gain.all()]
    if not candidates:
        return plain, []

    def distance(target: Scaled) -> float:
        return float(np.mean(((target.apply(rows) - reconstruction) / target.gain) ** 2))

    is_undone = any(
        np.allclose(scaled.gain * model.output.gain, 1) and not np.allclose(scaled.gain, 1)
        for scaled in candidates
    )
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
