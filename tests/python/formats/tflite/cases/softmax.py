"""Random softmaxes and their logarithms."""

import numpy as np

from formats.tflite.case import BYTES, UNIT_ROUNDOFF, USUAL_TYPES, Case, generates
from formats.tflite.weighted import steps
from formats.tflite.writer import Quantization, TensorType

# Four ULP for a polynomial, and two that LiteRT's own calls to the C library lose.
EXPONENTIAL_ERROR = 12 * UNIT_ROUNDOFF


def total_error(length: int, beta: float) -> float:
    """Each side rounds the exponents, of up to 8 * beta, three times, and then their sum."""
    return 2 * (2 * (3 * 8 * beta * UNIT_ROUNDOFF + EXPONENTIAL_ERROR) + length * UNIT_ROUNDOFF)


@generates("SOFTMAX")
def softmax(case: Case) -> None:
    same = [*USUAL_TYPES, *USUAL_TYPES, np.int16, np.int16, np.float16]
    dtype, result = case.in_turn([*((t, t) for t in same), *((t, np.int16) for t in BYTES)])
    # Below 512 values a row cannot be flat enough to abort LiteRT.
    shape = case.shape() if case.chance(0.7) else [2, case.between(100, 511)]
    near = 1e-4 if dtype == np.int16 else 0.03
    source = case.feed(case.values(dtype, shape), steps(case, dtype, near))
    beta = case.pick([1.0, 1.0, 0.3, 2.5])
    quantization = None
    if dtype in BYTES:
        quantization = Quantization(2.0 ** -np.iinfo(result).bits, np.iinfo(result).min)
    elif dtype == np.int16:
        quantization = Quantization(2.0**-15)
    case.relative_tolerance = total_error(shape[-1], beta)
    if dtype == np.float16:  # LiteRT rounds twice to 11 bits, and Ferrule once.
        case.relative_tolerance += 3 * 2.0**-11
        case.absolute_tolerance = 3 * 2.0**-25
    case.finish([source], TensorType(result, (), quantization), beta=beta)


@generates("LOG_SOFTMAX")
def log_softmax(case: Case) -> None:
    dtype = case.in_turn(USUAL_TYPES)
    # LiteRT's 8-bit total overflows at 4096.
    shape = case.shape() if case.chance(0.6) else [case.between(1, 30), case.between(2, 1000)]
    source = case.input(dtype, shape)
    quantization = Quantization(1 / 16, np.iinfo(dtype).max) if dtype in BYTES else None
    # The relative error of the total is the absolute error of its logarithm.
    case.absolute_tolerance = total_error(shape[-1], 1)
    case.relative_tolerance = EXPONENTIAL_ERROR
    case.finish([source], TensorType(dtype, (), quantization))
