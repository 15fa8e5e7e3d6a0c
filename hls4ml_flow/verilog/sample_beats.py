"""The sample stream's format: frames of samples, with control beats between them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hls4ml_flow.data.recordings import Excerpts
from hls4ml_flow.quantize.front import MISSING, Words
from hls4ml_flow.records import Bools, Ints
from hls4ml_flow.spectrum.features import SAMPLE_MAX, sample_words
from hls4ml_flow.verilog.frames import LEARN, machine_words

RESTART, CONDITION = 0x20 << 24, 0x40 << 24
NO_CONDITION = ~SAMPLE_MAX
_LOW_BITS = 2**24 - 1


def window_beats(
    excerpts: Excerpts, words: Words, known: Bools, slots: int, words_per_beat: int
) -> Iterator[NDArray[np.int32]]:
    """For each row, the beats up to its window's last sample, in the shape (beats, words).

    Only the conditions and machines of `words` are sent, and which rows lack either.
    """
    spectrum = excerpts.spectrum
    machine = machine_words(words, known, slots) if slots else np.zeros(len(known), np.int64)
    restarts = ~excerpts.continues() | (machine & LEARN != 0)
    restarts[1:] |= np.diff(words.machine) != 0
    conditions = np.clip(words.conditions, -SAMPLE_MAX, SAMPLE_MAX)
    conditions[words.conditions == MISSING] = NO_CONDITION
    controls = CONDITION + (np.arange(conditions.shape[1]) << 24) | conditions & _LOW_BITS
    changes = np.diff(controls, axis=0, prepend=0) != 0
    for rows, windows in excerpts.blocks():
        samples = np.nan_to_num(sample_words(spectrum, windows), nan=MISSING).astype(np.int32)
        for row, window in enumerate(samples, rows.start):
            if words.invalid[row] and _is_sound(window, conditions[row]):
                # The stream has no other way to say that a row names no machine.
                window[0, -1], restarts[row + 1 : row + 2] = MISSING, True
            head = [RESTART | machine[row]] if restarts[row] else []
            head.extend(controls[row, changes[row]])
            frames = window.T if restarts[row] else window.T[-spectrum.hop :]
            beats = np.zeros((len(head) + len(frames), words_per_beat), np.int32)
            beats[: len(head), 0], beats[len(head) :, : len(window)] = head, frames
            yield beats


def _is_sound(window: NDArray[np.int32], conditions: Ints) -> bool:
    varies = np.ptp(window, axis=1) != 0
    return bool(varies.all() and MISSING not in window and NO_CONDITION not in conditions)
