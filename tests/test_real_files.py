"""Files as people save them give the scores of the clean file, through the commands."""

import gzip

import numpy as np
import pytest
from hls4ml_flow.models import machine

from hls4ml_flow import build, score, train

NAMES = ("温度", "振动 RMS", "Current", "mode")


@pytest.fixture(scope="module")
def clean(fleet, tmp_path_factory):
    """A build, the lines of its table and their scores."""
    folder = tmp_path_factory.mktemp("real")
    columns = ("bearing_temperature", "vibration_rms", "current", "mode")
    rows = {name: fleet[column][:200] for name, column in zip(NAMES, columns, strict=True)}
    machine.write_csv(rows, path := folder / "rows.csv")
    train(path, folder / "model", condition="mode", steps=20)
    build(folder / "model", folder / "build")
    return folder / "build", path.read_text().splitlines(), score(folder / "build", path)


def joined(lines):
    return "\n".join(lines) + "\n"


FORMS = {
    "a European spreadsheet": lambda lines: (
        "\ufeff" + joined(lines).replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    ).encode(),
    "a title and blank lines": lambda lines: joined(
        ["Fan 1, east hall", "", *lines[:50], "", *lines[50:], ""]
    ).encode(),
    "timestamps": lambda lines: joined(
        [f"时间,{lines[0]}", *(f"2024-05-06 07:08:09,{line}" for line in lines[1:])]
    ).encode(),
    "reordered, in capitals": lambda lines: joined(
        ",".join(line.upper().split(",")[::-1]) for line in lines
    ).encode(),
    "tabs, gzipped": lambda lines: gzip.compress(joined(lines).replace(",", "\t").encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_the_table_has_its_scores(clean, tmp_path, form):
    folder, lines, expected = clean
    (tmp_path / "rows.csv").write_bytes(FORMS[form](lines))
    np.testing.assert_equal(score(folder, tmp_path / "rows.csv"), expected)


def test_several_files_have_the_scores_of_one(clean, tmp_path):
    folder, lines, expected = clean
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    paths[0].write_text(joined(lines[:80]))
    paths[1].write_bytes(FORMS["a European spreadsheet"]([lines[0], *lines[80:]]))
    np.testing.assert_equal(score(folder, paths), expected)


def test_a_dataframe_has_the_files_scores(clean):
    folder, _, expected = clean
    pandas = pytest.importorskip("pandas")
    frame = pandas.read_csv(folder.with_name("rows.csv"))
    frame["at"] = pandas.date_range("2024-01-01", periods=len(frame), tz="UTC")
    for form in (frame, frame.convert_dtypes(), frame.astype({"mode": "category"})):
        np.testing.assert_equal(score(folder, form), expected)
    frame = frame.convert_dtypes()
    frame.loc[3, "Current"] = frame.loc[5, "mode"] = pandas.NA
    assert np.flatnonzero(score(folder, frame)["status"] == "invalid").tolist() == [3, 5]
