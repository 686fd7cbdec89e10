"""Put the pixel range and the labels into the example models, as standard .tflite metadata.

The weights stay as they are, and a second run changes nothing.
"""

import argparse
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
from tensorflow.lite.python import schema_py_generated as schema

BUFFER_NAME = b"TFLITE_METADATA"
LABELS_FILE = "labels.txt"
# The numbers that the format gives these kinds of content, colour space, step and file.
FEATURES, IMAGE, GREY, NORMALIZATION, AXIS_LABELS = 1, 2, 2, 1, 2

# A table's fields by position. An int is one byte, and an array a vector of floats.
Table = dict[int, "int | str | np.ndarray | Table | list[Table]"]

IMAGE_INPUT: Table = {
    0: "image",
    3: {0: IMAGE, 1: {0: GREY}},
    4: [{0: NORMALIZATION, 1: {0: np.zeros(1, np.float32), 1: np.full(1, 255, np.float32)}}],
}
SCORES_OUTPUT: Table = {
    0: "probability",
    3: {0: FEATURES, 1: {}},
    6: [{0: LABELS_FILE, 2: AXIS_LABELS, 3: "en"}],
}
METADATA: Table = {
    0: "Fashion-MNIST ResNet",
    3: [{2: [IMAGE_INPUT], 3: [SCORES_OUTPUT]}],
    7: "1.0.0",
}


class AlignedBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """Keeps weights on the 16-byte boundaries where the converter puts them."""

    def CreateNumpyVector(self, array: np.ndarray) -> int:
        if array.dtype == np.uint8:
            self.Prep(16, array.nbytes)
        return int(super().CreateNumpyVector(array))


def pack(builder: flatbuffers.Builder, value: str | np.ndarray | Table | list[Table]) -> int:
    """Write `value` and return its offset."""
    if isinstance(value, str):
        return int(builder.CreateString(value))
    if isinstance(value, np.ndarray):
        return int(builder.CreateNumpyVector(value))
    if isinstance(value, list):
        items = [pack(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return int(builder.EndVector())
    offsets = {
        at: pack(builder, field) for at, field in value.items() if not isinstance(field, int)
    }
    builder.StartObject(max(value, default=0) + 1)
    for at, field in value.items():
        if isinstance(field, int):
            builder.PrependUint8Slot(at, field, 0)
        else:
            builder.PrependUOffsetTRelativeSlot(at, offsets[at], 0)
    return int(builder.EndObject())


def add_metadata(path: Path, labels: bytes) -> None:
    model = schema.ModelT.InitFromObj(schema.Model.GetRootAs(path.read_bytes()))
    entry = next((entry for entry in model.metadata if entry.name == BUFFER_NAME), None)
    if entry is None:
        entry = schema.MetadataT()
        entry.name, entry.buffer = BUFFER_NAME, len(model.buffers)
        model.metadata.append(entry)
        model.buffers.append(schema.BufferT())
    builder = flatbuffers.Builder()
    builder.Finish(pack(builder, METADATA), file_identifier=b"M001")
    model.buffers[entry.buffer].data = np.frombuffer(builder.Output(), np.uint8)

    builder = AlignedBuilder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    draft = path.with_suffix(".draft")
    draft.write_bytes(builder.Output())
    with zipfile.ZipFile(draft, "a") as archive:
        archive.writestr(zipfile.ZipInfo(LABELS_FILE), labels)
    draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent)
    folder = parser.parse_args().folder
    for kind in ("float32", "int8"):
        add_metadata(folder / f"resnet_{kind}.tflite", (folder / LABELS_FILE).read_bytes())


if __name__ == "__main__":
    main()
