"""Screening a model's configuration before any framework sees it.

The result is written anew from the supported classes and plain values, so that nothing in a file
chooses which code runs.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.keras.call import ACTIVATIONS, OLD_HARD_SIGMOID
from hls4ml_flow.importers.keras.file import Json
from hls4ml_flow.importers.keras.layers import LAYERS, QKERAS_LAYERS
from hls4ml_flow.importers.keras.legacy import MODELS, TENSOR, WRAPPED, modernise, references
from hls4ml_flow.importers.keras.operations import OPERATIONS
from hls4ml_flow.importers.keras.quantizers import ACTIVATION_QUANTIZERS, WEIGHT_QUANTIZERS
from hls4ml_flow.importers.keras.sampling import (
    TAKE_MEAN,
    replace_custom_sampler,
    replace_random_normal,
)
from hls4ml_flow.importers.source import (
    USE_SUPPORTED_LAYERS,
    Options,
    Unsupported,
    check_limits,
)

_DATA = {TENSOR, "__numpy__", "__tensor__", "__tuple__", "__slice__", "__ellipsis__"}
_NO_EFFECT = re.compile(
    r".*_(initializer|regularizer|constraint)|renorm.*|dtype|autocast|implementation|synchronized|"
    r"seed|sparse|ragged|optional|shared_object_id"
)
"""Settings with no effect on inference in float32. Some hold objects, or vary by version."""
_MUST_BE_OFF = {
    "stateful": "Train it on windows, with stateful=False.",
    "time_major": "Put the batch axis first.",
    "threshold": "Use a threshold of 0.",
    "lora_rank": "Save the model and load it again, which merges the LoRA weights.",
    "quantization_config": "Save the model before model.quantize, or train it with QKeras.",
    "kernel_pruner": "Call qkeras.strip_pruning before saving.",
    "mask": "Multiply the mask into the weights.",
}
_DETERMINISTIC = "Call the layer without training=True."
_SHARED = "Keras cannot reload that either: give the model itself to the Python API."
_MAY_SAMPLE = (
    "If a custom layer draws a VAE's sample, name its mean with --z-mean. Otherwise write it with "
    "the layers in docs/keras.md."
)
_REMEDIES = {
    "Lambda": "A Lambda layer is Python bytecode, which is never run: write it with layers or "
    "keras.ops, and a VAE's sampling as a layer class named Sampling.",
    "Masking": "Leave Masking out: the hardware scores only full windows.",
    "LayerNormalization": "Use BatchNormalization, which folds into the weights.",
    **dict.fromkeys(
        ("QLSTM", "QGRU", "QSimpleRNN", "QBidirectional"),
        "Use Keras's own recurrent layers, whose precision is then searched for.",
    ),
    "RNN": "Use the LSTM, GRU or SimpleRNN layer in place of its cell.",
}


@dataclass
class Screened:
    config: Json = field(default_factory=dict)
    """Safe to hand to Keras, if nothing is unsupported."""
    unsupported: set[Unsupported] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    qkeras_names: set[str] = field(default_factory=set)
    is_changed: bool = False
    """Whether Keras computes something else from it than from the original."""


def screen(entry: Json, options: Options, what: str, *, is_keras_2: bool = False) -> Screened:
    entry = modernise(entry)
    if entry["class_name"] not in MODELS:
        raise FlowError(
            f"{what} is a subclassed model ({entry['class_name']}), whose code is not in the file. "
            "Save its encoder and its decoder as two files and use --decoder, or give the model "
            "itself to the Python API."
        )
    screener = _Screener(options, what, is_keras_2)
    screener.result.config = screener.entry(entry)
    return screener.result


class _Screener:
    def __init__(self, options: Options, what: str, is_keras_2: bool) -> None:
        self.result = Screened()
        self._options, self._what, self._is_keras_2 = options, what, is_keras_2
        self._count = 0

    def entry(self, entry: Json) -> Json:
        """A model, a layer or an operation."""
        self._count += 1
        check_limits(self._what, nodes=self._count)
        kind, config = entry["class_name"], entry["config"]
        name = str(entry.get("name") or config.get("name", kind))
        origin = self._origin(entry)
        if origin is None:
            takes_two = len([*references(entry.get("inbound_nodes"))]) == 2
            is_custom = not str(entry.get("module")).startswith(("keras", "qkeras"))
            remedy = _MAY_SAMPLE if takes_two and is_custom else USE_SUPPORTED_LAYERS
            self._refuse(kind, name, _REMEDIES.get(kind, remedy))
            return entry
        clean = {"class_name": kind, **origin}
        if kind in MODELS:
            clean["config"] = self._model(kind, config, name)
            first = clean["config"]["layers"][0]["config"]
            if kind == "Sequential" and first.get("batch_shape"):
                clean["build_config"] = {"input_shape": first["batch_shape"]}
        else:
            clean["config"] = self._settings(kind, config, name)
        has_weights = kind in MODELS or any(key.endswith("_initializer") for key in config)
        if "shared_object_id" in entry and has_weights and not self._is_keras_2:
            self._refuse("a layer shared between nested models", name, _SHARED)
        if "inbound_nodes" in entry:
            calls = self._plain(entry["inbound_nodes"], name)
            if any(call["kwargs"].get("training") for call in calls):
                self._refuse(f"{kind} with training=True", name, _DETERMINISTIC)
            clean |= {"name": name, "inbound_nodes": calls}
        return clean

    def _origin(self, entry: Json) -> Json | None:
        """Where Keras is to find the class. A user's class may have a supported one's name."""
        kind, module = entry["class_name"], entry.get("module", "")
        package = "custom" if module is None else module.partition(".")[0]
        if module == "" and "trainable" not in entry["config"]:  # An operation in an .h5 file.
            module = next((key for key in OPERATIONS if kind in OPERATIONS[key]), "")
        if kind in OPERATIONS.get(module, ()):
            return {"module": module, "registered_name": kind}
        if kind == TAKE_MEAN and self.result.is_changed:
            return {"module": None, "registered_name": kind}
        if kind in QKERAS_LAYERS and package in {"", "qkeras"}:
            self.result.qkeras_names.add(kind)
            return {"module": None, "registered_name": kind}
        if package not in {"", "keras", "tf_keras"} or ".ops." in module:
            return None
        if kind == "Functional":
            return {"module": "keras.src.models.functional", "registered_name": kind}
        if kind in {*LAYERS, "InputLayer", "Sequential"}:
            public = "keras" if kind == "Sequential" else "keras.layers"
            return {"module": public, "registered_name": None}
        return None

    def _model(self, kind: str, config: Json, name: str) -> Json:
        keys = ("name", "trainable", "input_layers", "output_layers")
        clean = {key: self._plain(config[key], name) for key in keys if key in config}
        layers = self._needed_layers(config) if kind == "Functional" else config["layers"]
        return clean | {"layers": [self.entry(layer) for layer in layers]}

    def _needed_layers(self, config: Json) -> list[Json]:
        """With stand-ins for sampling, and without the losses that Keras 2 keeps as layers."""
        layers = {layer["name"]: layer for layer in config["layers"]}
        ends = references([config["input_layers"], config["output_layers"]])
        waiting, needed = [reference[0] for reference in ends], {}
        while waiting:
            if (name := waiting.pop()) not in needed:
                needed[name] = self._without_sampling(layers[name], layers)
                waiting += [reference[0] for reference in references(needed[name]["inbound_nodes"])]
        return [needed[name] for name in layers if name in needed]

    def _without_sampling(self, entry: Json, layers: dict[str, Json]) -> Json:
        found = replace_random_normal(entry, layers)
        if self._origin(entry) is None and entry["class_name"] != "Lambda":
            found = replace_custom_sampler(entry, layers, self._options, self._what)
        if found is None:
            return entry
        self.result.is_changed = True
        self.result.notes.append(found[1])
        return found[0]

    def _settings(self, kind: str, config: Json, name: str) -> Json:
        self._check_precision(kind, config.get("dtype"), name)
        clean = {}
        for key, value in config.items():
            if key in _MUST_BE_OFF:
                if value:
                    self._refuse(f"{kind} with {key}", name, _MUST_BE_OFF[key])
            elif key in WRAPPED and value:
                clean[key] = self.entry(value)
            elif key.endswith("activation") and value:
                clean[key] = self._activation(kind, value, name)
            elif key.endswith("_quantizer") and value:
                clean[key] = self._quantizer(value, WEIGHT_QUANTIZERS, "weight quantizer", name)
            elif not _NO_EFFECT.fullmatch(key):
                clean[key] = self._plain(value, name)
        if clean.get("interpolation", "nearest") not in {"nearest", "bilinear"}:
            piece = f"{kind} with {clean['interpolation']} interpolation"
            self._refuse(piece, name, "Use nearest or bilinear interpolation.")
        return clean

    def _check_precision(self, kind: str, policy: Any, name: str) -> None:
        if isinstance(policy, dict):
            policy = policy["config"].get("mode") or policy["config"]["name"]
        if policy in {"float16", "bfloat16", "mixed_float16", "mixed_bfloat16"}:
            note = f"{self._what} computes in {policy}. It is read and checked in float32."
            self.result.is_changed = True
            self.result.notes += [] if note in self.result.notes else [note]
        elif policy not in {None, "float32", "float64"}:
            self._refuse(f"{kind} in {policy}", name, "Save the model in float32.")

    def _activation(self, kind: str, value: Any, name: str) -> Any:
        if isinstance(value, dict) and value["class_name"] == "function":
            is_builtin = value.get("module") == "keras.activations"
            value = value["config"] if is_builtin else f"custom function {value['config']}"
        if isinstance(value, dict) and value["class_name"] in LAYERS and "RNN" not in kind:
            if kind in {"LSTM", "GRU"}:
                self._refuse(f"{kind} with a layer as its activation", name)
            return self.entry(modernise(value))
        # QKeras has a hard_sigmoid of its own.
        if kind in QKERAS_LAYERS and (value == "hard_sigmoid" or str(value) not in ACTIVATIONS):
            return self._quantizer(value, tuple(ACTIVATION_QUANTIZERS), "activation", name)
        if str(value) not in ACTIVATIONS:
            self._refuse(f"the activation {_class_of(value)}", name)
        if value == "hard_sigmoid" and self._is_keras_2:
            return {"class_name": "function", "module": "builtins", "config": OLD_HARD_SIGMOID}
        return value

    def _quantizer(self, value: Any, supported: tuple[str, ...], role: str, name: str) -> Any:
        kind = _class_of(value)
        if kind not in supported:
            self._refuse(f"the {role} {kind}", name)
            return value
        self.result.qkeras_names.add(kind)
        if isinstance(value, str):
            return value.removeprefix("qkeras>")
        config = self._plain(value["config"], name)
        return {"class_name": kind, "module": None, "registered_name": kind, "config": config}

    def _plain(self, value: Any, name: str) -> Any:
        """A copy, if it holds nothing but data."""
        if isinstance(value, list | tuple):
            return [self._plain(item, name) for item in value]
        if not isinstance(value, dict):
            return value
        kind = value.get("class_name")
        if kind == "__tuple__" and "items" in value:
            return self._plain(value["items"], name)
        if "class_name" in value and kind not in _DATA:
            self._refuse(f"the object {kind}", name)
        return {key: self._plain(item, name) for key, item in value.items()}

    def _refuse(self, piece: str, name: str, remedy: str = USE_SUPPORTED_LAYERS) -> None:
        self.result.unsupported.add(Unsupported(piece, name, remedy))


def _class_of(value: Any) -> str:
    """Of an object's entry, or of QKeras's text form, such as `quantized_bits(8,0)`."""
    name = str(value["class_name"] if isinstance(value, dict) else value)
    return name.partition("(")[0].removeprefix("qkeras>")
