"""What the reader of each model format hands on."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hls4ml_flow.data.messages import list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.network.builder import GraphBuilder
from hls4ml_flow.network.tensor import Tensor
from hls4ml_flow.records import Floats

MAX_PARAMETERS = 2**24
MAX_NODES = 10_000
TIME_AXES = ("first", "last")
USE_SUPPORTED_LAYERS = "Build the model from the layers in docs/models.md."

_MEAN = re.compile(r"mean|(?<![a-z])(mu|loc)(?![a-z])", re.IGNORECASE)
VARIANCE, DEVIATION = "var(?!iational)", "std|sigma|scale"
"""Patterns for the names of a Gaussian's spread."""
_SPREAD = re.compile(f"{VARIANCE}|{DEVIATION}", re.IGNORECASE)

Shape = tuple[int | None, ...]
"""Of one example, so without the batch axis. None is a free length."""


@dataclass(frozen=True)
class Options:
    arch: str | None = None
    """`file.py:Class`, for a PyTorch state dict."""
    z_mean: str | None = None
    """The name or the position of a variational model's mean, where that cannot be told."""
    output: str | None = None
    """The same for the reconstruction."""
    time_axis: str | None = None
    """One of `TIME_AXES`: where a window's rows lie in the model's input."""
    # The rest is for PyTorch modules, which do not record the shapes of their inputs.
    window: int | None = None
    features: Sequence[str] | None = None
    input_shape: Sequence[int] | None = None
    is_half: bool = False
    """Whether this is an encoder or a decoder alone."""
    latents: Sequence[Sequence[tuple[int, ...]]] | None = None
    """For a decoder, each list of input shapes that its encoder could give it."""


class Unsupported(NamedTuple):
    piece: str
    """Such as "Softmax" or "LSTM with peepholes"."""
    where: str
    """The layer's name."""
    remedy: str = USE_SUPPORTED_LAYERS


@dataclass(frozen=True)
class Blocked:
    """Stands for a tensor that cannot be computed, with everything that is in its way."""

    causes: frozenset[Unsupported]
    shape: Shape | None = None
    """On an output, if the file says. It spares the user complaints about unused outputs."""


def blocked_by(values: Iterable[Any], *own: Unsupported) -> Blocked | None:
    """What blocks a layer with these inputs and these faults of its own, if anything does."""
    causes = {cause for value in values if isinstance(value, Blocked) for cause in value.causes}
    return Blocked(frozenset({*causes, *own})) if causes or own else None


Outputs = list[tuple[str, Tensor | Blocked]]
Forward = Callable[[Sequence[Floats], int], Floats]
"""From a batch for each input, and an output's position, to that output's batch, with z = mean."""


@dataclass(frozen=True)
class Source:
    """One model file, opened."""

    what: str
    """The name that messages give it."""
    inputs: Sequence[tuple[str, Shape]]
    trace: Callable[[GraphBuilder, Sequence[Tensor]], Outputs]
    """Adds the model's layers, given one example of each input. It is called several times.

    Outputs have no batch axis either. Where the model draws a sample, the mean takes its place and
    is added to `builder.samples`. Assumptions go to `builder.notes`.
    """
    references: Mapping[str, Forward] = field(default_factory=dict)
    """By framework, the model's own forward pass."""
    is_transposable: bool = False
    """Whether opening it with time last gives another shape of input, which it takes as well."""


def check_limits(what: str, *, parameters: int = 0, nodes: int = 0) -> None:
    if parameters > MAX_PARAMETERS or nodes > MAX_NODES:
        raise FlowError(
            f"{what} is past the limits of {MAX_PARAMETERS:,} parameters and {MAX_NODES:,} nodes. "
            "Use a smaller model."
        )


def choose_mean(
    names: Sequence[str], options: Options, what: str, among: Sequence[int] | None = None
) -> int:
    """Which of a latent's tensors, known by these names, is the mean."""
    named = {at: names[at] for at in among or range(len(names))}
    if options.z_mean is not None:
        for at, name in named.items():
            if str(options.z_mean) in {name, str(at)}:
                return at
    else:
        means = [at for at, name in named.items() if _MEAN.search(name)]
        others = [at for at, name in named.items() if not _SPREAD.search(name)]
        for found in (means, others, [at for at in means if at in others]):
            if len(found) == 1:
                return found[0]
    raise FlowError(
        f"Which of {list_names(list(named.values()))} is the latent mean of {what} cannot be told. "
        "Give its name, or its position from 0, with --z-mean."
    )


def refusal(causes: Iterable[Unsupported], what: str) -> FlowError:
    """One message that names every unsupported piece."""
    places, remedies = defaultdict(list), []
    for piece, where, remedy in sorted(causes):
        places[piece].append(where or "an unnamed node")
        remedies += [] if remedy in remedies else [remedy]
    listing = "; ".join(f"{piece} at {list_names(at, most=3)}" for piece, at in places.items())
    return FlowError(f"{what} has unsupported pieces: {listing}. {' '.join(remedies)}")
