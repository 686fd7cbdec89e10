"""A benchmark that can be believed. No test here depends on how fast the machine is."""

import json
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from harness import Ferrule

from .support import EXAMPLE, EXAMPLE_MODEL, refusal


def test_times_fit_the_wall_clock(ferrule: Ferrule) -> None:
    start = time.monotonic()
    flags = ("--backend", "cpu,reference", "--threads", "1,2", "--runs", 20, "--warmup", 0)
    results = ferrule.json("bench", EXAMPLE_MODEL, *flags)["results"]
    wall_ms = 1000 * (time.monotonic() - start)

    rows = [(row["backend"], row["threads"], row["runs"]) for row in results]
    assert rows == [("cpu", 1, 20), ("cpu", 2, 20), ("reference", 1, 20), ("reference", 2, 20)]
    for row in results:
        assert min(row["load_ms"], row["compile_ms"], row["first_ms"]) > 0
        assert 0 < row["min_ms"] <= row["median_ms"] <= row["p90_ms"] <= row["p99_ms"]
        assert min(row["weight_bytes"], row["arena_bytes"]) > 0
    assert len({row["load_ms"] for row in results}) > 1
    timed_ms = sum(row["mean_ms"] * row["runs"] for row in results)
    assert wall_ms / 20 < timed_ms < wall_ms


def test_the_default_run_count_fills_a_few_seconds_at_most(ferrule: Ferrule) -> None:
    (row,) = ferrule.json("bench", EXAMPLE_MODEL, "--threads", 1)["results"]
    assert 100 < row["mean_ms"] * row["runs"] < 5000


def test_peak_memory_is_not_the_parents(ferrule: Ferrule) -> None:
    ballast = np.ones(400 << 20, np.uint8)
    report = ferrule.json("bench", EXAMPLE_MODEL, "--runs", 1)
    assert 0 < report["idle_rss_bytes"] <= report["peak_rss_bytes"] < ballast.nbytes / 2


def test_the_profile_covers_the_model(ferrule: Ferrule, tmp_path: Path) -> None:
    survey = ferrule.json("inspect", EXAMPLE_MODEL)
    flags = ("--runs", 5, "--profile", "--trace", tmp_path / "trace.json")
    steps = ferrule.json("bench", EXAMPLE_MODEL, *flags)["results"][0]["steps"]
    covered = sorted(
        pair for step in steps for pair in zip(step["ops"], step["types"], strict=True)
    )
    assert covered == [(op["index"], op["type"]) for op in survey["operators"]]
    assert sum(step["macs"] for step in steps) == survey["macs"]
    assert sum(step["share"] for step in steps) == pytest.approx(1)
    assert steps[0]["gflops"] == pytest.approx(2 * steps[0]["macs"] / steps[0]["median_ms"] / 1e6)

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    durations_us = [1000 * step["median_ms"] for step in steps]
    assert [event["dur"] for event in slices] == pytest.approx(durations_us, abs=0.002)
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(slices))
    assert "GFLOP/s" in ferrule.succeed("bench", EXAMPLE_MODEL, "--runs", 1, "--profile")


def test_non_finite_outputs_are_reported(ferrule: Ferrule, tmp_path: Path) -> None:
    np.save(tmp_path / "huge.npy", np.full((28, 28, 1), np.inf))
    args = ("bench", EXAMPLE / "resnet_float32.tflite", "--runs", 1, "--backend", "reference")
    assert ferrule.json(*args)["results"][0]["outputs_finite"]
    result = ferrule.call(*args, tmp_path / "huge.npy", "--json")
    assert not json.loads(result.stdout)["results"][0]["outputs_finite"]
    assert "not finite" in result.stderr


@pytest.mark.parametrize(
    "flags", [("--runs", 0), ("--runs", 10**9), ("--warmup", -1), ("--threads", "1,,2")]
)
def test_bad_counts(ferrule: Ferrule, flags: tuple[str, object]) -> None:
    assert flags[0].removeprefix("--") in refusal(ferrule, "bench", EXAMPLE_MODEL, *flags)
