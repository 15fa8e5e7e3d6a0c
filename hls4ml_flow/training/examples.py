"""Which healthy rows serve as examples, for training or for thresholds."""

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.models.shapes import Layout
from hls4ml_flow.monitor.machines import rows_by_machine
from hls4ml_flow.monitor.monitor import FrontEnd
from hls4ml_flow.monitor.readings import Status
from hls4ml_flow.records import Bools, Floats, Ints

_MOST_VALUES = 2**22
_LEAST_WINDOWS = 2048


def is_healthy(dataset: Dataset) -> Bools:
    """The rows that fitting calls healthy: complete, and not labelled faulty."""
    return dataset.complete() & ~dataset.faulty


def healthy_rows(dataset: Dataset) -> Dataset:
    healthy = dataset.take(is_healthy(dataset))
    if not len(healthy):
        raise FlowError(
            f"None of the {len(dataset)} rows is healthy and complete: "
            f"{dataset.faulty.sum()} are labelled faulty, and {(~dataset.complete()).sum()} have "
            "an empty or non-finite cell. Check --label (0 is healthy), or --ignore empty columns."
        )
    return healthy


def usable(front: FrontEnd, dataset: Dataset, status: Ints, among: Bools | None = None) -> Bools:
    """The healthy rows with a score, whose window holds only rows `among` the given ones.

    `status` and `among` cover the healthy rows of `dataset`. Taking the faulty rows out joins rows
    that never followed each other, so a window across such a gap is not usable. One across an
    invalid row is, because the hardware makes those too.
    """
    result = np.asarray(status == Status.OK) & (True if among is None else among)
    if front.window == 1:
        return result
    machine, faults = dataset.machine_numbers(), np.zeros(len(dataset), np.int64)
    for rows in rows_by_machine(machine):
        faults[rows] = np.cumsum(dataset.faulty[rows])
    healthy = is_healthy(dataset)
    machine, faults = machine[healthy], faults[healthy]
    entering = np.flatnonzero(np.isin(status, [Status.OK, Status.CALIBRATING]))
    for positions in rows_by_machine(machine[entering]):
        rows = entering[positions]
        filling, newest = np.split(rows, [front.window - 1])
        result[filling] = False
        result[newest] &= faults[newest] == faults[rows[: len(newest)]]
        if among is not None:
            outside = np.r_[0, np.cumsum(~among[rows])]
            result[newest] &= outside[front.window :] == outside[: len(newest)]
    return result


def inputs_among(front: FrontEnd, dataset: Dataset, among: Bools) -> tuple[Floats, Ints]:
    """The network's inputs and the regimes, for a sample of the usable rows `among` the healthy."""
    inputs, regime, status, _ = front.prepare(healthy_rows(dataset))
    rows = sample(Layout.of(front), usable(front, dataset, status, among))
    return inputs[rows], regime[rows]


def after_faults(front: FrontEnd, dataset: Dataset, status: Ints) -> Bools:
    """Among all rows, the healthy ones with a score whose window still holds a faulty row."""
    healthy = is_healthy(dataset)
    result = healthy & (status == Status.OK)
    result[healthy] &= ~usable(front, dataset, status[healthy])
    return np.asarray(result)


def sample(layout: Layout, rows: Bools) -> Ints:
    """The numbers of `rows`. Windows overlap and could fill the memory, so they are thinned."""
    numbers, most = np.flatnonzero(rows), max(_LEAST_WINDOWS, _MOST_VALUES // layout.inputs)
    if layout.window == 1 or len(numbers) <= most:
        return numbers
    # Even steps could fall in with the machine's own cycle.
    return np.sort(np.random.default_rng(0).choice(numbers, most, replace=False))
