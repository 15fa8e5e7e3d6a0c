"""A schedule assembled into the engine's memory images and parameters."""

from dataclasses import dataclass

import numpy as np

from hls4ml_flow.errors import FlowError
from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.records import Ints
from hls4ml_flow.verilog.images import Image, Parameters
from hls4ml_flow.verilog.instructions import encode
from hls4ml_flow.verilog.operations import Lowered
from hls4ml_flow.verilog.runs import HIGH, LOW
from hls4ml_flow.verilog.schedule import Placed, Schedule, Shape, ceil_div, writes_early
from hls4ml_flow.verilog.values import Operation, Stage, Tensor
from hls4ml_flow.verilog.weights import finest_first, weight_memories

_WIDEST = 62
_MOST_PARTS = 8


@dataclass(frozen=True)
class Program:
    shape: Shape
    value_bits: int
    input_groups: int
    parameters: Parameters
    images: dict[str, Image]
    """By the prefix of their `hf_engine` parameters."""

    @property
    def stored(self) -> dict[str, Image]:
        """The images as the engine's memories hold them."""
        return self.images | weight_memories(self.images["TILE"], self.parameters)

    @property
    def weight_bits(self) -> int:
        """All that is stored for the network: weights, biases, shifts, tables and program."""
        return sum(image.bits.size for image in self.stored.values())


class _Pool:
    """A memory that stores each distinct block of words once."""

    def __init__(self) -> None:
        self.blocks: list[Ints] = []
        self._addresses: dict[bytes, int] = {}
        self._depth = 0

    def add(self, block: Ints) -> int:
        key = block.tobytes()
        if key not in self._addresses:
            self._addresses[key] = self._depth
            self.blocks.append(block)
            self._depth += len(block)
        return self._addresses[key]

    def add_all(self, blocks: list[Ints]) -> list[int]:
        """Also finds a block at the start or end of a longer one, as at a convolution's edges."""
        addresses = [0] * len(blocks)
        lengths = {len(block) for block in blocks}
        for index in sorted(range(len(blocks)), key=lambda i: -len(blocks[i])):
            block, known = blocks[index], len(self.blocks)
            address = addresses[index] = self.add(block)
            if len(self.blocks) > known:
                for length in sorted(n for n in lengths if n < len(block))[-_MOST_PARTS:]:
                    for start in (0, len(block) - length):
                        self._addresses.setdefault(
                            block[start:][:length].tobytes(), address + start
                        )
        return addresses

    def contents(self) -> Ints:
        return np.concatenate(self.blocks)


def assemble(lowered: Lowered, schedule: Schedule) -> Program:
    return _Assembler(lowered, schedule).program()


class _Assembler:
    def __init__(self, lowered: Lowered, schedule: Schedule) -> None:
        self._lowered, self._schedule, self._shape = lowered, schedule, schedule.shape
        operations = self._operations = [one.operation for one in schedule.placed]
        self._addresses, self._words = _allocate(lowered.input, operations, self._shape.terms)
        self._tiles, self._biases, self._segments = _Pool(), _Pool(), _Pool()
        self._value_bits = lowered.value_bits
        # One constant shift serves all layers, whose own entries are scaled up to suit it.
        self._product_shift = max(operation.product_shift for operation in operations)
        self._table_shift = max((op.line.shift for op in operations if op.line), default=0)
        self._sum_bits = max(signed_bits(op.sum_bound + _half(op.sum)) for op in operations)
        if max(self._value_bits, self._sum_bits) > _WIDEST:
            raise FlowError(
                f"The model needs words wider than {_WIDEST} bits. Narrow its precisions."
            )

    def program(self) -> Program:
        shape, placed, operations = self._shape, self._schedule.placed, self._operations
        runs = [run for one in placed for run in self._runs(one)]
        finishes = [
            self._finish(operation, first)
            for operation, *_ in placed
            for first in range(0, operation.size, shape.lanes)
        ]
        runs[-1]["ends_program"] = finishes[-1]["ends_program"] = 1
        tiles, biases = finest_first(self._tiles.contents(), runs), self._biases.contents()
        weight_bits = max(2, signed_bits(tiles), self._product_shift + 2 - self._value_bits)
        roundings = {op.product_rounds for op in operations if op.product_shift}
        if len(roundings) > 1:
            raise FlowError(
                "The layers' accum types round differently. Give them one rounding mode."
            )
        input_groups = ceil_div(self._lowered.input.size, shape.ways)
        images = {
            "RUN": encode("run_t", runs),
            "PASS": encode("pass_t", finishes),
            "BIAS": Image.pack([(biases, signed_bits(biases))], shape.ways),
        }
        parameters: Parameters = {
            **shape.parameters,
            "VALUE_BITS": self._value_bits,
            "WEIGHT_BITS": weight_bits,
            "SUM_BITS": max(self._sum_bits, signed_bits(biases), self._value_bits + 1),
            "BIAS_BITS": signed_bits(biases),
            "PRODUCT_SHIFT": self._product_shift,
            "PRODUCT_ROUNDS": int(True in roundings),
            "HAS_OPERANDS": int(any(op.operator for op in operations)),
            "HAS_MULTIPLIER": int(any(op.operator == "multiply" for op in operations)),
            "INPUT_GROUPS": input_groups,
            "WORDS": self._words,
            "TILES": len(tiles),
            "RUNS": len(runs),
            "PASSES": len(finishes),
            "BIASES": len(biases),
        }
        if writes_early(operations, shape):
            parameters["EARLY_WRITE"] = 1
        if self._segments.blocks:
            images["SEGMENT"] = self._table_image(parameters)
        for prefix, image in images.items():
            images[prefix], masks = image.compacted(prefix)
            parameters |= masks
        images["TILE"] = Image.pack([(tiles, weight_bits)], shape.multipliers)
        return Program(shape, self._value_bits, input_groups, parameters, images)

    def _runs(self, placed: Placed) -> list[dict[str, int]]:
        operation, runs = placed.operation, placed.runs
        lanes, terms = self._shape.lanes, self._shape.terms
        starts = np.cumsum(runs.steps) - runs.steps
        tiles = np.zeros((runs.steps.sum(), lanes, terms), np.int64)
        for index, (source, matrix) in enumerate(operation.sources.items()):
            entries = matrix.tocoo()
            chosen = np.flatnonzero((runs.sources == index) & (runs.pieces != HIGH))
            word, term = np.divmod(entries.row.astype(np.int64), terms)
            number, lane = np.divmod(entries.col.astype(np.int64), lanes)
            keys = runs.passes[chosen] * source.size + runs.first_words[chosen]
            run = chosen[np.searchsorted(keys, number * source.size + word, "right") - 1]
            tiles[starts[run] + word - runs.first_words[run], lane, term] = entries.data
        tiles <<= self._product_shift - operation.product_shift
        blocks, pieces = np.split(tiles, starts[1:]), runs.pieces.tolist()
        for high in np.flatnonzero(runs.pieces == HIGH):
            blocks[high] = blocks[high + 1] << self._value_bits - self._shape.factor_bits
        weight_addresses = self._tiles.add_all(blocks)
        # The last place serves NO_SOURCE.
        bases = np.array([*(self._addresses[source] for source in operation.sources), 0])
        reads, more = (bases[runs.sources] + runs.first_words).tolist(), (runs.steps - 1).tolist()
        ends_pass = np.r_[np.diff(runs.passes) != 0, True].tolist()
        return [
            {
                "wait_cycles": wait,
                "more_steps": more[run],
                "takes_high": pieces[run] == HIGH,
                "takes_low": pieces[run] == LOW,
                "read_address": reads[run],
                "weight_address": weight_addresses[run],
                "ends_pass": is_last,
            }
            for run, wait, is_last in zip(placed.order, placed.waits, ends_pass, strict=True)
        ]

    def _finish(self, operation: Operation, first: int) -> dict[str, int]:
        ways, outputs = self._shape.ways, min(self._shape.lanes, operation.size - first)
        groups = ceil_div(outputs, ways)
        bias = np.full(groups * ways, _half(operation.sum))
        bias[:outputs] += operation.bias[first : first + outputs]

        def address(tensor: Tensor) -> int:
            return (self._addresses[tensor] * self._shape.terms + first) // ways

        fields = {
            "more_groups": groups - 1,
            "keep": 0xFFFF ^ (2**ways - 2 ** (outputs - (groups - 1) * ways)),
            "bias_address": self._biases.add(bias.reshape(groups, ways)),
            "relu_before": operation.relu_before,
            "shift": operation.sum.shift,
            "ties_to_even": operation.sum.rounding == "half_even",
            "toward_zero": operation.sum.rounding == "toward_zero",
            "relu_after": operation.relu_after,
            "tags": operation.tags,
            **self._limit("sum_limit", operation.sum),
        }
        if operation in self._addresses:
            fields |= {"stores": 1, "write_address": address(operation)}
        if (table := operation.table) and (line := operation.line):
            entries = np.column_stack([table.base + _half(line), table.slope])
            start = self._segments.add(entries << self._table_shift - line.shift)
            fields |= {"looks_up": 1, "table_centre": start + len(entries) // 2}
            fields |= {"offset_bits": table.offset_bits, **self._limit("table_limit", line)}
        if operation.operand and (combined := operation.combined):
            fields |= {
                "operand_address": address(operation.operand),
                "adds": operation.operator == "add",
                "subtracts": operation.operator == "subtract",
                "multiplies": operation.operator == "multiply",
                "maximises": operation.operator == "maximum",
                "product_shift": combined.shift,
                "product_rounds": combined.rounding == "half_up",
                **self._limit("combine_limit", combined),
            }
        return fields

    def _limit(self, name: str, stage: Stage) -> dict[str, int]:
        if not stage.limit:
            return {}
        return {
            f"{name}.spare_bits": self._value_bits - signed_bits(stage.limit.low, stage.limit.high),
            f"{name}.is_unsigned": not stage.limit.signed,
            f"{name}.wraps": stage.limit.wraps,
            f"{name}.watched": stage.watched,
        }

    def _table_image(self, parameters: Parameters) -> Image:
        base, slope = self._segments.contents().T
        offset_bits = max(1, *(op.table.offset_bits for op in self._operations if op.table))
        line_bits = max(signed_bits(base), signed_bits(slope) + offset_bits + 1) + 1
        parameters |= {
            "SEGMENTS": len(base),
            "BASE_BITS": signed_bits(base),
            "SLOPE_BITS": signed_bits(slope),
            "OFFSET_BITS": offset_bits,
            "LINE_BITS": max(line_bits - self._table_shift, self._value_bits + 1),
            "TABLE_SHIFT": self._table_shift,
        }
        return Image.pack([(base, signed_bits(base)), (slope, signed_bits(slope))])


def _half(stage: Stage) -> int:
    return 1 << stage.shift >> 1 if stage.rounding in ("half_up", "half_even") else 0


def _allocate(
    row: Tensor, operations: list[Operation], terms: int
) -> tuple[dict[Tensor, int], int]:
    """A word address for each tensor that is read, reusing space once its last reader has run."""
    last_reader = {tensor: operation for operation in operations for tensor in operation.reads}
    addresses, live = {row: 0}, {row: (0, ceil_div(row.size, terms))}
    depth = max(2, live[row][1])
    for operation in operations:
        if operation in last_reader:
            start, words = 0, ceil_div(operation.size, terms)
            for used_from, used_to in sorted(live.values()):
                if start + words > used_from:
                    start = max(start, used_to)
            addresses[operation], live[operation] = start, (start, start + words)
            depth = max(depth, start + words)
        live = {t: span for t, span in live.items() if last_reader.get(t) is not operation}
    return addresses, depth
