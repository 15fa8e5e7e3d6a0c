"""Finding where a variational model draws its sample, and taking the mean there instead."""

import re
from typing import Any

from hls4ml_flow.importers.keras.call import Call
from hls4ml_flow.importers.keras.file import Json
from hls4ml_flow.importers.keras.legacy import references, tensor
from hls4ml_flow.importers.source import Options, choose_mean
from hls4ml_flow.importers.variational import deviation_from
from hls4ml_flow.network.tensor import Tensor

TAKE_MEAN = "TakeMean"
"""The class that stands in for a sampling layer. It takes the mean, then the spread."""

_SAMPLER = re.compile("sampl(?:e|ing|er)|repar", re.IGNORECASE)
_RESIZER = re.compile("(?:up|down|sub|re)_?sampl", re.IGNORECASE)


def replace_custom_sampler(
    entry: Json, layers: dict[str, Json], options: Options, what: str
) -> tuple[Json, str] | None:
    """The stand-in for a custom layer that draws from two tensors, and a note that says so."""
    calls = [list(references(call)) for call in entry["inbound_nodes"]]
    if {len(call) for call in calls} != {2}:
        return None
    kind, names = entry["class_name"], [_origin(reference, layers) for reference in calls[0]]
    is_sampler = _SAMPLER.search(kind) and not _RESIZER.search(kind)
    if not is_sampler and options.z_mean not in names:
        return None
    at = choose_mean(names, options, what)
    mean, spread = names[at], names[1 - at]
    note = (
        f"The custom layer {entry['name']} ({kind}) is assumed to draw a Gaussian sample with the "
        f"mean {mean} and the spread {spread}. The hardware uses z = {mean}."
    )
    return _stand_in(entry, [[call[at], call[1 - at]] for call in calls], spread), note


def replace_random_normal(entry: Json, layers: dict[str, Json]) -> tuple[Json, str] | None:
    """The same for `mean + deviation * tf.random.normal(...)`, which Keras 2 records."""
    for mean, scaled in _operand_orders(entry, "Add"):
        for deviation, noise in _operand_orders(layers[scaled[0]], "Multiply"):
            source = layers[noise[0]]
            settings = source["inbound_nodes"][0]["kwargs"] if source["inbound_nodes"] else {}
            is_standard = (settings.get("mean", 0), settings.get("stddev", 1)) == (0, 1)
            if source["class_name"] == "tf.random.normal" and is_standard:
                note = f"The sample at {entry['name']} is replaced by its mean: z = {mean[0]}."
                return _stand_in(entry, [[mean, deviation]], "std"), note
    return None


def take_mean(call: Call) -> Tensor:
    mean, spread = call.args
    deviation = deviation_from(call.builder, call.layer.spread, spread)
    call.builder.samples.append((mean[0], deviation[0]))
    return mean


def _origin(reference: list[Any], layers: dict[str, Json]) -> str:
    """The name of the layer that computes a tensor, inside any nested model."""
    config = layers[reference[0]]["config"]
    if "output_layers" not in config:
        return str(reference[0])
    inner = list(references(config["output_layers"]))[reference[2]]
    return _origin(inner, {layer["name"]: layer for layer in config["layers"]})


def _operand_orders(entry: Json, kind: str) -> list[list[Any]]:
    operands = list(references(entry["inbound_nodes"]))
    is_match = entry["class_name"] == kind and len(operands) == 2
    return [operands, operands[::-1]] if is_match else []


def _stand_in(entry: Json, calls: list[list[Any]], spread_name: str) -> Json:
    return {
        "class_name": TAKE_MEAN,
        "name": entry["name"],
        "config": {"name": entry["name"], "spread": spread_name},
        "inbound_nodes": [{"args": [*map(tensor, call)], "kwargs": {}} for call in calls],
    }
