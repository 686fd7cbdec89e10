"""Quantized results, worked out by hand, on data chosen to expose the usual shortcuts."""

import math
from fractions import Fraction

import numpy as np
import pytest

from formats.tflite.cases.arithmetic import int8_sum_through_uint8
from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle, OracleError
from formats.tflite.writer import VALID, ModelWriter, Quantization, TensorType

WEIGHTED = ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"]
BYTE_TYPES = [np.int8, np.uint8]
STEPS = np.arange(-128, 128)


def ties_away(value: Fraction) -> int:
    return int(math.copysign(math.floor(abs(value) + Fraction(1, 2)), value))


def rounded_once(accumulator: int, scale: float) -> int:
    return ties_away(accumulator * Fraction(scale))


def rounded_twice(accumulator: int, scale: float) -> int:
    """For a scale below 1: by its 31-bit mantissa with ties up, then by its power of two."""
    fraction, exponent = math.frexp(scale)
    mantissa = Fraction(round(fraction * 2**31), 2**31)
    return ties_away(Fraction(math.floor(accumulator * mantissa + Fraction(1, 2)), 2**-exponent))


def middle(dtype: type) -> int:
    """The zero point that gives `dtype` the steps of int8."""
    return np.iinfo(dtype).min + 128


def stored(steps: object, dtype: type) -> np.ndarray:
    return (np.clip(steps, -128, 127) + middle(dtype)).astype(dtype)


def weighted_sum(
    model: ModelWriter,
    operator: str,
    source: int,
    steps: np.ndarray,
    bias: np.ndarray,
    scale: float,
) -> int:
    """Weighs all K values of each image in `source` by `steps`, [channels, K].

    The images are [1, K, channels] for a depthwise convolution and [1, 1, K] for the others.
    """
    declared = model.types[source]
    dtype, (channels, depth) = declared.dtype, steps.shape
    result = TensorType(dtype, (), Quantization(scale, middle(dtype)))

    def weights(arranged: np.ndarray) -> int:
        return model.constant(stored(arranged, dtype), Quantization(1, middle(dtype)))

    if operator == "BATCH_MATMUL":
        return model.op(operator, [source, weights(steps.T)], result)
    offsets = model.constant(bias.astype(np.int32), Quantization(1))
    if operator == "FULLY_CONNECTED":
        return model.op(operator, [source, weights(steps), offsets], result)
    options = {"padding": VALID, "stride_h": 1, "stride_w": 1}
    if operator == "DEPTHWISE_CONV_2D":
        operands = [source, weights(steps.T.reshape(1, 1, depth, channels)), offsets]
        return model.op(operator, operands, result, depth_multiplier=1, **options)
    filters = weights(steps.reshape(channels, 1, 1, depth))
    if operator == "CONV_2D":
        return model.op(operator, [source, filters, offsets], result, **options)
    shape = model.integers([declared.shape[0], 1, 1, channels])
    return model.op(operator, [shape, filters, source, offsets], result, **options)


def typed(operators: list[str]) -> list[tuple[str, type]]:
    """Each operator with each 8-bit type that LiteRT has for it."""
    only_int8 = {"BATCH_MATMUL", "ABS"}
    return [(o, t) for o in operators for t in ([np.int8] if o in only_int8 else BYTE_TYPES)]


@pytest.mark.parametrize(("operator", "dtype"), typed(WEIGHTED))
def test_largest_products_do_not_saturate(operator: str, dtype: type, engines: Engines) -> None:
    """Two products of 255 and 127 overflow the 16 bits in which `pmaddubsw` adds them."""
    depth, channels = 64, 18
    weights = np.resize([[127], [-128], [127]], (channels, 1)).repeat(depth, axis=1)
    weights[2::3, 1::2] = -128
    sums = 255 * weights.sum(axis=1)
    shape = (3, 1, depth, channels) if operator == "DEPTHWISE_CONV_2D" else (3, 1, 1, depth)
    model = ModelWriter()
    source = model.input(dtype, shape, Quantization(1, np.iinfo(dtype).min))
    if operator == "BATCH_MATMUL":
        scale = 2**14
        expected = [rounded_twice(int(total), 1 / scale) for total in sums]
    else:
        # The bias takes all but a little of each sum away, so that an error of 1 shows.
        scale, expected = 1, np.arange(channels)
    model.output(weighted_sum(model, operator, source, weights, expected - sums, scale))
    brightest = np.full(shape, np.iinfo(dtype).max, dtype)
    engines.expect(model, [brightest], stored(np.tile(expected, 3), dtype))


def rescaling(model: ModelWriter, operator: str, source: int, scale: float) -> int:
    """An operator that gives each value of `source`, [N, 1, 1, 1], in steps of `scale`."""
    dtype = model.types[source].dtype
    result = TensorType(dtype, (), Quantization(scale, middle(dtype)))
    if operator in WEIGHTED:
        return weighted_sum(model, operator, source, np.ones((1, 1)), np.zeros(1), scale)
    if operator in {"ADD", "SUB", "MUL", "PRELU"}:
        neutral = stored([0 if operator in {"ADD", "SUB"} else 1], dtype)
        other = model.constant(neutral, Quantization(1, middle(dtype)))
        return model.op(operator, [source, other], result)
    if operator in {"MEAN", "SUM"}:
        return model.op(operator, [source, model.integers([1, 2])], result)
    return model.op(
        operator, [source], result, **({"alpha": 1} if operator == "LEAKY_RELU" else {})
    )


ELEMENTWISE = ["ADD", "SUB", "MUL", "PRELU", "QUANTIZE", "RELU", "LEAKY_RELU", "ABS", "MEAN", "SUM"]


@pytest.mark.parametrize(("operator", "dtype"), typed(WEIGHTED + ELEMENTWISE))
def test_rounds_as_often_as_litert(
    operator: str, dtype: type, litert: Oracle, engines: Engines
) -> None:
    # A sum is held with 19 more bits, so only a result just short of a tie tells the rules apart.
    adds = operator in {"ADD", "SUB"}
    scale = float(np.nextafter(np.float32(2), np.float32(3))) if adds else 3.25
    bits = 19 if adds else 0
    values = {"RELU": STEPS.clip(0), "ABS": abs(STEPS)}.get(operator, STEPS).tolist()
    once = [rounded_once(value, 1 / scale) for value in values]
    twice = [rounded_twice(value << bits, 2**-bits / scale) for value in values]
    assert once != twice
    expected = stored(once if operator == "FULLY_CONNECTED" else twice, dtype)

    inputs = [stored(STEPS, dtype).reshape(-1, 1, 1, 1)]
    model = ModelWriter()
    source = model.input(dtype, inputs[0].shape, Quantization(1, middle(dtype)))
    model.output(rescaling(model, operator, source, scale))
    engines.expect(model, inputs, expected)

    if (operator, dtype) == ("SUM", np.int8):
        result = model.types[model.graph.outputs.pop()]
        model.output(int8_sum_through_uint8(model, source, [1, 2], result))
    np.testing.assert_array_equal(litert.run(model.to_bytes(), inputs)[0].ravel(), expected)


def test_average_pool_rounds_ties_away_from_stored_zero(engines: Engines) -> None:
    model = ModelWriter()
    source = model.input(np.int8, (1, 1, 8, 1), Quantization(0.5, 100))
    window = {"filter_height": 1, "filter_width": 2, "stride_h": 1, "stride_w": 2}
    model.output(model.op("AVERAGE_POOL_2D", [source], padding=VALID, **window))
    values = np.array([1, 2, 2, 3, -1, -2, -2, -3], np.int8).reshape(1, 1, 8, 1)
    engines.expect(model, [values], [2, 3, -2, -3])


def test_small_quantized_quotients_are_right(engines: Engines) -> None:
    """These are the dividends on which LiteRT shifts by more than 31 bits."""
    dividends, divisors = np.arange(-8, 9).reshape(-1, 1), np.array([-127, -3, 1, 7, 101])
    inputs = [dividends.astype(np.int8), divisors.astype(np.int8)]
    model = ModelWriter()
    operands = [model.input(np.int8, array.shape, Quantization(1)) for array in inputs]
    model.output(model.op("DIV", operands, TensorType(np.int8, (), Quantization(1 / 8))))
    engines.expect(model, inputs, np.round(8 * dividends / divisors))


def test_quantize_rounds_ties_away_and_saturates(engines: Engines) -> None:
    values = np.array([0.25, 0.75, -0.25, -0.75, 1e30, -1e30, np.inf, -np.inf, np.nan], np.float32)
    model = ModelWriter()
    source = model.input(np.float32, values.shape)
    model.output(model.op("QUANTIZE", [source], TensorType(np.int8, (), Quantization(0.5, 10))))
    engines.expect(model, [values], [11, 12, 9, 8, 127, -128, 127, -128, 10])


@pytest.mark.parametrize("dtype", BYTE_TYPES)
@pytest.mark.parametrize(("length", "steps"), [(512, 1), (513, 0), (1001, 0), (10000, 0)])
def test_flat_softmax_is_correctly_rounded(
    dtype: type, length: int, steps: int, engines: Engines
) -> None:
    """256 / length, with the tie going up. LiteRT aborts here, or overflows."""
    lowest = np.iinfo(dtype).min
    model = ModelWriter()
    source = model.input(dtype, (1, length), Quantization(0.1))
    result = TensorType(dtype, (), Quantization(1 / 256, lowest))
    model.output(model.op("SOFTMAX", [source], result, beta=1))
    engines.expect(model, [np.full((1, length), 7, dtype)], np.full(length, lowest + steps))


def test_oracle_survives_an_abort(litert: Oracle) -> None:
    def flat_softmax(length: int) -> np.ndarray:
        model = ModelWriter()
        source = model.input(np.uint8, (length,), Quantization(0.1))
        result = TensorType(np.uint8, (), Quantization(1 / 256))
        model.output(model.op("SOFTMAX", [source], result, beta=1))
        return litert.run(model.to_bytes(), [np.zeros(length, np.uint8)])[0]

    with pytest.raises(OracleError, match="crashed"):
        flat_softmax(600)
    assert flat_softmax(4).tolist() == [64] * 4
