"""Third-party data and models, which the repository does not hold."""

import numpy as np
import pytest
from test_score import assert_pushes_alarm

from benchmarks.datasets import CALIBRATION, TRAINING, fd002
from benchmarks.published import MODELS, build_options
from hls4ml_flow import build, train, verify
from hls4ml_flow.training.options import PLAIN

SENSORS = [f"c{5 + number}" for number in (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)]
SETTINGS = ["c3", "c4", "c5"]
QKERAS_ENTRY = "hls4ml_ad08_qkeras.h5"


def test_a_plain_autoencoder_passes_on_all_of_fd002(shared, tmp_path):
    published = shared / "data" / "cmapss" / "train_FD002.txt.gz"
    table = np.loadtxt(published)
    engine, cycle = table[:, :2].T.astype(int)
    is_healthy = (cycle <= 60) & (np.bincount(engine)[engine] - cycle > 125)
    healthy = {name: table[is_healthy, int(name[1:]) - 1] for name in SENSORS + SETTINGS}
    train(healthy, tmp_path / "model", features=SENSORS, condition=SETTINGS, **PLAIN)
    folder = build(tmp_path / "model", tmp_path / "build").folder
    report = verify(folder, published)
    assert report.passed, report.failures
    assert len(report.conditions) == 6
    assert sum(condition.rows for condition in report.conditions) == 53_759
    some = {name: column[:30] for name, column in healthy.items()}
    assert_pushes_alarm(folder, some, SENSORS, {name: healthy[name].std() for name in SENSORS})


def verified(model, folder):
    design = build(model, folder, **build_options(model.parent, model.name))
    report = verify(design.folder)
    assert report.passed, report.failures
    return design


@pytest.mark.parametrize("name", [name for name in MODELS if name != QKERAS_ENTRY])
def test_published_models_pass(shared, tmp_path, name):
    verified(shared / "models" / name, tmp_path)


def test_the_qkeras_entry_passes_and_reconstructs_exactly_as_qkeras_does(shared, tmp_path):
    """`verify` ties the RTL to the integer reference, and this ties that to QKeras."""
    from qkeras.utils import load_qmodel

    model = shared / "models" / QKERAS_ENTRY
    design = verified(model, tmp_path)
    front, network = design.fixed.front, design.fixed.network
    tensors = network.run(front.prepare(front.encode(design.rows())).inputs)
    inputs, residual = (
        np.ldexp(tensors[t], -network.fractions[t]) for t in ("input", network.residual)
    )
    np.testing.assert_array_equal(inputs - residual, load_qmodel(model, compile=False)(inputs))


def test_a_build_from_healthy_engines_passes_on_worn_ones(shared, tmp_path):
    benchmark = fd002(0)
    roles = {"condition": list(benchmark.rows.conditions), "unit": "engine"}
    healthy, calibration = benchmark.healthy(TRAINING), benchmark.healthy(CALIBRATION)
    train(healthy, tmp_path / "model", calibration=calibration, **roles)
    report = verify(build(tmp_path / "model", tmp_path / "build").folder, benchmark.rows)
    assert report.passed, report.failures
