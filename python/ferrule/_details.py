"""A .tflite file's tensors and signatures, in the form that LiteRT's Interpreter gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ferrule import _native
from ferrule._model import Model

Details: TypeAlias = dict[str, Any]

RESOURCE = 13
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


@dataclass(frozen=True)
class StoredTensor:
    name: str
    type: int
    shape: list[int]
    shape_signature: list[int]
    is_variable: bool
    scales: Sequence[float] = ()
    zero_points: Sequence[int] = ()
    axis: int = 0
    sparsity: tuple[list[int], list[int] | None, list[Any]] | None = None

    def details(self, index: int, shape: Sequence[int]) -> Details:
        """Fresh objects each time, since scripts edit them. `shape` is the current one."""
        is_per_tensor = len(self.scales) == len(self.zero_points) == 1
        return {
            "name": self.name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(self.shape_signature or shape, np.int32),
            "dtype": _TYPES.get(self.type, np.object_),
            "quantization": (self.scales[0], self.zero_points[0]) if is_per_tensor else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(self.scales, np.float32),
                "zero_points": np.array(self.zero_points, np.int64).astype(np.int32),
                "quantized_dimension": self.axis,
                "block_size": 0,
            },
            "sparsity_parameters": self._sparsity_details(),
        }

    def _sparsity_details(self) -> Details:
        if self.sparsity is None:
            return {}
        order, blocked_axes, axes = self.sparsity
        details: Details = {"traversal_order": np.array(order, np.int32)}
        if blocked_axes is not None:
            details["block_map"] = np.array(blocked_axes, np.int32)
        details["dim_metadata"] = [SparseAxis(*axis).details() for axis in axes]
        return details


class StoredGraph(NamedTuple):
    tensors: list[StoredTensor]
    inputs: list[int]
    outputs: list[int]


class StoredSignature(NamedTuple):
    """Its inputs and outputs map names, in sorted order, to tensors of the graph."""

    graph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


def read_tflite(model: Model) -> tuple[list[StoredGraph], dict[str, StoredSignature]]:
    graphs, signatures = _native.read_tflite(model._handle)
    return [
        StoredGraph([StoredTensor(**fields) for fields in tensors], inputs, outputs)
        for tensors, inputs, outputs in graphs
    ], {
        name: StoredSignature(graph, dict(sorted(inputs.items())), dict(sorted(outputs.items())))
        for name, graph, inputs, outputs in signatures
    }
