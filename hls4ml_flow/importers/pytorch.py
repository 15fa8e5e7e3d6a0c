"""A `torch.nn.Module`, read through its ONNX export. Importing this module imports PyTorch."""

import copy
import dataclasses
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnx
import torch
from torch.utils._pytree import tree_leaves

from hls4ml_flow.data.messages import first_line
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.autoencoder import Autoencoder, check_feature_count
from hls4ml_flow.importers.onnx_graph import read_onnx
from hls4ml_flow.records import Floats


def read_module(original: torch.nn.Module, features: Sequence[str]) -> Autoencoder:
    what = f"The model {type(original).__name__}"
    is_double = any(weights.dtype == torch.float64 for weights in original.parameters())
    dtype = torch.float64 if is_double else torch.float32
    module = copy.deepcopy(original).to("cpu", dtype).eval()
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        example = torch.zeros(2, len(features), dtype=dtype)
        _try_forward(module, example, features, what)
        autoencoder = read_onnx(_export(module, example, what), features, what)

    def forward(rows: Floats) -> Floats:
        with torch.no_grad():
            leaves = tree_leaves(module(torch.tensor(rows, dtype=dtype)))
        outputs = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        return outputs[autoencoder.output_position].double().numpy().reshape(rows.shape)

    references = {**autoencoder.references, "PyTorch": forward}
    return dataclasses.replace(autoencoder, references=references)


def _try_forward(
    module: torch.nn.Module, example: torch.Tensor, features: Sequence[str], what: str
) -> None:
    try:
        module(example.clone())
    except Exception as error:  # The user's own code.
        layers = [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
        if layers:
            check_feature_count(what, layers[0].in_features, features)
        raise FlowError(
            f"{what} fails on rows of {len(features)} features ({first_line(error)}). "
            "Its forward method must take one tensor of shape (rows, features)."
        ) from error


def _export(module: torch.nn.Module, example: torch.Tensor, what: str) -> onnx.ModelProto:
    try:
        with _quiet():
            program = torch.onnx.export(module, (example,), dynamo=True, verbose=False)
    except ImportError as error:
        raise FlowError(
            f"PyTorch's ONNX exporter is incomplete ({first_line(error)}). "
            "Install it with: pip install 'hls4ml-flow[torch]'"
        ) from error
    except Exception as error:
        raise FlowError(
            f"PyTorch cannot export {what[0].lower()}{what[1:]} to ONNX "
            f"({first_line(error.__cause__ or error)}). Remove any branch on the data from its "
            "forward method, or export it yourself and give the .onnx file."
        ) from error
    assert program is not None
    return program.model_proto


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns about packages and deprecations that are no concern of this model."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
