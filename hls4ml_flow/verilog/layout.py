"""What a monitor's bitstream fixes for good. Models with the same layout load into one another."""

import json
import zlib

from pydantic import Field

from hls4ml_flow.records import Record
from hls4ml_flow.verilog import update
from hls4ml_flow.verilog.images import Parameters


class Layout(Record):
    front: Parameters
    engine: Parameters
    back: Parameters
    memories: dict[str, tuple[int, int]]
    """The width and depth of each one that an image loads."""
    inputs: list[tuple[str, int, tuple[str, ...]]]
    """The name, fraction bits and states of each word of a row, which senders depend on."""
    samples: Parameters = Field(default_factory=dict, exclude_if=lambda given: not given)
    """The spectrum front end, if there is one."""

    @property
    def is_unrolled(self) -> bool:
        """`engine` then describes the pipeline."""
        return "STAGE_ADDERS" in self.engine

    def numbers(self, part: str) -> dict[str, int]:
        """The parameters of one part, such as `front`, that are plain integers."""
        return {
            name: value for name, value in getattr(self, part).items() if isinstance(value, int)
        }

    def counted(self, kind: str) -> list[tuple[int, ...]]:
        """For a pipeline's parameters such as `PRODUCTS_18_9`: the count, then those sizes."""
        return [
            (count, *map(int, name.split("_")[1:]))
            for name, count in self.numbers("engine").items()
            if name.startswith(f"{kind}_")
        ]

    @property
    def hardware_id(self) -> int:
        return zlib.crc32(json.dumps([update.FORMAT, self.model_dump()], sort_keys=True).encode())
