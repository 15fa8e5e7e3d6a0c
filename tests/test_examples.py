"""The manual's commands and Python examples run, page by page and in order.

`make` is asked only what it would do. `bitstream` stops at the project, which test_bitstream.py
routes, and `monitor` at its arguments, as test_serial.py gives it a board.
"""

import importlib.util
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import DEMO
from hls4ml_flow.firmware.drivers import hf_monitor
from hls4ml_flow.models import machine
from simulated import Buffer, Ip, rows_of
from test_docs import PAGES, ROOT

from hls4ml_flow.arguments import parser
from hls4ml_flow.boards.catalogue import find_board

NOT_RUN = {
    r"^vivado ": "test_vivado.py runs that script against a stand-in",
    r"--samples i2s|hf_waveforms": "test_board_samples.py runs these against simulated boards",
    r"distributed\.Client": "it needs a cluster",
    r"qkeras_autoencoder| q/": "test_import_qkeras.py trains and builds that model",
}
BLOCK = re.compile(r"^```(sh|yaml|toml|python)\n(.*?)^```", re.S | re.M)


class Reader:
    """Someone who follows a page, and has the files that it takes for granted."""

    def __init__(self, page, request):
        self.fixture, self.folder = request.getfixturevalue, request.getfixturevalue("tmp_path")
        self.blocks = BLOCK.findall(page.read_text())
        self.code = "".join(text for _, text in self.blocks)

    def provide(self, name):
        path = self.folder / name
        if path.exists():
            return
        if name == "model.onnx" or (name == "rows.csv" and re.search(r"\bmode\b", self.code)):
            shutil.copy(self.fixture("small") / name, path)
        elif name in ("rows.csv", "healthy.csv"):
            text = (self.fixture("small") / "rows.csv").read_text()
            path.write_text(re.sub(r",\w+$", "", text, flags=re.M))
        elif name == "scaler.npz":
            np.savez(path, mean=np.zeros(6), scale=np.ones(6))
        elif name == "model.keras":
            from keras_support import chain, keras, trained

            trained(chain((6,), keras.layers.Dense(3, "relu"), keras.layers.Dense(6))).save(path)
        elif name in ("fans.csv", "labelled.csv"):
            machine.write_csv(self.fixture("fleet"), path)
        elif name == "DATA":
            machine.write_csv({n: self.fixture("fleet")[n] for n in machine.FEATURES}, path)
        elif name == "pumps.csv":
            path.write_text("pump,speed,flow,fault\na,1,2.5,0\na,2,3.5,1\n")
        elif name == "new.csv":
            machine.write_csv(machine.simulate(), path)
        elif name == "flow.toml":
            shutil.copy(DEMO, path)
        elif name in ("BUILD_DIR", "build/deployed"):
            shutil.copytree(self.fixture("demo").deployed.folder, path)

    def flow(self, command, *arguments):
        if command == "monitor":
            assert parser().parse_args([command, *arguments])
            return
        for argument in arguments:
            self.provide(argument)
        if command == "train" and "--like" not in self.code:
            arguments = (*arguments, "--steps", "30")
        status, output = self.fixture("cli")(
            {"bitstream": "project"}.get(command, command), *arguments
        )
        assert status == 0, output

    def sh(self, text):
        for line in text.replace("\\\n", "").splitlines():
            if any(re.search(pattern, line) for pattern in NOT_RUN):
                continue
            match shlex.split(re.sub(r"^\w+=\S+ ", "", line), comments=True):
                case []:
                    pass
                case ["hls4ml-flow", *arguments]:
                    self.flow(*arguments)
                case ["make", *arguments]:
                    subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True)
                case ["pip", "install", *_]:
                    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
                    extras = {
                        e for group in re.findall(r"\[(.*?)\]", line) for e in group.split(",")
                    }
                    assert extras <= project["optional-dependencies"].keys()
                case ["python", "-m", module, *_] if module.startswith("benchmarks."):
                    assert importlib.import_module(module).main
                case ["python", "-m", module, *arguments]:
                    self.fixture("monkeypatch").setattr(sys, "argv", [module, *arguments])
                    runpy.run_path(importlib.util.find_spec(module).origin, run_name="__main__")
                case _:
                    pytest.fail(f"No test knows how to run {line!r}")

    def yaml(self, text):
        self.sh("\n".join(re.findall(r"run: (.*)", text)))

    def toml(self, text):
        if named := re.match(r"# (\w+\.toml)", text):
            (self.folder / named[1]).write_text(text)
            for name in re.findall(r'"(.*?)"', text):
                self.provide(name)
        elif "family" in tomllib.loads(text):
            (self.folder / "mine.toml").write_text(text)
            assert find_board(self.folder / "mine.toml").name == "mine"

    def python(self, text):
        if any(re.search(pattern, text) for pattern in NOT_RUN):
            return
        for name in re.findall(r'"([\w./]+)"', text):
            self.provide(name)
        ones = np.ones(6)
        scaler = SimpleNamespace(mean_=ones, min_=ones, scale_=ones)
        names = {"numpy": np, "standard": scaler, "min_max": scaler}
        if "hf_monitor" in text:
            names["row"] = self.connect_simulated_board()
        exec(text, names)

    def connect_simulated_board(self):
        demo, patch = self.fixture("demo"), self.fixture("monkeypatch")
        pynq = SimpleNamespace(allocate=lambda shape, dtype: np.zeros(shape, dtype).view(Buffer))
        patch.setitem(sys.modules, "pynq", pynq)
        patch.setitem(sys.modules, "hf_monitor", hf_monitor)
        monitor = hf_monitor.Monitor.over_dma(Ip(demo.deployed), demo.deployed.folder)
        patch.setattr(hf_monitor.Monitor, "over_serial", lambda port, folder: monitor)
        return rows_of(demo.rows)[0]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_a_page_can_be_followed(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reader = Reader(page, request)
    for language, text in reader.blocks:
        getattr(reader, language)(text)
