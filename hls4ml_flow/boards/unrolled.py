"""What `--unrolled` accepts, and its pipeline for a clock and a board."""

from collections.abc import Mapping
from importlib.util import find_spec

from hls4ml_flow.boards.catalogue import Board
from hls4ml_flow.boards.needs import needs_of
from hls4ml_flow.boards.products import products_of
from hls4ml_flow.boards.sizing import too_large
from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.network.graph import Loop
from hls4ml_flow.quantize.monitor import FixedMonitor
from hls4ml_flow.unrolled.monitor import Pipeline, assemble_pipeline
from hls4ml_flow.verification.design import Hardware
from hls4ml_flow.verilog.schedule import Shape

MOST_WORDS = 64
MOST_WEIGHTS = 25_000
_ADDER_NS = {"ice40": 8.0, "ecp5": 3.0, "xc7": 2.0, "xcup": 1.0}
"""Allowed for an adder with its routing. A register takes half of that."""
_MOST_STAGE_ADDERS = 8


def check_options(engine_options: Mapping[str, object]) -> None:
    """`engine_options` holds the values of the options that only the engine has."""
    if given := [f"--{name}" for name, value in engine_options.items() if value]:
        raise FlowError(
            f"--unrolled has no engine to size or update, as its weights are logic and it takes a "
            f"row in every cycle. Leave out {' and '.join(given)}, or --unrolled."
        )


def _obstacle(monitor: Monitor, roles: Roles) -> str | None:
    """Why this model cannot be unrolled, with the remedy."""
    front, network = monitor.front, monitor.network
    words = len(front.features) + len(front.regimes.columns)
    if roles.spectrum:
        return "it takes samples, whose rows come far apart. Train it on a table of features"
    if any(isinstance(node, Loop) for node in network.nodes):
        return "it has a recurrent layer. Use a dense model"
    if front.window > 1:
        return f"it reads windows of {front.window} rows. Give each window as one row of features"
    if front.machines:
        return "it keeps a baseline for each machine. Train it with --baseline-rows 0"
    if words > MOST_WORDS:
        return f"its rows have {words} words, and a beat holds {MOST_WORDS}. Use fewer features"
    if network.macs() > MOST_WEIGHTS:
        return f"it has {network.macs():,} MACs, past {MOST_WEIGHTS:,}. Use a smaller model"
    return None


def check_model(monitor: Monitor, roles: Roles) -> None:
    if reason := _obstacle(monitor, roles):
        raise FlowError(f"This model cannot be unrolled: {reason}, or leave out --unrolled.")
    if not find_spec("alkaid"):
        raise FlowError(
            "--unrolled needs alkaid's solver. Run `pip install hls4ml-flow[unrolled]`."
        )


def stage_adders(clock_mhz: float, family: str = "xc7") -> int:
    """The adders that may follow one another between two registers."""
    return max(1, min(_MOST_STAGE_ADDERS, int(1000 / clock_mhz / _ADDER_NS[family] - 0.5)))


def size_pipeline(
    monitor: Monitor, fixed: FixedMonitor, clock_mhz: float, board: Board | None
) -> tuple[Pipeline, Hardware]:
    adders = stage_adders(clock_mhz, board.family) if board else stage_adders(clock_mhz)
    pipeline = assemble_pipeline(fixed, monitor.front.features, adders)
    layout, macs = pipeline.layout, monitor.network.macs()
    if board and not board.fits(needs_of(layout, board)):
        raise too_large("The unrolled design", layout, board, "Leave out --unrolled")
    ways = int(layout.front["WAYS"])
    return pipeline, Hardware(
        macs=macs,
        multipliers=macs,
        other_multipliers=sum(one.number for one in products_of(layout).multipliers),
        weight_bits=0,
        input_beat_bits=32 * ways,
        engine=Shape(lanes=1, terms=1, ways=ways),
        unrolled=True,
        serial_front=False,
        machine_slots=0,
        estimated_latency_cycles=pipeline.latency_cycles,
    )
