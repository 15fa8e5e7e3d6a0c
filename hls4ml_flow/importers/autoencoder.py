"""A model as a map from windows of rows to their reconstructions, whatever its format."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hls4ml_flow.data.messages import list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.layout import Layout
from hls4ml_flow.importers.source import (
    VARIANCE,
    Blocked,
    Options,
    Outputs,
    Source,
    Unsupported,
    blocked_by,
    refusal,
)
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.graph import INPUT, Dense, Graph, apply_node, every_node, run_nodes
from hls4ml_flow.network.tensor import Tensor
from hls4ml_flow.records import Floats, Ints

_RECONSTRUCTION = re.compile(r"recon|hat|decod", re.IGNORECASE)
_ABOUT_IT = re.compile(f"err|loss|score|resid|diff|{VARIANCE}|std|sigma", re.IGNORECASE)
"""As in `reconstruction_error` and `decoder_log_var`, which have its size too."""


class UnsupportedModelError(FlowError):
    def __init__(self, causes: frozenset[Unsupported], what: str) -> None:
        super().__init__(*refusal(causes, what).args)
        self.causes = sorted(causes)


@dataclass(frozen=True)
class Traced:
    builder: GraphBuilder
    outputs: Outputs
    position: int
    """Which of the outputs is the reconstruction."""
    order: Ints
    """The elements of that output in the data's order: shape (rows, reconstructed features)."""

    @property
    def reconstruction(self) -> Tensor:
        output = self.outputs[self.position][1]
        assert isinstance(output, Tensor)
        return output.reshape(-1)[self.order]


@dataclass(frozen=True)
class Autoencoder:
    source: Source
    layout: Layout
    options: Options

    def trace(self, gain: Floats | float = 1.0, offset: Floats | float = 0.0) -> Traced:
        """The layers, in a new builder whose input is given this gain and offset per feature."""
        layout = self.layout
        builder = GraphBuilder(layout.size)
        table = builder.input.reshape(layout.window, -1).then(gain, offset).reshape(-1)
        outputs = self.source.trace(builder, [table[at] for at in layout.positions])
        position = self._choose_output(builder, outputs)
        output, at = outputs[position][1], layout.positions[0].squeeze()
        assert isinstance(output, Tensor)
        if at.shape != output.addresses.squeeze().shape == at.T.shape:
            at = at.T
        return Traced(builder, outputs, position, np.argsort(at, None).reshape(layout.window, -1))

    @cached_property
    def plain(self) -> Traced:
        """Takes the model's own input."""
        return self.trace()

    @cached_property
    def _finished(self) -> tuple[Graph, list[str]]:
        traced = self.trace()
        return traced.builder.finish([traced.reconstruction])

    @property
    def graph(self) -> Graph:
        return self._finished[0]

    @property
    def is_quantized(self) -> bool:
        nodes = (node for node, _ in every_node(self.graph.nodes))
        return any(isinstance(node, Dense) and (node.exact or node.grid) for node in nodes)

    @property
    def notes(self) -> list[str]:
        traced = self.plain
        notes = list(dict.fromkeys(traced.builder.notes))
        if (count := len(traced.outputs)) > 1:
            name = traced.outputs[traced.position][0]
            notes.append(f"Of the model's {count} outputs, {name!r} is the reconstruction.")
        if traced.builder.samples and not any(" z = " in note for note in notes):
            notes.append("The model draws a random sample, and is deployed with z = mean.")
        return notes

    def reconstruct(self, windows: Floats, apply: Callable[..., Floats] = apply_node) -> Floats:
        graph, (name,) = self._finished
        return run_nodes(graph.nodes, {INPUT: windows}, apply)[name]

    def reference(self, framework: str, windows: Floats) -> Floats:
        """The same, by the source's own forward pass."""
        inputs = [windows[:, at] for at in self.layout.positions]
        output = self.source.references[framework](inputs, self.plain.position)
        return np.asarray(output, np.float64).reshape(len(windows), -1)[:, self.plain.order.ravel()]

    def _choose_output(self, builder: GraphBuilder, outputs: Outputs) -> int:
        """The one output that has the input's size, or failing that the name."""
        what, size = self.source.what, self.layout.positions[0].size

        def may_be_it(value: Tensor | Blocked) -> bool:
            if isinstance(value, Blocked):
                shape = value.shape
                return shape is None or None in shape or math.prod(filter(None, shape)) == size
            return value.size == size and value.addresses.max() >= builder.input.size

        names = [name for name, _ in outputs]
        fitting = [at for at, (_, value) in enumerate(outputs) if may_be_it(value)]
        if (wanted := self.options.output) is not None:
            fitting = [at for at in fitting if str(wanted) in {names[at], str(at)}]
            if not fitting:
                raise FlowError(
                    f"--output is {wanted!r}, which is no reconstruction among the outputs "
                    f"{list_names(names)} of {what}. Give a name, or a position from 0."
                )
        named = [at for at in fitting if _RECONSTRUCTION.search(names[at])]
        fitting = [at for at in named if not _ABOUT_IT.search(names[at])] or fitting
        if blocked := blocked_by(outputs[at][1] for at in fitting or range(len(outputs))):
            raise UnsupportedModelError(blocked.causes, what)
        if not fitting:
            remedy = "Export the encoder and decoder together, without a score, or give --decoder."
            if len(inputs := [name for name, _ in self.source.inputs]) > 1:
                remedy += f" The features must be the first of its inputs: {list_names(inputs)}."
            raise FlowError(
                f"No output of {what} is a reconstruction of its {size} inputs. {remedy}"
            )
        if len(fitting) > 1:
            raise FlowError(
                f"Any of the outputs {list_names([names[at] for at in fitting])} of {what} could "
                "be the reconstruction. Give its name, or its position from 0, with --output."
            )
        return fitting[0]
