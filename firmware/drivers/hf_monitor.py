"""Drives an hls4ml-flow monitor in engineering units, over a serial port or PYNQ's DMA.

It needs only this file, and pyserial or pynq. A build's `drivers` folder holds it, with the
`interface.json` and `model.bin` that it reads.
"""

import json
import math
import struct
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

Row = Mapping[str, Any]
_Self = TypeVar("_Self", bound="Monitor")  # typing.Self needs Python 3.11.

_FORMAT = 1
_MAGIC = 0x4846
_MISSING = -(2**31)
_LEARN = 1 << 16
_IMAGE_HEADER = struct.Struct("<4s4I")


class MonitorError(Exception):
    """The monitor cannot be reached, or cannot do what was asked. The message gives the remedy."""


class Result(NamedTuple):
    status: str
    score: float
    """NaN for an invalid row or an unknown condition."""
    reconstruction_error: float
    condition: str
    alarm: bool
    warning: bool
    odd_baseline: bool
    top_features: tuple[str, ...]

    @property
    def healthy(self) -> bool:
        return self.status == "ok" and not self.alarm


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
            _wait(lambda: self._dma.recvchannel.idle, self._timeout, "The DMA transfer")
            self._dma.sendchannel.wait()
            self._dma.recvchannel.wait()
            results += [result.tobytes() for result in received]
            self._buffers.close()
        return results

    def close(self) -> None:
        """The overlay goes on running."""


class Monitor:
    _TAKES_SAMPLES = False

    def __init__(self, link: Link, folder: str | Path, timeout: float = 10.0) -> None:
        """`folder` is a build folder, or its `drivers` folder."""
        self.link, self._timeout = link, timeout
        self._folder, self.interface = _open(folder)
        if ("samples" in self.interface) != self._TAKES_SAMPLES:
            other = "hf_monitor.Monitor" if self._TAKES_SAMPLES else "hf_waveforms.WaveformMonitor"
            kind = "rows" if self._TAKES_SAMPLES else "samples"
            raise MonitorError(f"The build in {folder} takes {kind}. Use {other}.")
        # Beginning with a read also ends whatever request an earlier connection left behind.
        if self.read("id.magic") != _MAGIC:
            raise MonitorError("That is not an hls4ml-flow monitor. Check the port or address.")
        self._check_hardware(self.interface)

    @classmethod
    def over_serial(
        cls: type[_Self], port: str, folder: str | Path, baud: int = 1_000_000, timeout: float = 0.5
    ) -> _Self:
        import serial

        try:
            link = SerialLink(serial.Serial(port, baud, timeout=timeout, exclusive=True))
        except (OSError, ValueError, OverflowError) as error:
            raise MonitorError(
                f"Cannot open {port} ({error}). Check its name, the baud rate and your permissions."
            ) from error
        try:
            return cls(link, folder)
        except BaseException:
            link.close()
            raise

    @classmethod
    def over_dma(
        cls: type[_Self], overlay: Any, folder: str | Path, timeout: float = 10.0
    ) -> _Self:
        batch = _open(folder)[1]["registers"]["control.batch"]
        return cls(DmaLink(overlay, batch, timeout), folder, timeout)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    def read(self, field: str) -> int:
        place = self.interface["registers"][field]
        return int(self.link.read(place["address"]) >> place["low"] & 2 ** place["width"] - 1)

    def read_name(self, field: str) -> str:
        """For a field whose values have names, such as `model.state`."""
        return self._name(field, self.read(field))

    def write(self, register: str, **fields: int | str) -> None:
        """Fields that are left out become zero."""
        word = 0
        for name, given in fields.items():
            place = self.interface["registers"][f"{register}.{name}"]
            value = place["codes"][given] if isinstance(given, str) else given
            if not 0 <= value < 2 ** place["width"]:
                raise MonitorError(
                    f"{register}.{name} has {place['width']} bits, too few for {value}."
                )
            word |= value << place["low"]
        self.link.write(place["address"], [word])

    def score(self, row: Row, slot: int = 0, learn: bool = False) -> Result:
        """`row` has each feature and condition by name. `learn` begins the slot's state anew."""
        return self.score_words([self.encode(row, slot, learn)])[0]

    def score_rows(self, rows: Iterable[Row], slot: int = 0) -> list[Result]:
        return self.score_words([self.encode(row, slot) for row in rows])

    def score_words(self, rows: Sequence[Sequence[int]]) -> list[Result]:
        # Before, so that rows never reach another model; after, as a power cut restores the first.
        self.check_model()
        results = self._exchange(rows)
        self.check_model()
        return results

    def encode(self, row: Row, slot: int = 0, learn: bool = False) -> list[int]:
        words, slots = [0] * self.interface["words_per_row"], self.interface["machine_slots"]
        self._check_slot(slot, max(1, slots))
        if slots:
            words[0] = slot | _LEARN * learn
        for rounding, group in ((0.0, "conditions"), (0.5, "features")):
            for column in self.interface[group]:
                if column["name"] not in row:
                    raise MonitorError(
                        f"The row has no {column['name']!r}. Give None if it is lost."
                    )
                words[column["word"]] = _word(row[column["name"]], column, rounding)
        return words

    def decode(self, result: bytes) -> Result:
        score, error, flags, regime, *top = struct.unpack("<2I2B3H", result)
        status, names = self._name("state.status", flags & 7), self.interface["regimes"]
        has_score = status in ("ok", "calibrating", "saturated")
        lsb = self.interface["score_lsb"] if has_score else math.nan
        features = self.interface["contributions"]
        return Result(
            status,
            score * lsb,
            error * lsb,
            names[regime] if has_score and regime < len(names) else "",
            alarm=bool(flags & 16),
            warning=bool(flags & 32),
            odd_baseline=bool(flags & 64),
            top_features=tuple(features[index] for index in top if index < len(features)),
        )

    def check_model(self) -> None:
        if (state := self.read_name("model.state")) not in ("ready", "testing"):
            raise MonitorError(f"The monitor has no usable model ({state}). Update it.")
        if (found := self.read("design.id")) != self.interface["design_id"]:
            raise MonitorError(
                f"The monitor runs design {found:08x}, and this build is "
                f"{self.interface['design_id']:08x}. Update it, or use the other build."
            )

    def update(self, folder: str | Path | None = None) -> None:
        """Load a build's model, which forgets every baseline. Later scores use that build."""
        folder, interface = _open(self._folder if folder is None else folder)
        self._check_hardware(interface)
        words = _image(folder / "model.bin", interface)
        self.write("action", code="load")
        self.link.write(interface["registers"]["image.word"]["address"], words)
        self._folder, self.interface = folder, interface
        self._await_test()
        self.check_model()

    def self_test(self) -> bool:
        """After a failure, every row is invalid until a test or an update succeeds."""
        self.write("action", code="test")
        return self._await_test()

    def acknowledge(self) -> None:
        """Clear the alarm and every other event."""
        names = [field.split(".") for field in self.interface["registers"]]
        self.write("events", **{name: 1 for register, name in names if register == "events"})

    def lost_samples(self) -> int:
        """Since the last `acknowledge`, up to 65,535."""
        return self.read("lost.count") if "lost.count" in self.interface["registers"] else 0

    def set_threshold(self, condition: str, score: float) -> None:
        if condition not in (names := self.interface["regimes"]):
            raise MonitorError(f"There is no condition {condition!r}. Choose one of {names}.")
        if not 0 <= (level := score / self.interface["score_lsb"]) < 2**32 - 1:
            raise MonitorError(f"No score can pass {score}. Give a lower, positive threshold.")
        self.check_model()
        self.write("regime", select=names.index(condition))
        self.write("threshold", value=int(level))

    def save_baseline(self, slot: int) -> dict[str, Any]:
        """A machine's state, as JSON can hold it. Send no rows for that machine meanwhile."""
        self.check_model()
        values = [self._command("read", slot, **cell) for cell in self._cells()]
        if not self.read("reply.ready"):
            raise MonitorError(f"Slot {slot} has no baseline yet. Let it learn one first.")
        return {"format": _FORMAT, "design_id": self.interface["design_id"], "values": values}

    def restore_baseline(self, slot: int, saved: Mapping[str, Any]) -> None:
        self.check_model()
        found = saved.get("format"), saved.get("design_id"), len(saved.get("values", ()))
        if found != (_FORMAT, self.interface["design_id"], len(self._cells())):
            raise MonitorError("That baseline is not one of this model's. Learn a new one.")
        for cell, value in zip(self._cells(), saved["values"]):  # noqa: B905
            self.write("restore", value=value)
            self._command("write", slot, **cell)
        self._command("resume", slot)

    def _exchange(self, rows: Sequence[Sequence[int]]) -> list[Result]:
        return [self.decode(result) for result in self.link.exchange(rows)]

    def _cells(self) -> list[dict[str, int]]:
        features = range(len(self.interface["features"]))
        return [{"feature": feature, "smoothed": part} for feature in features for part in (0, 1)]

    def _command(self, code: str, slot: int, **cell: int) -> int:
        self._check_slot(slot, self.interface["machine_slots"])
        self.write("machine", slot=slot, **cell)
        self.write("command", code=code)
        _wait(lambda: not self.read("reply.busy"), self._timeout, "The command")
        return self.read("saved.value")

    def _await_test(self) -> bool:
        _wait(lambda: self.read_name("model.state") != "testing", self._timeout, "The self-test")
        return bool(self.read("model.tested"))

    def _check_slot(self, slot: int, slots: int) -> None:
        if not 0 <= slot < slots:
            raise MonitorError(
                f"There is no slot {slot} among {slots}. Build with more --machines."
            )

    def _check_hardware(self, interface: Mapping[str, Any]) -> None:
        if (found := self.read("hardware.id")) != interface["hardware_id"]:
            raise MonitorError(
                f"The hardware is {found:08x}, and this build needs {interface['hardware_id']:08x}."
                " Program its bitstream, or build it with --like the deployed build."
            )

    def _name(self, field: str, value: int) -> str:
        codes = self.interface["registers"][field]["codes"]
        return next((name for name, code in codes.items() if code == value), "none")


def _open(path: str | Path) -> tuple[Path, dict[str, Any]]:
    folder = Path(path, "drivers") if Path(path, "drivers").is_dir() else Path(path)
    try:
        interface = json.loads((folder / "interface.json").read_bytes())
        version = interface["format"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise MonitorError(
            f"{folder} has no readable interface.json. Give a build folder."
        ) from error
    if version != _FORMAT:
        raise MonitorError(f"{folder} has format {version}. Use the driver that is in it.")
    return folder, interface


def _image(path: Path, interface: Mapping[str, Any]) -> tuple[int, ...]:
    """Checked here as well, so that a damaged file does not take down a working model."""
    content = path.read_bytes() if path.is_file() else b""
    header, body = content[: _IMAGE_HEADER.size], content[_IMAGE_HEADER.size :]
    ids, count = (interface["hardware_id"], interface["design_id"]), len(body) // 4
    is_whole = len(body) % 4 == 0 and body[-4:] == struct.pack("<I", zlib.crc32(body[:-4]))
    if header != _IMAGE_HEADER.pack(b"HFIM", _FORMAT, *ids, count) or not is_whole:
        raise MonitorError(
            f"{path} is missing, damaged or of another build. Run `build` again, without "
            "--unrolled, whose model only a new bitstream can change."
        )
    return struct.unpack(f"<{count}I", body)


def _word(value: Any, column: Mapping[str, Any], rounding: float) -> int:
    if value is None or str(value) in ("", "nan", "<NA>"):  # The last is pandas's empty cell.
        return _MISSING
    if states := [state.casefold() for state in column.get("states", ())]:
        state = str(value).strip().casefold()
        return states.index(state) if state in states else -1
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise MonitorError(f"{column['name']!r} is {value!r}. Give a number.") from None
    if not math.isfinite(number):
        return _MISSING
    scaled: float = max(_MISSING + 1, min(-_MISSING - 1, number * 2.0 ** column["fraction_bits"]))
    return math.floor(scaled + rounding)


@contextmanager
def _port_failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # pyserial lets through termios errors, which are no OSError.
        raise MonitorError(f"The serial port failed ({error}). Check the cable.") from error


def _wait(is_done: Callable[[], bool], timeout: float, what: str) -> None:
    deadline = time.monotonic() + timeout
    while not is_done():
        if time.monotonic() > deadline:
            raise MonitorError(f"{what} did not finish in {timeout:g} s. Reset the board.")
