import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_imports_point_down_the_manuals_table():
    table = (ROOT / "docs" / "architecture.md").read_text().split("## Decisions")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.M)
    order = [name for cell in cells for name in re.findall(r"`(\w+)`", cell)]
    sources = [*(ROOT / "hls4ml_flow").glob("*/*.py")]
    assert {source.parent.name for source in sources} == set(order)
    for source in sources:
        above = order[: order.index(source.parent.name)]
        imported = re.findall(r"(?:from|import) hls4ml_flow\.(\w+)", source.read_text())
        assert not set(imported) & set(above), source
