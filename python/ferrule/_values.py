"""Converts the values of ONNX that are no plain tensors to and from the tensors that hold them.

docs/formats.md describes those tensors.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ferrule._arrays import Array
from ferrule._errors import InvalidInputError
from ferrule._specs import TensorSpec

Value: TypeAlias = Any
"""An array, unless the port's `type` says otherwise."""

_WORD_BYTES = 8
_ABSENT_SEQUENCE = -1


def is_plain(spec: TensorSpec) -> bool:
    return spec.type is None or spec.type.kind == "tensor"


def is_optional(spec: TensorSpec) -> bool:
    return spec.type is not None and spec.type.kind.startswith("optional")


def to_tensor(value: Value, spec: TensorSpec) -> Value:
    if spec.type is None or spec.type.kind == "tensor":
        return value
    if spec.type.kind == "optional_tensor":
        return _pack([] if value is None else [value], spec.type.dtype, spec.name)
    if value is None and spec.type.kind == "optional_sequence":
        return np.array([_ABSENT_SEQUENCE], np.int64)
    if not isinstance(value, list | tuple):
        raise InvalidInputError(f"{spec.name!r} takes a list of arrays, not {type(value).__name__}")
    return _pack(value, spec.type.dtype, spec.name)


def from_tensor(tensor: Array, spec: TensorSpec) -> Value:
    if spec.type is None or spec.type.kind == "tensor":
        return tensor
    if spec.type.kind == "labels":
        return np.array(spec.type.classes, object)[tensor, ...]
    if spec.type.kind == "class_scores":
        return [dict(zip(spec.type.classes, row, strict=True)) for row in tensor.tolist()]
    if tensor[0] == _ABSENT_SEQUENCE:
        return None
    arrays = _unpack(tensor, spec.type.dtype)
    return next(iter(arrays), None) if spec.type.kind == "optional_tensor" else arrays


def _pack(values: Sequence[Value], dtype: np.dtype[Any], name: str) -> Array:
    records = []
    for array in map(np.asarray, values):
        if array.dtype != dtype:
            raise InvalidInputError(f"{name!r} holds {dtype} arrays, and was given {array.dtype}")
        header = np.array([array.ndim, *array.shape], np.int64)
        records.append(header.tobytes() + array.tobytes() + bytes(-array.nbytes % _WORD_BYTES))
    starts = np.cumsum([0, *map(len, records)])[:-1] // _WORD_BYTES
    table = np.array([len(records), *starts], np.int64)
    return np.frombuffer(b"".join([table.tobytes(), *records]), np.int64)


def _unpack(words: Array, dtype: np.dtype[Any]) -> list[Array]:
    count = int(words[0])
    arrays = []
    for start in (words[1 : 1 + count] + 1 + count).tolist():
        end = start + 1 + int(words[start])
        shape = words[start + 1 : end].tolist()
        arrays.append(words[end:].view(dtype)[: math.prod(shape)].reshape(shape).copy())
    return arrays
