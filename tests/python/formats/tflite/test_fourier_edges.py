"""Transforms at the ends of their sizes, against NumPy, and lengths that must be refused."""

from pathlib import Path

import numpy as np
import pytest

from formats.tflite.case import UNIT_ROUNDOFF
from formats.tflite.writer import ModelWriter, TensorType
from harness import Ferrule


def save_transform(shape: list[int], lengths: list[int], folder: Path) -> Path:
    model = ModelWriter()
    operands = [model.input(np.float32, shape), model.integers(lengths)]
    model.output(model.op("RFFT2D", operands, TensorType(np.complex64)))
    return model.save(folder / "model.tflite")


@pytest.mark.parametrize(
    ("shape", "lengths"),
    [
        ([2, 3], [1, 1]),
        ([2, 7, 3], [8, 1]),
        ([0, 4, 4], [4, 4]),
        ([3, 0], [4, 4]),
        # Minutes for a quadratic transform.
        ([1, 2**19], [1, 2**19]),
    ],
)
def test_equals_numpy(
    shape: list[int], lengths: list[int], ferrule: Ferrule, tmp_path: Path
) -> None:
    values = np.random.default_rng(1).uniform(-1, 1, shape).astype(np.float32)
    [actual] = ferrule.run(save_transform(shape, lengths, tmp_path), [values])
    expected = np.fft.rfft2(values.astype(np.float64), lengths)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, 2 * UNIT_ROUNDOFF, 1e-10)


@pytest.mark.parametrize(
    ("lengths", "exit_code", "cause"),
    [([1, 400], 3, "400 is not a power of two"), ([0, 4], 2, "at least 1"), ([4], 2, "[2]")],
)
def test_refuses_lengths(
    lengths: list[int], exit_code: int, cause: str, ferrule: Ferrule, tmp_path: Path
) -> None:
    result = ferrule.call("run", save_transform([4, 4], lengths, tmp_path), "zeros")
    assert result.returncode == exit_code, result.stderr
    assert cause in result.stderr
