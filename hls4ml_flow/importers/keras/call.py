"""One call of a Keras layer, and the activations that many layers end in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from hls4ml_flow.importers.keras.quantizers import (
    ACTIVATION_QUANTIZERS,
    quantize_activation,
    quantized,
)
from hls4ml_flow.importers.keras.runtime import floats
from hls4ml_flow.network.builder import (
    EXACT_BIAS_BITS,
    EXACT_WEIGHT_BITS,
    GraphBuilder,
    is_binary,
)
from hls4ml_flow.network.layers import activation
from hls4ml_flow.network.recurrent import Curve
from hls4ml_flow.network.tensor import Tensor
from hls4ml_flow.records import Floats

OLD_HARD_SIGMOID = "keras_2_hard_sigmoid"
"""Keras 3 changed this function's slope, and reads old files with the new one."""

_SAME_NAMES = (
    *("relu", "sigmoid", "tanh", "elu", "selu", "gelu", "silu", "softplus", "softsign", "mish"),
    *("hard_sigmoid", "hard_silu"),
)
ACTIVATIONS: dict[str, Curve] = {
    "linear": None,
    **{name: (name, ()) for name in _SAME_NAMES},
    "swish": ("silu", ()),
    "hard_swish": ("hard_silu", ()),
    "leaky_relu": ("leaky_relu", (0.2,)),
    "relu6": ("clip", (0.0, 6.0)),
    "hard_tanh": ("clip", (-1.0, 1.0)),
    "exponential": ("exp", ()),
    OLD_HARD_SIGMOID: ("hard_sigmoid", (0.2, 0.5)),
}


@dataclass(frozen=True)
class Call:
    """Tensors have a batch axis of length 1 here, so that Keras's axis numbers hold."""

    builder: GraphBuilder
    layer: Any
    label: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    run: Callable[["Call"], Any]
    """Traces any call."""

    @property
    def x(self) -> Any:
        """The first argument, which may have been given by name."""
        return self.args[0] if self.args else next(iter(self.kwargs.values()))

    def inner(self, layer: Any, x: Any, suffix: str = "", **kwargs: Any) -> Any:
        """The result of a layer that this one wraps."""
        label = self.label + suffix
        return self.run(replace(self, layer=layer, label=label, args=(x,), kwargs=kwargs))

    def activate(self, x: Tensor) -> Tensor:
        function = self.layer.activation
        if type(function).__name__ in ACTIVATION_QUANTIZERS:
            return quantize_activation(self.builder, x, function)
        if hasattr(function, "call"):
            return self.inner(function, x)
        curve = ACTIVATIONS[function.__name__] if function else None
        return activation(self.builder, x, *curve) if curve else x

    def quantizer(self, role: str) -> Any:
        return getattr(self.layer, f"{role}_quantizer_internal", None)

    def weights(self, role: str, variable: Any) -> Floats:
        """Through QKeras's quantizer for this role, if the layer has one."""
        if self.quantizer(role) is None:
            return floats(variable)
        values = quantized(self.quantizer(role), variable)
        bits = EXACT_BIAS_BITS if role == "bias" else EXACT_WEIGHT_BITS
        if not is_binary(values, bits):
            self.builder.notes.append(
                f"The quantized {role} of {self.label} is not a binary fraction of up to {bits} "
                "bits, so it is rounded like float weights. Train with alpha=1 to keep it exactly."
            )
        return values

    def bias(self) -> Floats | None:
        return self.weights("bias", self.layer.bias) if self.layer.use_bias else None

    def kernel_and_bias(self) -> tuple[Floats, Floats | None]:
        if hasattr(self.layer, "get_folded_weights"):
            kernel, bias = self.layer.get_folded_weights()
            return self.weights("kernel", kernel), self.weights("bias", bias)
        return self.weights("kernel", self.layer.kernel), self.bias()


Handler = Callable[[Call], Any]
