"""The comparison of an imported network with its source's own forward pass."""

from typing import Any

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.autoencoder import Autoencoder
from hls4ml_flow.importers.score import Scorer
from hls4ml_flow.monitor.readings import blocks
from hls4ml_flow.network.graph import Dense, Network, Tensors, apply_node, flatten, multiply
from hls4ml_flow.records import Bools, Floats

_MAX_FLIPPED_SHARE = 0.2
"""Of the rows, those in which float32 may take a trained quantizer to its next step."""
_SYNTHETIC_ROWS = 512
_BLOCKS_IN_A_CALL = 64
"""Keras takes as long to step through a sequence for a few rows as for hundreds."""
_TOLERANCE = 1e-4
_EPSILON = float(np.finfo(np.float32).eps)
_ROUNDINGS = 16
"""How many times the estimated rounding error is allowed."""


def check_import(model: Autoencoder, scorer: Scorer, rows: Floats, healthy: Floats) -> None:
    """Stop if the residual differs by more than the source's float32 rounding can explain."""
    random, widest = np.random.default_rng(0), max(scorer.network.sizes().values())
    sets = {"the data": rows, "large synthetic deviations": _deviations(healthy, random)}
    for kind, inputs in sets.items():
        inputs = inputs.astype(np.float32).astype(np.float64)
        calls = blocks(len(inputs), widest // _BLOCKS_IN_A_CALL + 1)
        for framework in model.source.references:
            expected = np.vstack([model.reference(framework, inputs[call]) for call in calls])
            for block in blocks(len(inputs), widest):
                differences = _unexplained(model, scorer, inputs[block], expected[block], random)
                if differences.size:
                    raise FlowError(
                        f"On {kind}, the imported model differs from {framework}'s own result by "
                        f"up to {differences.max():.3g}, so it is not used. Check that the model "
                        "is deterministic and treats each row on its own, and export it again in "
                        "float32."
                    )


def _deviations(healthy: Floats, random: np.random.Generator) -> Floats:
    """Rows pushed by up to 1,000 deviations, which wakes the units that healthy rows leave idle."""
    shape = (_SYNTHETIC_ROWS, healthy.shape[1])
    spread = healthy.std(axis=0)
    pushes = random.normal(size=shape) * 10 ** random.uniform(0, 3, (_SYNTHETIC_ROWS, 1))
    pushes[::2] *= np.arange(shape[1]) == random.integers(shape[1], size=(_SYNTHETIC_ROWS // 2, 1))
    return random.choice(healthy, _SYNTHETIC_ROWS) + pushes * np.where(spread > 0, spread, 1)


def _unexplained(
    model: Autoencoder, scorer: Scorer, rows: Floats, expected: Floats, random: np.random.Generator
) -> Floats:
    """The differences from the `expected` reconstruction that rounding does not account for."""
    network, layout = scorer.network, model.layout
    to_network = scorer.model_input.inverse()
    columns = np.sort(layout.positions[0], axis=None)
    feature = columns % layout.features

    def residual_of(windows: Floats) -> Floats:
        """In the model's own units."""
        values = network.run(to_network.apply(windows))[network.residual][:, columns]
        return values * np.sign(scorer.target.gain[feature]) * np.sqrt(network.scale * len(columns))

    residual, target = residual_of(rows), scorer.target.apply(rows)[:, columns]
    unit = np.abs(scorer.model_input.gain * scorer.target.gain)[feature]
    inputs = to_network.apply(rows)
    size = (1 + np.abs(inputs).max(axis=1) + (np.abs(residual) / unit).max(axis=1))[:, None]
    # The source's float32 overflows on absurd rows, where float64 does not. A sample's deviation
    # is an exponential, and does so much sooner.
    comparable = np.isfinite(expected) | (size < (10 if model.plain.builder.samples else 1e15))
    difference = np.abs(target - expected - residual)
    allowed = _TOLERANCE * size * unit + _ROUNDINGS * _EPSILON * (np.abs(target) + np.abs(residual))
    wrong = comparable & ~(difference <= allowed)
    if wrong.any():  # Only then is it worth running the model eight more times.
        # Rounding inside the source acts like a nudge to its input, which the layers may magnify.
        nudges = (1 + _EPSILON * random.normal(size=rows.shape) for _ in range(4))
        noise = np.max([np.abs(residual_of(rows * nudge) - residual) for nudge in nudges], axis=0)
        allowed += _ROUNDINGS * (noise + _rounding_of_sums(model, rows, random))
        wrong &= ~(difference <= allowed)
    failed = wrong.any(axis=1)
    is_rare = 0 < failed.sum() <= max(1, _MAX_FLIPPED_SHARE * len(rows))
    if is_rare and _is_near_a_step(network, inputs[failed]).all():
        return np.empty(0)
    return difference[wrong]


def _rounding_of_sums(model: Autoencoder, rows: Floats, random: np.random.Generator) -> Floats:
    """How far the reconstruction moves when every sum rounds as one of its terms' size does."""

    def apply_roughly(node: Any, tensors: Tensors) -> Floats:
        result = apply_node(node, tensors)
        if not isinstance(node, Dense) or node.grid:
            return result
        terms = flatten(multiply(np.abs(tensors[node.source]), node.patches, np.abs(node.weights)))
        return result + _EPSILON / 4 * terms * random.normal(size=result.shape)

    exact = model.reconstruct(rows)
    return np.max(
        [np.abs(model.reconstruct(rows, apply_roughly) - exact) for _ in range(3)], axis=0
    )


def _is_near_a_step(network: Network, inputs: Floats) -> Bools:
    """The rows in which float32 may round a trained quantizer's input to the neighbouring step."""
    tensors, is_near = network.run(inputs), np.zeros(len(inputs), bool)
    for node in network.nodes:
        if isinstance(node, Dense) and node.grid:
            source = tensors[node.source]
            sums = flatten(multiply(source, node.patches, node.weights) + node.bias)
            # An identity layer shows nothing of the sums before it, so the row's largest stands in.
            terms = flatten(multiply(np.abs(source), node.patches, np.abs(node.weights)))
            error = _ROUNDINGS * _EPSILON * (terms.max(axis=1, keepdims=True) + np.abs(sums))
            is_near |= (node.grid.snap(sums - error) != node.grid.snap(sums + error)).any(axis=1)
    return is_near
