"""Quantization-aware training with QKeras, on the simulated machine. It needs the keras extra."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from hls4ml_flow.models import machine

from hls4ml_flow.errors import FlowError
from hls4ml_flow.importers.keras.runtime import need

_BATCH = 64
_CONFIG = """\
[build]
features = {features}
condition = ["mode"]
label = "label"
"""


def autoencoder(features: int) -> Any:
    """Weights of 6 bits and activations of 10, whose ranges leave room for faults."""
    keras, qkeras = need("keras"), need("qkeras")

    def dense(units: int, name: str) -> Any:
        # With alpha=1 the weights are binary fractions, which the hardware keeps as they are.
        return qkeras.QDense(
            units,
            kernel_quantizer=qkeras.quantized_bits(6, 0, alpha=1),
            bias_quantizer=qkeras.quantized_bits(8, 2, alpha=1),
            name=name,
        )

    return keras.Sequential(
        [
            keras.Input((features,)),
            dense(16, "encoder"),
            qkeras.QActivation(qkeras.quantized_relu(10, 4)),
            dense(4, "latent"),
            qkeras.QActivation(qkeras.quantized_bits(10, 4, alpha=1)),
            dense(16, "decoder"),
            qkeras.QActivation(qkeras.quantized_relu(10, 4)),
            dense(features, "reconstruction"),
        ]
    )


def train(folder: Path, epochs: int = 60) -> None:
    """Write `model.keras`, `scaler.npz`, `simulated.csv` and `build.toml`."""
    keras, fleet = need("keras"), machine.simulate()
    healthy = np.column_stack([fleet[name] for name in machine.FEATURES])[fleet["label"] == 0]
    mean, scale = healthy.mean(axis=0), healthy.std(axis=0)
    rows = ((healthy - mean) / scale).astype(np.float32)

    keras.utils.set_random_seed(0)
    model = autoencoder(len(machine.FEATURES))
    rate = keras.optimizers.schedules.CosineDecay(0.01, epochs * len(rows) // _BATCH)
    model.compile(keras.optimizers.Adam(rate), "mse")
    model.fit(rows, rows, batch_size=_BATCH, epochs=epochs, verbose=0)

    machine.write_csv(fleet, folder / "simulated.csv")
    model.save(folder / "model.keras")
    np.savez(folder / "scaler.npz", mean=mean, scale=scale)
    (folder / "build.toml").write_text(_CONFIG.format(features=list(machine.FEATURES)))


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a QKeras model on simulated machines.")
    parser.add_argument("out", type=Path, help="the folder to write")
    out = parser.parse_args().out
    try:
        out.mkdir(parents=True, exist_ok=True)
        train(out)
    except OSError as error:
        parser.error(f"cannot write {out} ({error.strerror}). Give another folder.")
    except FlowError as error:
        parser.error(str(error))
    print(
        f"Wrote {out}. Next:\nhls4ml-flow build {out}/model.keras --data {out}/simulated.csv "
        f"--scaler {out}/scaler.npz --config {out}/build.toml --out {out}/ip"
    )


if __name__ == "__main__":
    main()
