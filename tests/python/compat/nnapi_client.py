"""TensorFlow Lite's own C library as a client of NNAPI."""

import ctypes
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compat.c_client import LIBRARIES, Interpreter, real_library

NNAPI = LIBRARIES / "libneuralnetworks.so"


@cache
def client() -> ctypes.CDLL:
    # The client asks for the library by its bare name, which finds one that is already loaded.
    ctypes.CDLL(str(NNAPI))
    return real_library()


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
    with Interpreter(
        lite, model, lambda options: lite.TfLiteInterpreterOptionsSetUseNNAPI(options, uses_nnapi)
    ) as interpreter:
        results = [interpreter.call(inputs) for inputs in calls]
        # The client passes its tensors to NNAPI in shared memory, and has no other use for that.
        return Session(results, _shared_mappings() > before)
