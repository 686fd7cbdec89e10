"""Runs trained neural networks on the device."""

from ferrule import _native
from ferrule._errors import Error

__version__ = _native.version

__all__ = ["Error"]
