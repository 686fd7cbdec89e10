"""Times a prompt and the 64 tokens after it, on Ferrule, onnxruntime-genai and llama.cpp."""

import argparse
import json
import math
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.language.worker import NEW_TOKENS
from benchmarks.runtimes import ROOT

Measure = Callable[[int, int], list[float]]
"""From threads and a prompt's length: tokens a second for it and for new ones, and peak MB."""


def run_worker(runtime: str, folder: Path, threads: int, length: int) -> list[float]:
    arguments = map(str, (runtime, folder.resolve(), threads, length))
    answer = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.language.worker", *arguments],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": "build/release/python"},
    )
    return list(json.loads(answer))


def run_llama_bench(program: Path, model: Path, threads: int, length: int) -> list[float]:
    def speed(prompt: int, new: int, depth: int) -> float:
        flags = [
            "-m",
            model,
            "-t",
            threads,
            "-p",
            prompt,
            "-n",
            new,
            "-d",
            depth,
            "-r",
            2,
            "-o",
            "json",
        ]
        answer = subprocess.check_output([program, *map(str, flags)], stderr=subprocess.DEVNULL)
        return float(json.loads(answer)[0]["avg_ts"])

    return [speed(length, 0, 0), speed(0, NEW_TOKENS, length), math.nan]


def measure(runtimes: dict[str, Measure], threads: int, length: int, rounds: int) -> list[str]:
    turns = [[run(threads, length) for run in runtimes.values()] for _ in range(rounds)]
    prompt, new, memory = np.median(turns, axis=0).T

    def listed(values: np.ndarray) -> str:
        return " / ".join(tables.number(value) for value in values if not math.isnan(value))

    cells = [
        [listed(speeds), tables.ratio_cell(speeds[0] / speeds[1:].max())]
        for speeds in (prompt, new)
    ]
    return [str(length), str(threads), *cells[0], *cells[1], listed(memory)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.language", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="a model from onnxruntime-genai's builder")
    add("--llama", type=Path, nargs=2, metavar=("LLAMA_BENCH", "GGUF"), help="also time llama.cpp")
    add(
        "--prompts", type=int, nargs="+", default=[256, 2000], metavar="N", help="default: 256 2000"
    )
    add("--threads", type=int, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=int, default=3, help="processes for each runtime; default: 3")
    args = parser.parse_args()
    runtimes: dict[str, Measure] = {
        "Ferrule": partial(run_worker, "ferrule", args.folder),
        "onnxruntime-genai": partial(run_worker, "onnxruntime_genai", args.folder),
    }
    if args.llama:
        runtimes["llama.cpp"] = partial(run_llama_bench, *args.llama)
    rows = [
        measure(runtimes, threads, length, args.rounds)
        for length in args.prompts
        for threads in args.threads
    ]
    print(f"Each cell lists {' / '.join(runtimes)}. A ratio is to the fastest peer.\n")
    header = [
        "prompt",
        "threads",
        "prompt tokens a second",
        "ratio",
        "new tokens a second",
        "ratio",
        "peak MB",
    ]
    print(tables.table(header, rows))


if __name__ == "__main__":
    main()
