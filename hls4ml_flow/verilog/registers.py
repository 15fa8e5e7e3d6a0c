"""The monitor's register fields, read from their SystemRDL description."""

from functools import cache
from typing import Literal, NamedTuple

from systemrdl import RDLCompiler
from systemrdl.node import FieldNode

from hls4ml_flow.sources import FIRMWARE

Kind = Literal["constant", "reading", "setting", "event", "external"]


class Field(NamedTuple):
    register: str
    name: str
    address: int
    low: int
    width: int
    kind: Kind
    reset: int | None
    strobes: bool
    description: str
    codes: dict[str, int]
    """The names of its values, if it has any."""

    @property
    def signal(self) -> str:
        return f"{self.register}_{self.name}"


@cache
def register_fields() -> tuple[Field, ...]:
    compiler = RDLCompiler()
    compiler.compile_file(str(FIRMWARE / "monitor" / "registers.rdl"))
    return tuple(
        Field(
            register.inst_name,
            field.inst_name,
            register.absolute_address,
            field.low,
            field.width,
            _kind(field),
            reset if isinstance(reset := field.get_property("reset"), int) else None,
            bool(field.get_property("swmod")),
            field.get_property("desc") or "",
            {code.name: code.value for code in field.get_property("encode") or ()},
        )
        for register in compiler.elaborate().top.registers()
        for field in register.fields()
    )


def _kind(field: FieldNode) -> Kind:
    if field.external:
        return "external"
    if field.get_property("hwset"):
        return "event"
    if field.is_sw_writable:
        return "setting"
    return "reading" if field.is_hw_writable else "constant"
