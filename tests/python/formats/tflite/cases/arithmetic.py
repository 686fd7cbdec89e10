"""Random arithmetic on two tensors, conversions and reductions."""

import math

import numpy as np

from formats.tflite.case import BYTES, UNIT_ROUNDOFF, USUAL_TYPES, WIDE_INTEGERS, Case, generates
from formats.tflite.coding import (
    BOOL,
    C64,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    Q8,
    Q16,
    QUANTIZED,
    U8,
    U32,
    values_of,
)
from formats.tflite.writer import (
    Activation,
    ModelWriter,
    Quantization,
    TensorType,
    tensor_type_code,
)

# Four for a polynomial, and what LiteRT's own calls to the C library lose.
POLYNOMIAL_ULPS = 6
ULP = 2 * UNIT_ROUNDOFF


def broadcasting_shapes(case: Case) -> tuple[list[int], list[int]]:
    shape = case.shape(0, 5)

    def thinned() -> list[int]:
        return [case.pick([dimension, 1]) for dimension in shape[case.between(0, len(shape)) :]]

    spatial_ones = [1 if 0 < axis < len(shape) - 1 else n for axis, n in enumerate(shape)]
    other = case.pick([shape, shape, shape[-1:], [], spatial_ones, thinned()])
    return case.pick([(shape, other), (other, shape), (shape, other), (thinned(), thinned())])


def either_operand(case: Case, value: np.ndarray, quantization: Quantization | None) -> int:
    return case.pick([case.feed, case.weights])(value, quantization)


@generates("ADD", "SUB", "MUL")
def add_or_multiply(case: Case) -> None:
    rare = {"ADD": [F16, I16], "SUB": [], "MUL": [F16, I16, U32, C64]}[case.operator]
    coding = case.in_turn([F32, F32, *QUANTIZED, *QUANTIZED, I32, I64, *rare])
    shapes = broadcasting_shapes(case)
    if coding == Q16 and case.operator != "MUL" and case.chance(0.4):
        add_powers_of_two(case, shapes)
        return
    a, b = (
        either_operand(case, values_of(case, coding, s), coding.quantization(case)) for s in shapes
    )
    scales = case.scale_of(a), case.scale_of(b)
    near = math.prod(scales) * coding.steps if case.operator == "MUL" else max(scales) * 2
    options = {"fused_activation_function": 0 if coding == C64 else case.activation()}
    if coding == U32 and options["fused_activation_function"] == Activation.RELU_N1_TO_1:
        options["fused_activation_function"] = Activation.RELU  # LiteRT's -1 wraps.
    if case.operator != "MUL":
        options["pot_scale_int16"] = not case.power_of_two_scales
    if coding == C64:  # LiteRT rounds two products of up to 16, and their sum.
        case.absolute_tolerance = 0 if case.exact_floats else 2 * 32 * ULP
    case.finish([a, b], coding.result(case, near), **options)


def add_powers_of_two(case: Case, shapes: tuple[list[int], list[int]]) -> None:
    """The int16 form that only shifts. LiteRT's ADD cannot broadcast in it."""
    scale = 2.0 ** -case.between(8, 15)
    scales = case.rng.permutation([scale, scale / 2 ** case.between(0, 5)])
    shapes = shapes if case.operator == "SUB" else (shapes[0], shapes[0])
    operands = [
        case.feed(case.values(np.int16, shape), Quantization(own))
        for shape, own in zip(shapes, scales, strict=True)
    ]
    result = TensorType(np.int16, (), Quantization(scale))
    case.finish(operands, result, fused_activation_function=case.activation())


@generates("DIV", "FLOOR_DIV", "FLOOR_MOD")
def divide(case: Case) -> None:
    others = {"DIV": QUANTIZED, "FLOOR_DIV": [I8, I16], "FLOOR_MOD": [I8, I16, I64]}[case.operator]
    coding = case.in_turn([F32, I32, *others])
    dtype, shapes = coding.dtype, broadcasting_shapes(case)
    a = coding.input(case, shapes[0])
    divisors, quantization = case.values(dtype, shapes[1]), coding.quantization(case)
    if coding in (I16, I32, I64):
        divisors //= case.pick([1, 100, 10000])
    zero = quantization.zero_point if quantization else 0
    divisors[divisors == zero] = zero ^ 1
    b = either_operand(case, divisors, quantization)
    if case.operator != "DIV":
        case.finish([a, b])
        return
    case.relative_tolerance = 2 * ULP
    result = coding.result(case, case.scale_of(a) / case.scale_of(b) * 3 / coding.steps)
    if coding.quantized:
        # LiteRT shifts by more than 31 bits, and gives garbage, unless the dividend is above 8
        # steps and the multiplier at least 16, or 4096 for int16.
        coarsest = case.scale_of(a) / case.scale_of(b) / (4096 if coding == Q16 else 16)
        scale = min(result.quantization.scale, coarsest)
        result = TensorType(dtype, (), Quantization(scale, result.quantization.zero_point))
        dividends, zero = case.inputs[0], case.model.types[a].quantization.zero_point
        dividends[abs(dividends.astype(int) - zero) <= 8] = zero ^ 64
    case.finish([a, b], result, fused_activation_function=case.activation())


@generates("MAXIMUM", "MINIMUM")
def extremum(case: Case) -> None:
    coding = case.in_turn([F16, F32, *QUANTIZED, I8, U8, I16, I32, I64])
    shapes = broadcasting_shapes(case)
    quantization = coding.quantization(case)
    case.finish([either_operand(case, case.values(coding.dtype, s), quantization) for s in shapes])


@generates("PRELU")
def prelu(case: Case) -> None:
    coding = case.in_turn([F32, *QUANTIZED])
    shape = case.shape()
    source = coding.input(case, shape)
    slope_shape = case.pick([shape, shape[-1:], [case.pick([n, 1]) for n in shape]])
    dtype = np.int8 if coding == Q16 else coding.dtype
    slopes = case.weights(case.values(dtype, slope_shape), case.quantization(dtype, 0.005))
    case.finish([source, slopes], coding.result(case, case.scale_of(source)))


@generates("SQUARED_DIFFERENCE")
def squared_difference(case: Case) -> None:
    coding = case.in_turn([F32, I32, Q8, Q8])
    a, b = (coding.input(case, shape) for shape in broadcasting_shapes(case))
    case.finish([a, b], coding.result(case, max(case.scale_of(a), case.scale_of(b)) ** 2 * 200))


@generates("POW")
def power(case: Case) -> None:
    dtype = case.in_turn([np.float32, np.float32, np.int32])
    bases, exponents = (case.values(dtype, shape) for shape in broadcasting_shapes(case))
    if dtype == np.int32:  # LiteRT goes through float64, so its overflow is undefined.
        bases, exponents = np.asarray(bases % 21 - 10), np.asarray(exponents % 10)
    elif case.chance(0.5):  # Negative bases take only whole exponents.
        exponents = np.asarray(np.round(exponents))
    case.relative_tolerance = POLYNOMIAL_ULPS * ULP
    case.finish([case.feed(bases), either_operand(case, exponents, None)])


@generates("ATAN2")
def angle(case: Case) -> None:
    coding, shape = case.in_turn([F16, F32, F64]), case.shape(0)
    case.relative_tolerance = 2 * float(np.finfo(coding.dtype).eps)
    case.finish([coding.input(case, shape), coding.input(case, shape)])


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


@generates("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
def reduce(case: Case) -> None:
    rare = {"MEAN": [], "SUM": [BOOL]}.get(case.operator, [BOOL, I8, U8, I16])
    coding = case.in_turn([F32, F32, *QUANTIZED, *QUANTIZED, I32, I64, *rare])
    shape = case.shape(1, 5)
    axes = [case.axis(len(shape)) for _ in range(case.between(1, len(shape)))]
    if case.chance(0.4):  # As a global pool.
        shape, axes = (
            [case.between(1, 2), case.between(1, 14), case.between(1, 14), shape[-1]],
            [1, 2],
        )
    count = math.prod(shape[axis] for axis in {axis % len(shape) for axis in axes})
    source = coding.input(case, shape)
    result = case.model.types[source]
    if case.operator == "SUM":
        case.allow_sum_error(count, 4)
        result = coding.result(case, case.scale_of(source) * count)
    elif case.operator == "MEAN":
        case.allow_sum_error(count, 4 / count)
        case.relative_tolerance = 3 * UNIT_ROUNDOFF  # x * (1 / n) against x / n.
        result = case.pick([result, coding.result(case, case.scale_of(source))])
    keep_dims = case.chance(0.5)
    if case.for_oracle and case.operator == "SUM" and coding == Q8:
        case.model.output(int8_sum_through_uint8(case.model, source, axes, result, keep_dims))
    elif case.for_oracle and case.operator == "SUM" and coding == Q16:
        case.model.output(int16_sum_through_int32(case.model, source, axes, result, keep_dims))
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


def int16_sum_through_int32(
    model: ModelWriter, source: int, axes: list[int], result: TensorType, keep_dims: bool
) -> int:
    """LiteRT's reference SUM reads int16 as bytes too. This is its int32 sum, requantized."""
    wide = TensorType(np.int32, (), model.types[source].quantization)
    widened = model.op("CAST", [source], wide)
    total = model.op("SUM", [widened, model.integers(axes)], wide, keep_dims=keep_dims)
    return model.op("QUANTIZE", [total], result)


@generates("ARG_MAX", "ARG_MIN")
def arg_max(case: Case) -> None:
    dtype = case.in_turn([*USUAL_TYPES, np.int32, np.bool_])
    shape = case.shape()
    source = case.input(dtype, shape)
    axis = case.model.integers(case.axis(len(shape)), case.pick(WIDE_INTEGERS))
    index_type = case.pick(WIDE_INTEGERS)
    case.finish([source, axis], TensorType(index_type), output_type=tensor_type_code(index_type))
