"""Gives a test model metadata, by the format's own field numbers."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from formats.tflite.writer import ModelWriter

AXIS_LABELS, VALUE_LABELS, VOCABULARY = 2, 3, 5

Table = dict[int, object]


def normalized(mean: Sequence[float], std: Sequence[float]) -> Table:
    """An input that is normalised, after a step of a kind that Ferrule does not know."""
    numbers = {0: np.array(mean, np.float32), 1: np.array(std, np.float32)}
    return {4: [{0: 99, 1: {}}, {0: 1, 1: numbers}]}


def sampled_at(rate: int) -> Table:
    return {3: {0: 4, 1: {0: np.uint32(rate), 1: np.uint32(1)}}}


def labelled(*files: tuple[str, int, str]) -> Table:
    """An output with files, each a name, a kind and a locale."""
    return {6: [{0: name, 2: kind, 3: locale} for name, kind, locale in files]}


def metadata(inputs: Sequence[Table] = (), outputs: Sequence[Table] = ()) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(_pack(builder, {3: [{2: list(inputs), 3: list(outputs)}]}), b"M001")
    return bytes(builder.Output())


def save_with(
    writer: ModelWriter, path: Path, buffer: bytes, files: Mapping[str, str] | None = None
) -> Path:
    """Save the model with `buffer` as its metadata, and `files` zipped onto its end."""
    entry = schema.MetadataT()
    entry.name, entry.buffer = "TFLITE_METADATA", len(writer.model.buffers)
    writer.model.metadata = [entry]
    writer.model.buffers.append(schema.BufferT())
    writer.model.buffers[-1].data = np.frombuffer(buffer, np.uint8)
    writer.save(path)
    if files:
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    return path


def _pack(builder: flatbuffers.Builder, value: object) -> int:
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_pack(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    scalars = {int: builder.PrependUint8Slot, np.uint32: builder.PrependUint32Slot}
    fields = {
        slot: (scalars[type(field)], int(field))
        if type(field) in scalars
        else (builder.PrependUOffsetTRelativeSlot, _pack(builder, field))
        for slot, field in value.items()
    }
    builder.StartObject(8)
    for slot, (prepend, field) in fields.items():
        prepend(slot, field, 0)
    return builder.EndObject()
