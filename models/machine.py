"""A simulated fleet of motor-driven fans whose bearings wear out.

`simulate` gives snapshots of features, as an edge device would compute them, and `record` gives an
accelerometer's waveforms. The relations are textbook ones (unbalance grows with the square of
speed, a defect rings the housing before it shows at the defect frequencies), but the numbers
describe no real machine.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import iirpeak, lfilter

Columns = dict[str, NDArray[Any]]

MODES = {"idle": (600.0, 0.15), "cruise": (1500.0, 0.55), "full": (2400.0, 0.9)}
"""Each mode's set speed in rpm, and its load as a share of the rating."""
CONDITIONS = ("mode", "rpm", "load", "temperature")
FAULTY_WEAR = 0.02
"""Rows with at least this much wear are labelled faulty. Wear ends at 1."""

SAMPLE_RATE = 25_600
FULL_SCALE = 16.0
"""Of the accelerometer, in g."""
OUTER_RACE_ORDER = 3.57
"""Impacts for each turn of the shaft, once the outer race has a defect."""

_RATED_RPM = 2400.0
_HARMONICS = {1: 0.20, 2: 0.08, 3: 0.03, 7: 0.10, 14: 0.03}
"""In g at rated speed, by order. The fan has seven blades."""
_RESONANCES = {900.0: 3.0, 3800.0: 8.0, 7500.0: 6.0}
"""The housing's quality factors, by frequency."""
_RINGS_AT = 3800.0
_ROWS_PER_MODE = 12

# Band: (level in dB at rated speed, exponent of speed, growth with load, growth with wear,
# exponent of wear). A low exponent of wear shows early.
_BANDS = {
    "band_1x": (-20.0, 2.0, 0.1, 1.0, 2.0),
    "band_2x": (-28.0, 2.0, 0.6, 1.5, 2.0),
    "band_blade_pass": (-24.0, 2.5, 0.9, 0.0, 1.0),
    "band_outer_race": (-42.0, 1.2, 0.5, 14.0, 1.2),
    "band_inner_race": (-44.0, 1.2, 0.5, 7.0, 1.5),
    "band_ball_spin": (-46.0, 1.2, 0.3, 4.0, 1.5),
    "band_1_2khz": (-36.0, 1.5, 0.3, 2.0, 1.3),
    "band_2_5khz": (-38.0, 1.3, 0.3, 6.0, 1.0),
    "band_5_10khz": (-43.0, 1.0, 0.2, 8.0, 0.9),
}
FEATURES = (
    *_BANDS,
    "vibration_rms",
    "crest_factor",
    "kurtosis",
    "current",
    "sound_level",
    "bearing_temperature",
    "winding_temperature",
)


def simulate(machines: int = 12, rows: int = 400, *, worn: float = 0.5, seed: int = 0) -> Columns:
    """`rows` snapshots of each machine, one machine after another.

    The last `worn` share of the machines start to wear around the middle of their rows. The columns
    are `machine`, `CONDITIONS`, `FEATURES`, `wear` (0 to 1) and `label` (1 is faulty).
    """
    fleet = []
    for number in range(machines):
        rng = np.random.default_rng([seed, number])
        wear = _wear(rng, rows) if number >= machines - round(worn * machines) else np.zeros(rows)
        conditions = _conditions(rng, rows)
        fleet.append(
            {
                "machine": np.full(rows, f"fan{number + 1:02}"),
                **conditions,
                **_features(rng, conditions, wear),
                "wear": wear,
                "label": (wear >= FAULTY_WEAR).astype(np.int64),
            }
        )
    return {name: np.concatenate([machine[name] for machine in fleet]) for name in fleet[0]}


def record(
    machines: int = 4, recordings: int = 18, samples: int = 17_920, *, seed: int = 0
) -> tuple[Columns, NDArray[np.float64]]:
    """A row about each recording, and their samples in g, of shape (recordings, samples).

    The columns are `machine`, `rpm`, `wear` and `label`. Each machine cycles through three speeds,
    and the later half of the machines wear during their last third of recordings.
    """
    set_speeds = np.resize([rpm for rpm, _ in MODES.values()], recordings)
    ageing = np.maximum(np.arange(1, recordings + 1) / recordings * 3 - 2, 0)
    rows, waveforms = [], []
    for number in range(machines):
        rng = np.random.default_rng([seed, number])
        mounting = rng.normal(1, 0.05)
        for set_speed, age in zip(set_speeds, ageing, strict=True):
            rpm = round(set_speed * rng.uniform(0.97, 1.03))
            wear = round(age, 3) if 2 * number >= machines else 0.0
            rows.append((f"fan{number + 1:02}", rpm, wear, int(wear >= FAULTY_WEAR)))
            waveforms.append(mounting * _vibration(rng, samples, rpm, wear))
    columns = map(np.array, zip(*rows, strict=True))
    return dict(zip(("machine", "rpm", "wear", "label"), columns, strict=True)), np.array(waveforms)


def write_recordings(columns: Columns, waveforms: NDArray[np.float64], manifest: Path) -> None:
    """One 24-bit WAV file for each recording, in a folder named after the manifest."""
    import soundfile

    names = np.array([f"{manifest.stem}/{number:03}.wav" for number in range(len(waveforms))])
    (manifest.parent / manifest.stem).mkdir(parents=True, exist_ok=True)
    for name, waveform in zip(names, waveforms, strict=True):
        soundfile.write(manifest.parent / name, waveform / FULL_SCALE, SAMPLE_RATE, "PCM_24")
    write_csv({"file": names, **columns}, manifest)


def _vibration(
    rng: np.random.Generator, samples: int, rpm: float, wear: float
) -> NDArray[np.float64]:
    speed, turns = rpm / _RATED_RPM, rpm / 60 * np.arange(samples) / SAMPLE_RATE

    def rung(force: NDArray[Any], hertz: float) -> NDArray[np.float64]:
        return np.asarray(lfilter(*iirpeak(hertz, _RESONANCES[hertz], SAMPLE_RATE), force))

    shaft = np.zeros(samples)
    for order, level in _HARMONICS.items():
        shaft += level * np.sin(2 * np.pi * (order * turns + rng.uniform()))
    turbulence = rng.normal(0, 0.1, samples)
    housing = 0.3 * turbulence + sum(rung(turbulence, hertz) for hertz in _RESONANCES)
    # The balls slip a little, so the impacts are not quite periodic.
    period = SAMPLE_RATE / (OUTER_RACE_ORDER * rpm / 60)
    strikes = np.cumsum(rng.normal(period, 0.01 * period, int(samples / period) + 2)) - period / 2
    impacts = np.bincount(strikes.astype(int), rng.normal(12, 1.5, len(strikes)), samples)[:samples]
    defect = wear * rung(impacts, _RINGS_AT)
    return speed**2 * shaft + speed * (housing + defect) + rng.normal(0, 0.002, samples)


def write_csv(columns: Columns, path: Path) -> None:
    cells = [
        np.char.mod("%.6g", values) if values.dtype.kind == "f" else values
        for values in columns.values()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*cells, strict=True))


def _wear(rng: np.random.Generator, rows: int) -> NDArray[np.float64]:
    """Zero until a defect starts, then growing ever faster."""
    onset = rng.uniform(0.45, 0.65)
    age = (np.linspace(0, 1, rows) - onset) / (1 - onset)
    return np.maximum(age, 0) ** 2


def _conditions(rng: np.random.Generator, rows: int) -> Columns:
    cycles = rows // (_ROWS_PER_MODE * len(MODES)) + 1
    visits = np.concatenate([rng.permutation(len(MODES)) for _ in range(cycles)])
    mode = np.repeat(visits, _ROWS_PER_MODE)[:rows]
    rpm, load = np.array(list(MODES.values()))[mode].T
    day = 2 * np.pi * (np.arange(rows) / 150 + rng.uniform())
    return {
        "mode": np.array(list(MODES))[mode],
        "rpm": rpm * rng.uniform(0.94, 1.06, rows),
        "load": load + rng.uniform(-0.08, 0.08, rows),
        "temperature": rng.uniform(19, 25) + 8 * np.sin(day) + rng.normal(0, 0.3, rows),
    }


def _features(rng: np.random.Generator, conditions: Columns, wear: NDArray[np.float64]) -> Columns:
    speed, load = conditions["rpm"] / _RATED_RPM, conditions["load"]
    ambient = conditions["temperature"]

    def sensor(between_machines: float, noise: float) -> NDArray[np.float64]:
        return rng.normal(0, between_machines) + rng.normal(0, noise, len(wear))

    # The mounting and the air's turbulence move all bands together. Cold grease is noisier.
    turbulence = lfilter([0.5], [1, -0.5], rng.normal(0, 0.8, len(wear)))
    shared = rng.normal(0, 1.0) + turbulence - 0.04 * (ambient - 22)
    bands = {}
    for name, (level, by_speed, by_load, by_wear, lateness) in _BANDS.items():
        amplitude = speed**by_speed * (1 + by_load * load) * (1 + by_wear * wear**lateness)
        bands[name] = level + 20 * np.log10(amplitude) + shared + sensor(0.8, 0.7)
    power = np.sum([10 ** (band / 10) for band in bands.values()], axis=0)
    # Impacts stand out most while the defect is small. Later they merge into noise.
    impacts = wear * np.exp(-2 * wear)
    friction = speed * (1 + 0.4 * load) * (1 + 0.9 * wear)
    return {
        **bands,
        "vibration_rms": np.sqrt(power) * (1 + sensor(0.01, 0.02)),
        "crest_factor": 3.2 + 9 * impacts + sensor(0.08, 0.2),
        "kurtosis": 3.0 + 12 * impacts + sensor(0.05, 0.2),
        "current": np.hypot(2.8, 9 * load + 0.2 * friction) * (1 + sensor(0.015, 0.01)),
        "sound_level": 82 + 5 * np.log10(power) + 15 * np.log10(speed) + sensor(0.7, 0.6),
        "bearing_temperature": ambient + 16 * friction + sensor(1.0, 0.5),
        "winding_temperature": ambient + 8 + 50 * load**2 + sensor(1.5, 0.7),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a table of simulated machines.")
    parser.add_argument("out", type=Path, help="the CSV file to write")
    parser.add_argument("--waveforms", action="store_true", help="write WAV files, listed in OUT")
    parser.add_argument("--machines", type=int, help="12, or 4 with --waveforms")
    parser.add_argument("--rows", type=int, help="for each machine: 400, or 18 recordings")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    machines, rows = (4, 18) if options.waveforms else (12, 400)
    machines = machines if options.machines is None else options.machines
    rows = rows if options.rows is None else options.rows
    if min(machines, rows) < 1 or options.seed < 0:
        parser.error("--machines and --rows must be positive, and --seed not negative")
    try:
        if options.waveforms:
            write_recordings(*record(machines, rows, seed=options.seed), options.out)
        else:
            write_csv(simulate(machines, rows, seed=options.seed), options.out)
    except OSError as error:
        parser.error(f"cannot write {options.out} ({error.strerror}). Give another file name.")
    print(f"Wrote {machines} simulated machines to {options.out}")


if __name__ == "__main__":
    main()
