"""Third-party models, with their own rows to build from or else synthetic ones."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hls4ml_flow.records import Floats

_ROWS = 200


def _toy_car(models: Path) -> Floats:
    """Log-mel frames from DCASE 2020's ToyCar recordings."""
    return np.fromfile(models / "mlperf_ad01_input.bin", np.float32).reshape(_ROWS, 128)


def _toy_car_pairs(models: Path) -> Floats:
    frames = _toy_car(models)[:, ::4]
    return np.hstack([frames[:-1], frames[1:]])


def _synthetic(features: int) -> Callable[[Path], Floats]:
    """Slow waves with noise, within the unit range that the models were trained on."""
    rng = np.random.default_rng(0)
    phase = np.arange(_ROWS)[:, None] / 15 + rng.uniform(0, 2 * np.pi, features)
    rows = 0.5 + 0.15 * np.sin(phase) + rng.normal(0, 0.03, phase.shape)
    return lambda _: rows


MODELS = {
    "edge_dense_ae.onnx": _synthetic(10),
    "hls4ml_ad08_qkeras.h5": _toy_car_pairs,
    "mlperf_ad01.h5": _toy_car,
    "turbofan_lstm_ae.keras": _synthetic(11),
    "ts_vae_encoder.keras": _synthetic(38),
}


def build_options(models: Path, name: str) -> dict[str, Any]:
    extra: dict[str, dict[str, Any]] = {
        "mlperf_ad01.h5": {"window": 5},
        "ts_vae_encoder.keras": {"decoder": models / "ts_vae_decoder.keras"},
    }
    return {"data": MODELS[name](models), "multipliers": 32, **extra.get(name, {})}
