"""What a random single-operator test is made of."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from formats.tflite.writer import Activation, ModelWriter, Quantization, TensorType

T = TypeVar("T")

UNIT_ROUNDOFF = 2.0**-24
BYTES = (np.int8, np.uint8)
USUAL_TYPES = (np.float32, *BYTES)
WIDE_INTEGERS = (np.int32, np.int64)
# On both sides of each vector width.
CHANNEL_COUNTS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 65)


@dataclass
class Case:
    """Adds one operator, with its operands, to `model`. The seed decides everything else."""

    operator: str
    seed: int
    model: ModelWriter = field(default_factory=ModelWriter)
    # Set while writing the model that LiteRT runs, for the few cases in which that differs.
    for_oracle: bool = False
    # Cleared for an operator that LiteRT has only among its default kernels.
    has_reference_kernel: bool = True
    inputs: list[np.ndarray] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    # How far float outputs may be from LiteRT's, which has rounding errors of its own.
    absolute_tolerance: float = 0.0
    relative_tolerance: float = 0.0
    description: str = ""
    # In place of the operator's own.
    generator: "Generator | None" = None

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng([zlib.crc32(self.operator.encode()), self.seed])
        # Sums of products of small multiples of 1/8 are exact in any order, so that one dropped
        # term cannot hide in a tolerance.
        self.exact_floats = self.chance(0.5)
        # Powers of two put many results exactly on a tie.
        self.power_of_two_scales = self.chance(0.25)
        (self.generator or GENERATORS[self.operator])(self)

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.rng.integers(len(choices))]

    def between(self, low: int, high: int) -> int:
        """Both ends included."""
        return int(self.rng.integers(low, high + 1))

    def in_turn(self, choices: Sequence[T]) -> T:
        """Consecutive seeds cover every choice."""
        return choices[self.seed % len(choices)]

    def shape(self, min_rank: int = 1, max_rank: int = 4) -> list[int]:
        rank = max(self.between(min_rank, max_rank), self.between(min_rank, max_rank))
        dimensions = [self.between(1, 5) for _ in range(rank)]
        if dimensions and self.chance(0.5):
            dimensions[-1] = self.pick(CHANNEL_COUNTS)
        return dimensions

    def axis(self, rank: int) -> int:
        """Counted from either end."""
        return self.between(-rank, rank - 1)

    def activation(self) -> int:
        limits = [Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1]
        return self.pick(limits) if self.chance(0.5) else Activation.NONE

    def scale(self, near: float = 0.03) -> float:
        """Mostly within a factor of 2 of `near`, and now and then far from it."""
        exponent = np.log2(near) + self.rng.uniform(-1, 1) * (6 if self.chance(0.15) else 1)
        return float(np.float32(2.0 ** (round(exponent) if self.power_of_two_scales else exponent)))

    def quantization(self, dtype: DTypeLike, near: float = 0.03) -> Quantization | None:
        """None unless `dtype` has 8 bits."""
        if dtype not in BYTES:
            return None
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        zero_point = low + 128 + self.between(-30, 30)
        if self.chance(0.35):
            zero_point = self.pick([low, low, high, low + 128, self.between(low, high)])
        return Quantization(self.scale(near), zero_point)

    def values(self, dtype: DTypeLike, shape: Sequence[int]) -> np.ndarray:
        if np.issubdtype(dtype, np.floating):
            real = self.rng.uniform(-4, 4, shape)
            return np.asarray(np.round(real * 8) / 8 if self.exact_floats else real, dtype)
        if dtype == np.bool_:
            return np.asarray(self.rng.random(shape) < 0.5)
        low, high = max(np.iinfo(dtype).min, -30000), min(np.iinfo(dtype).max, 30000)
        return np.asarray(self.rng.integers(low, high, shape, endpoint=True), dtype)

    def feed(self, value: np.ndarray, quantization: Quantization | None = None) -> int:
        """Add an input that takes `value`."""
        self.inputs.append(value)
        return self.model.input(value.dtype, value.shape, quantization)

    def input(self, dtype: DTypeLike, shape: Sequence[int]) -> int:
        """Add an input with random values and quantization."""
        return self.feed(self.values(dtype, shape), self.quantization(dtype))

    def weights(self, value: np.ndarray, quantization: Quantization | None = None) -> int:
        """Add a constant, which may be stored as float16, or now and then an input."""
        if self.chance(0.15):
            return self.feed(value, quantization)
        if value.dtype == np.float32 and self.chance(0.25):
            halves = self.model.constant(value.astype(np.float16))
            return self.model.op("DEQUANTIZE", [halves], TensorType(np.float32, value.shape))
        return self.model.constant(value, quantization)

    def scale_of(self, tensor: int) -> float:
        """The mean scale; 1 when not quantized."""
        quantization = self.model.types[tensor].quantization
        return float(np.mean(quantization.scale)) if quantization else 1.0

    def result(self, dtype: DTypeLike, near: float = 0.03) -> TensorType:
        return TensorType(dtype, (), self.quantization(dtype, near))

    def allow_sum_error(self, terms: int, largest_term: float) -> None:
        """The worst case of a float32 sum, once for Ferrule and once for LiteRT."""
        if not self.exact_floats:
            self.absolute_tolerance = 2 * (terms + 2) * UNIT_ROUNDOFF * terms * largest_term

    def finish(
        self,
        inputs: Sequence[int | None],
        results: TensorType | Sequence[TensorType] | None = None,
        **options: object,
    ) -> None:
        """Add the operator. By default it has one result, typed like its first input."""
        results = results or replace(self.model.types[inputs[0]], shape=())
        results = [results] if isinstance(results, TensorType) else results
        outputs = self.model.multi_op(self.operator, inputs, results, **options)
        self.outputs += outputs
        self.model.output(*outputs)
        operands = [None if index is None else self.model.types[index] for index in inputs]
        self.description = f"{self.operator} seed {self.seed}: {operands} -> {results}, {options}"


Generator = Callable[[Case], None]
GENERATORS: dict[str, Generator] = {}


def generates(*operators: str) -> Callable[[Generator], Generator]:
    """Name the operators whose cases a function makes."""

    def register(generator: Generator) -> Generator:
        GENERATORS.update(dict.fromkeys(operators, generator))
        return generator

    return register
