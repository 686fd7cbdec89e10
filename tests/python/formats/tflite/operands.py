"""Operands for the cases of operators that move values, and so take nearly any type."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from formats.tflite.case import USUAL_TYPES, WIDE_INTEGERS, Case
from formats.tflite.writer import TensorType

BASIC = (*USUAL_TYPES, *WIDE_INTEGERS)
COMMON = (*BASIC, np.int16, np.bool_, np.float16)
EVERY_TYPE = (*COMMON, np.uint16, np.uint32, np.uint64, np.float64, np.complex64)
# The types that LiteRT's reference has for each operator that does not have them all.
TYPES: dict[str, Sequence[DTypeLike]] = {
    **dict.fromkeys(["DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "SPARSE_TO_DENSE"], BASIC),
    **dict.fromkeys(["GATHER", "GATHER_ND", "PAD", "PADV2", "REVERSE_V2"], COMMON),
    **dict.fromkeys(["MATRIX_DIAG", "MATRIX_SET_DIAG", "PACK"], (*BASIC, np.int16, np.uint32)),
    **dict.fromkeys(["ONE_HOT", "SCATTER_ND"], (*BASIC, np.bool_)),
    **dict.fromkeys(["SPLIT", "SPLIT_V", "TOPK_V2", "UNIQUE"], (*BASIC, np.int16)),
    "CONCATENATION": (*COMMON, np.uint32),
    "REVERSE_SEQUENCE": (np.float32, np.uint8, np.int16, *WIDE_INTEGERS),
    "UNPACK": [dtype for dtype in COMMON if dtype != np.int64],
    "WHERE": (*BASIC, np.bool_, np.uint32),
    "ZEROS_LIKE": (np.float32, *WIDE_INTEGERS),
}


def data_type(case: Case) -> DTypeLike:
    return case.in_turn(TYPES.get(case.operator, EVERY_TYPE))


def values(case: Case, dtype: DTypeLike, shape: Sequence[int]) -> np.ndarray:
    if dtype != np.complex64:
        return case.values(dtype, shape)
    return np.asarray(case.values(np.float32, shape) + 1j * case.values(np.float32, shape), dtype)


def data(case: Case, shape: Sequence[int]) -> int:
    """An input of the type whose turn it is."""
    dtype = data_type(case)
    return case.feed(values(case, dtype, shape), case.quantization(dtype))


def alike(case: Case, first: int, shape: Sequence[int]) -> int:
    """An input or a constant with the type and quantization of `first`."""
    declared = case.model.types[first]
    add = case.pick([case.feed, case.feed, case.model.constant])
    return add(values(case, declared.dtype, shape), declared.quantization)


def result_like(case: Case, tensor: int) -> TensorType:
    return replace(case.model.types[tensor], shape=())


def indices(case: Case, positions: ArrayLike, types: Sequence[DTypeLike] = WIDE_INTEGERS) -> int:
    """An input or a constant."""
    add = case.pick([case.feed, case.model.constant])
    return add(np.asarray(positions, case.pick(types)))


def setting(case: Case, numbers: ArrayLike, dtype: DTypeLike = np.int32) -> int:
    """Dimensions, axes or amounts. Some are inputs, so that a shape is known only at run time."""
    add = case.feed if case.chance(0.3) else case.model.constant
    return add(np.asarray(numbers, dtype))
