"""One ONNX node with the values of its inputs.

A computed value is a `Tensor` with its batch axis, along which all examples have equal addresses.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.tensor import Tensor, UnsupportedUseError
from hls4ml_flow.records import Floats

FLOAT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
TRAINING_MODE = "in training mode"
ACROSS_THE_BATCH = "across the examples of a batch"
_WEIGHT_NAME = re.compile(r"(.+?)[./](weight|kernel|(MatMul|Conv2D)/ReadVariableOp)\b.*")


@dataclass(frozen=True)
class Walk:
    """What the nodes of one pass through a graph share."""

    builder: GraphBuilder
    opsets: dict[str, int]
    values: dict[str, Any]
    """Tensors, constant arrays, noise, `Blocked`, and None for an input left out."""
    producers: dict[str, onnx.NodeProto]
    is_quantized: bool
    substitutes: dict[str, list[onnx.NodeProto]]
    """By first output, what ONNX Runtime runs in place of a node."""

    def run(self, nodes: Sequence[onnx.NodeProto], feeds: dict[str, Any]) -> list[NDArray[Any]]:
        """The last node's results on arrays."""
        outputs = [onnx.ValueInfoProto(name=name) for name in nodes[-1].output if name]
        graph = onnx.helper.make_graph(nodes, "nodes", [], outputs)
        results: Any = ReferenceEvaluator(graph, opsets=self.opsets).run(None, feeds)
        return [np.asarray(result) for result in results]


@dataclass(frozen=True)
class Call:
    node: onnx.NodeProto
    inputs: list[Any]
    walk: Walk

    @property
    def builder(self) -> GraphBuilder:
        return self.walk.builder

    @property
    def label(self) -> str:
        """The layer's name, which exporters leave on its weights or on the node."""
        has_weights = self.node.op_type in {"Gemm", "MatMul", "Conv", "ConvTranspose"}
        if has_weights and (match := _WEIGHT_NAME.fullmatch(self.node.input[1][-200:])):
            return match[1]
        name = re.sub(rf"^node_|(?<=.)/{self.node.op_type}$", "", self.node.name)
        # PyTorch's scopes repeat their parents: /decoder/decoder.0
        name = re.sub(r"/([^/]+)(?=/\1\.)", "", name[-200:])
        return name if name.strip("/") else self.node.op_type

    def attribute(self, name: str, default: Any = None) -> Any:
        found = (onnx.helper.get_attribute_value(a) for a in self.node.attribute if a.name == name)
        value = next(found, default)
        return value.decode() if isinstance(value, bytes) else value

    def given(self, position: int) -> Any:
        return self.inputs[position] if position < len(self.inputs) else None

    def tensor(self, position: int) -> Tensor:
        return Tensor.of(self.inputs[position])

    def tensors(self) -> list[Tensor]:
        return [Tensor.of(value) for value in self.inputs]

    def signal(self) -> Tensor:
        """The first input, of an operator whose other inputs must be constants."""
        for position in range(1, len(self.inputs)):
            self.constant(position)
        return self.tensor(0)

    def constant(self, position: int, default: float = 0.0) -> Floats:
        value = self.given(position)
        if isinstance(value, Tensor):
            raise UnsupportedUseError("with a computed value where a constant should be")
        return np.asarray(default if value is None else value, np.float64)

    def setting(self, position: int, name: str, default: Any = None) -> Any:
        """What newer opsets give as an input, and older ones as an attribute."""
        if self.given(position) is None or not self.constant(position).size:
            return self.attribute(name, default)
        return self.inputs[position].tolist()

    def evaluate(self, inputs: Sequence[Any]) -> list[NDArray[Any]]:
        """Run the node on arrays."""
        return self.walk.run([self.node], dict(zip(self.node.input, inputs, strict=True)))

    def substitute(self, *nodes: onnx.NodeProto) -> None:
        self.walk.substitutes[self.node.output[0]] = list(nodes)


def is_repeated(x: Tensor, axis: int) -> bool:
    return x.equals(x.take([0], axis).broadcast_to(x.shape))


def one_example(x: Tensor, batch_axis: int = 0) -> Tensor:
    if not is_repeated(x, batch_axis):
        raise UnsupportedUseError(ACROSS_THE_BATCH)
    return x.take(0, batch_axis)
