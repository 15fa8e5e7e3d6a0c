import subprocess
import sys

import numpy as np
import pytest
from hls4ml_flow.models import machine, qkeras_autoencoder
from hls4ml_flow.models.machine import (
    CONDITIONS,
    FAULTY_WEAR,
    FEATURES,
    MODES,
    OUTER_RACE_ORDER,
    SAMPLE_RATE,
    record,
    simulate,
)
from scipy.signal import butter, sosfilt
from scipy.stats import spearmanr

from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.table import read_dataset


def test_a_seed_gives_one_table():
    first, again, other = simulate(seed=3), simulate(seed=3), simulate(seed=4)
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not np.array_equal(first["current"], other["current"])


def test_only_the_last_machines_wear_and_wear_never_heals():
    columns = simulate(4, 200)
    wear = columns["wear"].reshape(4, 200)
    assert not wear[:2].any()
    assert (np.diff(wear[2:]) >= 0).all() and np.allclose(wear[2:, -1], 1)
    assert np.array_equal(columns["label"], columns["wear"] >= FAULTY_WEAR)


def test_features_follow_speed_load_temperature_and_wear():
    columns = simulate(worn=0)
    assert set(columns["mode"]) == set(MODES)
    assert spearmanr(columns["rpm"], columns["band_1x"]).statistic > 0.9
    assert spearmanr(columns["load"], columns["current"]).statistic > 0.9
    idle = columns["mode"] == "idle"
    assert spearmanr(columns["temperature"][idle], columns["bearing_temperature"][idle])[0] > 0.9
    worn = simulate(worn=1)
    rows = (worn["mode"] == "cruise") & (worn["wear"] > 0)
    assert spearmanr(worn["wear"][rows], worn["band_outer_race"][rows]).statistic > 0.9


def test_the_command_writes_a_readable_table_without_torch(tmp_path):
    path = tmp_path / "fans.csv"
    script = (
        "import runpy, sys; "
        "runpy.run_module('hls4ml_flow.models.machine', run_name='__main__'); "
        "assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", script, path, "--machines", "2", "--rows", "50"]
    assert "simulated" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    roles = Roles(conditions=CONDITIONS, unit="machine", label="label", ignore=("wear",))
    dataset = read_dataset(path, roles)
    assert dataset.feature_names == FEATURES
    assert len(dataset) == 100 and dataset.complete().all()


@pytest.mark.parametrize("example", [machine, qkeras_autoencoder])
def test_a_path_that_cannot_be_written_is_named(example, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path / "file" / "out")])
    with pytest.raises(SystemExit, match="2"):
        example.main()
    assert "cannot write" in capsys.readouterr().err


def test_wear_shows_in_the_envelope_at_the_defect_frequency():
    about, waveforms = record(machines=2, recordings=3, samples=SAMPLE_RATE)
    assert about["label"].tolist() == [0, 0, 0, 0, 0, 1]
    ringing = sosfilt(butter(4, [3000, 4600], "bandpass", fs=SAMPLE_RATE, output="sos"), waveforms)
    for row, is_worn in ((2, False), (5, True)):
        shaft = about["rpm"][row] / 60
        assert abs(np.abs(np.fft.rfft(waveforms[row])).argmax() - shaft) <= 1
        envelope = np.abs(np.fft.rfft(ringing[row] ** 2))
        defect = envelope[round(OUTER_RACE_ORDER * shaft) + np.arange(-1, 2)].max()
        assert (defect > 8 * np.median(envelope[1:500])) == is_worn
