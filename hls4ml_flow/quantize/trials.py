"""One monitor quantized at any widths, and judged on the search's samples."""

from collections.abc import Callable, Sequence

import numpy as np

from hls4ml_flow.console import progress
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.network.graph import INPUT
from hls4ml_flow.quantize.channels import is_homogeneous
from hls4ml_flow.quantize.fitting import Plan, fittable_layers
from hls4ml_flow.quantize.formats import Precision, quantize_network
from hls4ml_flow.quantize.front import quantize_front
from hls4ml_flow.quantize.gate import ACCURATE_UP_TO
from hls4ml_flow.quantize.machines import MAX_FRACTION
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.quantize.network import FixedNetwork
from hls4ml_flow.quantize.points import SMALLEST_PEAK, BinaryPoints
from hls4ml_flow.quantize.samples import Sample, draw_samples, extents, ranges_of

_MARGIN_ROWS, _MARGINS = (100, 1000), (0.4, 0.65)
"""By the rows seen in a condition, the share of the tolerance that leaves room for unseen ones."""
ENOUGH_ROWS, _ENOUGH_IF_LARGE, _MOST_USES = 200, 75, 2
_LARGE = 2**16
"""In weights. From here on, their memory decides which parts a design fits."""
_INPUT_FILL, _GAIN_STEPS = 0.99, 16


class Trials:
    def __init__(
        self,
        monitor: Monitor,
        dataset: Dataset,
        tolerance: float,
        seed: int,
        like: FixedNetwork | None = None,
    ) -> None:
        self.monitor, self.tolerance, self._like = monitor, tolerance, like
        with progress("Making synthetic faults", len(monitor.threshold)) as advance:
            self.samples = samples = draw_samples(monitor, dataset, seed, advance)
        self.judged = samples.rows + samples.faults
        self.judged_if_fitted = (
            self.judged + samples.unfitted_rows + samples.blends + samples.changing_faults
        )
        self.extents, self._points = extents(monitor, self.judged), BinaryPoints(monitor.network)
        # Where the score leaves it out, the reconstruction error can be the larger of the two.
        errors = [
            s.exact.reconstruction_error[s.in_range(monitor)].max(initial=0) for s in self.judged
        ]
        self._highest_score = 4 * max(ACCURATE_UP_TO * float(monitor.threshold.max()), *errors)
        rows_each = sum(len(sample.inputs) for sample in samples.rows) / len(monitor.threshold)
        self.margin = float(np.interp(rows_each, _MARGIN_ROWS, _MARGINS))

    def network(self, precision: Precision, plan: Plan | None = None) -> FixedNetwork:
        """Without a plan, each weight is rounded to nearest."""
        found = quantize_network(
            plan.network if plan else self.monitor.network,
            self._points,
            plan.ranges if plan else ranges_of(self.extents),
            precision,
            self._highest_score,
            MAX_FRACTION if self.monitor.front.machines else None,
            self._like,
            plan.rounder if plan else None,
        )
        return plan.finished(found) if plan else found

    def can_fit(self) -> bool:
        """Whether there are weights to fit, and rows on which the gate measures their error."""
        samples = self.samples.fitted + self.samples.fitted_blends
        has_rows = any(sample.in_range(self.monitor).any() for sample in samples)
        return has_rows and bool(fittable_layers(self.monitor.network))

    @property
    def fewest_rows(self) -> int:
        """Of those that the search sees in a condition."""
        return min((len(sample.inputs) for sample in self.samples.rows), default=0)

    def fitting_is_safe(self) -> bool:
        """Weights that are fitted to few rows can fail on unseen ones. Those that a row uses many
        times fit slowly and least well, and fill little memory."""
        network = self.monitor.network
        weights = sum(layer.weights.size for layer in fittable_layers(network))
        needed = _ENOUGH_IF_LARGE if weights >= _LARGE else ENOUGH_ROWS
        return self.fewest_rows >= needed and network.macs() <= _MOST_USES * weights

    def input_gain(self) -> float:
        """The gain with which the input fills its range, and so is rounded most finely."""
        network, like = self.monitor.network, self._like
        if self.monitor.front.machines or not is_homogeneous(network):
            return 1.0
        peak = max(np.abs(self.extents[name]).max() for name in self._points.sharing(INPUT))
        peak = max(float(peak), SMALLEST_PEAK)
        reach = 2.0 ** (like.bits - 1 - like.fractions[INPUT] if like else np.frexp(peak)[1])
        # In few bits, so that the front end applies it exactly to features that it does not scale.
        gain = np.floor(_GAIN_STEPS * _INPUT_FILL * reach / peak) / _GAIN_STEPS
        return float(np.clip(gain, 1 / _GAIN_STEPS, like.input_gain) if like else max(1, gain))

    def failures(self, network: FixedNetwork, sample: Sample, share: float) -> list[str]:
        """Under this share of the tolerance."""
        tolerance = share * self.tolerance
        return sample.accuracy(self.monitor, network, tolerance).failures(tolerance)

    def load(self, network: FixedNetwork, sample: Sample) -> float:
        return sample.accuracy(self.monitor, network, self.tolerance).load(self.tolerance)

    def check(self, limits: Sequence[tuple[Sample, float]]) -> Callable[[FixedNetwork], bool]:
        """Whether a network keeps each sample within its share of the tolerance."""
        queue = list(limits)

        def passes(network: FixedNetwork) -> bool:
            for place, (sample, share) in enumerate(queue):
                if self.failures(network, sample, share):
                    queue.insert(0, queue.pop(place))  # It is likely to fail the next one too.
                    return False
            return True

        return passes

    def monitor_of(self, network: FixedNetwork, like: FixedMonitor | None = None) -> FixedMonitor:
        monitor, fraction = self.monitor, network.fractions[INPUT]
        return FixedMonitor(
            front=quantize_front(
                monitor.front,
                network.bits,
                fraction,
                like.front if like else None,
                None,
                network.input_gain,
            ),
            network=network,
            threshold=np.floor(monitor.threshold / network.score_lsb),
            warning=np.floor(monitor.warning / network.score_lsb),
            debounce=monitor.debounce,
        )
