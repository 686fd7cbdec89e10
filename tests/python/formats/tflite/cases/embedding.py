"""Random table look-ups, and sparse constants."""

import math

import numpy as np

from formats.tflite.case import BYTES, CHANNEL_COUNTS, UNIT_ROUNDOFF, Case, generates
from formats.tflite.compact import PACKED_RANGES, packed, sparse
from formats.tflite.writer import Quantization, TensorType


@generates("EMBEDDING_LOOKUP")
def embedding_lookup(case: Case) -> None:
    plain = [np.float32, np.float16, *BYTES, np.int16, np.int32, np.int64]
    dequantized = [
        (table, result)
        for table in (*BYTES, "INT4", "INT2")
        for result in (np.float32, np.float32, np.float16)
    ]
    table_type, result = case.in_turn([*zip(plain, plain, strict=True), *dequantized])
    shape = [case.between(1, 9), *case.shape(1, 2)]
    rows = case.feed(case.rng.integers(0, shape[0], case.between(1, 12), np.int32))
    if table_type == result:
        quantization = case.quantization(table_type)
        table = case.weights(case.values(table_type, shape), quantization)
        case.finish([rows, table], TensorType(result, (), quantization))
        return
    quantization = Quantization([case.scale() for _ in range(case.pick([1, shape[0]]))])
    if table_type in PACKED_RANGES:
        shape[-1] *= 8 // int(table_type[-1])  # LiteRT misreads rows that start inside a byte.
        values = case.rng.integers(*PACKED_RANGES[table_type], shape, np.int8, endpoint=True)
        table = packed(case.model, values, table_type, quantization)
    else:
        table = case.weights(case.values(table_type, shape), quantization)
    case.finish([rows, table], TensorType(result))


@generates("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(case: Case) -> None:
    shape = [case.between(1, 4) for _ in range(case.between(1, 3))]
    present = case.rng.random(shape) < 0.6
    present.flat[case.between(0, present.size - 1)] = True
    positions = np.argwhere(present).astype(np.int32)
    table_shape = [case.between(1, 9), *case.shape(0, 1), case.pick(CHANNEL_COUNTS)]
    operands = [
        case.feed(case.rng.integers(0, table_shape[0], len(positions), np.int32)),
        case.feed(positions),
        case.model.integers(shape),
        case.feed(np.abs(case.values(np.float32, [len(positions)])) + 0.5),
        case.weights(case.values(np.float32, table_shape)),
    ]
    # LiteRT rounds a sum of up to 4 terms below 18, their divisor, its root and the quotient.
    case.absolute_tolerance = 2 * (4 + 3) * UNIT_ROUNDOFF * 4 * 18
    case.finish(operands, TensorType(np.float32), combiner=case.in_turn([0, 1, 2]))


@generates("DENSIFY")
def densify(case: Case) -> None:
    dtype = case.in_turn([np.float32, np.float16, np.int8])
    shape = case.shape(1, 4)
    axes = case.rng.permutation(len(shape)).tolist()
    blocks = {axis: case.pick([2, 3, 4]) for axis in axes[: case.between(0, 2)]}
    shape = [dimension * blocks.get(axis, 1) for axis, dimension in enumerate(shape)]
    values = case.values(dtype, shape)
    values[case.rng.random(shape) < case.pick([0.5, 0.9])] = 0
    values.flat[case.between(0, math.prod(shape) - 1)] = 1
    order = case.rng.permutation(len(shape)).tolist()
    order += (len(shape) + case.rng.permutation(len(blocks))).tolist()
    source = sparse(
        case.model,
        values,
        [level for level in range(len(shape)) if case.chance(0.5)],
        blocks=blocks,
        order=order,
        quantization=Quantization(case.scale()) if dtype == np.int8 else None,
        index_type=case.pick([np.int32, np.uint16, np.uint8]),
    )
    case.finish([source])
