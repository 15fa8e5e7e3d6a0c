"""Opening an ONNX file, and running it in ONNX Runtime."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
import onnxruntime
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.source import check_limits

_MOST_BYTES_PER_PARAMETER = 16
_NEWEST_IR = 10
_SILENT = 4


def load_onnx(path: Path) -> onnx.ModelProto:
    check_limits(str(path), parameters=path.stat().st_size // _MOST_BYTES_PER_PARAMETER)
    model = onnx.load_model_from_string(path.read_bytes())
    if not (model.graph.node and model.opset_import):
        raise ValueError("it has no complete graph")
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    check_limits(
        str(path),
        parameters=sum(math.prod(map(abs, tensor.dims)) for tensor in _tensors(model)),
        nodes=len(list(_with_inner(model.graph.node))),
    )
    for tensor in filter(uses_external_data, _tensors(model)):
        _load_external(tensor, path)
    if any(node.op_type == "Erfc" for node in model.graph.node):
        nodes = [new for node in model.graph.node for new in _without_erfc(node)]
        del model.graph.node[:]
        model.graph.node.extend(nodes)
    return model


def _without_erfc(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """tf2onnx leaves this operator in a GELU, though ONNX has none of the name."""
    if node.op_type != "Erfc":
        return [node]
    one, erf = (f"{node.output[0]}/{name}" for name in ("one", "erf"))
    return [
        onnx.helper.make_node("Constant", [], [one], value_float=1.0),
        onnx.helper.make_node("Erf", node.input, [erf], node.name),
        onnx.helper.make_node("Sub", [one, erf], node.output),
    ]


def _with_inner(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, and those in their loops."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _with_inner(attribute.g.node)


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from model.graph.initializer
    for node in _with_inner(model.graph.node):
        yield from (tensor for attribute in node.attribute for tensor in attribute.g.initializer)
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def _load_external(tensor: onnx.TensorProto, path: Path) -> None:
    location = {entry.key: entry.value for entry in tensor.external_data}["location"]
    folder = path.parent.resolve()
    if not (folder / location).resolve().is_relative_to(folder):
        raise FlowError(
            f"{path} keeps weights in {location!r}, outside its own folder. "
            "Export it again with its weights inside it or beside it."
        )
    if not (folder / location).is_file():
        raise FlowError(f"{path} keeps weights in {location!r}, which is missing. Copy it there.")
    load_external_data_for_tensor(tensor, str(folder))
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def onnx_session(
    model: onnx.ModelProto, output: str, substitutes: Mapping[str, Sequence[onnx.NodeProto]]
) -> Callable[[dict[str, Any]], Any]:
    """Runs the nodes behind `output`, and no others.

    `substitutes` stand in, by first output, for nodes that are random or that the runtime lacks.
    """
    part = _part(model, output, substitutes)
    onnxruntime.set_default_logger_severity(_SILENT)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _SILENT
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(
            part.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except NoKernel:  # Some operators have none for float64.
        session = ReferenceEvaluator(part)
    names = [info.name for info in part.graph.input]
    return lambda feeds: session.run(None, {name: feeds[name] for name in names})[0]


def _part(
    model: onnx.ModelProto, output: str, substitutes: Mapping[str, Sequence[onnx.NodeProto]]
) -> onnx.ModelProto:
    needed, nodes = {output}, []
    every = [new for node in model.graph.node for new in substitutes.get(node.output[0], [node])]
    for node in reversed(every):
        if not needed.isdisjoint(node.output):
            needed.update(name for inner in _with_inner([node]) for name in inner.input if name)
            nodes.append(node)
    weights = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    needed -= {tensor.name for tensor in weights}
    inputs = [info for info in model.graph.input if info.name in needed]
    result = onnx.ValueInfoProto(name=output)
    graph = onnx.helper.make_graph(nodes[::-1], "reconstruction", inputs, [result], weights)
    domains = {"", "ai.onnx", *(node.domain for node in nodes)}
    opsets = [opset for opset in model.opset_import if opset.domain in domains]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=_NEWEST_IR)
