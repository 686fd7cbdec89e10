"""The exceptions. Each is also the built-in exception that Python code expects for its cause."""

from typing import ClassVar


class Error(Exception):
    """The base of Ferrule's exceptions."""

    code: ClassVar[str]
    """The cause, as the command line's JSON spells it."""
    op: int | None = None
    """The number, in the model file, of the operator at fault."""
    tensor: str | None = None
    """The name of the tensor at fault."""


class InvalidArgumentError(Error, ValueError):
    """A call or an option that makes no sense."""

    code = "invalid_argument"


class InvalidModelError(Error, ValueError):
    """A damaged, foreign or inconsistent model."""

    code = "invalid_model"


class InvalidInputError(Error, ValueError):
    """Data that does not fit the model."""

    code = "invalid_input"


class UnsupportedError(Error, NotImplementedError):
    """Valid, but not implemented by this build, backend or device."""

    code = "unsupported"


class FileError(Error, OSError):
    """A file could not be used."""

    code = "io"


class OverLimitError(Error, RuntimeError):
    """More memory, work or nesting than a stated limit allows."""

    code = "over_limit"


class OutOfMemoryError(Error, MemoryError):
    """The system has no more memory to give."""

    code = "out_of_memory"


class CancelledError(Error, RuntimeError):
    """`Execution.cancel` stopped the run."""

    code = "cancelled"


class DeviceError(Error, RuntimeError):
    """The GPU ran out of memory, or was lost."""

    code = "device"
