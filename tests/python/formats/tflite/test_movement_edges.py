"""Operators that move values, where LiteRT has no answer: NumPy or arithmetic by hand gives it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import DTypeLike

from formats.tflite.engines import Engines
from formats.tflite.writer import ModelWriter, Quantization, TensorType
from harness import Ferrule, save_numbered

F32, I32, I64 = np.float32, np.int32, np.int64
NAN = np.nan
CUBE = np.arange(24, dtype=F32).reshape(2, 3, 4)


def empty(*shape: int, dtype: DTypeLike = F32) -> np.ndarray:
    assert 0 in shape
    return np.zeros(shape, dtype)


@dataclass
class Call:
    """One operator. Operands that are not arrays are int32."""

    operator: str
    operands: Sequence[object]
    results: Sequence[np.ndarray]
    options: dict[str, object] = field(default_factory=dict)

    def add(self, model: ModelWriter, *, constant_settings: bool) -> list[np.ndarray]:
        """Returns the inputs that it has added."""
        tensors, inputs = [], []
        for operand in self.operands:
            is_array = isinstance(operand, np.ndarray | np.generic)
            array = np.asarray(operand, None if is_array else I32)
            if constant_settings and not is_array:
                tensors.append(model.constant(array))
            else:
                tensors.append(model.input(array.dtype, array.shape))
                inputs.append(array)
        results = [TensorType(result.dtype) for result in self.results]
        model.output(*model.multi_op(self.operator, tensors, results, **self.options))
        return inputs


NONE = empty(2, 0, 3)
EMPTY_TENSORS = [
    Call("BATCH_TO_SPACE_ND", [CUBE, [2], [[3, 3]]], [empty(1, 0, 4)]),
    Call("BITCAST", [NONE], [empty(2, 0, 3, 4, dtype=np.uint8)]),
    Call("BROADCAST_ARGS", [[], [0, 2]], [I32([0, 2])]),
    Call("BROADCAST_TO", [F32([1, 2]), [0, 2]], [empty(0, 2)]),
    Call("CONCATENATION", [empty(2, 0, 4), CUBE, empty(2, 0, 4)], [CUBE], {"axis": 1}),
    Call("DEPTH_TO_SPACE", [empty(1, 0, 2, 4)], [empty(1, 0, 4, 1)], {"block_size": 2}),
    Call("DILATE", [NONE, [2, 2, 2], F32(1)], [empty(3, 0, 5)]),
    Call("DYNAMIC_UPDATE_SLICE", [CUBE, NONE, [9, 9, 9]], [CUBE]),
    Call("EXPAND_DIMS", [NONE, 1], [empty(2, 1, 0, 3)]),
    Call("FILL", [[3, 0], F32(1)], [empty(3, 0)]),
    Call("FILL", [[], F32(7)], [F32(7)]),
    Call("GATHER", [CUBE, []], [empty(2, 0, 4)], {"axis": 1}),
    Call("GATHER_ND", [CUBE, empty(0, 2, dtype=I32)], [empty(0, 4)]),
    Call("HASHTABLE_LOOKUP", [[4], [], empty(0, 2)], [F32([[0, 0]]), np.uint8([0])]),
    Call("MATRIX_DIAG", [empty(2, 0)], [empty(2, 0, 0)]),
    Call("MATRIX_SET_DIAG", [NONE, empty(2, 0)], [NONE]),
    Call("MIRROR_PAD", [NONE, [[1, 1], [0, 0], [0, 2]]], [empty(4, 0, 5)]),
    Call("NON_MAX_SUPPRESSION_V4", [empty(0, 4), empty(0), 1, F32(1), F32(0)], [I32([0]), I32(0)]),
    Call("ONE_HOT", [[1, 2], 0, F32(1), F32(0)], [empty(2, 0)], {"axis": -1}),
    Call("PACK", [NONE, NONE], [empty(2, 2, 0, 3)], {"values_count": 2}),
    Call("PADV2", [empty(0), [[1, 1]], F32(5)], [F32([5, 5])]),
    Call("RANGE", [4, 4, 1], [empty(0, dtype=I32)]),
    Call("RANK", [NONE], [I32(3)]),
    Call("RESHAPE", [NONE, [0, -1]], [empty(0, 6)]),
    Call("REVERSE_SEQUENCE", [NONE, [0, 0]], [NONE], {"seq_dim": 1}),
    Call("REVERSE_V2", [NONE, [1, 2]], [NONE]),
    Call("REVERSE_V2", [CUBE, []], [CUBE]),
    Call("SCATTER_ND", [empty(0, 1, dtype=I32), empty(0), [2]], [F32([0, 0])]),
    Call("SHAPE", [NONE], [I32([2, 0, 3])]),
    Call("SLICE", [CUBE, [0, 3, 0], [-1, -1, 3]], [NONE]),
    Call("SPACE_TO_BATCH_ND", [NONE, [2], [[1, 1]]], [np.zeros((4, 1, 3), F32)]),
    Call("SPACE_TO_DEPTH", [empty(0, 2, 2, 1)], [empty(0, 1, 1, 4)], {"block_size": 2}),
    Call("SPARSE_TO_DENSE", [[], [2], empty(0), F32(3)], [F32([3, 3])]),
    Call("SPLIT", [0, NONE], [empty(1, 0, 3)] * 2, {"num_splits": 2}),
    Call("SPLIT_V", [CUBE, [0, 3], 1], [empty(2, 0, 4), CUBE], {"num_splits": 2}),
    Call("SPLIT_V", [CUBE, [3, -1], 1], [CUBE, empty(2, 0, 4)], {"num_splits": 2}),
    Call("SQUEEZE", [empty(1, 0)], [empty(0)]),
    Call("STRIDED_SLICE", [CUBE, [1], [1], [1]], [empty(0, 3, 4)]),
    Call("TILE", [CUBE, [1, 0, 2]], [empty(2, 0, 8)]),
    Call("TOPK_V2", [CUBE, 0], [empty(2, 3, 0), empty(2, 3, 0, dtype=I32)]),
    Call("TRANSPOSE", [NONE, [2, 0, 1]], [empty(3, 2, 0)]),
    Call("UNIQUE", [empty(0)], [empty(0), empty(0, dtype=I32)]),
    Call("UNPACK", [NONE], [empty(0, 3)] * 2, {"num": 2}),
    Call("WHERE", [np.zeros((2, 2), bool)], [empty(0, 2, dtype=I64)]),
    Call("WHERE", [NONE], [empty(0, 3, dtype=I64)]),
    Call("ZEROS_LIKE", [NONE], [NONE]),
]

EIGHT_AXES = np.arange(256, dtype=np.int16).reshape([2] * 8)
EXTREMES = [
    Call("REVERSE_V2", [CUBE, [0, -1]], [CUBE[::-1, :, ::-1]]),
    Call("TILE", [EIGHT_AXES, [2] * 8], [np.tile(EIGHT_AXES, [2] * 8)]),
    Call("MIRROR_PAD", [EIGHT_AXES, [[1, 0]] * 8], [np.pad(EIGHT_AXES, (1, 0), "reflect")]),
    Call("RANGE", [-(2**31), 2**31 - 1, 2**31 - 1], [I32([-(2**31), -1, 2**31 - 2])]),
    Call("RANGE", [I64(2**63 - 1), I64(-(2**63)), I64(-(2**63))], [I64([2**63 - 1, -1])]),
    Call("DILATE", [F32([[1, 2]]), I64([2**62, 2]), F32(0)], [F32([[1, 0, 2]])]),
    Call("ONE_HOT", [I64([2**32, 1]), 2, 1, 0], [I32([[0, 0], [0, 1]])], {"axis": -1}),
    Call("SCATTER_ND", [[[0], [0]], I32([2**31 - 1, 1]), [1]], [I32([-(2**31)])]),
    Call(
        "TOPK_V2", [F32([NAN, -np.inf, -0.0, 0]), 4], [F32([0, 0, -np.inf, NAN]), I32([2, 3, 1, 0])]
    ),
    Call("TOPK_V2", [np.uint64([1, 2**63]), 1], [np.uint64([2**63]), I32([1])]),
    Call("UNIQUE", [F32([NAN, 0, -0.0, NAN])], [F32([NAN, 0, NAN]), I32([0, 1, 1, 2])]),
    Call("WHERE", [np.float16([-0.0, NAN, 1])], [I64([[1], [2]])]),
]


def transposition(dtype: DTypeLike, shape: Sequence[int], order: Sequence[int]) -> Call:
    array = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    return Call("TRANSPOSE", [array, order], [array.transpose(order)])


# On both sides of the squares and the bands that a transposition is cut into.
LARGE_TRANSPOSITIONS = [
    transposition(dtype, shape, order)
    for dtype in (np.uint8, np.int16, F32, I64)
    for shape in [(2, 16, 32), (17, 3, 33), (35, 70, 15)]
    for order in [(0, 2, 1), (2, 1, 0), (1, 2, 0)]
]


@pytest.mark.parametrize("constant_settings", [True, False])
@pytest.mark.parametrize(
    "calls", [EMPTY_TENSORS, EXTREMES, LARGE_TRANSPOSITIONS], ids=["empty", "extreme", "large"]
)
def test_results(calls: list[Call], constant_settings: bool, engines: Engines) -> None:
    model = ModelWriter()
    inputs = [x for call in calls for x in call.add(model, constant_settings=constant_settings)]
    expected = [(call.operator, result) for call in calls for result in call.results]
    for engine, outputs in engines.run(model, inputs):
        for actual, (operator, wanted) in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, f"{engine}: {operator}", strict=True)


def test_quantized_zeros_are_the_zero_point(engines: Engines) -> None:
    model = ModelWriter()
    model.output(model.op("ZEROS_LIKE", [model.input(np.int8, [2], Quantization(0.5, -7))]))
    engines.expect(model, [np.int8([1, 2])], [-7, -7])


IMAGE = CUBE.reshape(1, 2, 3, 4)
FLOATS = [F32(0)]
MISTAKES = {
    "not a multiple of 2": Call("SPACE_TO_DEPTH", [IMAGE], FLOATS, {"block_size": 2}),
    "has size 0": Call("DEPTH_TO_SPACE", [IMAGE], FLOATS),
    "blocks of 0": Call("SPACE_TO_BATCH_ND", [CUBE, [0], [[0, 0]]], FLOATS),
    "padding of -1": Call("BATCH_TO_SPACE_ND", [CUBE, [2], [[-1, 0]]], FLOATS),
    "only 1 values to reflect": Call("MIRROR_PAD", [F32([1, 2]), [[2, 0]]], FLOATS),
    "dilated by 0": Call("DILATE", [F32([1, 2]), [0], F32(0)], FLOATS),
    "multiplied by -1": Call("TILE", [F32([1]), [-1]], FLOATS),
    "a dimension of 2 cannot": Call("TILE", [F32([1, 2]), I64([2**62])], FLOATS),
    "does not broadcast to": Call("BROADCAST_TO", [CUBE, [3, 4]], FLOATS),
    "does not broadcast with": Call("BROADCAST_ARGS", [[2], [3]], [I32(0)]),
    "listed twice": Call("REVERSE_V2", [CUBE, [0, -3]], FLOATS),
    "to reverse does not exist": Call("REVERSE_V2", [CUBE, I32([3])], FLOATS),
    "length does not fit": Call("REVERSE_SEQUENCE", [CUBE, [1, 4]], FLOATS, {"seq_dim": 1}),
    "size -1 does not fit": Call("SPLIT_V", [CUBE, [-1, -1], 0], FLOATS * 2, {"num_splits": 2}),
    "take 2 of an axis of 3": Call("SPLIT_V", [CUBE, [1, 1], 1], FLOATS * 2, {"num_splits": 2}),
    "steps of 0": Call("RANGE", [0, 1, 0], [I32(0)]),
    "to nan": Call("RANGE", [F32(0), F32(NAN), F32(1)], FLOATS),
    "last axis of dimension 2": Call("BITCAST", [CUBE], [I64(0)]),
    "the value is 2": Call("SCATTER_ND", [[[2]], F32([1]), [2]], FLOATS),
    "needs updates of shape": Call("SCATTER_ND", [[[0]], F32([1]), [2, 2]], FLOATS),
    "the value is -1": Call("SPARSE_TO_DENSE", [[-1], [2], F32(1), F32(0)], FLOATS),
    "does not fit into": Call("DYNAMIC_UPDATE_SLICE", [F32([1]), F32([1, 2]), [0]], FLOATS),
    "must have shape [2, 3]": Call("MATRIX_SET_DIAG", [CUBE, F32([1])], FLOATS),
    "5 largest of 4": Call("TOPK_V2", [CUBE, 5], [F32(0), I32(0)]),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_mistakes_are_named(cause: str, ferrule: Ferrule, tmp_path: Path) -> None:
    model = ModelWriter()
    inputs = save_numbered(tmp_path, "input", MISTAKES[cause].add(model, constant_settings=True))
    result = ferrule.call("run", model.save(tmp_path / "model.tflite"), *inputs)
    assert result.returncode == 2
    assert MISTAKES[cause].operator in result.stderr
    assert cause in result.stderr
