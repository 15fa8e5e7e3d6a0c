"""`report.html`: one page with no script, which needs nothing outside itself."""

import re
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from hls4ml_flow.boards.catalogue import Board, boards, find_board, kept_file
from hls4ml_flow.boards.needs import needs_of
from hls4ml_flow.console import counted, duration
from hls4ml_flow.errors import FlowError
from hls4ml_flow.network.graph import INPUT, Gather, Loop, every_node
from hls4ml_flow.quantize import gate
from hls4ml_flow.quantize.adders import FixedAdders
from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.quantize.network import FixedDense
from hls4ml_flow.records import Ints
from hls4ml_flow.report import charts as thinned
from hls4ml_flow.report import plots
from hls4ml_flow.report.charts import Charts
from hls4ml_flow.report.manifest import Manifest
from hls4ml_flow.verification.design import Design
from hls4ml_flow.verification.report import Report

SIGNATURE = '<!doctype html>\n<html lang="en" data-generator="hls4ml-flow">'
_LONGEST_NAME = 160
_MOST_LAYERS = 200


class Layer(NamedTuple):
    name: str
    kind: str
    values: int
    fraction: int
    weights: int
    weight_bits: int
    error: float | None
    """In the condition where it is largest."""


class Estimate(NamedTuple):
    board: Board
    resources: dict[str, tuple[int, int]]
    fits: bool


def render_page(design: Design, report: Report, charts: Charts | None) -> str:
    layers = _layers(design, report)
    kept = sorted(range(len(layers)), key=lambda at: -(layers[at].error or 0))[:_MOST_LAYERS]
    timelines = [m.timeline for m in charts.machines if m.timeline] if charts else []
    return SIGNATURE + _TEMPLATES.get_template("page.html.j2").render(
        design=design,
        record=design.record,
        report=report,
        charts=charts,
        manifest=Manifest.of(design.folder),
        layers=[layers[at] for at in sorted(kept)],
        layer_count=len(layers),
        estimates=_estimates(design),
        score_range=plots.score_range(timelines),
    )


def _layers(design: Design, report: Report) -> list[Layer]:
    network = design.fixed.network
    sizes, kinds = network.sizes(), {}
    for node, _ in every_node(design.monitor.network.nodes):
        kinds[node.name] = getattr(node, "function", getattr(node, "operator", node.kind))
        if getattr(node, "patches", None) is not None:
            kinds[node.name] = "convolution"

    def layer(name: str, kind: str, weights: int = 0, bits: int = 0) -> Layer:
        errors = [c.layer_errors[name] for c in report.conditions if name in c.layer_errors]
        error = float(np.max(errors)) if errors else None
        return Layer(name, kind, sizes[name], network.fractions[name], weights, bits, error)

    layers = [layer(INPUT, "conditioned row")]
    for outer in network.nodes:
        for node in (*outer.cell, outer) if isinstance(outer, Loop) else (outer,):
            kind = kinds.get(node.name, node.kind)
            if isinstance(node, FixedAdders):
                kind = f"{len(node.graph.adders):,} adders" + f", {kind}" * (kind != "dense")
            if isinstance(node, FixedDense):
                layers.append(layer(node.name, kind, node.weights.size, _used_bits(node.weights)))
            elif not isinstance(node, Gather):
                layers.append(layer(node.name, kind))
    return layers


def _used_bits(weights: Ints) -> int:
    """A coarser layer's weights all end in zeros."""
    ones = int(np.bitwise_or.reduce(weights, axis=None))
    return signed_bits(weights // max(1, ones & -ones))


def _estimates(design: Design) -> list[Estimate]:
    """For the build's own board, or else for each known one."""
    name = design.record.board
    try:
        kept = kept_file(design.folder, str(name))
        targets = [find_board(kept if kept.is_file() else name)] if name else boards()
    except FlowError:  # A board file of the user's is gone or damaged, which is no verdict.
        return []
    estimates = []
    for board in targets:
        needs = needs_of(design.record.layout, board)
        resources = {
            "LUTs": (board.luts_for(needs), board.luts),
            "DSP blocks": (board.dsps_for(needs), board.dsps),
            "RAM blocks": (board.ram_blocks_for(needs), board.ram_blocks),
        }
        estimates.append(Estimate(board, resources, board.fits(needs)))
    return estimates


def _clipped(text: object, longest: int = _LONGEST_NAME) -> str:
    text = str(text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 :]}"


def _sentence(text: str) -> Markup:
    """A message, with the commands that it advises set as code."""
    escaped = str(escape(_clipped(text, 600)))
    return Markup(re.sub(r"`(hls4ml-flow [a-z]+|build)`", r"<code>\1</code>", escaped))


def _percent(share: float) -> str:
    return f"{share:.2%}" if share == 0 or share >= 5e-5 else "<0.01%"


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "clipped": _clipped,
    "sentence": _sentence,
    "percent": _percent,
    "whole": "{:,}".format,
    "figure": "{:.4g}".format,
    "counted": counted,
    "duration": duration,
    "hex": "{:08x}".format,
    "log10": np.log10,
}
_TEMPLATES.globals |= {"plots": plots, "gate": gate, "thinned": thinned}
