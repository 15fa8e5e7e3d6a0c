"""The limit on the threads of NumPy and SciPy."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices fit a core's cache. On a busy computer, BLAS's threads only wait for one
    another, which makes a command up to ten times slower.
    """
    with threadpool_limits(1, "blas"):
        yield
