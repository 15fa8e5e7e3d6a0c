"""Put every row, and synthetic faults, through the RTL and the C simulation, under the gate."""

from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hls4ml_flow.commands.later_rows import with_baselines
from hls4ml_flow.console import progress
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.data.sources import Source
from hls4ml_flow.data.store import fingerprint
from hls4ml_flow.data.table import read_dataset
from hls4ml_flow.hls.csim import compile_hls
from hls4ml_flow.monitor.monitor import Inputs
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.monitor.regimes import BETWEEN, UNKNOWN
from hls4ml_flow.quantize.blame import layer_errors, worst_layer
from hls4ml_flow.quantize.gate import Accuracy, accuracy
from hls4ml_flow.records import Bools
from hls4ml_flow.report.charts import Run
from hls4ml_flow.report.publish import conclude, withdraw
from hls4ml_flow.threads import one_blas_thread
from hls4ml_flow.tools import find_tool
from hls4ml_flow.verification.design import Design, open_build
from hls4ml_flow.verification.fault_rows import fault_rows, scored_rows
from hls4ml_flow.verification.protocol import run_protocol_tests
from hls4ml_flow.verification.report import ConditionReport, Report
from hls4ml_flow.verification.sample_checks import check_samples, sample_faults
from hls4ml_flow.verification.simulate import RtlRun, run_csim, run_rtl, simulator_for
from hls4ml_flow.verification.simulate_samples import sample_simulator

_FAULTS, _SAMPLE_FAULTS = "synthetic faults", "faults added to the samples"
_NO_WINDOW = "not checked, as no window has the status ok"


class _Outcome(NamedTuple):
    inputs: Inputs
    exact: Readings
    rtl: RtlRun
    rtl_differs: Bools
    hls_differs: Bools


@one_blas_thread()
def verify(folder: str | Path, data: Source | None = None) -> Report:
    """Write `report.html`, `report.json` and `junit.xml` into the folder, and return the report.

    Without `data`, the rows are those that the design was built from.
    """
    design = open_build(folder)
    design.check_files()
    record = design.record
    if data is None:
        dataset = design.rows()
    else:
        dataset = with_baselines(design, read_dataset(data, design.roles, labels_optional=True))
    unverified = withdraw(design)
    verilator = find_tool("verilator")
    with ThreadPoolExecutor() as pool:
        compiling = [
            pool.submit(simulator_for(design).compile),
            pool.submit(compile_hls, design.folder / "hls", record.name),
        ]
        with progress("Compiling the simulations, and making faults"):
            exact = design.monitor.read(dataset)
            faults = fault_rows(design.monitor, dataset, exact, record.seed)
            for job in compiling:
                job.result()
        protocol = pool.submit(run_protocol_tests, design, design.fixed.front.encode(faults))
        whole = pool.submit(sample_simulator(design).compile) if record.hardware.samples else None
        real = _simulate(design, dataset, exact)
        faulty = _simulate(design, faults, design.monitor.read(faults))
        added, samples = {_FAULTS: faulty}, None
        if whole and len(shaken := sample_faults(design, dataset, exact)):
            added[_SAMPLE_FAULTS] = _simulate(design, shaken, design.monitor.read(shaken))
            whole.result()
            samples = check_samples(design, dataset, shaken)
        with progress("Testing the interfaces"):
            checks = protocol.result()

    searched = _searched(design, dataset)
    regimes = range(len(design.monitor.threshold))
    conditions = [_condition(design, regime, real, searched, added) for regime in regimes]
    checks["unscored_rows"] = _unscored_failure([real, *added.values()])
    if record.hardware.samples:
        checks |= samples.failures if samples else {"recorded_samples": _NO_WINDOW}
    failures = [f"Condition {c.name!r}: {failure}." for c in conditions for failure in c.failures]
    failures += [f"Check {name}: {failure}." for name, failure in checks.items() if failure]
    timing: dict[str, object] = {
        name: max(getattr(outcome.rtl, name) for outcome in (real, faulty))
        for name in ("latency_cycles", "interval_cycles")
    }
    if samples:
        timing["samples"] = samples.hardware
    report = unverified.replace(
        failures=failures,
        hardware=record.hardware.replace(**timing),
        conditions=tuple(conditions),
        invalid_rows=int((exact.status == Status.INVALID).sum()),
        unknown_condition_rows=int((exact.status == Status.UNKNOWN_CONDITION).sum()),
        checks=checks,
        tools={"verilator": verilator.version}
        | {name: version(name) for name in ("hls4ml-flow", "hls4ml", "cocotb")},
    )
    runs = [
        (Run(rows, outcome.exact, outcome.rtl.readings), outcome.rtl_differs)
        for rows, outcome in ((dataset, real), (faults, faulty))
    ]
    return conclude(design, report, *runs)


def _searched(design: Design, dataset: Dataset) -> Bools:
    """Which rows the precision search saw: by position in its own data, and elsewhere by value."""
    rows = design.record.searched_rows
    if fingerprint(dataset) == design.record.data_fingerprint:
        return np.isin(np.arange(len(dataset)), rows)
    seen = {row.tobytes() for row in design.rows().features[rows]}
    return np.array([row.tobytes() in seen for row in dataset.features], bool)


def _simulate(design: Design, dataset: Dataset, exact: Readings) -> _Outcome:
    words = design.fixed.front.encode(dataset)
    reference = design.fixed.read_words(words)
    rtl, hls = run_rtl(design, words), run_csim(design, words)
    return _Outcome(
        design.monitor.front.prepare(dataset).inputs,
        exact,
        rtl,
        rtl.readings.differs_from(reference),
        hls.differs_from(reference, ignore="top_features"),
    )


def _condition(
    design: Design,
    regime: int,
    real: _Outcome,
    searched: Bools,
    added: dict[str, _Outcome],
) -> ConditionReport:
    monitor, tolerance = design.monitor, design.record.tolerance
    name = monitor.front.regimes.names[regime]
    rows, faulty = real.exact.regime == regime, added[_FAULTS]
    fault = faulty.exact.regime == regime

    def measure(outcome: _Outcome, chosen: Bools) -> Accuracy:
        found = outcome.rtl.readings.take(chosen)
        return accuracy(monitor, regime, outcome.exact.take(chosen), found, tolerance)

    groups = {
        "held-out rows": measure(real, rows & ~searched),
        "searched rows": measure(real, rows & searched),
        **{what: measure(faults, faults.exact.regime == regime) for what, faults in added.items()},
    }
    failures = []
    mismatches = []
    for what, field in (("the RTL", "rtl_differs"), ("the C simulation", "hls_differs")):
        in_rows, *others = (
            getattr(outcome, field) & (outcome.exact.regime == regime)
            for outcome in (real, *added.values())
        )
        in_faults = np.concatenate(others)
        mismatches.append(int(in_rows.sum() + in_faults.sum()))
        if mismatches[-1]:
            first = f", first on row {in_rows.argmax() + 1}" if in_rows.any() else ""
            failures.append(
                f"{what} differs from the integer reference on {in_rows.sum():,} rows and "
                f"{in_faults.sum():,} synthetic faults{first}"
            )
    failures += [
        f"on {g}, {text}" for g, found in groups.items() for text in found.failures(tolerance)
    ]
    inputs = [o.inputs[scored_rows(o.exact, regime, most=2000)] for o in (real, faulty)]
    errors = layer_errors(monitor, design.fixed.network, regime, inputs)
    if failures:
        failures.append(f"the layer whose arithmetic adds most error is {worst_layer(errors)!r}")
    # No recording can be expected from between the trained conditions.
    if not groups["held-out rows"].scored_rows and not name.startswith(BETWEEN):
        failures.append("not checked, as it has no scored rows that the search did not see")
    if not faulty.exact.over[fault].any() and not name.startswith(BETWEEN):
        failures.append("not checked, as no synthetic fault makes the float model alarm")
    return ConditionReport(
        name=name,
        passed=not failures,
        failures=failures,
        threshold=float(monitor.threshold[regime]),
        rows=int(rows.sum()),
        held_out=groups["held-out rows"],
        searched=groups["searched rows"],
        faults=groups[_FAULTS],
        sample_faults=groups.get(_SAMPLE_FAULTS),
        rtl_mismatches=mismatches[0],
        hls_mismatches=mismatches[1],
        float_alarms=int(real.exact.alarm[rows].sum()),
        rtl_alarms=int(real.rtl.readings.alarm[rows].sum()),
        layer_errors=errors,
    )


def _unscored_failure(outcomes: list[_Outcome]) -> str | None:
    count = 0
    for _, exact, rtl, rtl_differs, hls_differs in outcomes:
        is_wrong = rtl_differs | hls_differs | (rtl.readings.status != exact.status)
        count += int((is_wrong & (exact.regime == UNKNOWN)).sum())
    return f"{count:,} invalid or unknown rows are not reported as such" if count else None
