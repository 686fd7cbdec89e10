"""The operands of random convolutions and matrix products, in each kind of arithmetic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from formats.tflite.case import BYTES, Case
from formats.tflite.compact import PACKED_RANGES, packed
from formats.tflite.writer import Quantization, TensorType, tensor_type_code


@dataclass(frozen=True)
class Arithmetic:
    """The types of the input and output, of the weights and of the bias."""

    values: DTypeLike
    weights: DTypeLike
    bias: DTypeLike
    # The type in the file, where the weights have several values to a byte.
    packing: str | None = None

    @property
    def is_dynamic_range(self) -> bool:
        return self.values == np.float32 and self.weights != np.float32

    def bias_option(self) -> dict[str, int]:
        """LiteRT takes an int16 operator's bias for int64 unless it is told otherwise."""
        if self.values == np.int16 and (self.bias == np.int32 or self.weights == np.int16):
            return {"quantized_bias_type": tensor_type_code(self.bias)}
        return {}


FLOAT = Arithmetic(np.float32, np.float32, np.float32)
INT8 = Arithmetic(np.int8, np.int8, np.int32)
UINT8 = Arithmetic(np.uint8, np.uint8, np.int32)
DYNAMIC_RANGE = Arithmetic(np.float32, np.int8, np.float32)
# Signed weights that old converters called uint8.
OLD_DYNAMIC_RANGE = Arithmetic(np.float32, np.uint8, np.float32)
INT16 = Arithmetic(np.int16, np.int8, np.int64)
INT16_SHORT_BIAS = Arithmetic(np.int16, np.int8, np.int32)
ALL_INT16 = Arithmetic(np.int16, np.int16, np.int64)


def choose_arithmetic(case: Case, rarer: Sequence[Arithmetic]) -> Arithmetic:
    """Three seeds in four go to those that have fast kernels."""
    if case.seed % 4 == 3:
        return rarer[case.seed // 4 % len(rarer)]
    return [FLOAT, INT8, UINT8, DYNAMIC_RANGE][(case.seed - case.seed // 4) % 4]


def steps(case: Case, dtype: DTypeLike, near: float = 0.03) -> Quantization | None:
    """The quantization of activations. That of int16 is symmetric."""
    return Quantization(case.scale(near)) if dtype == np.int16 else case.quantization(dtype, near)


def activations(case: Case, arithmetic: Arithmetic, shape: Sequence[int]) -> int:
    """Add an input. One that is quantized on the fly has a range of its own in each batch."""
    values = case.values(arithmetic.values, shape)
    if arithmetic.is_dynamic_range:
        for batch in values.reshape(shape[0], -1):
            batch[:] = case.pick([batch, batch, batch * 0.1 + 0.2, np.abs(batch), -np.abs(batch)])
            batch *= not case.chance(0.1)
    return case.feed(values, steps(case, arithmetic.values))


def weight_steps(case: Case, arithmetic: Arithmetic, channels: int, axis: int) -> Quantization:
    if arithmetic == UINT8:
        return case.quantization(np.uint8, 0.01)
    scale = case.scale(0.01)
    if arithmetic.weights == np.uint8 or case.chance(0.3):
        return Quantization(scale)
    return Quantization([case.scale(scale) for _ in range(channels)], 0, axis)


def integer_weights(
    case: Case, arithmetic: Arithmetic, shape: Sequence[int], quantization: Quantization
) -> tuple[int, int]:
    """Add the weights. Also returns their rough size."""
    dtype = arithmetic.weights
    if arithmetic.packing:
        low, high = PACKED_RANGES[arithmetic.packing]
        values = case.rng.integers(low, high, shape, dtype, endpoint=True)
        return packed(case.model, values, arithmetic.packing, quantization), -low
    values = case.values(dtype, shape)
    if arithmetic.is_dynamic_range:  # LiteRT's kernels cannot negate -128.
        values = np.maximum(values.view(np.int8), -127).view(dtype)
    elif case.chance(0.25):
        # Weights of -1, 0 and 1 keep the sums small, which takes the multiplier near 1 and above.
        faint = values.astype(int) % 3 - 1 + quantization.zero_point
        values = faint.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        return case.weights(values, quantization), 1
    return case.weights(values, quantization), 100 if dtype in BYTES else 20000


def weighted_operands(
    case: Case,
    arithmetic: Arithmetic,
    source: int,
    shape: Sequence[int],
    channel_axis: int,
    *,
    has_bias: bool | None = None,
    quantization: Quantization | None = None,
) -> tuple[int, int | None, TensorType]:
    """Weights of `shape`, perhaps a bias, and a result whose scale suits their sums."""
    channels = shape[channel_axis]
    terms = math.prod(shape) // channels
    has_bias = case.chance(0.7) if has_bias is None else has_bias
    if arithmetic == FLOAT:
        case.allow_sum_error(terms + 1, 16)
        weights = case.weights(case.values(np.float32, shape))
    else:
        quantization = quantization or weight_steps(case, arithmetic, channels, channel_axis)
        weights, size = integer_weights(case, arithmetic, shape, quantization)
    if arithmetic.values == np.float32:
        bias = case.weights(case.values(np.float32, [channels])) if has_bias else None
        return weights, bias, TensorType(np.float32)

    peak = 100 if arithmetic.values in BYTES else 20000
    spread = int(peak * size * math.sqrt(terms))
    reach = min(spread, np.iinfo(arithmetic.bias).max)
    bias_values = case.rng.integers(-reach, reach, channels).astype(arithmetic.bias)
    bias_scale = Quantization(case.scale_of(source) * np.asarray(quantization.scale))
    bias = case.weights(bias_values, bias_scale) if has_bias else None
    scale = case.scale_of(source) * case.scale_of(weights) * spread * 2 / peak
    return weights, bias, TensorType(arithmetic.values, (), steps(case, arithmetic.values, scale))
