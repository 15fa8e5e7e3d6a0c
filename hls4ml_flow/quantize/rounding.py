"""Rounding a network's weights layer by layer, with each layer making up for those before it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hls4ml_flow.network.graph import INPUT, Dense, Loop, Network, Node, apply_node, run_nodes
from hls4ml_flow.quantize.feedback import round_with_feedback
from hls4ml_flow.quantize.sensitivity import Calibration, Metric, layer_inputs
from hls4ml_flow.records import Floats

_RIDGE = 100


class LayerGrid(NamedTuple):
    """The weights that a layer can store, and what it was before its channels were scaled."""

    row_steps: Floats
    column_steps: Floats
    """A weight is a multiple of the product of its row's and its column's."""
    bits: int
    row_gains: Floats
    column_gains: Floats
    metric: Metric
    exact_source: Floats
    """The float model's, on the calibration rows."""


def has_no_zeros(layer: Dense) -> bool:
    """Otherwise its zeros are part of its design, and the engine may skip them."""
    return bool((layer.weights == 0).mean() < 0.01)


def round_layers(
    network: Network, grids: Mapping[str, LayerGrid], calibration: Calibration, fine_tune: bool
) -> Network:
    tensors, nodes = {INPUT: calibration.inputs}, list(network.nodes)
    last_reader = {name: place for place, node in enumerate(nodes) for name in node.reads()}
    for place, node in enumerate(network.nodes):
        if isinstance(node, Loop):
            # A cell's inputs depend on its own weights, so it is fitted to the float model's.
            cell = (_rounded(n, grids[n.name]) if n.name in grids else n for n in node.cell)
            nodes[place] = node.replace(cell=tuple(cell))
        elif node.name in grids:
            nodes[place] = _rounded(node, grids[node.name], tensors[node.source])
        run_nodes([nodes[place]], tensors, apply_node)
        tensors = {name: t for name, t in tensors.items() if last_reader.get(name, 0) > place}
    return network.replace(nodes=tuple(nodes))


def _rounded(layer: Node, grid: LayerGrid, source: Floats | None = None) -> Dense:
    assert isinstance(layer, Dense)
    exact = layer_inputs(layer, grid.exact_source) * grid.row_gains
    inputs = exact if source is None else layer_inputs(layer, source)
    shares = grid.metric.shares
    centre, weights = shares @ inputs, layer.weights
    if source is not None and layer.source != INPUT and has_no_zeros(layer):
        weights = weights + _correction(inputs - centre, (exact - inputs) @ weights, grid)
    steps = grid.row_steps[:, None] * grid.column_steps
    wanted = weights / steps
    reach = (
        2.0 ** (grid.bits - 1) / grid.column_steps * ((layer.weights != 0) | has_no_zeros(layer))
    )
    low, high = -reach, np.maximum(reach - 1, 0)
    by_column = grid.metric.columns.feedbacks(grid.column_steps / grid.column_gains)
    for rows, down in grid.metric.rows.feedbacks(grid.row_steps * grid.row_gains):
        for columns, across in by_column:
            at = rows, columns
            wanted[at] = round_with_feedback(wanted[at], down, across, low=low[at], high=high[at])
    weights = wanted * steps
    bias = layer.bias + shares @ exact @ layer.weights - centre @ weights
    return layer.replace(weights=weights, bias=bias)


def _correction(inputs: Floats, missing: Floats, grid: LayerGrid) -> Floats:
    """The ridge regression of what the layer's results miss on its inputs, which are centred."""
    metric, parts = grid.metric, list[Floats]()
    for rows, block in metric.rows.blocks:
        weighted, scale = inputs[:, rows].T * metric.shares, np.sqrt(block.diagonal())
        scale = scale * grid.row_gains[rows]
        moment = weighted @ inputs[:, rows] / scale / scale[:, None]
        moment += _RIDGE * metric.scarcity**2 * np.eye(len(scale))
        parts.append(np.linalg.solve(moment, weighted @ missing / scale[:, None]) / scale[:, None])
        if rows.stop < len(grid.row_gains):
            missing = missing - inputs[:, rows] @ parts[-1]
    return np.vstack(parts)
