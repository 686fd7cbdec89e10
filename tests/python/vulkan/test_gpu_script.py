"""benchmarks/gpu, which checks and times a GPU on another machine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.gpu.networks import NETWORKS
from benchmarks.gpu.to_tflite import to_tflite
from benchmarks.models import UNTRAINED_TOLERANCE, mismatch
from formats.tflite.litert import Oracle
from harness import ROOT, TIMEOUT_SECONDS, Ferrule
from vulkan.support import MESSAGE, ValidatedFerrule


def script(*args: object, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", *map(str, args)],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env={**os.environ, **variables},
        timeout=TIMEOUT_SECONDS,
    )


# The published costs of the two networks are 0.30 and 4.09 G multiply-accumulates.
@pytest.mark.parametrize(("name", "macs"), [("mobilenet_v2", 0.301e9), ("resnet50", 4.09e9)])
def test_litert_reads_the_generated_network(
    ferrule: Ferrule, litert: Oracle, tmp_path: Path, name: str, macs: float
) -> None:
    layers, model = NETWORKS[name](), tmp_path / "model.tflite"
    model.write_bytes(to_tflite(layers, 224))
    assert ferrule.json("inspect", model)["macs"] == pytest.approx(macs, rel=3e-3)

    model.write_bytes(to_tflite(layers, 32))
    image = np.random.default_rng(0).uniform(-1, 1, (1, 32, 32, 3)).astype(np.float32)
    expected = litert.run(model.read_bytes(), [image])
    assert mismatch(ferrule.run(model, [image]), expected, UNTRAINED_TOLERANCE) is None
    assert 0.1 < expected[0].std() < 100


def test_a_bundle_runs_on_its_own_libraries(ferrule: Ferrule, tmp_path: Path) -> None:
    assert script("bundle", tmp_path / "first", "--ferrule", ferrule.path).returncode == 0
    folder = (tmp_path / "first").rename(tmp_path / "moved away")
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 32 * 2**20
    result = Ferrule(folder / "ferrule").call("devices", env={**os.environ, "LD_DEBUG": "libs"})
    assert "vulkan" in result.stdout
    for library in ("libfmt", "libvulkan"):
        assert f"calling init: {folder}/lib/{library}" in result.stderr


def test_a_machine_without_a_gpu_is_an_error(ferrule: Ferrule, tmp_path: Path) -> None:
    result = script("run", "--ferrule", ferrule.path, VK_ICD_FILENAMES=str(tmp_path / "absent"))
    assert result.returncode == 2
    assert "vulkan" in result.stderr.lower()


@pytest.mark.full(target="gpu")
def test_the_script_checks_and_times(gpu: ValidatedFerrule, tmp_path: Path) -> None:
    small = ("--network", "mobilenet_v2", "--image-size", 32, "--runs", 1)
    results = tmp_path / "results.json"
    result = script("run", "--ferrule", gpu.path, *small, "--json", results, **gpu.variables)
    assert result.returncode == 0, result.stdout + result.stderr
    assert not MESSAGE.search(result.stdout)
    report = json.loads(results.read_text())
    assert len(report["checks"]) >= 6
    assert ("say nothing" in result.stdout) == report["software_gpu"]
    cpu, single, half = report["timings"]["mobilenet_v2"][:3]
    assert max(cpu["error"], single["error"]) < 1e-4 < half["error"]
