"""The C interface on a model with state, through ctypes, as another language's binding would."""

import ctypes
import itertools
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
    folder = corpus / "wake_word_streaming_int8"
    frames = np.load(folder / "stream_input_0.npy")
    model = library.make("model_load", bytes(folder / "model.tflite"))
    program = library.make("model_compile", model, None)
    one, other = (library.make("execution_create", program, None) for _ in range(2))
    score = np.zeros(1, np.uint8)

    def stream_in_turns(*executions: ctypes.c_void_p) -> list[int]:
        for execution in executions:
            library.call("execution_reset_variables", execution)
            library.call("execution_bind_output", execution, 0, *memory_of(score))
        scores = []
        for frame, execution in zip(frames, itertools.cycle(executions)):
            library.call("execution_set_input", execution, 0, *memory_of(frame))
            library.call("execution_run", execution)
            scores.append(score.item())
        return scores

    whole = stream_in_turns(one)
    assert stream_in_turns(one) == whole
    assert stream_in_turns(one, other) != whole
    library.call("execution_share_variables", other, one)
    assert stream_in_turns(one, other) == whole
