"""`devices`, `inspect`, `bench`, `diff` and staged runs with a GPU."""

import json
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import ferrule as package
from formats.tflite.writer import SAME, ModelWriter, TensorType
from harness import Ferrule
from runtime.graphs import loop
from vulkan.support import FLOAT_EXAMPLE, FP16, INT8_EXAMPLE, ONE_RUN, VULKAN, ValidatedFerrule


@pytest.fixture
def divided(tmp_path: Path) -> Path:
    """0 CONV_2D, 1 CUMSUM, 2 RELU, 3 CUMSUM. No GPU kernel does a CUMSUM."""
    model = ModelWriter()
    weights = model.constant(np.random.default_rng(0).normal(size=(16, 3, 3, 16)).astype("f4"))
    x = model.input(np.float32, (1, 32, 32, 16))
    operands = [x, weights, model.constant(np.zeros(16, np.float32))]
    result = TensorType(np.float32, (1, 32, 32, 16))
    x = model.op("CONV_2D", operands, result, padding=SAME, stride_h=1, stride_w=1)
    x = model.op("RELU", [model.op("CUMSUM", [x, model.integers(3)], exclusive=False)])
    model.output(model.op("CUMSUM", [x, model.integers(3)], exclusive=False))
    return model.save(tmp_path / "divided.tflite")


@pytest.fixture
def software(gpu: ValidatedFerrule) -> tuple[str, int]:
    """The flag that chooses the software GPU, which the set-up installs."""
    return "--device", next(g["index"] for g in gpu.json("devices")["gpus"] if g["software"])


def test_a_software_gpu_is_labelled(
    gpu: ValidatedFerrule, software: tuple[str, int], tmp_path: Path
) -> None:
    assert re.search(rf"GPU {software[1]}: .*software", gpu.succeed("devices"))
    files = ("--html", tmp_path / "page.html", "--trace", tmp_path / "trace.json")
    result = gpu.call("bench", FLOAT_EXAMPLE, "--assign", "0=vulkan", *software, *ONE_RUN, *files)
    assert "emulates this GPU" in result.stderr
    for text in (result.stdout, files[1].read_text(), files[3].read_text()):
        assert "software GPU" in text


def test_the_cpu_works_without_a_gpu(ferrule: Ferrule, tmp_path: Path) -> None:
    no_driver = {**os.environ, "VK_ICD_FILENAMES": str(tmp_path / "absent.json")}
    (tmp_path / "libvulkan.so.1").touch()
    (tmp_path / "libvulkan.so").touch()
    no_loader = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    for env in (no_driver, no_loader):
        devices = json.loads(ferrule.call("devices", "--json", env=env).stdout)
        assert (devices["backends"], devices["gpus"]) == (["cpu", "reference"], [])
        assert ferrule.call("inspect", FLOAT_EXAMPLE, env=env).returncode == 0
        refused = ferrule.call("bench", FLOAT_EXAMPLE, "--backend", "cpu,vulkan", env=env)
        assert (refused.returncode, refused.stdout) == (3, "")
        assert "vulkan" in refused.stderr.lower()


def test_one_table_has_the_cpu_and_the_gpu(gpu: ValidatedFerrule, tmp_path: Path) -> None:
    image = np.random.default_rng(0).random((1, 28, 28, 1), np.float32)
    np.save(tmp_path / "image.npy", image)
    bench = ("bench", FLOAT_EXAMPLE, tmp_path / "image.npy", "--backend", "cpu,vulkan", *ONE_RUN)
    rows = gpu.json(*bench, "--threads", "1,2", "--precision", "fp16")["results"]
    assert [(r["backend"], r["threads"]) for r in rows] == [("cpu", 1), ("cpu", 2), ("vulkan", 2)]
    (expected,) = gpu.run(FLOAT_EXAMPLE, [image], "--backend", "reference")
    for row, flags in zip(rows, [(), (), FP16], strict=True):
        error = np.abs(gpu.run(FLOAT_EXAMPLE, [image], *flags)[0].astype(float) - expected).max()
        assert row["reference_error"] == pytest.approx(error)
        assert row["reference_relative_error"] == pytest.approx(error / expected.max())
    assert rows[2]["reference_error"] > 10 * rows[0]["reference_error"]

    table = gpu.succeed("bench", INT8_EXAMPLE, *bench[3:], "--threads", "1,2")
    assert "vs reference" in table
    assert re.findall(r"(?m)^ +(\w+) .* identical$", table) == ["cpu", "cpu", "vulkan"]


def test_the_profile_has_a_row_for_each_kernel(gpu: ValidatedFerrule) -> None:
    (row,) = gpu.json("bench", FLOAT_EXAMPLE, *VULKAN, *ONE_RUN, "--profile")["results"]
    *kernels, transfers = row["steps"]
    assert sorted(op for step in kernels for op in step["ops"]) == list(range(15))
    assert len(kernels) >= 9
    assert all(step["median_ms"] > 0 for step in kernels if step["macs"])
    assert (transfers["ops"], transfers["bytes"]) == ([], 4 * (28 * 28 + 10))
    assert sum(step["share"] for step in row["steps"]) == pytest.approx(1)


def test_each_tool_says_what_ran_where(gpu: ValidatedFerrule, divided: Path) -> None:
    moved = gpu.json("inspect", divided, *VULKAN)["backends"][0]["fallback"]
    assert [op["index"] for op in moved] == [1, 2, 3]
    assert moved[1]["backend"] == "cpu"
    assert "transfers" in moved[1]["reason"]
    (row,) = gpu.json("bench", divided, *VULKAN, *ONE_RUN)["results"]
    assert (row["fallback_ops"], row["fallback"]) == ([1, 2, 3], moved)
    assert row["reference_relative_error"] < 1e-5
    assert f"RELU (2): {moved[1]['reason']}" in gpu.succeed("bench", divided, *VULKAN, *ONE_RUN)
    assert "on cpu" in gpu.json("diff", divided, *VULKAN)["ops"][2]["note"]

    refused = gpu.call("run", divided, "zeros", *VULKAN, "--no-fallback")
    assert refused.returncode == 3
    assert re.findall(r"operator (\d+)", refused.stderr) == ["1", "3"]


def test_dynamic_shapes_stay_off_the_gpu(gpu: ValidatedFerrule, tmp_path: Path) -> None:
    model = loop(grows=True).save(tmp_path / "loop.tflite")
    (moved,) = gpu.json("inspect", model, *VULKAN)["backends"][0]["fallback"]
    assert (moved["type"], moved["reason"]) == ("TANH", "its shapes are known only during a run")
    values = np.float32([0.1, 0.2, 0.3, 0.4])
    result, _ = gpu.run(model, [np.int32(1), values], *VULKAN)
    np.testing.assert_allclose(result, np.tanh([*values, *(2 * values)]), rtol=1e-6)


def test_the_limit_on_memory_counts_the_gpus(gpu: ValidatedFerrule) -> None:
    refused = gpu.call("run", FLOAT_EXAMPLE, "zeros", *VULKAN, "--max-memory", "16K")
    assert refused.returncode == 2
    assert "limit on memory" in refused.stderr


def test_operators_run_where_they_are_assigned(gpu: ValidatedFerrule) -> None:
    flags = ("--assign", "CONV_2D=vulkan", "--assign", "2:15=cpu", "--assign", "14=reference")
    (row,) = gpu.json("bench", INT8_EXAMPLE, *flags, *ONE_RUN, "--profile")["results"]
    places = {op: step["backend"] for step in row["steps"] for op in step["ops"]}
    assert [places[op] for op in range(15)] == ["vulkan"] * 2 + ["cpu"] * 12 + ["reference"]
    assert row["reference_error"] == 0
    for wrong in ("LSTM=cpu", "15=cpu", "0=npu", "0"):
        assert gpu.call("run", INT8_EXAMPLE, "zeros", "--assign", wrong).returncode == 2


@pytest.mark.parametrize("model", [FLOAT_EXAMPLE, INT8_EXAMPLE], ids=["float32", "int8"])
def test_diff_tests_each_operator(gpu: ValidatedFerrule, model: Path) -> None:
    report = gpu.json("diff", model, *VULKAN)
    assert [op["status"] for op in report["ops"]] == ["ok"] * 15
    assert all(op["cumulative_error"] is not None for op in report["ops"])


def test_a_run_stops_and_resumes(gpu: ValidatedFerrule, tmp_path: Path) -> None:
    def run(name: str, *flags: object) -> Path:
        gpu.succeed("run", INT8_EXAMPLE, *flags, "--output", tmp_path / name)
        return tmp_path / name

    expected = run("reference", "random", "--backend", "reference", "--fetch", 2)
    state = run("state", "random", *VULKAN, "--to", 6, "--fetch", 2)
    assert np.array_equal(np.load(state / "op_2.npy"), np.load(expected / "op_2.npy"))
    resumed = run("resumed", *VULKAN, "--from", 6, "--resume", state)
    assert np.array_equal(np.load(resumed / "output_0.npy"), np.load(expected / "output_0.npy"))


def test_pipelines_are_kept_where_the_user_says(gpu: ValidatedFerrule, tmp_path: Path) -> None:
    variables = {**gpu.variables, "XDG_CACHE_HOME": str(tmp_path)}
    run = ("run", FLOAT_EXAMPLE, "zeros", "--assign", "0=vulkan")
    ValidatedFerrule(gpu.path, variables).succeed(*run, "--cache-dir", "")
    assert not (tmp_path / "ferrule").exists()
    ValidatedFerrule(gpu.path, variables).succeed(*run)
    gpu.succeed(*run, "--cache-dir", tmp_path / "other")
    assert list((tmp_path / "ferrule").iterdir())
    assert list((tmp_path / "other").iterdir())


def test_the_python_package_takes_the_same_options(tmp_path: Path) -> None:
    gpus = package.devices().gpus
    device = next(index for index, found in enumerate(gpus) if found.kind == "software")
    program = package.load(FLOAT_EXAMPLE).compile(
        "vulkan",
        device=device,
        precision="fp16",
        keep_fp32=[0],
        assign={range(2, 14): "cpu", "SOFTMAX": "reference"},
        cache_dir=tmp_path,
    )
    assert gpus[device].name in program.isa
    assert pickle.loads(pickle.dumps(program)).fallback_ops == list(range(2, 15))
    errors = [op.isolated_error for op in package.diff(program).ops]
    assert errors[0] < 1e-5 < errors[1]
    report = package.bench(program, warmup=0, runs=1)
    assert "software" in str(report)
    assert report.results[0].fallbacks[-1].backend == "reference"
    assert 0 < report.results[0].reference_relative_error < 1e-2
    with pytest.raises(package.InvalidArgumentError, match="fp32 or fp16"):
        program.model.compile("vulkan", precision="half")
