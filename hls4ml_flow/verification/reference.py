"""The gate's rules on accuracy for the integer reference alone, which needs no simulator."""

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.quantize.gate import Accuracy, accuracy
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.records import Ints
from hls4ml_flow.verification.fault_rows import fault_rows


class ReferenceGate:
    """On the rows and synthetic faults that `verify` would use."""

    def __init__(self, monitor: Monitor, dataset: Dataset, seed: int) -> None:
        self._monitor, exact = monitor, monitor.read(dataset)
        faults = fault_rows(monitor, dataset, exact, seed)
        self._real, self._faulty = (dataset, exact), (faults, monitor.read(faults))

    def accuracies(self, fixed: FixedMonitor, searched: Ints, tolerance: float) -> list[Accuracy]:
        """In each condition: of held-out rows, of those that the search saw, and of faults."""
        is_seen = np.isin(np.arange(len(self._real[0])), searched)
        every, found = np.ones(len(self._faulty[0]), bool), []
        for (rows, exact), groups in ((self._real, [~is_seen, is_seen]), (self._faulty, [every])):
            readings = fixed.read(rows)
            for regime in range(len(self._monitor.threshold)):
                for chosen in ((exact.regime == regime) & group for group in groups):
                    pair = exact.take(chosen), readings.take(chosen)
                    found.append(accuracy(self._monitor, regime, *pair, tolerance))
        return found
