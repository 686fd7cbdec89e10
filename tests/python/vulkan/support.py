"""The command under Vulkan's validation layers, and small models for the GPU's tests."""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from formats.tflite.writer import ModelWriter, TensorType
from harness import ROOT, Ferrule

FLOAT_EXAMPLE = ROOT / "examples/fashion_mnist/resnet_float32.tflite"
INT8_EXAMPLE = ROOT / "examples/fashion_mnist/resnet_int8.tflite"
VULKAN = ("--backend", "vulkan")
FP16 = (*VULKAN, "--precision", "fp16")
ONE_RUN = ("--warmup", 0, "--runs", 1)
MESSAGE = re.compile(r"Validation (Error|Warning|Performance Warning)")


def validation_variables(folder: Path, report: str = "error,warn,perf") -> dict[str, str]:
    """Turn the layers on, synchronisation included. They report on standard output."""
    settings = {
        "debug_action": "VK_DBG_LAYER_ACTION_LOG_MSG",
        "report_flags": report,
        "enables": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    }
    path = folder / "vk_layer_settings.txt"
    path.write_text("".join(f"khronos_validation.{k} = {v}\n" for k, v in settings.items()))
    return {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_SETTINGS_PATH": str(path),
        "XDG_CACHE_HOME": str(folder),
    }


@dataclass(frozen=True)
class ValidatedFerrule(Ferrule):
    """Any message of the validation layers fails the test."""

    variables: Mapping[str, str]

    def call(self, *args: object, **options: Any) -> subprocess.CompletedProcess[str]:  # noqa: ANN401
        result = super().call(*args, env={**os.environ, **self.variables}, **options)
        assert not MESSAGE.search(result.stdout + result.stderr), result.stdout + result.stderr
        return result

    def failed_diff(self, *args: object) -> dict[str, Any]:
        result = self.call("diff", *args, "--json")
        assert result.returncode == 1, result.stdout + result.stderr
        return json.loads(result.stdout)


def layer_norm(path: Path, width: int = 64, epsilon: float = 1e-5, *, fuses: bool = False) -> Path:
    """0 MEAN, 1 SUB, 2 MUL (the squaring), 3 MEAN, 4 ADD, 5 SQRT, 6 DIV.

    With an epsilon for each row, the GPU does not take it for one kernel.
    """
    model = ModelWriter()
    x = model.input(np.float32, (2, width))

    def mean(rows: int) -> int:
        column = TensorType(np.float32, (2, 1))
        return model.op("MEAN", [rows, model.integers([1])], column, keep_dims=True)

    centred = model.op("SUB", [x, mean(x)])
    variance = mean(model.op("MUL", [centred, centred]))
    deviation = model.op(
        "SQRT",
        [
            model.op(
                "ADD",
                [variance, model.constant(np.full((1 if fuses else 2, 1), epsilon, np.float32))],
            )
        ],
    )
    model.output(model.op("DIV", [centred, deviation]))
    return model.save(path)
