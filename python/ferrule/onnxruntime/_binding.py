"""Values that live in the caller's memory, and their binding to a session's ports."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import numpy.typing as npt

from ferrule.onnxruntime._types import element_number, tensor_type, to_dtype

if TYPE_CHECKING:
    from ferrule.onnxruntime._session import InferenceSession

Array: TypeAlias = npt.NDArray[Any]
ElementType: TypeAlias = npt.DTypeLike | int


def _check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise RuntimeError(f"a value can lie only in the memory of 'cpu', not of {device_type!r}")


def _array_at(address: int, element: ElementType, shape: Sequence[int]) -> Array:
    dtype = to_dtype(element)
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if address == 0:
        raise RuntimeError("the address of a buffer is null")
    return np.ndarray(shape, dtype, memoryview((ctypes.c_byte * size).from_address(address)))


class OrtValue:
    """An array, whose memory it shares, or a sequence or an absent optional that a run gave."""

    def __init__(self, value: Array | list[Any] | None) -> None:
        self._value = value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _check_device(device_type)
        return OrtValue(np.asarray(numpy_obj, order="C"))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        _check_device(device_type)
        return OrtValue(np.zeros(shape, to_dtype(element_type)))

    @staticmethod
    def from_dlpack(data: Array, /) -> OrtValue:
        return OrtValue.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        if not isinstance(self._value, np.ndarray):
            raise RuntimeError("the value is not a tensor")
        return self._value

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> object:  # noqa: ANN401
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> object:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: Array | OrtValue) -> None:
        given, own = np.asarray(data), self.numpy()
        if given.dtype != own.dtype or given.size != own.size:
            raise RuntimeError(f"{given.dtype}{given.shape} does not fill {own.dtype}{own.shape}")
        own[...] = given.reshape(own.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        if isinstance(self._value, list) and self._value and isinstance(self._value[0], np.ndarray):
            return f"seq({tensor_type(self._value[0].dtype)})"
        return tensor_type(self.numpy().dtype)

    def element_type(self) -> int:
        return element_number(self.numpy().dtype)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False


class IOBinding:
    """Each run reads the bound inputs as they are then, and copies its results to bound memory."""

    def __init__(self, session: InferenceSession) -> None:
        self._names = {
            port.name for port in (*session.get_inputs(), *session.get_overridable_initializers())
        }
        self._inputs: dict[str, OrtValue] = {}
        # None where each run makes a new value.
        self._targets: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._names:
            raise RuntimeError(f"the model has no input called {name!r}")
        self._inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(device_type)
        self.bind_ortvalue_input(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise ValueError("an output's buffer needs an element_type and a shape")
        else:
            self._targets[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [None if result._value is None else result._value.copy() for result in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    synchronize_outputs = synchronize_inputs

    def _deliver(self, results: Sequence[Any]) -> None:
        self._results = []
        for (name, target), result in zip(self._targets.items(), results, strict=True):
            if target is not None:
                memory = target.numpy()
                if (memory.dtype, memory.shape) != (result.dtype, result.shape):
                    raise RuntimeError(
                        f"the output {name!r} is {result.dtype}{result.shape}, and is bound to"
                        f" {memory.dtype}{memory.shape}"
                    )
                memory[...] = result
            self._results.append(target or OrtValue(result))
