"""Rounding a network's weights layer by layer, with each layer making up for those before it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hls4ml_flow.network.graph import (
    INPUT,
    Dense,
    Loop,
    Network,
    Node,
    apply_node,
    every_node,
    run_nodes,
)
from hls4ml_flow.quantize.feedback import round_with_feedback
from hls4ml_flow.quantize.sensitivity import Calibration, Metric, layer_inputs
from hls4ml_flow.quantize.tuning import tuned
from hls4ml_flow.records import Bools, Floats

_RIDGE = 100


class LayerGrid(NamedTuple):
    """The weights that a layer can store, and what they should do."""

    row_steps: Floats
    column_steps: Floats
    """A weight is a multiple of the product of its row's and its column's."""
    bits: int
    metric: Metric
    exact_source: Floats
    """The float model's, on the calibration rows."""


def has_no_zeros(layer: Dense) -> bool:
    """Otherwise its zeros are part of its design, and the engine may skip them."""
    return bool((layer.weights == 0).mean() < 0.01)


def round_layers(
    network: Network, grids: Mapping[str, LayerGrid], calibration: Calibration, fine_tune: bool
) -> Network:
    layers = [node for node, _ in every_node(network.nodes) if node.name in grids]
    free = {layer.name: (layer.weights != 0) | has_no_zeros(layer) for layer in layers}
    tensors, done = {INPUT: calibration.inputs}, set[str]()
    for place in range(len(network.nodes)):
        nodes = list(network.nodes)
        node = nodes[place]
        if not (names := grids.keys() & {inner.name for inner, _ in every_node([node])}):
            pass
        elif isinstance(node, Loop):
            # A cell's inputs depend on its own weights, so it is fitted to the float model's.
            cell = [
                _rounded(n, grids[n.name], free[n.name]) if n.name in names else n
                for n in node.cell
            ]
            nodes[place] = node.replace(cell=tuple(cell))
        else:
            grid, source = grids[node.name], tensors[node.source]
            if fine_tune:  # That has made up for the earlier layers already.
                grid = grid._replace(exact_source=source)
            nodes[place] = _rounded(node, grid, free[node.name], source)
        network, done = network.replace(nodes=tuple(nodes)), done | names
        if fine_tune and names:
            held = done | {name for name in grids if not free[name].all()}
            network = tuned(
                network, {n: grid.metric for n, grid in grids.items()}, held, calibration
            )
            tensors = network.run(calibration.inputs)
        else:
            run_nodes([nodes[place]], tensors, apply_node)
    return network


def _rounded(layer: Node, grid: LayerGrid, free: Bools, source: Floats | None = None) -> Dense:
    assert isinstance(layer, Dense)
    exact = layer_inputs(layer, grid.exact_source)
    inputs = exact if source is None else layer_inputs(layer, source)
    metric, weights = grid.metric, layer.weights
    centre, gap = metric.shares @ inputs, exact - inputs
    if free.all() and gap.any():
        weights = weights + _correction(inputs - centre, gap @ weights, metric)
    steps = grid.row_steps[:, None] * grid.column_steps
    wanted, reach = weights / steps, free * 2.0 ** (grid.bits - 1) / grid.column_steps
    low, high = -reach, np.maximum(reach - 1, 0)
    by_column = metric.columns.feedbacks(grid.column_steps)
    for rows, down in metric.rows.feedbacks(grid.row_steps):
        for columns, across in by_column:
            at = rows, columns
            wanted[at] = round_with_feedback(wanted[at], down, across, low=low[at], high=high[at])
    weights = wanted * steps
    bias = layer.bias + metric.shares @ exact @ layer.weights - centre @ weights
    return layer.replace(weights=weights, bias=bias)


def _correction(inputs: Floats, missing: Floats, metric: Metric) -> Floats:
    """The ridge regression of what the layer's results miss on its inputs, which are centred."""
    parts = []
    for rows, block in metric.rows.blocks:
        weighted, scale = inputs[:, rows].T * metric.shares, np.sqrt(block.diagonal())[:, None]
        moment = weighted @ inputs[:, rows] / scale / scale.T
        moment += _RIDGE * metric.scarcity**2 * np.eye(len(scale))
        parts.append(np.linalg.solve(moment, weighted @ missing / scale) / scale)
        if rows.stop < inputs.shape[1]:
            missing = missing - inputs[:, rows] @ parts[-1]
    return np.vstack(parts)
