"""Takes the place of `ai_edge_litert.compiled_model`, and of the modules that it draws on."""

from ferrule.compiled_model._buffer import TensorBuffer
from ferrule.compiled_model._model import CompiledModel
from ferrule.compiled_model._options import (
    CpuKernelMode,
    CpuOptions,
    Environment,
    GpuOptions,
    HardwareAccelerator,
    Options,
)

__all__ = [
    "CompiledModel",
    "CpuKernelMode",
    "CpuOptions",
    "Environment",
    "GpuOptions",
    "HardwareAccelerator",
    "Options",
    "TensorBuffer",
]
