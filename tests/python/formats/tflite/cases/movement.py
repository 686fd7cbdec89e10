"""Random operators that only move values."""

import math

import numpy as np

from formats.tflite.case import WIDE_INTEGERS, Case, generates
from formats.tflite.operands import alike, data, data_type, indices, setting
from formats.tflite.writer import TensorType, tensor_type_code

INDEX_TYPES = (np.int16, *WIDE_INTEGERS)


@generates("RESHAPE")
def reshape(case: Case) -> None:
    shape = case.shape()
    target = case.rng.permutation(shape).tolist()
    merged = case.between(0, len(shape))
    target = [math.prod(target[:merged]), *target[merged:]]
    if case.chance(0.5):
        target[case.axis(len(target))] = -1
    source = data(case, shape)
    if case.chance(0.3):
        case.finish([source], new_shape=target)
    else:
        case.finish([source, setting(case, target)])


@generates("SQUEEZE")
def squeeze(case: Case) -> None:
    shape = [case.pick([dimension, 1]) for dimension in case.shape(1, 5)]
    ones = [axis for axis, dimension in enumerate(shape) if dimension == 1 and case.chance(0.6)]
    axes = [case.pick([axis, axis - len(shape)]) for axis in ones]
    case.finish([data(case, shape)], squeeze_dims=axes)


@generates("EXPAND_DIMS")
def expand_dims(case: Case) -> None:
    shape = case.shape(0)
    axis = case.axis(len(shape) + 1)
    case.finish([data(case, shape), setting(case, case.pick([axis, [axis]]))])


@generates("SHAPE")
def shape_of(case: Case) -> None:
    dtype = case.pick(WIDE_INTEGERS)
    case.finish([data(case, case.shape())], TensorType(dtype), out_type=tensor_type_code(dtype))


@generates("RANK")
def rank(case: Case) -> None:
    case.finish([data(case, case.shape(0, 6))], TensorType(np.int32))


@generates("TRANSPOSE")
def transpose(case: Case) -> None:
    shape = case.shape(1, 6)
    order = [case.pick([a, a, a - len(shape)]) for a in case.rng.permutation(len(shape))]
    case.finish([data(case, shape), setting(case, order)])


@generates("CONCATENATION")
def concatenation(case: Case) -> None:
    shape = case.shape(1, 5)
    axis = case.axis(len(shape))
    parts = [data(case, shape)]
    rescaled = data_type(case) == np.uint8 and case.chance(0.8)
    for _ in range(case.between(0, 3)):
        shape = list(shape)
        shape[axis] = case.between(1, 9)
        parts.append(data(case, shape) if rescaled else alike(case, parts[0], shape))
    result = case.result(np.uint8) if rescaled and case.chance(0.5) else None
    case.finish(parts, result, axis=axis)


@generates("PACK")
def pack(case: Case) -> None:
    shape = case.shape(0)
    parts = [data(case, shape)]
    parts += [alike(case, parts[0], shape) for _ in range(case.between(0, 3))]
    case.finish(parts, values_count=len(parts), axis=case.axis(len(shape) + 1))


@generates("UNPACK")
def unpack(case: Case) -> None:
    shape = case.shape()
    axis = case.axis(len(shape))
    shape[axis] = case.between(1, 4)
    source = data(case, shape)
    case.finish([source], [case.model.types[source]] * shape[axis], num=shape[axis], axis=axis)


@generates("SPLIT")
def split(case: Case) -> None:
    shape, count = case.shape(), case.between(1, 4)
    axis = case.axis(len(shape))
    shape[axis] *= count
    source = data(case, shape)
    results = [case.model.types[source]] * count
    case.finish([setting(case, axis), source], results, num_splits=count)


@generates("SPLIT_V")
def split_by_sizes(case: Case) -> None:
    shape = case.shape()
    axis = case.axis(len(shape))
    sizes = [case.between(1, 4) for _ in range(case.between(1, 4))]
    shape[axis] = sum(sizes)
    if case.chance(0.5):
        sizes[case.axis(len(sizes))] = -1
    source = data(case, shape)
    operands = [source, setting(case, sizes, case.pick(WIDE_INTEGERS)), setting(case, axis)]
    case.finish(operands, [case.model.types[source]] * len(sizes), num_splits=len(sizes))


@generates("PAD", "PADV2")
def pad(case: Case) -> None:
    shape = case.shape(1, 5)
    source = data(case, shape)
    amounts = [[case.pick([0, 0, 1, 2, 3]) for _ in range(2)] for _ in shape]
    operands = [source, setting(case, amounts, case.pick(WIDE_INTEGERS))]
    if case.operator == "PADV2":
        operands.append(alike(case, source, case.pick([[], [1]])))
    case.finish(operands)


@generates("SLICE")
def slice_by_size(case: Case) -> None:
    shape = case.shape(1, 5)
    begin = [case.between(0, dimension - 1) for dimension in shape]
    size = [case.pick([-1, case.between(1, n - b)]) for n, b in zip(shape, begin, strict=True)]
    dtype = case.pick(WIDE_INTEGERS)
    operands = [setting(case, begin, dtype), setting(case, size, dtype)]
    case.finish([data(case, shape), *operands])


def slice_entry(case: Case, dimension: int) -> tuple[int, int, int]:
    """A begin, an end and a stride that mostly select something, and may lie past the ends."""
    low = case.between(0, dimension - 1)
    high = case.between(low + 1, dimension + 2)
    stride = case.pick([1, 1, 1, 2, 3, -1, -2])
    begin, end = (low, high) if stride > 0 else (high - 1, low - 1 - dimension)
    if case.chance(0.05):
        begin, end = end, begin
    return (
        (begin - dimension if 0 <= begin < dimension and case.chance(0.3) else begin),
        end,
        stride,
    )


@generates("STRIDED_SLICE")
def strided_slice(case: Case) -> None:
    shape = case.shape(1, 4)
    if case.chance(0.1):
        begin = [case.between(0, dimension - 1) for dimension in shape]
        lengths = [case.between(1, n - b) for n, b in zip(shape, begin, strict=True)]
        columns, options = [begin, lengths, [1] * len(shape)], {"offset": True}
    else:
        columns, options = masked_entries(case, shape)
    operands = [data(case, shape), *(setting(case, c) for c in columns)]
    if case.for_oracle and "offset" in options:
        # LiteRT crashes on lengths that are known only during the run.
        operands[2] = case.model.constant(np.int32(columns[1]))
    case.finish(operands, **options)


def masked_entries(case: Case, shape: list[int]) -> tuple[list[list[int]], dict[str, int]]:
    """The begins, ends and strides of a NumPy index into `shape`, and the five masks."""
    masks = dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink_axis"], 0)
    entries = []
    remaining = list(shape)
    while remaining:
        bit = 1 << len(entries)
        if not masks["new_axis"] and case.chance(0.15):
            masks["new_axis"] |= bit
            entries.append((0, 0, 1))
        elif not masks["ellipsis"] and case.chance(0.15):
            masks["ellipsis"] |= bit
            entries.append((0, 0, 1))
            del remaining[: case.between(1, len(remaining))]
        elif case.chance(0.2):
            masks["shrink_axis"] |= bit
            position = case.axis(remaining.pop(0))
            entries.append((position, position + 1, 1))
        else:
            masks["begin"] |= bit * case.chance(0.3)
            masks["end"] |= bit * case.chance(0.3)
            entries.append(slice_entry(case, remaining.pop(0)))
        if not masks["ellipsis"] and case.chance(0.1):
            break  # The other axes are taken whole.
    return np.transpose(entries).tolist(), {f"{name}_mask": mask for name, mask in masks.items()}


@generates("GATHER")
def gather(case: Case) -> None:
    shape = case.shape()
    axis = case.axis(len(shape))
    batch_dims = case.between(0, axis % len(shape))
    index_shape = shape[:batch_dims] + [case.between(1, 4) for _ in range(case.between(0, 2))]
    if batch_dims < len(index_shape) and case.chance(0.3):
        batch_dims -= len(index_shape)
    positions = indices(case, case.rng.integers(0, shape[axis], index_shape), INDEX_TYPES)
    case.finish([data(case, shape), positions], axis=axis, batch_dims=batch_dims)


@generates("GATHER_ND")
def gather_nd(case: Case) -> None:
    shape = case.shape()
    depth = case.between(1, len(shape))
    leading = [case.between(1, 4) for _ in range(case.between(0, 2))]
    positions = indices(case, case.rng.integers(0, shape[:depth], [*leading, depth]), INDEX_TYPES)
    case.finish([data(case, shape), positions])
