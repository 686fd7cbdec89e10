"""What fp16 and a GPU's parallelism can do to a result."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pytest

import ferrule as package
from formats.tflite.writer import VALID, ModelWriter, TensorType
from harness import save_numbered
from runtime.graphs import choice
from vulkan.support import FLOAT_EXAMPLE, FP16, ValidatedFerrule, layer_norm, validation_variables


def advice(report: dict[str, object]) -> tuple[str, str]:
    return re.findall(r"(--keep-fp32) (\S+)$", str(report["verdict"]))[0]


def normalized(rows: np.ndarray, epsilon: float) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True, dtype=np.float64)
    return centred / np.sqrt((centred**2).mean(axis=1, keepdims=True) + epsilon)


@pytest.mark.parametrize("operator", ["MEAN", "AVERAGE_POOL_2D"])
def test_a_long_mean_is_summed_in_fp32(
    gpu: ValidatedFerrule, tmp_path: Path, operator: str
) -> None:
    model = ModelWriter()
    tens = model.op("RELU", [model.input(np.float32, (1, 112, 112, 4))])  # Stored as halves.
    result = TensorType(np.float32, (1, 1, 1, 4))
    if operator == "MEAN":
        model.output(model.op(operator, [tens, model.integers([1, 2])], result, keep_dims=True))
    else:
        window = {"filter_height": 112, "filter_width": 112, "stride_h": 1, "stride_w": 1}
        model.output(model.op(operator, [tens], result, padding=VALID, **window))
    image = np.full((1, 112, 112, 4), 10, np.float32)
    (mean,) = gpu.run(model.save(tmp_path / "mean.tflite"), [image], *FP16, "--no-fallback")
    assert mean.ravel().tolist() == [10] * 4


def test_diff_names_a_squaring_that_a_division_hides(gpu: ValidatedFerrule, tmp_path: Path) -> None:
    model = layer_norm(tmp_path / "norm.tflite")
    rows = np.random.default_rng(0).normal(size=(2, 64)).astype(np.float32)
    rows[0, 5] = 800
    np.save(tmp_path / "rows.npy", rows)
    (wrong,) = gpu.run(model, [rows], *FP16)
    assert np.isfinite(wrong).all()
    assert wrong[0, 5] == 0

    report = gpu.failed_diff(model, tmp_path / "rows.npy", *FP16)
    assert (report["cause"], report["first_bad_op"], report["keep_fp32"]) == ("operator", 2, [2])
    assert "operator 2 (MUL) overflows fp16" in report["verdict"]

    assert gpu.json("diff", model, tmp_path / "rows.npy", *FP16, *advice(report))["ok"]
    (cured,) = gpu.run(model, [rows], *FP16, *advice(report))
    np.testing.assert_allclose(cured, normalized(rows, 1e-5), rtol=4e-3, atol=1e-3)


def test_a_fused_norm_keeps_its_squares_in_fp32(gpu: ValidatedFerrule, tmp_path: Path) -> None:
    model = layer_norm(tmp_path / "norm.tflite", fuses=True)
    rows = np.random.default_rng(0).normal(size=(2, 64)).astype(np.float32) * 1000
    np.save(tmp_path / "rows.npy", rows)
    (result,) = gpu.run(model, [rows], *FP16)
    np.testing.assert_allclose(result, normalized(rows, 1e-5), rtol=1e-3, atol=1e-5)
    assert gpu.json("diff", model, tmp_path / "rows.npy", *FP16)["ok"]


@pytest.mark.parametrize(
    ("scale", "epsilon", "words", "kept"),
    [(1000, 1e-5, "overflows", "2:5"), (0, 1e-12, "underflows", "4:6")],
)
def test_one_piece_of_advice_cures_several_operators(
    gpu: ValidatedFerrule, tmp_path: Path, scale: float, epsilon: float, words: str, kept: str
) -> None:
    model = layer_norm(tmp_path / "norm.tflite", epsilon=epsilon)
    rows = np.random.default_rng(0).normal(size=(2, 64)).astype(np.float32)
    rows[0] *= scale
    np.save(tmp_path / "rows.npy", rows)
    report = gpu.failed_diff(model, tmp_path / "rows.npy", *FP16)
    assert f"{words} fp16" in report["verdict"]
    assert advice(report) == ("--keep-fp32", kept)
    assert gpu.json("diff", model, tmp_path / "rows.npy", *FP16, *advice(report))["ok"]


def test_an_overflow_in_a_branch_is_cured_through_its_caller(
    gpu: ValidatedFerrule, tmp_path: Path
) -> None:
    model = choice(same_shapes=True).save(tmp_path / "choice.tflite")
    inputs = save_numbered(tmp_path, "input", [np.array([True]), np.float32([1, 2, 3, 300])])
    flags = (*FP16, "--no-fallback")
    report = gpu.failed_diff(model, *inputs, *flags)
    assert (report["first_bad_op"], report["ops"][0]["inner_op"]) == (0, 0)
    assert gpu.json("diff", model, *inputs, *flags, *advice(report))["ok"]


def test_an_overflow_is_saved_as_one_operator(gpu: ValidatedFerrule, tmp_path: Path) -> None:
    flags = ("uniform:0:1000", *FP16, "--assign", "6=cpu", "--reduce", tmp_path / "piece")
    saved = gpu.failed_diff(layer_norm(tmp_path / "norm.tflite"), *flags)["reproducer"]
    assert (saved["begin"], saved["end"]) == (2, 3)


def test_fp16_has_bounds_of_its_own(gpu: ValidatedFerrule) -> None:
    report = gpu.json("diff", FLOAT_EXAMPLE, *FP16, "--trials", 2)
    assert report["keep_fp32"] == []
    assert {op["status"] for op in report["ops"]} == {"ok"}
    # Far beyond any rounding of float32, and still held to a bound of the same order.
    first = report["ops"][0]
    assert 1e-5 < first["isolated_error"] <= first["bound"] < 20 * first["isolated_error"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_hundred_runs_give_identical_bytes(
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    capfd: pytest.CaptureFixture[str],
    precision: str,
) -> None:
    for name, value in validation_variables(tmp_path).items():
        monkeypatch.setenv(name, value)
    program = package.load(FLOAT_EXAMPLE).compile("vulkan", precision=precision, fallback=False)
    image, other = np.random.default_rng(0).random((2, 1, 28, 28, 1), np.float32)
    digests = set()
    for run in range(100):
        if run % 10 == 0:  # Leaves other values in the arena.
            assert hashlib.sha256(program(other)[0]).digest() not in digests
        digests.add(hashlib.sha256(program(image)[0]).digest())
    assert len(digests) == 1
    assert "Validation" not in capfd.readouterr().out
