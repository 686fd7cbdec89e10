"""Drives the built `ferrule` command, and names the models of the corpus."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
# Holds the fuzzers and the command, as `make build-fuzzers` leaves them.
SANITIZED = ROOT / "build/sanitize/bin"

# Only a hang should ever reach this, however busy the machine is.
TIMEOUT_SECONDS = 600

# Static-shape, feed-forward models with builtin operators only.
CORE_MODELS = (
    "anomaly_autoencoder_int8",
    "blazeface_fp16",
    "deeplab_v3_257_float32",
    "dtln_stage1_float32",
    "face_landmark_fp16",
    "kws_dscnn_int8",
    "mobilenet_v1_025_224_float32",
    "mobilenet_v1_050_160_uint8",
    "mobilenet_v2_224_int8",
    "mobilenet_v2_224_uint8",
    "movenet_lightning_int8",
    "resnet8_float32",
    "resnet8_int8",
    "vww_mobilenet_int8",
)

# Models that need more: state, control flow, sparse or dynamic-range weights, custom operators.
EXTENDED_MODELS = (
    "basic_pitch_float32",
    "dtln_stage2_hybrid",
    "face_detection_sparse_fp16",
    "kws_dscnn_hybrid",
    "kws_dscnn_int16x8",
    "mnist_lstm_float32",
    "mnist_lstm_int8",
    "ocr_bilstm_while_hybrid",
    "selfie_segmentation_fp16",
    "ssd_mobilenet_v1_uint8",
    "text_sentiment_float32",
    "toy_transformer_float32",
    "wake_word_streaming_int8",
)


def load_numbered(folder: Path, prefix: str) -> list[np.ndarray]:
    """Read PREFIX_0.npy, PREFIX_1.npy, ... from `folder`, in order."""
    count = len(list(folder.glob(f"{prefix}_*.npy")))
    return [np.load(folder / f"{prefix}_{index}.npy") for index in range(count)]


def save_numbered(folder: Path, prefix: str, arrays: Iterable[np.ndarray]) -> list[Path]:
    """Write PREFIX_0.npy, PREFIX_1.npy, ... into `folder` and return their paths."""
    paths = []
    for index, array in enumerate(arrays):
        paths.append(folder / f"{prefix}_{index}.npy")
        np.save(paths[-1], array)
    return paths


@dataclass(frozen=True)
class Ferrule:
    """The command at `path`. Arguments may be strings, paths or numbers."""

    path: Path

    @classmethod
    def locate(cls) -> "Ferrule":
        """The command that FERRULE_BIN names, or else the release build."""
        path = os.environ.get("FERRULE_BIN") or ROOT / "build/release/bin/ferrule"
        return cls(Path(path).resolve())

    def call(self, *args: object, **options: Any) -> subprocess.CompletedProcess[str]:  # noqa: ANN401
        """Run the command whatever its exit code. `options` go to subprocess.run."""
        options.setdefault("timeout", TIMEOUT_SECONDS)
        command = [self.path, *map(str, args)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", **options)

    def succeed(self, *args: object) -> str:
        """Run the command, require exit code 0, and return its standard output."""
        result = self.call(*args)
        assert result.returncode == 0, f"{result.args} gave {result.returncode}:\n{result.stderr}"
        return result.stdout

    def json(self, *args: object) -> dict[str, Any]:
        """Run the command with --json, require exit code 0, and parse what it prints."""
        return json.loads(self.succeed(*args, "--json"))

    def run(self, model: Path, arrays: Iterable[np.ndarray], *flags: object) -> list[np.ndarray]:
        """Run `model` once on `arrays` and return its outputs, in the model's order."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            inputs = save_numbered(folder, "input", arrays)
            self.succeed("run", model, *inputs, "--output", folder / "out", *flags)
            return load_numbered(folder / "out", "output")
