"""The supported Keras and QKeras layers. Importing this module does not import Keras."""

from functools import partial
from typing import Any

import numpy as np

from hls4ml_flow.importers.keras.call import Call, Handler
from hls4ml_flow.importers.keras.operations import applying, as_tensor, relu
from hls4ml_flow.importers.keras.quantizers import (
    quantized,
)
from hls4ml_flow.importers.keras.recurrent import SEQUENCE_LAYERS
from hls4ml_flow.importers.keras.runtime import floats, need
from hls4ml_flow.importers.keras.spatial import SPATIAL_LAYERS
from hls4ml_flow.network.layers import Merge, batch_norm, dense, merge, parametric_relu
from hls4ml_flow.network.tensor import Tensor, concatenate
from hls4ml_flow.records import Floats


def _dense(call: Call) -> Tensor:
    exact = call.quantizer("kernel") is not None
    x = dense(call.builder, call.label, call.x, *call.kernel_and_bias(), exact=exact)
    return call.activate(x)


def _batch_normalization(call: Call) -> Tensor:
    layer = call.layer
    gamma = floats(layer.gamma) if layer.scale else 1.0
    beta = floats(layer.beta) if layer.center else 0.0
    statistics = floats(layer.moving_mean), floats(layer.moving_variance)
    x = batch_norm(call.x.moveaxis(layer.axis, -1), gamma, beta, *statistics, layer.epsilon)
    return x.moveaxis(-1, layer.axis)


def _quantized_batch_normalization(call: Call) -> Tensor:
    layer = call.layer

    def applied(role: str, values: Any) -> Floats:
        return quantized(call.quantizer(role), values)

    gain = applied("gamma", layer.gamma) if layer.scale else 1.0
    gain = gain / np.sqrt(applied("variance", layer.moving_variance) + layer.epsilon)
    gain = applied("inverse", gain.astype(np.float32)) if call.quantizer("inverse") else gain
    offset = applied("beta", layer.beta) if layer.center else 0.0
    offset = offset - applied("mean", layer.moving_mean) * gain
    return call.x.moveaxis(layer.axis, -1).then(gain, offset).moveaxis(-1, layer.axis)


def _normalization(call: Call) -> Tensor:
    mean = floats(call.layer.mean)
    deviation = np.maximum(np.sqrt(floats(call.layer.variance)), need("keras").config.epsilon())
    if call.layer.invert:
        return call.x.then(deviation, mean)
    return call.x.then(1 / deviation, -mean / deviation)


def _rescaling(call: Call) -> Tensor:
    return call.x.then(floats(call.layer.scale), floats(call.layer.offset))


def _flatten(call: Call) -> Tensor:
    is_first = call.layer.data_format == "channels_first"
    return (call.x.moveaxis(1, -1) if is_first else call.x).reshape(1, -1)


def _merge(operator: Merge, call: Call) -> Tensor:
    return merge(call.builder, call.label, operator, [as_tensor(x) for x in call.x])


def _unchanged(call: Call) -> Any:
    return call.x


_ONLY_IN_TRAINING = (
    "Dropout",
    "SpatialDropout1D",
    "SpatialDropout2D",
    "AlphaDropout",
    "GaussianDropout",
    "GaussianNoise",
    "ActivityRegularization",
)
LAYERS: dict[str, Handler] = {
    "Dense": _dense,
    **SPATIAL_LAYERS,
    **SEQUENCE_LAYERS,
    "BatchNormalization": _batch_normalization,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    "Activation": lambda call: call.activate(call.x),
    "ReLU": relu,
    "LeakyReLU": applying("leaky_relu", "negative_slope"),
    "PReLU": lambda c: parametric_relu(c.builder, c.label, c.x, floats(c.layer.alpha)),
    "ELU": applying("elu", "alpha"),
    "Add": partial(_merge, "add"),
    "Subtract": partial(_merge, "subtract"),
    "Multiply": partial(_merge, "multiply"),
    "Average": lambda call: _merge("add", call).then(1 / len(call.x)),
    "Maximum": partial(_merge, "maximum"),
    "Minimum": partial(_merge, "minimum"),
    "Concatenate": lambda call: concatenate(call.x, call.layer.axis),
    "Flatten": _flatten,
    "Reshape": lambda call: call.x.reshape(1, *call.layer.target_shape),
    "Permute": lambda call: call.x.transpose(0, *call.layer.dims),
    "Identity": _unchanged,
    **dict.fromkeys(_ONLY_IN_TRAINING, _unchanged),
}
QKERAS_LAYERS: dict[str, Handler] = {
    **{
        f"Q{name}": LAYERS[name]
        for name in (
            "Dense",
            "Activation",
            "Conv1D",
            "Conv2D",
            "Conv1DTranspose",
            "Conv2DTranspose",
            "DepthwiseConv2D",
            "SeparableConv1D",
            "SeparableConv2D",
        )
    },
    "QBatchNormalization": _quantized_batch_normalization,
    "QDenseBatchnorm": LAYERS["Dense"],
    "QConv2DBatchnorm": LAYERS["Conv2D"],
}
