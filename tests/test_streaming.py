import gzip

import duckdb
import numpy as np
import pytest
from hls4ml_flow.models import machine

from hls4ml_flow import FlowError, build, score, train, write_scores
from hls4ml_flow.data import table
from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.table import read_chunks, read_dataset
from hls4ml_flow.quantize.machines import FixedMachines

FEATURES = machine.FEATURES[:5]


@pytest.fixture(scope="module")
def design(fleet, tmp_path_factory):
    """Baselines, smoothing, a window and debounce: everything that keeps state."""
    folder = tmp_path_factory.mktemp("streaming")
    roles = {"features": FEATURES, "condition": ["mode", "rpm"], "unit": "machine"}
    train(fleet, folder / "model", **roles, label="label", window=3, smoothing_shift=2, steps=100)
    return build(folder / "model", folder / "build", debounce="3/5")


@pytest.fixture(scope="module")
def rows(fleet):
    """Interleaved machines: two from their first rows, one that has worn since, and a new one."""
    own = np.arange(1600).reshape(8, 200)
    order = np.random.default_rng(0).permutation(np.repeat(np.arange(4), 70))
    picked = np.empty(len(order), int)
    for number, part in enumerate((own[0, :70], own[1, :70], own[7, 130:], own[6, 100:170])):
        picked[order == number] = part
    rows = {name: column[picked] for name, column in fleet.items()}
    rows["machine"][order == 3] = "new"
    rows[FEATURES[0]][[150, 200]], rows["rpm"][170] = (np.nan, 1e9), 1e5
    return rows


@pytest.mark.parametrize("using", ["float", "fixed"])
@pytest.mark.parametrize("relearn", [False, True])
@pytest.mark.parametrize("cells", [50, 800])
def test_chunks_change_no_score(design, rows, monkeypatch, using, relearn, cells):
    whole = score(design.folder, rows, using=using, relearn=relearn)
    assert len(set(whole["status"])) == 5 and 0 < whole["alarm"].mean() < 0.5
    monkeypatch.setattr(table, "CHUNK_CELLS", cells)
    for name, column in score(design.folder, rows, using=using, relearn=relearn).items():
        if using == "float" and column.dtype.kind == "f":
            np.testing.assert_allclose(column, whole[name], rtol=1e-9)
        else:
            np.testing.assert_array_equal(column, whole[name])


def test_a_streamed_file_is_whole_or_absent(design, rows, monkeypatch, tmp_path):
    machine.write_csv(rows, data := tmp_path / "rows.csv")
    found = score(design.folder, data, out=tmp_path / "whole.csv")
    monkeypatch.setattr(table, "CHUNK_CELLS", 1000)
    counts = write_scores(design.folder, data, out=tmp_path / "scores.csv")
    assert (counts.total(), counts["alarm"]) == (280, found["alarm"].sum())
    assert (tmp_path / "scores.csv").read_text() == (tmp_path / "whole.csv").read_text()
    data.write_text(data.read_text() + "fan01,1\n")
    with pytest.raises(FlowError, match="Line 282 of"):
        write_scores(design.folder, data, out=tmp_path / "scores.csv")
    assert (tmp_path / "scores.csv").read_text() == (tmp_path / "whole.csv").read_text()
    assert len(list(tmp_path.iterdir())) == 3


LINES = ["Title", "a,note,b", *(f'{n},"{"x" * (n % 3)}\ny",{n / 4}' for n in range(40)), "", ""]
TEXTS = {
    "quoted lines": "\n".join(LINES).replace("\ny", "y", 30),
    "CRLF": "\r\n".join(LINES).replace("\ny", "y"),
    "CR": "\r".join(LINES).replace("\ny", "y"),
    "one column with gaps": "a\n" + "1.5\n\n\n22\n3\n" * 60 + "\n" * 50,
    "an empty last column": "1,2\n" * 20 + "1,\n" * 200,
}


@pytest.mark.parametrize("form", [*TEXTS, "gzip", "UTF-16", "parquet", "npy"])
def test_chunks_hold_the_rows_of_the_whole(tmp_path, monkeypatch, form):
    path, values = tmp_path / f"rows.{form}", np.arange(600.0).reshape(200, 3)
    if form == "npy":
        np.save(path, values)
    elif form == "parquet":
        duckdb.sql("SELECT range AS a, range / 4 AS b FROM range(99)").write_parquet(str(path))
    else:
        content = TEXTS.get(form, TEXTS["CRLF"]).encode("utf-16" if form == "UTF-16" else "utf-8")
        path.write_bytes(gzip.compress(content) if form == "gzip" else content)
    are_counters = form in ("quoted lines", "CRLF", "CR", "gzip", "UTF-16", "parquet")
    features = ("c1", "c2", "c3") if form == "npy" else ("a", "b") * are_counters
    whole = read_dataset(path, Roles(features=features))
    for cells in (13, 17, 24):
        monkeypatch.setattr(table, "CHUNK_CELLS", cells)
        chunks = list(read_chunks(path, Roles(features=whole.feature_names)))
        assert len(chunks) > 2
        np.testing.assert_array_equal(np.vstack([c.features for c in chunks]), whole.features)


def test_a_named_state_is_text_in_a_chunk_of_numbered_ones():
    cells = {"x": [1.0] * 3, "mode": ["01", "2", "idle"]}
    (chunk,) = read_chunks(cells, Roles(features=("x",), conditions=("mode",)), ["mode"])
    assert chunk.conditions["mode"].tolist() == cells["mode"]


@pytest.mark.parametrize("shift", [1, 4])
def test_smoothing_in_pieces_is_the_plain_recurrence(shift):
    shares = np.random.default_rng(0).integers(-(2**28), 2**28, (3000, 3))
    shares[700:, 1], shares[:, 2] = 5, shares[:, 2] % 7  # One sticks, one is faint.
    formats = {"fraction": 19, "output_shift": 0, "output_bits": 32}
    machines = FixedMachines(
        baseline_rows=1, smoothing_shift=shift, baseline_limit=np.zeros(3), **formats
    )
    shares[0] = 0
    found = machines.track(shares, np.zeros(3000, bool), np.zeros(3000, int)).values
    state = np.zeros(3, int)
    for row, value in zip(shares, found, strict=True):
        state += (row - state + 2 ** (shift - 1)) >> shift
        assert (value == state).all()
