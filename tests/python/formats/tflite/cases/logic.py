"""Random comparisons, selections and operators on bits."""

import numpy as np

from formats.tflite import coding as types
from formats.tflite.case import Case, generates
from formats.tflite.cases.arithmetic import broadcasting_shapes, either_operand
from formats.tflite.coding import BOOL, F16, F32, I8, I16, I32, I64, QUANTIZED, U8, U16, U32
from formats.tflite.writer import Quantization, TensorType


@generates("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def compare(case: Case) -> None:
    equality = case.operator in ("EQUAL", "NOT_EQUAL")
    coding = case.in_turn([F16, F32, I16, I32, I64, I8, U8, *QUANTIZED, *[BOOL] * equality])
    # Few values, and close ones, so that many pairs are equal or nearly so.
    pool = case.values(coding.dtype, [3])
    if coding in (F16, F32):
        pool = np.append(pool, np.array([np.nan, 0.0, -0.0], coding.dtype))
    elif coding != BOOL:
        pool = np.append(pool, pool ^ 1)
    shared = coding.quantization(case) if case.chance(0.6) else None
    operands = []
    for shape in broadcasting_shapes(case):
        quantization = shared or coding.quantization(case)
        if quantization:  # LiteRT's arithmetic is undefined from a scale of 1 on.
            quantization = Quantization(min(quantization.scale, 0.9), quantization.zero_point)
        values = np.asarray(case.rng.choice(pool, shape), coding.dtype)
        operands.append(case.feed(values, quantization))
    if case.for_oracle and coding in (I8, U8, I16):
        # LiteRT has no plain 8-bit comparison, and its plain int16 NOT_EQUAL writes nothing.
        operands = [case.model.op("CAST", [x], TensorType(np.int32)) for x in operands]
    case.finish(operands, TensorType(np.bool_))


@generates("SELECT", "SELECT_V2")
def select(case: Case) -> None:
    plain = [BOOL, F16, F32, types.F64, types.C64, I8, I16, I32, I64, U8, U16, U32, types.U64]
    coding = case.in_turn([*plain, *QUANTIZED])
    shape = case.shape()
    shapes = [case.pick([shape, shape[:1], []]), shape, shape]
    if case.operator == "SELECT_V2":
        shapes = [[case.pick([n, n, 1]) for n in shape[case.pick([0, 0, 1, 4]) :]] for _ in shapes]
    if all(np.prod(dimensions) == 1 for dimensions in shapes):
        shapes = [[], [], []]  # LiteRT gives one element the shape that the file declares.
    quantization = coding.quantization(case)
    sides = [case.feed(types.values_of(case, coding, s), quantization) for s in shapes[1:]]
    case.finish([BOOL.input(case, shapes[0]), *sides], TensorType(coding.dtype, (), quantization))


@generates("LOGICAL_AND", "LOGICAL_OR")
def connective(case: Case) -> None:
    shapes = broadcasting_shapes(case)
    case.finish([either_operand(case, case.values(np.bool_, shape), None) for shape in shapes])


@generates("BITWISE_XOR", "RIGHT_SHIFT")
def on_bits(case: Case) -> None:
    dtype = case.in_turn([I8, U8, I16, U16, I32, U32]).dtype
    limits = np.iinfo(dtype)
    a, b = (
        np.asarray(case.rng.integers(limits.min, limits.max, shape, endpoint=True), dtype)
        for shape in broadcasting_shapes(case)
    )
    if case.operator == "RIGHT_SHIFT":  # Also counts that are negative or too large.
        b = np.asarray(case.rng.integers(max(limits.min, -3), limits.bits + 4, b.shape), dtype)
    case.finish([case.feed(a), either_operand(case, b, None)])
