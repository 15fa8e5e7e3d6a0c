"""Layers that hls4ml lacks, added through its extension API."""

from functools import cache
from itertools import accumulate
from typing import Any

from hls4ml.backends import get_backend
from hls4ml.backends.template import FunctionCallTemplate, LayerConfigTemplate
from hls4ml.model.layers import Layer, register_layer
from hls4ml.model.types import IntegerPrecisionType, NamedType

from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.sources import FIRMWARE, render


class _Added(Layer):
    """A layer that gives its own lines of C++."""

    def initialize(self) -> None:
        self.add_output_variable([self.get_attr("size")])

    def add_integers(self, name: str) -> None:
        bits = signed_bits(self.get_attr(f"{name}_data"))
        self.add_weights_variable(name, precision=IntegerPrecisionType(bits))

    def members(self) -> dict[str, int]:
        """Of its configuration struct."""
        return {}

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        raise NotImplementedError

    def call(self, function: str, inputs: list[Any], output: str) -> list[str]:
        types = f"{inputs[0].type.name}, {self.get_output_variable().type.name}, config{self.index}"
        arguments = [inputs[0].name, output, *(weights.name for weights in self.get_weights())]
        return [f"nnet::{function}<{types}>({', '.join(arguments)});"]


class Interpolation(_Added):
    """A piecewise-linear function of the input's raw bits, as `FixedTable` defines it."""

    def initialize(self) -> None:
        super().initialize()
        self.add_integers("base")
        self.add_integers("slope")

    def members(self) -> dict[str, int]:
        members = {name: self.get_attr(name) for name in ("offset_bits", "shift")}
        return members | {
            "n_in": self.get_attr("size"),
            "segments": len(self.get_attr("base_data")),
        }

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        return self.call("interpolate", inputs, output)


class DensePatches(_Added):
    """A Dense layer on each row of `positions`. It covers every convolution and its transpose."""

    def initialize(self) -> None:
        super().initialize()
        self.set_attr(
            "accum_t", NamedType(*reversed(self.model.config.get_precision(self, "accum")))
        )
        self.add_weights()
        self.add_bias()
        self.add_integers("positions")

    def members(self) -> dict[str, int]:
        patches, inputs = self.get_attr("positions_data").shape
        return {"patches": patches, "inputs": inputs, "outputs": self.get_attr("size") // patches}

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        return self.call("dense_patches", inputs, output)


class GatherBits(_Added):
    """The raw bits at `positions` in the inputs, one after another."""

    offset = ""

    def initialize(self) -> None:
        super().initialize()
        self.add_integers("positions")

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        table = self.get_weights("positions").name + self.offset.format(self.get_attr("size"))
        firsts = accumulate((tensor.size() for tensor in inputs), initial=0)
        return [
            f"nnet::gather<{self.get_attr('size')}, {first}, {tensor.size()}>"
            f"({tensor.name}, {output}, {table});"
            for first, tensor in zip(firsts, inputs, strict=False)
        ]


class Adders(_Added):
    """A graph of shifts and adders on its inputs' raw bits, as the `FixedAdders` in `node`."""

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        values = [f"{tensor.name}[{at}]" for tensor in inputs for at in range(tensor.size())]
        facts = {"values": values, "output": output, "node": self.get_attr("node")}
        return render("adders.cpp.j2", **facts).splitlines()


class LoopState(_Added):
    """A loop's state: its input if `has_initial`, or else zero, until `LoopEnd` changes it."""

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        value = f"{inputs[0].name}[i]" if self.get_attr("has_initial") else "0"
        return [f"for (int i = 0; i < {self.get_attr('size')}; i++) {output}[i] = {value};"]


class LoopStart(GatherBits):
    """Repeats the layers up to `LoopEnd` for each row of `positions`, which picks its output."""

    offset = " + step * {}"

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        steps = len(self.get_attr("positions_data"))
        return [f"for (int step = 0; step < {steps}; step++) {{", *super().lines(inputs, output)]


class LoopRails(_Added):
    """A value that is at a rail if any input was in any step, and otherwise zero."""

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        calls = [f"nnet::keep_rail<{t.size()}>({t.name}, {output});" for t in inputs]
        return [f"if (step == 0) {output}[0] = 0;", *calls]


class LoopCollect(_Added):
    """Its input in all steps, one after another."""

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        size = inputs[0].size()
        return [f"nnet::copy<{size}>({inputs[0].name}, {output} + step * {size});"]


class LoopEnd(_Added):
    """Its inputs are in pairs: a state's next value, then the state."""

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        pairs = zip(inputs[::2], inputs[1::2], strict=True)
        return [*(f"nnet::copy<{a.size()}>({a.name}, {b.name});" for a, b in pairs), "}"]


class HealthScore(_Added):
    """The score and the reconstruction error. `terms`, `residual`, `contributions` and `watched`
    name its inputs, as in `FixedNetwork`.
    """

    def lines(self, inputs: list[Any], output: str) -> list[str]:
        roles = (self.get_attr("terms"), [self.get_attr("residual")], self.get_attr("watched"))
        taps = [
            f"nnet::tap<{tensor.size()}, {', '.join(str(name in r).lower() for r in roles)}>"
            for name, tensor in zip(self.inputs, inputs, strict=True)
        ]
        arguments = ", ".join([output, *(tensor.name for tensor in inputs)])
        return [
            f"nnet::health_score<{self.get_attr('shift')}, {', '.join(taps)}>::run({arguments});"
        ]


_CONFIGURED = (Interpolation, DensePatches)
_LOOPS = (LoopState, LoopStart, LoopRails, LoopCollect, LoopEnd)
_LAYERS = (*_CONFIGURED, *_LOOPS, GatherBits, Adders, HealthScore)


class _Config(LayerConfigTemplate):
    def __init__(self) -> None:
        super().__init__(_CONFIGURED)

    def format(self, node: Any) -> str:
        lines = [f"static const int {key} = {value};" for key, value in node.members().items()]
        if total := node.get_attr("accum_t"):
            lines.append(f"typedef {total.name} accum_t;")
        return "\n    ".join([f"struct config{node.index} {{", *lines]) + "\n};\n"


class _Call(FunctionCallTemplate):
    def __init__(self) -> None:
        super().__init__(_LAYERS, include_header=["nnet_utils/nnet_health.h"])

    def format(self, node: Any) -> list[str]:
        inputs = [node.get_input_variable(name) for name in node.inputs]
        return list(node.lines(inputs, node.get_output_variable().name))


@cache
def register_layers() -> None:
    for layer in _LAYERS:
        register_layer(layer.__name__, layer)
    vitis = get_backend("Vitis")
    for template in (_Config, _Call):
        vitis.register_template(template)
    vitis.register_source(FIRMWARE / "hls" / "nnet_health.h")
