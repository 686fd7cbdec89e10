"""Writes small .tflite models.

    model = ModelWriter()
    image = model.input(np.float32, (1, 8, 8, 3))
    model.output(model.op("MAX_POOL_2D", [image], padding=VALID, stride_h=2, stride_w=2,
                          filter_height=2, filter_width=2))
    model.save(path)

Nothing is checked, so that tests can also write models that are wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, DTypeLike

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
Activation = schema.ActivationFunctionType

# The options table of each operator whose own name does not spell it.
_OPTION_TABLES = {
    "AVERAGE_POOL_2D": "Pool2D",
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "L2_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "MEAN": "Reducer",
    **{f"REDUCE_{kind}": "Reducer" for kind in ("ALL", "ANY", "MAX", "MIN", "PROD")},
    "SUM": "Reducer",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}


@dataclass(frozen=True)
class Quantization:
    """One scale, or one for each index of `axis`."""

    scale: ArrayLike
    zero_point: ArrayLike = 0
    axis: int = 0


@dataclass(frozen=True)
class TensorType:
    """What a model declares of a tensor. Runtimes infer the shapes of results for themselves."""

    dtype: DTypeLike
    shape: Sequence[int] = ()
    quantization: Quantization | None = None


class ModelWriter:
    """One subgraph. Tensors are known by their numbers; `model` is the schema's own object.

    `ModelWriter(parent)` adds a subgraph to the file of `parent`. Options name it by its `index`.
    """

    def __init__(self, parent: "ModelWriter | None" = None) -> None:
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.model = parent.model if parent else _empty_model()
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.types: list[TensorType] = []

    def tensor(self, declared: TensorType, name: str | None = None) -> int:
        """Add a tensor that has no value and no role yet."""
        tensor = schema.TensorT()
        tensor.name = name or f"t{len(self.types)}"
        tensor.type = tensor_type_code(declared.dtype)
        tensor.shape = [int(dimension) for dimension in declared.shape]
        if declared.quantization:
            scales = np.atleast_1d(np.asarray(declared.quantization.scale, np.float32))
            zero_points = np.broadcast_to(declared.quantization.zero_point, scales.shape)
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = scales
            tensor.quantization.zeroPoint = zero_points.astype(np.int64)
            tensor.quantization.quantizedDimension = declared.quantization.axis
        self.graph.tensors.append(tensor)
        self.types.append(declared)
        return len(self.types) - 1

    def input(
        self,
        dtype: DTypeLike,
        shape: Sequence[int],
        quantization: Quantization | None = None,
        name: str | None = None,
    ) -> int:
        """Add the model's next input."""
        self.graph.inputs.append(self.tensor(TensorType(dtype, shape, quantization), name))
        return self.graph.inputs[-1]

    def constant(
        self, value: np.ndarray, quantization: Quantization | None = None, name: str | None = None
    ) -> int:
        """Add a tensor that holds `value`."""
        index = self.tensor(TensorType(value.dtype, value.shape, quantization), name)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(value.tobytes(), np.uint8)
        return index

    def variable(
        self,
        dtype: DTypeLike,
        shape: Sequence[int],
        quantization: Quantization | None = None,
        name: str | None = None,
    ) -> int:
        """Add a tensor that operators update in place, and that keeps its value between runs."""
        index = self.tensor(TensorType(dtype, shape, quantization), name)
        self.graph.tensors[index].isVariable = True
        return index

    def integers(self, values: ArrayLike, dtype: DTypeLike = np.int32) -> int:
        """Add a constant of axes, dimensions or indices."""
        return self.constant(np.asarray(values, dtype))

    def output(self, *tensors: int) -> None:
        """Make `tensors` the model's next outputs."""
        self.graph.outputs.extend(tensors)

    def op(
        self,
        name: str,
        inputs: Sequence[int | None],
        result: TensorType | None = None,
        **options: object,
    ) -> int:
        """Add an operator with one result, which by default is declared like its first input."""
        return self.multi_op(name, inputs, [result or self.types[inputs[0]]], **options)[0]

    def multi_op(
        self,
        name: str,
        inputs: Sequence[int | None],
        results: Sequence[TensorType],
        version: int = 1,
        intermediates: Sequence[TensorType] = (),
        custom_name: str | None = None,
        **options: object,
    ) -> list[int]:
        """Add an operator. `options` are spelled as in the schema; None leaves an input out."""
        operator = schema.OperatorT()
        operator.opcodeIndex = self._operator_code(name, version, custom_name)
        operator.inputs = [-1 if index is None else index for index in inputs]
        operator.outputs = [self.tensor(result) for result in results]
        if intermediates:
            operator.intermediates = [self.tensor(inner) for inner in intermediates]
        if options:
            operator.builtinOptionsType, operator.builtinOptions = _options_table(name, options)
        self.graph.operators.append(operator)
        return operator.outputs

    def custom_op(
        self,
        name: str,
        inputs: Sequence[int | None],
        results: Sequence[TensorType],
        options: bytes = b"",
    ) -> list[int]:
        """Add a custom operator, whose options are bytes in a format of its own."""
        outputs = self.multi_op("CUSTOM", inputs, results, custom_name=name)
        self.graph.operators[-1].customOptions = np.frombuffer(options, np.uint8)
        return outputs

    def to_bytes(self) -> bytes:
        """The content of the file."""
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def save(self, path: Path) -> Path:
        """Write the file and return its path."""
        path.write_bytes(self.to_bytes())
        return path

    def _operator_code(self, name: str, version: int, custom_name: str | None) -> int:
        number = getattr(schema.BuiltinOperator, name)
        known = [
            (code.builtinCode, code.version, code.customCode) for code in self.model.operatorCodes
        ]
        if (number, version, custom_name) in known:
            return known.index((number, version, custom_name))
        code = schema.OperatorCodeT()
        code.customCode = custom_name
        code.builtinCode, code.deprecatedBuiltinCode, code.version = (
            number,
            min(number, 127),
            version,
        )
        self.model.operatorCodes.append(code)
        return len(known)


def tensor_type_code(dtype: DTypeLike) -> int:
    """The schema's number for a NumPy type."""
    return getattr(schema.TensorType, np.dtype(dtype).name.upper())


def _empty_model() -> schema.ModelT:
    model = schema.ModelT()
    model.version = 3
    model.subgraphs, model.operatorCodes, model.buffers = [], [], [schema.BufferT()]
    return model


def _options_table(operator: str, options: dict[str, object]) -> tuple[int, object]:
    stem = _OPTION_TABLES.get(operator, operator).replace("_", "").lower()
    name = next(name for name in vars(schema.BuiltinOptions) if name.lower() == f"{stem}options")
    table = getattr(schema, f"{name}T")()
    fields = {field.lower(): field for field in vars(table)}
    for option, value in options.items():
        setattr(table, fields[option.replace("_", "")], value)
    return getattr(schema.BuiltinOptions, name), table
