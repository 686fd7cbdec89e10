"""The C interface on a model with state, through ctypes, as another language's binding would."""

import ctypes
from pathlib import Path

import numpy as np

from install.support import Installation


class Library:
    def __init__(self, path: Path) -> None:
        self.functions = ctypes.CDLL(str(path))
        self.functions.ferrule_last_error.restype = ctypes.c_char_p

    def call(self, name: str, *args: object) -> None:
        status = self.functions[f"ferrule_{name}"](*args)
        assert status == 0, self.functions.ferrule_last_error()

    def make(self, name: str, *args: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self.call(name, *args, ctypes.byref(handle))
        return handle


def memory_of(array: np.ndarray) -> tuple[ctypes.c_void_p, ctypes.c_size_t]:
    return ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)


def test_variables_are_kept_shared_and_reset(installed: Installation, corpus: Path) -> None:
    library = Library(installed.lib / "libferrule.so.0")
    folder = corpus / "mnist_lstm_float32"
    digit = np.load(folder / "input_0.npy")
    model = library.make("model_load", bytes(folder / "model.tflite"))
    program = library.make("model_compile", model, None)
    one, other = (library.make("execution_create", program, None) for _ in range(2))
    scores = np.zeros(10, np.float32)

    def run(execution: ctypes.c_void_p) -> list[float]:
        library.call("execution_set_input", execution, 0, *memory_of(digit))
        library.call("execution_bind_output", execution, 0, *memory_of(scores))
        library.call("execution_run", execution)
        return scores.tolist()

    first, second = run(one), run(one)
    assert first != second
    library.call("execution_reset_variables", one)
    assert run(one) == first
    library.call("execution_share_variables", other, one)
    assert run(other) == second
