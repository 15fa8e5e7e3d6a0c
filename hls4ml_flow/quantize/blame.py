"""Which layer's arithmetic adds most error to the score."""

from collections.abc import Sequence

import numpy as np

from hls4ml_flow.monitor.monitor import Monitor, run_network
from hls4ml_flow.network.graph import INPUT, Gather, apply_node, run_nodes
from hls4ml_flow.quantize.faults import affordable
from hls4ml_flow.quantize.gate import ACCURATE_UP_TO, relative_error
from hls4ml_flow.quantize.network import FixedNetwork
from hls4ml_flow.records import Floats

_MOST_ROWS = 6000


def layer_errors(
    monitor: Monitor, fixed: FixedNetwork, regime: int, groups: Sequence[Floats]
) -> dict[str, float]:
    """The root mean square of the gate's error when one layer's own error alone enters the float
    network. That error is what the layer computes from its fixed-point inputs, less the exact
    result for those same inputs.
    """
    network = monitor.network
    inputs = np.vstack(groups)
    inputs = inputs[:: len(inputs) // (affordable(network, _MOST_ROWS, fewest=300) // 3) + 1]
    inputs = inputs[run_network(network, inputs)[0] <= ACCURATE_UP_TO * monitor.threshold[regime]]
    integers = fixed.run(fixed.input_words(inputs))
    rounded = {name: fixed.as_float(name, values) for name, values in integers.items()}
    added = {INPUT: (0, rounded[INPUT] - inputs)}
    for position, node in enumerate(network.nodes, start=1):
        ideal = run_nodes([node], dict(rounded), apply_node)[node.name]
        # A Gather adds no error, and may mix binary points. An adder graph absorbs its reader.
        if isinstance(node, Gather) or node.name not in rounded:
            rounded[node.name] = ideal
        else:
            added[node.name] = position, rounded[node.name] - ideal
    exact = network.run(inputs)
    errors = {}
    for name, (position, error) in added.items():
        tensors = exact | {name: exact[name] + error}
        score, _ = network.scores(run_nodes(network.nodes[position:], tensors, apply_node))
        relative = relative_error(score, network.scores(exact)[0], monitor.typical_score[regime])
        errors[name] = float(np.linalg.norm(relative) / np.sqrt(max(1, len(relative))))
    return errors


def worst_layer(errors: dict[str, float]) -> str:
    return max(errors, key=errors.__getitem__)
