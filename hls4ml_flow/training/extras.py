"""PyTorch is optional, so the modules that need it are imported where they are used."""

from collections.abc import Iterator
from contextlib import contextmanager

from hls4ml_flow.errors import FlowError


@contextmanager
def needing_torch() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise FlowError(
            "This needs PyTorch. Install the extra: pip install 'hls4ml-flow[torch]'"
        ) from None
