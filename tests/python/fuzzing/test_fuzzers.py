"""Runs the programs of tests/fuzz from seeds that it writes.

By default each makes a short pass that is the same every time. With FUZZ_SECONDS each runs that
long, and keeps what it learns in FUZZ_CORPUS for the next time.
"""

import hashlib
import os
import re
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest

from fuzzing import data_seeds, onnx_seeds, paddle_seeds, tflite_seeds
from harness import ROOT, SANITIZED

pytestmark = pytest.mark.full(target="sanitized-inputs")

KEPT = Path(os.environ.get("FUZZ_CORPUS") or ROOT / "build/fuzz")


@dataclass(frozen=True)
class Target:
    program: str
    seeds: Callable[[], Iterable[bytes]]
    # In the short pass, after the seeds.
    mutations: int


TARGETS = {
    "tflite": Target("model", tflite_seeds.seeds, 3_000),
    "onnx": Target("model", onnx_seeds.seeds, 2_000),
    "ort": Target("model", onnx_seeds.ort_seeds, 2_000),
    "paddle": Target("model", paddle_seeds.seeds, 2_000),
    "paddle_parameters": Target("paddle", paddle_seeds.with_parameters, 3_000),
    "metadata": Target("metadata", data_seeds.metadata, 3_000),
    "array": Target("array", data_seeds.arrays, 5_000),
    "media": Target("media", data_seeds.media, 3_000),
    "text": Target("text", data_seeds.texts, 5_000),
}

# No input is over 16 KiB, and the largest allocation that one may rightly ask for is 64 MiB.
LIMITS = (
    "-max_len=16384",
    "-malloc_limit_mb=80",
    "-rss_limit_mb=2048",
    "-timeout=60",
    "-print_funcs=0",
)


@pytest.mark.parametrize("name", TARGETS)
def test_fuzzer_finds_nothing(name: str, tmp_path: Path) -> None:
    target = TARGETS[name]
    program = SANITIZED / f"{target.program}_fuzzer"
    assert program.is_file(), f"{program} does not exist: run `make build-fuzzers`"
    seeds = set(target.seeds())
    assert seeds
    for seed in seeds:
        (tmp_path / hashlib.sha1(seed).hexdigest()).write_bytes(seed)

    if seconds := os.environ.get("FUZZ_SECONDS"):
        (KEPT / name).mkdir(parents=True, exist_ok=True)
        flags = [f"-max_total_time={seconds}", KEPT / name]
    else:
        KEPT.mkdir(parents=True, exist_ok=True)
        flags = ["-seed=1", "-reload=0", f"-runs={len(seeds) + target.mutations}"]
    command = [program, *LIMITS, f"-artifact_prefix={KEPT / name}-", *flags, tmp_path]
    with (KEPT / f"{name}.log").open("w+", errors="replace") as log:
        exit_code = subprocess.run(command, stderr=log).returncode
        log.seek(0)
        ending = "".join(log.readlines()[-100:])
    assert exit_code == 0, ending
    assert re.search(r"^Done \d+ runs", ending, re.MULTILINE), ending
