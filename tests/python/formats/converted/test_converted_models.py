"""Keras networks from today's converter, against LiteRT's reference kernels."""

import os
from pathlib import Path

import numpy as np
import pytest

from benchmarks.models import mismatch
from diff.diff_support import diff, with_status
from diff.diff_support import litert as litert_runner
from formats.tflite.litert import Oracle
from harness import ROOT, Ferrule
from models.checks import check_cpu_backend

pytestmark = pytest.mark.full(target="zoo")

TOLERANCES = {
    **dict.fromkeys(["transformer_f32", "lstm_f32", "convnext_f32"], 1e-4),
    **dict.fromkeys(["transformer_int8", "convnext_int8"], 0),
    "lstm_hybrid": 2e-3,
}


def files(name: str) -> tuple[Path, Path]:
    """The model and its input."""
    folder = Path(os.environ.get("FERRULE_ZOO") or ROOT / "build/zoo").resolve() / "converted"
    if not (folder / f"{name}.tflite").is_file():
        pytest.fail(f"{folder} lacks {name}.tflite: run `make converted`, or set FERRULE_ZOO")
    return folder / f"{name}.tflite", folder / f"{name.partition('_')[0]}_input.npy"


@pytest.mark.parametrize("name", TOLERANCES)
def test_outputs_match(name: str, ferrule: Ferrule, litert: Oracle, isas: list[str]) -> None:
    model, sample = files(name)
    inputs = [np.load(sample)]
    expected = litert.run(model.read_bytes(), inputs)
    assert len(set(expected[0].flat)) > 50, "a flat output would hide errors"
    outputs = ferrule.run(model, inputs, "--backend", "reference")
    assert mismatch(outputs, expected, TOLERANCES[name]) is None
    check_cpu_backend(ferrule, model, inputs, expected, TOLERANCES[name], isas)


@pytest.mark.parametrize("name", ["transformer_hybrid", "convnext_hybrid"])
def test_deep_dynamic_range_models_match_operator_by_operator(name: str, ferrule: Ferrule) -> None:
    """Each of their 25 dense layers rounds its input, so the last bit of any float grows to about
    1e-2 of the output's peak. LiteRT's reference and default kernels differ by as much."""
    for candidate in (("--runner", litert_runner("reference")), ("--backend", "cpu")):
        report = diff(ferrule, *files(name), *candidate)
        assert report["ok"], report["verdict"]
        tested = [report["ops"][k]["type"] for k in with_status(report, "ok")]
        assert tested.count("FULLY_CONNECTED") == 25


def test_a_twin_with_quantized_loops(ferrule: Ferrule) -> None:
    report = diff(ferrule, *files("lstm_f32"), "--candidate", files("lstm_hybrid")[0])
    assert report["ok"], report["verdict"]
    loops = [op["quantization"] for op in report["ops"] if op["type"] == "WHILE"]
    assert [20 < loss["snr_db"] < 80 for loss in loops] == [True, True]
