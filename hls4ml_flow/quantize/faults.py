"""Seeded synthetic faults, as network inputs. Healthy rows say little about how faults behave."""

import numpy as np

from hls4ml_flow.monitor.monitor import Monitor, run_network
from hls4ml_flow.network.graph import INPUT, Combine, Network, flatten
from hls4ml_flow.quantize.gate import ACCURATE_UP_TO
from hls4ml_flow.records import Bools, Floats

PUSHES = (40, 64, 1500, 1e9)
"""Single features are pushed by these numbers of standard deviations, both ways."""

_LARGEST_STEP = 2.0**10
_BISECTIONS = 8
_MOST_RECONSTRUCTED = 200
_FURTHEST = 1e8
_MOST_WORK = 3 * 10**9
_WORK_PER_VALUE = 30


def affordable(network: Network, wanted: int, fewest: int) -> int:
    """How many rows to run. A large network gets fewer, so that the time stays in minutes."""
    work = network.macs() + _WORK_PER_VALUE * sum(network.sizes().values())
    return min(wanted, max(fewest, _MOST_WORK // work))


class FaultMaker:
    """Moves healthy inputs of one regime until they score what is asked.

    A fault is a step in the features, on some or all of the rows of a window.
    """

    def __init__(self, monitor: Monitor, regime: int, healthy: Floats, rng: np.random.Generator):
        self._network, self._threshold = monitor.network, monitor.threshold[regime]
        self._features, self._window = len(monitor.front.features), monitor.front.window
        self._healthy, self._rng = healthy.reshape(len(healthy), self._window, -1), rng
        # No feature's spread is taken as less than what the threshold tolerates, so that a
        # constant feature, or a regime with a single row, still gets faults.
        tolerated = np.sqrt(self._threshold / (self._network.scale * self._features * self._window))
        spread = self._healthy[..., : self._features].std(axis=(0, 1))
        self._spread = np.maximum(spread, 0.1 * tolerated)
        self._explained = self._reconstructed_rows()
        # No range could hold a huge push that leaves the score low, so those are left out. Beside
        # features whose score grows, such a one is a condition input, and is never moved.
        self._may_push = self._push_scores() > ACCURATE_UP_TO * self._threshold
        self._may_move = self._may_push | ~self._may_push.any()

    def at_levels(self, levels: Floats) -> Floats:
        """One input for each level, in multiples of the threshold, where a direction reaches it."""
        base, during = self._bases(len(levels)), self._spells(len(levels))
        steps, reachable = self._steps(base, during, levels)
        return self._moved(base, during, steps)[reachable]

    def pushed(self, most: int) -> Floats:
        """Inputs with one feature pushed by each of `PUSHES`, or a sample of `most` of them."""
        steps = self._pushes(most)
        return self._moved(self._bases(len(steps)), self._spells(len(steps)), steps)

    def recording(self, count: int) -> Floats:
        """About this many rows of features that follow one another, with ever worse faults."""
        lengths = np.unique([1, self._window // 4 + 1, self._window // 2 + 1])
        spells = max(16, int(count / 1.5 / lengths.mean()))
        near = np.geomspace(0.5 if self._window == 1 else 0.1, ACCURATE_UP_TO, 3 * spells // 4)
        levels = np.r_[near, np.geomspace(ACCURATE_UP_TO, _FURTHEST, spells // 4)]
        held = self._rng.choice(lengths, len(levels))
        base = self._bases(len(levels))
        steps, reachable = self._steps(base, np.arange(self._window)[::-1] < held[:, None], levels)
        pushes = self._pushes(count // 3 // min(4, self._window))
        if self._window == 1:
            rows = np.vstack([base[reachable, 0], self._bases(len(pushes))[:, 0]])
        else:
            # The healthy rows in their own order, as a sequence model expects them.
            total = self._window + held[reachable].sum() + len(pushes)
            rows = np.vstack([self._healthy[0], self._healthy[1:, -1]])
            rows = rows[np.arange(total) % len(rows)]
        steps = np.vstack([np.repeat(steps[reachable], held[reachable], axis=0), pushes])
        rows[len(rows) - len(steps) :, : self._features] += steps
        return rows[:, : self._features]

    def changing(self, count: int) -> Floats:
        """Windows over a recording, which can each hold several faults. None for single rows."""
        if self._window == 1:
            return flatten(self._healthy[:0])
        rows = self.recording(count)
        picked = np.arange(len(rows) - self._window + 1)[:, None] + np.arange(self._window)
        inputs = self._bases(len(picked))
        inputs[..., : self._features] = rows[picked]
        return flatten(inputs)

    def blended(self, count: int, reach: float, scattered: int) -> Floats:
        """Stand-ins for healthy rows: each is one, moved by up to `reach` of a gap between two.

        In `scattered` of them each value has its own two, as a new row lies outside a few's span.
        """
        rows, rng = flatten(self._healthy), self._rng
        base, first, second = rows[rng.integers(len(rows), size=(3, count))]
        for part in (first[:scattered], second[:scattered]):
            rng.permuted(part, axis=0, out=part)
        return np.asarray(base + rng.uniform(0, reach, (count, 1)) * (first - second))

    def _reconstructed_rows(self) -> Floats:
        """Wear that a latent term sees can leave a small residual, which must still be accurate."""
        network, values = self._network, self._window * self._features
        node = next(node for node in network.nodes if node.name == network.residual)
        if network.terms != (network.residual,) and isinstance(node, Combine):
            sample = self._healthy[:: len(self._healthy) // _MOST_RECONSTRUCTED + 1]
            reconstruction = network.run(flatten(sample))[node.source]
            if node.operand == INPUT and reconstruction.shape[1] == values:
                return reconstruction[:, -self._features :]
        return self._healthy[:, -1, : self._features]

    def _push_scores(self) -> Floats:
        """The higher score of each feature's two largest pushes, in the oldest row."""
        base = np.repeat(self._healthy[:1], self._features, axis=0)
        oldest = np.tile(np.arange(self._window) == 0, (self._features, 1))
        pushes = np.diag(PUSHES[-1] * self._spread)
        pushed = (self._moved(base, oldest, sign * pushes) for sign in (1, -1))
        return np.max([run_network(self._network, inputs)[0] for inputs in pushed], axis=0)

    def _steps(self, base: Floats, during: Bools, levels: Floats) -> tuple[Floats, Bools]:
        direction, wanted = self._directions(len(levels)), levels * self._threshold
        # Scores grow with the square of the step, so far levels may take longer steps.
        high = np.log2(_LARGEST_STEP * np.sqrt(np.maximum(levels / ACCURATE_UP_TO, 1)))
        low = high - 16

        def is_over(exponent: Floats) -> Bools:
            moved = self._moved(base, during, direction * 2.0 ** exponent[:, None])
            return run_network(self._network, moved)[0] > wanted

        reachable = is_over(high)
        for _ in range(_BISECTIONS):
            over = is_over(middle := (low + high) / 2)
            low, high = np.where(over, low, middle), np.where(over, middle, high)
        return direction * 2.0 ** low[:, None], reachable

    def _pushes(self, most: int) -> Floats:
        sizes = np.array([sign * size for size in PUSHES for sign in (1, -1)])
        cases = np.sort(self._rng.permutation(len(sizes) * self._features)[:most])
        size, feature = np.divmod(cases, self._features)
        steps = np.zeros((len(cases), self._features))
        steps[np.arange(len(cases)), feature] = sizes[size] * self._spread[feature]
        return steps[self._may_push[feature]]

    def _bases(self, count: int) -> Floats:
        return self._healthy[self._rng.integers(len(self._healthy), size=count)]

    def _spells(self, count: int) -> Bools:
        """Which rows of each window are faulty: one, a stretch, or all."""
        rows = np.arange(self._window)
        centre = self._rng.integers(self._window, size=(count, 1))
        reach = self._rng.choice(
            [0, 0, self._window // 8, self._window // 2, self._window], (count, 1)
        )
        return np.asarray(np.abs(rows - centre) <= reach)

    def _moved(self, base: Floats, during: Bools, steps: Floats) -> Floats:
        moved = base.copy()
        moved[..., : self._features] += during[..., None] * steps[:, None]
        return flatten(moved)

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
        rows = self._explained
        first, second = (rows[rng.integers(len(rows), size=count)] for _ in range(2))
        along = (first - second) / self._spread
        steps = np.choose(kind[:, None], [single, few, noise, together, along + 0.01 * noise])
        return steps / np.abs(steps).max(axis=1, keepdims=True) * self._spread * self._may_move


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
    return np.tile(front.conditioning.apply(features, regimes, centre), front.window)
