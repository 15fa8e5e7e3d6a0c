"""Describe a model without data: its layers, its size, the boards it fits, what is unsupported."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

from rich import box
from rich.table import Table

from hls4ml_flow.boards.catalogue import Multipliers, Needs, boards
from hls4ml_flow.commands.keywords import ModelOptions, for_importer, refuse_unknown
from hls4ml_flow.console import counted, results_console
from hls4ml_flow.data.paths import expanded_if_path
from hls4ml_flow.exploration.usual import UsualEngine, plain_front, usual_engine
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.network.graph import INPUT, Activation, Combine, Dense, Loop, Network, every_node
from hls4ml_flow.threads import one_blas_thread
from hls4ml_flow.training.folder import is_model_folder, load_model_folder

ASSUMED_BITS = 16
"""Of weights and values. Only `build`, with data, finds the real widths."""
_SMALLEST_ENGINE = Multipliers(3, ASSUMED_BITS, ASSUMED_BITS)


class Layer(NamedTuple):
    name: str
    kind: str
    outputs: int
    parameters: int
    macs: int


class Inspection(NamedTuple):
    features: int
    window: int
    unsupported: Sequence[str]
    notes: Sequence[str]
    layers: Sequence[Layer] = ()
    memory_bits: int = 0
    """Estimated."""
    boards: Sequence[tuple[str, list[str]]] = ()
    """Each board, with what it is estimated to lack."""
    engine: UsualEngine | None = None

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    def show(self) -> None:
        rows = f" over windows of {self.window} rows" if self.window > 1 else ""
        lines = [f"{self.features:,} features{rows}.", *self.notes]
        out = results_console()
        if self.unsupported:
            lines += ["Not supported:", *(f"  {piece}" for piece in self.unsupported)]
        else:
            table = Table("Layer", "Kind", box=box.SIMPLE_HEAD, pad_edge=False)
            for heading in ("Outputs", "Parameters", "MACs"):
                table.add_column(heading, justify="right")
            for name, kind, *counts in self.layers:
                table.add_row(name, kind, *(f"{count:,}" if count else "" for count in counts))
            out.print(table)
            if engine := self.engine:
                lines.append(
                    f"With {counted(engine.multipliers, 'multiplier')}: "
                    f"{engine.cycles:,} cycles, and on "
                    f"{engine.area.board} {engine.area} (estimated, at {ASSUMED_BITS} bits)."
                )
            lines.append(
                f"{self.macs:,} MACs for each row, and {self.memory_bits / 1024:,.1f} kbit of "
                f"memory (estimated, at {ASSUMED_BITS} bits). Boards, by memory and DSP blocks:"
            )
            lines += [
                f"  {name}: {'needs ' + ' and '.join(lacks) if lacks else 'fits'}"
                for name, lacks in self.boards
            ]
        out.print("\n".join(lines), soft_wrap=True)


@one_blas_thread()
def inspect(model: Any, **options: Unpack[ModelOptions]) -> Inspection:
    """`model` and the options are as for `build`."""
    refuse_unknown("inspect", options, ModelOptions)
    if is_model_folder(model):
        monitor = load_model_folder(model)[0].monitor
        found = Inspection(len(monitor.front.features), monitor.front.window, (), ())
        return _described(found, monitor.network, monitor.front)
    from hls4ml_flow.importers.model import read_structure  # ONNX Runtime is slow to import.

    structure = read_structure(expanded_if_path(model), **for_importer(options))
    unsupported = [
        f"{piece} at {where}. {remedy}" for piece, where, remedy in structure.unsupported
    ]
    found = Inspection(structure.features, structure.window, unsupported, structure.notes)
    if not structure.network:
        return found
    row = structure.network.inputs // structure.window
    return _described(found, structure.network, plain_front(row, structure.window))


def _described(found: Inspection, network: Network, front: FrontEnd) -> Inspection:
    sizes, layers = network.sizes(), []
    for node, steps in every_node(network.nodes):
        outputs = sizes[node.name] // steps
        if isinstance(node, Dense):
            places = outputs // len(node.bias)
            kind = f"dense at {places:,} places" if places > 1 else "dense"
            parameters = int((node.weights != 0).sum()) + node.bias.size
            layers.append(Layer(node.name, kind, outputs, parameters, node.macs() * steps))
        elif isinstance(node, Activation | Combine):
            kind = node.function if isinstance(node, Activation) else node.operator
            layers.append(Layer(node.name, kind, outputs, 0, 0))
        elif isinstance(node, Loop):
            layers.append(Layer(node.name, f"{len(node.items)} steps of the above", outputs, 0, 0))
    # The input and two layers are alive at once, in two copies; a window is stored once more.
    widest = sorted(layer.outputs for layer in layers)[-2:]
    values = 2 * (sizes[INPUT] + sum(widest)) + sizes[INPUT] * (found.window > 1)
    bits = ASSUMED_BITS * (sum(layer.parameters for layer in layers) + values)
    needs = Needs(multipliers=[_SMALLEST_ENGINE], memory_bits=bits)
    lacks = [(board.name, board.shortfalls(needs)) for board in boards()]
    engine = (
        usual_engine(front, network, ASSUMED_BITS) if any(not lack for _, lack in lacks) else None
    )
    return found._replace(layers=layers, memory_bits=bits, boards=lacks, engine=engine)
