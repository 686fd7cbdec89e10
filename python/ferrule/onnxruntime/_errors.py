"""ONNX Runtime's exceptions, and which of them each of Ferrule's becomes."""

import re

import ferrule


class Fail(Exception):
    """An operator cannot run on what it was given, or the run was terminated."""


class InvalidArgument(Exception):
    """A name, a type, a shape or an index does not fit."""


class NoSuchFile(Exception):
    """A file of the model cannot be read."""


class InvalidProtobuf(Exception):
    """The file is damaged, or is no model."""


class InvalidGraph(Exception):
    """An operator of the model makes no sense."""


class NotImplemented(Exception):
    """Ferrule lacks a type, an attribute or an option."""


class RuntimeException(Exception):
    """A limit was passed, or memory ran out."""


# Programs name these too, but nothing here raises them.
EPFail = type("EPFail", (Exception,), {})
EngineError = type("EngineError", (Exception,), {})
ModelLoaded = type("ModelLoaded", (Exception,), {})
NoModel = type("NoModel", (Exception,), {})
NotFound = type("NotFound", (Exception,), {})


def from_loading(error: ferrule.Error) -> Exception:
    if isinstance(error, ferrule.FileError):
        return NoSuchFile(str(error))
    if isinstance(error, ferrule.UnsupportedError):
        lacks_operator = re.search("it is not implemented$", str(error), re.MULTILINE)
        return (Fail if lacks_operator else NotImplemented)(str(error))
    if isinstance(error, ferrule.InvalidModelError):
        return (InvalidProtobuf if error.op is None else InvalidGraph)(str(error))
    return from_running(error)


def from_running(error: ferrule.Error) -> Exception:
    if isinstance(error, ferrule.OverLimitError | ferrule.OutOfMemoryError):
        return RuntimeException(str(error))
    is_callers = isinstance(error, ferrule.InvalidInputError | ferrule.InvalidArgumentError)
    if is_callers and (error.op is None or "index is outside" in str(error)):
        return InvalidArgument(str(error))
    return Fail(str(error))
