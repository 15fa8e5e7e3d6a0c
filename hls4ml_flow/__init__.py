"""Turn a machine-health autoencoder into verified FPGA IP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hls4ml_flow.errors import FlowError

if TYPE_CHECKING:
    from hls4ml_flow.commands.bitstream import bitstream
    from hls4ml_flow.commands.build import build
    from hls4ml_flow.commands.doctor import doctor
    from hls4ml_flow.commands.evaluate import evaluate
    from hls4ml_flow.commands.explore import explore
    from hls4ml_flow.commands.features import features
    from hls4ml_flow.commands.inspect import inspect
    from hls4ml_flow.commands.ip import ip
    from hls4ml_flow.commands.project import project
    from hls4ml_flow.commands.score import score, write_scores
    from hls4ml_flow.commands.train import train
    from hls4ml_flow.commands.verify import verify
    from hls4ml_flow.commands.watch import watch

__all__ = [
    "FlowError",
    "bitstream",
    "build",
    "doctor",
    "evaluate",
    "explore",
    "features",
    "inspect",
    "ip",
    "project",
    "score",
    "train",
    "verify",
    "watch",
    "write_scores",
]
_MODULES = {"write_scores": "score"}


def __getattr__(name: str) -> Any:
    """Each command loads when it is first used, which keeps `--help` and `import hls4ml` quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.commands.{_MODULES.get(name, name)}"), name)
