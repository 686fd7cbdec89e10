"""Random operators that rearrange, repeat or make up values."""

import numpy as np

from formats.tflite.case import WIDE_INTEGERS, Case, generates
from formats.tflite.operands import (
    EVERY_TYPE,
    alike,
    data,
    data_type,
    indices,
    result_like,
    setting,
)
from formats.tflite.writer import TensorType


@generates("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_and_space(case: Case) -> None:
    block = case.between(1, 4)
    factors = [1, 1, 1, block**2] if case.operator == "DEPTH_TO_SPACE" else [1, block, block, 1]
    case.finish([data(case, np.multiply(case.shape(4, 4), factors))], block_size=block)


@generates("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND")
def batch_and_space(case: Case) -> None:
    shape = case.shape(*[case.between(3, 4)] * 2)
    blocks = [case.between(1, 3) for _ in shape[2:]]
    margins = []
    for axis, block in enumerate(blocks, 1):
        before = case.between(0, min(4, shape[axis] * block - 1))
        after = case.between(0, min(4, shape[axis] * block - 1 - before))
        margins.append([before, after])
        if case.operator == "SPACE_TO_BATCH_ND":
            shape[axis] = shape[axis] * block - before - after
        else:
            shape[0] *= block
    case.finish([data(case, shape), setting(case, blocks), setting(case, margins)])


@generates("MIRROR_PAD")
def mirror_pad(case: Case) -> None:
    shape, repeats_edge = case.shape(1, 4), case.between(0, 1)
    limits = [min(dimension - 1 + repeats_edge, 5) for dimension in shape]
    amounts = [[case.between(0, limit), case.between(0, limit)] for limit in limits]
    operands = [data(case, shape), setting(case, amounts, case.pick(WIDE_INTEGERS))]
    case.finish(operands, mode=repeats_edge)


@generates("DILATE")
def dilate(case: Case) -> None:
    shape = case.shape()
    source = data(case, shape)
    distances = setting(case, [case.between(1, 3) for _ in shape])
    case.finish([source, distances, alike(case, source, [])])


@generates("TILE")
def tile(case: Case) -> None:
    shape = case.shape()
    copies = [case.pick([1, 1, 2, 3]) for _ in shape]
    case.finish([data(case, shape), setting(case, copies, case.pick(WIDE_INTEGERS))])


def narrowed(case: Case, shape: list[int]) -> list[int]:
    """A shape that broadcasts to `shape`."""
    return [
        case.pick([dimension, dimension, 1]) for dimension in shape[case.between(0, len(shape)) :]
    ]


@generates("BROADCAST_TO")
def broadcast_to(case: Case) -> None:
    shape = case.shape(1, 5)
    target = setting(case, shape, case.pick(WIDE_INTEGERS))
    case.finish([data(case, narrowed(case, shape)), target], version=2)


@generates("BROADCAST_ARGS")
def broadcast_args(case: Case) -> None:
    shape, dtype = case.shape(1, 6), case.in_turn(WIDE_INTEGERS)
    case.finish([indices(case, narrowed(case, shape) or [1], [dtype]) for _ in range(2)])


@generates("REVERSE_V2")
def reverse(case: Case) -> None:
    """LiteRT takes only adjacent axes."""
    shape = case.shape(1, 5)
    first = case.between(0, len(shape) - 1)
    axes = case.rng.permutation(range(first, case.between(first + 1, len(shape))))
    case.finish([data(case, shape), setting(case, [case.pick([a, a - len(shape)]) for a in axes])])


@generates("REVERSE_SEQUENCE")
def reverse_sequence(case: Case) -> None:
    shape = case.shape(2, 5)
    batch, sequence = case.rng.permutation(len(shape))[:2].tolist()
    lengths = case.rng.integers(0, shape[sequence], shape[batch], endpoint=True)
    case.finish([data(case, shape), indices(case, lengths)], seq_dim=sequence, batch_dim=batch)


@generates("BITCAST")
def bitcast(case: Case) -> None:
    """To integers, since arbitrary bytes can be NaN."""
    target = case.pick([dtype for dtype in EVERY_TYPE if np.issubdtype(dtype, np.integer)])
    ratio = np.dtype(target).itemsize // np.dtype(data_type(case)).itemsize
    case.finish([data(case, case.shape(0, 3) + [ratio] * (ratio > 1))], TensorType(target))


@generates("FILL")
def fill(case: Case) -> None:
    value = data(case, [])
    shape = setting(case, case.shape(), case.pick(WIDE_INTEGERS))
    case.finish([shape, value], result_like(case, value))


@generates("ZEROS_LIKE")
def zeros_like(case: Case) -> None:
    case.finish([data(case, case.shape(0))])


@generates("RANGE")
def progression(case: Case) -> None:
    dtype = case.in_turn([np.float32, *WIDE_INTEGERS])
    start, step = case.values(dtype, [2])
    step = step or 1
    limit = start + step * case.pick([case.between(1, 40), case.rng.uniform(1, 40)])
    case.finish([setting(case, number, dtype) for number in (start, limit, step)])


@generates("ONE_HOT")
def one_hot(case: Case) -> None:
    shape, depth = case.shape(0, 3), case.between(1, 9)
    positions = indices(case, case.rng.integers(-1, depth + 1, shape))
    on = data(case, [])
    operands = [positions, setting(case, depth), on, alike(case, on, [])]
    case.finish(operands, result_like(case, on), axis=case.between(-1, len(shape)))


@generates("MATRIX_DIAG")
def matrix_diag(case: Case) -> None:
    case.finish([data(case, case.shape(1, 3))])


@generates("MATRIX_SET_DIAG")
def matrix_set_diag(case: Case) -> None:
    shape = case.shape(2)
    source = data(case, shape)
    case.finish([source, alike(case, source, [*shape[:-2], min(shape[-2:])])])


@generates("SCATTER_ND")
def scatter_nd(case: Case) -> None:
    shape = case.shape()
    depth = case.between(1, len(shape))
    leading = [case.between(1, 4) for _ in range(case.between(1, 2))]
    positions = indices(case, case.rng.integers(0, shape[:depth], [*leading, depth]), [np.int32])
    updates = data(case, leading + shape[depth:])
    case.finish([positions, updates, setting(case, shape)], result_like(case, updates))


@generates("SPARSE_TO_DENSE")
def sparse_to_dense(case: Case) -> None:
    shape, count = case.shape(), case.between(1, 9)
    positions = case.rng.integers(0, shape, [count, len(shape)])
    if len(shape) == 1 and case.chance(0.7):
        positions = positions.reshape([] if count == 1 else [count])
    given = data(case, case.pick([[], [count], [count]]))
    target = setting(case, shape, case.pick(WIDE_INTEGERS))
    operands = [indices(case, positions), target, given, alike(case, given, [])]
    case.finish(operands, result_like(case, given), validate_indices=case.chance(0.5))


@generates("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(case: Case) -> None:
    shape = case.shape()
    source = data(case, shape)
    patch = alike(case, source, [case.between(1, dimension) for dimension in shape])
    case.finish(
        [source, patch, indices(case, [case.between(-1, dimension) for dimension in shape])]
    )


@generates("HASHTABLE_LOOKUP")
def hashtable_lookup(case: Case) -> None:
    shape = case.shape(1, 3)
    keys = np.sort(case.rng.permutation(2 * shape[0])[: shape[0]]) - 3
    wanted = case.rng.integers(-5, 2 * shape[0], case.between(1, 12))
    rows = data(case, shape)
    operands = [indices(case, wanted, [np.int32]), indices(case, keys, [np.int32]), rows]
    case.finish(operands, [result_like(case, rows), TensorType(np.uint8)])
