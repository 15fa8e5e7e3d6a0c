import base64
import io
import json
from typing import ClassVar

import numpy as np
import pytest

from hls4ml_flow.errors import FlowError
from hls4ml_flow.records import Bools, Document, Floats, Ints, Record


class Part(Record):
    limit: float
    flags: Bools


class Example(Document):
    FORMAT: ClassVar[int] = 3
    name: str
    values: Floats
    counts: Ints
    part: Part


EXAMPLE = Example(
    name="温度 °C",
    values=np.array([[0.1, np.nan], [-np.inf, 5e-324]]).T,
    counts=np.array(2**62 + 1),
    part=Part(limit=np.inf, flags=np.zeros((0, 2))),
)


@pytest.fixture
def path(tmp_path):
    EXAMPLE.save(tmp_path / "example.json")
    return tmp_path / "example.json"


def edit(path, **changes):
    """Into a file of the first release's kind, which has no checksum."""
    content = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: content[key] for key in content if key != "checksum"}))


def test_a_changed_value_is_refused_but_other_spacing_is_not(path):
    path.write_text(json.dumps(json.loads(path.read_text())))
    assert Example.load(path).name == EXAMPLE.name
    path.write_text(path.read_text().replace("Infinity", "1.0"))
    with pytest.raises(FlowError, match="was edited or is damaged"):
        Example.load(path)


def test_values_shapes_and_bytes_survive(path):
    content, loaded = path.read_bytes(), Example.load(path)
    np.testing.assert_equal(loaded.model_dump(), EXAMPLE.model_dump())
    assert (loaded.counts.shape, loaded.part.flags.shape) == ((), (0, 2))
    loaded.save(path)
    assert path.read_bytes() == content


def test_replace_leaves_the_original():
    assert (EXAMPLE.replace(name="other").name, EXAMPLE.name) == ("other", "温度 °C")


def test_another_format_is_refused(path):
    edit(path, format=4)
    with pytest.raises(FlowError, match="has format 4, and this release reads format 3"):
        Example.load(path)


def test_an_older_format_gets_the_defaults_of_later_fields(path):
    class Migrated(Example):
        FORMAT: ClassVar[int] = 4
        added: int = 7

    for version in range(1, 5):
        edit(path, format=version, name="x")
        assert (Migrated.load(path).name, Migrated.load(path).added) == ("x", 7)
    for version in (0, -(10**18), 1.5, "1", None):
        edit(path, format=version)
        with pytest.raises(FlowError, match="damaged"):
            Migrated.load(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FlowError, match=r"Cannot read .*absent"):
        Example.load(tmp_path / "absent")


def test_a_file_cut_anywhere_is_damaged(path):
    content = path.read_bytes().rstrip()
    for damaged in [*(content[:length] for length in range(len(content))), b"[]", b"[" * 10**5]:
        path.write_bytes(damaged)
        with pytest.raises(FlowError, match="damaged"):
            Example.load(path)


def test_a_damaged_or_pickled_array_is_refused(path):
    pickled, plain = io.BytesIO(), io.BytesIO()
    np.save(pickled, np.array([1.0], object))
    np.save(plain, np.zeros(3))
    whole = plain.getvalue()
    for content in (pickled.getvalue(), whole[:-1], whole.replace(b"}", b"("), b"PK\x03\x04", b""):
        edit(path, values=base64.b64encode(content).decode())
        with pytest.raises(FlowError, match="damaged"):
            Example.load(path)
