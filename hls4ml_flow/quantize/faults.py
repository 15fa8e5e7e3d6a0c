"""Seeded synthetic faults, as network inputs. Healthy rows say little about how faults behave."""

import numpy as np

from hls4ml_flow.monitor.monitor import Monitor, run_network
from hls4ml_flow.records import Floats

PUSHES = (40, 64, 1500, 1e9)
"""Single features are pushed by these numbers of standard deviations, both ways."""

_LARGEST_STEP = 2.0**10
_BISECTIONS = 11


class FaultMaker:
    """Moves healthy rows of one regime until they score what is asked."""

    def __init__(self, monitor: Monitor, regime: int, healthy: Floats, rng: np.random.Generator):
        self._network, self._threshold = monitor.network, monitor.threshold[regime]
        self._features = len(monitor.front.features)
        self._healthy, self._rng = healthy, rng
        # No feature's spread is taken as less than what the threshold tolerates, so that a
        # constant feature, or a regime with a single row, still gets faults.
        tolerated = np.sqrt(self._threshold / (self._network.scale * self._features))
        self._spread = np.maximum(healthy[:, : self._features].std(axis=0), 0.1 * tolerated)

    def at_levels(self, levels: Floats) -> Floats:
        """One fault for each level, in multiples of the threshold, where a direction reaches it."""
        base, direction = self._bases(len(levels)), self._directions(len(levels))
        wanted = levels * self._threshold
        # Scores grow with the square of the step, so far levels may take longer steps.
        high = np.log2(_LARGEST_STEP * np.sqrt(np.maximum(levels / 100, 1)))
        low = high - 20

        def moved(exponent: Floats) -> Floats:
            return self._moved(base, direction * 2.0 ** exponent[:, None])

        reachable = run_network(self._network, moved(high))[0] > wanted
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_over = run_network(self._network, moved(middle))[0] > wanted
            low, high = np.where(is_over, low, middle), np.where(is_over, middle, high)
        return moved(low)[reachable]

    def pushes(self, most: int) -> Floats:
        """Each feature pushed alone by each of `PUSHES`, or a sample of `most` such rows."""
        sizes = np.array([sign * size for size in PUSHES for sign in (1, -1)])
        cases = np.sort(self._rng.permutation(len(sizes) * self._features)[:most])
        size, feature = np.divmod(cases, self._features)
        steps = np.zeros((len(cases), self._features))
        steps[np.arange(len(cases)), feature] = sizes[size] * self._spread[feature]
        return self._moved(self._bases(len(cases)), steps)

    def _bases(self, count: int) -> Floats:
        return self._healthy[self._rng.integers(len(self._healthy), size=count)]

    def _moved(self, base: Floats, steps: Floats) -> Floats:
        moved = base.copy()
        moved[:, : self._features] += steps
        return moved

    def _directions(self, count: int) -> Floats:
        """One feature, a few, all at random, all together, or along the healthy rows' variation."""
        rng, shape = self._rng, (count, self._features)
        kind = rng.choice(5, size=count, p=[0.4, 0.2, 0.15, 0.05, 0.2])
        noise = rng.normal(size=shape)
        # Cycling through the features covers every one, both ways, as soon as possible.
        axis = rng.permutation(2 * self._features)[np.cumsum(kind == 0) % (2 * self._features)]
        single = np.zeros(shape)
        single[np.arange(count), axis // 2] = 1 - 2 * (axis % 2)
        few = single + noise * (rng.random(shape) < 2 / self._features)
        together = np.sign(noise[:, :1]) * np.ones(shape)
        along = (self._bases(count) - self._bases(count))[:, : self._features] / self._spread
        steps = np.choose(kind[:, None], [single, few, noise, together, along + 0.01 * noise])
        return steps / np.abs(steps).max(axis=1, keepdims=True) * self._spread


def healthy_inputs(monitor: Monitor, regime: int, inputs: Floats, scores: Floats) -> Floats:
    """The rows to start faults from, given those of the regime.

    A regime with no rows, such as one interpolated between two others, starts from its centre.
    """
    if len(inputs):
        return inputs[scores <= max(monitor.threshold[regime], np.quantile(scores, 0.1))]
    front = monitor.front
    centre = (front.regimes.low[[regime]] + front.regimes.high[[regime]]) / 2
    regimes = np.array([regime])
    features = front.conditioning.expected(regimes, centre)[:, : len(front.features)]
    return front.conditioning.apply(features, regimes, centre)
