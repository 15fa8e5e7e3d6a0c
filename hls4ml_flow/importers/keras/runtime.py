"""Importing Keras, QKeras and TensorFlow when they are needed."""

import importlib
import os
from typing import Any

import numpy as np

from hls4ml_flow.data.messages import first_line
from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Floats


def need(package: str) -> Any:
    """Import a package of the `keras` extra."""
    # TensorFlow's C++ side logs to stderr, and announces oneDNN whatever the log level.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise FlowError(
            f"A Keras or TensorFlow model needs the keras extra ({first_line(error)}). "
            "Install it with: pip install 'hls4ml-flow[keras]'"
        ) from None


def floats(value: Any) -> Floats:
    """A variable or a tensor of any Keras backend."""
    return np.asarray(need("keras").ops.convert_to_numpy(value), np.float64)
