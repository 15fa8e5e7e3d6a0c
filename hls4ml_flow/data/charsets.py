"""The encoding of text that is not UTF-8."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from encodings.aliases import aliases

import chardet

_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_COMMONEST = ("cp1252", "gb18030")
_WINDOWS = (
    *_COMMONEST,
    *("cp932", "cp949", "cp950", "cp874"),
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"),
)
"""What Excel and loggers write. Among every encoding, a few words are too little to choose by."""
_UNIT_SIGN = re.compile(
    rb"(?<![\x80-\xff])(?:\xb0[CF]?|\xb5[msgAVS]|[ms][\xb2\xb3])(?![\w\x80-\xff])"
)
"""°C, µm, m³ and the like, which are also letters in other encodings."""
_WORD = re.compile(rb'[^\s\d,;"]+')
_SAMPLE_BYTES = 2**20


def guess_encoding(header: bytes, lines: bytes) -> str | None:
    """From the header alone if it can tell, so that files with one header get the same names."""
    if b"\0" in lines:
        return chardet.detect(lines, include_encodings=_WIDE, no_match_encoding=None)["encoding"]
    foreign = b"\n".join(line for line in lines.splitlines() if not line.isascii())
    words = b" ".join(
        sorted({w for w in _WORD.findall(foreign[:_SAMPLE_BYTES]) if not w.isascii()})
    )
    signs = b" ".join(_UNIT_SIGN.findall(header))
    possible = [
        encoding
        for encoding in _WINDOWS
        if signs.decode(encoding, "replace") == signs.decode("cp1252")
        and "\ufffd" not in foreign.decode(encoding, "replace")
    ]
    for evidence in (_UNIT_SIGN.sub(b"", text) for text in (header, words)):
        if possible and not evidence.isascii():
            return _likeliest(evidence, possible)
    return next(iter(possible), None)


def _likeliest(text: bytes, possible: list[str]) -> str:
    guesses = chardet.detect_all(
        text, ignore_threshold=True, include_encodings=possible, no_match_encoding=None
    )
    odds = {codecs.lookup(g["encoding"]).name: g["confidence"] for g in guesses if g["encoding"]}
    for encoding in odds.keys() & _COMMONEST:
        odds[encoding] *= 2
    return max(odds, key=odds.__getitem__, default=possible[0])


def readings(name: str, encoding: str) -> Iterator[str]:
    """How `name` reads if it was saved in any encoding, and the file was taken for `encoding`."""
    for saved_as in sorted({*aliases.values(), *_WINDOWS}):
        with suppress(UnicodeError, LookupError):
            yield name.encode(saved_as).decode(encoding)
