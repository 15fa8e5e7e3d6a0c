"""What the reader of each model format hands on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hls4ml_flow.data.messages import list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.old_rewrite import Scaled
from hls4ml_flow.network.graph import Graph
from hls4ml_flow.records import Floats

Forward = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Autoencoder:
    graph: Graph
    """Takes the model's own input, flattened."""
    output: Scaled
    """The reconstruction, from the graph's last node."""
    output_position: int
    """Which of the model's outputs that is."""
    normalisations: Sequence[Scaled]
    """The scaled forms of the input that the model's layers take."""
    references: Mapping[str, Forward]
    """By framework, the source's own way from rows to their reconstructions."""
    notes: Sequence[str]

    def reconstruct(self, rows: Floats) -> Floats:
        return self.output.apply(self.graph.run(rows)[self.output.tensor])


def check_feature_count(what: str, count: int, features: Sequence[str]) -> None:
    if count != len(features):
        raise FlowError(
            f"{what} takes {count} features, and the data has {len(features)}: "
            f"{list_names(features)}. Name the model's inputs, in its order, with --features, "
            "or leave columns out with --ignore."
        )
