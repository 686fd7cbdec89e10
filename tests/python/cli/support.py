"""Small models and checks that the tests of the command line share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from formats.tflite.writer import ModelWriter, Quantization
from harness import ROOT, Ferrule

EXAMPLE = ROOT / "examples/fashion_mnist"
EXAMPLE_MODEL = EXAMPLE / "resnet_int8.tflite"


def refusal(ferrule: Ferrule, *args: object, code: int = 2) -> str:
    """Require the exit code, one error and no result. Returns the message."""
    result = ferrule.call(*args)
    assert (result.returncode, result.stdout) == (code, ""), result.stderr
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("error: ") == 1
    return result.stderr


@dataclass(frozen=True)
class Probe:
    """A model that returns its input, which shows what the command made of a file."""

    ferrule: Ferrule
    folder: Path
    dtype: DTypeLike
    shape: Sequence[int]
    quantization: Quantization | None = None

    def model(self) -> Path:
        writer = identity(self.dtype, self.shape, self.quantization)
        return writer.save(self.folder / "probe.tflite")

    def read(self, source: object, *flags: object) -> np.ndarray:
        return result_of(self.ferrule, self.model(), self._argument(source), *flags)

    def refusal(self, source: object, *flags: object, code: int = 2) -> str:
        return refusal(self.ferrule, "run", self.model(), self._argument(source), *flags, code=code)

    def _argument(self, source: object) -> object:
        if not isinstance(source, np.ndarray):
            return source
        np.save(self.folder / "array.npy", source)
        return self.folder / "array.npy"


def identity(
    dtype: DTypeLike, shape: Sequence[int], quantization: Quantization | None = None
) -> ModelWriter:
    """A model that returns its input, which is named x."""
    writer = ModelWriter()
    writer.output(writer.input(dtype, shape, quantization, name="x"))
    return writer


def result_of(ferrule: Ferrule, model: Path, *args: object) -> np.ndarray:
    """The first output of a run."""
    ferrule.succeed("run", model, *args, "--output", model.parent)
    return np.load(model.parent / "output_0.npy")
