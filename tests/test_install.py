"""The package works away from the checkout, with neither PyTorch nor TensorFlow."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_wheel_and_a_git_url_both_build_and_verify(small, tmp_path):
    source, environment = tmp_path / "source", tmp_path / "an environment"
    for name in run(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).split():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run(*git, *step, cwd=source)
    run(sys.executable, "-m", "build", "--outdir", tmp_path, source)
    run(sys.executable, "-m", "venv", environment)
    pip, command = (
        [environment / "bin" / "python", "-m", "pip"],
        environment / "bin" / "hls4ml-flow",
    )
    for index, package in enumerate([next(tmp_path.glob("*.whl")), f"git+{source.as_uri()}"]):
        run(*pip, "install", "--no-compile", package)
        assert "torch" not in run(*pip, "list")
        inputs = [small / "model.onnx", "--data", small / "rows.csv", "--condition", "mode"]
        run(command, "build", *inputs, "--multipliers", "8", "--out", f"build{index}", cwd=tmp_path)
        assert "PASSED" in run(command, "verify", f"build{index}", cwd=tmp_path)
        refusal = subprocess.run(
            [command, "train", *inputs[2:], "--out", tmp_path / "model"],
            capture_output=True,
            text=True,
        )
        assert refusal.returncode == 2 and "torch" in refusal.stderr
        run(*pip, "uninstall", "--yes", "hls4ml-flow")
