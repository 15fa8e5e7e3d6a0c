"""An encoder and a decoder from two files, of any formats, as one model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.source import (
    Blocked,
    Forward,
    Options,
    Outputs,
    Shape,
    Source,
    blocked_by,
    choose_mean,
)
from hls4ml_flow.importers.variational import deviation_from
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.tensor import Tensor
from hls4ml_flow.records import Floats


def join(encoder: Source, decoder: Source, options: Options) -> Source:
    """A decoder's further inputs are the encoder's conditions, or else its further outputs."""
    halves = _Halves(encoder, decoder, options)
    references = {
        first if first == second else f"{first} and {second}": halves.forward(first, second)
        for first in encoder.references
        for second in decoder.references
        if first == second or not encoder.references.keys() & decoder.references.keys()
    }
    what = f"{encoder.what} with {decoder.what}"
    return Source(what, encoder.inputs, halves.trace, references, encoder.is_transposable)


def _fits(value: Tensor | Blocked, shape: Shape) -> bool:
    if isinstance(value, Blocked):
        return True
    known = math.prod(filter(None, shape))
    return value.size % known == 0 if None in shape else value.size == known


@dataclass
class _Halves:
    encoder: Source
    decoder: Source
    options: Options
    passed: list[int] = field(default_factory=list)
    """The encoder's outputs that the decoder takes, known once they have been traced."""
    shapes: list[tuple[int, ...]] = field(default_factory=list)

    def trace(self, builder: GraphBuilder, inputs: Sequence[Tensor]) -> Outputs:
        outputs, wanted = self.encoder.trace(builder, inputs), len(self.decoder.inputs)
        if wanted in {1, len(inputs)}:
            self.passed = [self._latent(builder, outputs)]
        else:
            self.passed = list(range(len(outputs)))
        values = [*(outputs[at][1] for at in self.passed), *inputs[1:]][:wanted]
        shapes = [shape for _, shape in self.decoder.inputs]
        if len(values) != wanted or not all(map(_fits, values, shapes)):
            raise self._misfit(outputs)
        blocked = blocked_by(values)
        if blocked and any(None in shape for shape in shapes):
            return [("output", blocked)]
        given = [self._shaped(builder, *pair) for pair in zip(values, shapes, strict=True)]
        self.shapes = [x.shape for x in given]
        results = self.decoder.trace(builder, given)
        return [(name, blocked_by([blocked, value]) or value) for name, value in results]

    def forward(self, first: str, second: str) -> Forward:
        def run(inputs: Sequence[Floats], position: int) -> Floats:
            latents = [self.encoder.references[first](inputs, at) for at in self.passed]
            given = zip([*latents, *inputs[1:]], self.shapes, strict=False)
            return self.decoder.references[second]([x.reshape(-1, *s) for x, s in given], position)

        return run

    def _shaped(self, builder: GraphBuilder, value: Tensor | Blocked, shape: Shape) -> Tensor:
        if isinstance(value, Blocked):  # A stand-in, so that the decoder's faults are found too.
            return builder.input[np.zeros([size or 1 for size in shape], np.int64)]
        return value if shape.count(None) > 1 else value.reshape(*(size or -1 for size in shape))

    def _latent(self, builder: GraphBuilder, outputs: Outputs) -> int:
        shape = self.decoder.inputs[0][1]
        fitting = {at: value for at, (_, value) in enumerate(outputs) if _fits(value, shape)}
        tensors = {at: value for at, value in fitting.items() if isinstance(value, Tensor)}
        if not fitting:
            raise self._misfit(outputs)
        for at, value in tensors.items():
            if any(value.reshape(-1).equals(mean.reshape(-1)) for mean, _ in builder.samples):
                return at
        if blocked := fitting.keys() - tensors.keys():  # Passing it on reports what blocks it.
            return min(blocked)
        if len(fitting) == 1:
            return min(fitting)
        names = [name for name, _ in outputs]
        mean = choose_mean(names, self.options, self.encoder.what, among=list(tensors))
        builder.notes.append(f"The decoder is given the encoder's {names[mean]!r}, as z = mean.")
        others = [at for at, value in tensors.items() if not value.equals(tensors[mean])]
        if len(others) == 1:
            (other,) = others
            deviation = deviation_from(builder, names[other], tensors[other])
            builder.samples.append((tensors[mean], deviation))
        return mean

    def _misfit(self, outputs: Outputs) -> FlowError:
        gives = ", ".join(str(value.shape) for _, value in outputs)
        takes = ", ".join(str(shape) for _, shape in self.decoder.inputs)
        return FlowError(
            f"{self.encoder.what} gives {gives}, and {self.decoder.what} takes {takes}. "
            "Give the encoder as the model, and its own decoder with --decoder."
        )
