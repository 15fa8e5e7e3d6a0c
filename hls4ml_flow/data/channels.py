"""Which of a file's signals or columns are the channels."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from hls4ml_flow.console import say
from hls4ml_flow.data.clocks import is_ramp, is_time, rates_beside_samples
from hls4ml_flow.data.columns import positional_names
from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.messages import list_names
from hls4ml_flow.data.names import FILE, Names, default_features, name_key, other_roles
from hls4ml_flow.data.signals import Signal, Signals
from hls4ml_flow.errors import FlowError
from hls4ml_flow.spectrum.settings import MIN_WINDOW

GROUP = "group"
"""As --recording, it makes a recording of each group in a TDMS file."""
_RECORDING_NAMES = (FILE, "recording")
_HEAD = 2**16


def break_columns(table: Names, roles: Roles) -> list[str]:
    """The columns that have no role but to tell one recording from the next."""
    taken = set(map(name_key, (*roles.ignore, *roles.features, *other_roles(roles))))
    names = {name_key(name): name for name in (*roles.recording, *_RECORDING_NAMES)}
    return [name for key, name in names.items() if table.has(name) and key not in taken]


def find(signals: Sequence[Signal], name: str) -> list[Signal]:
    """By name, by variable, or else by the end of a name: DE_time finds X097_DE_time."""
    key = name_key(name)
    exact = [s for s in signals if key in map(name_key, _full_names(s))]
    ending = re.compile(rf".*[\W_\d]{re.escape(key)}")
    return exact or [s for s in signals if ending.fullmatch(name_key(s.name))]


def _full_names(signal: Signal) -> list[str]:
    in_group = [signal.name_in_group, f"{signal.group}/{signal.name_in_group}"]
    return [signal.name, signal.variable, *in_group * bool(signal.group)]


def head(signal: Signal) -> NDArray[Any]:
    """Enough samples to tell a waveform from a clock."""
    return signal.read(slice(0, min(signal.length, _HEAD)))


class Channels:
    """Settles `roles.features` on the first file, and holds the later ones to them."""

    def __init__(self, roles: Roles, extras: Sequence[str]) -> None:
        self.roles, self.extras = roles, extras
        self.is_training = roles.spectrum is None

    def of_table(self, table: Names, origin: str) -> Sequence[str]:
        roles = self.roles
        if not roles.features:
            self._settle(self._waveform_columns(table, origin))
        elif roles.every_channel and (self.is_training or not table.has_header):
            own = self._waveform_columns(table, origin)
            self._refuse_more(own, origin)
            if not table.has_header and len(own) == len(roles.features):
                return own
        names = table.feature_columns(self.roles.features, self.roles)
        if self.is_training:
            _refuse_ramps([name for name in names if is_ramp(table.find(name).numbers)], origin)
        return names

    def _waveform_columns(self, table: Names, origin: str) -> list[str]:
        roles = self.roles
        others = [*roles.ignore, *self.extras, *break_columns(table, roles)]
        others += [*filter(is_time, table.names), *rates_beside_samples(table, ())]
        names = default_features([table], roles.replace(ignore=tuple(filter(table.has, others))))
        ramps = [name for name in names if is_ramp(table.find(name).numbers)]
        self._pass_over(ramps, len(names), origin)
        return [name for name in names if name not in ramps]

    def of_signals(self, recorded: Signals, origin: str) -> dict[str, Signal]:
        roles = self.roles
        others = [
            signal
            for name in (*other_roles(roles), *roles.ignore, *self.extras)
            for signal in find(recorded.signals, name)
        ]
        long = [
            signal
            for signal in recorded.signals
            if not is_time(signal.name) and (signal.length >= MIN_WINDOW or not signal.variable)
        ]
        if not (candidates := [signal for signal in long if signal not in others]):
            raise FlowError(
                f"{origin} holds no waveform of {MIN_WINDOW} samples or more. Check the file."
            )
        ramps = [] if recorded.is_audio else [s for s in candidates if is_ramp(head(s))]
        waves = [signal for signal in candidates if signal not in ramps]
        if not roles.features:
            self._pass_over([signal.name for signal in ramps], len(candidates), origin)
            _refuse_doubt(waves, origin)
            self._settle([signal.name for signal in waves])
            return {signal.name: signal for signal in waves}
        if roles.every_channel and (self.is_training or not recorded.has_names):
            self._refuse_more([signal.name for signal in waves], origin)
        channels = self._named(recorded, long, waves, origin)
        if self.is_training:
            _refuse_ramps([signal.name for signal in channels.values() if signal in ramps], origin)
        self.roles = roles.replace(features=tuple(channels))
        return channels

    def _named(
        self, recorded: Signals, long: list[Signal], waves: list[Signal], origin: str
    ) -> dict[str, Signal]:
        """Order decides only where the file or the monitor has no names for its channels."""
        wanted, variables = self.roles.features, {signal.variable for signal in waves}
        is_lone = len(variables) == 1 and variables != {""}
        numbered = [_is_position(name) for name in wanted]
        if not recorded.has_names:
            is_in_order = self.roles.every_channel or not any(numbered)
        else:
            is_in_order = is_lone and self.roles.every_channel and all(numbered)
        if is_in_order and len(waves) == len(wanted):
            return dict(zip(wanted, waves, strict=True))
        columns = [signal for signal in long if is_lone and signal.variable in variables]
        positions = dict(zip(positional_names(len(columns)), columns, strict=True))
        channels = {}
        for name in wanted:
            found = find(recorded.signals, name)
            if self.roles.every_channel:  # Nobody said that the end of a name is enough.
                found = [s for s in found if name_key(name) in map(name_key, _full_names(s))]
            if len(found) == 1:
                channels[name] = found[0]
            elif found and all(name_key(s.variable) == name_key(name) for s in found):
                channels |= {s.name: s for s in [s for s in found if s in waves] or found}
            elif not found and name_key(name) in positions:
                channels[name] = positions[name_key(name)]
            else:
                remedy = "Name the channels with --features when you train."
                if len({signal.group for signal in found}) > 1:
                    remedy += f" If each group is a recording, give --recording {GROUP}."
                elif is_lone and not _is_position(name):
                    remedy = (
                        "If that is the same sensor, rename it, or train with --features set to "
                        "the end that the names share, or to c1 for a file's only variable."
                    )
                raise FlowError(
                    f"{origin} has {len(found) or 'no'} channels called {name!r}. It has "
                    f"{list_names([signal.name for signal in waves or long])}. {remedy}"
                )
        return channels

    def _settle(self, names: Sequence[str]) -> None:
        self.roles = self.roles.replace(features=tuple(names), every_channel=True)

    def _pass_over(self, ramps: Sequence[str], count: int, origin: str) -> None:
        if len(ramps) == count:
            _refuse_ramps(ramps, origin)
        if ramps and not self.roles.features:
            say(f"No channel, as it runs one way like a time or an index: {list_names(ramps, 5)}.")

    def _refuse_more(self, names: Sequence[str], origin: str) -> None:
        if len(names) > len(wanted := self.roles.features):
            whose = "the first file" if self.is_training else "the monitor"
            raise FlowError(
                f"{origin} has {len(names)} channels ({list_names(names, 12)}), and {whose} has "
                f"{len(wanted)} ({list_names(wanted, 12)}). Give files with the same channels, or "
                "choose among them with --features when you train."
            )


def _is_position(name: str) -> bool:
    return re.fullmatch(r"c\d+", name_key(name)) is not None


def _refuse_ramps(names: Sequence[str], origin: str) -> None:
    if names:
        raise FlowError(
            f"{names[0]!r} of {origin} runs one way, like a time or an index, so it is no "
            "waveform. Check the file, or choose other channels with --features."
        )


def _refuse_doubt(waves: Sequence[Signal], origin: str) -> None:
    if len(variables := list(dict.fromkeys(signal.variable for signal in waves))) > 1:
        raise FlowError(
            f"{origin} holds several variables that could be the waveform: "
            f"{list_names(variables)}. Choose with --features."
        )
    counts = Counter(signal.name_in_group for signal in waves)
    if alike := [signal.name for signal in waves if counts[signal.name_in_group] > 1]:
        raise FlowError(
            f"Groups of {origin} have channels of one name: {list_names(alike, 8)}. If they are "
            "different sensors, choose with --features. If each group is a recording of the same "
            f"sensors, give --recording {GROUP}."
        )
