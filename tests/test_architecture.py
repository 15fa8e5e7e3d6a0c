import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_imports_point_down_the_manuals_table():
    table = (ROOT / "docs" / "architecture.md").read_text().split("## Decisions")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.M)
    order = [name for cell in cells for name in re.findall(r"`(\w+)`", cell)]
    top = ROOT / "hls4ml_flow"
    packages = {source: source.relative_to(top).parts[0] for source in top.glob("*/**/*.py")}
    assert set(packages.values()) == set(order)
    for source, package in packages.items():
        above = order[: order.index(package)]
        imported = re.findall(r"(?:from|import) hls4ml_flow\.(\w+)", source.read_text())
        assert not set(imported) & set(above), source


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {source.parent.relative_to(ROOT) for source in ROOT.glob("hls4ml_flow/**/*.py")}
    assert {".".join(folder.parts) for folder in folders} <= set(listed)
