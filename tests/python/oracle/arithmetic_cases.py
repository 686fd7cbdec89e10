"""Random elementwise operators, conversions and reductions."""

import math

import numpy as np

from oracle.case import BYTES, UNIT_ROUNDOFF, USUAL_TYPES, WIDE_INTEGERS, Case, generates
from oracle.writer import ModelWriter, Quantization, TensorType, tensor_type_code

# Four for a polynomial, and what LiteRT's own calls to the C library lose.
POLYNOMIAL_ULPS = 6
ULP = 2 * UNIT_ROUNDOFF


def broadcasting_shapes(case: Case) -> tuple[list[int], list[int]]:
    shape = case.shape(0, 5)

    def thinned() -> list[int]:
        return [case.pick([extent, 1]) for extent in shape[case.between(0, len(shape)) :]]

    spatial_ones = [1 if 0 < axis < len(shape) - 1 else n for axis, n in enumerate(shape)]
    other = case.pick([shape, shape, shape[-1:], [], spatial_ones, thinned()])
    return case.pick([(shape, other), (other, shape), (shape, other), (thinned(), thinned())])


def either_operand(case: Case, value: np.ndarray, quantization: Quantization | None) -> int:
    return case.pick([case.feed, case.weights])(value, quantization)


@generates("ADD", "SUB", "MUL")
def add_or_multiply(case: Case) -> None:
    dtype = case.in_turn([*USUAL_TYPES, *USUAL_TYPES, *WIDE_INTEGERS])
    shapes = broadcasting_shapes(case)
    a, b = (either_operand(case, case.values(dtype, s), case.quantization(dtype)) for s in shapes)
    scales = case.scale_of(a), case.scale_of(b)
    near = math.prod(scales) * 100 if case.operator == "MUL" else max(scales) * 2
    case.finish([a, b], case.result(dtype, near), fused_activation_function=case.activation())


@generates("DIV", "FLOOR_DIV")
def divide(case: Case) -> None:
    floor = case.operator == "FLOOR_DIV"
    dtype = case.in_turn([np.float32, np.int32] if floor else [*USUAL_TYPES, np.int32])
    shapes = broadcasting_shapes(case)
    a = case.input(dtype, shapes[0])
    divisors, quantization = case.values(dtype, shapes[1]), case.quantization(dtype)
    if dtype == np.int32:
        divisors //= case.pick([1, 100, 10000])
    zero = quantization.zero_point if quantization else 0
    divisors[divisors == zero] = zero ^ 1
    b = either_operand(case, divisors, quantization)
    if floor:
        case.finish([a, b])
        return
    case.relative_tolerance = 2 * ULP
    result = case.result(dtype, case.scale_of(a) / case.scale_of(b) / 30)
    if dtype in BYTES:
        # LiteRT shifts by more than 31 bits, and gives garbage, unless the dividend is above 8
        # steps and the multiplier at least 16.
        coarsest = case.scale_of(a) / case.scale_of(b) / 16
        scale = min(result.quantization.scale, coarsest)
        result = TensorType(dtype, (), Quantization(scale, result.quantization.zero_point))
        dividends, zero = case.inputs[0], case.model.types[a].quantization.zero_point
        dividends[abs(dividends.astype(int) - zero) <= 8] = zero ^ 64
    case.finish([a, b], result, fused_activation_function=case.activation())


@generates("MAXIMUM", "MINIMUM")
def extremum(case: Case) -> None:
    dtype = case.in_turn([*USUAL_TYPES, *WIDE_INTEGERS])
    shapes = broadcasting_shapes(case)
    quantization = case.quantization(dtype)
    case.finish([either_operand(case, case.values(dtype, s), quantization) for s in shapes])


@generates("PRELU")
def prelu(case: Case) -> None:
    dtype = case.in_turn(USUAL_TYPES)
    shape = case.shape()
    source = case.input(dtype, shape)
    slope_shape = case.pick([shape, shape[-1:], [case.pick([n, 1]) for n in shape]])
    slopes = case.weights(case.values(dtype, slope_shape), case.quantization(dtype, 0.005))
    case.finish([source, slopes], case.result(dtype, case.scale_of(source)))


def unary_input(case: Case, dtype: type, reach: float = 2) -> int:
    """Floats are `reach` times as wide as usual."""
    values = case.values(dtype, case.shape(0) if case.chance(0.5) else [3, 333])
    if dtype == np.float32:
        values *= reach
    return case.feed(values, case.quantization(dtype))


@generates("RELU", "RELU6", "LEAKY_RELU", "ABS", "HARD_SWISH")
def rectifier(case: Case) -> None:
    dtype = case.in_turn([np.float32, np.int8, np.int32] if case.operator == "ABS" else USUAL_TYPES)
    source = unary_input(case, dtype)
    options = {}
    if case.operator == "LEAKY_RELU":
        options["alpha"] = case.pick([0.0, 0.01, 0.2, 0.5, 1.7, -0.3])
    if case.operator == "HARD_SWISH":
        case.absolute_tolerance, case.relative_tolerance = 3 * ULP, 3 * ULP
    result = case.result(dtype, case.scale_of(source) * 1.001)
    if result.quantization and result.quantization.scale * 128 <= case.scale_of(source):
        result = case.model.types[source]  # LiteRT's hard swish refuses so fine an output.
    case.finish([source], result, **options)


@generates("LOGISTIC", "TANH")
def sigmoid(case: Case) -> None:
    dtype = case.in_turn(USUAL_TYPES)
    source = unary_input(case, dtype, case.pick([0.01, 1, 5, 40]))
    quantization = None
    if dtype in BYTES:
        low = np.iinfo(dtype).min
        logistic = case.operator == "LOGISTIC"
        quantization = Quantization(1 / 256, low) if logistic else Quantization(1 / 128, low + 128)
    case.absolute_tolerance, case.relative_tolerance = ULP, POLYNOMIAL_ULPS * ULP
    case.finish([source], TensorType(dtype, (), quantization))


@generates("SQRT")
def square_root(case: Case) -> None:
    dtype = case.in_turn([np.float32, np.int8])
    values = case.values(dtype, case.shape(0))
    quantization = Quantization(case.scale(), -128) if dtype == np.int8 else None
    source = case.feed(values, quantization)  # Negative floats give NaN.
    case.relative_tolerance = ULP
    case.finish([source], case.result(dtype, math.sqrt(case.scale_of(source)) / 10))


@generates("SOFTMAX")
def softmax(case: Case) -> None:
    dtype = case.in_turn(USUAL_TYPES)
    # Below 512 values a row cannot be flat enough to abort LiteRT.
    shape = case.shape() if case.chance(0.7) else [2, case.between(100, 511)]
    source = case.input(dtype, shape)
    beta = case.pick([1.0, 1.0, 0.3, 2.5])
    quantization = Quantization(1 / 256, np.iinfo(dtype).min) if dtype in BYTES else None
    # Each side rounds the exponents, of up to 8 * beta, three times, and then their sum.
    per_side = (
        2 * (3 * 8 * beta * UNIT_ROUNDOFF + POLYNOMIAL_ULPS * ULP) + shape[-1] * UNIT_ROUNDOFF
    )
    case.relative_tolerance = 2 * per_side
    case.finish([source], TensorType(dtype, (), quantization), beta=beta)


def any_quantization(case: Case, dtype: type, shape: list[int] | None = None) -> Quantization:
    """For int16 too; with a `shape`, perhaps along one of its axes."""
    if shape and case.chance(0.3):
        axis = case.between(0, len(shape) - 1)
        channels = [any_quantization(case, dtype) for _ in range(shape[axis])]
        return Quantization([q.scale for q in channels], [q.zero_point for q in channels], axis)
    return case.quantization(dtype) or Quantization(case.scale(0.001))


@generates("QUANTIZE")
def quantize(case: Case) -> None:
    source_type, target = case.in_turn(
        [(source, target) for source in USUAL_TYPES for target in (*BYTES, np.int16)]
        + [(np.int16, np.int8), (np.int16, np.int16), (np.int16, np.int32)]
    )
    shape = case.shape(0)
    values = case.values(source_type, shape)
    if source_type == np.float32:
        quantization = any_quantization(case, target, shape)
        if case.chance(0.5):  # On the ties, or as near as float32 comes.
            steps = np.round(values * 40) + 0.5
            values = np.asarray(steps * np.ravel(quantization.scale)[0], np.float32)
        case.finish([case.feed(values)], TensorType(target, shape, quantization))
        return
    before, after = any_quantization(case, source_type), any_quantization(case, target)
    if source_type in BYTES and target in BYTES and case.chance(0.4):  # Only the type changes.
        offset = np.iinfo(target).min - np.iinfo(source_type).min
        after = Quantization(before.scale, before.zero_point + offset)
    case.finish([case.feed(values, before)], TensorType(target, shape, after))


@generates("DEQUANTIZE")
def dequantize(case: Case) -> None:
    dtype = case.in_turn([*BYTES, np.int16, np.float16])
    shape = case.shape(0)
    quantization = None
    if dtype != np.float16:
        quantization = any_quantization(case, dtype, shape if dtype in BYTES else None)
    source = either_operand(case, case.values(dtype, shape), quantization)
    case.finish([source], TensorType(np.float32))


CAST_TYPES = (
    *(np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64),
    *(np.float16, np.float32, np.float64),
)


@generates("CAST")
def cast(case: Case) -> None:
    """One input, cast to every type."""
    dtype = case.in_turn(CAST_TYPES)
    values = case.values(dtype, [case.between(8, 70)])
    if np.issubdtype(dtype, np.floating):
        values *= case.pick([1, 100, 10000])
        values[:6] = [0, np.inf, -np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).min]
    elif dtype != np.bool_:
        values[:3] = [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
    source = case.feed(values)
    for target in CAST_TYPES:
        case.finish([source], TensorType(target))


@generates("MEAN", "SUM", "REDUCE_MAX")
def reduce(case: Case) -> None:
    dtype = case.in_turn([*USUAL_TYPES, *USUAL_TYPES, *WIDE_INTEGERS])
    shape = case.shape(1, 5)
    axes = [case.axis(len(shape)) for _ in range(case.between(1, len(shape)))]
    if case.chance(0.4):  # As a global pool.
        shape, axes = (
            [case.between(1, 2), case.between(1, 14), case.between(1, 14), shape[-1]],
            [1, 2],
        )
    count = math.prod(shape[axis] for axis in {axis % len(shape) for axis in axes})
    source = case.input(dtype, shape)
    result = case.model.types[source]
    if case.operator == "SUM":
        case.allow_sum_error(count, 4)
        result = case.result(dtype, case.scale_of(source) * count)
    elif case.operator == "MEAN":
        case.allow_sum_error(count, 4 / count)
        case.relative_tolerance = 3 * UNIT_ROUNDOFF  # x * (1 / n) against x / n.
        result = case.pick([result, case.result(dtype, case.scale_of(source))])
    keep_dims = case.chance(0.5)
    if case.for_oracle and case.operator == "SUM" and dtype == np.int8:
        case.model.output(int8_sum_through_uint8(case.model, source, axes, result, keep_dims))
    else:
        case.finish([source, case.model.integers(axes)], result, keep_dims=keep_dims)


def int8_sum_through_uint8(
    model: ModelWriter, source: int, axes: list[int], result: TensorType, keep_dims: bool = False
) -> int:
    """LiteRT's reference SUM reads int8 as uint8, and gives -5 + -5 = -1. Its uint8 is right."""

    def unsigned(signed: TensorType) -> TensorType:
        scale, zero_point = signed.quantization.scale, signed.quantization.zero_point
        return TensorType(np.uint8, (), Quantization(scale, zero_point + 128))

    shifted = model.op("QUANTIZE", [source], unsigned(model.types[source]))
    total = model.op("SUM", [shifted, model.integers(axes)], unsigned(result), keep_dims=keep_dims)
    return model.op("QUANTIZE", [total], result)


@generates("ARG_MAX")
def arg_max(case: Case) -> None:
    dtype = case.in_turn([*USUAL_TYPES, np.int32, np.bool_])
    shape = case.shape()
    source = case.input(dtype, shape)
    axis = case.model.integers(case.axis(len(shape)), case.pick(WIDE_INTEGERS))
    index_type = case.pick(WIDE_INTEGERS)
    case.finish([source, axis], TensorType(index_type), output_type=tensor_type_code(index_type))
