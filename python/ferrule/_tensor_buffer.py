"""Data on its way into or out of a model."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from ferrule import _native
from ferrule._arrays import Array, ArrayLike, as_array
from ferrule._errors import InvalidArgumentError


class TensorBuffer:
    """Holds values of one element type, and converts those that go in and come out.

    A conversion to an integer saturates; floats truncate toward zero, and NaN becomes 0. A call
    that raises leaves the buffer as it was. It can be given wherever an array can.
    """

    def __init__(self, dtype: npt.DTypeLike, shape: Sequence[int] | None = None) -> None:
        """Like `fixed` with a shape, and like `dynamic` without."""
        self._handle = _native.TensorBuffer.make(dtype, shape)
        self._aliased: memoryview | None = None

    @classmethod
    def fixed(cls, dtype: npt.DTypeLike, shape: Sequence[int]) -> TensorBuffer:
        """A buffer of zeros that refuses any shape but its own."""
        return cls(dtype, shape)

    @classmethod
    def dynamic(cls, dtype: npt.DTypeLike) -> TensorBuffer:
        """A buffer that starts with the shape (0,), and takes the shape of each load."""
        return cls(dtype)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return self._handle.dtype()

    @property
    def shape(self) -> tuple[int, ...]:
        """The current shape."""
        return self._handle.shape()

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def is_fixed(self) -> bool:
        """Whether it refuses other shapes."""
        return self._handle.is_fixed()

    def load(self, values: ArrayLike, shape: Sequence[int] | None = None) -> None:
        """Convert `values`, of which there must be as many as `shape` has elements.

        Without a shape, a flat run of `size` values keeps the current one; others bring their own.
        """
        array = _as_numbers(values)
        if shape is None:
            shape = self.shape if array.shape == (self.size,) else array.shape
        self._handle.load(array, shape)

    def load_bytes(
        self,
        data: bytes | bytearray | memoryview | Array,
        shape: Sequence[int] | None = None,
        byteorder: Literal["little", "big"] = sys.byteorder,
    ) -> None:
        """Alias `data`, which must have exactly the bytes of `shape` or of the current shape.

        Writes go through to it, unless it is read-only: then the first write makes a copy. Bytes
        of the other order are converted into memory of the buffer's own.
        """
        if byteorder not in ("little", "big"):
            raise InvalidArgumentError(f"the byte order is 'little' or 'big', not {byteorder!r}")
        # While this view lives, the memory can be neither freed nor resized.
        view = np.frombuffer(data, np.uint8).data
        self._handle.load_bytes(view, self.shape if shape is None else shape, byteorder == "big")
        self._aliased = view

    def get(self, index: int, dtype: npt.DTypeLike | None = None) -> Any:  # noqa: ANN401
        """The element at a row-major position in [0, size), as a NumPy scalar of any type."""
        return self._handle.get(self._checked(index), self.dtype if dtype is None else dtype)[()]

    def __getitem__(self, index: int) -> Any:  # noqa: ANN401
        return self.get(index)

    def __setitem__(self, index: int, value: complex | np.generic) -> None:
        self._handle.set(self._checked(index), _as_numbers(value).reshape(()))

    def __len__(self) -> int:
        return self.size

    def to_array(self, dtype: npt.DTypeLike | None = None) -> Array:
        """A copy of the elements, of the buffer's own type or of another."""
        return (self._handle if dtype is None else self._handle.converted(dtype)).to_array()

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array of a TensorBuffer is always a copy")
        return self.to_array(dtype)

    def __bytes__(self) -> bytes:
        return self._handle.bytes()

    def converted(self, dtype: npt.DTypeLike) -> TensorBuffer:
        """A copy with another element type and the same shape, fixed if this one is."""
        result = TensorBuffer(dtype)
        result._handle = self._handle.converted(dtype)
        return result

    def resize(self, shape: Sequence[int]) -> None:
        """Change a dynamic buffer's shape. Elements keep their positions, and new ones are zero."""
        self._handle.resize(shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorBuffer, (self.dtype, self.shape if self.is_fixed else None), (self.to_array(),)

    def __setstate__(self, state: tuple[Array]) -> None:
        self.load(state[0], state[0].shape)

    def __repr__(self) -> str:
        kind = "fixed" if self.is_fixed else "dynamic"
        return f"<ferrule.TensorBuffer, {kind}, {self.dtype}{list(self.shape)}>"

    def _checked(self, index: int) -> int:
        position = operator.index(index)
        if not 0 <= position < self.size:
            raise IndexError(f"flat index {index} is outside a buffer of {self.size} elements")
        return position


def _as_numbers(values: ArrayLike) -> Array:
    array = as_array(values)
    if array.dtype.kind == "c":  # Python's own complex numbers are doubles.
        return array.astype(np.complex64, copy=False)
    # Python's integers can be too large for any of NumPy's.
    is_huge = array.dtype == object and all(isinstance(item, int | float) for item in array.flat)
    return array.astype(np.float64) if is_huge or array.dtype == np.longdouble else array
