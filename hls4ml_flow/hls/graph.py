"""The quantized network as an hls4ml `ModelGraph`, with every precision spelled out."""

from typing import Any

import numpy as np
from hls4ml.model import ModelGraph
from hls4ml.utils.config import create_config

from hls4ml_flow.hls.layers import register_layers
from hls4ml_flow.network.graph import INPUT, Gather, Rounding
from hls4ml_flow.quantize.adders import FixedAdders
from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.quantize.network import (
    SCORE_BITS,
    FixedCombine,
    FixedDense,
    FixedLoop,
    FixedNetwork,
    FixedNode,
    FixedRelu,
)

ROUNDING_MODES: dict[Rounding, str] = {
    "floor": "TRN",
    "half_up": "RND",
    "half_even": "RND_CONV",
    "toward_zero": "TRN_ZERO",
}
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


def _fixed(bits: int, fraction: int, modes: str = "") -> str:
    return f"fixed<{bits},{bits - fraction}{modes}>"


class _Builder:
    def __init__(self, network: FixedNetwork) -> None:
        self._network, self._sizes = network, network.sizes()
        self._collected: dict[str, str] = {}
        self._watched = {tensor: self._name(tensor) for tensor in network.watched}
        self.layers: list[dict[str, Any]] = []
        self.settings: dict[str, dict[str, Any]] = {}
        self._add_tensor("InputLayer", INPUT, [], input_shape=[network.inputs])

    def add_node(self, node: FixedNode) -> None:
        inputs = [self._name(tensor) for tensor in node.reads()]
        if isinstance(node, FixedDense):
            self._add_dense(node)
        elif isinstance(node, FixedLoop):
            self._add_loop(node)
        elif isinstance(node, FixedAdders):
            self._add_tensor("Adders", node.name, inputs, node=node)
        elif isinstance(node, FixedRelu):
            self._add_tensor("Activation", node.name, inputs, activation="relu")
        elif isinstance(node, Gather):
            self._add_tensor("GatherBits", node.name, inputs, positions_data=node.positions)
        elif isinstance(node, FixedCombine):
            (source, operand), size = inputs, self._sizes[node.name]
            if self._sizes[node.operand] > size:
                leading = {"size": size, "positions_data": np.arange(size)}
                name = f"leading_{node.name}"
                operand = self._add(
                    "GatherBits", name, [operand], self._type(node.operand), **leading
                )
            self._add_tensor("Merge", node.name, [operand, source], op=node.operator)
        else:
            table = {"base_data": node.base, "slope_data": node.slope, "shift": node.shift}
            offset_bits = node.offset_bits(self._network.bits)
            self._add_tensor("Interpolation", node.name, inputs, offset_bits=offset_bits, **table)

    def add_score(self) -> None:
        network, watched = self._network, list(self._watched.values())
        terms = [self._name(tensor) for tensor in network.terms]
        roles = {role: self._name(getattr(network, role)) for role in ("residual", "contributions")}
        self._add(
            "HealthScore",
            "health_score",
            list(dict.fromkeys([*terms, *roles.values(), *watched])),
            f"ufixed<{SCORE_BITS},{SCORE_BITS}>",
            size=2,
            terms=terms,
            watched=watched,
            shift=network.score_shift,
            **roles,
        )

    def _name(self, tensor: str) -> str:
        """A prefix keeps users' names clear of C++ keywords and of hls4ml's own."""
        return self._collected.get(tensor, f"t_{tensor}")

    def _type(self, tensor: str) -> str:
        return _fixed(self._network.bits, self._network.fractions[tensor], ",RND,SAT")

    def _add(self, kind: str, name: str, inputs: list[str], result: str, **attributes: Any) -> str:
        self.layers.append({"class_name": kind, "name": name, "inputs": inputs, **attributes})
        self.settings[name] = {"Precision": {"result": result}}
        return name

    def _add_tensor(self, kind: str, tensor: str, inputs: list[str], **attributes: Any) -> str:
        size = self._sizes[tensor]
        return self._add(
            kind, self._name(tensor), inputs, self._type(tensor), size=size, **attributes
        )

    def _add_loop(self, loop: FixedLoop) -> None:
        all_steps = dict(self._sizes)
        for tensor in loop.inner_names():
            self._sizes[tensor] //= len(loop.items)
        for state in loop.states:
            initial = [self._name(state.initial or loop.source)]
            self._add_tensor("LoopState", state.name, initial, has_initial=bool(state.initial))
        source = [self._name(loop.source)]
        self._add_tensor("LoopStart", loop.item, source, positions_data=loop.items)
        for node in loop.cell:
            self.add_node(node)
        if watched := [self._watched.pop(n.name) for n in loop.cell if n.name in self._watched]:
            name, result = f"rails_{loop.name}", self._type(loop.name)
            self._watched[loop.name] = self._add("LoopRails", name, watched, result, size=1)
        self._add_tensor("LoopCollect", loop.name, [self._name(loop.output)])
        # Outside the loop, a cell's tensor stands for all of its steps.
        read = {tensor for node in self._network.nodes for tensor in node.reads()}
        collected = {node.name: f"steps_{node.name}" for node in loop.cell if node.name in read}
        for tensor, name in collected.items():
            inputs, size = [self._name(tensor)], all_steps[tensor]
            self._add("LoopCollect", name, inputs, self._type(tensor), size=size)
        carried = [self._name(t) for state in loop.states for t in (state.next, state.name)]
        self._add("LoopEnd", f"end_{loop.name}", carried, self._type(loop.name), size=1)
        self._collected |= collected
        self._sizes = all_steps

    def _add_dense(self, node: FixedDense) -> None:
        name, result = self._name(node.name), self._type(node.name)
        sum_fraction = self._network.fractions[node.name] + node.grid_shift + node.shift
        weight_fraction = sum_fraction - self._network.fractions[node.source]
        if grid := node.grid:
            modes = f",{ROUNDING_MODES[grid.rounding]},SAT"
            result = "u" * (not grid.signed) + _fixed(grid.bits, grid.fraction, modes)
            name = f"sum_{node.name}"
        n_in, n_out = node.weights.shape
        self._add(
            "Dense" if node.patches is None else "DensePatches",
            name,
            [self._name(node.source)],
            result,
            size=self._sizes[node.name],
            n_in=n_in,
            n_out=n_out,
            positions_data=node.patches,
            keeps_zeros=node.keeps_zeros,
            weight_data=np.ldexp(node.weights, -weight_fraction),
            bias_data=np.ldexp(node.bias, -sum_fraction),
        )
        self.settings[name]["Precision"] |= {
            "weight": _fixed(max(2, signed_bits(node.weights)), weight_fraction),
            "bias": _fixed(max(2, signed_bits(node.bias)), sum_fraction),
            "accum": _fixed(max(2, signed_bits(node.bound(self._network.bits))), sum_fraction),
        }
        if node.weights.size > _MOST_UNROLLED and node.patches is None:
            self.settings[name] |= {"Strategy": "Resource", "ReuseFactor": n_in}
        if grid:
            self._add_tensor("Activation", node.name, [name], activation="linear")
