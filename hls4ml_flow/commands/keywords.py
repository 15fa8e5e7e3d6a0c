"""The keywords that several commands share."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from hls4ml_flow.data.dataset import RoleOptions
from hls4ml_flow.data.paths import expanded_if_path
from hls4ml_flow.data.planning import SpectrumOptions, WaveformOptions, given_among
from hls4ml_flow.importers.scaler import Scaler

_MAY_BE_PATHS = ("decoder", "arch", "scaler")


class FeatureOptions(RoleOptions, SpectrumOptions, total=False):
    """Of `features`."""


class DataOptions(RoleOptions, WaveformOptions, total=False):
    """Of every command that learns from data."""


class ModelOptions(TypedDict, total=False):
    """How to read a model. docs/models.md explains them."""

    decoder: Any
    arch: str | None
    input_shape: Sequence[int] | None
    window: int | None
    time_axis: str | None
    output: str | None
    z_mean: str | None


class ImportOptions(ModelOptions, total=False):
    scaler: Scaler | None
    kl_weight: float | None


class MonitorOptions(DataOptions, ImportOptions, total=False):
    """Of `build` and `explore`."""

    threshold: float | None
    false_alarm_rate: float | None


def refuse_unknown(command: str, options: Mapping[str, object], kind: type) -> None:
    """As Python would, were the keywords of the TypedDict `kind` in the signature."""
    if unknown := [name for name in options if name not in kind.__annotations__]:
        raise TypeError(f"{command}() got an unexpected keyword argument {unknown[0]!r}")


def for_importer(options: Mapping[str, object]) -> dict[str, Any]:
    """Those of the `ImportOptions` that are set."""
    return {
        name: expanded_if_path(options[name]) if name in _MAY_BE_PATHS else options[name]
        for name in given_among(options, ImportOptions)
    }
