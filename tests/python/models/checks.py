"""Checks that hold for every whole model."""

from pathlib import Path

import numpy as np

from benchmarks.models import mismatch
from harness import Ferrule


def check_cpu_backend(
    ferrule: Ferrule,
    model: Path,
    inputs: list[np.ndarray],
    expected: list[np.ndarray],
    tolerance: float,
    isas: list[str],
) -> None:
    """Every instruction set is right, and its bits do not depend on the thread count."""
    assert isas
    for isa in isas:
        alone, shared = (ferrule.run(model, inputs, "--isa", isa, "--threads", n) for n in (1, 2))
        assert mismatch(alone, expected, tolerance) is None, isa
        same_bits = [a.tobytes() for a in alone] == [a.tobytes() for a in shared]
        assert same_bits, f"{isa} gives other bits on two threads"


def convolutions_on_fallback(ferrule: Ferrule, model: Path) -> list[int]:
    """The convolutions and dense layers that the cpu backend leaves to the reference."""
    heavy = {
        operator["index"]
        for operator in ferrule.json("inspect", model)["operators"]
        if operator["type"] in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED")
    }
    assert heavy
    (row,) = ferrule.json("bench", model, "--threads", 1, "--warmup", 0, "--runs", 1)["results"]
    return sorted(heavy.intersection(row["fallback_ops"]))
