"""Recordings, and the models and files that go with them, for the tests and the fuzzers' seeds."""

import ctypes
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from formats.tflite.writer import ModelWriter, TensorType

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"

# libsndfile's numbers for each container and its codec.
SOUND_FORMATS = {"flac": 0x170002, "vorbis": 0x200060, "opus": 0x200064, "mp3": 0x230082}
_WRITE_MODE = 0x20


class _SoundInfo(ctypes.Structure):
    _fields_ = (
        ("frames", ctypes.c_int64),
        *((name, ctypes.c_int) for name in ("rate", "channels", "format", "sections", "seekable")),
    )


def tone(hertz: float, rate: int, frames: int) -> np.ndarray:
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(frames) / rate)


def encoded_sound(kind: str, samples: np.ndarray, rate: int) -> bytes:
    """A file of one of SOUND_FORMATS, from the encoders behind the system's libsndfile."""
    library = ctypes.CDLL("libsndfile.so.1")
    library.sf_open.restype = ctypes.c_void_p
    frames = np.ascontiguousarray(samples, np.float32).reshape(len(samples), -1)
    info = _SoundInfo(0, rate, frames.shape[1], SOUND_FORMATS[kind])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sound")
        sound = ctypes.c_void_p(library.sf_open(bytes(path), _WRITE_MODE, ctypes.byref(info)))
        assert sound, f"libsndfile cannot write {kind}"
        library.sf_writef_float(sound, frames.ctypes, ctypes.c_int64(len(frames)))
        library.sf_close(sound)
        return path.read_bytes()


def running_sum(length: int) -> ModelWriter:
    """A model that returns the sum of all its inputs so far, each float32[1, length]."""

    def handle(graph: ModelWriter) -> int:
        index = graph.op("VAR_HANDLE", [], TensorType(np.int32), shared_name="sum")
        graph.graph.tensors[index].type = schema.TensorType.RESOURCE
        return index

    writer = ModelWriter()
    setup = ModelWriter(writer)
    zeros = setup.constant(np.zeros((1, length), np.float32))
    setup.multi_op("ASSIGN_VARIABLE", [handle(setup), zeros], [])
    x = writer.input(np.float32, (1, length))
    writer.multi_op("CALL_ONCE", [], [], init_subgraph_index=setup.index)
    state = handle(writer)
    total = writer.op("ADD", [x, writer.op("READ_VARIABLE", [state], writer.types[x])])
    writer.multi_op("ASSIGN_VARIABLE", [state, total], [])
    writer.output(total)
    return writer
