"""Running the frameworks that models come from."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from hls4ml_flow.records import Floats


@contextmanager
def quiet() -> Iterator[None]:
    """Frameworks log and warn about themselves, which is of no use to our user."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def in_batches(
    run: Callable[[list[Floats]], Floats], inputs: Sequence[Floats], size: int
) -> Floats:
    """For a model with a fixed batch size. The last batch is filled up with the first examples."""
    count = len(inputs[0])
    batches = (np.arange(start, start + size) % count for start in range(0, count, size))
    results = [run([x[rows] for x in inputs]) for rows in batches]
    return np.concatenate(results, dtype=np.float64)[:count]
