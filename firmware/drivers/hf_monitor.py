"""Drives an hls4ml-flow monitor in engineering units, over a serial port or PYNQ's DMA.

It needs `hf_links.py` beside it, and pyserial or pynq. A build's `drivers` folder holds both, with
the `interface.json` and `model.bin` that it reads.
"""

import json
import math
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING or __package__:
    from .hf_links import DmaLink, Link, MonitorError, SerialLink, wait
else:
    from hf_links import DmaLink, Link, MonitorError, SerialLink, wait

__all__ = ["Monitor", "MonitorError", "Result"]

Row = Mapping[str, Any]
_Self = TypeVar("_Self", bound="Monitor")  # typing.Self needs Python 3.11.

MISSING = -(2**31)
LEARN = 1 << 16
_FORMAT = 1
_MAGIC = 0x4846
_IMAGE_HEADER = struct.Struct("<4s4I")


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
        place = self._field(field)
        return int(self.link.read(place["address"]) >> place["low"] & 2 ** place["width"] - 1)

    def read_name(self, field: str) -> str:
        """For a field whose values have names, such as `model.state`."""
        return self._name(field, self.read(field))

    def write(self, register: str, **fields: int | str) -> None:
        """Fields that are left out become zero."""
        if not fields:
            raise MonitorError(f"Nothing was given for {register!r}. Name one of its fields.")
        word = 0
        for name, given in fields.items():
            place = self._field(f"{register}.{name}")
            if isinstance(given, str) and given not in place["codes"]:
                raise MonitorError(
                    f"{register}.{name} has no {given!r}. Give a number, or one of "
                    f"{[*place['codes']]}."
                )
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
            words[0] = slot | LEARN * learn
        for rounding, group in ((0.0, "conditions"), (0.5, "features")):
            for column in self.interface[group]:
                if column["name"] not in row:
                    raise MonitorError(
                        f"The row has no {column['name']!r}. Give None if it is lost."
                    )
                words[column["word"]] = encode_word(row[column["name"]], column, rounding)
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
        wait(lambda: not self.read("reply.busy"), self._timeout, "The command")
        return self.read("saved.value")

    def _await_test(self) -> bool:
        wait(lambda: self.read_name("model.state") != "testing", self._timeout, "The self-test")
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

    def _field(self, name: str) -> Any:
        if name not in self.interface["registers"]:
            raise MonitorError(f"There is no field {name!r}. interface.json lists them.")
        return self.interface["registers"][name]

    def _name(self, field: str, value: int) -> str:
        codes = self._field(field)["codes"]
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


def encode_word(value: Any, column: Mapping[str, Any], rounding: float) -> int:
    """`rounding` is added ahead of the floor: a half for features, and none for conditions."""
    if value is None or str(value) in ("", "nan", "<NA>"):  # The last is pandas's empty cell.
        return MISSING
    if states := [state.casefold() for state in column.get("states", ())]:
        state = str(value).strip().casefold()
        return states.index(state) if state in states else -1
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise MonitorError(f"{column['name']!r} is {value!r}. Give a number.") from None
    if not math.isfinite(number):
        return MISSING
    scaled: float = max(MISSING + 1, min(-MISSING - 1, number * 2.0 ** column["fraction_bits"]))
    return math.floor(scaled + rounding)
