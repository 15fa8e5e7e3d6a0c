"""Dense autoencoders as ONNX files, made without a training framework, for examples and tests."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from hls4ml_flow.records import Floats

Layer = tuple[Floats, Floats, str | None]
"""Weights of shape (inputs, outputs), a bias, and the ONNX operator of the activation."""


def random_layers(sizes: Sequence[int], activation: str = "Relu", seed: int = 0) -> list[Layer]:
    """An untrained network. Latency and area depend on the shape, not on what was learnt."""
    rng = np.random.default_rng(seed)
    layers: list[Layer] = [
        (rng.normal(0, (2 / n_in) ** 0.5, (n_in, n_out)), rng.normal(0, 0.1, n_out), activation)
        for n_in, n_out in pairwise(sizes)
    ]
    return [*layers[:-1], (*layers[-1][:2], None)]


def save_onnx(layers: Sequence[Layer], path: Path) -> Path:
    nodes, constants, tensor = [], [], "x"
    for number, (weights, bias, activation) in enumerate(layers, start=1):
        name = f"dense{number}"
        arrays = {f"{name}.weight": weights, f"{name}.bias": bias}
        constants += [numpy_helper.from_array(a.astype(np.float32), n) for n, a in arrays.items()]
        nodes.append(helper.make_node("Gemm", [tensor, *arrays], [name], name=name))
        tensor = name
        if activation:
            tensor = f"{activation.lower()}{number}"
            nodes.append(helper.make_node(activation, [name], [tensor], name=tensor))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", size])]
        for name, size in (("x", len(layers[0][0])), (tensor, len(layers[-1][1])))
    ]
    graph = helper.make_graph(nodes, "autoencoder", ends[0], ends[1], constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path
    )
    return path
