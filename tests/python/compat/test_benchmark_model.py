"""ferrule_benchmark_model, as the scripts of benchmark_model's users call it."""

import csv
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from api import support
from formats.tflite.writer import ModelWriter, TensorType
from harness import Ferrule

TOOL = Ferrule.locate().path.with_name("ferrule_benchmark_model")
QUICK = ("--min_secs=0", "--warmup_min_secs=0")


def tool(*flags: str, model: Path = support.INT8_MODEL) -> subprocess.CompletedProcess[str]:
    command = [TOOL, f"--graph={model}", *QUICK, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def counts(*flags: str, model: Path = support.INT8_MODEL) -> list[int]:
    """The runs of the warm-up, and the timed ones."""
    result = tool(*flags, model=model)
    assert result.returncode == 0, result.stderr
    return [int(count) for count in re.findall(r"(?m)^INFO: count=(\d+)", result.stdout)]


def test_the_lines_that_scripts_parse() -> None:
    text = tool("--num_runs=30", "--num_threads=2", "--report_peak_memory_footprint=true").stdout
    timings = re.search(
        r"INFO: Inference timings in us: Init: (\d+), First inference: (\d+), "
        r"Warmup \(avg\): ([\d.e+]+), Inference \(avg\): ([\d.e+]+)\n",
        text,
    )
    warmup, timed = (
        {key: float(value) for key, value in re.findall(r"(\w+)=(\S+)", line)}
        for line in re.findall(r"count=.*", text)
    )
    assert (float(timings[2]), float(timings[4])) == (warmup["first"], timed["avg"])
    assert 0 < timed["min"] <= timed["p5"] <= timed["median"] <= timed["p95"] <= timed["max"]
    assert timed["min"] - 1 <= timed["avg"] <= timed["max"] + 1
    size = float(re.search(r"The input model file size \(MB\): (\S+)", text)[1])
    assert size == pytest.approx(support.INT8_MODEL.stat().st_size / 1e6, 1e-5)
    start, overall = map(float, re.search(r"\(MB\): init=(\S+) overall=(\S+)", text).groups())
    assert 0 < start <= overall < float(re.search(r"periodic monitoring: (\S+)", text)[1])
    assert "threads: 2" in text


def test_the_numbers_of_runs() -> None:
    assert counts() == [1, 50]
    assert counts("--warmup_runs=3", "--num_runs=7") == [3, 7]
    assert counts("--warmup_runs=0", "--num_runs=7") == [0, 7]
    assert counts("--warmup_runs=0", "--num_runs=1") == [0, 1]
    assert counts("--dry_run") == [0, 0]
    warmup, timed = counts("--num_runs=1", "--min_secs=0.2", "--warmup_min_secs=0.2")
    assert min(warmup, timed) > 10
    assert counts("--num_runs=10000000", "--max_secs=0.1")[1] < 100_000


@pytest.mark.parametrize("flag", ["--run_delay=0.05", "--run_frequency=20"])
def test_runs_are_paced(flag: str) -> None:
    start = time.monotonic()
    assert counts("--num_runs=6", flag) == [1, 6]
    assert time.monotonic() - start > 0.25


def test_inputs_get_their_shapes_ranges_and_files(tmp_path: Path) -> None:
    """The model fails at an index over 9."""
    model = ModelWriter()
    ids = model.input(np.int32, [1], name="ids:0")
    table = model.constant(np.ones(10, np.float32))
    model.output(model.op("GATHER", [table, ids], TensorType(np.float32, [1])))
    support.add_signature(model, "serve", {"ids": ids}, {"y": model.graph.outputs[0]})
    path = model.save(tmp_path / "model.tflite")
    shaped = ("--signature_to_run_for=serve", "--input_layer=ids", "--input_layer_shape=300")
    assert tool(*shaped, "--input_layer_value_range=ids,0,9", model=path).returncode == 0
    assert "GATHER" in tool(*shaped, "--input_layer_value_range=ids,0,10", model=path).stderr

    values = tmp_path / "ids.bin"
    from_file = f"--input_layer_value_files=ids::0:{values}"
    np.full(300, 9, np.int32).tofile(values)
    assert tool(*shaped, from_file, model=path).returncode == 0
    assert "has 1200 bytes" in tool(from_file, model=path).stderr
    np.full(300, 10, np.int32).tofile(values)
    assert "GATHER" in tool(*shaped, from_file, model=path).stderr


def test_one_of_several_signatures_must_be_chosen(tmp_path: Path) -> None:
    path = tmp_path / "counter.tflite"
    path.write_bytes(support.counter())
    result = tool("--list_signatures=true", model=path)
    assert (result.returncode, re.findall(r"Signature: (.*)", result.stdout)) == (
        1,
        ["add", "scale"],
    )
    assert counts("--signature_to_run_for=scale", model=path) == [1, 50]


def test_the_profile(tmp_path: Path) -> None:
    model = ModelWriter()
    model.output(model.op("SOFTMAX", [model.input(np.float32, [64, 64])], beta=1.0))
    model.graph.tensors[1].name = 'a,"b"\n\x1b'
    path = model.save(tmp_path / "model.tflite")
    text = tool("--enable_op_profiling=true", model=path).stdout
    assert re.search(r"Run Order =+\n\s+\[node type\].*\n\s+SOFTMAX\t.*100.000%", text)
    assert "\x1b" not in text
    table = tmp_path / "profile.csv"
    tool("--enable_op_profiling=true", f"--profiling_output_csv_file={table}", model=path)
    headings, row = list(csv.reader(table.read_text().splitlines()))[2:4]
    assert (row[0], len(row)) == ("SOFTMAX", len(headings))


def test_the_gpu() -> None:
    result = tool("--use_gpu=true", "--num_runs=2")
    assert "backend: vulkan" in result.stdout


def test_flags_that_change_nothing_are_accepted() -> None:
    assert counts("--use_xnnpack=true", "--use_nnapi=false", "--use_gpu=0", "--verbose") == [1, 50]


@pytest.mark.parametrize(
    "flag",
    [
        "--use_nnapi=true",
        "--xnnpack_force_fp16",
        "--external_delegate_path=libedgetpu.so",
        "--num_thread=2",
        "--num_runs",
        "--num_runs=many",
        "--min_secs=nan",
        "--use_gpu=perhaps",
        "model.tflite",
    ],
)
def test_other_flags_are_refused(flag: str) -> None:
    result = tool(flag)
    assert (result.returncode, result.stdout) == (1, "")
    assert flag in result.stderr
