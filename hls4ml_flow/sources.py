"""The hand-written sources and templates that ship with the package."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hls4ml_flow import firmware

FIRMWARE = Path(firmware.__file__).parent

_TEMPLATES = Environment(
    loader=FileSystemLoader(FIRMWARE / "templates"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
