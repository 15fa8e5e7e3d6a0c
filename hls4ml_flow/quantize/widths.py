"""Sharing a budget of weight bits among channels, by how much each one's rounding costs."""

from itertools import combinations

import numpy as np

from hls4ml_flow.records import Floats, Ints

FEWEST_BITS = 4
MOST_WIDTHS = 5
"""The engine has a memory for each."""
WEIGHTS_FOR_A_WIDTH = 2**14
"""With fewer, a further memory would save less than a block RAM."""
_MOST_BELOW, _MOST_ABOVE = 3, 8
"""In bits, from the mean width."""
CHANNELS_TOGETHER = 16
"""A pass of the engine stores its channels at one width, so this many share theirs."""


def groups_of(costs: Floats, may_reorder: bool) -> list[Ints]:
    """A layer's channels in groups that share a width, dearest first."""
    ranked = np.argsort(-costs, kind="stable")
    together = CHANNELS_TOGETHER if may_reorder else len(costs)
    return np.split(ranked, range(together, len(costs), together))


def shared_out(costs: Floats, sizes: Ints, mean: float, widest: int) -> Ints:
    """The width of each group, given the cost of rounding one of its weights, and their number."""
    lowest = max(FEWEST_BITS, int(mean) - _MOST_BELOW)
    possible = range(lowest, min(widest, int(mean) + _MOST_ABOVE) + 1)
    count = min(MOST_WIDTHS, len(possible), 1 + sizes.sum() // WEIGHTS_FOR_A_WIDTH)
    options = (np.array(widths) for widths in combinations(possible, count) if widths[0] <= mean)
    return min(
        (_climbed(costs, sizes, mean, widths) for widths in options),
        key=lambda found: costs * sizes @ 0.25**found,
    )


def _climbed(costs: Floats, sizes: Ints, mean: float, widths: Ints) -> Ints:
    """All groups start at the first width, and take the steps that gain most for each bit."""
    bits = np.diff(widths)
    gains = np.outer(costs, -np.diff(0.25**widths) / bits)
    group, step = np.unravel_index(np.argsort(-gains, axis=None, kind="stable"), gains.shape)
    is_affordable = np.cumsum(sizes[group] * bits[step]) <= (mean - widths[0]) * sizes.sum()
    return np.asarray(widths[np.bincount(group[is_affordable], minlength=len(sizes))])
