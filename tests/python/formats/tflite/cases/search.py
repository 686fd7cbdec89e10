"""Random operators that pick elements or boxes by their values."""

from collections.abc import Sequence

import numpy as np

from formats.tflite.case import UNIT_ROUNDOFF, WIDE_INTEGERS, Case, generates
from formats.tflite.operands import data_type, result_like, setting, values
from formats.tflite.writer import TensorType, tensor_type_code


def repetitive(case: Case, shape: Sequence[int]) -> int:
    """An input or a constant with ties and zeros. LiteRT cannot return an empty result."""
    dtype = data_type(case)
    choices = np.append(values(case, dtype, [case.pick([1, 3, 40])]), np.zeros(1, dtype))
    array = case.rng.choice(choices, shape)
    array.flat[case.axis(array.size)] = 1
    add = case.pick([case.feed, case.feed, case.model.constant])
    return add(array, case.quantization(dtype))


@generates("TOPK_V2")
def top_k(case: Case) -> None:
    shape = case.shape()
    source = repetitive(case, shape)
    k = setting(case, case.between(1, shape[-1]), case.pick([np.int32, np.int16]))
    results = [result_like(case, source), TensorType(case.pick([np.int32, np.int16]))]
    case.finish([source, k], results)


@generates("UNIQUE")
def unique(case: Case) -> None:
    source, dtype = repetitive(case, [case.between(1, 60)]), case.pick(WIDE_INTEGERS)
    results = [result_like(case, source), TensorType(dtype)]
    case.finish([source], results, idx_out_type=tensor_type_code(dtype))


@generates("WHERE")
def where(case: Case) -> None:
    case.finish([repetitive(case, case.shape())], TensorType(np.int64))


@generates("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(case: Case) -> None:
    """Half of the cases lie on a grid, and so have equal scores and boxes without area."""
    count = case.between(1, 60)
    boxes, scores = case.values(np.float32, [count, 4]), case.values(np.float32, [count])
    limits = [case.pick([0, 0.125, 0.3, 0.5, 1]), case.pick([-np.inf, -1, 0, 2])]
    results = [TensorType(np.int32), TensorType(np.int32)]
    if case.operator.endswith("V5"):
        limits.append(case.pick([0, 0.1, 0.5]))
        results.insert(1, TensorType(np.float32))
        # The last bit of each factor that decays a score depends on LiteRT's C library.
        case.relative_tolerance = 4 * count * UNIT_ROUNDOFF
    operands = [case.feed(boxes), case.feed(scores), setting(case, case.between(1, 40))]
    case.finish([*operands, *(setting(case, x, np.float32) for x in limits)], results)
