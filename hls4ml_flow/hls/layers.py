"""Layers that hls4ml lacks, added through its extension API."""

from functools import cache
from typing import Any

from hls4ml.backends import get_backend
from hls4ml.backends.template import FunctionCallTemplate, LayerConfigTemplate
from hls4ml.model.layers import Layer, register_layer
from hls4ml.model.types import IntegerPrecisionType

from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.sources import FIRMWARE

_HEADER = ["nnet_utils/nnet_health.h"]


class Interpolation(Layer):
    """A piecewise-linear function of the input's raw bits, as `FixedTable` defines it."""

    def initialize(self) -> None:
        self.add_output_variable(self.get_input_variable().shape)
        for name in ("base", "slope"):
            bits = signed_bits(self.get_attr(f"{name}_data"))
            self.add_weights_variable(name, precision=IntegerPrecisionType(bits))

    @property
    def offset_bits(self) -> int:
        index_bits = len(self.get_attr("base_data")).bit_length() - 1
        return int(self.get_input_variable().type.precision.width) - index_bits


class Leading(Layer):
    """The first `n_out` elements of the input."""

    def initialize(self) -> None:
        self.add_output_variable([self.get_attr("n_out")])


class HealthScore(Layer):
    """The score and the reconstruction error. `terms`, `residual`, `contributions` and `watched`
    name its inputs, as in `FixedNetwork`.
    """

    def initialize(self) -> None:
        self.add_output_variable([2])


class _Config(LayerConfigTemplate):
    def __init__(self) -> None:
        super().__init__((Interpolation, Leading))

    def format(self, node: Any) -> str:
        values = {
            "n_in": node.get_input_variable().size(),
            "n_out": node.get_output_variable().size(),
        }
        if isinstance(node, Interpolation):
            values["segments"] = len(node.get_attr("base_data"))
            values |= {"offset_bits": node.offset_bits, "shift": node.get_attr("shift")}
        members = "".join(
            f"    static const int {key} = {value};\n" for key, value in values.items()
        )
        return f"struct config{node.index} {{\n{members}}};\n"


class _Call(FunctionCallTemplate):
    def __init__(self) -> None:
        super().__init__((Interpolation, Leading), include_header=_HEADER)

    def format(self, node: Any) -> str:
        function = "interpolate" if isinstance(node, Interpolation) else "leading"
        return "nnet::{0}<{input_t}, {output_t}, {config}>({input}, {output}{1});".format(
            function,
            "".join(f", {weights.name}" for weights in node.get_weights()),
            **self._default_function_params(node),
        )


class _ScoreCall(FunctionCallTemplate):
    def __init__(self) -> None:
        super().__init__(HealthScore, include_header=_HEADER)

    def format(self, node: Any) -> str:
        roles = (node.get_attr("terms"), [node.get_attr("residual")], node.get_attr("watched"))
        taps, arguments = [str(node.get_attr("shift"))], [node.get_output_variable().name]
        for name in node.inputs:
            tensor = node.get_input_variable(name)
            flags = ", ".join(str(name in role).lower() for role in roles)
            taps.append(f"nnet::tap<{tensor.size()}, {flags}>")
            arguments.append(tensor.name)
        return f"nnet::health_score<{', '.join(taps)}>::run({', '.join(arguments)});"


@cache
def register_layers() -> None:
    for layer in (Interpolation, Leading, HealthScore):
        register_layer(layer.__name__, layer)
    vitis = get_backend("Vitis")
    for template in (_Config, _Call, _ScoreCall):
        vitis.register_template(template)
    vitis.register_source(FIRMWARE / "hls" / "nnet_health.h")
