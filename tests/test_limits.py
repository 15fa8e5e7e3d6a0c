"""Input past a stated limit is refused by name, in 2 GB of memory and before it can hang."""

import gzip
import io
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

LIMITS = (Path(__file__).parent.parent / "docs" / "limits.md").read_text()
ZEROS = bytes(2**24)


def assert_refused(ended, limit):
    assert ended.is_refusal, ended
    assert limit.replace(",", "") in ended.output.replace(",", ""), ended
    assert limit in LIMITS


def npy_header(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def bomb(tmp_path_factory):
    """An archive of 10 MB that unpacks to an array of 2.2 GB."""
    path = tmp_path_factory.mktemp("bomb") / "bomb.zip"
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("format.npy", "w", force_zip64=True) as member,
    ):
        member.write(npy_header((22 * 2**21, 6)))
        for _ in range(6 * 22):
            member.write(ZEROS)
    return path


@pytest.fixture
def build(confined, small, tmp_path):
    def run(*options, model=small / "model.onnx", data=small / "rows.csv"):
        ended = confined("build", model, "--data", data, "--out", tmp_path / "out", *options)
        assert ended.status == 0 or not (tmp_path / "out").exists()
        return ended

    return run


def save_graph(path, nodes, weights):
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 6])] for name in "xy"]
    tensors = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "model", *ends, tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def test_an_ordinary_build_fits_the_cap(build):
    assert build("--condition", "mode").status == 0


def test_too_many_parameters(build, tmp_path):
    sizes = [6, 2900, 2900, 2900, 6]
    weights = {f"w{i}": np.ones(sizes[i : i + 2], np.float32) for i in range(4)}
    names = ["x", "a", "b", "c", "y"]
    nodes = [helper.make_node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(4)]
    model = save_graph(tmp_path / "model.onnx", nodes, weights)
    assert_refused(build("--ignore", "mode", model=model), "16,777,216")


def test_a_small_file_that_describes_huge_weights(build, tmp_path):
    nodes = [
        helper.make_node("ConstantOfShape", ["shape"], ["w"]),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    model = save_graph(tmp_path / "model.onnx", nodes, {"shape": np.array([6, 2**40])})
    assert_refused(build("--ignore", "mode", model=model), "8,388,608")


def test_too_many_nodes(build, tmp_path):
    names = ["x", *map(str, range(50_000)), "y"]
    nodes = [helper.make_node("Relu", [a], [b]) for a, b in pairwise(names)]
    model = save_graph(tmp_path / "model.onnx", nodes, {})
    assert_refused(build("--ignore", "mode", model=model), "10,000")


@pytest.mark.parametrize("count", [4097, 1_000_000])
@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_too_many_features(build, tmp_path, count, suffix):
    np.save(tmp_path / "rows.npy", np.ones((3, count), np.float32))
    (tmp_path / "rows.csv").write_text(("1," * count + "1\n")[2:] * 3)
    assert_refused(build(data=tmp_path / f"rows.{suffix}"), "4,096")


@pytest.mark.parametrize(("states", "columns"), [(256, 1), (3000, 1), (2, 9)])
def test_too_many_conditions(build, tmp_path, states, columns):
    rng, rows = np.random.default_rng(0), 6000
    table = {f"f{i}": rng.normal(size=rows) for i in range(6)}
    names = [f"c{i}" for i in range(columns)]
    table |= dict.fromkeys(names, np.char.add("s", (np.arange(rows) % states).astype(str)))
    np.savez(tmp_path / "rows.npz", **table)
    ended = build("--condition", ",".join(names), data=tmp_path / "rows.npz")
    assert_refused(ended, "255" if columns == 1 else "8")


@pytest.mark.parametrize("suffix", ["npz", "xlsx"])
def test_a_data_archive_that_unpacks_too_far(build, bomb, tmp_path, suffix):
    (data := tmp_path / f"rows.{suffix}").symlink_to(bomb)
    assert_refused(build(data=data), "1 GiB")


def test_a_scaler_that_unpacks_too_far(build, bomb, tmp_path):
    (scaler := tmp_path / "scaler.npz").symlink_to(bomb)
    assert_refused(build("--ignore", "mode", "--scaler", scaler), "1 GiB")


def test_a_keras_archive_that_unpacks_too_far(build, bomb, tmp_path):
    (model := tmp_path / "model.keras").symlink_to(bomb)
    assert_refused(build("--ignore", "mode", model=model), "256 MiB")


def test_a_builds_own_rows_that_unpack_too_far(confined, small_build, bomb):
    (small_build / "data.npz").write_bytes(bomb.read_bytes())
    ended = confined("verify", small_build)
    assert ended.is_refusal and "data.npz is missing or damaged" in ended.output


@pytest.mark.parametrize("line", [b"1,2,3,4,5,6\n", b"1,", b"\n"], ids=["rows", "line", "blank"])
def test_gzipped_text_that_unpacks_too_far(build, tmp_path, line):
    (data := tmp_path / "rows.csv.gz").write_bytes(gzip.compress(line * (2**24 // len(line))) * 200)
    assert_refused(build(data=data), "1 GiB")


def test_a_header_that_claims_more_rows_than_the_file_holds(build, tmp_path):
    (data := tmp_path / "rows.npy").write_bytes(npy_header((10**12, 6)) + bytes(480))
    assert build(data=data).is_refusal


def test_a_workbook_with_one_far_cell(build, tmp_path):
    cells = '<row r="1"><c r="A1"><v>1</v></c></row>'
    cells += '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    link = '<Relationship Id="r" Type="{}" Target="{}"/>'
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts = {
        "_rels/.rels": link.format(f"{kind}/officeDocument", "xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": link.format(f"{kind}/worksheet", "worksheets/s.xml"),
    }
    parts = {name: f"<Relationships>{text}</Relationships>" for name, text in parts.items()}
    parts["xl/workbook.xml"] = (
        f'<workbook xmlns:r="{kind}"><sheets><sheet name="s" sheetId="1" r:id="r"/></sheets>'
        "</workbook>"
    )
    parts["xl/worksheets/s.xml"] = f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
    with zipfile.ZipFile(data := tmp_path / "rows.xlsx", "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    assert (ended := build(data=data)).is_refusal, ended


def test_a_network_too_large_to_train(confined, small, tmp_path):
    options = ["--ignore", "mode", "--hidden", "100000,100000", "--out", tmp_path / "model"]
    assert_refused(confined("train", small / "rows.csv", *options), "4,000,000")
