"""Fine-tuning what is not yet rounded, so that the whole network gives the float model's scores."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hls4ml_flow.network.gradients import backward
from hls4ml_flow.network.graph import Dense, Loop, Network, Node, every_node
from hls4ml_flow.quantize.sensitivity import (
    Calibration,
    Metric,
    Moment,
    layer_inputs,
    score_gradients,
    sideways_price,
)
from hls4ml_flow.records import Floats

_RIDGE = 0.01
_MOST_WORK, _FEWEST_STEPS, _MOST_STEPS = 2 * 10**11, 8, 60
_UNIT = 1e-3
"""A usual error. The optimiser's tolerances expect a loss near 1."""


class _Variable(NamedTuple):
    """A layer's change, in coordinates in which a unit step in any direction costs the same."""

    layer: Dense
    centre: Floats
    rows: Moment | None
    """None if only the bias may change."""
    columns: Moment

    @property
    def size(self) -> int:
        return (len(self.centre) * bool(self.rows) + 1) * len(self.layer.bias)

    def moved(self, step: Floats) -> Dense:
        layer = self.layer
        change = self.columns.times(step.reshape(-1, len(layer.bias)).T).T
        if not self.rows:
            return layer.replace(bias=layer.bias + change[0])
        weights = self.rows.times(change[1:])
        bias = layer.bias + change[0] - self.centre @ weights
        return layer.replace(weights=layer.weights + weights, bias=bias)

    def slope(self, source: Floats, gradient: Floats) -> Floats:
        gradient = gradient.reshape(-1, len(self.layer.bias))
        parts = [gradient.sum(axis=0)]
        if self.rows:
            by_weight = layer_inputs(self.layer, source).T @ gradient
            parts.append(self.rows.times(by_weight - np.outer(self.centre, parts[0]), True))
        return self.columns.times(np.vstack(parts).T, True).T.ravel()


def tuned(
    network: Network,
    metrics: Mapping[str, Metric],
    rounded: Collection[str],
    calibration: Calibration,
) -> Network:
    """Of the layers that `metrics` names, the `rounded` ones change only their biases."""
    tensors = network.run(calibration.inputs)
    variables = [
        _Variable(
            node,
            metric.shares @ layer_inputs(node, tensors[node.source]),
            None if node.name in rounded else metric.rows.inverse_root(),
            metric.columns.inverse_root(),
        )
        for node, _ in every_node(network.nodes)
        if (metric := metrics.get(node.name)) and metric.result_prices.any()
    ]
    if not variables:
        return network
    ends = np.cumsum([variable.size for variable in variables])
    # Fewer rows than variables could be fitted perfectly, and say nothing of other rows.
    ridge = _RIDGE * ends[-1] / len(calibration.inputs)

    def moved(point: Floats) -> Network:
        steps = zip(variables, np.split(_UNIT * point, ends[:-1]), strict=True)
        layers = {variable.layer.name: variable.moved(step) for variable, step in steps}

        def replaced(node: Node) -> Node:
            if isinstance(node, Loop):
                return node.replace(cell=tuple(map(replaced, node.cell)))
            return layers.get(node.name, node)

        return network.replace(nodes=tuple(map(replaced, network.nodes)))

    def loss(point: Floats) -> tuple[float, Floats]:
        trial, floors = moved(point), calibration.floors
        tensors = trial.run(calibration.inputs)
        errors = (np.array(trial.scores(tensors)) - calibration.scores) / floors
        total, seeds = np.square(errors).sum() / 2, score_gradients(trial, tensors, errors / floors)
        for name, exact in calibration.squared.items():
            gap = tensors[name] - exact
            pull = sideways_price(network, name, floors) * gap
            total, seeds[name] = total + np.vdot(pull, gap) / 2, seeds[name] + pull
        gradients, count = backward(trial.nodes, tensors, seeds), len(calibration.inputs)
        slopes = [v.slope(tensors[v.layer.source], gradients[v.layer.name]) for v in variables]
        return (
            total / count / _UNIT**2 + ridge * point @ point / 2,
            np.concatenate(slopes) / count / _UNIT + ridge * point,
        )

    work = network.macs() * len(calibration.inputs) * len(variables)
    count = int(np.clip(_MOST_WORK // work, _FEWEST_STEPS, _MOST_STEPS))
    options = {"maxiter": count, "maxfun": 2 * count}
    return moved(minimize(loss, np.zeros(ends[-1]), jac=True, method="L-BFGS-B", options=options).x)
