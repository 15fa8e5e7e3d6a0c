"""The comparison of an imported network with its source's own forward pass."""

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.autoencoder import Autoencoder
from hls4ml_flow.importers.score import Scorer
from hls4ml_flow.monitor.readings import blocks
from hls4ml_flow.records import Floats

_SYNTHETIC_ROWS = 512
_TOLERANCE = 1e-4
_EPSILON = float(np.finfo(np.float32).eps)
_ROUNDINGS = 16


def check_import(model: Autoencoder, scorer: Scorer, rows: Floats, healthy: Floats) -> None:
    """Stop if the residual differs by more than the source's float32 rounding can explain."""
    random = np.random.default_rng(0)
    sets = {"the data": rows, "large synthetic deviations": _deviations(healthy, random)}
    for kind, inputs in sets.items():
        inputs = inputs.astype(np.float32).astype(np.float64)
        for block in blocks(len(inputs), max(scorer.network.sizes().values())):
            _compare(model, scorer, inputs[block], kind, random)


def _deviations(healthy: Floats, random: np.random.Generator) -> Floats:
    """Rows pushed by up to 1,000 deviations, which wakes the units that healthy rows leave idle."""
    shape = (_SYNTHETIC_ROWS, healthy.shape[1])
    spread = healthy.std(axis=0)
    pushes = random.normal(size=shape) * 10 ** random.uniform(0, 3, (_SYNTHETIC_ROWS, 1))
    pushes[::2] *= np.arange(shape[1]) == random.integers(shape[1], size=(_SYNTHETIC_ROWS // 2, 1))
    return random.choice(healthy, _SYNTHETIC_ROWS) + pushes * np.where(spread > 0, spread, 1)


def _residual(scorer: Scorer, rows: Floats) -> Floats:
    """The network's residual, in the model's own units."""
    network, model_input = scorer.network, scorer.model_input
    residual = network.run((rows - model_input.offset) / model_input.gain)[network.residual]
    return residual * np.sign(scorer.target.gain) * np.sqrt(network.scale * network.inputs)


def _compare(
    model: Autoencoder, scorer: Scorer, rows: Floats, kind: str, random: np.random.Generator
) -> None:
    residual, target = _residual(scorer, rows), scorer.target.apply(rows)
    # Rounding inside the source acts like a nudge to its input, which the layers may magnify.
    nudges = (1 + _EPSILON * random.normal(size=rows.shape) for _ in range(4))
    noise = np.max([np.abs(_residual(scorer, rows * nudge) - residual) for nudge in nudges], axis=0)
    rounding = noise + _EPSILON * (np.abs(target) + np.abs(residual))
    unit = np.abs(scorer.model_input.gain * scorer.target.gain)
    inputs = (rows - scorer.model_input.offset) / scorer.model_input.gain
    size = 1 + (np.abs(inputs) + np.abs(residual) / unit).max(axis=1, keepdims=True)
    allowed = _ROUNDINGS * rounding + _TOLERANCE * size * unit
    for framework, forward in model.references.items():
        expected = forward(rows)
        difference = np.abs(target - expected - residual)
        # The source's float32 overflows on absurd rows, where float64 does not.
        comparable = np.isfinite(expected) | (size < 1e15)
        if (wrong := comparable & ~(difference <= allowed)).any():
            raise FlowError(
                f"On {kind}, the imported model differs from {framework}'s own result by up to "
                f"{difference[wrong].max():.3g}, so it is not used. Check that the model is "
                "deterministic and treats each row on its own, and export it again in float32."
            )
