"""Times the streams on Ferrule and on ONNX Runtime, and writes the table."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import tables
from benchmarks.models import load_arrays
from benchmarks.runtimes import ROOT

HEADER = (
    "stream",
    "threads",
    "Ferrule / ONNX Runtime, ms a call",
    "ratio",
    "the same at a repeated length",
    "peak MB",
    "difference",
)


class Sample(NamedTuple):
    """What stream_worker.py measures."""

    new_ms: float
    repeat_ms: float
    memory_bytes: float


class Setup(NamedTuple):
    models: Path
    package: Path
    """The folder from which `ferrule` is imported."""
    rounds: int


def run_worker(runtime: str, stream: str, threads: int, setup: Setup, outputs: Path) -> Sample:
    outputs.mkdir(exist_ok=True)
    arguments = [runtime, stream, setup.models.resolve(), str(threads), outputs]
    answer = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.stream_worker", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(setup.package.resolve())},
    )
    return Sample(**json.loads(answer))


def difference(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> str:
    """The largest error in any output, as a share of that output's peak."""
    if [array.shape for array in ours] != [array.shape for array in theirs]:
        return "other shapes"
    shares = [
        np.abs(np.subtract(a, b, dtype=float)).max() / (np.abs(b).max() or 1)
        for a, b in zip(ours, theirs, strict=True)
    ]
    return f"{np.max(shares):.0e}"


def timing_cells(ours: Sample, theirs: Sample) -> list[str]:
    def both(a: float, b: float) -> str:
        return f"{tables.number(a)} / {tables.number(b)}"

    return [
        both(ours.new_ms, theirs.new_ms),
        tables.ratio_cell(theirs.new_ms / ours.new_ms),
        both(ours.repeat_ms, theirs.repeat_ms),
        both(ours.memory_bytes / 1e6, theirs.memory_bytes / 1e6),
    ]


def measure_stream(stream: str, threads: int, setup: Setup) -> list[str]:
    """Every round starts new processes, since a runtime remembers the lengths that it has seen."""
    with tempfile.TemporaryDirectory() as name:
        outputs = {runtime: Path(name) / runtime for runtime in ("ferrule", "onnxruntime")}
        samples = [
            [run_worker(runtime, stream, threads, setup, path) for runtime, path in outputs.items()]
            for _ in range(setup.rounds)
        ]
        error = difference(*(load_arrays(path, "output") for path in outputs.values()))
    ours, theirs = (Sample(*medians) for medians in np.median(samples, axis=0))
    return [stream, str(threads), *timing_cells(ours, theirs), error]


def report(streams: Sequence[str], thread_counts: Sequence[int], setup: Setup) -> str:
    rows = [measure_stream(name, threads, setup) for name in streams for threads in thread_counts]
    return tables.table(HEADER, rows)
