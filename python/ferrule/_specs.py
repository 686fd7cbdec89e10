"""Descriptions of tensors, and the ways to name one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from ferrule._errors import InvalidArgumentError


@dataclass(frozen=True)
class Quantization:
    """real = scale * (stored - zero_point), with one pair in all or one per index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @property
    def scale(self) -> float:
        """The only scale. Raises where there is one per channel."""
        self._check_per_tensor()
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        """The only zero point. Raises where there is one per channel."""
        self._check_per_tensor()
        return self.zero_points[0]

    def _check_per_tensor(self) -> None:
        if len(self.scales) != 1:
            raise InvalidArgumentError("it is quantized per channel: use scales and zero_points")


ValueKind: TypeAlias = Literal[
    "tensor", "sequence", "optional_tensor", "optional_sequence", "labels", "class_scores"
]


@dataclass(frozen=True)
class ValueType:
    """The type that an ONNX file gives a value."""

    kind: ValueKind
    """In calls, a sequence is a list of arrays, an absent optional is None, labels are an array of
    strings, and class scores are a dictionary for each row."""
    dtype: np.dtype[Any]
    """That of the tensor, or of those in the list."""
    shape: tuple[int | str | None, ...] | None
    """For each axis its dimension, or else its name. None if the file does not give the rank."""
    classes: tuple[str | int, ...]


@dataclass(frozen=True)
class TensorSpec:
    """Describes a tensor of a model."""

    id: int
    """Its number in the model file."""
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    """The shape, with -1 for each dimension that the file leaves free."""
    quantization: Quantization | None
    is_dynamic: bool
    """Its shape depends on the values of the inputs, and `shape` is only the file's guess."""
    type: ValueType | None = None
    """Set for the inputs and outputs of an ONNX model, and its values that are no plain tensors."""


TensorRef: TypeAlias = int | tuple[int, int] | str | TensorSpec
"""Operator K's first output as `K`, its second as `(K, 1)` or `"K:1"`, a name, or a spec."""


def _make_type(fields: tuple[Any, ...]) -> ValueType:
    kind, dtype, dimensions, names, classes = fields
    axes = zip(dimensions or (), names, strict=True)
    shape = None if dimensions is None else tuple(n if n >= 0 else name or None for n, name in axes)
    return ValueType(get_args(ValueKind)[kind], dtype, shape, tuple(classes))


def make_spec(fields: tuple[Any, ...]) -> TensorSpec:
    number, name, dtype, shape, signature, scales, zero_points, axis, is_dynamic, declared = fields
    quantization = Quantization(tuple(scales), tuple(zero_points), axis) if scales else None
    value_type = _make_type(declared) if declared else None
    return TensorSpec(number, name, dtype, shape, signature, quantization, is_dynamic, value_type)


def native_reference(tensor: TensorRef) -> int | tuple[int, int] | str:
    """To the native module, a bare number is a tensor's and not an operator's."""
    if isinstance(tensor, TensorSpec):
        return tensor.id
    return tensor if isinstance(tensor, str | tuple) else (tensor, 0)


def position_of(port: int | str, specs: Sequence[TensorSpec], side: str) -> int:
    """The position among `specs` of an input or output that is given by position or by name."""
    if not isinstance(port, str):
        return port
    names = [spec.name for spec in specs]
    if port not in names:
        raise InvalidArgumentError(f"the model has no {side} called {port!r}; it has {names}")
    return names.index(port)
