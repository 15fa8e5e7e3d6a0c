"""Telling stray values from honest ones, in the columns of an array."""

import numpy as np

from hls4ml_flow.monitor.machines import rows_by_machine
from hls4ml_flow.records import Bools, Floats, Ints
from hls4ml_flow.training.statistics import constant_scale, middle

_FAR = 6
"""In reaches of the bulk: about 12 standard deviations of Gaussian noise."""
_GAP = 2
"""A heavy tail thins out gradually. A stray is this many times as far as the value before it."""
_ALWAYS_STRAY = 50
_ROWS_FOR_A_REACH = 20
_RARE = 0.01
_MOST_STRAY_CONDITIONS = 4
"""At either end of a column. More rows make an operating condition."""
_CONDITION_GAP = 0.25


def resolution(values: Floats) -> Floats:
    """Per column, the step between its values. It stands in where most rows have no spread."""
    steps = []
    for column in values.T:
        distinct, counts = np.unique(column, return_counts=True)
        if len(column) - counts.max() > max(1, _RARE * len(column)):
            steps.append(middle(np.diff(distinct)))
        elif (distinct % 1 == 0).all():
            steps.append(np.array(1.0))
        else:
            steps.append(constant_scale(distinct[counts.argmax()]))
    return np.array(steps)


def centred(values: Floats, group: Ints) -> Floats:
    """The values less their group's median."""
    result = np.empty_like(values)
    for rows in rows_by_machine(group):
        result[rows] = values[rows] - middle(values[rows])
    return result


def stray_distances(values: Floats, group: Ints, step: Floats, share: float = 0.05) -> Floats:
    """How far each stray is from its group's median, in reaches. It is zero for honest values.

    The reach holds all but `share` of a group's values, and is at least the column's `step`.
    """
    distance = np.abs(centred(values, group))
    pooled = np.quantile(distance, 1 - share, axis=0, method="lower")
    for rows in rows_by_machine(group):
        own = np.sort(distance[rows], axis=0)
        reach = own[int((1 - share) * (len(own) - 1))]
        if len(own) < _ROWS_FOR_A_REACH:
            reach = np.maximum(pooled, 3 * middle(own))
        reach = np.maximum(reach, step)
        is_apart = (own[1:] > _FAR * reach) & (own[1:] > _GAP * own[:-1])
        nearest = np.min(own[1:], axis=0, where=is_apart, initial=np.inf)
        is_stray = distance[rows] >= np.minimum(nearest, _ALWAYS_STRAY * reach)
        distance[rows] = np.where(is_stray, distance[rows] / reach, 0)
    return distance


def without(values: Floats, strays: Bools) -> Floats:
    """Where every row is a stray in some column, none is."""
    return values if strays.all() else values[~strays]


def rare_strays(values: Floats) -> Bools:
    """The rows with a gross value that is too rare to be a state of the machine."""
    one = np.zeros(len(values), np.int64)
    with np.errstate(over="ignore"):
        return np.asarray(stray_distances(values, one, resolution(values), _RARE).any(axis=1))


def stragglers(values: Floats, least_gap: Floats | float = 0.0) -> Bools:
    """The rows among the few at either end of a column that a wide gap sets apart."""
    ordered = np.sort(values, axis=0)
    count = min(_MOST_STRAY_CONDITIONS, max(1, int(_RARE * len(values))))
    if len(values) < _ROWS_FOR_A_REACH:
        return np.zeros(len(values), bool)
    widest = np.maximum(_CONDITION_GAP * (ordered[-1 - count] - ordered[count]), least_gap)
    apart = np.zeros(values.shape, bool)
    for sign, end in ((1, ordered[-1 - count :]), (-1, -ordered[count::-1])):
        first = np.min(end[1:], axis=0, where=np.diff(end, axis=0) > widest, initial=np.inf)
        apart |= sign * values >= first
    return np.asarray(apart.any(axis=1))
