"""Runs other people's packages on both runtimes, and fails if their answers differ."""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.packages.programs import PROGRAMS, Answers
from benchmarks.packages.samples import ROOT

TOLERANCE = 1e-3
RUNTIMES = {"ferrule.onnxruntime": ["-m", "ferrule.onnxruntime"], "onnxruntime": []}


def run(program: str, runtime: str, models: Path) -> tuple[float, Answers]:
    """The seconds from the start of Python until the answers were saved, and those."""
    with tempfile.NamedTemporaryFile() as file:
        arguments = ["-m", "benchmarks.packages.programs", program, str(models), file.name]
        start = time.time()
        finished = subprocess.run(
            [sys.executable, *RUNTIMES[runtime], *arguments],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": "build/release/python", "ORT_DISABLE_TELEMETRY": "1"},
            capture_output=True,
            text=True,
        )
        if finished.returncode != 0:
            sys.exit(f"{program} failed on {runtime}:\n{finished.stderr}")
        used, answers = pickle.load(file)
        if used != runtime:
            sys.exit(f"{program} ran on {used}, and not on {runtime}")
        return Path(file.name).stat().st_mtime - start, answers


def error_of(ours: object, theirs: object) -> float:
    """For floats, the largest difference as a share of their peak."""
    if not isinstance(theirs, np.ndarray):
        return 0 if theirs and ours == theirs else np.inf
    if not isinstance(ours, np.ndarray) or (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return np.inf
    if theirs.dtype.kind != "f":
        return 0 if (ours == theirs).all() else np.inf
    return float(np.abs(ours - theirs).max() / (np.abs(theirs).max() or 1))


def measure(program: str, models: Path, rounds: int) -> tuple[list[str], bool]:
    """The table's row, and whether the answers agree."""
    turns = [[run(program, runtime, models) for runtime in RUNTIMES] for _ in range(rounds)]
    ours, theirs = (statistics.median(turn[i][0] for turn in turns) for i in range(2))
    (_, our_answers), (_, their_answers) = turns[-1]
    error = np.max([error_of(*pair) for pair in zip(our_answers, their_answers, strict=True)])
    seconds = f"{tables.number(ours)} / {tables.number(theirs)}"
    row = [program, seconds, tables.ratio_cell(theirs / ours), f"{error:.0e}" if error else "none"]
    return row, bool(error <= TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.packages", description=__doc__)
    add = parser.add_argument
    add("models", type=Path, help="what benchmarks.packages.prepare fills")
    add("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS), help="default: all")
    add("--rounds", type=int, default=3, help="processes for each runtime; default: 3")
    args = parser.parse_args()
    results = [measure(program, args.models.resolve(), args.rounds) for program in args.programs]
    header = ["program", "Ferrule / ONNX Runtime, seconds", "ratio", "difference"]
    print(tables.table(header, [row for row, _ in results]))
    if wrong := [row[0] for row, agrees in results if not agrees]:
        sys.exit(f"These gave other answers: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
