"""The windows of the data on which an import is scaled and checked."""

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.windows import sliding
from hls4ml_flow.records import Floats

_MAX_SAMPLED_ROWS = 2**16
_MAX_SAMPLED_VALUES = 2**22


def sample_windows(dataset: Dataset, window: int, widest: int) -> tuple[Floats, Floats]:
    """Windows of one machine's complete rows from all along the data, and healthy, typical ones.

    `widest` is the size of the model's largest tensor.
    """
    complete = np.asarray(np.isfinite(dataset.features).all(axis=1))
    if not complete.any():
        empty = np.isfinite(dataset.features).sum(axis=0).argmin()
        raise FlowError(
            f"No row of the data has a number for every feature; {dataset.feature_names[empty]!r} "
            "has the fewest. Give data with complete rows."
        )
    most = min(_MAX_SAMPLED_ROWS, max(256, _MAX_SAMPLED_VALUES // widest))
    random, machine = np.random.default_rng(0), dataset.machine_numbers()
    numbers, is_full = sliding(np.arange(len(dataset))[:, None], complete, machine, window)
    if not is_full.any():
        raise FlowError(
            f"The model takes {window} consecutive rows, and no machine in the data has that many "
            "complete ones. Give longer recordings."
        )
    faults, _ = sliding(dataset.faulty[:, None], complete, machine, window)
    faults_so_far = np.cumsum(faults.sequence)
    is_healthy = is_full.copy()
    ends = faults.ends[is_full]
    is_healthy[is_full] = faults_so_far[ends] == faults_so_far[ends - window]
    rows, typical = (
        dataset.features[numbers[np.sort(random.permutation(np.flatnonzero(chosen))[:most])]]
        for chosen in (is_full, is_healthy if is_healthy.any() else is_full)
    )
    low, high = np.quantile(typical, [0.05, 0.95], axis=(0, 1), method="nearest")
    reach = 10 * np.where(high > low, high - low, 1 + np.abs(high))
    is_typical = ((typical >= low - reach) & (typical <= high + reach)).all(axis=(1, 2))
    typical = typical[is_typical] if is_typical.any() else typical
    return rows.reshape(len(rows), -1), typical.reshape(len(typical), -1)
