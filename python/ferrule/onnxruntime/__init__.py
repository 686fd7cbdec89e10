"""Ferrule with the Python interface of ONNX Runtime.

    import ferrule.onnxruntime as ort

    session = ort.InferenceSession("model.onnx")

After `install()`, other packages get it for `import onnxruntime` too.
"""

from ferrule.onnxruntime._binding import IOBinding, OrtValue
from ferrule.onnxruntime._errors import (
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoaded,
    NoModel,
    NoSuchFile,
    NotFound,
    RuntimeException,
)
from ferrule.onnxruntime._errors import NotImplemented as NotImplemented
from ferrule.onnxruntime._install import add_capi as _add_capi
from ferrule.onnxruntime._install import install
from ferrule.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ferrule.onnxruntime._providers import get_available_providers, get_device
from ferrule.onnxruntime._session import InferenceSession, set_seed
from ferrule.onnxruntime._types import ModelMetadata, NodeArg

__version__ = "1.32.0"
"""The release of ONNX Runtime against which this package is tested. Programs compare it."""

capi = _add_capi(__name__)
get_all_providers = get_available_providers
SessionIOBinding = IOBinding


def get_version_string() -> str:
    return __version__


def _do_nothing(*_: object, **__: object) -> None:
    """Ferrule writes no log, sends no telemetry and loads no device libraries."""


set_default_logger_severity = set_default_logger_verbosity = _do_nothing
disable_telemetry_events = enable_telemetry_events = preload_dlls = _do_nothing

# NotImplemented is left out, so that `import *` does not hide Python's own.
__all__ = [
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "ModelMetadata",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotFound",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionIOBinding",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
