"""Random products, running sums, segment reductions and sums of many tensors."""

import math

import numpy as np

from formats.tflite.case import UNIT_ROUNDOFF, Case, generates
from formats.tflite.coding import BOOL, F32, I8, I16, I32, I64, Q8, Q16, U8
from formats.tflite.writer import Quantization, TensorType


def any_axes(case: Case, shape: list[int]) -> list[int]:
    return [case.axis(len(shape)) for _ in range(case.between(1, len(shape)))]


@generates("REDUCE_ANY", "REDUCE_ALL")
def reduce_booleans(case: Case) -> None:
    shape = case.shape()
    source = case.feed(case.rng.random(shape) < case.pick([0.02, 0.2, 0.8, 0.98]))
    case.finish([source, case.model.integers(any_axes(case, shape))], keep_dims=case.chance(0.5))


def largest_running_product(case: Case, source: int, axes: list[int], output_scale: float) -> float:
    """Of the last input. LiteRT rescales after each factor by a root of the output's scale."""
    quantization = case.model.types[source].quantization
    steps = case.inputs[-1].astype(float) - quantization.zero_point
    reduced = sorted({axis % steps.ndim for axis in axes})
    count = math.prod(steps.shape[axis] for axis in reduced)
    factors = np.moveaxis(steps, reduced, range(len(reduced))).reshape(count, -1)
    rescale = quantization.scale / output_scale ** (1 / count)
    return float(np.abs(np.cumprod(factors * rescale, axis=0)).max() / min(rescale, 1))


@generates("REDUCE_PROD")
def product(case: Case) -> None:
    coding = case.in_turn([F32, F32, BOOL, I8, U8, I16, I32, I64, Q8, Q8, Q16, Q16])
    shape = [case.between(1, 4) for _ in range(case.between(1, 4))]
    axes = any_axes(case, shape)[:2]
    count = math.prod(shape[axis] for axis in {axis % len(shape) for axis in axes})
    source = coding.input(case, shape)
    case.relative_tolerance = (count + 1) * UNIT_ROUNDOFF
    result = coding.result(case)
    if coding.quantized:
        # A typical product fits the output.
        reach = case.scale_of(source) * coding.steps * case.pick([0.5, 0.7, 1])
        scale = max(reach**count / coding.steps, 1e-36)
        while largest_running_product(case, source, axes, scale) > 2**30:  # LiteRT's would wrap.
            scale *= 2
        result = TensorType(coding.dtype, (), Quantization(scale, result.quantization.zero_point))
    case.finish([source, case.model.integers(axes)], result, keep_dims=case.chance(0.5))


@generates("CUMSUM")
def running_sum(case: Case) -> None:
    shape = case.shape()
    source, axis = case.in_turn([F32, I32, I64]).input(case, shape), case.axis(len(shape))
    case.allow_sum_error(shape[axis], 4)
    operands = [source, case.weights(np.asarray(axis, np.int32))]
    case.finish(operands, exclusive=case.chance(0.5), reverse=case.chance(0.5))


@generates("ADD_N")
def add_many(case: Case) -> None:
    coding, shape = case.in_turn([F32, I32]), case.shape(0)
    terms = [coding.input(case, shape) for _ in range(case.between(1, 6))]
    case.allow_sum_error(len(terms) + 1, 4)
    case.finish([*terms, terms[0]])


@generates("SEGMENT_SUM")
def sorted_segments(case: Case) -> None:
    case.has_reference_kernel = False
    shape = [case.between(1, 12), *case.shape(0, 2)]
    ids = np.cumsum([0, *case.rng.integers(0, 2, shape[0] - 1)])
    case.allow_sum_error(shape[0], 4)
    case.finish([case.in_turn([F32, I32]).input(case, shape), case.model.integers(ids)])


@generates(*(f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MAX", "MIN")))
def unsorted_segments(case: Case) -> None:
    rows = [case.between(1, 5) for _ in range(case.between(1, 2))]
    segments = case.between(1, 6)
    source = case.in_turn([F32, I32]).input(case, [*rows, *case.shape(0, 2)])
    ids = case.pick([case.feed, case.weights])(case.rng.integers(-1, segments, rows, np.int32))
    if case.operator.endswith("SUM"):
        case.allow_sum_error(math.prod(rows), 4)
    elif case.operator.endswith("PROD"):
        case.relative_tolerance = (math.prod(rows) + 1) * UNIT_ROUNDOFF
    case.finish([source, ids, case.model.integers(case.pick([segments, [segments]]))])
