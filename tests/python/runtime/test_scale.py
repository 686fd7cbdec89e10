"""Time and memory grow no faster than the job."""

from pathlib import Path

import numpy as np
import pytest

from formats.tflite.writer import ModelWriter
from harness import Ferrule


def chain(length: int, path: Path) -> Path:
    """Operators that fuse, that work in place and that are views, in turn."""
    model = ModelWriter()
    x = model.input(np.float32, [1, 16])
    shape, offset = model.integers([1, 16]), model.constant(np.full(16, 0.5, np.float32))
    links = [("ADD", [offset]), ("TANH", []), ("RESHAPE", [shape]), ("MUL", [offset])]
    for index in range(length):
        name, others = links[index % len(links)]
        x = model.op(name, [x, *others])
    model.output(x)
    return model.save(path)


def least_cost(ferrule: Ferrule, model: Path) -> np.ndarray:
    """Milliseconds to load, compile and run, and bytes of memory."""
    costs = []
    for _ in range(5):
        report = ferrule.json("bench", model, "--threads", 1, "--warmup", 0, "--runs", 1)
        (row,) = report["results"]
        time = row["load_ms"] + row["compile_ms"] + row["first_ms"]
        costs.append((time, report["peak_rss_bytes"] - report["idle_rss_bytes"]))
    return np.min(costs, axis=0)


@pytest.mark.full(target="timing")
def test_ten_times_the_operators(ferrule: Ferrule, tmp_path: Path) -> None:
    short, long = (chain(n, tmp_path / f"{n}.tflite") for n in (10_000, 100_000))
    time, memory = least_cost(ferrule, long) / least_cost(ferrule, short)
    assert time <= 15
    assert memory <= 15


@pytest.mark.full(target="timing")
@pytest.mark.parametrize("name", ["resnet8_float32", "resnet8_int8"])
def test_ten_times_the_batch(ferrule: Ferrule, corpus: Path, name: str) -> None:
    """Pairs of equally long timings, since a short run finds a quiet moment more easily."""

    def cost(batch: int) -> tuple[float, int]:
        flags = ["--threads", 1, "--shape", f"0={batch}x32x32x3", "--runs", 200 // batch]
        (row,) = ferrule.json("bench", corpus / name / "model.tflite", *flags)["results"]
        return row["median_ms"], row["arena_bytes"]

    ratios = np.median([np.divide(cost(10), cost(1)) for _ in range(99)], axis=0)
    assert np.all(ratios <= 11), ratios
