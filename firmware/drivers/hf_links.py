"""How `hf_monitor.py` reaches a monitor's registers and streams: a serial port, or PYNQ's DMA."""

import struct
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol


class MonitorError(Exception):
    """The monitor cannot be reached, or cannot do what was asked. The message gives the remedy."""


class Link(Protocol):
    def read(self, address: int) -> int: ...
    def write(self, address: int, words: Sequence[int]) -> None: ...
    def exchange(self, rows: Sequence[Sequence[int]]) -> list[bytes]: ...
    def close(self) -> None: ...


class SerialLink:
    """Frames with a checksum, each repeated until it is answered."""

    _READ, _WRITE, _ROW = 1, 2, 3
    _WORDS_PER_FRAME = 32
    _SAMPLE_WORDS_PER_FRAME = 96

    def __init__(self, port: Any, attempts: int = 8) -> None:
        """`port` is an open `serial.Serial` with a timeout."""
        self._port, self._attempts, self._sequence = port, attempts, 0
        self._partial = b""
        self.retries = 0
        self.unasked: deque[tuple[int, bytes]] = deque()
        """Results of a monitor that takes samples, each with its number modulo 64."""

    def read(self, address: int) -> int:
        return int.from_bytes(self._request(self._READ, address, b"", 4), "little")

    def write(self, address: int, words: Sequence[int]) -> None:
        for start in range(0, len(words), self._WORDS_PER_FRAME):
            part = words[start : start + self._WORDS_PER_FRAME]
            self._request(self._WRITE, address, struct.pack(f"<{len(part)}I", *part), 0)

    def exchange(self, rows: Sequence[Sequence[int]]) -> list[bytes]:
        return [self._request(self._ROW, 0, struct.pack(f"<{len(r)}i", *r), 16) for r in rows]

    def send(self, words: Sequence[int]) -> int:
        """To a monitor that takes samples. Returns their source: 1 is the host, and 2 is I2S."""
        for start in range(0, max(1, len(words)), self._SAMPLE_WORDS_PER_FRAME):
            part = words[start : start + self._SAMPLE_WORDS_PER_FRAME]
            reply = self._request(self._ROW, 0, struct.pack(f"<{len(part)}i", *part), 4)
        return reply[0]

    def receive(self) -> bytes:
        """The next frame without its checksum, or nothing if it is damaged, late or unasked."""
        with _port_failures():
            self._partial = self._partial[-64:] + self._port.read_until(b"\x7e", 64)
        if not self._partial.endswith(b"\x7e"):
            return b""
        body, self._partial = self._partial[:-1], b""
        body = body.replace(b"\x7d\x5e", b"\x7e").replace(b"\x7d\x5d", b"\x7d")
        if body[-4:] != struct.pack("<I", zlib.crc32(body[:-4])):
            return b""
        if len(body) == 21 and body[0] % 4 == 0:
            self.unasked.append((body[0] // 4, body[1:-4]))
            return b""
        return body[:-4]

    def close(self) -> None:
        self._port.close()

    def _request(self, operation: int, address: int, payload: bytes, size: int) -> bytes:
        self._sequence = (self._sequence + 1) % 64
        tag = self._sequence << 2 | operation
        body = bytes([tag, address // 4]) + payload
        body += struct.pack("<I", zlib.crc32(body))
        frame = b"\x7e" + body.replace(b"\x7d", b"\x7d\x5d").replace(b"\x7e", b"\x7d\x5e") + b"\x7e"
        for _ in range(self._attempts):
            with _port_failures():
                self._port.write(frame)
                self._port.flush()
            if (reply := self._reply(tag, size)) is not None:
                return reply
            self.retries += 1
        raise MonitorError(
            "The board does not answer. Check the port, the baud rate and that it is programmed."
        )

    def _reply(self, tag: int, size: int) -> bytes | None:
        deadline = time.monotonic() + self._port.timeout
        while time.monotonic() < deadline:
            if len(body := self.receive()) == size + 1 and body[0] == tag:
                return body[1:]
        return None


class DmaLink:
    """An overlay from `hls4ml-flow project`, with cells named `monitor` and `dma`."""

    _ROWS_PER_TRANSFER = 1024

    def __init__(self, overlay: Any, batch_register: Mapping[str, int], timeout: float) -> None:
        self._registers, self._dma = overlay.monitor, overlay.dma
        self._batch, self._timeout = batch_register, timeout
        self._buffers = ExitStack()

    def read(self, address: int) -> int:
        return int(self._registers.read(address))

    def write(self, address: int, words: Sequence[int]) -> None:
        for word in words:
            self._registers.write(address, word)

    def exchange(self, rows: Sequence[Sequence[int]]) -> list[bytes]:
        from pynq import allocate

        self.write(self._batch["address"], [1 << self._batch["low"]])
        results: list[bytes] = []
        for start in range(0, len(rows), self._ROWS_PER_TRANSFER):
            part = rows[start : start + self._ROWS_PER_TRANSFER]
            words = [word for row in part for word in row]
            # After a timeout the DMA is still armed, so its buffers stay allocated.
            sent = self._buffers.enter_context(allocate((len(words),), "<i4"))
            received = self._buffers.enter_context(allocate((len(part), 4), "<u4"))
            sent[:], received[:] = words, 0
            received.flush()
            self._dma.recvchannel.transfer(received)
            self._dma.sendchannel.transfer(sent)
            # PYNQ's own wait has no timeout.
            wait(lambda: self._dma.recvchannel.idle, self._timeout, "The DMA transfer")
            self._dma.sendchannel.wait()
            self._dma.recvchannel.wait()
            results += [result.tobytes() for result in received]
            self._buffers.close()
        return results

    def close(self) -> None:
        """The overlay goes on running."""


@contextmanager
def _port_failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # pyserial lets through termios errors, which are no OSError.
        raise MonitorError(f"The serial port failed ({error}). Check the cable.") from error


def wait(is_done: Callable[[], bool], timeout: float, what: str) -> None:
    deadline = time.monotonic() + timeout
    while not is_done():
        if time.monotonic() > deadline:
            raise MonitorError(f"{what} did not finish in {timeout:g} s. Reset the board.")
