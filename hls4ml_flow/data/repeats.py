"""Recordings that are given twice, which would be both trained on and held out."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from hls4ml_flow.console import say
from hls4ml_flow.data.dataset import as_text
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.data.recordings import Recording
from hls4ml_flow.data.spool import pieces
from hls4ml_flow.data.takes import Take
from hls4ml_flow.errors import FlowError

_GLANCE = 64


def without_repeats(takes: Sequence[Take]) -> list[Take]:
    repeats = dict(_repeats([take.recording for take in takes]))
    for later, first in repeats.items():
        ours, theirs = _facts(takes[first]), _facts(takes[later])
        if differing := [name for name in ours if ours[name] != theirs.get(name, ours[name])]:
            raise FlowError(
                f"{takes[later].recording.name} has the same samples as "
                f"{takes[first].recording.name}, but another {differing[0]!r}. Give each "
                "recording once."
            )
        takes[first].rates = (*takes[first].rates, *takes[later].rates)  # They must agree, too.
    if names := [takes[later].recording.name for later in repeats]:
        say(f"Passed over, having the same samples as an earlier file: {list_names(names, 5)}.")
    return [take for at, take in enumerate(takes) if at not in repeats]


def refuse_shared(training: Sequence[Recording], calibration: Sequence[Recording]) -> None:
    both = [*training, *calibration]
    for later, first in _repeats(both):
        if first < len(training) <= later:
            raise FlowError(
                f"{both[later].name}, in --calibration, has the same samples as "
                f"{both[first].name}, which is trained on. Leave it out of one of the two."
            )


def _facts(take: Take) -> dict[str, object]:
    clock = take.clock and take.clock.column
    columns = {name: track[:_GLANCE] for name, track in take.tracks.items() if name != clock}
    columns |= {name: states.values for name, states in take.states.items()}
    return {name: as_text(values).tolist() for name, values in columns.items()}


def _repeats(recordings: Sequence[Recording]) -> Iterator[tuple[int, int]]:
    """The position of each copy, and of its original. Only likely copies are read through."""
    glances = [(len(r.samples), hash(r.frames(0, _GLANCE).tobytes())) for r in recordings]
    counts, seen = Counter(glances), dict[bytes, int]()
    for at, recording in enumerate(recordings):
        if counts[glances[at]] < 2:
            continue
        digest, varies = hashlib.sha256(), False
        for _, piece in pieces(recording.samples):
            digest.update(np.multiply(piece, recording.scale, dtype=np.float64).tobytes())
            varies = varies or bool((piece != piece[0]).any())
        # Dead sensors give the same samples without being copies.
        if varies and (first := seen.setdefault(digest.digest(), at)) != at:
            yield at, first
