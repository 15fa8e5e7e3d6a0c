"""The monitor's stream formats: rows as 32-bit words, and results as readings."""

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.monitor.regimes import UNKNOWN
from hls4ml_flow.quantize.front import MISSING, Words
from hls4ml_flow.records import Bools, Ints

LEARN = 1 << 16
"""In a row's machine word: begin a new baseline with this row."""


def frames(header: Ints, features: Ints, invalid: Bools, ways: int) -> NDArray[np.int32]:
    """Shape (rows, words). The header and the features each fill whole beats."""
    features = np.where(invalid[:, None], MISSING, features)
    parts = [np.pad(part, ((0, 0), (0, -part.shape[1] % ways))) for part in (header, features)]
    return np.hstack(parts).astype(np.int32)


def machine_words(words: Words, known: Bools, slots: int) -> Ints:
    """Each machine takes a slot, and learns from its first row that is `known`.

    Machines that share a slot must follow one another.
    """
    machine_word, rows = words.machine % slots, np.flatnonzero(known)
    machine_word[rows[np.unique(words.machine[rows], return_index=True)[1]]] |= LEARN
    return machine_word


def first_feature(header_words: int, ways: int, one_beat: bool) -> int:
    return header_words if one_beat else header_words + -header_words % ways


def row_frames(
    words: Words, known: Bools, ways: int, slots: int, one_beat: bool = False
) -> NDArray[np.int32]:
    header = words.conditions
    if one_beat:
        return frames(header[:, :0], np.hstack([header, words.features]), words.invalid, ways)
    if slots:
        header = np.column_stack([machine_words(words, known, slots), header])
    return frames(header, words.features, words.invalid, ways)


def readings(results: NDArray[np.uint32], score_lsb: float) -> Readings:
    """Decode results of four words each."""
    flags = results[:, 2].astype(np.int64)
    status = flags & 7
    has_score = status < Status.UNKNOWN_CONDITION
    top = np.ascontiguousarray(results[:, 2:]).view("<i2")[:, 1:]
    return Readings(
        score=np.where(has_score, results[:, 0] * score_lsb, np.nan),
        reconstruction_error=np.where(has_score, results[:, 1] * score_lsb, np.nan),
        status=status,
        regime=np.where(has_score, flags >> 8 & 0xFF, UNKNOWN),
        over=flags & 8 != 0,
        alarm=flags & 16 != 0,
        warning=flags & 32 != 0,
        odd_baseline=flags & 64 != 0,
        top_features=top.astype(np.int64),
    )


def results(found: Readings, score_lsb: float) -> NDArray[np.uint32]:
    """The result words that hold these readings."""
    scores = np.column_stack([found.score, found.reconstruction_error]) / score_lsb
    flags = np.column_stack([found.over, found.alarm, found.warning, found.odd_baseline])
    head = found.status | flags @ np.array([8, 16, 32, 64]) | (found.regime & 0xFF) << 8
    tail = np.column_stack([head, found.top_features]).astype("<u2").view("<u4")
    return np.hstack([np.nan_to_num(np.rint(scores), nan=2**32 - 1).astype(np.uint32), tail])
