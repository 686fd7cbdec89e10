"""LiteRT's options for a CompiledModel. Those that only tune its own kernels have no effect."""

import enum
from dataclasses import dataclass, field
from typing import Self

from ferrule._model import devices
from ferrule._program import CompileOptions


class HardwareAccelerator(enum.IntFlag):
    """Where a model may run. `GPU` is the vulkan backend."""

    CPU = 1
    GPU = 2
    NPU = 4


class CpuKernelMode(enum.IntEnum):
    """`REFERENCE` selects Ferrule's reference backend, and the others its cpu backend."""

    DELEGATE = 0
    XNNPACK = 0
    REFERENCE = 1
    BUILTIN = 2


@dataclass
class CpuOptions:
    """A `num_threads` of 0 means 1."""

    num_threads: int = 0
    kernel_mode: CpuKernelMode | None = None
    enable_ynnpack: bool = False
    xnnpack_flags: int | None = None
    xnnpack_weight_cache_path: str = ""


@dataclass
class GpuOptions:
    """The GPU always computes in float32, whatever `enforce_f32` is."""

    enforce_f32: bool = False
    constant_tensor_sharing: bool = False
    infinite_float_capping: bool = False
    benchmark_mode: bool = False
    allow_src_quantized_fc_conv_ops: bool = False
    hint_waiting_for_completion: bool = False


@dataclass
class Options:
    """The accelerators, and the options of each."""

    hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU
    cpu_options: CpuOptions = field(default_factory=CpuOptions)
    gpu_options: GpuOptions = field(default_factory=GpuOptions)

    @classmethod
    def create(cls) -> Self:
        """The default options."""
        return cls()


class Environment:
    """Ferrule loads no libraries for its accelerators, so this holds nothing."""

    @classmethod
    def create(cls, **paths: object) -> Self:
        """Takes LiteRT's keywords, and needs none."""
        del paths
        return cls()

    def close(self) -> None:
        """Does nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def to_compile_options(options: Options) -> CompileOptions:
    """Read by value, so that LiteRT's own objects work too."""
    wanted = HardwareAccelerator(int(options.hardware_accelerators))
    cpu = options.cpu_options or CpuOptions()
    threads = max(cpu.num_threads, 1)
    has_cpu = HardwareAccelerator.CPU in wanted
    if HardwareAccelerator.GPU in wanted:
        if options.gpu_options and options.gpu_options.infinite_float_capping:
            raise RuntimeError("Ferrule does not cap infinities; leave out infinite_float_capping")
        # Where the processor may run the model, it is faster than a GPU that it emulates.
        if not has_cpu or any(gpu.kind != "software" for gpu in devices().gpus):
            return CompileOptions("vulkan", threads)
    if not has_cpu:
        raise RuntimeError("Ferrule has no backend for an NPU; add HardwareAccelerator.CPU")
    is_reference = cpu.kernel_mode == CpuKernelMode.REFERENCE
    return CompileOptions("reference" if is_reference else "cpu", threads)
