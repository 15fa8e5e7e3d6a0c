"""The reader of TensorFlow's SavedModel folders.

Keras 2 left its layers' configuration in them. The others hold only a graph, which goes through
tf2onnx.
"""

import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array

from hls4ml_flow.data.messages import list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.frameworks import in_batches, quiet
from hls4ml_flow.importers.keras.file import SavedKeras, check_files
from hls4ml_flow.importers.keras.reader import read_keras, read_saved
from hls4ml_flow.importers.keras.runtime import need
from hls4ml_flow.importers.onnx.reader import read_onnx
from hls4ml_flow.importers.source import Options, Source, Unsupported, refusal
from hls4ml_flow.records import Floats

_GRAPH, _METADATA, _VARIABLES = "saved_model.pb", "keras_metadata.pb", "variables"
_SAVE_AS_KERAS = "Save the model with model.save('model.keras')."
_SAVERS = ("__inference__traced_save", "__inference__traced_restore")
_ARITHMETIC = """
    Abs Add AddN AddV2 AssignSubVariableOp AssignVariableOp AvgPool BatchMatMulV2 BatchToSpaceND
    BiasAdd BroadcastTo Cast ConcatV2 Const Conv2D Conv2DBackpropInput DepthwiseConv2dNative Elu Erf
    Erfc Exp ExpandDims Fill FloorDiv FloorMod FusedBatchNormV3 GatherV2 GreaterEqual Identity
    IdentityN LeakyRelu Less MatMul Max MaxPool Maximum Mean Minimum MirrorPad Mul Neg NoOp Pack Pad
    PadV2 PartitionedCall Pow Prod RandomUniform Range ReadVariableOp RealDiv Relu Relu6 Reshape
    ResizeBilinear ResizeNearestNeighbor ReverseV2 Rsqrt SelectV2 Selu Shape Sigmoid Slice Softplus
    Softsign SpaceToBatchND Split SplitV Sqrt Square SquaredDifference Squeeze
    StatefulPartitionedCall StopGradient StridedSlice Sub Sum Tanh Tile Transpose Unpack
    LogicalAnd StatelessWhile TensorListFromTensor TensorListGetItem TensorListReserve
    TensorListSetItem TensorListStack While ZerosLike
"""
"""A graph can also read and write files, so it is loaded only if it keeps to these operations."""


def read_saved_model(path: Path, options: Options) -> Source:
    """Takes the folder, or its `saved_model.pb`. A folder may also be an unzipped `.keras`."""
    folder = path if path.is_dir() else path.parent
    if (path / "config.json").exists() and not (path / _GRAPH).exists():
        return read_keras(path, options)
    if path not in {folder, folder / _GRAPH} or not (folder / _GRAPH).is_file():
        raise FlowError(f"{path} is not a SavedModel, a folder with {_GRAPH}. {_SAVE_AS_KERAS}")
    check_files(folder, [folder / _GRAPH, folder / _METADATA, *(folder / _VARIABLES).rglob("*")])
    with quiet():
        saved_model = _serving_part(folder)
        unknown = _unknown_operations(saved_model)
        if (folder / _METADATA).exists():
            source = read_saved(_keras_2(folder), options, str(folder))
            if unknown or not source.references:
                return source
            serve = _Signature(saved_model, folder)
            # A signature does not keep the order of several inputs or outputs.
            if len(serve.inputs) > 1 or len(serve.outputs) > 1:
                return source
        elif unknown:
            causes = [Unsupported(name, "its graph", _SAVE_AS_KERAS) for name in unknown]
            raise refusal(causes, str(folder))
        else:
            serve = _Signature(saved_model, folder)
            source = read_onnx(serve.to_onnx(str(folder)), str(folder))
    return replace(source, references={**source.references, "TensorFlow": serve.forward})


def _serving_part(folder: Path) -> Any:
    """The file without its code for saving and restoring, which loading does not need."""
    message = need("tensorflow.core.protobuf.saved_model_pb2").SavedModel
    saved_model = message.FromString((folder / _GRAPH).read_bytes())
    meta, *others = saved_model.meta_graphs
    if others or not meta.object_graph_def.nodes:
        raise FlowError(f"{folder} is in TensorFlow 1's format. {_SAVE_AS_KERAS}")
    nodes, functions = meta.graph_def.node, meta.graph_def.library.function
    for at in reversed(range(len(nodes))):
        if nodes[at].op != "Const":
            del nodes[at]
    for at in reversed(range(len(functions))):
        if functions[at].signature.name.startswith(_SAVERS):
            del functions[at]
    return saved_model


def _unknown_operations(saved_model: Any) -> set[str]:
    functions = saved_model.meta_graphs[0].graph_def.library.function
    used = {node.op for function in functions for node in function.node_def}
    return used - set(_ARITHMETIC.split())


def _keras_2(folder: Path) -> SavedKeras:
    """From the metadata and the checkpoint, neither of which is run."""
    message = need("tensorflow.python.keras.protobuf.saved_metadata_pb2").SavedMetadata
    listed = message.FromString((folder / _METADATA).read_bytes()).nodes
    entries = {node.node_path: json.loads(node.metadata) for node in listed}
    checkpoint = need("tensorflow").train.load_checkpoint(str(folder / _VARIABLES / _VARIABLES))
    message = need("tensorflow.core.protobuf.trackable_object_graph_pb2").TrackableObjectGraph
    objects = message.FromString(checkpoint.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH")).nodes

    def children(parent: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in objects[parent].children}

    def weights(layer: int) -> list[Any]:
        parts = children(layer)
        trainable, every = (
            list(children(parts[key]).values()) if key in parts else []
            for key in ("trainable_variables", "variables")
        )
        # Normalization lists no variables, and holds them as attributes.
        held = every or [at for at in parts.values() if objects[at].attributes]
        ordered = dict.fromkeys([*trainable, *held])
        keys = [objects[at].attributes[0].checkpoint_key for at in ordered]
        return [np.asarray(checkpoint.get_tensor(key)) for key in keys]

    layer_weights = {
        entries[f"root.{key}"]["name"]: weights(layer)
        for key, layer in children(0).items()
        if key.startswith("layer_with_weights-")
    }
    config = entries["root"].get("model_config") or {"class_name": entries["root"]["class_name"]}
    return SavedKeras(config, is_keras_2=True, layer_weights=layer_weights)


class _Signature:
    """The function that the model is served with."""

    def __init__(self, saved_model: Any, folder: Path) -> None:
        with tempfile.TemporaryDirectory() as copy:
            Path(copy, _GRAPH).write_bytes(saved_model.SerializeToString())
            shutil.copytree(folder / _VARIABLES, Path(copy, _VARIABLES))
            self._loaded = need("tensorflow").saved_model.load(copy)
        signatures = self._loaded.signatures
        if "serving_default" not in signatures:
            raise FlowError(f"{folder} has no serving_default signature. {_SAVE_AS_KERAS}")
        self._function = signatures["serving_default"]
        self.inputs = dict(sorted(self._function.structured_input_signature[1].items()))
        self.outputs = sorted(self._function.structured_outputs)

    def _call(self, *tensors: Any) -> dict[str, Any]:
        return dict(self._function(**dict(zip(self.inputs, tensors, strict=True))))

    def forward(self, batches: Sequence[Floats], output: int) -> Floats:
        cast, specs = need("tensorflow").cast, list(self.inputs.values())

        def run(parts: list[Floats]) -> Floats:
            tensors = [cast(part, spec.dtype) for part, spec in zip(parts, specs, strict=True)]
            return self._call(*tensors)[self.outputs[output]].numpy()

        return in_batches(run, batches, specs[0].shape[0] or len(batches[0]))

    def to_onnx(self, what: str) -> Any:
        function = need("tensorflow").function(self._call, autograph=False)
        specs = list(self.inputs.values())
        model = need("tf2onnx").convert.from_function(function, specs)[0]
        # tf2onnx freezes variables, but makes inputs of captured constants such as Normalization's.
        captures = function.get_concrete_function(*specs).graph.captures
        constants = {placeholder.name: value for value, placeholder in captures}
        inputs = model.graph.input
        for at in reversed(range(len(inputs))):
            if (name := inputs[at].name) in constants:
                model.graph.initializer.append(from_array(constants[name].numpy(), name))
                del inputs[at]
        if len(inputs) != len(specs):
            raise FlowError(
                f"{what} is served with the inputs {list_names(list(self.inputs))}, but its graph "
                f"takes {list_names([x.name for x in inputs])}. {_SAVE_AS_KERAS}"
            )
        return model
