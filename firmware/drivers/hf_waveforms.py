"""Drives an hls4ml-flow monitor that takes samples. It needs the other drivers beside it."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from .hf_links import Link, MonitorError, SerialLink, wait
    from .hf_monitor import LEARN, MISSING, Monitor, Result, Row, encode_word
else:
    from hf_links import Link, MonitorError, SerialLink, wait
    from hf_monitor import LEARN, MISSING, Monitor, Result, Row, encode_word

_START, _CONDITION = 0x20 << 24, 0x40 << 24
_SAMPLE_MAX = 2**23 - 1
_I2S = 2
_NUMBERS = 64
_MOST_UNHEARD = 10_000

LOST = Result("lost", math.nan, math.nan, "", False, False, False, ())
"""Stands for a result that the serial line damaged."""
SILENT = LOST._replace(status="silent")
"""Stands for a result that is overdue."""


class WaveformMonitor(Monitor):
    _TAKES_SAMPLES = True

    def __init__(self, link: Link, folder: str | Path, timeout: float = 10.0) -> None:
        super().__init__(link, folder, timeout)
        self._serial = link if isinstance(link, SerialLink) else None
        self.has_i2s = self._serial is not None and self._serial.send([]) == _I2S
        """The board takes its own samples."""
        if self._serial and self.has_i2s:  # Its results come whether or not anyone listens.
            self._serial.unasked = deque(maxlen=_MOST_UNHEARD)
        self._unsent: list[int] = []
        self._frames_due = 0
        self._next_number: int | None = None

    def start_recording(self, slot: int = 0, learn: bool = False) -> None:
        """The next window begins with the next sample. `learn` begins the slot's state anew."""
        self._check_slot(slot, max(1, self.interface["machine_slots"]))
        self._control(_START | slot | LEARN * learn)
        self._frames_due = self.interface["samples"]["window"]

    def set_conditions(self, values: Row) -> None:
        """Each holds until it is set again. A window takes those that hold at its last sample."""
        columns = self.interface["conditions"]
        names = [column["name"] for column in columns]
        if unknown := [name for name in values if name not in names]:
            raise MonitorError(f"There is no condition {unknown[0]!r} among {names}.")
        words = {name: encode_word(values[name], columns[names.index(name)], 0) for name in values}
        for name, word in words.items():
            held = max(-_SAMPLE_MAX, min(_SAMPLE_MAX, word))
            held = ~_SAMPLE_MAX if word == MISSING else held
            self._control(_CONDITION + (names.index(name) << 24) | held % 2**24)

    def score_samples(self, frames: Iterable[Any]) -> list[Result]:
        """Go on with the recording, and give the result of each window that these frames complete.

        A frame has a sample of each channel, or with one channel may be a number.
        """
        if not self._frames_due:
            self.start_recording()
        beats, windows = [self._frame(frame) for frame in frames], []
        for beat in beats:
            self._unsent += beat
            self._frames_due -= 1
            if not self._frames_due:
                windows.append(self._unsent)
                self._unsent, self._frames_due = [], self.interface["samples"]["hop"]
        return self.score_words(windows)

    def listen(self) -> Iterator[Result]:
        """Each window's result from now on, from a board that takes its own samples."""
        if not (self._serial and self.has_i2s):
            raise MonitorError("This board's samples come from the host. Send some.")
        samples = self.interface["samples"]
        patience = self._timeout / 10 + 2 * samples["window"] / samples["sample_rate"]
        self._serial.unasked.clear()
        self._next_number = None
        while True:
            deadline = time.monotonic() + patience
            while not self._serial.unasked and time.monotonic() < deadline:
                self._serial.receive()
            results = self._received() or [SILENT]
            self.check_model()  # A power cut restores the first model, with other units.
            yield from results

    def encode(self, row: Row, slot: int = 0, learn: bool = False) -> list[int]:
        raise MonitorError("This monitor takes samples, not rows. Use score_samples.")

    def _exchange(self, rows: Sequence[Sequence[int]]) -> list[Result]:
        """Each row holds the beats up to a window's last sample."""
        if self._serial is None:
            return super()._exchange(rows)
        if self.has_i2s:
            raise MonitorError("This board takes its samples from I2S. Listen to it.")
        before = self._settled_count()
        self._serial.unasked.clear()
        self._next_number = before % _NUMBERS
        self._serial.send([word for row in rows for word in row])

        def scored() -> int:
            return (self._settled_count() - before) % 2**32

        wait(lambda: scored() >= len(rows), self._timeout, "The last window")
        results = self._received()
        if len(results) > len(rows):
            raise MonitorError("The board was in another recording. Start a new one.")
        return results + [LOST] * (len(rows) - len(results))

    def _settled_count(self) -> int:
        """Of results that have all arrived: the board sends one between any two replies."""
        count = self.read("rows.count")
        self.read("id.magic")
        return count

    def _received(self) -> list[Result]:
        assert self._serial
        results = []
        while self._serial.unasked:
            number, result = self._serial.unasked.popleft()
            missed = 0 if self._next_number is None else (number - self._next_number) % _NUMBERS
            results += [*[LOST] * missed, self.decode(result)]
            self._next_number = number + 1
        return results

    def _control(self, word: int) -> None:
        if self._serial and self.has_i2s:
            self._serial.send([word])
        else:
            self._unsent += self._beat([word])

    def _frame(self, frame: Any) -> list[int]:
        facts = self.interface["samples"]
        is_unsigned = bool(facts.get("unsigned"))
        try:
            samples = frame if isinstance(frame, Iterable) else [frame]
            pairs = zip(samples, facts["full_scale"], strict=True)
            return self._beat([_sample_word(*pair, is_unsigned) for pair in pairs])
        except (TypeError, ValueError):
            raise MonitorError(
                f"A frame is {frame!r}. Give a number for each of "
                f"{self.interface['samples']['channels']}."
            ) from None

    def _beat(self, words: list[int]) -> list[int]:
        return words + [0] * (self.interface["samples"]["words_per_beat"] - len(words))


def _sample_word(sample: Any, full_scale: float, is_unsigned: bool) -> int:
    """The full scale of unsigned counts is their middle count, which becomes zero."""
    if sample is None or math.isnan(centred := float(sample) - full_scale * is_unsigned):
        return MISSING
    return round(max(~_SAMPLE_MAX, min(_SAMPLE_MAX, centred * ((_SAMPLE_MAX + 1) / full_scale))))
