"""PyTorch is optional, so the modules that need it are imported where they are used."""

from collections.abc import Iterator
from contextlib import contextmanager

from hls4ml_flow.data.messages import first_line
from hls4ml_flow.errors import FlowError, unloadable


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
    except ImportError as error:
        raise unloadable("PyTorch", first_line(error)) from error
