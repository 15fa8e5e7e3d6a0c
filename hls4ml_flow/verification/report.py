"""The verdict on a build: as JSON, as JUnit XML and as a table."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from pydantic import Field
from rich import box
from rich.table import Table

from hls4ml_flow import folders
from hls4ml_flow.console import counted, results_console, say
from hls4ml_flow.errors import FlowError
from hls4ml_flow.quantize.formats import Precision
from hls4ml_flow.quantize.gate import Accuracy
from hls4ml_flow.records import Document, Record
from hls4ml_flow.verification.design import DesignRecord, Hardware, rtl_digest

REPORT_FILE = "report.json"
JUNIT_FILE = "junit.xml"


class ConditionReport(Record):
    name: str
    passed: bool
    failures: list[str]
    threshold: float
    rows: int
    held_out: Accuracy
    """The rows that the precision search never saw."""
    searched: Accuracy
    faults: Accuracy
    sample_faults: Accuracy | None = None
    """Faults added to waveforms."""
    rtl_mismatches: int
    hls_mismatches: int
    float_alarms: int
    rtl_alarms: int
    layer_errors: dict[str, float]
    """The root mean square of the error that each layer adds."""


class Routed(Record):
    """A board's design after place and route."""

    met_timing: bool
    clock_mhz: float
    fmax_mhz: float
    utilisation: dict[str, tuple[int, int | None]]
    """Cells used, and those available where that is known."""
    bitstream: str | None
    """Within the build folder. There is none unless timing was met."""
    tools: dict[str, str]
    rtl_digest: str


class Mismatch(Record):
    """The first row on which the RTL differs from the integer reference."""

    row: int
    """From 1, among the user's rows or else among the synthetic faults."""
    synthetic: bool
    stage: str
    layer: str | None
    """None outside the network."""
    differences: dict[str, tuple[str, str]]
    """The RTL's and the reference's value of each field that differs."""
    waveform: str
    """Within the build folder."""

    @property
    def sentence(self) -> str:
        name, (ours, theirs) = next(iter(self.differences.items()), ("result", ("?", "?")))
        return (
            f"The RTL first differs on {'synthetic fault' if self.synthetic else 'row'} "
            f"{self.row:,}, in {self.stage}: {name} is {ours}, not {theirs}. "
            f"{self.waveform} ends with that row."
        )


class Report(Document):
    FORMAT: ClassVar[int] = 2

    passed: bool
    failures: list[str]
    design_id: int
    hardware_id: int
    tolerance: float
    precision: Precision
    hardware: Hardware
    conditions: tuple[ConditionReport, ...] = ()
    invalid_rows: int = 0
    unknown_condition_rows: int = 0
    checks: dict[str, str | None]
    """The checks that belong to no condition, each with its failure or null."""
    edited_files: tuple[str, ...] = ()
    stale: tuple[str, ...] = ()
    """A sentence for each thing that is out of date, but leaves the verdict true."""
    mismatch: Mismatch | None = None
    rtl_digest: str | None = None
    data_fingerprint: str | None = None
    """These two are of the RTL and the rows that were verified."""
    tools: dict[str, str]
    boards: dict[str, Routed] = Field(default_factory=dict)
    """Those that this RTL was routed for, the latest last."""

    @classmethod
    def unverified(cls, record: DesignRecord) -> "Report":
        failure = "This build has not been verified. Run `hls4ml-flow verify`."
        return cls(
            passed=False,
            failures=[failure],
            design_id=record.design_id,
            hardware_id=record.layout.hardware_id,
            tolerance=record.tolerance,
            precision=record.precision,
            hardware=record.hardware,
            checks={"verified": failure},
            tools={},
        )

    def with_boards(
        self, folder: Path, changes: Mapping[str, Routed | None] | None = None
    ) -> "Report":
        """With what the folder's report holds for its present RTL. None removes a board.

        A verdict on other RTL than the present one is withdrawn.
        """
        try:
            earlier = Report.load(folder / REPORT_FILE).boards
        except FlowError:
            earlier = {}
        digest, changes = rtl_digest(folder), changes or {}
        kept = {
            n: old for n, old in earlier.items() if old.rtl_digest == digest and n not in changes
        }
        boards = kept | {name: routed for name, routed in changes.items() if routed}
        fmax = [*boards.values()][-1].fmax_mhz if boards else None
        report = self.replace(boards=boards, hardware=self.hardware.replace(fmax_mhz=fmax))
        if self.rtl_digest in (None, digest) or not self.passed:
            return report
        failure = "rtl/ has changed since it was verified. Run `hls4ml-flow verify`."
        return report.replace(
            passed=False, failures=[failure], checks=self.checks | {"verified": failure}
        )

    def write(self, folder: Path) -> None:
        with folders.replacing_file(folder / JUNIT_FILE) as path:
            self._junit().write(path, encoding="utf-8", xml_declaration=True)
        with folders.replacing_file(folder / REPORT_FILE) as path:
            self.save(path)

    def _junit(self) -> ElementTree:
        cases = [("condition", c.name, "; ".join(c.failures)) for c in self.conditions]
        cases += [("interface", name, failure or "") for name, failure in self.checks.items()]
        failed = sum(bool(failure) for _, _, failure in cases)
        root = Element("testsuites")
        suite = SubElement(
            root, "testsuite", name="hls4ml-flow", tests=str(len(cases)), failures=str(failed)
        )
        for group, name, failure in cases:
            case = SubElement(suite, "testcase", classname=group, name=_xml_text(name))
            if failure:
                SubElement(case, "failure", message=_xml_text(failure))
        indent(root)
        return ElementTree(root)

    def show(self) -> None:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        table.add_column("Condition", overflow="fold")
        for heading in ("Rows", "p99\nerror", "Max\nerror", "Faults", "p99\nerror", "Max\nerror"):
            table.add_column(heading, justify="right", no_wrap=True)
        table.add_column("Bit\nexact")
        table.add_column("Gate")
        for condition in self.conditions:
            real, faults = (condition.held_out, condition.searched), condition.faults
            table.add_row(
                condition.name,
                f"{condition.rows:,}",
                f"{max(part.error_p99 for part in real):.2%}",
                f"{max(part.error_max for part in real):.2%}",
                f"{faults.rows:,}",
                f"{faults.error_p99:.2%}",
                f"{faults.error_max:.2%}",
                "NO" if condition.rtl_mismatches or condition.hls_mismatches else "yes",
                "pass" if condition.passed else "FAIL",
            )
        out = results_console()
        out.print(table)
        hardware = self.hardware
        multipliers = counted(hardware.multipliers, "multiplier")
        means = "unrolled" if hardware.unrolled else f"on {multipliers}"
        lines = [
            f"Latency {hardware.latency_cycles} cycles and a row every {hardware.interval_cycles} "
            f"(simulated), {means}."
        ]
        if samples := hardware.samples:
            lines.append(
                f"With the spectrum, {samples.latency_cycles} cycles from a window's last sample, "
                f"and a sample every {samples.cycles_per_sample} (simulated)."
            )
        if self.invalid_rows or self.unknown_condition_rows:
            lines.append(
                f"Not scored: {self.invalid_rows:,} invalid rows, and "
                f"{self.unknown_condition_rows:,} in an unknown condition."
            )
        if self.edited_files:
            more = ", and more" if self.edited_files[20:] else ""
            lines.append(f"Edited since the build: {', '.join(self.edited_files[:20])}{more}.")
        lines += [*self.stale, *self.failures, *([self.mismatch.sentence] if self.mismatch else [])]
        lines.append("PASSED" if self.passed else "FAILED")
        out.print("\n".join(lines), soft_wrap=True)


def warn_unless_passed(folder: Path) -> None:
    """For the commands that hand the design on. They still do, as a failure may need a board."""
    again = f"`hls4ml-flow verify {folder}`"
    try:
        report = Report.load(folder / REPORT_FILE).with_boards(folder)
    except FlowError:
        say(f"This build has no readable {REPORT_FILE}. Run {again}.")
        return
    if "verified" in report.checks:
        say(f"This build has not been verified as it is now. Run {again}.")
    elif not report.passed:
        say(f"This build FAILED its last verification. {report.failures[0]}")
        say(f"Do not deploy it until {again} passes.")


def _xml_text(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text)
