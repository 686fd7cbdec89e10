"""Stops, fetches, diff and bench on models with subgraphs, state and dynamic shapes."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.models import mismatch
from diff.diff_support import diff, litert
from formats.tflite.writer import ModelWriter
from harness import EXTENDED_MODELS, Ferrule, load_numbered, save_numbered
from runtime import graphs
from runtime.test_control_flow import VALUES, each_case


def check_stop(
    ferrule: Ferrule, arguments: list[Path], stop: int, folder: Path, *flags: object
) -> list[np.ndarray]:
    """Stop in one process and resume in another, and return the outputs."""
    ferrule.succeed("run", *arguments, "--to", stop, "--output", folder, *flags)
    resumed = ("--from", stop, "--resume", folder, "--output", folder)
    ferrule.succeed("run", arguments[0], *resumed, *flags)
    return load_numbered(folder, "output")


@each_case
def test_a_run_resumes_at_every_operator(
    model: ModelWriter, inputs: list[np.ndarray], ferrule: Ferrule, tmp_path: Path
) -> None:
    arguments = [model.save(tmp_path / "model.tflite"), *save_numbered(tmp_path, "input", inputs)]
    expected = ferrule.run(arguments[0], inputs, "--fetch", "all")
    for stop in range(len(model.graph.operators) + 1):
        outputs = check_stop(ferrule, arguments, stop, tmp_path / str(stop))
        assert mismatch(outputs, expected, 1e-6) is None, stop


def test_a_saved_variable_can_be_edited(ferrule: Ferrule, tmp_path: Path) -> None:
    model = graphs.accumulator().save(tmp_path / "model.tflite")
    ferrule.succeed("run", model, "zeros", "--to", 1, "--output", tmp_path)
    assert np.load(tmp_path / "variable_0.npy").tolist() == [10] * 4
    resume = ("run", model, "--from", 1, "--resume", tmp_path, "--output", tmp_path)
    np.save(tmp_path / "variable_0.npy", VALUES)
    ferrule.succeed(*resume)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), VALUES)
    np.save(tmp_path / "variable_0.npy", VALUES[:3])
    assert "is float32[3], and the model declares float32[4]" in ferrule.call(*resume).stderr


def test_a_signature_with_resized_inputs(ferrule: Ferrule, tmp_path: Path) -> None:
    x = np.linspace(0, 1, 7, dtype=np.float32)
    model = graphs.two_signatures().save(tmp_path / "model.tflite")
    arguments = [model, *save_numbered(tmp_path, "input", [np.array([True]), x])]
    flags = ("--signature", "second", "--shape", "x=7")
    (output,) = check_stop(ferrule, arguments, 1, tmp_path, *flags)
    np.testing.assert_allclose(output, np.tanh(x * x), atol=1e-6)
    assert diff(ferrule, *arguments, *flags)["ok"]
    (row,) = ferrule.json("bench", *arguments, *flags, "--runs", 1, "--profile")["results"]
    assert [step["ops"] for step in row["steps"]] == [[0], [1]]


@pytest.mark.full(target="tools")
@pytest.mark.parametrize("name", EXTENDED_MODELS)
def test_every_tool_on_the_corpus(
    name: str, ferrule: Ferrule, corpus: Path, tmp_path: Path
) -> None:
    arguments = [corpus / name / "model.tflite", *sorted((corpus / name).glob("input_*.npy"))]
    count = len(ferrule.json("inspect", arguments[0])["operators"])
    ferrule.succeed("run", *arguments, "--fetch", "all", "--output", tmp_path)
    expected = load_numbered(tmp_path, "output")
    for stop in (1, count // 2, count - 1):
        outputs = check_stop(ferrule, arguments, stop, tmp_path / str(stop))
        assert mismatch(outputs, expected, 2e-3 if "hybrid" in name else 1e-4) is None, stop

    # Only XNNPACK has the selfie model's custom operator. Its integers are not the reference's.
    kernels = "xnnpack" if name.endswith(("float32", "fp16")) else "reference"
    for candidate in (("--backend", "cpu"), ("--runner", litert(kernels))):
        report = diff(ferrule, *arguments, *candidate)
        assert report["ok"], report["verdict"]
    (row,) = ferrule.json("bench", *arguments, "--warmup", 0, "--runs", 1, "--profile")["results"]
    assert row["steps"]
