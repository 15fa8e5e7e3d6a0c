"""report.html, as a browser shows it."""

import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from browser import open_page

from hls4ml_flow import FlowError, build, verify
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.monitor.regimes import MAX_REGIMES
from hls4ml_flow.report import charts, publish
from hls4ml_flow.report.page import render_page
from hls4ml_flow.verification.design import open_build, rtl_digest
from hls4ml_flow.verification.report import Report, Routed

BOX = "path => (({x, y, width}) => ({x, y, width}))(path.getBBox())"


@pytest.fixture(scope="module")
def verified(demo, tmp_path_factory):
    folder = shutil.copytree(demo.deployed.folder, tmp_path_factory.mktemp("report") / "build")
    return SimpleNamespace(report=verify(folder), design=open_build(folder), folder=folder)


def table(page, section):
    rows = page.locator(f"{section} tbody tr").all()
    return [row.locator("td").all_inner_texts() for row in rows]


def test_a_new_build_says_that_it_is_not_verified(small_original):
    with open_page(small_original / "report.html") as page:
        assert page.inner_text("#verdict").startswith("Not verified")
        assert not page.locator("#conditions, #machines, .passed").count()
        assert table(page, "#hardware")[0][::2] == ["Latency", "estimated"]
        assert [row[0] for row in table(page, "#layers")][:2] == ["input", "dense1"]


def test_the_page_shows_the_reports_figures(verified):
    report, rows = verified.report, verified.design.rows()
    found = verified.design.fixed.read(rows)
    with open_page(verified.folder / "report.html") as page:
        assert page.inner_text("#verdict").startswith("Passed")
        assert page.locator("#verdict").bounding_box()["y"] < 100
        shown = zip(table(page, "#conditions"), report.conditions, strict=True)
        for regime, (cells, condition) in enumerate(shown):
            healthy = (found.regime == regime) & (found.status == Status.OK) & ~rows.faulty
            assert cells[:2] == [condition.name, f"{condition.rows:,}"]
            assert float(cells[2]) == pytest.approx(condition.threshold, rel=1e-3)
            assert cells[3] == f"{condition.held_out.error_p99:.2%}"
            assert cells[8] == f"{condition.faults.error_max:.2%}"
            assert cells[10:] == [f"{found.alarm[healthy].mean():.2%}", "pass"]
        plots = page.locator("#conditions path.dots, #conditions path.steps, path.score")
        widths = plots.evaluate_all("paths => paths.map(path => path.getBBox().width)")
        assert len(widths) == 4 * len(report.conditions) + len(set(rows.units)) and min(widths) > 9

        captions = page.locator("#machines figcaption").all_inner_texts()
        for unit in set(rows.units):
            count = found.alarm[rows.units == unit].sum()
            start = f"{unit} {count} alarm" if count else f"{unit} no alarm"
            assert any(caption.startswith(start) for caption in captions), captions
        leader = np.bincount(found.top_features[found.alarm & (found.status == Status.OK), 0])
        assert table(page, "#alarms")[0][0] == rows.feature_names[leader.argmax()]

        layers = {cells[0]: cells for cells in table(page, "#layers")}
        worst = max(condition.layer_errors["latent"] for condition in report.conditions)
        assert layers["latent"][-1] == f"{worst:.3%}"
        assert int(layers["latent"][3]) + int(layers["latent"][4]) == report.precision.value_bits
        latency = f"{report.hardware.latency_cycles:,} cycles"
        assert table(page, "#hardware")[0] == ["Latency", latency, "simulated"]
        provenance = page.inner_text("#provenance")
        assert f"verilator {report.tools['verilator']}" in provenance
        assert verified.design.record.data_fingerprint in provenance


def test_the_page_fits_a_phone_and_prints(verified):
    with open_page(verified.folder / "report.html", width=400) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5


def test_a_routed_result_is_added_and_a_later_edit_withdraws_the_verdict(verified, tmp_path):
    design = open_build(folder := shutil.copytree(verified.folder, tmp_path / "build"))
    routed = Routed(
        met_timing=False,
        clock_mhz=48,
        fmax_mhz=31.25,
        utilisation={"LUT4": (4321, 5280), "PLL": (1, None)},
        bitstream=None,
        tools={"nextpnr": "0.11"},
        rtl_digest=rtl_digest(folder),
    )
    publish.refresh(design, verified.report.with_boards(folder, {"icebreaker": routed}))
    with open_page(folder / "report.html") as page:
        assert re.search(r"Clock routed\s+31.25 MHz\s+FAILS 48 MHz", page.inner_text(".tiles"))
        assert ["LUT4", "4,321 of 5,280"] in table(page, ".routed")
        assert page.locator("path.score").count() == 12, "the plots were lost"
    with (folder / "rtl" / "hf_score.sv").open("a") as source:
        source.write("// edited\n")
    publish.refresh(design, Report.load(folder / "report.json").with_boards(folder))
    assert json.loads((folder / "report.json").read_text())["passed"] is False
    assert "<strong>Not verified</strong>" in (folder / "report.html").read_text()


def test_a_failure_comes_first(small, small_build, tmp_path):
    (tmp_path / "slow.csv").write_text("\n".join((small / "rows.csv").read_text().split()[:40]))
    verify(small_build, tmp_path / "slow.csv")
    with open_page(small_build / "report.html") as page:
        assert re.match(r"Failed\s+Condition 'mode=fast': not checked", page.inner_text("#verdict"))
        assert sorted(cells[-1] for cells in table(page, "#conditions")) == ["FAIL", "pass"]


def test_a_rebuild_removes_the_plots_but_never_a_page_of_the_users(small, small_build):
    verify(small_build)
    build(small / "model.onnx", small_build, data=small / "rows.csv", ignore="mode")
    assert not (small_build / "charts.json").exists()
    (small_build / "report.html").write_text("<p>Mine")
    with pytest.raises(FlowError, match=r"report\.html is in the way"):
        verify(small_build)
    assert (small_build / "report.html").read_text() == "<p>Mine"


def made_up_run(score, regime, units):
    """Readings without a simulation, for sizes that one would take minutes to reach."""
    count, alarm = len(score), score > 1
    never, top = np.zeros(count, bool), np.broadcast_to(np.arange(3), (count, 3))
    status = np.full(count, Status.OK, np.int8)
    readings = Readings(score, score, status, regime, alarm, alarm, alarm, never, top)
    return charts.Run(Dataset((), np.empty((count, 0)), {}, units, never), readings, readings)


def made_up_page(design, report, run):
    ones = np.ones(len(report.conditions))
    monitor = design.monitor.replace(threshold=ones, typical_score=ones / 10)
    faults = charts.Run(*(part.take(slice(200_000)) for part in run))
    return render_page(design, report, charts.make_charts(monitor, run, faults))


def test_one_alarm_in_ten_million_rows_shows(verified, tmp_path):
    score = np.random.default_rng(0).uniform(0.01, 0.5, 10**7)
    score[7_654_321] = 10
    report = verified.report.replace(conditions=verified.report.conditions[:1])
    text = made_up_page(verified.design, report, made_up_run(score, np.zeros(10**7, np.int8), None))
    assert len(text.encode()) < 100_000
    (tmp_path / "page.html").write_text(text)
    with open_page(tmp_path / "page.html") as page:
        line, flag, limit = (
            page.locator(f"#machines path.{part}").evaluate(BOX)
            for part in ("score", "flag", "limit")
        )
        assert flag["width"] >= 2 and line["y"] < limit["y"] - 20
        assert (flag["x"] - limit["x"]) / limit["width"] == pytest.approx(0.765, abs=0.005)
        assert table(page, "#alarms")[-1][1:4] == ["7,654,322", "1", "10×"]


def test_the_largest_page_stays_under_5_mb(verified):
    """Each part is past the count at which it is thinned, so further rows add only digits.

    A quote, being escaped, is the character that takes most bytes.
    """
    rng, quotes = np.random.default_rng(0), '"' * 2000
    turn = np.arange(48 * 400 * 8)
    machine, span = turn % 48, turn // 48 // 8
    machine = np.r_[machine, 48 + np.arange(5000)]
    is_marked = np.r_[span % 2 == 0, np.ones(5000, bool)]  # Marks that never join are longest.
    count, regime = len(machine), rng.integers(MAX_REGIMES, size=len(machine))
    run = made_up_run(
        10 ** rng.uniform(-3, 3, count), regime, np.char.add(machine.astype(str), quotes[:90])
    )
    is_unscored = is_marked & (np.arange(count) // 48 % 8 == 0)
    run = charts.Run(
        replace(run.rows, faulty=is_marked),
        replace(run.exact, score=10 ** rng.uniform(-3, 3, count)),
        replace(run.rtl, alarm=is_marked, status=np.where(is_unscored, Status.INVALID, Status.OK)),
    )
    record, first = verified.design.record, verified.report.conditions[0]
    front = record.monitor.front.replace(features=tuple(f"{n}{quotes}" for n in range(3)))
    design = verified.design._replace(
        record=record.replace(monitor=record.monitor.replace(front=front))
    )
    # Every rule fails on every group of rows, and only the last failure quotes a name.
    failures = ["x" * 160] * 30 + [quotes]
    conditions = [
        first.replace(
            name=f"{n}{quotes}", passed=False, failures=failures, sample_faults=first.faults
        )
        for n in range(MAX_REGIMES)
    ]
    report = verified.report.replace(passed=False, failures=[quotes] * 99, conditions=conditions)
    text = made_up_page(design, report, run)
    assert text.count("h0") > 0.95 * 2 * 16_000 and text.count('class="score"') == 48
    assert "Not shown: 4,048 machines, of which 4,048 alarm" in text
    # The table of layers is the one part that is not at its limit here: 200 rows of up to 1.2 kB.
    assert len(text.encode()) + 200 * 1200 < 5e6
