"""What the sweep times: a model of one operator, with its inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

Shape = Sequence[int]
Inputs = list[np.ndarray]


@dataclass(frozen=True)
class Case:
    operator: str
    form: str
    """The element type, and the mode if there are several."""
    make: Callable[[], tuple[bytes, Inputs]]

    @property
    def name(self) -> str:
        return f"{self.operator} {self.form}"


_USUAL_RANGES = {
    "int8": (-127, 128),
    "uint8": (0, 256),
    "int16": (-8000, 8000),
    "int32": (1, 100),
    "int64": (1, 100),
}


class Values:
    """Seeded arrays, so that a case has the same inputs in every run."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def draw(self, dtype: str, shape: Shape, span: tuple[float, float] | None = None) -> np.ndarray:
        if dtype == "bool":
            return np.asarray(self._random.random(shape) < 0.5)
        low, high = span or _USUAL_RANGES.get(dtype, (-3, 3))
        drawn = self._random.uniform(low, high, shape)
        return np.asarray(np.floor(drawn) if "int" in dtype else drawn, dtype)
