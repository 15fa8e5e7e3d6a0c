"""A PyTorch state dict, with the class that the user names for it.

The weights file is only ever read as tensors. The class's file is the user's own code, and is run.
"""

import importlib.util
import pickle
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hls4ml_flow.data.messages import first_line, list_names
from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.source import MAX_PARAMETERS, Options, Source

_MAX_BYTES = 64 * MAX_PARAMETERS
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model_state", "model")
_SAVE_WEIGHTS = "Save the weights alone, with torch.save(model.state_dict(), path)"


def read_state_dict(path: Path, options: Options) -> Source:
    if not options.arch:
        raise FlowError(
            f"{path} needs --arch file.py:Class. A whole model in it is not opened, because a "
            f"pickle can run code. {_SAVE_WEIGHTS}, or export the model to ONNX."
        )
    if not all(map(importlib.util.find_spec, ("torch", "safetensors"))):
        raise FlowError(
            f"{path} needs PyTorch and safetensors. Install them with: "
            "pip install 'hls4ml-flow[torch]'"
        )
    if path.stat().st_size > _MAX_BYTES:
        raise FlowError(f"{path} is past the limit of {_MAX_BYTES:,} bytes. Use a smaller model.")
    from safetensors.torch import load_file

    from hls4ml_flow.importers.pytorch.module import read_module

    weights = load_file(path) if path.suffix.lower() == ".safetensors" else _checkpoint(path)
    file, _, name = options.arch.rpartition(":")
    if not Path(file).is_file() or not file.endswith(".py") or not name.isidentifier():
        raise FlowError(
            f"--arch is {options.arch!r}. Give an existing Python file and a class in it, "
            "such as model.py:Autoencoder."
        )
    with _importable(Path(file).parent):
        module = _instance(Path(file), name)
        _fill(module, weights, path, name)
        return read_module(module, options)


def _checkpoint(path: Path) -> Mapping[str, Any]:
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError) as error:
        if not re.search("weights.only", str(error), re.IGNORECASE):
            raise
        raise FlowError(
            f"{path} holds more than tensors, and is not opened, because a pickle can run code. "
            f"{_SAVE_WEIGHTS}."
        ) from error
    for key in _CHECKPOINT_KEYS:
        if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
            content = content[key]
    if not isinstance(content, Mapping) or not all(map(torch.is_tensor, content.values())):
        raise FlowError(f"{path} does not hold a state dict. {_SAVE_WEIGHTS}.")
    return content


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """The user's file may import its neighbours."""
    sys.path.insert(0, entry := str(folder.resolve()))
    try:
        yield
    finally:
        sys.path.remove(entry)


def _instance(file: Path, name: str) -> Any:
    import torch

    specification = importlib.util.spec_from_file_location(f"hls4ml_flow_arch_{file.stem}", file)
    assert specification and specification.loader
    sys.modules[specification.name] = code = importlib.util.module_from_spec(specification)
    remedy = "Name a class, or a function, that gives the torch.nn.Module without arguments."
    try:
        specification.loader.exec_module(code)
        module = getattr(code, name)()
    except (Exception, SystemExit) as error:  # The user's own code.
        raise FlowError(f"{name}() of {file} fails ({first_line(error)}). {remedy}") from error
    if not isinstance(module, torch.nn.Module):
        raise FlowError(f"{name}() of {file} gives a {type(module).__name__}. {remedy}")
    return module


def _fill(module: Any, weights: Mapping[str, Any], path: Path, name: str) -> None:
    expected = module.state_dict()
    # DataParallel, torch.compile and Lightning put the model under a name of their own.
    while weights.keys() != expected.keys() and len({key.split(".")[0] for key in weights}) == 1:
        if not all("." in key for key in weights) or weights.keys() & expected.keys():
            break
        weights = {key.partition(".")[2]: value for key, value in weights.items()}
    unfit = sorted(weights.keys() ^ expected.keys())
    unfit = unfit or [key for key in expected if weights[key].shape != expected[key].shape]
    if unfit:
        raise FlowError(
            f"{path} and {name} differ in the weights {list_names(unfit, most=6)}. "
            "Name the class that was trained, or a function that builds it with the same sizes."
        )
    module.load_state_dict(weights)
