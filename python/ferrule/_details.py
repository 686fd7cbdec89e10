"""A .tflite file's tensors and signatures, in the form that LiteRT's Interpreter gives them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ferrule import _native

Details: TypeAlias = dict[str, Any]

# By the file's type code. Integers narrower than a byte are shown as bytes.
_TYPES: dict[int, type] = {
    0: np.float32,
    1: np.float16,
    2: np.int32,
    3: np.uint8,
    4: np.int64,
    5: np.bytes_,
    6: np.bool_,
    7: np.int16,
    8: np.complex64,
    9: np.int8,
    10: np.float64,
    11: np.complex128,
    12: np.uint64,
    15: np.uint32,
    16: np.uint16,
    17: np.int8,
    19: np.int8,
    20: np.uint8,
}


class SparseAxis(NamedTuple):
    is_compressed: bool
    dimension: int
    segments: list[int]
    indices: list[int]

    def details(self) -> Details:
        if not self.is_compressed:
            return {"format": 0, "dense_size": self.dimension}
        return {
            "format": 1,
            "array_segments": np.array(self.segments, np.int32),
            "array_indices": np.array(self.indices, np.int32),
        }


class StoredTensor(NamedTuple):
    name: str
    type_code: int
    shape: list[int]
    shape_signature: list[int]
    scales: list[float]
    zero_points: list[int]
    axis: int
    blocks: tuple[int, int, int] | None
    """The tensors with the scales and the zero points, and the size of a block."""
    sparsity: tuple[list[int], list[int] | None, list[Any]] | None

    @property
    def dtype(self) -> type:
        return _TYPES.get(self.type_code, np.object_)


class StoredSignature(NamedTuple):
    """Its inputs and outputs map names, in the file's order, to tensors of the graph."""

    key: str
    graph: int
    inputs: dict[str, int]
    outputs: dict[str, int]

    def sorted(self) -> "StoredSignature":
        return self._replace(
            inputs=dict(sorted(self.inputs.items())), outputs=dict(sorted(self.outputs.items()))
        )


def tensor_details(
    handle: _native.Interpreter, graph: int, index: int, compress_zero_points: bool
) -> Details:
    """Fresh objects each time, since scripts edit them."""
    tensor = StoredTensor(*handle.describe(graph, index))
    points = tensor.zero_points
    if compress_zero_points and len(set(points)) == 1:
        points = points[:1]
    parameters = {
        "scales": np.array(tensor.scales, np.float32),
        "zero_points": np.array(points, np.int32),
        "quantized_dimension": tensor.axis,
        "block_size": 0,
    }
    if tensor.blocks is not None:
        scales, zero_points, parameters["block_size"] = tensor.blocks
        parameters["scales"] = handle.read(graph, scales).ravel()
        # Writers that have no zero points say -1, or leave the field at 0.
        if zero_points > 0:
            parameters["zero_points"] = handle.read(graph, zero_points).ravel().astype(np.int32)
    has_one_scale = len(tensor.scales) == len(points) == 1
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(tensor.shape, np.int32),
        "shape_signature": np.array(tensor.shape_signature or tensor.shape, np.int32),
        "dtype": tensor.dtype,
        "quantization": (tensor.scales[0], points[0]) if has_one_scale else (0.0, 0),
        "quantization_parameters": parameters,
        "sparsity_parameters": _sparsity_details(tensor),
    }


def _sparsity_details(tensor: StoredTensor) -> Details:
    if tensor.sparsity is None:
        return {}
    order, blocked_axes, axes = tensor.sparsity
    details: Details = {"traversal_order": np.array(order, np.int32)}
    if blocked_axes is not None:
        details["block_map"] = np.array(blocked_axes, np.int32)
    details["dim_metadata"] = [SparseAxis(*axis).details() for axis in axes]
    return details
