"""Users' data, read into a `Dataset` by the roles of its columns."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.console import say
from hls4ml_flow.data.clocks import is_counter
from hls4ml_flow.data.columns import MAX_FEATURES, distinct
from hls4ml_flow.data.dataset import Dataset, Roles
from hls4ml_flow.data.floors import with_floors
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.data.names import Names, check_roles, default_features, named_chunks
from hls4ml_flow.data.scratch import open_scratch
from hls4ml_flow.data.sources import CHUNK_CELLS, Source, chunk_slices, open_chunks, open_tables
from hls4ml_flow.data.waveforms import read_as_trained
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Floats, Ints


def read_dataset(source: Source, roles: Roles, *, labels_optional: bool = False) -> Dataset:
    """Read every row of `source`, in order. Several files follow one another.

    If the roles have a spectrum, the source is waveforms and each row is a window of them. With
    `labels_optional`, a file may lack the label column, and its rows then count as healthy.
    """
    if isinstance(source, Dataset):
        return _conforming(source, roles)
    check_roles(roles)
    if roles.spectrum:
        windowed = read_as_trained(source, roles, labels_optional=labels_optional)
        return windowed.dataset(roles.spectrum)
    with open_scratch() as scratch:
        tables = [Names(table) for table in open_tables(source, scratch)]
        return dataset_of(tables, roles, labels_optional=labels_optional)


def read_chunks(
    source: Source, roles: Roles, named_states: Collection[str] = ()
) -> Iterator[Dataset]:
    """The rows of `read_dataset`, some at a time. The roles must name the features.

    `named_states` are the conditions that are text even where they look like numbers.
    """
    if isinstance(source, Dataset):
        rows = _conforming(source, roles)
        yield from map(rows.take, chunk_slices(len(rows), len(rows.feature_names), CHUNK_CELLS))
    elif roles.spectrum:
        yield from read_as_trained(source, roles, (), named_states).chunks(roles.spectrum)
    else:
        with open_scratch() as scratch:
            for chunks in open_chunks(source, scratch, CHUNK_CELLS):
                for chunk in named_chunks(chunks):
                    yield dataset_of([chunk], roles, named_states)


def read_columns(
    source: Source, names: Sequence[str], roles: Roles | None = None
) -> dict[str, Floats]:
    """Numeric columns, with the same rows as `read_dataset` gives for these `roles`."""
    if roles and roles.spectrum:
        windowed = read_as_trained(source, roles, names)
        columns = {name: windowed.column(name) for name in names}
        if texts := [name for name, values in columns.items() if values.dtype.kind == "U"]:
            raise FlowError(f"Column {texts[0]!r} holds text. Give it as numbers.")
        return {name: values.astype(float) for name, values in columns.items()}
    with open_scratch() as scratch:
        tables = [Names(table) for table in open_tables(source, scratch)]
        return {name: np.concatenate([table.numbers(name) for table in tables]) for name in names}


def dataset_of(
    tables: Sequence[Names],
    roles: Roles,
    named_states: Collection[str] = (),
    labels_optional: bool = False,
) -> Dataset:
    names = roles.features or _without_counters(default_features(tables, roles), tables, roles)
    if len(names) > MAX_FEATURES:
        raise FlowError(
            f"There are {len(names)} features, and the limit is {MAX_FEATURES}. "
            "Choose fewer with --features or --ignore."
        )
    features = [table.matrix(table.feature_columns(names, roles)) for table in tables]
    labels = [
        table.labels(None if labels_optional and table.lacks(roles.label) else roles.label)
        for table in tables
    ]
    return Dataset(
        tuple(names),
        features[0] if len(features) == 1 else np.concatenate(features),
        {name: _condition(tables, name, name in named_states) for name in roles.conditions},
        None if roles.unit is None else np.concatenate([t.words(roles.unit) for t in tables]),
        np.concatenate(labels),
    )


def _without_counters(names: list[str], tables: Sequence[Names], roles: Roles) -> list[str]:
    """A clock never returns to the values that were learned, so every later row would alarm."""
    machines = [(table, _rows_by_machine(table, roles)) for table in tables]

    def counts(name: str) -> bool:
        columns = [(table.find(name).numbers, runs) for table, runs in machines if table.has(name)]
        return is_counter([values[rows] for values, runs in columns for rows in runs])

    if not (counters := list(filter(counts, names))):
        return names
    cause = f"runs one way like a time or an index: {list_names(counters, 5)}"
    if len(counters) == len(names):
        raise FlowError(f"Each column of {tables[0].origin} {cause}. Name some with --features.")
    say(f"No feature, as it {cause}. If the model needs it, name every input with --features.")
    return [name for name in names if name not in counters]


def _rows_by_machine(table: Names, roles: Roles) -> Sequence[Ints | slice]:
    if roles.unit is None:
        return [slice(None)]
    machine = distinct(table.words(roles.unit)).position
    return np.split(np.argsort(machine, kind="stable"), np.cumsum(np.bincount(machine))[:-1])


def _conforming(dataset: Dataset, roles: Roles) -> Dataset:
    """A dataset that was read with other roles, as these would have read it."""
    if spectrum := roles.spectrum:
        own = dataset.excerpts and dataset.excerpts.spectrum.replace(floors=spectrum.floors)
        if own != spectrum:
            raise FlowError(
                "This model takes waveforms, and the Dataset holds no samples, or was measured "
                "with another spectrum. Give the waveforms themselves."
            )
        return with_floors(dataset, spectrum.floors)
    names, wanted = dataset.feature_names, roles.features or dataset.feature_names
    if names != wanted and {*names} >= {*wanted}:
        features = dataset.features[:, [names.index(name) for name in wanted]]
        return replace(dataset, feature_names=wanted, features=features, excerpts=None)
    if len(names) != len(wanted):
        raise FlowError(
            f"The Dataset has the features {list_names(names)}. Give {list_names(wanted)}."
        )
    return dataset


def _condition(tables: Sequence[Names], name: str, is_text: bool) -> NDArray[Any]:
    if is_text or any(table.find(name).holds_states() for table in tables):
        return np.concatenate([table.words(name) for table in tables])
    return np.concatenate([table.numbers(name) for table in tables])
