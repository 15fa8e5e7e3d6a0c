import h5py
import numpy as np
import pytest
import soundfile
from hls4ml_flow.models.machine import write_csv
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from hls4ml_flow.commands.features import features
from hls4ml_flow.data import captures, planning
from hls4ml_flow.data.dataset import Roles
from hls4ml_flow.data.planning import WaveformOptions, read_examples
from hls4ml_flow.data.repeats import refuse_shared
from hls4ml_flow.data.store import load_dataset, save_dataset
from hls4ml_flow.data.table import read_columns, read_dataset
from hls4ml_flow.errors import FlowError
from hls4ml_flow.spectrum.features import sample_words, window_features

RATE = 8000
COUNTS = np.random.default_rng(0).normal(0, 3000, (640, 2)).astype(np.int16)
SHARES = COUNTS / 2**15
NOISE = SHARES[:, 0]


def read(source, roles=None, **options):
    return read_examples(source, Roles(**roles or {}), WaveformOptions(**{"window": 64} | options))


def starts(source, roles=None, **options):
    options = {"hop": 64, "sample_rate": RATE} | options
    return read(source, roles, **options)[0].excerpts.start.tolist()


def write_tdms(path, groups):
    with TdmsWriter(path) as writer:
        for group, channels in groups.items():
            for half in (slice(300), slice(300, None)):
                writer.write_segment(
                    ChannelObject(group, name, values[half].copy(), {"wf_increment": 1 / RATE})
                    for name, values in channels.items()
                )


def write_mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if name == "note" else "double")


def write_timed(path):
    columns = np.c_[np.arange(640) / 8, SHARES]
    np.savetxt(path, columns, "%.17g", ",", header="time (ms),x,y", comments="")


WRITERS = {
    "16.wav": lambda path: soundfile.write(path, COUNTS, RATE, "PCM_16"),
    "24.wav": lambda path: soundfile.write(path, COUNTS, RATE, "PCM_24"),
    "float.WAV": lambda path: soundfile.write(path, SHARES, RATE, "FLOAT"),
    "a.flac": lambda path: soundfile.write(path, COUNTS, RATE),
    "5.mat": lambda path: savemat(path, {"rig": {"gs": SHARES, "sr": RATE}, "note": "a fan"}),
    "73.mat": lambda path: write_mat73(path, x=SHARES, Fs=float(RATE), note=np.ones(99, "u2")),
    "a.tdms": lambda path: write_tdms(path, {"run": dict(zip("xy", SHARES.T, strict=True))}),
    "a.npz": lambda path: np.savez(path, signal=SHARES.T, t=np.arange(640) / RATE),
    "a.npy": lambda path: np.save(path, SHARES.astype(">f4")),
    "a.csv": write_timed,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_windows(tmp_path, monkeypatch, name):
    monkeypatch.setattr(captures, "CHUNK_CELLS", 500)
    WRITERS[name](path := tmp_path / name)
    given = {"sample_rate": RATE} if name == "a.npy" else {}
    dataset, roles = read(path, hop=32, full_scale=1, **given)
    assert roles.spectrum.sample_rate == RATE
    windows = np.array([SHARES[start : start + 64].T for start in range(0, 577, 32)])
    np.testing.assert_array_equal(dataset.features, window_features(roles.spectrum, windows))
    np.testing.assert_array_equal(read_dataset(path, roles).features, dataset.features)
    assert set(dataset.excerpts.files()) == {str(path)}


@pytest.mark.parametrize("name", ["16.wav", "float.WAV", "rf64.wav", "a.flac", "a.tdms"])
def test_a_truncated_recording_is_refused(tmp_path, name):
    write = WRITERS.get(name, lambda path: soundfile.write(path, COUNTS, RATE, format="RF64"))
    write(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(FlowError, match="cut short"):
        read(path)


def test_a_wav_from_a_pipe_states_no_length(tmp_path):
    WRITERS["16.wav"](path := tmp_path / "piped.wav")
    content = path.read_bytes()
    path.write_bytes(content[:40] + b"\xff" * 4 + content[44:])
    assert len(read(path, hop=64)[0]) == 10


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_files_never_give_a_traceback(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    content, random = path.read_bytes(), np.random.default_rng(0)
    for trial in range(24):
        at = random.integers(min(len(content), 2000 if trial % 4 else 200))
        path.write_bytes(content[:at] + (random.bytes(1) + content[at + 1 :] if trial % 2 else b""))
        try:
            assert len(read(path, sample_rate=RATE)[0]) <= 39
        except FlowError as error:
            assert len(str(error)) < 600


@pytest.mark.parametrize(
    ("samples", "shift"),
    [
        (COUNTS, 8),
        ((COUNTS.astype(int) + 2**15).astype(np.uint16), 8),
        (COUNTS.astype(np.int32) * 2**16, 8),
        (COUNTS.astype(np.int32), 0),
        ({"x": COUNTS[:, 0], "y": COUNTS[:, 1]}, 8),
        ("24.wav", 8),
    ],
)
def test_a_converters_counts_are_the_hardwares_samples(tmp_path, samples, shift):
    if isinstance(samples, str):
        WRITERS[samples](samples := tmp_path / samples)
    dataset, roles = read(samples, sample_rate=RATE)
    words = sample_words(roles.spectrum, dataset.excerpts.recordings[0].frames(0, 640))
    np.testing.assert_array_equal(words.T, COUNTS.astype(int) << shift)


def test_the_default_full_scale_leaves_room_and_ignores_a_glitch():
    samples = SHARES * [1, 1000]
    scales = np.array(read(samples, sample_rate=RATE)[1].spectrum.full_scale)
    assert (np.abs(np.log2(scales / np.abs(samples).max(axis=0)) - 2) <= 0.5).all()
    samples[5, 0] = -1e30
    dataset, roles = read(samples, sample_rate=RATE)
    assert roles.spectrum.full_scale[0] < 200 and np.flatnonzero(dataset.faulty).tolist() == [0]


def test_arrays_of_several_recordings():
    for stack in (list(SHARES.reshape(2, 320, 2)), SHARES.reshape(2, 320, 2).swapaxes(1, 2)):
        assert starts(stack) == [0, 64, 128, 192, 256] * 2
    assert starts(NOISE.reshape(10, 64)) == [0] * 10


STEP = np.arange(640) >= 100
JITTER = np.random.default_rng(1).normal(size=640)
TICKS = np.arange(640) + STEP


@pytest.mark.parametrize(
    ("column", "roles", "is_cut"),
    [
        ({"m": np.where(STEP, "a", "b")}, {"unit": "m"}, True),
        ({"m": np.where(STEP, "a", "b")}, {"conditions": ("m",)}, True),
        ({"m": np.where(STEP, "inner race", "ok")}, {"label": "m"}, True),
        ({"m": STEP * np.linspace(0, 1, 640)}, {"label": "m"}, True),
        ({"m": 1500 + 0.1 * STEP}, {"conditions": ("m",)}, True),
        ({"m": 1500 + 900 * STEP + JITTER}, {"conditions": ("m",)}, True),
        ({"m": 1500 + JITTER}, {"conditions": ("m",)}, False),
        ({"m": np.repeat(1500 + JITTER[:32], 20)}, {"conditions": ("m",)}, False),
        ({"m": np.linspace(600, 2400, 640)}, {"conditions": ("m",)}, False),
        ({"file": np.where(STEP, "a.dat", "b.dat")}, {}, True),
        ({"Time": TICKS / RATE}, {}, True),
        ({"t": np.r_[:100, :540] / RATE}, {}, True),
        ({"time": (np.arange(640) + 0.1 * JITTER) / RATE}, {}, False),
        ({"time": np.round(np.arange(640) / RATE, 3)}, {}, False),
        ({"timestamp": TICKS * 125}, {}, True),
        ({"at": np.datetime64("2024-01-01", "us") + TICKS * 125}, {}, True),
        ({"at": np.char.mod("10:00:00.%06d", TICKS * 125)}, {}, True),
    ],
)
def test_where_a_table_is_cut(monkeypatch, column, roles, is_cut):
    monkeypatch.setattr(captures, "CHUNK_CELLS", 100)
    expected = [0, *range(100, 577, 64)] if is_cut else list(range(0, 577, 64))
    assert starts({"x": NOISE, **column}, roles) == expected


def test_labels_and_named_columns_cut_where_no_label_is_read():
    table = {"x": NOISE, "bad": STEP, "run": np.arange(640) // 300}
    dataset, roles = read(table, {"label": "bad"}, hop=64, sample_rate=RATE, recording="run")
    assert dataset.excerpts.start.tolist() == [0, 100, 164, 228, 300, 364, 428, 492]
    assert dataset.faulty.tolist() == [False] + [True] * 7
    again = read_dataset(table, roles.replace(label=None))
    np.testing.assert_array_equal(again.features, dataset.features)
    assert len(read_dataset({"x": NOISE}, roles.replace(label=None))) == 10


def test_a_window_takes_its_last_condition_and_orders_follow_it():
    rpm, time = np.linspace(30_000, 60_000, 640), np.arange(640) / RATE
    table = {"x": np.sin(2 * np.pi * np.cumsum(rpm / 60 * 2) / RATE), "rpm": rpm, "wear": time}
    options = {"sample_rate": RATE, "orders": "RPM", "bands": [0.5, 1.5, 2.5, 3.5], "hop": 64}
    dataset, roles = read(table, {"ignore": ("wear",)}, **options)
    np.testing.assert_allclose(dataset.conditions["RPM"], rpm[63::64])
    assert (dataset.features.argmax(axis=1) == 1).all()
    wear = read_columns(table, ["wear"], roles)["wear"]
    np.testing.assert_allclose(wear, time[63::64])
    table["rpm"] = rpm / 60
    in_hertz = read(table, {"ignore": ("wear",)}, **options, speed_unit="hz")[0]
    assert (in_hertz.features.argmax(axis=1) == 1).all()


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "raw").mkdir()
    soundfile.write(tmp_path / "raw" / "1.wav", COUNTS[:128, 0], RATE)
    np.savetxt(tmp_path / "raw" / "2.txt", NOISE[:200])
    savemat(tmp_path / "raw" / "3.mat", {"anything": NOISE[:64]})
    soundfile.write(tmp_path / "raw" / "short.wav", COUNTS[:63, 0], RATE)
    (tmp_path / "list.csv").write_text(
        "File;speed;pump;state;note\nraw/1.wav;1,5;007;ok;\nraw/short.wav;1;007;ok;x\n;;;;\n"
        "raw\\2.txt;2;B;cavitation;\nraw/3.mat;;B;ok;\n"
    )
    return tmp_path / "list.csv"


def test_a_manifest(manifest, capsys):
    roles = {"conditions": ("speed",), "unit": "pump", "label": "state"}
    dataset, roles = read(manifest, roles)
    files = ["raw/1.wav"] * 3 + ["raw\\2.txt"] * 5 + ["raw/3.mat"]
    assert dataset.excerpts.files().tolist() == files
    np.testing.assert_array_equal(dataset.conditions["speed"], [1.5] * 3 + [2] * 5 + [np.nan])
    assert dataset.units.tolist() == ["007"] * 3 + ["B"] * 6
    assert dataset.faulty.tolist() == [False] * 3 + [True] * 5 + [False]
    np.testing.assert_array_equal(dataset.features[[3, 8]], dataset.features[[0, 0]])
    assert "shorter than a window of 64: raw/short.wav" in capsys.readouterr().err
    (manifest.parent / "raw" / "3.mat").unlink()
    with pytest.raises(FlowError, match=r"3.mat, listed in row 5 of .*list.csv, is no file"):
        read_dataset(manifest, roles)


def test_a_table_that_mentions_files_stays_a_table():
    table = {"file": ["a.wav", "b.wav"], "x": [1.0, 2.0]}
    for roles in ({"ignore": ("file",)}, {"features": ("x",)}, {"unit": "file"}):
        dataset, roles = read(table, roles)
        assert dataset.feature_names == ("x",) and roles.spectrum is None


def test_variables_are_found_by_the_end_of_their_names(tmp_path):
    paths = [tmp_path / "97.mat", tmp_path / "98.mat"]
    for path, rpm, shares in zip(paths, (1797, 1772), (-SHARES, SHARES), strict=True):
        names = [f"X0{path.stem}{end}" for end in ("_DE_time", "_FE_time", "RPM")]
        savemat(path, dict(zip(names, (*shares.T, rpm), strict=True)))
    with pytest.raises(FlowError, match=r"several variables.*X097_DE_time, X097_FE_time"):
        read(paths, sample_rate=RATE)
    dataset, _ = read(paths, {"features": ("fe_time",), "conditions": ("rpm",)}, sample_rate=RATE)
    assert dataset.conditions["rpm"].tolist() == [1797] * 19 + [1772] * 19
    np.testing.assert_array_equal(dataset.excerpts.recordings[1].samples[:, 0], SHARES[:, 1])


def test_tdms_groups_are_recordings_or_sensors(tmp_path):
    write_tdms(tmp_path / "runs.tdms", {"a": {"x": NOISE}, "b": {"x": NOISE[:320]}})
    with pytest.raises(FlowError, match=r"a/x, b/x. .* --features.* --recording group"):
        read(tmp_path / "runs.tdms")
    with pytest.raises(FlowError, match=r"2 channels called 'x'.* --recording group"):
        read(tmp_path / "runs.tdms", {"features": ("x",)})
    dataset, roles = read(tmp_path / "runs.tdms", recording="group")
    assert dataset.excerpts.files()[-1].endswith("runs.tdms[b]")
    assert len(read_dataset(tmp_path / "runs.tdms", roles)) == len(dataset) == 28
    dataset, roles = read(tmp_path / "runs.tdms", {"features": ("b/x",)})
    for group in "ab":
        write_tdms(tmp_path / f"{group}.tdms", {group: {"x": NOISE[:320]}})
    assert len(read_dataset(tmp_path / "b.tdms", roles)) == len(dataset) == 9
    with pytest.raises(FlowError, match="no channels called 'b/x'"):
        read_dataset(tmp_path / "a.tdms", roles)
    write_tdms(tmp_path / "rig.tdms", {"a": {"x": NOISE}, "b": {"y": NOISE[:320]}})
    with pytest.raises(FlowError, match=r"'a/x' and 'b/y' .* differ in length"):
        read(tmp_path / "rig.tdms")
    assert len(read(tmp_path / "rig.tdms", {"features": ("y",)})[0]) == 9


def test_mixed_sample_rates_and_formats_are_refused(tmp_path):
    WRITERS["16.wav"](first := tmp_path / "first.wav")
    soundfile.write(second := tmp_path / "second.wav", COUNTS, 2 * RATE)
    with pytest.raises(FlowError, match=r"second.wav is 16000 Hz, and that of .*first.wav is 8000"):
        read([first, second])
    with pytest.raises(FlowError, match="16000 Hz, and the monitor's is 8000"):
        read_dataset(second, read(first)[1])
    write_csv({"time": np.arange(640) / 4000, "x": NOISE}, tmp_path / "slow.csv")
    with pytest.raises(FlowError, match=r"by its column 'time'.* 4000 Hz"):
        read(tmp_path / "slow.csv", sample_rate=RATE)
    np.save(tmp_path / "counts.npy", COUNTS[::-1])
    with pytest.raises(FlowError, match="different full scales"):
        read([first, tmp_path / "counts.npy"])
    soundfile.write(second, COUNTS[:, 0], RATE)
    with pytest.raises(FlowError, match="no channels called 'c2'"):
        read([first, second])
    with pytest.raises(FlowError, match="takes a table of features"):
        read_dataset(first, Roles())


@pytest.mark.parametrize(
    ("source", "roles", "options", "message"),
    [
        (NOISE, {}, {"sample_rate": None, "hop": 32}, "Give --sample-rate"),
        (NOISE[:63], {}, {}, "longest has 63"),
        ({"x": NOISE, "m": np.arange(640) // 9}, {"unit": "m"}, {}, "longest has 9, as"),
        ({"x": NOISE, "y": 0 * NOISE}, {}, {}, "19 of 19 .* invalid.* 'y' is constant"),
        ({"x": NOISE, "y": np.nan * NOISE}, {}, {}, "'y' has an empty cell"),
        (NOISE, {}, {"full_scale": 0.01}, "clipped.* 'c1' reaches full scale"),
        (SHARES, {}, {"full_scale": [1, 2, 3]}, "one for each channel"),
        (np.tile(SHARES, 5), {}, {}, "10 channels"),
        (NOISE + 1j, {}, {}, "real numbers"),
        (NOISE, {"conditions": ("rpm",)}, {}, "Nothing gives 'rpm'.* manifest"),
        ({"x": NOISE, "m": ["a"] * 640}, {}, {"orders": "m"}, "holds text"),
        ({"x": NOISE}, {}, {"recording": "run"}, "No file has a column 'run'"),
        ({"x": [*NOISE[:300], "ERR"]}, {}, {}, "'ERR' in row 301"),
        (NOISE, {}, {"window": 100}, "power of two"),
    ],
)
def test_bad_waveforms(monkeypatch, source, roles, options, message):
    monkeypatch.setattr(captures, "CHUNK_CELLS", 100)
    with pytest.raises(FlowError, match=message):
        read(source, roles, **{"sample_rate": RATE} | options)


@pytest.mark.parametrize(
    ("samples", "note"),
    [
        (np.clip(NOISE, -0.125, 0.125), "give --full-scale 0.125,"),
        ((COUNTS[:, 0] // 8000).astype(np.int16), "Check that its sensor was connected"),
        (np.r_[NOISE, np.zeros(64)], "Left out 1 of 21 healthy windows as invalid"),
        (np.rint(50 * np.sin(np.arange(6400) / 9)), None),
        (NOISE, None),
    ],
)
def test_doubtful_recordings_are_pointed_out(capsys, samples, note):
    read(samples, sample_rate=RATE)
    notes = capsys.readouterr().err.splitlines()[1:]
    assert [note in line for line in notes] == [True] * (note is not None)


def test_samples_are_stored_and_mapped(manifest, tmp_path):
    dataset, _ = read(manifest)
    save_dataset(dataset, tmp_path / "data.npz")
    loaded = load_dataset(tmp_path / "data.npz")
    save_dataset(loaded, tmp_path / "data.npz")
    assert loaded.excerpts.files().tolist() == dataset.excerpts.files().tolist()
    assert not any(recording.samples.flags.owndata for recording in loaded.excerpts.recordings)
    ((_, windows),) = loaded.excerpts.blocks()
    features = window_features(loaded.excerpts.spectrum, windows)
    np.testing.assert_array_equal(features, dataset.features)
    content = (samples := tmp_path / "data.samples").read_bytes()
    samples.write_bytes(content[:-1])
    with pytest.raises(FlowError, match=r"data.samples is missing or damaged"):
        load_dataset(tmp_path / "data.npz")


def test_overlapping_windows_are_found_within_a_recording():
    dataset, _ = read([NOISE[:192], NOISE], sample_rate=RATE, hop=16)
    marked = np.isin(np.arange(len(dataset)), [8, 20])
    assert np.flatnonzero(dataset.overlapping(marked)).tolist() == [*range(5, 9), *range(17, 24)]


def test_training_takes_runs_from_very_many_windows(monkeypatch, capsys):
    monkeypatch.setattr(planning, "_MOST_VALUES", 0)
    monkeypatch.setattr(planning, "_FEWEST_WINDOWS", 300)
    dataset, roles = read([NOISE, NOISE[:70]], sample_rate=RATE, hop=1)
    assert dataset.excerpts.start.tolist() == [*range(256), *range(512, 577), *range(7)]
    assert "taking 328" in capsys.readouterr().err and len(read_dataset(NOISE, roles)) == 577


def saved(path, **variables):
    write_mat73(path, **variables)
    return path


@pytest.mark.parametrize(
    ("chosen", "other"),
    [(("DE",), "X098_FE"), ((), "X098_FE"), ((), "spare_X097_DE"), (("c1",), None)],
)
def test_another_sensor_never_stands_in(tmp_path, chosen, other):
    _, roles = read(saved(tmp_path / "97.mat", X097_DE=NOISE, fs=RATE), {"features": chosen})
    later = saved(tmp_path / "98.mat", **{other or "anything": NOISE})
    if other is None:
        assert len(read_dataset(later, roles)) == 19
    else:
        with pytest.raises(FlowError, match=rf"no channels called .* It has {other}. .*c1"):
            read_dataset(later, roles)


@pytest.mark.parametrize(
    "variables",
    [
        {"current.fs": 1000, "current.x": NOISE, "vib.fs": RATE, "fs": 50},
        {"current.fs": 1000, "current.x": NOISE, "header.Fs": RATE},
        {"current.t": np.arange(640) / 1000, "vib.t": np.arange(640) / RATE, "z.t": np.r_[:640]},
        {"fs_current": 1000, "current": NOISE, "fs": 50, "fs_vib": RATE},
        {"Sampling Frequency (kHz)": 8, "ts": 1.7e9, "accel_fs": 16},
        {"adc_sample_rate": RATE, "current_sample_rate": 1000, "current": NOISE},
        {"Ts": 1 / RATE},
    ],
)
def test_a_channel_has_its_own_sample_rate(tmp_path, variables):
    path = saved(tmp_path / "a.mat", **variables, **{"vib.x": NOISE})
    assert read(path, {"features": ("vib.x",)})[1].spectrum.sample_rate == RATE


def test_rates_that_disagree_are_refused(tmp_path):
    path = saved(tmp_path / "a.mat", x=NOISE, fs=RATE, sr=1000)
    with pytest.raises(FlowError, match=r"different sample rates for 'x', in fs, sr.*--ignore"):
        read(path)
    assert read(path, {"ignore": ("sr",)})[1].spectrum.sample_rate == RATE
    with pytest.raises(FlowError, match=r"by 'fs' in row 1 .* is 4000 Hz, and that of .* is 8000"):
        read({"file": [str(path)], "fs": [4000]}, {"ignore": ("sr",)})
    with pytest.raises(FlowError, match=r"'16 kHz' in row 1, which is no sample rate"):
        read({"file": [str(path)], "fs": ["16 kHz"]})
    with pytest.raises(FlowError, match=r"by its column 'Fs', is 16000 Hz"):
        read({"x": NOISE, "Fs": RATE * (1 + STEP)}, sample_rate=RATE)
    with pytest.raises(FlowError, match=r"by its column 'Zeit'.* 16000 Hz"):
        read({"Zeit": np.arange(640) / 16000, "x": NOISE}, sample_rate=RATE)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Sample Rate (Hz)", [8000, 16000]),
        ("fs [kHz]", [8, 16]),
        ("ADC sampling-frequency, Hz", [8000, 16000]),
        ("sample_interval_us", [125, 62.5]),
    ],
)
def test_a_manifests_rates_in_any_spelling(tmp_path, name, cells):
    files = [str(saved(tmp_path / "a.mat", x=NOISE))] * 2
    with pytest.raises(FlowError, match="is 16000 Hz, and the monitor's is 8000"):
        read({"file": files, name: cells}, sample_rate=RATE)


@pytest.mark.parametrize(
    ("name", "column", "gives_rate"),
    [
        *((name, TICKS / RATE, True) for name in ("t (s)", "seconds", "X_Value")),
        ("Zeit (ms)", TICKS / 8, True),
        ("Zeit", TICKS / RATE, False),
        ("sample", TICKS, False),
    ],
)
def test_times_and_indices_are_no_channels(name, column, gives_rate):
    table = {name: column, "x": NOISE, "left": -TICKS, "packet": TICKS % 256}
    dataset, roles = read(table, hop=64, sample_rate=None if gives_rate else RATE)
    assert (roles.spectrum.channels, roles.spectrum.sample_rate) == (("x",), RATE)
    assert dataset.excerpts.start.tolist() == [0, *range(100, 577, 64)]
    with pytest.raises(FlowError, match="runs one way"):
        read(table, {"features": (name,)}, sample_rate=RATE)
    if not gives_rate:
        with pytest.raises(FlowError, match="Give --sample-rate"):
            read(table, hop=64)


def test_a_matrix_with_time_in_its_first_column(tmp_path):
    timed = np.c_[np.arange(640) / RATE, NOISE]
    expected, mono = read(NOISE, sample_rate=RATE)
    np.savetxt(text := tmp_path / "a.txt", timed)
    for source in (timed, text, saved(tmp_path / "a.mat", data=timed)):
        np.testing.assert_array_equal(read(source, sample_rate=RATE)[0].features, expected.features)
        np.testing.assert_array_equal(read_dataset(source, mono).features, expected.features)


@pytest.mark.parametrize(("bits", "kind"), [(8, "u1"), (12, "u2"), (24, "u4"), (32, "u4")])
@pytest.mark.parametrize("is_given", [False, True])
def test_unsigned_counts_clip_at_both_rails(tmp_path, capsys, bits, kind, is_given):
    middle, top = 2 ** (bits - 1), 2**bits - 1
    counts = np.rint(middle * (1 + NOISE)).astype(kind)
    counts[64:80], counts[200] = top, 0
    options = {"hop": 64, "sample_rate": RATE, "full_scale": top if is_given else None}
    dataset, roles = read(counts, **options)
    assert roles.spectrum.full_scale == (middle,) and roles.spectrum.unsigned
    np.testing.assert_array_equal(dataset.excerpts.recordings[0].samples[:, 0] + middle, counts)
    assert np.flatnonzero(read_dataset(counts, roles).clipped()).tolist() == [1, 3]
    np.testing.assert_array_equal(read_dataset(counts, roles).features, dataset.features)
    features(counts, tmp_path / "features.csv", window=64, **options)
    said = capsys.readouterr().err
    assert said.rstrip().endswith(f"--full-scale {top}") and "cut flat" not in said


def test_the_top_count_that_is_advised_works(capsys):
    counts = np.rint(2048 * (1 + NOISE)).astype("u2")
    counts[64:80] = 3900
    assert not read(counts, hop=64, sample_rate=RATE)[0].faulty.any()
    assert "give --full-scale 3900," in capsys.readouterr().err
    dataset, _ = read(counts, hop=64, sample_rate=RATE, full_scale=3900)
    assert np.flatnonzero(dataset.faulty).tolist() == [1]
    with pytest.raises(FlowError, match="array 1 holds unsigned counts, and array 2 does not"):
        read([counts, NOISE], sample_rate=RATE)


def test_a_recording_is_trained_on_once(tmp_path, capsys):
    files = [str(saved(tmp_path / f"{name}.mat", x=NOISE, fs=RATE)) for name in "aab"]
    dataset, roles = read(files)
    assert len(dataset) == 19 and "same samples" in capsys.readouterr().err
    assert len(read_dataset(files, roles)) == 57
    with pytest.raises(FlowError, match=r"b.mat has the same samples as .*a.mat, but another 'y'"):
        read({"file": files[1:], "y": [0, 1]}, {"label": "y"})
    assert len(read([NOISE, np.r_[NOISE[:-1], 0]], sample_rate=RATE)[0]) == 38
    trained = dataset.excerpts.recordings
    refuse_shared(trained, read_dataset([-NOISE, -NOISE], roles).excerpts.recordings)
    with pytest.raises(FlowError, match=r"b.mat, in --calibration, has the same samples"):
        refuse_shared(trained, read_dataset(files[2], roles).excerpts.recordings)


def test_no_channel_is_dropped_unasked(tmp_path):
    with pytest.raises(FlowError, match=r"array 2 has 2 channels .* the first file has 1"):
        read([NOISE, SHARES], sample_rate=RATE)
    with pytest.raises(FlowError, match=r"has 2 channels .* the monitor has 1"):
        read_dataset(SHARES, read(NOISE, sample_rate=RATE)[1])
    assert len(read([-NOISE, SHARES], {"features": ("c1",)}, sample_rate=RATE)[0]) == 38
    write_csv({"x": NOISE}, one := tmp_path / "one.csv")
    write_csv({"x": -NOISE, "y": NOISE}, two := tmp_path / "two.csv")
    with pytest.raises(FlowError, match=r"two.csv has 2 channels \(x, y\)"):
        read([one, two], sample_rate=RATE)
    assert len(read_dataset(two, read(one, sample_rate=RATE)[1])) == 19
