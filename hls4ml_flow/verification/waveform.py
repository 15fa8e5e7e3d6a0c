"""Signals of a VCD file, as the design's flip-flops see them."""

import re
from collections.abc import Iterator
from pathlib import Path


class Waveform:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._codes: dict[str, str] = {}
        self.widths: dict[str, int] = {}
        """By dotted path."""
        scopes: list[str] = []
        with path.open() as file:
            for line in file:
                match line.split():
                    case ["$scope", _, name, *_]:
                        scopes.append(name)
                    case ["$upscope", *_]:
                        scopes.pop()
                    case ["$var", _, width, code, name, *_]:
                        name = ".".join([*scopes, name])
                        self._codes[name], self.widths[name] = code, int(width)
                    case ["$enddefinitions", *_]:
                        break

    def find(self, pattern: str) -> str | None:
        """The outermost signal whose path ends like this."""
        found = [name for name in self.widths if re.search(rf"\.{pattern}$", name)]
        return min(found, key=lambda name: name.count("."), default=None)

    def cycles(self, clock: str, names: list[str]) -> Iterator[dict[str, int]]:
        """The signals' values before each rising edge of the clock."""
        wanted = {self._codes[name] for name in (clock, *names)}
        now, before = dict.fromkeys(wanted, 0), dict.fromkeys(wanted, 0)
        tick = self._codes[clock]
        with self._path.open() as file:
            for line in file:
                if line[0] == "#":
                    if now[tick] and not before[tick]:
                        yield {name: before[self._codes[name]] for name in names}
                    before = dict(now)
                elif line[0] in "b01":
                    bits, code = line[1:].split() if line[0] == "b" else (line[0], line[1:-1])
                    if code in wanted:
                        now[code] = int(bits, 2)
