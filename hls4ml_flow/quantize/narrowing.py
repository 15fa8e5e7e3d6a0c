"""The search for the narrowest fitted weights, and for a fit to widths that are given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hls4ml_flow.network.graph import every_node
from hls4ml_flow.quantize.arithmetic import DSP_BITS, signed_bits
from hls4ml_flow.quantize.fitting import Fitter, Plan
from hls4ml_flow.quantize.formats import Precision
from hls4ml_flow.quantize.network import FixedNetwork, FixedTable
from hls4ml_flow.quantize.sensitivity import Calibration
from hls4ml_flow.quantize.trials import ENOUGH_ROWS, Trials
from hls4ml_flow.quantize.widths import FEWEST_BITS, WEIGHTS_FOR_A_WIDTH

_FAULT_MARGIN, _LEAST_MARGIN = 0.65, 0.8
"""Shares of the tolerance. Faults are never few, so they need less room than rows."""
_BLEND_MARGIN = 0.7
"""Of the rows' margin. Among a hundred unseen rows, two steep ones decide the 99th percentile."""
_ABOVE_WIDEST = 1.5
_LEFT_TO_VALUES, _LEFT_AT_DSP_WIDTH, _MOST_ADDED_BITS = 0.35, 0.7, 3
"""Values widen until they take only this share of the stand-ins' margin."""
_STEPS_IN_A_BIT, _MOST_SAVED_BITS = 4, 5
_PATIENCE = 4
"""Roundings differ by more than a step is worth, so the search ends after this many failures."""
_ATTEMPTS = 8
_CALIBRATION_STREAM = 3


class _Rung(NamedTuple):
    weight_bits: int
    mean_bits: float | None = None
    """Given if channels have widths of their own."""


def narrowest(passes: Callable[[int], bool], low: int, high: int) -> int:
    """By bisection. `high` itself is never tried."""
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if passes(middle) else (middle + 1, high)
    return high


def fitter_for(trials: Trials, seed: int) -> Fitter:
    monitor, rng = trials.monitor, np.random.default_rng([_CALIBRATION_STREAM, seed])
    calibration = Calibration.of(monitor, trials.samples, rng)
    return Fitter(monitor.network, calibration, trials.extents, rng, trials.input_gain())


def best_fit(trials: Trials, fitter: Fitter, precision: Precision, fine_tune: bool) -> FixedNetwork:
    """The first rounding at these widths that keeps the margin, or else the best of several."""
    attempts = []
    for _ in range(_ATTEMPTS):
        network = trials.network(precision, fitter.plan(precision, fine_tune=fine_tune))
        attempts.append((max(trials.load(network, s) for s in trials.judged_if_fitted), network))
        if attempts[-1][0] <= _FAULT_MARGIN:
            break
    return min(attempts, key=lambda attempt: attempt[0])[1]


class Narrowing:
    """Looks for narrower weights than nearest rounding allows."""

    def __init__(self, trials: Trials, fitter: Fitter, nearest: Precision, max_bits: int) -> None:
        samples, blend_margin = trials.samples, _BLEND_MARGIN * trials.margin
        finest = fitter.plan(nearest)
        if trials.fewest_rows < ENOUGH_ROWS:
            nearest = _with_room_for_steep_rows(trials, nearest, finest, max_bits)
        self._trials, self._fitter, self._nearest = trials, fitter, nearest
        plain = trials.network(nearest)
        limits = [(sample, _FAULT_MARGIN) for sample in samples.faults]
        limits += [(sample, trials.margin) for sample in samples.rows]
        # The width of the values was chosen without these, and alone may use up their margin.
        widest = trials.network(nearest, finest)
        for group, margin in (
            (samples.blends, blend_margin),
            (samples.unfitted_rows + samples.changing_faults, _FAULT_MARGIN),
        ):
            for sample in group:
                needed = _ABOVE_WIDEST * trials.load(widest, sample)
                limits.insert(0, (sample, max(margin, min(needed, _LEAST_MARGIN))))
        self._within_limits = trials.check(limits)
        # Finer tables leave more of the error to the weights, and are worth half a bit of each.
        allowed = _table_storage(plain) + fitter.weights / 2
        for bits in range(nearest.table_bits + 1, nearest.value_bits + 2):
            finer = nearest.replace(table_bits=bits)
            if not 0 < _table_storage(trials.network(finer)) <= allowed:
                break
            self._nearest = finer

    def best(self, fine_tune: bool) -> Plan | None:
        widest = self._nearest.weight_bits
        ladder = [_Rung(bits) for bits in range(FEWEST_BITS, widest + 1)]
        place, plan = self._lowest(ladder[:-1])
        if self._fitter.weights >= WEIGHTS_FOR_A_WIDTH:
            uniform = ladder[place].weight_bits
            lowest = max(FEWEST_BITS, uniform - _MOST_SAVED_BITS)
            means = np.arange(lowest, uniform, 1 / _STEPS_IN_A_BIT).tolist()
            ladder = [_Rung(widest, mean) for mean in means]
            place, mixed = self._lowest(ladder, _PATIENCE)
            plan = mixed or plan
        else:
            for _ in range(_PATIENCE):
                if place and (narrower := self._attempt(ladder[place - 1])):
                    place, plan = place - 1, narrower
        # Fine-tuning is slow, so it only goes on from there.
        while fine_tune and place and (tuned := self._attempt(ladder[place - 1], True)):
            place, plan = place - 1, tuned
        return plan and self._trimmed(plan)

    def _lowest(self, ladder: list[_Rung], patience: int = 0) -> tuple[int, Plan | None]:
        plans: dict[int, Plan | None] = {}

        def passes(place: int) -> bool:
            plans[place] = self._attempt(ladder[place])
            return bool(plans[place])

        place = narrowest(passes, 0, len(ladder))
        while lower := range(place)[::-1][:patience]:
            if (found := next(filter(passes, lower), None)) is None:
                break
            place = found
        return place, plans.get(place)

    def _attempt(self, rung: _Rung, fine_tune: bool = False) -> Plan | None:
        wanted = self._nearest.replace(fitted=True, weight_bits=rung.weight_bits)
        plan = self._fitter.plan(wanted, rung.mean_bits, fine_tune)
        return plan if self._passes(plan.precision, plan) else None

    def _passes(self, precision: Precision, plan: Plan) -> bool:
        network = self._trials.network(precision, plan)
        layers = (node for node, _ in every_node(network.nodes) if node.name in plan.dropped)
        # Weights that are coarser than their result are padded, which would undo the saving.
        is_padded = any(signed_bits(layer.weights) > precision.weight_bits for layer in layers)
        return not is_padded and self._within_limits(network)

    def _trimmed(self, plan: Plan) -> Plan:
        """With the narrowest values that still pass."""
        precision = plan.precision
        for bits in range(precision.value_bits - 1, FEWEST_BITS, -1):
            if not self._passes(precision.replace(value_bits=bits), plan):
                break
            precision = precision.replace(value_bits=bits)
        return plan._replace(precision=precision)


def _with_room_for_steep_rows(
    trials: Trials, precision: Precision, plan: Plan, max_bits: int
) -> Precision:
    """Such a row can spend the tolerance on input rounding alone, and few rows may show none."""
    for _ in range(min(_MOST_ADDED_BITS, max_bits - precision.value_bits)):
        share = _LEFT_AT_DSP_WIDTH if precision.value_bits == DSP_BITS else _LEFT_TO_VALUES
        network, limit = trials.network(precision, plan), share * _BLEND_MARGIN * trials.margin
        if all(trials.load(network, sample) <= limit for sample in trials.samples.blends):
            break
        precision = precision.replace(value_bits=precision.value_bits + 1)
    return precision


def _table_storage(network: FixedNetwork) -> int:
    tables = {
        n.base.tobytes(): n for n, _ in every_node(network.nodes) if isinstance(n, FixedTable)
    }
    return sum(len(table.base) * 2 * network.bits for table in tables.values())
