"""The builds for other systems, as their `make` targets leave them."""

import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from harness import ROOT, TIMEOUT_SECONDS

BUILD = ROOT / "build"
ZOO = Path(os.environ.get("FERRULE_ZOO") or BUILD / "zoo").resolve()
# What runs tests/systems/run_models on each.
RUN_MODELS: dict[str, list[object]] = {
    "linux": [BUILD / "release/bin/run_models"],
    "windows": ["wine", BUILD / "windows/bin/run_models.exe"],
    "web": ["node", ROOT / "tests/systems/run_models.mjs", BUILD / "web/ferrule.mjs"],
    "armhf": [
        *("qemu-arm", "-cpu", "cortex-a7", "-L", "/usr/arm-linux-gnueabihf"),
        BUILD / "armhf/bin/run_models",
    ],
    "musl": [BUILD / "musl/bin/run_models"],
}


def call(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    return subprocess.run(
        words, capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS, check=False
    )


def succeed(*command: object) -> str:
    result = call(*command)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def lay_out(model: Path, inputs: Sequence[np.ndarray], folder: Path) -> Path:
    """A model and its inputs, as run_models and Java's RunModels read them."""
    folder.mkdir(parents=True)
    (folder / "model.tflite").symlink_to(model)
    for i, array in enumerate(inputs):
        array.tofile(folder / f"input_{i}")
        (folder / f"shape_{i}").write_text("".join(f"{size}\n" for size in array.shape))
    return folder


def read_outputs(folder: Path, like: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [
        np.fromfile(folder / f"output_{i}", each.dtype).reshape(each.shape)
        for i, each in enumerate(like)
    ]


def time_ratio(there: Callable[[], float], here: Callable[[], float]) -> float:
    """Compare the best of seven turns: a busy host slows whole turns of either side."""
    pairs = [(there(), here()) for _ in range(7)]
    first, second = (min(times) for times in zip(*pairs, strict=True))
    print(f"{first:.2f} ms against {second:.2f}: {first / second:.2f}")
    return first / second
