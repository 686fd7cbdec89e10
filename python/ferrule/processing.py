"""From photos and recordings to a model's inputs, and from its outputs to answers.

    program = ferrule.load("model.tflite").compile()
    print(ferrule.processing.classify(program, "photo.jpg")[0].label)

An image is a path, a file's bytes, a Pillow image, or uint8[height, width, 3] in RGB order; a grey
one has 1 channel, or no such axis. The GIL is released while images are decoded and resized.
"""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias, Unpack

import numpy as np
import numpy.typing as npt

from ferrule import _native
from ferrule._arrays import Array, ArrayLike, as_array
from ferrule._errors import InvalidArgumentError, InvalidInputError
from ferrule._processing_types import (
    Audio,
    ImageOptions,
    Layout,
    Mapping,
    Normalization,
    PreparedImage,
    RankedClass,
    ResizeOptions,
    pack_image,
    pack_resize,
    position_of,
)
from ferrule._program import Program
from ferrule._specs import Quantization, TensorSpec

__all__ = [
    "Audio",
    "ImageOptions",
    "Mapping",
    "Normalization",
    "PreparedImage",
    "RankedClass",
    "ResizeOptions",
    "cast",
    "class_map",
    "classify",
    "dequantize",
    "draw_mask",
    "input_normalization",
    "normalize",
    "output_labels",
    "prepare_image",
    "quantize",
    "read_image",
    "read_labels",
    "read_wav",
    "resize",
    "to_grey",
    "top_classes",
    "write_png",
]

_Path: TypeAlias = str | os.PathLike[str]
_Image: TypeAlias = _Path | bytes | ArrayLike


def normalize(values: ArrayLike, normalization: Normalization, channel_axis: int = -1) -> Array:
    """(values - mean) / std, as float32."""
    return _native.normalize(values, normalization, channel_axis)


def quantize(values: ArrayLike, dtype: npt.DTypeLike, quantization: Quantization) -> Array:
    """Quantize real values as a QUANTIZE operator does: ties away from zero, saturating."""
    return _native.quantize(values, dtype, quantization)


def dequantize(values: ArrayLike, quantization: Quantization | None) -> Array:
    """The real values as float32. Without a quantization they are only converted."""
    return _native.dequantize((values, quantization))


def cast(values: ArrayLike, dtype: npt.DTypeLike) -> Array:
    """Convert to another type. Unlike in NumPy integers saturate, and NaN becomes 0."""
    return _native.cast(values, dtype)


def read_image(source: _Path | bytes | bytearray) -> Array:
    """Decode a JPEG, PNG or BMP file, or its bytes, to upright uint8[height, width, 3]."""
    if isinstance(source, bytes | bytearray):
        return _native.decode_image(np.frombuffer(source, np.uint8))
    return _native.read_image(os.fsencode(source))


def write_png(path: _Path, image: _Image) -> None:
    """Write the whole file or nothing."""
    _native.write_png(os.fsencode(path), _pixels(image))


def read_wav(path: _Path) -> Audio:
    """Decode a WAV file of any sample format."""
    return Audio(*_native.read_wav(os.fsencode(path)))


def read_labels(path: _Path) -> list[str]:
    """One label per line of UTF-8 text. Empty lines count as classes, except at the end."""
    return _native.read_labels(os.fsencode(path))


def input_normalization(program: Program, input: int = 0) -> Normalization | None:
    """The normalisation in the model's metadata, if there is one."""
    found = _native.input_normalization(program._handle, input)
    return None if found is None else Normalization(tuple(found[0]), tuple(found[1]))


def output_labels(program: Program, output: int = 0, locale: str | None = None) -> list[str]:
    """The labels in the model's metadata, or none. `locale`, such as "de", picks a language."""
    return _native.output_labels(program._handle, output, locale or "")


def to_grey(image: _Image) -> Array:
    """The luma of ITU-R BT.601, as uint8[height, width, 1]."""
    return _native.to_grey(_pixels(image))


def resize(image: _Image, width: int, height: int, **options: Unpack[ResizeOptions]) -> Array:
    """Turn, crop or pad, and resample, to uint8[height, width, channels]."""
    return _native.resize(_pixels(image), width, height, pack_resize(**options))


def prepare_image(
    image: _Image, target: Program | TensorSpec, input: int = 0, **options: Unpack[ImageOptions]
) -> PreparedImage:
    """Resize, normalise and quantize an image for an input of a program, or for a TensorSpec.

    The normalisation is the one given, or else that in the program's metadata. With neither, an
    8-bit input takes the pixels over the full range of its type, and any other is refused.
    """
    pixels, packed = _pixels(image), pack_image(**options)
    if isinstance(target, TensorSpec):
        array, width, height = _native.prepare_for_spec(pixels, target, packed)
    else:
        array, width, height = _native.prepare(pixels, target._handle, input, packed)
    framing: dict[str, Any] = {
        name: value for name, value in options.items() if name in ResizeOptions.__annotations__
    }
    return PreparedImage(array, Mapping(pixels.shape[1], pixels.shape[0], width, height, **framing))


def top_classes(
    scores: ArrayLike,
    count: int = 5,
    labels: Sequence[str] = (),
    quantization: Quantization | None = None,
) -> list[RankedClass]:
    """The best `count` classes of each row of scores, best first.

    Of equal scores the lower index comes first, and NaN comes last. There must be no labels, or
    one for each class.
    """
    rows = _native.top_classes((scores, quantization), _checked_count(count), labels)
    return [RankedClass(*row) for row in rows]


def classify(
    program: Program, image: _Image, count: int = 5, **options: Unpack[ImageOptions]
) -> list[RankedClass]:
    """Run a model of one input and one output on an image, and return its best classes.

    The normalisation and the labels come from the model's metadata.
    """
    packed = pack_image(**options)
    rows = _native.classify(program._handle, _pixels(image), _checked_count(count), packed)
    return [RankedClass(*row) for row in rows]


def class_map(
    output: ArrayLike, quantization: Quantization | None = None, layout: Layout = "detect"
) -> Array:
    """The class of each pixel, as int32[height, width], from a segmentation model's output.

    Of several channels the highest wins. One channel holds the class if it has plain integers,
    and otherwise the probability of class 1.
    """
    return _native.class_map((output, quantization), position_of(layout, Layout, "layout"))


def draw_mask(image: _Image, classes: ArrayLike, mapping: Mapping) -> Array:
    """The source image with a `class_map` over it, in a see-through colour for each class but 0."""
    indices = as_array(classes)
    if indices.dtype.kind not in "biu":
        raise InvalidInputError(f"the classes are {indices.dtype}: get integers from class_map()")
    return _native.draw_mask(_pixels(image), cast(indices, np.int32), mapping._packed)


def _pixels(image: _Image) -> Array:
    if isinstance(image, str | bytes | bytearray | os.PathLike):
        return read_image(image)
    # The array of a Pillow image may hold palette indices or inks.
    convert = getattr(image, "convert", None)
    return as_array(convert("RGB") if convert else image)


def _checked_count(count: int) -> int:
    if count < 1:
        raise InvalidArgumentError(f"count is {count}, and must be at least 1")
    return count
