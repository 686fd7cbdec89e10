"""bench and diff, and what a call costs."""

import statistics
import time

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import ferrule
from api import support
from api.support import X


def on_ferrule(model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
    return ferrule.load(model).compile()(*inputs)


def with_a_wrong_mul(model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
    parsed = schema.ModelT.InitFromPackedBuf(model)
    codes = [parsed.operatorCodes[op.opcodeIndex] for op in parsed.subgraphs[0].operators]
    error = any(code.builtinCode == schema.BuiltinOperator.MUL for code in codes)
    return [output + error for output in on_ferrule(model, inputs)]


def test_bench_gives_a_row_for_each_backend_and_thread_count() -> None:
    before = time.perf_counter()
    report = ferrule.bench(
        support.affine(), backend=["cpu", "reference"], threads=[1, 2], warmup=0, runs=5
    )
    elapsed_ms = (time.perf_counter() - before) * 1000
    rows = [(row.backend, row.threads, row.runs) for row in report.results]
    assert rows == [("cpu", 1, 5), ("cpu", 2, 5), ("reference", 1, 5), ("reference", 2, 5)]
    assert all(0 < row.min_ms <= row.median_ms <= row.p99_ms for row in report.results)
    assert sum(row.mean_ms * row.runs for row in report.results) < elapsed_ms
    assert len(str(report).splitlines()) == 5


def test_bench_takes_a_programs_options_and_the_inputs() -> None:
    program = ferrule.load(support.affine()).compile(optimize=False, shapes={"x": (3, 2)})
    (row,) = ferrule.bench(program, {"x": X.T + np.inf}, warmup=0, runs=3, profile=True).results
    assert [step.types for step in row.steps] == [["ADD"], ["MUL"], ["SUB"]]
    assert not row.outputs_finite


def test_diff_passes_a_right_backend_and_a_right_runner() -> None:
    for options in ({"backend": "cpu"}, {"runner": on_ferrule}):
        report = ferrule.diff(support.affine(), [X], **options)
        assert report and (report.cause, report.first_bad_op) == (None, None)
        assert [(op.type, op.status) for op in report.ops] == [
            (name, "ok") for name in ("ADD", "MUL", "SUB")
        ]


def test_diff_names_a_runners_bad_operator() -> None:
    report = ferrule.diff(ferrule.load(support.affine()), X, runner=with_a_wrong_mul)
    assert not report and (report.cause, report.first_bad_op) == ("operator", 1)
    bad = report.ops[1]
    assert (bad.status, bad.isolated_error, bad.worst.actual - bad.worst.expected) == ("fail", 1, 1)
    assert ferrule.diff(support.affine(), [X], runner=with_a_wrong_mul, atol=1.5).ok


@pytest.mark.parametrize(
    ("runner", "message"),
    [(lambda *_: 1 / 0, "ZeroDivisionError"), (lambda *_: [], "0 outputs"), (print, "NoneType")],
)
def test_diff_reports_a_runner_that_fails(runner: object, message: str) -> None:
    report = ferrule.diff(support.affine(), runner=runner)
    assert not report.ok and message in report.runner_error


def test_ctrl_c_in_a_runner_ends_the_diff() -> None:
    def runner(*_: object) -> None:
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ferrule.diff(support.affine(), runner=runner)


def test_diff_measures_a_quantized_twin() -> None:
    image = support.picture(support.EXAMPLE / "images/bag.png")
    report = ferrule.diff(support.FLOAT_MODEL, [image], candidate=support.INT8_MODEL)
    losses = [op.quantization for op in report.ops if op.quantization]
    assert losses and all(1 <= loss.levels <= 256 for loss in losses)


@pytest.mark.full(target="timing")
@pytest.mark.parametrize("make_model", [support.affine, support.three_outputs])
def test_a_call_adds_under_five_microseconds(make_model: object) -> None:
    program = ferrule.load(make_model()).compile(threads=1)
    inputs = [X] * len(program.inputs)
    native_us = ferrule.bench(program, inputs).results[0].median_ms * 1000

    def microseconds_per_call() -> float:
        # The run stays on this thread, so its clock leaves out only what other processes take.
        before = time.thread_time()
        for _ in range(1000):
            program(*inputs)
        return (time.thread_time() - before) * 1000

    added_us = statistics.median(microseconds_per_call() for _ in range(101)) - native_us
    print(f"a call adds {added_us:.2f} microseconds to {native_us:.2f}")
    assert added_us < 5
