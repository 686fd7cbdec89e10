"""Runs a model in every way that Ferrule can compute it on this machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from formats.tflite.writer import ModelWriter
from harness import Ferrule


@dataclass(frozen=True)
class Engines:
    """The reference backend, and the cpu backend with each instruction set."""

    ferrule: Ferrule
    isas: Sequence[str]
    folder: Path

    def run(
        self, model: ModelWriter, inputs: Sequence[np.ndarray]
    ) -> Iterator[tuple[str, list[np.ndarray]]]:
        """Each engine's name and outputs."""
        path = model.save(self.folder / "model.tflite")
        yield "reference", self.ferrule.run(path, inputs, "--backend", "reference")
        for isa in self.isas:
            yield f"cpu {isa}", self.ferrule.run(path, inputs, "--backend", "cpu", "--isa", isa)

    def expect(
        self,
        model: ModelWriter,
        inputs: Sequence[np.ndarray],
        *expected: ArrayLike,
        tolerance: float = 0,
    ) -> None:
        """Require these values, in row-major order, of each output on each engine."""
        for engine, outputs in self.run(model, inputs):
            for index, (actual, wanted) in enumerate(zip(outputs, expected, strict=True)):
                label = f"{engine}, output {index}"
                np.testing.assert_allclose(
                    actual.ravel(), np.ravel(wanted), rtol=0, atol=tolerance, err_msg=label
                )
