"""The build whose hardware a field update is for."""

from pathlib import Path

from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.spectrum.settings import Spectrum
from hls4ml_flow.verification.design import DesignRecord, open_build
from hls4ml_flow.verilog.room import misfit


def open_deployed(like: Path, out: Path) -> DesignRecord:
    record = open_build(like).record
    if record.hardware.unrolled:
        raise FlowError(f"{like} is unrolled, so its weights are logic. Deploy a new bitstream.")
    if out.exists() and out.samefile(like):
        raise FlowError(f"{like} is the model that the board starts with. Choose another --out.")
    return record


def check_same_inputs(monitor: Monitor, deployed: DesignRecord) -> None:
    """Refuse what no choice of formats could mend, before choosing them."""

    def facts(of: Monitor) -> dict[str, object]:
        front = of.front
        return {
            "features": list(front.features),
            "conditions": [column.name for column in front.regimes.columns],
            "network inputs": of.network.inputs,
            "baseline rows": front.machines.baseline_rows if front.machines else 0,
        }

    ours, theirs = facts(monitor), facts(deployed.monitor)
    for name, value in ours.items():
        if value != theirs[name]:
            raise misfit(f"its {name} are {value}, and the hardware's are {theirs[name]}")


def check_same_spectrum(ours: Spectrum | None, deployed: DesignRecord) -> None:
    """An update loads none of it. The floors are learned, so it takes the deployed ones."""
    theirs = deployed.roles.spectrum
    if ours is None or theirs is None:
        if ours != theirs:
            raise misfit("one takes waveforms, and the other rows of features")
        return
    for name, value in theirs:
        if getattr(ours, name) != value and name != "floors":
            option = name.replace("_", " ")
            raise misfit(
                f"its {option} is {getattr(ours, name)}, and the hardware's is {value}",
                "Train it with the same options",
            )
