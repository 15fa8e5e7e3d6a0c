import re
from pathlib import Path

import pytest

from hls4ml_flow.arguments import COMMANDS
from hls4ml_flow.verilog.registers import register_fields

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def register_table():
    access = {"constant": "read", "reading": "read", "event": "write 1 to clear"}
    lines = ["| Address | Field | Bits | Access | Meaning |", "|---|---|---|---|---|"]
    for field in register_fields():
        bits = f"{field.low + field.width - 1}:{field.low}" if field.width > 1 else field.low
        lines.append(
            f"| 0x{field.address:02x} | `{field.register}.{field.name}` | {bits} | "
            f"{access.get(field.kind, 'read, write')} | {field.description} |"
        )
    return "\n".join(lines)


def test_the_register_table_is_the_descriptions():
    assert register_table() in (ROOT / "docs" / "hardware.md").read_text()


def test_every_option_is_in_the_manual():
    manual = "\n".join(page.read_text() for page in PAGES)
    flags = {flag for _, options in COMMANDS.values() for flag, _ in options if flag[0] == "-"}
    assert {flag for flag in flags if flag not in manual} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text(errors="replace")
        headings = [re.sub(r"[^\w -]", "", h).lower() for h in re.findall(r"^#+ (.*)", text, re.M)]
        assert not anchor or anchor in [heading.replace(" ", "-") for heading in headings]
