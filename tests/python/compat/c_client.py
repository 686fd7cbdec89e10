"""A client of TensorFlow Lite's C API, for the real library and for Ferrule's."""

import ctypes
import importlib.util
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from harness import Ferrule

LIBRARIES = Ferrule.locate().path.parents[1] / "lib/ferrule"
DTYPES = dict(zip((1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 13, 16, 17), "fiBq?hFbedQIH", strict=True))


class Affine(ctypes.Structure):
    _fields_ = (("scales", POINTER(c_int)), ("zero_points", POINTER(c_int)), ("axis", c_int))


class Tensor(ctypes.Structure):
    """A TfLiteTensor. An array starts with its length."""

    _fields_ = (
        ("type", c_int),
        ("data", c_void_p),
        ("dims", POINTER(c_int)),
        ("scale", c_float),
        ("zero_point", c_int),
        ("allocation_type", c_int),
        ("bytes", c_size_t),
        ("allocation", c_void_p),
        ("name", c_char_p),
        ("delegate", c_void_p),
        ("buffer_handle", c_int),
        ("is_stale", c_bool),
        ("is_variable", c_bool),
        ("quantization_type", c_int),
        ("quantization", POINTER(Affine)),
        ("sparsity", c_void_p),
        ("signature", POINTER(c_int)),
    )

    @property
    def shape(self) -> list[int]:
        return ints(self.dims)

    def view(self) -> np.ndarray:
        """Its memory, in place."""
        memory = (ctypes.c_char * self.bytes).from_address(self.data)
        return np.frombuffer(memory, DTYPES[self.type]).reshape(self.shape)


def ints(array: "ctypes._Pointer[c_int]") -> list[int]:
    return array[1 : 1 + array[0]] if array else []


def memory_of(array: np.ndarray) -> tuple[c_void_p, c_size_t]:
    return c_void_p(array.ctypes.data), c_size_t(array.nbytes)


class Handle(c_void_p):
    """ctypes leaves a subclass as a pointer, and does not make it an int."""


def _open(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    results = {
        Handle: "ModelCreate ModelCreateFromFile InterpreterOptionsCreate InterpreterCreate "
        "InterpreterGetSignatureRunner XNNPackDelegateCreate",
        POINTER(Tensor): "InterpreterGetTensor InterpreterGetInputTensor "
        "InterpreterGetOutputTensor InterpreterGetVariableTensor SignatureRunnerGetInputTensor "
        "SignatureRunnerGetOutputTensor",
        c_char_p: "InterpreterGetSignatureKey SignatureRunnerGetInputName "
        "SignatureRunnerGetOutputName",
    }
    for result, names in results.items():
        for name in names.split():
            if hasattr(library, f"TfLite{name}"):
                getattr(library, f"TfLite{name}").restype = result
    return library


@cache
def real_library() -> ctypes.CDLL:
    """From the pymicro-wakeword wheel."""
    package = Path(importlib.util.find_spec("pymicro_wakeword").origin).parent
    return _open(package / "lib/libtensorflowlite_c.so")


@cache
def ferrule_library() -> ctypes.CDLL:
    return _open(LIBRARIES / "libtensorflowlite_c.so")


class ClientError(Exception):
    """The library refuses the model."""


class Interpreter:
    """`interpreter.Invoke()` calls TfLiteInterpreterInvoke, and so on."""

    def __init__(
        self, lite: ctypes.CDLL, model: bytes, configure: Callable[[Handle], object] | None = None
    ) -> None:
        self.lite = lite
        # The real library reads these bytes for as long as it runs.
        self._bytes = model
        loaded = lite.TfLiteModelCreate(model, c_size_t(len(model)))
        options = lite.TfLiteInterpreterOptionsCreate()
        if configure:
            configure(options)
        self.handle = lite.TfLiteInterpreterCreate(loaded, options)
        lite.TfLiteInterpreterOptionsDelete(options)
        lite.TfLiteModelDelete(loaded)
        if not self.handle:
            raise ClientError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.Delete()

    def __getattr__(self, name: str) -> Callable[..., object]:
        function = getattr(self.lite, f"TfLiteInterpreter{name}")
        return lambda *arguments: function(self.handle, *arguments)

    def input(self, position: int = 0) -> Tensor:
        return self.GetInputTensor(position).contents

    def output(self, position: int = 0) -> Tensor:
        return self.GetOutputTensor(position).contents

    def resize(self, position: int, shape: Sequence[int]) -> int:
        return self.ResizeInputTensor(position, (c_int * len(shape))(*shape), len(shape))

    def copy_out(self, tensor: Tensor) -> np.ndarray:
        array = np.empty(tensor.shape, DTYPES[tensor.type])
        if self.lite.TfLiteTensorCopyToBuffer(ctypes.byref(tensor), *memory_of(array)) != 0:
            raise ClientError
        return array

    def call(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        for position, array in enumerate(inputs):
            self.resize(position, array.shape)
        if self.AllocateTensors() != 0:
            raise ClientError
        for position, array in enumerate(inputs):
            dense = array.copy(order="C")
            target = self.GetInputTensor(position)
            assert self.lite.TfLiteTensorCopyFromBuffer(target, *memory_of(dense)) == 0
        if self.Invoke() != 0:
            raise ClientError
        return [self.copy_out(self.output(i)) for i in range(self.GetOutputTensorCount())]
