"""The quantized network as an hls4ml `ModelGraph`, with every precision spelled out."""

from typing import Any

import numpy as np
from hls4ml.model import ModelGraph
from hls4ml.utils.config import create_config

from hls4ml_flow.hls.layers import register_layers
from hls4ml_flow.network.graph import INPUT
from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.quantize.network import (
    SCORE_BITS,
    FixedCombine,
    FixedDense,
    FixedNetwork,
    FixedNode,
    FixedRelu,
)

_MOST_UNROLLED = 4096
"""Vitis HLS will not unroll a larger layer, which therefore reuses its multipliers."""


def model_graph(network: FixedNetwork, backend: str, name: str, **options: Any) -> ModelGraph:
    register_layers()
    builder = _Builder(network)
    for node in network.nodes:
        builder.add_node(node)
    builder.add_score()
    config = create_config(output_dir=".", project_name=name, backend=backend, **options)
    config["HLSConfig"] = {
        "Model": {"Precision": {"default": f"fixed<{network.bits},1>"}, "ReuseFactor": 1},
        "LayerName": builder.settings,
    }
    return ModelGraph.from_layer_list(config, builder.layers)


def _layer_name(tensor: str) -> str:
    """A prefix keeps users' names clear of C++ keywords and of hls4ml's own."""
    return f"t_{tensor}"


def _fixed(bits: int, fraction: int, modes: str = "") -> str:
    return f"fixed<{bits},{bits - fraction}{modes}>"


class _Builder:
    def __init__(self, network: FixedNetwork) -> None:
        self.network, self.sizes = network, network.sizes()
        self.layers: list[dict[str, Any]] = []
        self.settings: dict[str, dict[str, Any]] = {}
        self._add(
            "InputLayer", _layer_name(INPUT), [], self._type(INPUT), input_shape=[network.inputs]
        )

    def add_node(self, node: FixedNode) -> None:
        name, source, result = (
            _layer_name(node.name),
            _layer_name(node.source),
            self._type(node.name),
        )
        if isinstance(node, FixedDense):
            self._add_dense(node)
        elif isinstance(node, FixedRelu):
            self._add("Activation", name, [source], result, activation="relu")
        elif isinstance(node, FixedCombine):
            operand, size = _layer_name(node.operand), self.sizes[node.name]
            if self.sizes[node.operand] > size:
                leading = f"leading_{node.name}"
                self._add("Leading", leading, [operand], self._type(node.operand), n_out=size)
                operand = leading
            self._add("Merge", name, [operand, source], result, op=node.operator)
        else:
            table = {"base_data": node.base, "slope_data": node.slope, "shift": node.shift}
            self._add("Interpolation", name, [source], result, **table)

    def add_score(self) -> None:
        network = self.network
        read = [*network.terms, network.residual, network.contributions, *network.watched]
        self._add(
            "HealthScore",
            "health_score",
            [_layer_name(tensor) for tensor in dict.fromkeys(read)],
            f"ufixed<{SCORE_BITS},{SCORE_BITS}>",
            terms=[_layer_name(tensor) for tensor in network.terms],
            residual=_layer_name(network.residual),
            contributions=_layer_name(network.contributions),
            watched=[_layer_name(tensor) for tensor in network.watched],
            shift=network.score_shift,
        )

    def _type(self, tensor: str) -> str:
        return _fixed(self.network.bits, self.network.fractions[tensor], ",RND,SAT")

    def _add(self, kind: str, name: str, inputs: list[str], result: str, **attributes: Any) -> None:
        self.layers.append({"class_name": kind, "name": name, "inputs": inputs, **attributes})
        self.settings[name] = {"Precision": {"result": result}}

    def _add_dense(self, node: FixedDense) -> None:
        name, (n_in, n_out) = _layer_name(node.name), node.weights.shape
        sum_fraction = self.network.fractions[node.name] + node.shift
        weight_fraction = sum_fraction - self.network.fractions[node.source]
        self._add(
            "Dense",
            name,
            [_layer_name(node.source)],
            self._type(node.name),
            n_in=n_in,
            n_out=n_out,
            weight_data=np.ldexp(node.weights, -weight_fraction),
            bias_data=np.ldexp(node.bias, -sum_fraction),
        )
        self.settings[name]["Precision"] |= {
            "weight": _fixed(max(2, signed_bits(node.weights)), weight_fraction),
            "bias": _fixed(max(2, signed_bits(node.bias)), sum_fraction),
            "accum": _fixed(max(2, signed_bits(node.bound(self.network.bits))), sum_fraction),
        }
        if node.weights.size > _MOST_UNROLLED:
            self.settings[name] |= {"Strategy": "Resource", "ReuseFactor": n_in}
