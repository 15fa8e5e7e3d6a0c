"""The geometry of the page's plots, as SVG paths."""

from typing import Any, NamedTuple

import numpy as np

from hls4ml_flow.records import Bools, Floats, Ints
from hls4ml_flow.report.charts import Timeline

_NARROWEST_MARK = 2


class Axis(NamedTuple):
    """Maps `low` to the pixel `start`, and `high` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, values: float | Floats) -> Any:
        return np.interp(values, (self.low, self.high), (self.start, self.end)).round(1)

    def at(self, share: float | Floats) -> Any:
        return self(self.low + np.multiply(share, self.high - self.low))


def dots(points: Floats, x: Axis, y: Axis) -> str:
    """Lines of no length, which round caps turn into dots."""
    return "".join(f"M{x(across):g} {y(up):g}h0" for across, up in points)


def steps(counts: Ints, x: Axis, y: Axis) -> str:
    """A histogram with its highest bin at the top. A bin with a single row still shows."""
    heights = np.where(counts > 0, np.maximum(counts / counts.max(initial=1), 0.025), 0)
    edges = x.at(np.linspace(0, 1, len(counts) + 1))
    tops = "".join(f"V{y.at(h):g}H{edge:g}" for h, edge in zip(heights, edges[1:], strict=True))
    return f"M{edges[0]:g} {y.start:g}{tops}V{y.start:g}"


def envelope(timeline: Timeline, x: Axis, y: Axis) -> str:
    """A line through the lowest and highest score of each span, broken where there is none."""
    across = x.at((np.arange(len(timeline.low)) + 0.5) / len(timeline.low))
    path, pen = [], "M"
    for place, low, high in zip(across, y(timeline.low), y(timeline.high), strict=True):
        if not np.isnan(low):
            path.append(f"{pen}{place:g} {low:g}" + f"V{high:g}" * bool(high != low or pen == "M"))
        pen = "M" if np.isnan(low) else "L"
    return "".join(path)


def marks(flags: Bools, x: Axis, top: float, height: float) -> str:
    """A rectangle for each run of flagged spans, never too narrow to see."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return "".join(
        f"M{start:g} {top:g}h{max(end - start, _NARROWEST_MARK):g}v{height:g}H{start:g}z"
        for start, end in x.at(changes / len(flags)).reshape(-1, 2)
    )


def score_range(timelines: list[Timeline]) -> tuple[int, int]:
    """Whole decades that hold every machine's scores, and the threshold."""
    scores = np.concatenate(
        [[-0.5, 0.5], *(t.low for t in timelines), *(t.high for t in timelines)]
    )
    return int(np.floor(np.nanmin(scores))), int(np.ceil(np.nanmax(scores)))
