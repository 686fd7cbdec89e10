"""Where a float16 model rounds to half precision, and where it does not."""

import numpy as np
import onnx
import pytest

import ferrule
from formats.onnx.models import load, noise, oracle, parse

# 2048 + 1 lies halfway between two float16 values, and rounds to the even one, 2048.
LARGE, ONE = np.float16([[2048, 2048]]), np.float16([[1, 1]])
ROUND_TRIP = """g (float16[1, 2] a, float16[1, 2] b) => (float16[1, 2] y)
    <int64[2] column = {2, 1}> {
    sum = Add(a, b)
    BETWEEN
    y = Sub(between, a) }"""
MOVES = "turned = Reshape(sum, column)  between = Transpose(turned)"
CASTS = "wide = Cast <to = 1> (sum)  between = Cast <to = 10> (wide)"


def round_trip(between: str) -> ferrule.Model:
    return load(parse(ROUND_TRIP.replace("BETWEEN", between)))


@pytest.mark.parametrize("between", ["between = Identity(sum)", MOVES])
def test_results_stay_in_float32_between_operators(between: str) -> None:
    (y,) = round_trip(between).compile()(LARGE, ONE)
    np.testing.assert_array_equal(y, ONE, strict=True)


def test_a_cast_in_the_file_rounds() -> None:
    (y,) = round_trip(CASTS).compile()(LARGE, ONE)
    np.testing.assert_array_equal(y, 0 * ONE, strict=True)


def test_every_operator_rounds_without_optimization() -> None:
    (y,) = round_trip(MOVES).compile(optimize=False)(LARGE, ONE)
    np.testing.assert_array_equal(y, 0 * ONE, strict=True)


def test_a_stop_rounds_what_crosses_it() -> None:
    execution = round_trip(MOVES).compile().start(LARGE, ONE)
    execution.run_to(1)
    np.testing.assert_array_equal(execution.fetch("sum"), LARGE, strict=True)
    execution.run_from(1)
    np.testing.assert_array_equal(execution.output(0), 0 * ONE, strict=True)


def block(dtype: type[np.floating]) -> tuple[onnx.ModelProto, np.ndarray]:
    """A residual block and a classifier, with the same values in either type."""
    text = """g (TYPE[1, 16, 12, 12] x) => (TYPE[1, 40] y) {
        first = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
        active = Relu(first)
        second = Conv(active, w2)
        sum = Add(second, x)
        mean = GlobalAveragePool(sum)
        row = Flatten(mean)
        y = Gemm <transB = 1> (row, w3) }"""
    shapes = {"w1": (32, 16, 3, 3), "b1": (32,), "w2": (16, 32, 1, 1), "w3": (40, 16)}
    weights = {
        name: np.float16(noise(*shape, seed=seed) / 8).astype(dtype)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    name = "float16" if dtype == np.float16 else "float"
    x = np.float16(noise(1, 16, 12, 12, seed=9)).astype(dtype)
    return parse(text.replace("TYPE", name), weights=weights), x


def test_a_float16_model_fuses_as_its_twin_does() -> None:
    def kernels(dtype: type[np.floating]) -> list[str]:
        model, x = block(dtype)
        (row,) = ferrule.bench(load(model), [x], runs=1, warmup=0, profile=True).results
        return [step.kernel for step in row.steps]

    whole, half = kernels(np.float32), kernels(np.float16)
    # One conversion at each end.
    assert len(half) <= len(whole) + 2, half


def test_only_the_output_is_rounded() -> None:
    (exact,) = oracle(*block(np.float32))
    model, x = block(np.float16)
    program = load(model).compile()
    np.testing.assert_allclose(program(x)[0], exact, rtol=2**-11, atol=1e-6)
    assert ferrule.diff(program, [x]).ok


@pytest.mark.parametrize("rows", [1, 7])
def test_the_weights_of_a_decoder_stay_half_size(rows: int) -> None:
    w = np.float16(noise(512, 256))
    text = "g (float16[1, n, 512] x) => (float16[1, n, 256] y) { y = MatMul(x, w) }"
    program = load(parse(text, weights={"w": w})).compile()
    x = np.float16(noise(1, rows, 512, seed=1))
    np.testing.assert_allclose(program(x)[0], np.float64(x) @ w, rtol=2**-10, atol=1e-4)
    assert program.weight_bytes < 1.1 * w.nbytes
