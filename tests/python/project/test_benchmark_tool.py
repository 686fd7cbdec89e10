"""The benchmark's comparisons and arithmetic, and one short run of it beside LiteRT."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import stream_report, summary, tables
from benchmarks.models import mismatch
from benchmarks.results import Ceilings, ModelResult, Results, Timing
from formats.onnx.models import parse
from harness import ROOT, Ferrule


@pytest.mark.parametrize(
    ("got", "want", "agrees"),
    [
        (np.float32([10, 0.0009]), np.float32([10, 0]), True),
        (np.float32([10, 0.0011]), np.float32([10, 0]), False),
        (np.float32([np.nan, 1]), np.float32([np.nan, 1]), True),
        (np.float32([np.nan, 1]), np.float32([1, 1]), False),
        (np.float32([np.inf, 2]), np.float32([np.inf, 1]), False),
        (np.int32([1_000_001]), np.int32([1_000_000]), False),
        (np.int8([-128]), np.int8([127]), False),
        (np.int8([1]), np.uint8([1]), False),
        (np.int8([[1]]), np.int8([1]), False),
    ],
)
def test_mismatch(got: np.ndarray, want: np.ndarray, agrees: bool) -> None:
    assert (mismatch([got], [want], 1e-4) is None) == agrees


def test_a_missing_output_is_a_mismatch() -> None:
    assert mismatch([], [np.zeros(1)], 1e-4) == "0 outputs, not 1"


def model(name: str, quantized: bool, **ms: float) -> ModelResult:
    return ModelResult(name, quantized, [Timing(key, 1, [value]) for key, value in ms.items()])


def results_of(*models: ModelResult) -> Results:
    versions = dict.fromkeys(["ferrule", "litert", "openvino"], "1")
    return Results("test", versions, [1], 1, 1.0, None, list(models))


def test_means_are_geometric_and_split_by_type() -> None:
    results = results_of(
        model("a", False, ferrule=1, litert=8, openvino=2),
        model("b", False, ferrule=2, litert=1, openvino=4),
        model("c", True, ferrule=1, litert=30),
        model("d", True, ferrule=3, litert=4),
    )
    assert summary.float_against_litert(results, 1) == ("2.00x over 2", True)
    assert summary.float_against_fastest(results, 1) == ("1.00x over 2", False)
    assert summary.quantized_capped(results, 1) == ("2.00x over 2", True)
    assert summary.quantized_below_cap(results, 1) == ("1.33x over 1", False)
    assert summary.every_model(results, 1) == ("3 of 4; worst 0.50x, b", False)


def test_a_model_that_only_the_peer_runs_is_a_loss() -> None:
    refused = model("a|b", False, litert=1)
    refused.timings.append(Timing("ferrule", 1, failure="no <LSTM>"))
    results = results_of(refused)
    assert summary.every_model(results, 1) == ("0 of 1; worst 0.00x, a|b", False)
    assert r"- a\|b, Ferrule: no \<LSTM\>" in tables.report(results)


def test_each_group_is_judged_by_its_own_peer_and_targets() -> None:
    results = results_of(
        model("plain", False, ferrule=1, litert=9),
        dataclasses.replace(model("lstm", False, ferrule=2, litert=1), group="extended"),
        dataclasses.replace(model("loop", False, ferrule=1, litert=8), group="extended"),
    )
    extended = results.only("extended")
    assert extended.peers == ["litert"]
    mean, worst, _ = (measure.judge(extended, 1) for measure in summary.EXTENDED_MEASURES)
    assert (mean, worst) == (("2.00x over 2", True), ("1 of 2; worst 0.50x, lstm", False))
    assert "1 of 1; worst 9.00x, plain" in tables.report(results)


def test_shares_of_the_ceilings() -> None:
    ceilings = Ceilings(float_gflops=100, int8_gops=200, memory_gb_per_s=10)
    assert ceilings.compute_share(25_000_000, False, ms=1, threads=1) == pytest.approx(0.5)
    assert ceilings.compute_share(25_000_000, True, ms=1, threads=2) == pytest.approx(0.125)
    assert ceilings.memory_share(4_000_000, ms=2) == pytest.approx(0.2)


def test_a_short_run_times_both_runtimes(ferrule: Ferrule, tmp_path: Path) -> None:
    saved = tmp_path / "results.json"
    command = [sys.executable, "-m", "benchmarks", "run", "examples", "--models", "float32"]
    command += ["--peers", "litert", "--threads", "1", "--rounds", "2", "--seconds", "0.01"]
    command += ["--ferrule", ferrule.path, "--cache", tmp_path, "--json", saved]
    text = subprocess.check_output(command, cwd=ROOT, text=True, timeout=120)

    results = Results.load(saved)
    (example,) = results.models
    assert (example.name, example.quantized) == ("resnet_float32", False)
    assert [timing.runtime for timing in example.timings] == ["ferrule", "litert"]
    for timing in example.timings:
        assert (timing.failure, timing.mismatch, len(timing.round_ms)) == (None, None, 2)
        assert min(timing.ms, timing.startup_ms, timing.memory_bytes) > 0
    assert text == tables.report(results) + "\n"


def test_the_cells_of_a_stream() -> None:
    ours, theirs = stream_report.Sample(4, 1, 30e6), stream_report.Sample(2, 1.5, 10e6)
    assert stream_report.timing_cells(ours, theirs) == ["4 / 2", "**0.50x**", "1 / 1.5", "30 / 10"]
    wanted = [np.float32([1, -50]), np.float32([0])]
    assert stream_report.difference([np.float32([2, -50]), np.float32([0])], wanted) == "2e-02"
    assert stream_report.difference(wanted[:1], wanted) == "other shapes"


def test_a_short_stream_beside_onnx_runtime(ferrule: Ferrule, tmp_path: Path) -> None:
    model = parse("g (float[1, 3, 48, n] x) => (float[1, 3, 48, n] y) { y = Abs(x) }")
    (tmp_path / "ppocr_rec.onnx").write_bytes(model.SerializeToString())
    setup = stream_report.Setup(tmp_path, ferrule.path.parents[1] / "python", rounds=1)
    name, threads, times, *_, error = stream_report.measure_stream("ppocr_rec", 1, setup)
    assert (name, threads, error) == ("ppocr_rec", "1", "0e+00")
    assert all(float(time) > 0 for time in times.split(" / "))


def test_the_sweep_times_an_operator_of_each_format(ferrule: Ferrule) -> None:
    places = [ROOT / "tests/python", ferrule.path.parents[1] / "python"]
    command = [sys.executable, "-m", "benchmarks.sweep", "^(ARG_MAX|RoiAlign) ", "--rounds", "1"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, places))}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode, "Left out" in done.stderr) == (0, False), done.stderr
    assert re.search(r"of ([2-9]|\d\d) cases take over 1.5 times", done.stdout)
