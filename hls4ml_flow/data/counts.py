"""A converter's unsigned counts, which clip at 0 and at a top count, and rest halfway between."""

from collections.abc import Sequence
from dataclasses import replace
from tempfile import TemporaryFile

import numpy as np

from hls4ml_flow.data.levels import Levels, notes_on
from hls4ml_flow.data.spool import Spool, pieces
from hls4ml_flow.data.takes import Take
from hls4ml_flow.errors import FlowError

_CONVERTER_BITS = (8, 10, 12, 14, 16, 18, 20, 24, 32)


def are_unsigned(takes: Sequence[Take]) -> bool:
    names = {take.is_unsigned: take.recording.name for take in reversed(takes)}
    if len(names) > 1:
        raise FlowError(
            f"{names[True]} holds unsigned counts, and {names[False]} does not, so they have "
            "different full scales. Convert them to one number type."
        )
    return True in names


def middle_counts(levels: Sequence[Levels], tops: Sequence[float] | None) -> list[float]:
    """The hardware's full scales. Without `tops`, of the narrowest converter that fits."""
    if tops is None:
        peak = max(level.peak for level in levels)
        tops = [next(2**bits for bits in _CONVERTER_BITS if peak < 2**bits)] * len(levels)
    return [float(np.ceil(top / 2)) for top in tops]


def top_count(middle: float) -> float:
    return 2 * middle - 1


def centre_counts(takes: Sequence[Take], middles: Sequence[float]) -> None:
    """Make the unsigned ones signed, so that both of their rails lie at full scale."""
    if not (unsigned := [take for take in takes if take.is_unsigned]):
        return
    with TemporaryFile() as file:
        spool, extents = Spool(file), []
        for take in unsigned:
            counts = take.recording.samples
            extent = spool.append(counts[:0].astype(np.result_type(counts.dtype, np.float32)))
            for _, piece in pieces(counts):
                extent = spool.append(piece - np.array(middles, float), extent)
            extents.append(extent)
        content = spool.content()
    for take, extent in zip(unsigned, extents, strict=True):
        take.recording = replace(take.recording, samples=extent.within(content))


def notes_on_counts(channel: str, levels: Levels, middle: float) -> list[str]:
    """`levels` are those of the counts as they were recorded."""
    top = top_count(middle)
    # No top count makes a rail at the bottom read saturated.
    at_top = levels if levels.rail >= 0.99 * levels.peak else levels._replace(rail=0.0)
    return [
        f"Channel {channel!r} is taken as counts from 0 to {top:.10g}, and the hardware takes them "
        f"less {middle:.10g}. For another converter, give its top count as --full-scale.",
        *notes_on(channel, at_top, top),
    ]
