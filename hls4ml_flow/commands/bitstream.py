"""Take a build to a bitstream for a board."""

from pathlib import Path

from hls4ml_flow.boards.project import Project
from hls4ml_flow.boards.toolchains import how_to_run, toolchain, write_project
from hls4ml_flow.console import duration, say
from hls4ml_flow.data.paths import expanded_if_path
from hls4ml_flow.report.publish import refresh
from hls4ml_flow.verification.report import REPORT_FILE, Report, Routed, warn_unless_passed


def bitstream(
    folder: str | Path,
    *,
    board: str | Path | None = None,
    clock: float | None = None,
    samples: str | None = None,
    sample_bits: int | None = None,
) -> Routed | None:
    """Write the board's project, run it, and add the result to the report.

    Returns None if the board needs Vivado and there is none; the project is then ready to run.
    """
    project = Project.open(folder, expanded_if_path(board), clock, samples, sample_bits)
    build, name = project.design.folder, project.board.name
    Report.load(build / REPORT_FILE)  # Find a damaged report before the long run, not after it.
    write_project(project)
    if not toolchain(project).is_installed():
        say(f"Vivado is not on PATH, so there is no bitstream yet. Wrote {project.folder}.")
        say(how_to_run(project))
        warn_unless_passed(build)
        return None
    # If this run is cut short, an earlier result must not stand for it.
    refresh(project.design, Report.load(build / REPORT_FILE).with_boards(build, {name: None}))
    routed = toolchain(project).implement(project)
    report = Report.load(build / REPORT_FILE).with_boards(build, {name: routed})
    refresh(project.design, report)

    for cell, (used, available) in routed.utilisation.items():
        say(f"{cell:16}{used:8,}" + (f" of {available:,}" if available else ""))
    say(f"Routed for {routed.fmax_mhz:g} MHz, and runs at {routed.clock_mhz:g} MHz.")
    if routed.bitstream:
        time = duration(report.hardware.cycles_to_result, routed.clock_mhz)
        start = "a window's last sample" if report.hardware.samples else "a row's first beat"
        say(f"A result comes {time} after {start}. Wrote {build / routed.bitstream}")
    else:
        say("Timing FAILED, so there is no bitstream. Give a lower --clock.")
    warn_unless_passed(build)
    return routed
