"""ONNX's names and numbers for types, and the descriptions of a model that use them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

import ferrule

# In the order of ONNX's numbers for them, from 1.
_ELEMENTS: list[np.dtype[Any]] = [
    np.dtype(name)
    for name in "f4 u1 i1 u2 i2 i4 i8 O ? f2 f8 u4 u8 c8".split()  # noqa: SIM905
]
_RENAMED = {"float32": "float", "float64": "double", "object": "string"}
_UNSET_VERSION = 2**63 - 1


def element_number(dtype: np.dtype[Any]) -> int:
    return _ELEMENTS.index(dtype) + 1


def to_dtype(element: npt.DTypeLike | int) -> np.dtype[Any]:
    if not isinstance(element, int):
        return np.dtype(element)
    if element not in range(1, len(_ELEMENTS) + 1):
        raise RuntimeError(f"Ferrule has no element type with the number {element}")
    return _ELEMENTS[element - 1]


def tensor_type(dtype: np.dtype[Any]) -> str:
    return f"tensor({_RENAMED.get(dtype.name, dtype.name)})"


def _type_string(declared: ferrule.ValueType) -> str:
    tensor = tensor_type(declared.dtype)
    key = "string" if any(isinstance(label, str) for label in declared.classes[:1]) else "int64"
    return {
        "tensor": tensor,
        "sequence": f"seq({tensor})",
        "optional_tensor": f"optional({tensor})",
        "optional_sequence": f"optional(seq({tensor}))",
        "labels": "tensor(string)",
        "class_scores": f"seq(map({key},{tensor}))",
    }[declared.kind]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def describe(spec: ferrule.TensorSpec, dimensions: Mapping[str, int]) -> NodeArg:
    """What Ferrule has inferred fills in what the file leaves open."""
    inferred: list[int | str | None] = [None if size < 0 else size for size in spec.shape_signature]
    if spec.type is None:
        return NodeArg(spec.name, tensor_type(spec.dtype), inferred)
    declared = spec.type.shape or ()
    shape = [dimensions.get(size, size) if isinstance(size, str) else size for size in declared]
    if spec.type.kind in ("tensor", "labels"):
        if len(shape) == len(inferred):
            shape = [
                given if size is None else size for given, size in zip(shape, inferred, strict=True)
            ]
        shape = shape or inferred
    return NodeArg(spec.name, _type_string(spec.type), shape)


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def describe_model(model: ferrule.Model) -> ModelMetadata:
    given = model.provenance
    return ModelMetadata(
        *given[:5], _UNSET_VERSION if given.version is None else given.version, model.metadata
    )


class TypeHelper:
    """The part of the class of this name in ONNX Runtime's tools that Optimum's models need."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type[Any]:
        for dtype in _ELEMENTS:
            if tensor_type(dtype) == ort_type:
                return dtype.type
        raise ValueError(f"{ort_type} is no type of NumPy's")

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> object:
        torch = __import__("torch")
        return getattr(torch, np.dtype(TypeHelper.ort_type_to_numpy_type(ort_type)).name)
