"""Runs trained neural networks on the device.

    program = ferrule.load("model.tflite").compile(threads=2)
    (scores,) = program(image)

`bench` times a model, `diff` finds the operator behind a wrong answer, and `Interpreter` takes the
place of LiteRT's, as `ferrule.onnxruntime` does of ONNX Runtime. `processing` turns photos into
inputs, and outputs into labels.
"""

from ferrule import _native, processing
from ferrule._bench import (
    BenchReport,
    BenchResult,
    FallbackOperator,
    StepProfile,
    StreamTiming,
    bench,
)
from ferrule._diff import DiffReport, OperatorDiff, QuantizationLoss, WorstElement, diff
from ferrule._errors import (
    CancelledError,
    DeviceError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidInputError,
    InvalidModelError,
    OutOfMemoryError,
    OverLimitError,
    UnsupportedError,
)
from ferrule._language.model import LanguageModel, Usage
from ferrule._model import CustomOperator, Devices, Gpu, Model, Provenance, devices, load
from ferrule._program import Execution, Program
from ferrule._specs import Quantization, TensorSpec, ValueType
from ferrule._tensor_buffer import TensorBuffer
from ferrule.compiled_model import CompiledModel
from ferrule.interpreter import Interpreter, OpResolverType, SignatureRunner, load_delegate

__version__ = _native.version

__all__ = [
    "BenchReport",
    "BenchResult",
    "CancelledError",
    "CompiledModel",
    "CustomOperator",
    "DeviceError",
    "Devices",
    "DiffReport",
    "Error",
    "Execution",
    "FallbackOperator",
    "FileError",
    "Gpu",
    "Interpreter",
    "InvalidArgumentError",
    "InvalidInputError",
    "InvalidModelError",
    "LanguageModel",
    "Model",
    "OpResolverType",
    "OperatorDiff",
    "OutOfMemoryError",
    "OverLimitError",
    "Program",
    "Provenance",
    "Quantization",
    "QuantizationLoss",
    "SignatureRunner",
    "StepProfile",
    "StreamTiming",
    "TensorBuffer",
    "TensorSpec",
    "UnsupportedError",
    "Usage",
    "ValueType",
    "WorstElement",
    "bench",
    "devices",
    "diff",
    "load",
    "load_delegate",
    "processing",
]
