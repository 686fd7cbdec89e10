"""Constants in the compact forms of the format: several values to a byte, and sparse."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import DTypeLike

from formats.tflite.writer import ModelWriter, Quantization

PACKED_RANGES = {"INT2": (-2, 1), "INT4": (-8, 7), "UINT4": (0, 15)}
_INDEX_LISTS = {np.int32: "Int32Vector", np.uint16: "Uint16Vector", np.uint8: "Uint8Vector"}


def packed(
    model: ModelWriter, values: np.ndarray, name: str, quantization: Quantization | None = None
) -> int:
    """Add a constant of the type `name`, one of PACKED_RANGES."""
    index = model.constant(values, quantization)
    bits = np.unpackbits(values.astype(np.uint8).reshape(-1, 1), axis=1, bitorder="little")
    model.model.buffers[-1].data = np.packbits(bits[:, : int(name[-1])], bitorder="little")
    model.graph.tensors[index].type = getattr(schema.TensorType, name)
    return index


def blockwise(model: ModelWriter, values: np.ndarray, name: str, scales: np.ndarray) -> int:
    """Add a matrix of the type `name` with a scale for each block along a row."""
    index = model.constant(values) if name == "INT8" else packed(model, values, name)
    block = values.shape[1] // scales.shape[1]
    quantization = model.graph.tensors[index].quantization = schema.QuantizationParametersT()
    quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    quantization.details = schema.BlockwiseQuantizationT(model.constant(scales), -1, block)
    return index


def sparse(
    model: ModelWriter,
    values: np.ndarray,
    compressed: Collection[int],
    *,
    blocks: Mapping[int, int] | None = None,
    order: Sequence[int] | None = None,
    quantization: Quantization | None = None,
    index_type: DTypeLike = np.int32,
) -> int:
    """Add a constant whose `compressed` levels leave out what is all zeros.

    `blocks` gives the size of the blocks along some axes, and `order` the axis of each level.
    """
    blocks = dict(sorted((blocks or {}).items()))
    cut = [(n // blocks.get(axis, 1), blocks.get(axis, 1)) for axis, n in enumerate(values.shape)]
    outer, inner = range(0, 2 * values.ndim, 2), [2 * axis + 1 for axis in blocks]
    unblocked = [2 * axis + 1 for axis in range(values.ndim) if axis not in blocks]
    tree = values.reshape(np.ravel(cut)).transpose([*outer, *inner, *unblocked])
    tree = tree.reshape(tree.shape[: values.ndim + len(blocks)])
    order = list(order or range(tree.ndim))

    nodes, levels = tree.transpose(order)[None], []
    for number in range(tree.ndim):
        level = schema.DimensionMetadataT()
        kept = np.ones(nodes.shape[:2], bool)
        if number in compressed:
            kept = np.any(nodes != 0, axis=tuple(range(2, nodes.ndim)))
            level.format = schema.DimensionType.SPARSE_CSR
            segments = [0, *np.cumsum(kept.sum(axis=1))]
            level.arraySegmentsType, level.arraySegments = _index_list(segments, np.int32)
            level.arrayIndicesType, level.arrayIndices = _index_list(kept.nonzero()[1], index_type)
        else:
            level.denseSize = nodes.shape[1]
        nodes = nodes[kept]
        levels.append(level)

    index = model.constant(values, quantization)
    model.model.buffers[-1].data = np.frombuffer(nodes.tobytes(), np.uint8)
    sparsity = model.graph.tensors[index].sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap, sparsity.dimMetadata = order, list(blocks), levels
    return index


def _index_list(values: Sequence[int], dtype: DTypeLike) -> tuple[int, object]:
    table = getattr(schema, f"{_INDEX_LISTS[dtype]}T")()
    table.values = np.asarray(values, dtype)
    return getattr(schema.SparseIndexVector, _INDEX_LISTS[dtype]), table
