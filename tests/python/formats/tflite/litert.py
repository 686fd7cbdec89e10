"""LiteRT's reference kernels, in a process of their own because they abort on some models."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from benchmarks.models import HYBRID_TOLERANCE, TRAINED_TOLERANCE, mismatch
from harness import TIMEOUT_SECONDS, load_numbered


class OracleError(Exception):
    """LiteRT refused the model, failed while running it, or crashed."""


class Oracle:
    """Keeps one worker between calls, and starts another after a crash."""

    def __init__(self) -> None:
        self._pool = _start_pool()

    def run(
        self, model: bytes, inputs: Sequence[np.ndarray], reference: bool = True
    ) -> list[np.ndarray]:
        """The model's outputs, in its own order; without `reference`, from the default kernels."""
        try:
            return self._pool.submit(interpret, model, inputs, reference).result(TIMEOUT_SECONDS)
        except BrokenProcessPool as error:
            self.close()
            self._pool = _start_pool()
            raise OracleError("LiteRT crashed") from error
        except (RuntimeError, ValueError) as error:
            raise OracleError(str(error)) from error

    def close(self) -> None:
        """End the worker."""
        self._pool.shutdown()


def _start_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def interpret(model: bytes, inputs: Sequence[np.ndarray], reference: bool) -> list[np.ndarray]:
    """Run in this process, which only suits a model that LiteRT is known to survive."""
    kernels = (
        OpResolverType.BUILTIN_REF
        if reference
        else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    # LiteRT has no memory for an empty tensor, and refuses to read one.
    return [
        np.asarray(interpreter.get_tensor(details["index"]))
        if all(details["shape"])
        else np.empty(details["shape"], details["dtype"])
        for details in interpreter.get_output_details()
    ]


def corpus_mismatch(folder: Path, actual: Sequence[np.ndarray]) -> str | None:
    """How the outputs of a corpus model leave those of LiteRT's reference kernels, if they do."""
    tolerance = HYBRID_TOLERANCE if folder.name.endswith("hybrid") else TRAINED_TOLERANCE
    return mismatch(actual, corpus_reference(folder), tolerance)


@cache
def corpus_reference(folder: Path) -> list[np.ndarray]:
    if folder.name == "selfie_segmentation_fp16":  # The reference lacks its custom operator.
        return load_numbered(folder, "expected")
    model = (folder / "model.tflite").read_bytes()
    return interpret(model, load_numbered(folder, "input"), reference=True)
