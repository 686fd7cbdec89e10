"""Dynamic-range layers, wide softmaxes and look-ups, where random cases seldom or never go."""

from pathlib import Path

import numpy as np
import pytest

from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle
from formats.tflite.writer import SAME, ModelWriter, Quantization, TensorType
from harness import Ferrule, save_numbered

FLOATS = TensorType(np.float32)


def round_trip(shape: tuple[int, int], asymmetric: bool) -> ModelWriter:
    """A layer whose result is its own input, quantized and dequantized."""
    model = ModelWriter()
    identity = model.constant(np.eye(shape[1], dtype=np.int8), Quantization(1))
    operands = [model.input(np.float32, shape), identity, None]
    model.output(model.op("FULLY_CONNECTED", operands, asymmetric_quantize_inputs=asymmetric))
    return model


@pytest.mark.parametrize("asymmetric", [False, True])
def test_inputs_are_quantized_with_litert_bits(
    asymmetric: bool, litert: Oracle, engines: Engines
) -> None:
    rows = np.random.default_rng(0).normal(size=(300, 14)).astype(np.float32)
    # Steps of 1, with ties inside the last whole group of 8 and after it.
    below_half = np.nextafter(np.float32(0.5), np.float32(0))
    ties = [0.5, -0.5, 2.5, -2.5, below_half, -below_half]
    rows[0] = [200, -55, *ties, *ties] if asymmetric else [127, 0, *ties, *ties]
    rows[1] = 0
    model = round_trip(rows.shape, asymmetric)
    engines.expect(model, [rows], *litert.run(model.to_bytes(), [rows]))


@pytest.mark.parametrize("asymmetric", [False, True])
def test_extreme_rows_do_not_disturb_the_others(asymmetric: bool, engines: Engines) -> None:
    """LiteRT converts NaN and infinity to integers, which is undefined."""
    rows = np.zeros((5, 70), np.float32)
    rows[0, 3], rows[1, 69], rows[2, 0], rows[3, 5] = np.nan, np.nan, -np.inf, 1e-44
    rows[4, :2] = [255, 1] if asymmetric else [127, -1]
    expected = rows.copy()
    expected[:3] = np.nan
    engines.expect(round_trip(rows.shape, asymmetric), [rows], expected, tolerance=1e-43)


@pytest.mark.parametrize("scales", [[0.01], np.linspace(0.01, 0.02, 40)], ids=["one", "many"])
def test_dynamic_range_block_keeps_its_bits_when_fused_and_shared(
    scales: list[float], litert: Oracle, ferrule: Ferrule, isas: list[str], tmp_path: Path
) -> None:
    """A float depthwise layer, which is exact here, then a pointwise one with a shortcut."""
    rng = np.random.default_rng(0)
    image = rng.integers(-9, 9, (2, 21, 17, 40)).astype(np.float32)
    model = ModelWriter()
    source = model.input(np.float32, image.shape)
    window = {"padding": SAME, "stride_h": 1, "stride_w": 1}
    bias = model.constant(rng.integers(-9, 9, 40).astype(np.float32))
    taps = model.constant(rng.integers(-3, 3, (1, 3, 3, 40)).astype(np.float32))
    x = model.op("DEPTHWISE_CONV_2D", [source, taps, bias], depth_multiplier=1, **window)
    weights = model.constant(rng.integers(-127, 128, (40, 1, 1, 40), np.int8), Quantization(scales))
    x = model.op("RELU", [model.op("CONV_2D", [x, weights, bias], **window)])
    model.output(model.op("ADD", [x, source]))
    (expected,) = litert.run(model.to_bytes(), [image])
    path = model.save(tmp_path / "model.tflite")
    for isa, threads in [(isa, threads) for isa in isas for threads in (1, 5)]:
        (output,) = ferrule.run(path, [image], "--no-fallback", "--isa", isa, "--threads", threads)
        np.testing.assert_array_equal(output, expected, f"{isa} on {threads} threads")
    ferrule.succeed("diff", path)


def test_dynamic_range_batches_broadcast(engines: Engines) -> None:
    """LiteRT mixes up its scales with three batch axes, so NumPy multiplies exact rows instead."""
    rng = np.random.default_rng(0)
    left = rng.integers(-55, 200, (2, 1, 3, 4, 5)).astype(np.float32)
    left[..., :2] = [-55, 200]
    left *= 2.0 ** rng.integers(-3, 3, (2, 1, 3, 4, 1))
    right = rng.integers(-127, 128, (2, 2, 1, 5, 3), np.int8)
    model = ModelWriter()
    weights = model.constant(right, Quantization([1, 2, 4], 0, 4))
    operands = [model.input(np.float32, left.shape), weights]
    model.output(model.op("BATCH_MATMUL", operands, asymmetric_quantize_inputs=True))
    engines.expect(model, [left], left @ (right * [1, 2, 4]))


def test_int16_sums_follow_the_bias_without_the_option(engines: Engines) -> None:
    """LiteRT would read these int32 values as int64."""
    model = ModelWriter()
    source = model.input(np.int16, (1, 1), Quantization(1))
    weights = model.constant(np.array([[2], [3]], np.int8), Quantization(1))
    bias = model.constant(np.array([-7, 100], np.int32), Quantization(1))
    model.output(model.op("FULLY_CONNECTED", [source, weights, bias]))
    engines.expect(model, [np.array([[1000]], np.int16)], [1993, 3100])


@pytest.mark.parametrize(
    ("operator", "dtype", "length", "result", "expected"),
    [
        # 65536 / 5000 = 13.1, 32768 / 70000 = 0.47, and 16 * log(5000) = 136.3.
        ("SOFTMAX", np.int8, 5000, TensorType(np.int16, (), Quantization(2**-16, -32768)), -32755),
        ("SOFTMAX", np.int16, 70000, TensorType(np.int16, (), Quantization(2**-15)), 0),
        ("LOG_SOFTMAX", np.int8, 5000, TensorType(np.int8, (), Quantization(1 / 16, 127)), -9),
    ],
)
def test_flat_rows_that_overflow_litert_are_rounded_correctly(
    operator: str, dtype: type, length: int, result: TensorType, expected: int, engines: Engines
) -> None:
    model = ModelWriter()
    source = model.input(dtype, [length], Quantization(0.01))
    options = {"beta": 1.0} if operator == "SOFTMAX" else {}
    model.output(model.op(operator, [source], result, **options))
    engines.expect(model, [np.zeros(length, dtype)], np.full(length, expected))


def test_complex_casts_equal_litert(litert: Oracle, engines: Engines) -> None:
    model, inputs = ModelWriter(), []
    numbers = np.array([0, 2j, 1.75 - 3j, 100 + 1j], np.complex64)
    for dtype in (np.bool_, np.uint8, np.int32, np.int64, np.float16, np.float32, np.float64):
        for values, target in ((numbers, dtype), (numbers.real.astype(dtype), np.complex64)):
            inputs.append(values)
            model.output(model.op("CAST", [model.input(values.dtype, [4])], TensorType(target)))
    expected = [output.tolist() for output in litert.run(model.to_bytes(), inputs)]
    for engine, outputs in engines.run(model, inputs):
        assert [output.tolist() for output in outputs] == expected, engine


def bags(rows: list[int], positions: list[list[int]]) -> tuple[ModelWriter, list[np.ndarray]]:
    """The means of three bags of rows of [[1], [10]], with the weights 1, 2, 3 and so on."""
    weights = np.arange(1, len(rows) + 1, dtype=np.float32)
    inputs = [np.array(rows, np.int32), np.array(positions, np.int32), np.int32([3, 2]), weights]
    model = ModelWriter()
    operands = [model.input(values.dtype, values.shape) for values in inputs]
    operands.append(model.constant(np.array([[1], [10]], np.float32)))
    model.output(model.op("EMBEDDING_LOOKUP_SPARSE", operands, FLOATS, combiner=1))
    return model, inputs


def test_bags_may_come_in_any_order(engines: Engines) -> None:
    """LiteRT divides a bag again each time that it comes back to it."""
    engines.expect(*bags([0, 1, 1], [[2, 0], [0, 0], [2, 1]]), [10, 0, (1 + 30) / 4])


def look_up(row: int) -> tuple[ModelWriter, list[np.ndarray]]:
    model = ModelWriter()
    table = model.constant(np.ones((2, 3), np.float32))
    model.output(model.op("EMBEDDING_LOOKUP", [model.input(np.int32, [1]), table], FLOATS))
    return model, [np.array([row], np.int32)]


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (look_up(2), "outside the table"),
        (look_up(-1), "outside the table"),
        (bags([2], [[0, 0]]), "outside the table"),
        (bags([0], [[3, 0]]), "outside the shape"),
        (bags([0], [[-1, 0]]), "outside the shape"),
    ],
)
def test_a_bad_index_is_an_error(
    sample: tuple[ModelWriter, list[np.ndarray]], cause: str, ferrule: Ferrule, tmp_path: Path
) -> None:
    model, inputs = sample
    files = save_numbered(tmp_path, "input", inputs)
    result = ferrule.call("run", model.save(tmp_path / "model.tflite"), *files)
    assert result.returncode == 2
    assert "operator 0 (EMBEDDING_LOOKUP" in result.stderr
    assert cause in result.stderr
