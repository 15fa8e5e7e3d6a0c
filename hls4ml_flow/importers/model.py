"""A user's trained autoencoder, as a network that scores rows."""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.autoencoder import Autoencoder, UnsupportedModelError
from hls4ml_flow.importers.check import check_import
from hls4ml_flow.importers.column_order import order_note
from hls4ml_flow.importers.fit import Affine, choose_reading, doubt, fit_note, layout_note
from hls4ml_flow.importers.layout import lay_out, lay_out_alone
from hls4ml_flow.importers.opening import NOMINAL_WINDOW, Model, naming_damage, open_model
from hls4ml_flow.importers.samples import sample_windows
from hls4ml_flow.importers.scaler import Scaler, read_scaler
from hls4ml_flow.importers.score import add_score, plain_score
from hls4ml_flow.importers.source import Options, Unsupported
from hls4ml_flow.network.graph import Dense, Graph, Network, every_node
from hls4ml_flow.records import Floats


@dataclass(frozen=True)
class Imported:
    network: Network
    """Takes `(x - mean) / scale` of `window` rows, oldest first, one after another."""
    mean: Floats
    scale: Floats
    notes: list[str]
    """What was assumed, to be shown to the user."""
    window: int = 1


@dataclass(frozen=True)
class Structure:
    network: Network | None
    """In the model's own units. There is none if a piece is unsupported."""
    input_shapes: list[tuple[int, ...]]
    """The model's own, without the batch axis."""
    window: int
    features: int
    unsupported: list[Unsupported]
    notes: list[str]


def import_model(
    model: Model,
    dataset: Dataset,
    *,
    scaler: Scaler | None = None,
    decoder: "Model | None" = None,
    arch: str | None = None,
    window: int | None = None,
    kl_weight: float = 0.0,
    z_mean: str | None = None,
    output: str | None = None,
    input_shape: Sequence[int] | None = None,
    time_axis: str | None = None,
) -> Imported:
    """Convert a model, and check it against the original on `dataset`. See docs/models.md.

    The network's score is the mean squared error between the model's input and its reconstruction,
    plus `kl_weight` times the KL divergence of its latent.
    """
    if not 0 <= kl_weight < math.inf:
        raise FlowError(f"--kl-weight is {kl_weight:g}. Give a finite value of 0 or more.")
    features = dataset.feature_names
    options = Options(arch, z_mean, output, time_axis, window, features, input_shape)
    with naming_damage(model):
        readings = _candidates(model, decoder, features, options)
        mean, scale = read_scaler(scaler, features)
        window = readings[0].layout.window
        widest = max(max(reading.graph.sizes().values()) for reading in readings)
        raw_rows, raw_healthy = sample_windows(dataset, window, widest)
        scaling = Affine(scale, mean).inverse()
        rows, healthy = scaling.apply(raw_rows), scaling.apply(raw_healthy)
        autoencoder, fit, reading_notes = choose_reading(readings, healthy)
        scorer = add_score(autoencoder, fit, kl_weight)
        check_import(autoencoder, scorer, rows, healthy)
        notes = [*autoencoder.notes, *scorer.notes, *reading_notes, fit_note(fit)]
        notes += order_note(autoencoder, fit, raw_healthy, scaling, features, scorer.network.macs())
    inner = scorer.model_input
    notes += _conditions_note(autoencoder, features)
    return Imported(scorer.network, mean + scale * inner.offset, scale * inner.gain, notes, window)


def read_structure(
    model: Model,
    *,
    decoder: "Model | None" = None,
    arch: str | None = None,
    window: int | None = None,
    z_mean: str | None = None,
    output: str | None = None,
    input_shape: Sequence[int] | None = None,
    time_axis: str | None = None,
) -> Structure:
    """What can be told without data. Nothing is compared with the source framework."""
    options, notes = Options(arch, z_mean, output, time_axis, window, None, input_shape), []
    with naming_damage(model):
        source = open_model(model, decoder, options)
        if window is None and any(None in shape for _, shape in source.inputs):
            window = NOMINAL_WINDOW
            notes.append(f"The model takes any length. This is for {window}: set it with --window.")
        layout, *others = lay_out_alone(source, window, time_axis)
        notes += layout_note(layout, doubt(others[0]) if others else "")
        autoencoder = Autoencoder(source, layout, options)
        sizes = [at.shape for at in layout.positions], layout.window, layout.features
        try:
            _check_finite(autoencoder.graph, source.what)
        except UnsupportedModelError as error:
            return Structure(None, *sizes, error.causes, notes)
        return Structure(plain_score(autoencoder).network, *sizes, [], notes + autoencoder.notes)


def _candidates(
    model: Model, decoder: "Model | None", features: Sequence[str], options: Options
) -> list[Autoencoder]:
    """The model with time first, time last or both, as far as only the data can tell."""
    source = open_model(model, decoder, options)
    layouts = lay_out(source, features, options.window, options.time_axis)
    readings = [Autoencoder(source, layout, options) for layout in layouts]
    _check_finite(readings[0].graph, source.what)
    if source.is_transposable and len(readings) == 1:
        with suppress(FlowError):  # Then only the first shape works.
            time_last = dataclasses.replace(options, time_axis="last")
            other = open_model(model, decoder, time_last)
            layout = lay_out(other, features, options.window, None)[-1]
            reading = Autoencoder(other, layout, options)
            _check_finite(reading.graph, other.what)
            readings += [reading] if layout.rows_last else []
    return readings


def _conditions_note(model: Autoencoder, features: Sequence[str]) -> list[str]:
    """A framework may order its inputs by name, so the user is shown which gets what."""
    further = []
    for (name, _), positions in zip(
        model.source.inputs[1:], model.layout.positions[1:], strict=True
    ):
        columns = [features[at] for at in np.unique(positions % len(features))]
        further.append(f"{name!r} takes {list_names(columns)}")
    note = f"The model's further inputs are not reconstructed: {'; '.join(further)}."
    return [note] if further else []


def _check_finite(graph: Graph, what: str) -> None:
    for node, _ in every_node(graph.nodes):
        if isinstance(node, Dense) and not np.isfinite(np.vstack([node.weights, node.bias])).all():
            raise FlowError(
                f"{what} has NaN or infinite weights at layer {node.name}. Check that training "
                "converged, and that no feature is divided by a deviation of zero."
            )
