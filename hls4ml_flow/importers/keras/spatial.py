"""Keras's convolution, pooling and resizing layers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hls4ml_flow.importers.keras.call import Call, Handler
from hls4ml_flow.network.convolution import (
    Sliding,
    average_pool,
    convolution,
    interpolate,
    max_pool,
)
from hls4ml_flow.network.tensor import Tensor

Spatial = Callable[[Call, Tensor], Tensor]
"""On one example, with its channels last."""


def _channels_last(function: Spatial) -> Handler:
    def handle(call: Call) -> Tensor:
        is_first = getattr(call.layer, "data_format", None) == "channels_first"
        x = function(call, call.x[0].moveaxis(0, -1) if is_first else call.x[0])
        x = (x.moveaxis(-1, 0) if is_first else x)[None]
        return call.activate(x) if hasattr(call.layer, "activation") else x

    return handle


def _sliding(layer: Any, x: Tensor, kernel: tuple[int, ...]) -> Sliding:
    dilations = getattr(layer, "dilation_rate", None)
    if layer.padding == "causal":
        pads = [((k - 1) * d, 0) for k, d in zip(kernel, layer.dilation_rate, strict=True)]
        return Sliding(kernel, layer.strides, dilations, pads)
    sliding = Sliding(kernel, layer.strides, dilations)
    return sliding.same(x.shape[:-1]) if layer.padding == "same" else sliding


def _convolution(call: Call, x: Tensor) -> Tensor:
    layer, (kernel, bias) = call.layer, call.kernel_and_bias()
    sliding, exact = _sliding(layer, x, layer.kernel_size), call.quantizer("kernel") is not None
    return convolution(
        call.builder, call.label, x, kernel, bias, sliding, groups=layer.groups, exact=exact
    )


def _transposed(call: Call, x: Tensor) -> Tensor:
    layer, (kernel, bias) = call.layer, call.kernel_and_bias()
    sizes = list(layer.compute_output_shape(call.x.shape)[1:])
    sizes.pop(0 if layer.data_format == "channels_first" else -1)
    crops = []
    for axis, size in enumerate(sizes):
        reach = (layer.kernel_size[axis] - 1) * layer.dilation_rate[axis] + 1
        excess = (x.shape[axis] - 1) * layer.strides[axis] + reach - size
        before = max(excess, 0) // 2 if layer.padding == "same" else 0
        crops.append((before, excess - before))
    sliding = Sliding(layer.kernel_size, layer.strides, layer.dilation_rate, crops)
    kernel, exact = kernel.swapaxes(-1, -2), call.quantizer("kernel") is not None
    return convolution(
        call.builder, call.label, x, kernel, bias, sliding, transposed=True, exact=exact
    )


def _each_channel(call: Call, x: Tensor, variable: Any, bias: Any) -> Tensor:
    kernel = call.weights("depthwise", variable)
    kernel = kernel.reshape(*kernel.shape[:-2], 1, -1)
    sliding = _sliding(call.layer, x, call.layer.kernel_size)
    exact = call.quantizer("depthwise") is not None
    return convolution(
        call.builder, call.label, x, kernel, bias, sliding, groups=x.shape[-1], exact=exact
    )


def _depthwise(call: Call, x: Tensor) -> Tensor:
    return _each_channel(call, x, call.layer.weights[0], call.bias())


def _separable(call: Call, x: Tensor) -> Tensor:
    x = _each_channel(call, x, call.layer.depthwise_kernel, None)
    kernel = call.weights("pointwise", call.layer.pointwise_kernel)
    label, exact = f"{call.label}_pointwise", call.quantizer("pointwise") is not None
    sliding = Sliding(kernel.shape[:-2])
    return convolution(call.builder, label, x, kernel, call.bias(), sliding, exact=exact)


def _pooling(pool: Callable[..., Tensor]) -> Spatial:
    return lambda call, x: pool(
        call.builder, call.label, x, _sliding(call.layer, x, call.layer.pool_size)
    )


def _global_pooling(pool: Callable[..., Tensor]) -> Spatial:
    def handle(call: Call, x: Tensor) -> Tensor:
        kept = [1] * (x.ndim - 1) * call.layer.keepdims
        return pool(call.builder, call.label, x).reshape(*kept, -1)

    return handle


def _upsampling(call: Call, x: Tensor) -> Tensor:
    for axis, times in enumerate(np.atleast_1d(call.layer.size)):
        if getattr(call.layer, "interpolation", None) == "bilinear":
            centres = (np.arange(x.shape[axis] * times) + 0.5) / times - 0.5
            x = interpolate(call.builder, call.label, x, centres, axis)
        else:
            x = x.repeat(times, axis)
    return x


def _zero_padding(call: Call, x: Tensor) -> Tensor:
    return x.pad([*np.reshape(call.layer.padding, (-1, 2)).tolist(), (0, 0)])


def _cropping(call: Call, x: Tensor) -> Tensor:
    return x.pad([*(-np.reshape(call.layer.cropping, (-1, 2))).tolist(), (0, 0)])


_BY_PATTERN: dict[str, Spatial] = {
    "Conv{}D": _convolution,
    "Conv{}DTranspose": _transposed,
    "DepthwiseConv{}D": _depthwise,
    "SeparableConv{}D": _separable,
    "MaxPooling{}D": _pooling(max_pool),
    "AveragePooling{}D": _pooling(average_pool),
    "GlobalMaxPooling{}D": _global_pooling(max_pool),
    "GlobalAveragePooling{}D": _global_pooling(average_pool),
    "UpSampling{}D": _upsampling,
    "ZeroPadding{}D": _zero_padding,
    "Cropping{}D": _cropping,
}
SPATIAL_LAYERS = {
    pattern.format(rank): _channels_last(function)
    for pattern, function in _BY_PATTERN.items()
    for rank in (1, 2)
}
