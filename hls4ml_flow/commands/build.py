"""Quantize a model, and write its HLS project and its Verilog IP."""

import math
import re
import zlib
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from hls4ml_flow import folders
from hls4ml_flow.boards.catalogue import find_board, kept_file
from hls4ml_flow.boards.deployed import check_same_inputs, check_same_spectrum, open_deployed
from hls4ml_flow.boards.drivers import write_drivers
from hls4ml_flow.boards.ip import write_ip
from hls4ml_flow.boards.needs import area_of
from hls4ml_flow.boards.sample_sizing import keeping_up, sample_hardware, units_for
from hls4ml_flow.boards.sizing import Sizer
from hls4ml_flow.boards.unrolled import check_model, check_options, size_pipeline
from hls4ml_flow.commands.float_monitor import float_monitor
from hls4ml_flow.console import progress, say
from hls4ml_flow.data.dataset import Dataset, roles_from
from hls4ml_flow.data.planning import WaveformOptions
from hls4ml_flow.data.store import fingerprint, save_dataset
from hls4ml_flow.data.table import Source
from hls4ml_flow.errors import FlowError
from hls4ml_flow.hls.graph import model_graph
from hls4ml_flow.hls.project import write_hls_project
from hls4ml_flow.importers.scaler import Scaler
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.monitor.readings import MAX_DEBOUNCE, Debounce
from hls4ml_flow.quantize.search import MAX_BITS, MIN_BITS
from hls4ml_flow.quantize.spectrum_search import quantize_with_spectrum
from hls4ml_flow.report.publish import describe_build
from hls4ml_flow.unrolled.monitor import write_pipeline
from hls4ml_flow.unrolled.search import quantize_unrolled
from hls4ml_flow.verification import design
from hls4ml_flow.verilog.budget import allowed_cycles
from hls4ml_flow.verilog.interface import write_interface
from hls4ml_flow.verilog.lowering import lower
from hls4ml_flow.verilog.monitor import other_multipliers, write_monitor
from hls4ml_flow.verilog.schedule import MAX_MULTIPLIERS

MAX_MACHINES = 4096
_DEFAULT_MACHINES = 16
DEFAULT_CLOCK_MHZ = 100.0
_DEFAULT_WATCHDOG_SECONDS = 10
_NAME_SUFFIX = "_monitor"
"""Keeps the top's name clear of every Verilog and C++ keyword."""


def build(
    model: Any,
    out: str | Path,
    *,
    data: Source | None = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    condition: Sequence[str] = (),
    unit: str | None = None,
    label: str | None = None,
    scaler: Scaler | None = None,
    decoder: Any = None,
    arch: str | None = None,
    input_shape: Sequence[int] | None = None,
    window: int | None = None,
    hop: int | None = None,
    sample_rate: float | None = None,
    bands: int | Sequence[float] | None = None,
    spacing: str | None = None,
    orders: str | None = None,
    speed_unit: str | None = None,
    statistics: bool = False,
    envelope: Sequence[float] | None = None,
    envelope_bands: int | Sequence[float] | None = None,
    full_scale: float | Sequence[float] | None = None,
    recording: str | None = None,
    sequence: int | None = None,
    time_axis: str | None = None,
    output: str | None = None,
    z_mean: str | None = None,
    kl_weight: float | None = None,
    threshold: float | None = None,
    false_alarm_rate: float | None = None,
    multipliers: int | None = None,
    latency: str | int | None = None,
    rate: float | None = None,
    unrolled: bool = False,
    board: str | Path | None = None,
    clock: float | None = None,
    like: str | Path | None = None,
    spare_bits: int = 0,
    fine_tune: bool = False,
    tolerance: float = 0.01,
    max_bits: int = MAX_BITS,
    debounce: str = "1/1",
    watchdog: float | None = None,
    machines: int | None = None,
    name: str = "health",
    seed: int = 0,
) -> design.Design:
    """Write the build folder `out`. docs/commands.md explains the options.

    `model` is a model file, a PyTorch or Keras model, or a folder from `train`.
    """
    waveforms = WaveformOptions.among(locals())
    for option, value, low, high in (
        ("multipliers", multipliers, 1, MAX_MULTIPLIERS),
        ("rate", rate, 1e-6, 1e12),
        ("clock", clock, 0.001, 2000),
        ("tolerance", tolerance, 1e-9, 0.2),
        ("max-bits", max_bits, MIN_BITS, MAX_BITS),
        ("spare-bits", spare_bits, 0, 8),
        ("threshold", threshold, 1e-100, 1e100),
        ("watchdog", watchdog, 0.0, 1e9),
        ("machines", machines, 1, MAX_MACHINES),
        ("seed", seed, 0, 2**63),
    ):
        kind = Integral if isinstance(low, int) else Real
        if value is not None and not (isinstance(value, kind) and low <= value <= high):
            what = "a whole number" if kind is Integral else "a value"
            raise FlowError(f"--{option} is {value!r}. Give {what} from {low:g} to {high:g}.")
    target, clock_given = None if board is None else find_board(board), clock is not None
    own_board = Path(str(board)).read_bytes() if str(board).endswith(".toml") else None
    if unrolled:
        sizes = {"multipliers": multipliers, "latency": latency, "rate": rate}
        check_options(sizes | {"like": like, "spare-bits": spare_bits, "fine-tune": fine_tune})
    deployed = None
    if like is not None:
        chosen = multipliers, latency, rate, board, clock, watchdog, machines
        are_defaults = (spare_bits, max_bits, debounce, name) == (0, MAX_BITS, "1/1", "health")
        if any(option is not None for option in chosen) or not are_defaults:
            raise FlowError(
                "With --like, the deployed build settles the engine, board, clock, widths, "
                "debounce, watchdog, machines and name. Leave those options out."
            )
        deployed = open_deployed(Path(like), Path(out))
        clock, clock_given = deployed.clock_mhz, deployed.clock_given
        if (kept := kept_file(Path(like), str(deployed.board))).is_file():
            own_board = kept.read_bytes()
    clock = clock or (target.clock_mhz if target else DEFAULT_CLOCK_MHZ)
    watchdog_cycles = deployed.watchdog_cycles if deployed else _watchdog_cycles(watchdog, clock)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name) or len(name) > 40:
        raise FlowError(f"--name is {name!r}. Use up to 40 letters, digits and single underscores.")
    cycles, settling = allowed_cycles(latency, rate, clock), _debounce(debounce)

    roles = roles_from(features, ignore, condition, unit, label)
    reading = {
        "scaler": scaler,
        "decoder": decoder,
        "arch": arch,
        "input_shape": input_shape,
        "window": window,
        "time_axis": time_axis,
        "output": output,
        "z_mean": z_mean,
        "kl_weight": kl_weight,
    }
    monitor, roles, dataset = float_monitor(
        model, data, roles, reading, threshold, false_alarm_rate, waveforms
    )
    monitor = monitor.replace(debounce=deployed.monitor.debounce if deployed else settling)
    if deployed:
        check_same_inputs(monitor, deployed)
        check_same_spectrum(roles.spectrum, deployed)
    elif roles.spectrum and watchdog is None:
        seconds = 2 * roles.spectrum.window / roles.spectrum.sample_rate
        watchdog_cycles = _watchdog_cycles(None, clock, max(seconds, _DEFAULT_WATCHDOG_SECONDS))
    slots = (
        deployed.hardware.machine_slots if deployed else machine_slots(monitor, dataset, machines)
    )

    top = deployed.name if deployed else name + _NAME_SUFFIX
    if unrolled:
        check_model(monitor, roles)
        fixed, precision, searched_rows = quantize_unrolled(
            monitor, dataset, tolerance=tolerance, max_bits=max_bits, seed=seed
        )
        pipeline, hardware = size_pipeline(monitor, fixed, clock, target)
        layout, shape, samples = pipeline.layout, hardware.engine, None
    else:
        fixed, precision, searched_rows = quantize_with_spectrum(
            monitor,
            dataset,
            tolerance=tolerance,
            max_bits=max_bits,
            seed=seed,
            spare_bits=spare_bits,
            fine_tune=fine_tune,
            like=(deployed.fixed, deployed.precision) if deployed else None,
        )
        with progress("Scheduling the engine"):
            lowered, _ = lower(model_graph(fixed.network, "Verilog", top))
            units = units_for(fixed.front.spectrum, clock, target, deployed and deployed.layout)
            sizer = Sizer(lowered, fixed, monitor.front.features, slots, spare_bits, units)
            if deployed:
                assembly, latency_cycles = sizer.like(deployed.layout)
            else:
                assembly, latency_cycles = keeping_up(sizer, target, multipliers, cycles, clock)
            samples = sample_hardware(sizer, latency_cycles, clock)
        program, layout, shape = assembly.program, assembly.layout, assembly.program.shape
        hardware = design.Hardware(
            macs=monitor.network.macs(),
            multipliers=shape.multipliers,
            other_multipliers=other_multipliers(layout),
            weight_bits=program.weight_bits,
            input_beat_bits=32 * int(layout.samples.get("WORDS", shape.ways)),
            engine=shape,
            serial_front=bool(layout.front["SERIAL"]),
            machine_slots=slots,
            estimated_latency_cycles=latency_cycles,
            samples=samples,
        )
    deployed_area = deployed.hardware.estimated_area if deployed else None
    area = deployed_area or area_of(layout, target)
    hardware = hardware.replace(estimated_area=area)
    design_id = zlib.crc32(
        f"{fixed.model_dump_json()} {layout.hardware_id} {watchdog_cycles}".encode()
    )
    with progress("Writing the build"), folders.replacing(Path(out), design.KIND) as staging:
        rtl, image = staging / "rtl", None
        if unrolled:
            write_pipeline(rtl, top, fixed, pipeline, watchdog_cycles, design_id)
        else:
            image = write_monitor(rtl, top, fixed, assembly, watchdog_cycles, design_id)
        interface = staging / "rtl" / "interface.json"
        write_interface(
            interface,
            monitor.front,
            fixed,
            shape.ways,
            slots,
            design_id,
            layout.hardware_id,
        )
        write_drivers(staging / "drivers", top, interface, image)
        write_hls_project(fixed, staging / "hls", top, shape.ways, clock)
        record = design.DesignRecord(
            name=top,
            design_id=design_id,
            roles=roles,
            monitor=monitor,
            fixed=fixed,
            precision=precision,
            hardware=hardware,
            layout=layout,
            board=deployed.board if deployed else target.name if target else None,
            clock_mhz=clock,
            clock_given=clock_given,
            watchdog_cycles=watchdog_cycles,
            tolerance=tolerance,
            seed=seed,
            data_fingerprint=fingerprint(dataset),
            searched_rows=searched_rows,
            digests=design.digests(staging),
        )
        if own_board:
            (kept := kept_file(staging, str(record.board))).parent.mkdir()
            kept.write_bytes(own_board)
        write_ip(staging / "ip", design.Design(staging, record))
        record.save(staging / design.DESIGN_FILE)
        save_dataset(dataset, staging / design.DATA_FILE)
        inputs = {"model": model, "decoder": decoder, "scaler": scaler, "data": data}
        describe_build(design.Design(staging, record), Path(out), inputs)
    if unrolled:
        say(f"{hardware.macs:,} multiplications take a row in every cycle, as shifts and adders.")
    else:
        say(
            f"Values take {precision.value_bits} bits and weights {precision.weight_widths}. "
            f"{hardware.macs:,} multiplications run on {hardware.multipliers} multipliers."
        )
    say(f"Estimated: {hardware.estimated_latency_cycles:,} cycles, and on {area.board} {area}.")
    if samples:
        say(
            f"The spectrum has {samples.bits} bits, and takes {samples.rate_at(clock):,.0f} "
            f"samples a second at {clock:g} MHz (estimated)."
        )
    say(f"Wrote {out}")
    return design.Design(Path(out), record)


def _watchdog_cycles(
    seconds: float | None, clock_mhz: float, default: float = _DEFAULT_WATCHDOG_SECONDS
) -> int:
    most = 2**32 - 1
    cycles = math.ceil((default if seconds is None else seconds) * clock_mhz * 1e6)
    if seconds is not None and cycles > most:
        raise FlowError(
            f"--watchdog is at most {most / clock_mhz / 1e6:.1f} s at this clock. 0 is off."
        )
    return min(cycles, most)


def _debounce(text: str) -> Debounce:
    match = re.fullmatch(r"(\d{1,9}) *(?:/|of) *(\d{1,9})", str(text).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_DEBOUNCE:
        raise FlowError(
            f"--debounce is {text!r}. Give N/M, such as 3/5, with M up to {MAX_DEBOUNCE}."
        )
    return Debounce(needed=int(match[1]), window=int(match[2]))


def machine_slots(monitor: Monitor, dataset: Dataset, machines: int | None) -> int:
    in_data = int(dataset.machine_numbers().max()) + 1
    if monitor.front.has_state:
        return machines or min(in_data, _DEFAULT_MACHINES)
    if machines or (in_data > 1 and monitor.debounce.window > 1):
        raise FlowError(
            "This model keeps no state for each machine, so one IP cannot tell several apart. Use "
            "`train --unit`, or leave out --machines and, with --debounce, --unit."
        )
    return 0
