"""Weights with several values to a byte, and sparse ones, whole and damaged."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from formats.loading.samples import refusal
from formats.tflite.compact import PACKED_RANGES, packed, sparse
from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle
from formats.tflite.writer import ModelWriter, Quantization, TensorType
from harness import Ferrule

FLOATS = TensorType(np.float32)
MATRIX = np.array([[0, 0, 1, 2], [0, 0, 0, 0], [3, 4, 5, 6]], np.float32)


@pytest.mark.parametrize("name", PACKED_RANGES)
def test_packed_values_equal_litert(name: str, litert: Oracle, engines: Engines) -> None:
    low, high = PACKED_RANGES[name]
    values = np.resize(np.arange(low, high + 1, dtype=np.int8), (3, 7))  # Ends inside a byte.
    model = ModelWriter()
    for quantization in (Quantization(0.5, 1), Quantization([0.5, 0.1, 3], [0, 1, 0])):
        model.output(model.op("DEQUANTIZE", [packed(model, values, name, quantization)], FLOATS))
    model.output(model.op("CAST", [packed(model, values, name)], FLOATS))
    expected = litert.run(model.to_bytes(), [])
    np.testing.assert_array_equal(expected[2], values)
    engines.expect(model, [], *expected)


def test_embedding_rows_may_start_inside_a_byte(engines: Engines) -> None:
    """LiteRT reads such a row from the start of the byte, so the expected values are by hand."""
    model = ModelWriter()
    table = packed(model, np.array([[1, 2, 3], [-4, 5, -8]], np.int8), "INT4", Quantization([1, 2]))
    model.output(model.op("EMBEDDING_LOOKUP", [model.input(np.int32, [2]), table], FLOATS))
    engines.expect(model, [np.array([1, 0], np.int32)], [-8, 10, -16, 1, 2, 3])


def test_tensors_that_share_packed_bytes_are_unpacked_once(engines: Engines) -> None:
    """Apart, these would take 400 times their bytes in the file, far past the limit."""
    model = ModelWriter()
    row = model.input(np.int32, [1])
    first = packed(model, np.full((1 << 19, 2), 3, np.int8), "INT4", Quantization(1))
    for scale in range(2, 201):
        last = model.tensor(TensorType(np.int8, (1 << 19, 2), Quantization(scale)))
        model.graph.tensors[last].type = schema.TensorType.INT4
        model.graph.tensors[last].buffer = model.graph.tensors[first].buffer
    model.output(*(model.op("EMBEDDING_LOOKUP", [row, table], FLOATS) for table in (first, last)))
    engines.expect(model, [np.array([77], np.int32)], [3, 3], [600, 600])


def test_packed_buffer_of_the_wrong_size(ferrule: Ferrule, tmp_path: Path) -> None:
    model = ModelWriter()
    model.output(model.op("CAST", [packed(model, np.zeros(6, np.int8), "INT4")], FLOATS))
    model.graph.tensors[0].shape = [7]
    message = refusal(ferrule, model.save(tmp_path / "model.tflite"))
    assert "7 values of 4 bits take 4 bytes, and its buffer has 3" in message


def sparse_layer(weights: np.ndarray = MATRIX) -> ModelWriter:
    """Tensor 0 is float16 in blocks of 1x2, as converters store a pruned layer's weights."""
    model = ModelWriter()
    dense = model.op("DENSIFY", [sparse(model, weights.astype(np.float16), [1], blocks={1: 2})])
    widened = model.op("DEQUANTIZE", [dense], TensorType(np.float32, weights.shape))
    model.output(model.op("FULLY_CONNECTED", [model.input(np.float32, (1, 4)), widened, None]))
    return model


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
@pytest.mark.parametrize("weights", [MATRIX, np.zeros_like(MATRIX)], ids=["pruned", "empty"])
def test_sparse_weights_reach_the_fast_kernels(
    weights: np.ndarray, flags: list[str], ferrule: Ferrule, tmp_path: Path
) -> None:
    path = sparse_layer(weights).save(tmp_path / "model.tflite")
    row = np.array([[1, 10, 100, 1000]], np.float32)
    (output,) = ferrule.run(path, [row], "--backend", "cpu", "--no-fallback", *flags)
    np.testing.assert_array_equal(output, row @ weights.T)


def test_densify_accepts_a_dense_constant(engines: Engines) -> None:
    model = ModelWriter()
    model.output(model.op("DENSIFY", [model.constant(MATRIX)]))
    engines.expect(model, [], MATRIX)


Damage = Callable[[schema.TensorT], None]


def with_layout(**fields: object) -> Damage:
    return lambda tensor: vars(tensor.sparsity).update(fields)


def with_level(number: int, **fields: object) -> Damage:
    return lambda tensor: vars(tensor.sparsity.dimMetadata[number]).update(fields)


def with_lists(segments: list[int], indices: list[int]) -> Damage:
    def damage(tensor: schema.TensorT) -> None:
        level = tensor.sparsity.dimMetadata[1]
        level.arraySegments.values, level.arrayIndices.values = segments, indices

    return damage


# The sound lists are [0, 1, 1, 3] and [1, 0, 1].
DAMAGED = {
    "no levels": (with_layout(dimMetadata=None), "one level for each axis"),
    "repeated axis": (with_layout(traversalOrder=[0, 0, 2]), "each axis once"),
    "unknown axis": (with_layout(traversalOrder=[0, 1, -1]), "each axis once"),
    "block axis": (with_layout(blockMap=[2]), "distinct axes"),
    "empty block": (with_level(2, denseSize=0), "does not divide"),
    "odd block": (with_level(2, denseSize=3), "does not divide"),
    "dense dimension": (with_level(0, denseSize=4), "dimension of its axis"),
    "format": (with_level(0, format=2), "neither dense nor compressed"),
    "no segments": (with_level(1, arraySegments=None), "segments"),
    "few segments": (with_lists([0, 1, 3], [1, 0, 1]), "segments"),
    "negative segment": (with_lists([-1, 1, 1, 3], [1, 0, 1]), "segments"),
    "unsorted segments": (with_lists([0, 9, 1, 3], [1, 0, 1]), "segments"),
    "long segment": (with_lists([0, 1, 1, 4], [1, 0, 1]), "segments"),
    "many indices": (with_lists([0, 1, 1, 7], [0] * 7), "more indices than positions"),
    "large index": (with_lists([0, 1, 1, 3], [1, 0, 2]), "outside its axis"),
    "negative index": (with_lists([0, 1, 1, 3], [-1, 0, 1]), "outside its axis"),
    "few values": (with_lists([0, 1, 2, 4], [1, 0, 0, 1]), "16 bytes, and its buffer has 12"),
    "enormous": (lambda tensor: setattr(tensor, "shape", [3, 1 << 30]), "64 MiB plus 32 times"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damaged_sparse_tensor(name: str, ferrule: Ferrule, tmp_path: Path) -> None:
    damage, cause = DAMAGED[name]
    model = sparse_layer()
    damage(model.graph.tensors[0])
    message = refusal(ferrule, model.save(tmp_path / "model.tflite"))
    assert "tensor 0" in message
    assert cause in message


def test_the_limit_covers_all_sparse_tensors_together(ferrule: Ferrule, tmp_path: Path) -> None:
    model = sparse_layer()
    for _ in range(3):
        model.graph.tensors[sparse(model, MATRIX, [1])].shape = [3, 2 << 20]  # 24 MiB.
    message = refusal(ferrule, model.save(tmp_path / "model.tflite"))
    assert f"tensor {len(model.types) - 1}" in message
    assert "64 MiB plus 32 times" in message
