"""Quantize a model, and write its HLS project and its Verilog IP."""

import zlib
from pathlib import Path
from typing import Any, Unpack

from hls4ml_flow import folders
from hls4ml_flow.boards.architectures import Architecture, Budget, engine_for, unrolled_for
from hls4ml_flow.boards.catalogue import find_board, kept_file
from hls4ml_flow.boards.deployed import check_same_inputs, check_same_spectrum, open_deployed
from hls4ml_flow.boards.drivers import write_drivers
from hls4ml_flow.boards.ip import write_ip
from hls4ml_flow.boards.unrolled import check_model, check_options
from hls4ml_flow.commands import settings
from hls4ml_flow.commands.float_monitor import float_monitor
from hls4ml_flow.commands.keywords import MonitorOptions, refuse_unknown
from hls4ml_flow.console import counted, progress, say
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.floors import with_floors
from hls4ml_flow.data.paths import expanded, expanded_if_path
from hls4ml_flow.data.sources import Source
from hls4ml_flow.data.store import fingerprint, save_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.hls.project import write_hls_project
from hls4ml_flow.quantize.search import MAX_BITS
from hls4ml_flow.quantize.spectrum_search import quantize_with_spectrum
from hls4ml_flow.report.audit import left_by_earlier_builds
from hls4ml_flow.report.publish import describe_build
from hls4ml_flow.threads import one_blas_thread
from hls4ml_flow.unrolled.search import quantize_unrolled
from hls4ml_flow.verification import design
from hls4ml_flow.verilog.budget import allowed_cycles
from hls4ml_flow.verilog.interface import write_interface


@one_blas_thread()
def build(
    model: Any,
    out: str | Path,
    *,
    data: Source | None = None,
    multipliers: int | None = None,
    latency: str | int | None = None,
    rate: float | None = None,
    unrolled: bool = False,
    board: str | Path | None = None,
    clock: float | None = None,
    like: str | Path | None = None,
    spare_bits: int = 0,
    fit_weights: bool = False,
    fine_tune: bool = False,
    tolerance: float = 0.01,
    max_bits: int = MAX_BITS,
    debounce: str = "1/1",
    watchdog: float | None = None,
    machines: int | None = None,
    name: str = "health",
    seed: int = 0,
    **options: Unpack[MonitorOptions],
) -> design.Design:
    """Write the build folder `out`. docs/commands.md explains the options.

    `model` is a model file, a PyTorch or Keras model, or a folder from `train`.
    """
    refuse_unknown("build", options, MonitorOptions)
    settings.check_ranges({**locals(), **options})
    out, board = expanded(out), expanded_if_path(board)
    target, clock_given = None if board is None else find_board(board), clock is not None
    own_board = Path(str(board)).read_bytes() if str(board).endswith(".toml") else None
    if unrolled:
        sizes = {"multipliers": multipliers, "latency": latency, "rate": rate}
        fitting = {"fit-weights": fit_weights, "fine-tune": fine_tune}
        check_options(sizes | fitting | {"like": like, "spare-bits": spare_bits})
    deployed = None
    if like is not None:
        chosen = multipliers, latency, rate, board, clock, watchdog, machines
        are_defaults = (spare_bits, max_bits, debounce, name) == (0, MAX_BITS, "1/1", "health")
        if any(option is not None for option in chosen) or not are_defaults:
            raise FlowError(
                "With --like, the deployed build settles the engine, board, clock, widths, "
                "debounce, watchdog, machines and name. Leave those options out."
            )
        deployed = open_deployed(expanded(like), out)
        clock, clock_given = deployed.clock_mhz, deployed.clock_given
        if (kept := kept_file(expanded(like), str(deployed.board))).is_file():
            own_board = kept.read_bytes()
    clock = settings.clock_mhz(clock, target)
    # What can be refused without the model is refused before reading it.
    top, cycles = settings.top_name(name), allowed_cycles(latency, rate, clock)
    debounce_rule = settings.debounce_rule(debounce)
    settings.watchdog_cycles(watchdog, clock)

    monitor, roles, dataset = float_monitor(model, data, options)
    if deployed:
        monitor, top = monitor.replace(debounce=deployed.monitor.debounce), deployed.name
        check_same_spectrum(roles.spectrum, deployed)
        check_same_inputs(monitor, deployed)
        if spectrum := deployed.roles.spectrum:
            roles, dataset = roles.replace(spectrum=spectrum), with_floors(dataset, spectrum.floors)
        slots, watchdog_cycles = deployed.hardware.machine_slots, deployed.watchdog_cycles
    else:
        monitor = monitor.replace(debounce=debounce_rule)
        slots = settings.machine_slots(monitor, dataset, machines)
        watchdog_cycles = settings.watchdog_cycles(watchdog, clock, roles.spectrum)

    budget = Budget(clock, target, slots, multipliers, cycles, spare_bits, deployed)
    search: dict[str, Any] = {"tolerance": tolerance, "max_bits": max_bits, "seed": seed}
    if unrolled:
        check_model(monitor, roles)
        fixed, precision, searched_rows = quantize_unrolled(monitor, dataset, **search)
    else:
        formats = (deployed.fixed, deployed.precision) if deployed else None
        search |= {"spare_bits": spare_bits, "fit_weights": fit_weights, "fine_tune": fine_tune}
        fixed, precision, searched_rows = quantize_with_spectrum(
            monitor, dataset, **search, like=formats
        )
    with progress("Sizing the hardware"):
        architecture = (unrolled_for if unrolled else engine_for)(monitor, fixed, budget)
    identity = f"{fixed.model_dump_json()} {architecture.layout.hardware_id} {watchdog_cycles}"
    record = design.DesignRecord(
        name=top,
        design_id=zlib.crc32(identity.encode()),
        roles=roles,
        monitor=monitor,
        fixed=fixed,
        precision=precision,
        hardware=architecture.hardware,
        layout=architecture.layout,
        board=deployed.board if deployed else target.name if target else None,
        clock_mhz=clock,
        clock_given=clock_given,
        watchdog_cycles=watchdog_cycles,
        tolerance=tolerance,
        seed=seed,
        data_fingerprint=fingerprint(dataset),
        searched_rows=searched_rows,
        digests={},
    )
    with progress("Writing the build"), folders.replacing(out, design.KIND) as staging:
        staged = _write(staging, record, architecture, dataset, own_board)
        describe_build(staged, out, _inputs(model, data, options))
    _summarise(record)
    say(f"Wrote {out}")
    built = design.Design(out, staged.record)
    for sentence in left_by_earlier_builds(built):
        say(sentence)
    return built


def _inputs(model: Any, data: Source | None, options: MonitorOptions) -> dict[str, object]:
    """By role, whatever may be a file that the build depends on."""
    arch = options.get("arch")
    return {
        "model": model,
        "decoder": options.get("decoder"),
        "scaler": options.get("scaler"),
        "data": data,
        "arch": arch and arch.rpartition(":")[0],
    }


def _write(
    folder: Path,
    record: design.DesignRecord,
    architecture: Architecture,
    dataset: Dataset,
    own_board: bytes | None,
) -> design.Design:
    top, fixed, hardware = record.name, record.fixed, record.hardware
    image = architecture.write(folder / "rtl", top, record.watchdog_cycles, record.design_id)
    interface = folder / "rtl" / "interface.json"
    write_interface(
        interface,
        record.monitor.front,
        fixed,
        hardware.engine.ways,
        hardware.machine_slots,
        record.design_id,
        record.layout.hardware_id,
    )
    write_drivers(folder / "drivers", top, interface, image)
    write_hls_project(fixed, folder / "hls", top, hardware.engine.ways, record.clock_mhz)
    written = design.Design(folder, record.replace(digests=design.digests(folder)))
    if own_board:
        (kept := kept_file(folder, str(record.board))).parent.mkdir()
        kept.write_bytes(own_board)
    write_ip(folder / "ip", written)
    written.record.save(folder / design.DESIGN_FILE)
    save_dataset(dataset, folder / design.DATA_FILE)
    return written


def _summarise(record: design.DesignRecord) -> None:
    hardware, precision, clock = record.hardware, record.precision, record.clock_mhz
    if hardware.unrolled:
        say(f"{hardware.macs:,} multiplications take a row in every cycle, as shifts and adders.")
    else:
        say(
            f"Values take {precision.value_bits} bits and weights {precision.weight_widths}. "
            f"{hardware.macs:,} multiplications run on "
            f"{counted(hardware.multipliers, 'multiplier')}."
        )
    if area := hardware.estimated_area:
        say(f"Estimated: {hardware.estimated_latency_cycles:,} cycles, and on {area.board} {area}.")
    if samples := hardware.samples:
        say(
            f"The spectrum has {samples.bits} bits, and takes {samples.rate_at(clock):,.0f} "
            f"samples a second at {clock:g} MHz (estimated)."
        )
