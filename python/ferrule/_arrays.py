"""What counts as an array."""

from typing import Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...


Array: TypeAlias = npt.NDArray[Any]
ArrayLike: TypeAlias = npt.ArrayLike | SupportsDLPack


def as_array(value: ArrayLike) -> Array:
    """`value` as a NumPy array in native byte order, over the same memory where possible."""
    source: Any = value
    is_foreign = not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")
    array = np.from_dlpack(source) if is_foreign else np.asarray(source)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_dense(value: ArrayLike) -> Array:
    """`value` laid out as the engine reads it.

    The native module calls this for any value that it cannot read directly.
    """
    array = as_array(value)
    if array.dtype == np.bool_ and array.view(np.uint8).max(initial=0) > 1:
        array = np.asarray(array.view(np.uint8) != 0)
    if array.dtype.kind not in "biufc":
        return array
    # The engine aligns a complex number to its whole size, and NumPy to half of it.
    if not array.flags.c_contiguous or array.ctypes.data % array.itemsize:
        array = array.copy(order="C")
    # A type that names the native order, as "<f4" can, has another buffer format.
    return array.view(array.dtype.type)
