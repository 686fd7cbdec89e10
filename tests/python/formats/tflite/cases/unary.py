"""Random functions of one tensor."""

import math

import numpy as np

from formats.tflite.case import Case, generates
from formats.tflite.cases.arithmetic import POLYNOMIAL_ULPS, ULP
from formats.tflite.coding import (
    BOOL,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    Q8,
    Q16,
    QU8,
    QUANTIZED,
    Coding,
)
from formats.tflite.writer import Quantization, TensorType

HALF_ULP = 2.0**-10


def unary_input(case: Case, coding: Coding, reach: float = 2) -> int:
    """Floats are `reach` times as wide as usual."""
    values = case.values(coding.dtype, case.shape(0) if case.chance(0.5) else [3, 333])
    if np.issubdtype(coding.dtype, np.floating):
        values *= reach
    return case.feed(values, coding.quantization(case))


def allow_polynomial(case: Case, coding: Coding, floor: float = 0) -> None:
    """`floor` is the size of a term that cancels. LiteRT rounds each step of a float16 formula."""
    ulp = HALF_ULP if coding == F16 else ULP
    case.absolute_tolerance = floor * ulp
    case.relative_tolerance = (2 if coding == F16 else POLYNOMIAL_ULPS) * ulp


RECTIFIER_TYPES = {
    "ABS": (F32, Q8, Q16, I16, I32),
    "HARD_SWISH": (F32, Q8, QU8),
    "LEAKY_RELU": (F32, *QUANTIZED),
    "RELU": (F32, *QUANTIZED),
    "RELU6": (F32, *QUANTIZED),
    "RELU_0_TO_1": (F32, Q8, QU8),
    "RELU_N1_TO_1": (F32, Q8, QU8),
}


@generates(*RECTIFIER_TYPES)
def rectifier(case: Case) -> None:
    coding = case.in_turn(RECTIFIER_TYPES[case.operator])
    source = unary_input(case, coding)
    options = {}
    if case.operator == "LEAKY_RELU":
        options["alpha"] = case.pick([0.0, 0.01, 0.2, 0.5, 1.7, -0.3])
    if case.operator == "HARD_SWISH":
        case.absolute_tolerance, case.relative_tolerance = 3 * ULP, 3 * ULP
    result = coding.result(case, case.scale_of(source) * 1.001)
    if result.quantization and result.quantization.scale * 128 <= case.scale_of(source):
        result = case.model.types[source]  # LiteRT's hard swish refuses so fine an output.
    case.finish([source], result, **options)


EXACT_TYPES = {
    "CEIL": (F32,),
    "FLOOR": (F16, F32),
    "LOGICAL_NOT": (BOOL,),
    "NEG": (F16, F32, I8, I16, I32, I64, Q8, Q16),
    "ROUND": (F16, F32),
    "SIGN": (F32, F64, I32),
    "SQUARE": (F32,),
}


@generates(*EXACT_TYPES)
def exact(case: Case) -> None:
    case.has_reference_kernel = case.operator not in ("CEIL", "ROUND")
    source = unary_input(case, case.in_turn(EXACT_TYPES[case.operator]), case.pick([1, 4, 1000]))
    if case.operator == "SIGN":
        case.inputs[-1].flat[0] = 0
    case.finish([source])


@generates("LOGISTIC", "TANH")
def sigmoid(case: Case) -> None:
    coding = case.in_turn([F16, F32, *QUANTIZED, Q16])
    source = unary_input(case, coding, case.pick([0.01, 1, 5, 40]))
    quantization = None
    if coding == Q16:
        quantization = Quantization(1 / 32768)
        # LiteRT takes a scale that is almost that of Q3.12 or Q4.11 for the real thing.
        scale = case.pick([case.scale_of(source), 2**-12 * 1.0005, 2**-11 * 0.9995, 0.0004])
        case.model.graph.tensors[source].quantization.scale[0] = scale
    elif coding.quantized:
        low = np.iinfo(coding.dtype).min
        logistic = case.operator == "LOGISTIC"
        quantization = Quantization(1 / 256, low) if logistic else Quantization(1 / 128, low + 128)
    allow_polynomial(case, coding, 1)
    case.finish([source], TensorType(coding.dtype, (), quantization))


@generates("SIN", "COS")
def wave(case: Case) -> None:
    coding = case.in_turn([F16, F32])
    allow_polynomial(case, coding)
    case.finish([unary_input(case, coding, case.pick([0.01, 1, 1000]))])


@generates("ELU")
def elu(case: Case) -> None:
    case.has_reference_kernel = False
    coding = case.in_turn([F32, Q8])
    source = unary_input(case, coding)
    allow_polynomial(case, coding)
    case.finish([source], coding.result(case, case.scale_of(source)))


@generates("GELU")
def gelu(case: Case) -> None:
    coding = case.in_turn([F16, F32, *QUANTIZED])
    source = unary_input(case, coding)
    allow_polynomial(case, coding, 8)
    case.finish([source], coding.result(case, case.scale_of(source)), approximate=case.chance(0.5))


@generates("EXP")
def exponential(case: Case) -> None:
    coding = case.in_turn([F32, Q8, Q16])
    source = unary_input(case, coding, case.pick([0.01, 1, 20]))
    if coding == Q8:  # LiteRT's table is undefined where a result leaves int32.
        scales = case.model.graph.tensors[source].quantization.scale
        scales[0] = min(scales[0], 0.05)
    allow_polynomial(case, coding)
    case.finish([source], coding.result(case, 20 / coding.steps))


@generates("LOG")
def logarithm(case: Case) -> None:
    coding = case.in_turn([F32, Q8, Q16])
    allow_polynomial(case, coding)
    case.finish([unary_input(case, coding)], coding.result(case))


@generates("SQRT", "RSQRT")
def square_root(case: Case) -> None:
    coding = case.in_turn([F32, Q8, Q16])
    values = case.values(coding.dtype, case.shape(0) if case.chance(0.5) else [3, 333])
    quantization = coding.quantization(case)
    if quantization:  # Negative floats give NaN, and negative integers an error.
        values = np.asarray(np.maximum(values, quantization.zero_point))
    source = case.feed(values, quantization)
    case.relative_tolerance = 2 * ULP
    root = math.sqrt(case.scale_of(source) * coding.steps)
    result = coding.result(case, (root if case.operator == "SQRT" else 4 / root) / coding.steps)
    if coding == Q8 and case.operator == "RSQRT":
        # LiteRT shifts by more than 31 bits at a coarser output.
        scale = min(result.quantization.scale, 1000 / math.sqrt(case.scale_of(source)))
        result = TensorType(np.int8, (), Quantization(scale, result.quantization.zero_point))
    case.finish([source], result)


@generates("FAKE_QUANT")
def fake_quant(case: Case) -> None:
    low, high = case.pick([(-6, 6), (0, 6), (-3, 0), (-0.1, 63.65), case.rng.random(2) * [-5, 5]])
    bits = case.pick([2, 4, 8, 8, 16])
    case.finish([unary_input(case, F32)], min=float(low), max=float(high), num_bits=bits)


@generates("BUCKETIZE")
def bucketize(case: Case) -> None:
    source = unary_input(case, case.in_turn([F32, F64, I32, I64]))
    # Boundaries that equal values, and each other.
    boundaries = sorted(map(float, case.rng.choice(case.inputs[-1].ravel(), case.between(1, 9))))
    case.finish([source], TensorType(np.int32), boundaries=boundaries)
