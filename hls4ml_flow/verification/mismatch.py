"""Where the RTL first leaves the integer reference: the row, the layer and a waveform."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from hls4ml_flow.console import progress
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.network.graph import INPUT, Gather, Loop
from hls4ml_flow.quantize.network import FixedCombine, FixedNetwork, FixedRelu, FixedTable
from hls4ml_flow.records import Bools, Ints
from hls4ml_flow.verification.design import Design
from hls4ml_flow.verification.report import Mismatch
from hls4ml_flow.verification.simulate import row_frames, simulator_for
from hls4ml_flow.verification.waveform import Waveform
from hls4ml_flow.verilog import frames

WAVEFORM_FILE = "mismatch.vcd"
_ELEMENT_WISE = FixedRelu | FixedTable | FixedCombine
_FRONT, _BACK = "the front end, ahead of the network", "the score and alarm, after the network"


def trace_mismatch(
    design: Design, rows: Dataset, found: Readings, differs: Bools, is_fault: bool, waveform: Path
) -> Mismatch:
    """Replay the first differing row, after those of its machine, and save its waveform."""
    row, fixed = int(differs.argmax()), design.fixed
    words = fixed.front.encode(rows)
    words = words.take(np.flatnonzero(words.machine[: row + 1] == words.machine[row]))
    found, expected = found.take(slice(row, row + 1)), fixed.read_words(words).take(slice(-1, None))
    with progress("Tracing the first row that differs"):
        simulator = replace(simulator_for(design), waveform=waveform)
        results = simulator.replay(row_frames(design, words), len(words.invalid)).words
    again = frames.readings(results[-1:], fixed.network.score_lsb)
    prepared, layer = fixed.front.prepare(words), None
    if len(results) == len(words.invalid) and not _differences(again, expected):
        stage = "logic that machines share, as the row is right when its machine runs alone"
    elif len(results) < len(words.invalid) - 1:
        stage = "the handshakes, as an earlier row got no result when it was replayed"
    elif _front_disagrees(found, expected):
        stage = _FRONT
    elif prepared.status[-1] != Status.OK:
        stage = _FRONT if "status" in _differences(found, expected) else _BACK
    else:
        inputs = prepared.inputs[np.array([len(words.invalid) - 1])]
        stage, layer = _first_wrong_stage(fixed.network, inputs, Waveform(waveform))
    return Mismatch(
        row=row + 1,
        synthetic=is_fault,
        stage=stage,
        layer=layer,
        differences=_differences(found, expected),
        waveform=WAVEFORM_FILE,
    )


def _front_disagrees(found: Readings, expected: Readings) -> bool:
    """Only the network tells `ok` from `saturated`, and a row without a result has status zero."""
    is_scored = {found.status[0], expected.status[0]} <= {Status.OK, Status.SATURATED}
    keys = ("regime", "odd_baseline") if is_scored else ("regime", "odd_baseline", "status")
    return bool(found.status[0]) and any(getattr(found, k) != getattr(expected, k) for k in keys)


def _differences(found: Readings, expected: Readings) -> dict[str, tuple[str, str]]:
    if not found.status[0]:
        return {"result": ("none", "one")}
    names = [field.name for field in fields(Readings)]
    pairs = {name: (_shown(found, name), _shown(expected, name)) for name in names}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _shown(readings: Readings, name: str) -> str:
    value = getattr(readings, name)[0]
    if name == "status" and value in list(Status):
        return Status(value).name.lower()
    # Eleven digits tell any two scores of 32 bits apart.
    return f"{value:.11g}" if isinstance(value, float) else str(value)


def _first_wrong_stage(
    network: FixedNetwork, inputs: Ints, waveform: Waveform
) -> tuple[str, str | None]:
    """The first tensor of the reference that the hardware never computed.

    Looking for each tensor's values needs no knowledge of the schedule. An element-wise layer may
    be fused with the one before it, whose own result then never appears.
    """
    tensors = {name: values[0] for name, values in network.run(inputs).items()}
    entered, computed = _streams(network, waveform)
    if entered is not None and not _holds(entered, tensors[INPUT]):
        return _FRONT, None
    if computed is None:
        return "the network or the score", None
    for chain, step, steps in _chains(network.nodes):
        if not any(_holds(computed, np.split(tensors[name], steps)[step]) for name in chain):
            fused = ", ".join(map(repr, chain[1:]))
            stage = f"layer {chain[0]!r}" + f" (computed together with {fused})" * bool(fused)
            return stage + f", step {step + 1}" * (steps > 1), chain[0]
    return _BACK, None


def _chains(
    nodes: Sequence[Any], step: int = 0, steps: int = 1
) -> Iterator[tuple[list[str], int, int]]:
    """In the order of computing: each layer with those that it may be fused with, and its step."""
    readers = defaultdict(list)
    for node in nodes:
        for name in node.reads():
            readers[name].append(node)
    for node in nodes:
        if isinstance(node, Loop):
            for at in range(len(node.items)):
                yield from _chains(node.cell, at, len(node.items))
        elif not isinstance(node, Gather):
            chain = [node.name]
            while len(after := readers[chain[-1]]) == 1 and isinstance(after[0], _ELEMENT_WISE):
                chain.append(after[0].name)
            yield chain, step, steps


def _streams(network: FixedNetwork, waveform: Waveform) -> tuple[Ints | None, Ints | None]:
    """The values that entered the network and those that it computed, where the RTL shows them."""
    nets = ("in_valid", "in_values", "out_valid", "out_values", "out_keep")
    paths = {net: path for net in nets if (path := waveform.find(rf"under_test\.{net}"))}
    layers = [name for name in waveform.widths if re.search(r"\.layer_\w+$", name)]
    streams: dict[str, list[int]] = {"in": [], "out": []}
    shown = [side for side in streams if {f"{side}_valid", f"{side}_values"} <= paths.keys()]

    def unpack(name: str, word: int, keep: int = -1) -> list[int]:
        places = range(waveform.widths[name] // network.bits)
        sign, mask = 1 << network.bits - 1, (1 << network.bits) - 1
        return [(word >> at * network.bits & mask ^ sign) - sign for at in places if keep >> at & 1]

    clock = waveform.find(r"under_test\.aclk")
    assert clock
    for cycle in waveform.cycles(clock, [*paths.values(), *layers]):
        if layers:
            streams["out"] += [value for name in layers for value in unpack(name, cycle[name])]
        for side in shown:
            if cycle[paths[f"{side}_valid"]]:
                keep, name = cycle.get(paths.get(f"{side}_keep", ""), -1), paths[f"{side}_values"]
                streams[side] += unpack(name, cycle[name], keep)
    return (
        np.array(streams["in"], np.int64) if "in" in shown else None,
        np.array(streams["out"], np.int64) if layers or "out_keep" in paths else None,
    )


def _holds(stream: Ints, values: Ints) -> bool:
    return values.astype(np.int64).tobytes() in stream.tobytes()
