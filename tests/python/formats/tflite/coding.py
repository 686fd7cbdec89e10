"""Element types for the operators that take one integer type both plain and quantized."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formats.tflite.case import Case
from formats.tflite.writer import Quantization, TensorType


@dataclass(frozen=True)
class Coding:
    """A NumPy type, with or without a scale."""

    dtype: type
    quantized: bool = False

    def quantization(self, case: Case, near: float | None = None) -> Quantization | None:
        """By default, the values reach about 4."""
        if not self.quantized:
            return None
        if self.dtype == np.int16:
            return Quantization(case.scale(near or 0.03 / 256))
        return case.quantization(self.dtype, near or 0.03)

    def input(self, case: Case, shape: Sequence[int]) -> int:
        return case.feed(case.values(self.dtype, shape), self.quantization(case))

    def result(self, case: Case, near: float | None = None) -> TensorType:
        return TensorType(self.dtype, (), self.quantization(case, near))

    @property
    def steps(self) -> int:
        """About how far stored values lie from their zero point."""
        return 25000 if self.dtype == np.int16 else 100


BOOL, F16, F32, F64, C64 = map(Coding, (np.bool_, np.float16, np.float32, np.float64, np.complex64))
I8, I16, I32, I64 = map(Coding, (np.int8, np.int16, np.int32, np.int64))
U8, U16, U32, U64 = map(Coding, (np.uint8, np.uint16, np.uint32, np.uint64))
Q8, QU8, Q16 = (Coding(dtype, quantized=True) for dtype in (np.int8, np.uint8, np.int16))
QUANTIZED = (Q8, QU8, Q16)


def values_of(case: Case, coding: Coding, shape: Sequence[int]) -> np.ndarray:
    """Like Case.values, and complex ones too."""
    if coding != C64:
        return case.values(coding.dtype, shape)
    real, imaginary = (case.values(np.float32, shape) for _ in range(2))
    return np.asarray(real + 1j * imaginary, np.complex64)
