"""A `torch.nn.Module`, read through its ONNX export. Importing this module imports PyTorch."""

import copy
import dataclasses
import inspect
import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import onnx
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from hls4ml_flow.data.messages import first_line
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.frameworks import quiet
from hls4ml_flow.importers.layout import check_feature_count
from hls4ml_flow.importers.onnx.reader import read_onnx
from hls4ml_flow.importers.source import Options, Source, check_limits
from hls4ml_flow.network.tensor import check_size
from hls4ml_flow.records import Floats

Shapes = Sequence[tuple[int, ...]]
_BATCH = 2
_CONVOLUTIONS = (
    torch.nn.Conv1d,
    torch.nn.Conv2d,
    torch.nn.ConvTranspose1d,
    torch.nn.ConvTranspose2d,
)
_WIDTHS = ("in_features", "in_channels", "input_size")


class _WithoutNoise(TorchFunctionMode):
    """Every Gaussian sample becomes its mean."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result, name = function(*args, **(kwargs or {})), getattr(function, "__name__", "")
        if name in {"randn", "randn_like", "normal_"}:
            return result.zero_()
        if name == "normal":
            return result.zero_() + (args[0] if args else kwargs["mean"])
        return result


class _Detaching(TorchFunctionMode):
    """PyTorch will not copy a computed tensor, such as a KL term that `forward` keeps on `self`."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return function(*args, **(kwargs or {}))


def read_module(original: torch.nn.Module, options: Options) -> Source:
    what = f"The model {type(original).__name__}"
    check_limits(what, parameters=sum(weights.numel() for weights in original.parameters()))
    is_double = any(weights.dtype == torch.float64 for weights in original.parameters())
    dtype = torch.float64 if is_double else torch.float32
    with _Detaching():
        module = copy.deepcopy(original)
    module.to("cpu", dtype).eval()
    with _running():
        example = _example(module, dtype, options, what)
        is_transposable = _is_transposable(module, example, options, what)
        source = read_onnx(_export(module, example, what), what, batch_first=True)

    def forward(inputs: Sequence[Floats], position: int) -> Floats:
        batches = [torch.tensor(x, dtype=dtype) for x in inputs]
        with _running(), _WithoutNoise():
            output = _tensors(module(*batches))[position]
        # A recurrent layer's final state has the batch on its second axis.
        if output.ndim == 3 and len(output) != len(inputs[0]) == output.shape[1]:
            output = output.transpose(0, 1)
        return output.double().numpy()

    references = {**source.references, "PyTorch": forward}
    return dataclasses.replace(source, references=references, is_transposable=is_transposable)


@contextmanager
def _running() -> Iterator[None]:
    """A distribution's check of its arguments is a branch on the data, which cannot be exported."""
    distribution = torch.distributions.Distribution
    validates = distribution._validate_args
    distribution.set_default_validate_args(False)
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            yield
    finally:
        distribution.set_default_validate_args(validates)


def _is_transposable(
    module: torch.nn.Module, example: Sequence[torch.Tensor], options: Options, what: str
) -> bool:
    if options.time_axis or not options.features or (options.window or 1) == 1:
        return False
    time_last = dataclasses.replace(options, time_axis="last")
    try:
        return _example(module, example[0].dtype, time_last, what)[0].shape != example[0].shape
    except FlowError:
        return False


def _tensors(result: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]


def _example(
    module: torch.nn.Module, dtype: torch.dtype, options: Options, what: str
) -> list[torch.Tensor]:
    """A batch for each input, in the first shapes that the module takes and reconstructs."""
    parameters = inspect.signature(module.forward).parameters.values()
    count = max(
        1, sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    )
    layers = [
        (layer, name) for layer in module.modules() for name in _WIDTHS if hasattr(layer, name)
    ]
    widths = [getattr(*pair) for pair in layers] or [1]
    width = widths[0]
    # Without data, the features and the conditions feed one layer, or two.
    totals = sorted({*widths, *(width + other for other in widths)}) if count > 1 else [width]
    totals = [len(options.features)] if options.features else totals
    candidates = (
        shapes for total in totals for shapes in _candidates(options, count, total, width)
    )
    taken, errors = [], []
    for shapes in options.latents or candidates:
        check_size(sum(map(math.prod, shapes)))
        example = [torch.zeros(_BATCH, *shape, dtype=dtype) for shape in shapes[:count]]
        try:
            with _batches_only(module):
                outputs = _tensors(module(*(x.clone() for x in example)))
        except Exception as error:  # The user's own code.
            errors.append(error)
            continue
        if options.is_half or any(x.numel() == example[0].numel() for x in outputs):
            return example
        taken.append(example)
    if taken:
        return taken[0]
    is_dense = layers and layers[0][1] == "in_features" and count == 1 and not options.latents
    if is_dense and options.features and not options.window:
        check_feature_count(what, width, options.features)
    remedy = "Give the number of rows that it takes with --window, or its shape with --input-shape."
    remedy += " Check --time-axis too." if options.time_axis else ""
    raise FlowError(
        f"{what} fails on every shape of input that was tried"
        f"{f' ({first_line(errors[0])})' if errors else ''}. "
        f"{'Give the decoder that belongs to this encoder.' if options.latents else remedy}"
    )


def _candidates(options: Options, inputs: int, features: int, width: int) -> Iterator[Shapes]:
    """`width` is what the module's first layer takes. A second input takes trailing features."""
    rows = options.window or 1
    for conditions in range(1, features) if inputs > 1 else [0]:
        size = features - conditions
        shapes: list[tuple[int, ...]]
        if options.input_shape:
            shapes = [tuple(options.input_shape)]
        elif rows > 1:
            orders = {"first": (rows, size), "last": (size, rows)}
            tables = [shape for axis, shape in orders.items() if options.time_axis in {None, axis}]
            shapes = [*tables, (rows * size,), *((1, *shape) for shape in tables)]
            shapes += [] if options.features else [(size,)]
        else:
            shapes = [(size,), (1, size)] if width != size else [(size,)]
            if size > width and size % width == 0:  # A row holds a whole sequence.
                shapes += [(width, size // width), (size // width, width)]
        further = [(conditions,), (rows, conditions), (conditions, rows)][: 3 if rows > 1 else 1]
        for shape in shapes:
            yield from ([shape, other] for other in further) if conditions else [[shape]]


@contextmanager
def _batches_only(module: torch.nn.Module) -> Iterator[None]:
    """These layers also take a lone example, and would mistake a batch of rows for one."""

    def check(layer: Any, inputs: Any) -> None:
        rank = 3 if isinstance(layer, torch.nn.RNNBase) else 2 + len(layer.kernel_size)
        if inputs and isinstance(inputs[0], torch.Tensor) and inputs[0].ndim < rank:
            raise ValueError(f"{type(layer).__name__} takes sequences")

    layers = [x for x in module.modules() if isinstance(x, (torch.nn.RNNBase, *_CONVOLUTIONS))]
    hooks = [layer.register_forward_pre_hook(check) for layer in layers]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()


def _export(module: torch.nn.Module, example: Sequence[torch.Tensor], what: str) -> onnx.ModelProto:
    try:
        # The exporter prints its whole graph when it fails.
        with quiet(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            program = torch.onnx.export(module, tuple(example), dynamo=True, verbose=False)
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
