"""Immutable records that hold arrays, and their versioned JSON files."""

import base64
import hashlib
import io
import json
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from hls4ml_flow.errors import FlowError


def _encode(array: NDArray[Any]) -> str:
    buffer = io.BytesIO()
    np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
    return base64.b64encode(buffer.getvalue()).decode()


def _decoder(dtype: type) -> PlainValidator:
    def decode(value: Any) -> NDArray[Any]:
        if isinstance(value, str):
            value = np.lib.format.read_array(io.BytesIO(base64.b64decode(value, validate=True)))
        return np.asarray(value, dtype)

    return PlainValidator(decode)


_AS_TEXT = PlainSerializer(_encode, when_used="json")
Floats = Annotated[NDArray[np.floating[Any]], _decoder(np.float64), _AS_TEXT]
Ints = Annotated[NDArray[np.int64], _decoder(np.int64), _AS_TEXT]
Bools = Annotated[NDArray[np.bool_], _decoder(np.bool_), _AS_TEXT]


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:16]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")

    def replace(self, **changes: Any) -> Self:
        copy = self.model_copy(update=changes)
        for name in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[name]  # A cached property, which the changes may have outdated.
        return copy


class Document(Record):
    """A record that is a file of its own, and reads every format from 1 to `FORMAT`.

    So far, each has only added fields with defaults.
    """

    FORMAT: ClassVar[int]

    def save(self, path: Path) -> None:
        fields = self.model_dump(mode="json")
        content = {"format": self.FORMAT, **fields, "checksum": _checksum(fields)}
        path.write_text(json.dumps(content, indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            if (version := content.pop("format")) > cls.FORMAT:
                raise FlowError(
                    f"{path} has format {version}, and this release reads format {cls.FORMAT}. "
                    "Upgrade hls4ml-flow."
                )
            if version not in range(1, cls.FORMAT + 1):
                raise ValueError(version)
            # A changed number mostly leaves a valid record. The first release wrote no checksum.
            if "checksum" in content and content.pop("checksum") != _checksum(content):
                raise FlowError(
                    f"{path} was edited or is damaged. Restore it, or make the folder again."
                )
            return cls.model_validate(content)
        except FlowError:
            raise
        except OSError as error:
            raise FlowError(
                f"Cannot read {path} ({error.strerror}). Check its name, or make the folder again."
            ) from error
        except Exception as error:  # JSON, pydantic and NumPy have a dozen errors for damage.
            raise FlowError(f"{path} is damaged. Restore it, or make the folder again.") from error
