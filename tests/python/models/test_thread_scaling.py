"""Asking for more threads must not make a model slower, even when there are no cores for them."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Ferrule

pytestmark = pytest.mark.full(target="timing")

ROUNDS = 5
# Room for the noise that is left in the best of several medians. A pool that spins against its
# own workers, or wakes them for a tiny step, loses a multiple.
ALLOWED_SLOWDOWN = 1.2

RUNS = {
    "anomaly_autoencoder_int8": 2000,
    "resnet8_float32": 200,
    "kws_dscnn_int8": 200,
    "blazeface_fp16": 50,
    "mobilenet_v2_224_int8": 15,
}


@pytest.fixture(params=["all cores", "one core"])
def affinity(request: pytest.FixtureRequest) -> Iterator[None]:
    """Child processes inherit it."""
    cores = os.sched_getaffinity(0)
    if request.param == "one core":
        os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


@pytest.mark.usefixtures("affinity")
@pytest.mark.parametrize("name", RUNS)
def test_more_threads_are_not_slower(ferrule: Ferrule, corpus: Path, name: str) -> None:
    model = corpus / name / "model.tflite"
    counts = range(1, 9)
    flags = ["--threads", ",".join(map(str, counts)), "--warmup", 2, "--runs", RUNS[name]]
    rounds = [ferrule.json("bench", model, *flags)["results"] for _ in range(ROUNDS)]
    best_ms = {
        threads: min(row["median_ms"] for row in rows)
        for threads, rows in zip(counts, zip(*rounds, strict=True), strict=True)
    }
    assert max(best_ms.values()) <= ALLOWED_SLOWDOWN * best_ms[1], best_ms
