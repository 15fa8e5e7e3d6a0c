"""How much an error in each layer's weights moves the gate's measure of the score."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Self

import numpy as np

from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.network.gradients import backward
from hls4ml_flow.network.graph import INPUT, Activation, Dense, Network, Tensors, every_node, pick
from hls4ml_flow.quantize.feedback import Feedback
from hls4ml_flow.quantize.samples import Samples
from hls4ml_flow.records import Floats

_BLEND_SHARE = 0.5
"""Few unseen rows leave no room for an outlier, so stand-ins aim at this share of the error."""
_SIDEWAYS = 0.01
"""The error at which its own square starts to count beside its product with the residual."""
_IDLE = 0.003
"""The share of the time that any unit is taken to fire, at least."""
_ROW_DAMPING, _COLUMN_DAMPING = 0.03, 0.003
_EMPHASIS = 0.1
_STEEPEST = 0.95
"""The quantile above which a row counts for no more."""
_BLOCK = 1024
"""Longer sides are split, so that time and memory grow only as the weights do."""
_MOST_VALUES = 2**25
_FEWEST_ROWS = 64
_TINY = 1e-12


class Calibration(NamedTuple):
    """Network inputs on which the gate measures errors, with what it divides each error by."""

    inputs: Floats
    scores: Floats
    """Shape (2, rows): the float score, and the reconstruction error."""
    floors: Floats
    squared: dict[str, Floats]
    """The tensors whose squares make up those."""

    @classmethod
    def of(cls, monitor: Monitor, samples: Samples, rng: np.random.Generator) -> Self:
        inputs, scores, floors = [], [], []
        typical = np.column_stack([monitor.typical_score, monitor.typical_reconstruction_error])
        for group, share in ((samples.fitted, 1.0), (samples.fitted_blends, _BLEND_SHARE)):
            for sample in group:
                chosen, exact = sample.in_range(monitor), sample.exact
                inputs.append(sample.inputs[chosen])
                scores.append(np.column_stack([exact.score, exact.reconstruction_error])[chosen])
                floors.append(share * np.maximum(scores[-1], typical[sample.regime]))
        most = max(_FEWEST_ROWS, _MOST_VALUES // sum(monitor.network.sizes().values()))
        rows = rng.permutation(sum(map(len, inputs)))[:most]
        floor = np.maximum(np.vstack(floors)[rows].T, np.finfo(np.float32).tiny)
        network, shown = monitor.network, np.vstack(inputs)[rows]
        tensors = network.run(shown)
        squared = {name: tensors[name] for name in (network.residual, *network.terms)}
        return cls(shown, np.vstack(scores)[rows].T, floor, squared)

    def scaled(self, gain: float) -> Self:
        squared = {name: values * gain for name, values in self.squared.items()}
        return self._replace(inputs=self.inputs * gain, squared=squared)


def score_gradients(network: Network, tensors: Mapping[str, Floats], factors: Floats) -> Tensors:
    """Those of `factors[0] * score + factors[1] * reconstruction error`, at the squared tensors."""
    found: Tensors = {}
    for names, factor in zip((network.terms, [network.residual]), factors, strict=True):
        for name in names:
            found[name] = found.get(name, 0) + 2 * network.scale * factor[:, None] * tensors[name]
    return found


def sideways_price(network: Network, name: str, floors: Floats) -> Floats:
    """An error at right angles to a squared tensor still adds its own square to the score."""
    return np.asarray(_SIDEWAYS * network.scale / floors[int(name not in network.terms), :, None])


def error_gradients(
    network: Network, tensors: Mapping[str, Floats], floors: Floats, rng: np.random.Generator
) -> Tensors:
    """For each tensor, vectors whose products with an error have the gate's mean square."""
    factors = 1 / floors
    # Random signs keep the two measures from cancelling.
    factors[1] *= rng.choice([-1, 1], floors.shape[1]) * (network.terms != (network.residual,))
    seeds = score_gradients(network, tensors, factors)
    for name, seed in seeds.items():
        seed += np.sqrt(sideways_price(network, name, floors)) * rng.standard_normal(
            seed.shape, np.float32
        )
    return backward(network.nodes, tensors, seeds)


def layer_inputs(node: Dense, source: Floats) -> Floats:
    """One row for each use of the weights: each patch, of each step, of each row."""
    if node.patches is not None:
        source = pick(source, node.patches)
    return source.reshape(-1, len(node.weights))


class Moment(NamedTuple):
    """A positive definite matrix, as blocks along its diagonal."""

    blocks: list[tuple[slice, Floats]]

    @classmethod
    def of(cls, vectors: Floats, shares: Floats, damping: float, floor: Floats) -> Self:
        weighted = vectors * np.sqrt(shares)[:, None]
        extra = damping * np.einsum("ij,ij->j", weighted, weighted) + floor
        extra += _TINY * extra.max() or 1.0
        parts = [slice(start, start + _BLOCK) for start in range(0, len(extra), _BLOCK)]
        return cls([(p, weighted[:, p].T @ weighted[:, p] + np.diag(extra[p])) for p in parts])

    def feedbacks(self, steps: Floats) -> list[tuple[slice, Feedback]]:
        """For errors that are counted in these steps."""
        return [(p, Feedback.of(block)) for p, block in self.scaled(steps).blocks]

    def scaled(self, steps: Floats) -> "Moment":
        return Moment([(p, block * steps[p] * steps[p, None]) for p, block in self.blocks])

    def inverse_root(self) -> "Moment":
        """`R`, triangular, such that `R.T @ self @ R` is the identity."""
        return Moment([(p, np.linalg.inv(np.linalg.cholesky(block)).T) for p, block in self.blocks])

    def times(self, matrix: Floats, transposed: bool = False) -> Floats:
        return np.vstack([(b.T if transposed else b) @ matrix[p] for p, b in self.blocks])

    def prices(self, steps: Floats) -> Floats:
        """The cost of a unit error in each place, after feedback in the order these steps give."""
        parts = [found.prices[found.order.argsort()] for _, found in self.feedbacks(steps)]
        return np.concatenate(parts) / steps**2


class Metric(NamedTuple):
    """An error `E` in a layer's weights costs about `trace(E.T @ rows @ E @ columns)`."""

    rows: Moment
    columns: Moment
    shares: Floats
    """What each of `layer_inputs` counts for. They add up to 1."""
    result_prices: Floats
    """For each column, the cost of a unit error in its results."""

    def scaled(self, row_gains: Floats, column_gains: Floats) -> "Metric":
        """For the layer whose inputs and results are multiplied by these."""
        rows, columns = self.rows.scaled(row_gains), self.columns.scaled(1 / column_gains)
        return Metric(rows, columns, self.shares, self.result_prices / column_gains**2)

    @property
    def scarcity(self) -> float:
        """Inputs for each sample: the higher, the less their correlations can be trusted."""
        return _scarcity(self.shares, len(self.rows.blocks[0][1]))


def metrics(
    network: Network,
    tensors: Mapping[str, Floats],
    gradients: Mapping[str, Floats],
    names: Collection[str],
) -> dict[str, Metric]:
    """Those of the named Dense layers, from a run and its `error_gradients`."""
    nodes = [node for node, _ in every_node(network.nodes)]
    relus = [n for n in nodes if isinstance(n, Activation) and n.function == "relu"]
    before, after = {n.name: n.source for n in relus}, {n.source: n.name for n in relus}
    emphasis = _emphasis(tensors[INPUT], gradients.get(INPUT, 0 * tensors[INPUT]))
    found = {}
    for node in (node for node in nodes if node.name in names):
        # A unit that is idle on these rows may fire on others, so it keeps some of its weight.
        inputs, unrectified = (
            layer_inputs(node, tensors[name])
            for name in (node.source, before.get(node.source, node.source))
        )
        outputs, ungated = (
            gradients.get(name, np.zeros_like(tensors[name])).reshape(-1, len(node.bias))
            for name in (node.name, after.get(node.name, node.name))
        )
        shares = _shares(outputs)
        centred = inputs - shares @ inputs  # The bias takes the error at the centre.
        spread = shares @ np.square(unrectified - shares @ unrectified)
        damping = _ROW_DAMPING * _scarcity(shares, min(_BLOCK, len(node.weights)))
        rows = Moment.of(centred, shares, damping, _IDLE * spread)
        count = len(tensors[node.name])
        reach = _shares(centred) * len(inputs) / count * np.repeat(emphasis, len(inputs) // count)
        columns = Moment.of(outputs, reach, _COLUMN_DAMPING, _IDLE * reach @ np.square(ungated))
        prices = (np.square(outputs) + _IDLE * np.square(ungated)).sum(axis=0) / count
        found[node.name] = Metric(rows, columns, shares, prices)
    return found


def _emphasis(inputs: Floats, gradients: Floats) -> Floats:
    """The gate limits the worst errors, not their mean, so steep rows count for more."""
    centred = inputs - inputs.mean(axis=0)
    steepness = np.vecdot(gradients, gradients) * np.vecdot(centred, centred)
    emphasis = np.maximum(steepness / (np.median(steepness) or 1.0), 1) ** _EMPHASIS
    return np.asarray(emphasis)


def _shares(vectors: Floats) -> Floats:
    """By squared length, but capped: a few steep rows must not decide everything."""
    squares = np.vecdot(vectors, vectors)
    squares = np.minimum(squares, np.quantile(squares, _STEEPEST))
    squares += 0.01 * squares.mean() or 1.0
    return np.asarray(squares / squares.sum())


def _scarcity(shares: Floats, size: int) -> float:
    return float(size * shares @ shares)
