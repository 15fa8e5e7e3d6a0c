import gzip
import os
import shutil
import threading
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pytest

from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.table import read_columns, read_dataset
from hls4ml_flow.errors import FlowError

CLEAN = "a,b,c\n1.5,2,-3\n4,,6e2\n7,8.25,9\n"
VALUES = np.array([[1.5, 2, -3], [4, np.nan, 600], [7, 8.25, 9]])
COLUMNS = dict(zip("abc", VALUES.T, strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **roles):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(tmp_path / name, Roles(**roles))

    return read


def assert_clean(dataset, names=("a", "b", "c")):
    assert dataset.feature_names == tuple(names)
    np.testing.assert_array_equal(dataset.features, VALUES)


def with_column(name, *cells):
    return "".join(
        f"{cell},{line}\n" for cell, line in zip([name, *cells], CLEAN.split(), strict=True)
    )


SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "# a   b    c\n 1.5  2   -3 \n 4    nan  6e2\n 7    8.25 9  \n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("8.25", '"8,25"'),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Pump 3, east hall\nRate,100\n\n" + CLEAN,
    "padded title": "Pump 3,,\n,,\n" + CLEAN,
    "full-width title": "Plant,Hall 3,Line B\n,,\n" + CLEAN,
    "units": CLEAN.replace("c\n", "c\nbar,°C,mm/s\n"),
    "units in brackets": CLEAN.replace("c\n", "c\n\n[counts],[-],(kg)\n"),
    "semicolons and points": CLEAN.replace(",", ";"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "no last newline": CLEAN.rstrip(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spelled gap": CLEAN.replace(",,", ",#N/A,"),
    "saved index": with_column("", 0, 1, 2),
    "saved index read back": with_column("Unnamed: 0", 0, 1, 2),
    "numeric time": with_column("Time (s)", 0, 0.5, 1),
    "timestamps": with_column("when", "2024-01-02 10:00:00", "02.01.2024", "1/2/24 9:00 PM"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_forms_of_one_table(read, form):
    assert_clean(read(SAME_TABLE[form]))


@pytest.mark.parametrize("header", ["", "0;1;2\n", "Pump 3\n", "Pump 3;;\n;;\n"])
def test_a_table_without_names_is_taken_by_position(read, header):
    content = header + SAME_TABLE["decimal commas"].partition("\n")[2]
    assert_clean(read(content), ("c1", "c2", "c3"))
    assert_clean(read(content, features=("x", "y", "z")), "xyz")
    assert read(content, features=("c3", "c2", "c1")).features[0].tolist() == [-3, 2, 1.5]
    with pytest.raises(FlowError, match=r"no column 'x' .* no header"):
        read(content, features=("x", "y"))


def test_names_take_the_spelling_and_order_of_the_roles(read):
    dataset = read("Load,温度 °C, RPM \n1,2,3\n", features=("rpm", "温度 °c"), conditions=("LOAD",))
    assert (dataset.feature_names, dataset.features.tolist()) == (("rpm", "温度 °c"), [[3, 2]])
    assert list(dataset.conditions) == ["LOAD"]


def test_valid_utf8_is_never_taken_for_another_encoding(read):
    dataset = read("temp °C,id\n1,航洪读扒\n2,Süd\xa02\n", unit="id")
    assert (dataset.feature_names, dataset.units.tolist()) == (("temp °C",), ["航洪读扒", "Süd 2"])


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        *(
            ("cp1252", header)
            for header in (
                "Temp °C;Flow;Disp",
                "Temp °C;Flow m³/h;Disp µm",
                "Temperatur °C;Größe;Drehzahl",
                "Presión;Vibración µm;Señal",
                "Pressão;Vazão;Rotação",
            )
        ),
        *(("gbk", header) for header in ("温度;振动;电流", "X轴;Y轴;Z轴", "T(℃);b;c", "T(°C);b;c")),
        *((encoding, "温度 °C;b;c") for encoding in ("utf-8", "utf-16", "gb18030")),
        ("cp932", "温度;振動;電流"),
        ("cp950", "溫度;振動;電流"),
        ("cp949", "온도;진동;전류"),
        ("cp1250", "Ciśnienie;Prędkość;Temp °C"),
        ("cp1251", "Температура °C;Вибрация;Ток"),
    ],
)
def test_a_header_decodes_alike_whatever_else_the_file_holds(read, encoding, header):
    rows = SAME_TABLE["decimal commas"].partition("\n")[2]
    for title in ("", header[::-1].replace(";", "") + "\n"):
        assert_clean(read(f"{title}{header}\n{rows}".encode(encoding)), header.split(";"))


def test_states_tell_the_encoding_if_the_header_cannot(read):
    content = "T °C;mode\n1;Нагрев\n2;Охлаждение\n".encode("cp1251")
    assert read(content, unit="mode").units.tolist() == ["Нагрев", "Охлаждение"]


def test_a_name_matches_the_bytes_that_it_was_once_read_from(read):
    content = "Flow m³/h,Temp °C\n1,2\n".encode("cp1252")
    assert read(content, features=("Temp 蚓", "Flow mł/h")).features.tolist() == [[2, 1]]
    assert read(content, ignore=("Flow mł/h",)).feature_names == ("Temp °C",)
    # These bytes happen to be valid UTF-8.
    assert read("a,状态\n1,0\n2,1\n".encode("gbk"), label="状态").faulty.tolist() == [False, True]


def test_three_decimals_beside_semicolons(read, capsys):
    assert read("a;b;c\n5;49;1.499\n5;49;0.499\n").features[:, 2].tolist() == [1.499, 0.499]
    assert not capsys.readouterr().err
    assert read("a;b\n10.363;9.913\n").features.tolist() == [[10.363, 9.913]]
    assert "10.363" in capsys.readouterr().err


def test_the_end_of_a_quoted_cell_is_no_footer(read):
    content = 'at,a,note\n10:00,1,\n10:01,2,"oiled\nand cleaned"\n'
    assert read(content, ignore=("note",)).features.tolist() == [[1], [2]]


def test_decimal_commas_between_spaces(read):
    assert read("a b\n1,5 -2,25\n3,0 4,5\n").features.tolist() == [[1.5, -2.25], [3, 4.5]]


ROW, NOISE = np.arange(400), np.random.default_rng(0).normal(size=400)
COUNTERS = {
    "seconds": 1.7e9 + ROW,
    "uneven": np.cumsum(np.abs(NOISE)),
    "coarse": ROW // 10,
    "restarting": ROW % 100,
    "newest first": -ROW,
}
SENSORS = {
    "drifting": ROW / 10 + NOISE / 5,
    "warming up": np.round(20 - 20 * np.exp(-ROW / 50)),
    "switched on": ROW > 200,
}


@pytest.mark.parametrize("kind", COUNTERS | SENSORS)
def test_a_counter_is_no_feature_unless_it_is_named(kind, capsys):
    table = {"x": NOISE, "Zeit": (COUNTERS | SENSORS)[kind]}
    assert ("Zeit" in read_dataset(table, Roles()).feature_names) == (kind in SENSORS)
    assert ("Zeit" in capsys.readouterr().err) == (kind in COUNTERS)
    assert read_dataset(table, Roles(features=("x", "Zeit"))).feature_names == ("x", "Zeit")


def test_each_machine_has_its_own_counter():
    table = {"id": ROW % 2, "hours": ROW + 5000 * (ROW % 2), "x": NOISE}
    assert read_dataset(table, Roles(unit="id")).feature_names == ("x",)
    with pytest.raises(FlowError, match=r"Each column .* runs one way"):
        read_dataset({"a": ROW}, Roles())


def test_roles(read):
    content = "x,mode,speed,id,note,y\n1, idle ,10,007,hi,0\n2,,,7.0,,2\n3,run,30,,ho,\n"
    dataset = read(content, conditions=("mode", "speed"), unit="id", ignore=("note",), label="y")
    assert dataset.feature_names == ("x",)
    np.testing.assert_equal(
        dataset.conditions, {"mode": ["idle", "", "run"], "speed": [10, np.nan, 30]}
    )
    assert dataset.units.tolist() == ["007", "7", ""]
    assert dataset.faulty.tolist() == [False, True, False]


@pytest.mark.parametrize(
    "cells",
    [("False", "TRUE", ""), ("Normal", "inner race", "ok"), ("\uff2f\uff2b", "worn", "Good.")],
)
def test_label_words(read, cells):
    assert read(with_column("y", *cells), label="y").faulty.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("content", "complete"),
    [
        ("a\n1\n\n2\n\n", [True, False, True]),
        ('a\n""\n1\n""\n', [False, True, False]),
        ("a,b\n,\n1,2\n\ninf,1\n,\n", [False, True, False, False]),
        ("a,b\n1,2\n#N/A,2\n3,4\n", [True, False, True]),
        (",,\nnan,nan,3\n1,2,3\n", [False, False, True]),
    ],
)
def test_incomplete_rows_are_kept(read, content, complete):
    assert read(content).complete().tolist() == complete


@pytest.mark.parametrize(
    ("content", "roles", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "no rows"),
        (CLEAN[:-3], {}, "Line 4 .* cut short"),
        ("Title\n" + CLEAN + "1,2,3,4\n", {}, "Line 6 .* stray separator"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "cut short"),
        (bytes(range(256)), {}, "not text"),
        ("a,b\n" + "1,2\n" * 50 + "1,2,3\n", {}, "Line 52 .* stray separator"),
        (CLEAN.replace("8.25", "ERR"), {}, "'b' .* 'ERR' in row 3"),
        ("a,b\n" + "1,2\n" * 30000 + "1,#oops\n", {}, "'#oops' in row 30001"),
        ("1,ERR,3\n4,5,6\n7,8,9\n", {}, "Row 1 .* 'ERR'"),
        ("ERR,2\n4,5\n7,8\n", {}, "Row 1 .* 'ERR'"),
        ("a;b;rpm\n5;49;1.499\n", {}, "'1.499' in row 1.* could group thousands"),
        ("rpm;a\n999;\n1.499;\n2.950;\n", {}, "'1.499' in row 2.* could group thousands"),
        ("Plant,Hall 3,Line B\n" + CLEAN, {}, "two rows of words .* 'Plant, Hall 3, Line B'"),
        (CLEAN.replace("c\n", "c\nleft,mid,right\n"), {}, "two rows of words"),
        (with_column("at", "10:00", "10:01", "Yhteensä"), {}, "'Yhteensä', like a footer"),
        (with_column("id", "A", "B", "Total:"), {"unit": "id"}, "like a footer"),
        ("time,a\n" + "".join(f"{t},1\n" for t in range(30)) + "All,30\n", {}, "like a footer"),
        ("rms\n1,5\n2,25\n", {}, "one column with decimal commas"),
        ("a;b\n1,5;1.234\n", {}, "'1.234' in row 1.* thousands"),
        ('a,b\n"1,234",2\n', {}, "'1,234' in row 1.* thousands"),
        (with_column("site", "x", "y", "z"), {}, "'site' .* --ignore"),
        (with_column("rpm", 1, "off", 3), {"conditions": ("rpm",)}, "'off' in row 2"),
        ('a,rpm\n1,"1,480.5"\n2,"2,950.5"\n', {"conditions": ("rpm",)}, "row 1.* thousands"),
        ("a;rpm\n1,5;1 480,5\n2;2 950,5\n", {"conditions": ("rpm",)}, "row 1.* thousands"),
        *(
            (with_column("t", *[cold] * 3), {"conditions": ("t",)}, "row 1.* as -1234.5")
            for cold in ("\u22122.5", "2.5-", "(2.5)")
        ),
        (CLEAN.replace("1.5", "12:30"), {}, "'a' .* '12:30' in row 1"),
        (with_column("y", "red", "green", "red"), {"label": "y"}, "Cannot tell whether 'green'"),
        (with_column("speed", 1, 2, 3), {"conditions": ("sped",)}, "Did you mean 'speed'"),
        (with_column("A", 1, 2, 3), {}, "2 columns .* are called"),
        (CLEAN, {"ignore": ("d",)}, "no column 'd'"),
        (CLEAN, {"label": "d"}, "no column 'd'"),
        (CLEAN, {"features": ("a", "A")}, "named twice"),
        (CLEAN, {"ignore": ("a", "b", "c")}, "left to be a feature"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_tables(read, content, roles, message):
    with pytest.raises(FlowError, match=message):
        read(content, **roles)


def test_a_dead_last_sensor_stays_a_feature(read):
    assert read("1,nan\n2,nan\n").feature_names == ("c1", "c2")
    assert read_dataset(np.array([[1, np.nan]]), Roles()).feature_names == ("c1", "c2")


def test_a_wide_table(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 640))
    np.savetxt(tmp_path / "wide.txt", values)
    assert np.array_equal(read_dataset(tmp_path / "wide.txt", Roles()).features, values)


def test_bad_sources(tmp_path):
    sources = {
        "does not exist": tmp_path / "absent.csv",
        "is a folder": tmp_path,
        "No data file": [],
        "limit is 4096": np.zeros((1, 4097)),
        "not of one length": {"a": [1], "b": [1, 2]},
        "no rows": np.zeros((0, 3)),
    }
    for message, source in sources.items():
        with pytest.raises(FlowError, match=message):
            read_dataset(source, Roles())


def test_several_files_follow_one_another(tmp_path):
    paths = [tmp_path / "healthy.csv", tmp_path / "worn.csv"]
    paths[0].write_text("a,b\n1,2\n")
    paths[1].write_text("B;wear;A\n4;1;3\n")
    with pytest.raises(FlowError, match=r"no column 'wear' in .*healthy"):
        read_dataset(paths, Roles())
    with pytest.raises(FlowError, match=r"no column 'wear' in .*healthy"):
        read_dataset(paths, Roles(label="wear"))
    paths[0].write_text("a,b,wear\n1,2,0\n")
    dataset = read_dataset(paths, Roles(label="wear"))
    assert (dataset.features.tolist(), dataset.faulty.tolist()) == ([[1, 2], [3, 4]], [False, True])
    assert read_columns(paths, ["b"])["b"].tolist() == [2, 4]


@pytest.mark.parametrize("features", [(), ("a",)])
def test_a_mistyped_label_is_refused(read, features):
    with pytest.raises(FlowError, match=r"no column 'faults'.*Did you mean 'fault'"):
        read("a,fault\n1,0\n2,1\n", features=features, label="faults")


@pytest.mark.parametrize("rest", ["nan,nan,nan\n", "1.5,2,3\n"])
def test_a_first_row_of_nan_is_no_header(read, rest):
    dataset = read("nan,nan,nan\n" + 3 * rest)
    assert (dataset.feature_names, len(dataset)) == (("c1", "c2", "c3"), 4)
    assert not dataset.complete()[0]


def test_python_objects():
    class Frame:
        columns = ("a", "b", "c")
        __getitem__ = staticmethod(COLUMNS.get)

    dataset = read_dataset({**COLUMNS, "b": [2, None, "8.25"], "at": np.zeros(3, "M8[s]")}, Roles())
    assert_clean(dataset)
    assert_clean(read_dataset(Frame(), Roles()))
    assert_clean(read_dataset(VALUES, Roles(features=("a", "b", "c"))))
    assert read_dataset(dataset, Roles(features=("x", "y", "z"))) is dataset


def test_a_dataset_gives_its_features_by_name():
    dataset = read_dataset(COLUMNS, Roles())
    assert read_dataset(dataset, Roles(features=("c", "a"))).features[0].tolist() == [-3, 1.5]
    with pytest.raises(FlowError, match=r"has the features a, b, c\. Give a, x"):
        read_dataset(dataset, Roles(features=("a", "x")))


def test_an_optional_label_is_read_from_the_files_that_have_it(tmp_path):
    paths, roles = [tmp_path / "bare.csv", tmp_path / "worn.csv"], Roles(label="y")
    paths[0].write_text("a\n1\n")
    paths[1].write_text("a,y\n2,1\n")
    assert read_dataset(paths, roles, labels_optional=True).faulty.tolist() == [False, True]


def write_workbook(path):
    def cell(text):
        is_text = text[:1].isalpha()
        return (
            f'<c t="inlineStr"><is><t>{text}</t></is></c>' if is_text else f"<c><v>{text}</v></c>"
        )

    lines = ["Pump", *CLEAN.split()]
    rows = "".join(f"<row>{''.join(map(cell, line.split(',')))}</row>" for line in lines)
    schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts = {
        "_rels/.rels": '<Relationships><Relationship Id="r" '
        f'Type="{schema}/officeDocument" Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{schema}"><sheets>'
        '<sheet name="s" r:id="r"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": '<Relationships><Relationship Id="r" '
        f'Type="{schema}/worksheet" Target="worksheets/s.xml"/></Relationships>',
        "xl/worksheets/s.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text.replace("<v></v>", ""))


def write_ods(path):
    def cell(text):
        if text[:1].isalpha():
            content = f'office:value-type="string"><text:p>{text}</text:p>'
        else:
            content = f'office:value-type="float" office:value="{text}">' if text else ">"
        return f"<table:table-cell {content}</table:table-cell>"

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, line.split(',')))}</table:table-row>"
        for line in ["Pump", *CLEAN.split()]
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="s">{rows}</table:table>')


def write_xls(path):
    """The fixture is CLEAN below a title, as xlwt writes it."""
    shutil.copy(Path(__file__).parent / "fixtures" / "table.xls", path)


def write_parquet(path):
    with duckdb.connect() as database:
        database.register("cells", {**COLUMNS, "__index_level_0__": np.arange(3)})
        database.sql("SELECT *, DATE '2024-01-02' AS logged FROM cells").write_parquet(str(path))


WRITERS = {
    "csv": lambda path: path.write_text(CLEAN),
    "gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode(), mtime=0)),
    "npy": lambda path: np.save(path, VALUES.reshape(3, 1, 3)),
    "npz": lambda path: np.savez(path, **COLUMNS),
    "parquet": write_parquet,
    "xlsx": write_workbook,
    "xls": write_xls,
    "ods": write_ods,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_formats_under_names_that_look_like_globs_and_sql(tmp_path, suffix):
    WRITERS[suffix](tmp_path / f"data.{suffix}")
    (tmp_path / f"run1'; --.{suffix}").write_text("other")
    path = (tmp_path / f"data.{suffix}").rename(tmp_path / f"run[1]'; --.{suffix}")
    assert_clean(read_dataset(path, Roles()), ("c1", "c2", "c3") if suffix == "npy" else "abc")


@pytest.mark.parametrize("suffix", WRITERS)
def test_damaged_files_never_give_a_traceback(tmp_path, read, suffix):
    WRITERS[suffix](tmp_path / f"data.{suffix}")
    content, random = (tmp_path / f"data.{suffix}").read_bytes(), np.random.default_rng(0)
    for trial in range(24):
        at = random.integers(len(content))
        damaged = content[:at] + (random.bytes(1) + content[at + 1 :] if trial % 2 else b"")
        try:
            assert len(read(damaged, f"data.{suffix}")) <= 4
        except FlowError as error:
            assert f"data.{suffix}" in str(error)


def test_npz_with_rows_and_columns(tmp_path):
    np.savez(tmp_path / "data.npz", x=VALUES, y=[0, 1, 0])
    dataset = read_dataset(tmp_path / "data.npz", Roles(label="y"))
    assert_clean(dataset, ("c1", "c2", "c3"))
    assert dataset.faulty.tolist() == [False, True, False]
    np.savez(tmp_path / "data.npz", train=VALUES, test=VALUES)
    with pytest.raises(FlowError, match=r"several arrays of rows \(train, test\)"):
        read_dataset(tmp_path / "data.npz", Roles())


def test_cmapss_as_published(shared):
    path = shared / "data" / "cmapss" / "train_FD002.txt.gz"
    dataset = read_dataset(path, Roles(unit="c1", ignore=("c2",), conditions=("c3", "c4", "c5")))
    np.testing.assert_array_equal(dataset.features, np.loadtxt(path)[:, 5:])
    assert len(set(dataset.units)) == 260
    unnamed_cycle = read_dataset(path, Roles(unit="c1", conditions=("c3", "c4", "c5")))
    assert unnamed_cycle.feature_names == dataset.feature_names


def test_a_table_from_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(CLEAN,), daemon=True).start()
    assert_clean(read_dataset(pipe, Roles()))
