"""Estimates beside simulation and synthesis, on models that they were not fitted to.

With --fit, the LUT weights are first fitted to other designs, and written into the package. The
exit status is 1 if a target is missed. Measurements are cached by the digest of their RTL.
"""

import argparse
import json
import os
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from hls4ml_flow.models import machine
from hls4ml_flow.models.dense import random_layers, save_onnx
from scipy.optimize import nnls

from benchmarks.datasets import VARIABLE
from benchmarks.latency import ENTRY_CLOCK_MHZ
from benchmarks.measuring import Line, scratch_folder, table
from benchmarks.published import build_options
from hls4ml_flow import build, train
from hls4ml_flow.boards import luts, nextpnr
from hls4ml_flow.boards.catalogue import find_board
from hls4ml_flow.boards.needs import area_of, needs_of, quantities
from hls4ml_flow.boards.project import Project
from hls4ml_flow.boards.toolchains import write_project
from hls4ml_flow.boards.uart_top import TOP
from hls4ml_flow.console import console
from hls4ml_flow.sources import FIRMWARE
from hls4ml_flow.tools import cache_folder, find_tool
from hls4ml_flow.verification.design import Design, rtl_digest
from hls4ml_flow.verification.simulate import run_rtl
from hls4ml_flow.verilog.synthesis import synthesise, xc7_area

TARGET = 0.15
XC7, XC7_UART, ECP5, ICE40 = "pynq-z2", "arty-a7-35t", "ulx3s-85f", "icebreaker"
_SCATTER, _DOUBT, _SLIGHT_DOUBT = 0.04, 0.5, 0.15
"""Relative: of a design's LUTs around the formula, and of a weight around a guess or a count."""
_GUESSES = {
    # An engine and its monitor.
    **{"serial": 2000, "parallel": 2400, "column": 90, "slope": 150, "way": 150, "deep_bit": 10},
    **{"serial_state_bit": 10, "state_bit": 22, "window_bit": 5, "value_bit": 25, "sum_bit": 10},
    **{"lane_bit": 2, "tree_bit": 1, "segment_bit": 15, "product_bit": 15, "operand_bit": 5},
    **{"program_bit": 3},
    # An unrolled design.
    **{"unrolled": 1500, "word": 20, "comparison": 1, "test": 0.4, "choice": 1},
    **{"clearing": 0.7, "constant_adder": 1},
    # Either.
    **{"split_bit": 1, "thin_bit": 2, "spectrum": 1, "bridge": 450},
}
"""In LUTs of four inputs, from reading the RTL. They hold the weights that few designs exercise."""
_SIX_INPUT_SHARE = 0.6
_ONE_EACH = dict.fromkeys(["adder", "table", "shift_register", "memory"], 1.0)
"""These quantities count LUTs already."""


class Model(NamedTuple):
    name: str
    make: Callable[[Path], dict[str, Any]]
    """Gives `build` its model and data."""


def dense(*sizes: int, activation: str = "Relu") -> Model:
    def make(folder: Path) -> dict[str, Any]:
        path = save_onnx(random_layers(sizes, activation), folder / "model.onnx")
        return {"model": path, "data": np.random.default_rng(0).normal(size=(200, sizes[0]))}

    return Model(f"{'-'.join(map(str, sizes))} {activation}", make)


def fans(name: str, features: int, conditions: int, **options: Any) -> Model:
    """Briefly trained on simulated machines."""

    def make(folder: Path) -> dict[str, Any]:
        roles = {"features": machine.FEATURES[:features], "label": "label"}
        roles["condition"] = machine.CONDITIONS[:conditions]
        unit = None if options.get("baseline_rows") == 0 else "machine"
        rows = machine.simulate(machines=6, rows=150)
        train(rows, folder / "model", unit=unit, steps=60, **roles, **options)  # type: ignore[arg-type]
        return {"model": folder / "model"}

    return Model(f"Fans, {name}", make)


def demo(name: str, waveforms: bool) -> Model:
    """With the options of `models/NAME.toml`."""

    def make(folder: Path) -> dict[str, Any]:
        config = Path(machine.__file__).with_name(f"{name}.toml")
        if waveforms:
            machine.write_recordings(*machine.record(), folder / "rows.csv")
        else:
            machine.write_csv(machine.simulate(), folder / "rows.csv")
        train(folder / "rows.csv", folder / "model", **tomllib.loads(config.read_text())["train"])
        return {"model": folder / "model", "multipliers": 8}

    return Model(f"`models/{name}.toml`", make)


def recordings(name: str, **options: Any) -> Model:
    """Briefly trained on the waveforms of simulated machines."""

    def make(folder: Path) -> dict[str, Any]:
        machine.write_recordings(*machine.record(2, 9), folder / "rows.csv")
        roles: dict[str, Any] = {"condition": ["rpm"], "label": "label", "baseline_rows": 0}
        train(folder / "rows.csv", folder / "model", steps=60, **roles, **options)
        return {"model": folder / "model", "multipliers": 2}

    return Model(f"Waveforms, {name}", make)


def published(name: str) -> Model:
    def make(folder: Path) -> dict[str, Any]:
        models = Path(os.environ[VARIABLE], "models")
        return {"model": models / name, **build_options(models, name), "multipliers": None}

    return Model(f"`{name}`", make)


Case = tuple[Model, str, dict[str, Any]]
UNROLLED = {"unrolled": True}
DEEP = {"clock": ENTRY_CLOCK_MHZ}
_BASELINES = fans("baselines", 16, 4, hidden=(16,), latent=4)
_SMALL, _WIDE = dense(8, 6, 8), dense(48, 40, 8, 40, 48)
_TANH = dense(20, 16, 4, 16, 20, activation="Tanh")
_TABLES = dense(5, 4, 5, activation="Tanh")
_REGIMES = fans("regimes", 7, 1, hidden=(4,), latent=2, baseline_rows=0)
_VAE = fans("VAE of 4 features", 4, 2, model="vae", hidden=(4,), latent=2, baseline_rows=0)
_ENVELOPE = recordings(
    "envelope", window=512, bands=8, envelope=(2000, 4000), statistics=True, hidden=(8,)
)
FITTED: list[Case] = [
    *((_SMALL, board, {"multipliers": 1}) for board in (XC7, ECP5, ICE40)),
    *((_WIDE, XC7, {"multipliers": count}) for count in (4, 32, 96)),
    (_WIDE, ECP5, {"multipliers": 32}),
    (_TANH, XC7, {"multipliers": 8}),
    (_TANH, ECP5, {"multipliers": 4, **DEEP}),
    (_WIDE, ECP5, {"multipliers": 32, "tolerance": 0.001, **DEEP}),
    (_WIDE, ECP5, {"multipliers": 96, **DEEP}),
    *((_BASELINES, board, {"multipliers": 16}) for board in (XC7, ECP5)),
    (fans("GRU", 6, 1, form="gru", hidden=(6,), latent=2, window=4), XC7, {"multipliers": 4}),
    *((model, board, UNROLLED) for model in (_VAE, _SMALL) for board in (XC7, ECP5)),
    (dense(3, 2, 3), ICE40, UNROLLED),
    (demo("table", waveforms=False), ICE40, {}),
    (demo("demo", waveforms=True), ICE40, {}),
    *((_ENVELOPE, board, {}) for board in (XC7, ECP5)),
    *((model, board, UNROLLED) for model in (_TABLES, _REGIMES) for board in (XC7, ECP5)),
    (_SMALL, XC7_UART, {"multipliers": 1}),
]
_CONV = fans("convolutions", 8, 2, form="conv", hidden=(6,), latent=3, window=8)
_PLAIN = fans("no baselines", 10, 3, hidden=(6,), latent=2, baseline_rows=0)
_OTHER_VAE = fans("VAE of 6 features", 6, 1, model="vae", hidden=(5,), latent=3, baseline_rows=0)
HELD_OUT: list[Case] = [
    (dense(30, 24, 6, 24, 30, activation="Sigmoid"), XC7, {"multipliers": 48}),
    (_CONV, XC7, {"multipliers": 8}),
    (_PLAIN, XC7, UNROLLED),
    (_PLAIN, ECP5, {"multipliers": 4}),
    (dense(14, 12, 3, 12, 14), ICE40, {"multipliers": 2}),
    (dense(32, 64, 8, 64, 32), ECP5, {}),
    (dense(36, 28, 6, 28, 36), ECP5, {"multipliers": 24, **DEEP}),
    (recordings("orders", window=2048, bands=12, orders="rpm", hidden=(6,)), ECP5, {}),
    (_OTHER_VAE, XC7, UNROLLED),
    (dense(6, 5, 2, 5, 6), ECP5, UNROLLED),
    (dense(14, 12, 3, 12, 14), XC7_UART, {"multipliers": 4}),
]
"""Never fitted to. A case that misses stays here."""
HELD_OUT_THIRD_PARTY: list[Case] = [
    (published("edge_dense_ae.onnx"), XC7, UNROLLED),
    (published("hls4ml_ad08_qkeras.h5"), ECP5, {"multipliers": 144, **DEEP}),
    (published("mlperf_ad01.h5"), XC7, {"latency": 2500}),
]


class Bench:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._inputs = cache(lambda model: model.make(Path(tempfile.mkdtemp(dir=scratch))))

    def build(self, case: Case) -> Design:
        model, board, options = case
        out = tempfile.mkdtemp(dir=self._scratch)
        return build(**self._inputs(model) | options, out=out, board=board)


def remembered(measure: Callable[[Design], Any], design: Design) -> Any:
    # A board's project adds the bridge and a top to the build's own RTL.
    sources = [path for part in ("uart", "templates") for path in (FIRMWARE / part).glob("*.*")]
    key = [design.record.board, rtl_digest(design.folder), find_tool("yosys").version]
    name = f"{measure.__name__}-{joblib.hash([*key, *map(Path.read_bytes, sorted(sources))])}.json"
    if not (path := cache_folder() / "measurements" / name).exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(measure(design)))
    return json.loads(path.read_text())


def area(design: Design) -> tuple[int, ...]:
    """LUTs, DSP blocks and RAM blocks: by Yosys for AMD parts, and as nextpnr packs the others."""
    project = Project.open(design.folder, None, None)
    if project.board.processor:
        return xc7_area(synthesise(design.folder / "rtl", design.record.name, "xc7"))
    write_project(project)
    if project.board.uses_vivado:
        return xc7_area(synthesise(project.folder / "src", TOP, "xc7"))
    used = nextpnr.packed(project)
    cells = ("TRELLIS_COMB", "MULT18X18D", "DP16KD")
    if project.board.family == "ice40":
        cells = ("ICESTORM_LC", "ICESTORM_DSP", "ICESTORM_RAM")
    return tuple(used.get(cell, 0) for cell in cells)


def cycles(design: Design) -> int:
    return run_rtl(design, design.fixed.front.encode(design.rows())).latency_cycles


def fitted_weights(designs: list[Design]) -> dict[str, float]:
    """Least squares on one family's relative errors, with each weight drawn toward its guess."""
    boards = [find_board(str(design.record.board)) for design in designs]
    share = _SIX_INPUT_SHARE if boards[0].uses_vivado else 1
    guesses = {name: share * guess for name, guess in _GUESSES.items()} | _ONE_EACH
    rows, wanted = [], []
    for design, board in zip(designs, boards, strict=True):
        layout, measured = design.record.layout, remembered(area, design)[0]
        found, needs = quantities(layout, board), needs_of(layout, board)
        rows.append([found.get(name, 0) * guess / measured for name, guess in guesses.items()])
        wanted.append(1 - (board.luts_for(needs) - needs.luts) / measured)
    firmness = [1 / (_SLIGHT_DOUBT if name in _ONE_EACH else _DOUBT) for name in guesses]
    matrix = np.vstack([np.array(rows) / _SCATTER, np.diag(firmness)])
    factors, _ = nnls(matrix, np.r_[np.array(wanted) / _SCATTER, firmness])
    return {name: guesses[name] * factor for name, factor in zip(guesses, factors, strict=True)}


def fit(designs: list[Design]) -> None:
    lines = ["# Written by `python -m benchmarks.estimates --fit`."]
    for families in (["ice40"], ["ecp5"], ["xc7", "xcup"]):
        own = [one for one in designs if find_board(str(one.record.board)).family in families]
        weights = fitted_weights(own)
        for family in families:
            lines += ["", f"[{family}]", *(f"{k} = {round(v, 3)}" for k, v in weights.items())]
    luts.WEIGHTS_FILE.write_text("\n".join(lines) + "\n")
    luts.weights.cache_clear()


def compare(case: Case, design: Design, simulate: bool) -> Line:
    record = design.record
    estimate = area_of(record.layout, find_board(case[1]))
    estimated = estimate.luts, estimate.dsps, estimate.ram_blocks
    pairs = list(zip(estimated, remembered(area, design), strict=True))
    latency = record.hardware.estimated_latency_cycles
    simulated = remembered(cycles, design) if simulate else latency
    size = "unrolled" if record.hardware.unrolled else record.hardware.multipliers
    cells = [f"{ours:,} / {theirs:,}" for ours, theirs in pairs]
    cells[0] += f" ({pairs[0][0] / pairs[0][1] - 1:+.0%})"
    is_met = latency == simulated and all(abs(a - b) <= TARGET * b for a, b in pairs)
    timing = f"{latency:,} / {simulated:,}" if simulate else ""
    return (case[0].name, case[1], size, timing, *cells), is_met


def show(title: str, lines: Iterable[Line]) -> bool:
    print(f"\n{title}, as estimated / measured:")
    return table(("Model", "Board", "Multipliers", "Cycles", "LUTs", "DSPs", "RAM blocks"), lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help="fit the LUT weights first")
    options, console.quiet = parser.parse_args(), True
    with scratch_folder() as scratch:
        bench = Bench(scratch)
        if options.fit:
            fit(designs := [bench.build(case) for case in FITTED])
            show("Fitted to", map(partial(compare, simulate=False), FITTED, designs))
        cases = HELD_OUT + HELD_OUT_THIRD_PARTY * (VARIABLE in os.environ)
        is_met = show("Held out", (compare(c, bench.build(c), simulate=True) for c in cases))
    if VARIABLE not in os.environ:
        print(f"\nThird-party inputs are skipped, as {VARIABLE} is not set.")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
