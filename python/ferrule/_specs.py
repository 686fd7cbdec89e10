"""Descriptions of tensors, and the ways to name one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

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


TensorRef: TypeAlias = int | tuple[int, int] | str | TensorSpec
"""Operator K's first output as `K`, its second as `(K, 1)` or `"K:1"`, a name, or a spec."""


def make_spec(fields: tuple[Any, ...]) -> TensorSpec:
    number, name, dtype, shape, signature, scales, zero_points, axis, is_dynamic = fields
    quantization = Quantization(tuple(scales), tuple(zero_points), axis) if scales else None
    return TensorSpec(number, name, dtype, shape, signature, quantization, is_dynamic)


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
