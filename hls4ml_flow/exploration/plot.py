"""Latency against area and score error."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from hls4ml_flow.exploration.points import Point

_PANELS = {
    "luts": "LUTs (estimated)",
    "dsps": "DSP blocks (estimated)",
    "score_error": "Score error, 99th percentile (integer reference)",
}


def write_plot(points: Sequence[Point], title: str, clock_mhz: float, path: Path) -> None:
    figure = Figure(figsize=(13, 5), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    tolerances = sorted({point.tolerance for point in points})
    for axes, (field, label) in zip(panels, _PANELS.items(), strict=True):
        for number, tolerance in enumerate(tolerances):
            own = [point for point in points if point.tolerance == tolerance]
            engines = [point for point in own if point.multipliers]
            line = [getattr(p, field) for p in engines], [p.latency_cycles for p in engines]
            axes.plot(*line, color=f"C{number}", linewidth=1)
            for point in own:
                place = getattr(point, field), point.latency_cycles
                marker = "o" if point.multipliers else "D"
                face = f"C{number}" if point.passes else "white"
                axes.plot(*place, marker, color=f"C{number}", markerfacecolor=face)
                if point.multipliers and not number:
                    offset = {"xytext": (7, 4), "textcoords": "offset points"}
                    axes.annotate(str(point.multipliers), place, fontsize=8, **offset)
        axes.set(xlabel=label, yscale="log", xscale="linear" if field == "score_error" else "log")
        axes.grid(alpha=0.3)
        axes.margins(0.08)
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log":
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
                axis.set_minor_formatter(NullFormatter())
    panels[-1].set_xlim(left=0)
    panels[-1].locator_params("x", nbins=5)
    panels[-1].xaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylabel(f"Latency in cycles, of {1000 / clock_mhz:.3g} ns each")
    keys = [
        Line2D([], [], color=f"C{n}", label=f"tolerance {t:g}") for n, t in enumerate(tolerances)
    ]
    for label, marker, face, is_shown in (
        ("engine, with its multipliers", "o", "grey", any(p.multipliers for p in points)),
        ("unrolled", "D", "grey", not all(p.multipliers for p in points)),
        ("fails the gate", "o", "white", not all(p.passes for p in points)),
    ):
        if is_shown:
            keys.append(Line2D([], [], ls="", marker=marker, color="grey", mfc=face, label=label))
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.suptitle(title)
    figure.savefig(path, dpi=120)
