from math import prod
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from ferrule._arrays import Array


class TensorBuffer:
    """Memory that a CompiledModel reads an input from, or leaves an output in, without a copy."""

    def __init__(self, array: Array, is_filled: bool = True) -> None:
        self._array: Array | None = array.reshape(-1)
        self._shape: tuple[int, ...] = array.shape
        self._is_filled = is_filled

    @classmethod
    def create_from_host_memory(cls, data_array: Array) -> Self:
        """A buffer in the memory of a dense array. A read-only array is copied."""
        if not isinstance(data_array, np.ndarray) or not data_array.flags.c_contiguous:
            raise ValueError("a buffer can lie only in a C-contiguous NumPy array")
        array = data_array if data_array.flags.writeable else data_array.copy()
        return cls(array.reshape(-1))

    def write(self, data_array: Array) -> None:
        """Copy an array of the buffer's type to its start."""
        if not isinstance(data_array, np.ndarray):
            raise ValueError(f"expected a NumPy array, and was given {type(data_array).__name__}")
        memory = self._memory(data_array.dtype)
        if data_array.size > memory.size:
            raise RuntimeError(f"the buffer holds {memory.size} values, not {data_array.size}")
        memory[: data_array.size] = data_array.reshape(-1)
        if data_array.size > prod(self._shape):
            self._shape = data_array.shape
        self._is_filled = True

    def read(self, num_elements: int, output_dtype: npt.DTypeLike) -> Array:
        """A flat copy of the first values. `output_dtype` must be the buffer's type."""
        memory = self._memory(output_dtype)
        if not self._is_filled:
            raise RuntimeError("the buffer has no value: no run has filled it")
        if not 0 <= num_elements <= prod(self._shape):
            raise RuntimeError(f"the buffer holds {prod(self._shape)} values, not {num_elements}")
        return memory[:num_elements].copy()

    def get_tensor_details(self) -> dict[str, Any]:
        """Its "dtype" and its "shape". After a run, an output's buffer has the result's shape."""
        return {"dtype": self._memory().dtype.name, "shape": list(self._shape)}

    def destroy(self) -> None:
        """Let go of the memory."""
        self._array = None

    def _memory(self, dtype: npt.DTypeLike | None = None) -> Array:
        if self._array is None:
            raise ValueError("the buffer was destroyed")
        if dtype is not None and np.dtype(dtype) != self._array.dtype:
            raise ValueError(f"the buffer holds {self._array.dtype}, not {np.dtype(dtype)}")
        return self._array
