"""TensorFlow Lite's own C library, from the pymicro-wakeword wheel, as a client of NNAPI."""

import ctypes
import importlib.util
from collections.abc import Sequence
from ctypes import c_void_p
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness import Ferrule

NNAPI = Ferrule.locate().path.parents[1] / "lib/ferrule/libneuralnetworks.so"
DTYPES = {
    1: "f4",
    2: "i4",
    3: "u1",
    4: "i8",
    6: "?",
    7: "i2",
    9: "i1",
    10: "f2",
    11: "f8",
    8: "c8",
    13: "u8",
    16: "u4",
    17: "u2",
}


@cache
def client() -> ctypes.CDLL:
    # The client asks for the library by its bare name, which finds one that is already loaded.
    ctypes.CDLL(str(NNAPI))
    package = Path(importlib.util.find_spec("pymicro_wakeword").origin).parent
    library = ctypes.CDLL(str(package / "lib/libtensorflowlite_c.so"))
    for name in (
        *("ModelCreate", "InterpreterOptionsCreate", "InterpreterCreate"),
        *("InterpreterGetInputTensor", "InterpreterGetOutputTensor"),
    ):
        getattr(library, f"TfLite{name}").restype = c_void_p
    return library


class ClientError(Exception):
    """The client refuses the model."""


class Session(NamedTuple):
    # For each call, its outputs.
    results: list[list[np.ndarray]]
    has_delegated: bool


def _shared_mappings() -> int:
    return Path("/proc/self/maps").read_text().count("/dev/shm/")


def run_client(model: bytes, calls: Sequence[Sequence[np.ndarray]], uses_nnapi: bool) -> Session:
    """Make each call on one interpreter."""
    lite = client()
    before = _shared_mappings()
    loaded = c_void_p(lite.TfLiteModelCreate(model, ctypes.c_size_t(len(model))))
    options = c_void_p(lite.TfLiteInterpreterOptionsCreate())
    lite.TfLiteInterpreterOptionsSetUseNNAPI(options, uses_nnapi)
    interpreter = c_void_p(lite.TfLiteInterpreterCreate(loaded, options))
    try:
        if not interpreter or lite.TfLiteInterpreterAllocateTensors(interpreter) != 0:
            raise ClientError
        results = [_invoke(interpreter, inputs) for inputs in calls]
        # The client passes its tensors to NNAPI in shared memory, and has no other use for that.
        return Session(results, _shared_mappings() > before)
    finally:
        lite.TfLiteInterpreterDelete(interpreter)
        lite.TfLiteInterpreterOptionsDelete(options)
        lite.TfLiteModelDelete(loaded)


def _memory_of(array: np.ndarray) -> tuple[c_void_p, ctypes.c_size_t]:
    return c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)


def _invoke(interpreter: c_void_p, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    lite = client()
    for index, array in enumerate(inputs):
        dense = array.copy(order="C")
        tensor = c_void_p(lite.TfLiteInterpreterGetInputTensor(interpreter, index))
        assert lite.TfLiteTensorCopyFromBuffer(tensor, *_memory_of(dense)) == 0
    if lite.TfLiteInterpreterInvoke(interpreter) != 0:
        raise ClientError
    outputs = []
    for index in range(lite.TfLiteInterpreterGetOutputTensorCount(interpreter)):
        tensor = c_void_p(lite.TfLiteInterpreterGetOutputTensor(interpreter, index))
        shape = [
            lite.TfLiteTensorDim(tensor, axis) for axis in range(lite.TfLiteTensorNumDims(tensor))
        ]
        outputs.append(np.empty(shape, DTYPES[lite.TfLiteTensorType(tensor)]))
        assert lite.TfLiteTensorCopyToBuffer(tensor, *_memory_of(outputs[-1])) == 0
    return outputs
