"""Small inputs for the parsers of everything but models."""

import io
import itertools
import struct
import tempfile
import wave
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from flatbuffers import flexbuffers
from PIL import Image

from cli import metadata_writer as meta
from cli.media import SOUND_FORMATS, encoded_sound, tone
from formats.loading.samples import add_one
from formats.onnx.models import parse

PIXELS = np.arange(5 * 6 * 3, dtype=np.uint8).reshape(5, 6, 3)
ORIENTATION_TAG = 0x0112


def written(write: Callable[..., object], *args: object, **options: object) -> bytes:
    file = io.BytesIO()
    write(file, *args, **options)
    return file.getvalue()


def arrays() -> Iterator[bytes]:
    values = np.arange(6).reshape(2, 3)
    types = ["<f2", ">f4", "<f8", "i1", "u1", ">i2", "<u4", "<i8", ">u8", "?", "<c8"]
    for dtype, order in zip(types, itertools.cycle("CF")):
        yield written(np.save, values.astype(dtype, order))
    for array in (np.float32(1), np.zeros((0, 2)), np.zeros(1, [("a", "f4")])):
        yield written(np.save, array)
    yield written(np.lib.format.write_array, values, version=(3, 0))
    for save in (np.savez, np.savez_compressed):
        yield written(save, values)
        yield written(save, input=values, other=values.T)


def bitmap(depth: int, masks: tuple[int, ...] = (), *, oldest: bool = False) -> bytes:
    """The kinds that Pillow does not write, 2 by 2 pixels."""
    if oldest:
        header = struct.pack("<IHHHH", 12, 2, 2, 1, depth)
    else:
        header = struct.pack("<IiiHHI20x", 40, 2, -2, 1, depth, 3 if masks else 0)
    header += struct.pack(f"<{len(masks)}I", *masks) + bytes(64)
    return struct.pack("<2s8xI", b"BM", 14 + len(header)) + header + bytes(range(16))


def recording(file: io.BytesIO, channels: int, width: int) -> None:
    with wave.open(file, "wb") as sound:
        sound.setparams((channels, width, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(range(8 * channels * width)))


def media() -> Iterator[bytes]:
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = 6
    modes = {"BMP": "1 P RGB RGBA", "PNG": "1 P LA RGB", "JPEG": "L RGB CMYK", "WEBP": "RGB RGBA"}
    for kind, names in modes.items():
        for mode in names.split():
            yield written(Image.fromarray(PIXELS).convert(mode).save, kind, exif=exif)
    yield written(Image.fromarray(PIXELS).save, "JPEG", progressive=True)
    picture = Image.fromarray(PIXELS)
    yield written(picture.save, "WEBP", lossless=True)
    yield written(picture.save, "WEBP", save_all=True, append_images=[picture.rotate(90)])
    yield written(picture.convert("P").save, "PNG", transparency=0)
    yield from (encoded_sound(kind, tone(440, 16000, 600), 16000) for kind in SOUND_FORMATS)
    yield from (bitmap(4, oldest=True), bitmap(2), bitmap(16), bitmap(16, (0xF800, 0x7E0, 0x1F)))
    for channels, width in [(1, 1), (1, 2), (2, 3), (3, 4)]:
        yield written(recording, channels, width)


def metadata() -> Iterator[bytes]:
    labels = meta.labelled(("a", meta.AXIS_LABELS, "en"), ("b", meta.VALUE_LABELS, "pt-PT"))
    files = {"a": "cat\ndog\n", "b": "gato\r\ncão"}
    with tempfile.TemporaryDirectory() as folder:
        for port in (meta.normalized([1, 2, 3], [4]), meta.sampled_at(16000)):
            path = Path(folder, "model.tflite")
            yield meta.save_with(
                add_one(), path, meta.metadata([port], [labels]), files
            ).read_bytes()
    model = parse("g (float[1, 3, 4, 4] x) => (float[1, 3, 4, 4] y) { y = Relu(x) }")
    stated = {
        "names": "{0: 'a', 1: \"b'c\"}",
        "imgsz": "[4, 4]",
        "task": "classify",
        "sample_rate": "8000",
    }
    onnx.helper.set_model_props(model, stated)
    yield model.SerializeToString()


def texts() -> Iterator[bytes]:
    yield from (b"\xef\xbb\xbfcat\r\n dog \r\n\r\n", b"cat\rdog", b"9:1", b"+12")
    yield from (b'id;name\n1;"a;b"\n0;c\n', b"0: 'a',\n1 - b\n[2] c", b"a 1\nb 0", b"n01440764 a\n")
    yield from (b'{"id2label": {"0": ["n", "a"]}}', b"[{'id': 1, 'name': 'a\\xe9'}, [0, 'b'],]")
    yield from (b"random:7", b"uniform:-1e3:2.5", b"normal:0:1e30", b"ramp:-9e18:9e18", b"zeros")
    for option in (
        *("shape x=1x224x224x3", "max-memory 512M", "max-iterations 100", "precision fp16"),
        *("range -1:1", "mean 0.5,1,2", "std 255", "fit crop", "rotate 90", "crop-fraction 0.8"),
        *("background #a0b0c0", "background 1,2,3", "rate 16000", "start 0.5", "threshold 0.5"),
        *("backend cpu,reference", "threads 1,2", "atol 1e-3", "timeout 2.5", "assign 7:12=cpu"),
    ):
        yield f"--{option}".encode()
    for value in (-3, 2**40, 0.5, 0.1, True, None, "text"):
        yield bytes(flexbuffers.Dumps({"a": value, "scale": 2}))
