"""Detection and false alarms on four public data sets. Prints the tables of docs/detection.md.

    HLS4ML_FLOW_SHARED=FOLDER python -m benchmarks.detection [--headline]

It exits 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from benchmarks.datasets import CALIBRATION, LOADERS, SPLITS, TEST, TRAINING, Benchmark
from benchmarks.measuring import heading, row
from hls4ml_flow import train
from hls4ml_flow.console import console
from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.monitor.monitor import Monitor
from hls4ml_flow.monitor.readings import Readings, Status
from hls4ml_flow.quantize.search import quantize_monitor
from hls4ml_flow.training.baselines import without_roles
from hls4ml_flow.training.examples import healthy_rows
from hls4ml_flow.training.fitting import calibrate_held_out
from hls4ml_flow.training.folder import TrainedModel, load_model_folder
from hls4ml_flow.training.metrics import Figures, measure
from hls4ml_flow.training.options import PLAIN
from hls4ml_flow.training.scores import linear_network
from hls4ml_flow.training.screening import screen
from hls4ml_flow.training.thresholds import calibrate

TARGETS = {
    "FD002": (0.88, 0.03),
    "UCI fan": (0.80, 0.05),
    "Ceiling fan": (0.86, 0.04),
    "PRONOSTIA": (0.65, 0.05),
}
"""The least detection, and the most false alarms in the worst condition."""

_GLOBAL = {**PLAIN, "conditional": True}
VARIANTS: dict[str, dict[str, Any]] = {
    "Plain autoencoder, one threshold": {**PLAIN, "roles": False},
    "Plain VAE, one threshold": {**PLAIN, "model": "vae", "roles": False},
    "Plain autoencoder, thresholds per condition": {**PLAIN},
    "The same, conditional": _GLOBAL,
    "The same, conditional with MI penalty": {**_GLOBAL, "mi_penalty": 1.0},
    "The same, conditional with adversary": {**_GLOBAL, "adversary": 1.0},
    "Conditioning, reconstruction error": {"baseline_rows": 0, "score": "reconstruction"},
    "+ machine baseline and smoothing": {"score": "reconstruction", "fleet_variation": 0.0},
    "+ latent term": {"fleet_variation": 0.0},
    "+ fleet variation: **the default**": {},
    "Default with a hidden layer of 16": {"hidden": (16,)},
    "Default without regression": {"conditioning": "regime"},
    "Default, smoothing fixed at 1/16": {"smoothing_shift": 4},
    "Default, conditional": {"conditional": True},
    "Default with MI penalty": {"mi_penalty": 1.0},
    "Default with adversary": {"adversary": 1.0},
    "Default as a VAE": {"model": "vae"},
    "VAE with a mixture prior": {"model": "vae", "prior_components": 4},
    "VAE with BCE likelihood": {"model": "vae", "likelihood": "bce"},
    "VAE with Gaussian NLL score": {"model": "vae", "likelihood": "gaussian", "score": "nll"},
}


@dataclass(frozen=True)
class Run:
    """One split of one data set, and the model trained on it."""

    benchmark: Benchmark
    model: TrainedModel
    rows: Dataset
    """The training rows, then the calibration rows."""
    seconds: float

    def test_rows(self) -> Dataset:
        return self.benchmark.rows.take(self.benchmark.part == TEST)

    def fixed_readings(self, rows: Dataset) -> Readings:
        return quantize_monitor(self.model.monitor, self.rows).fixed.read(rows)

    def figures(self, readings: Readings) -> Figures:
        """For any method's `readings` of the test rows, on the rows that this model scores."""
        rows, test = self.test_rows(), self.benchmark.part == TEST
        _, regime, status, _ = self.model.monitor.front.prepare(rows)
        keep = status != Status.CALIBRATING
        return measure(
            readings.take(keep),
            healthy=~rows.faulty[keep],
            faulty=self.benchmark.to_detect[test][keep],
            condition=regime[keep],
            machine=rows.machine_numbers()[keep],
            wear=None if self.benchmark.wear is None else self.benchmark.wear[test][keep],
        )


def run(benchmark: Benchmark, seed: int, *, roles: bool = True, **options: Any) -> Run:
    parts = [benchmark.healthy(part) for part in (TRAINING, CALIBRATION)]
    training, calibration = parts if roles else map(without_roles, parts)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        train(training, folder, calibration=calibration, seed=seed, **options)
        seconds = time.perf_counter() - start
        return Run(benchmark, *load_model_folder(folder), seconds)


@cache
def default_runs(name: str) -> list[Run]:
    return [run(LOADERS[name](split), split) for split in SPLITS]


def fixed_figures(default: Run) -> tuple[Figures, Figures, Figures]:
    """At three kinds of threshold: from the calibration rows, as deployed, a bare percentile."""
    monitor, calibration = default.model.monitor, default.benchmark.healthy(CALIBRATION)
    readings = default.fixed_readings(default.test_rows())
    threshold = calibrate(monitor.front, monitor.network, calibration).threshold[readings.regime]
    healthy = monitor.read(calibration)
    percentile = np.quantile(healthy.score[healthy.is_scored], 0.99)
    calibrated, bare = (
        replace(readings, alarm=(readings.score > level) | readings.odd_baseline)
        for level in (threshold, percentile)
    )
    return default.figures(calibrated), default.figures(readings), default.figures(bare)


def left_out(name: str, split: int, regime: int) -> tuple[Readings, Readings]:
    """Fixed-point readings of a regime's healthy test rows, and of all other test rows.

    The regime is in neither the training rows nor the calibration rows.
    """
    default = default_runs(name)[split]
    benchmark, regimes = default.benchmark, default.model.monitor.front.regimes
    absent = regimes.assign(regimes.values(benchmark.rows)) == regime
    test = benchmark.part == TEST
    without = run(replace(benchmark, part=np.where(absent, TEST, benchmark.part)), split)
    rows = benchmark.rows.take(test)
    readings = without.fixed_readings(rows)
    return readings.take(absent[test] & ~rows.faulty), readings.take(~absent[test])


def no_network(default: Run, *, whiten: bool) -> Monitor:
    front, fitted = default.model.monitor.front, default.model.rows.fitted
    rows = screen(default.rows, front.regimes).dataset
    healthy = healthy_rows(rows)
    inputs, _, status, _ = front.prepare(healthy.take(slice(fitted)))
    weights: np.ndarray = np.eye(len(front.features))
    if whiten:
        weights = np.linalg.cholesky(np.linalg.inv(np.cov(inputs[status == Status.OK].T)))
    network = linear_network(weights, np.zeros(len(weights)))
    held_out = np.arange(len(healthy)) >= fitted
    return calibrate_held_out(front, network, rows, held_out, default.model.options.rates())


def headline() -> bool:
    met = True
    heading(
        "Data set",
        "Detection (target)",
        "Worst false alarms (target)",
        "The same, as deployed",
        "Alarms on faulty rows, as deployed",
        "Worst false alarms at a bare percentile",
        "Rank correlation",
        "Detection by split",
    )
    for name, (least, most) in TARGETS.items():
        calibrated, deployed, bare = zip(*map(fixed_figures, default_runs(name)), strict=True)
        detection, worst = _mean(calibrated, "detection"), _mean(calibrated, "worst_false_alarms")
        correlation = _mean(calibrated, "wear_correlation")
        met &= detection >= least and worst <= most and (name != "FD002" or correlation >= 0.97)
        row(
            name,
            f"{detection:.1%} (≥ {least:.0%})",
            f"{worst:.1%} (≤ {most:.0%})",
            f"{_mean(deployed, 'worst_false_alarms'):.1%}",
            f"{_mean(deployed, 'alarms'):.1%}",
            f"{_mean(bare, 'worst_false_alarms'):.1%}",
            "" if np.isnan(correlation) else f"{correlation:.3f}",
            ", ".join(f"{figures.detection:.0%}" for figures in calibrated),
        )
    seconds = max(default.seconds for default in default_runs("FD002"))
    print(f"\nTraining on FD002 took at most {seconds:.1f} s.")
    return met and seconds < 60


def unseen_conditions() -> bool:
    def share(readings: Readings, status: Status) -> float:
        return float(np.mean(readings.status == status))

    engines = [left_out("FD002", split, regime) for split in SPLITS for regime in range(6)]
    unknown = min(share(absent, Status.UNKNOWN_CONDITION) for absent, _ in engines)
    others = max(share(rest, Status.UNKNOWN_CONDITION) for _, rest in engines)
    print(
        f"\nFD002, each condition left out in turn: at least {unknown:.1%} of its rows are "
        f"unknown, and at most {others:.1%} of the other rows."
    )
    speeds = [[left_out("UCI fan", split, speed)[0] for split in SPLITS] for speed in range(1, 16)]
    scored = min(share(readings, Status.OK) for splits in speeds for readings in splits)
    alarms = np.array([[readings.alarm.mean() for readings in splits] for splits in speeds]).mean(1)
    print(
        f"UCI fan, each inner speed left out in turn: at least {scored:.1%} of its rows are ok. "
        f"False alarms by speed: {', '.join(f'{rate:.1%}' for rate in alarms)}."
    )
    return bool(unknown >= 0.99 and others <= 0.01 and scored == 1 and alarms.max() <= 0.05)


def ingredients() -> None:
    """Detection / worst false alarms as deployed, in per cent, from floating-point scores."""
    heading("Method", *LOADERS, "Probe on FD002")
    for title, options in VARIANTS.items():
        runs = {
            name: [run(default.benchmark, split, **options) for split, default in _splits(name)]
            for name in LOADERS
        }
        cells = [_cell(name, [own.model.monitor for own in runs[name]]) for name in LOADERS]
        probes = [own.model.probe.accuracy for own in runs["FD002"] if own.model.probe]
        row(title, *cells, f"{np.mean(probes):.0%}" if probes else "")
    for title, whiten in {"No network: mean z²": False, "No network: Mahalanobis": True}.items():
        monitors = {n: [no_network(d, whiten=whiten) for d in default_runs(n)] for n in LOADERS}
        row(title, *(_cell(name, monitors[name]) for name in LOADERS), "")


def _splits(name: str) -> Iterable[tuple[int, Run]]:
    return zip(SPLITS, default_runs(name), strict=True)


def _cell(name: str, monitors: Sequence[Monitor]) -> str:
    figures = [
        default.figures(monitor.read(default.test_rows()))
        for default, monitor in zip(default_runs(name), monitors, strict=True)
    ]
    detection, worst = (100 * _mean(figures, key) for key in ("detection", "worst_false_alarms"))
    return f"{detection:.0f} / {worst:.1f}"


def _mean(figures: Sequence[Figures], key: str) -> float:
    return float(np.mean(np.array([getattr(one, key) for one in figures], float)))


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure detection on four public data sets.")
    parser.add_argument("--headline", action="store_true", help="print only the first table")
    only_headline = parser.parse_args().headline
    console.quiet = True
    try:
        met = headline()
        if not only_headline:
            met &= unseen_conditions()
            ingredients()
    except FlowError as error:
        print(error, file=sys.stderr)
        return 2
    print("\nEvery target is met." if met else "\nA target is missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
