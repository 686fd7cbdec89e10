"""From photos and recordings to a model's inputs, and from its outputs to answers.

    program = ferrule.load("model.tflite").compile()
    print(ferrule.processing.classify(program, "photo.jpg")[0].label)

An image is a path, a file's bytes, a Pillow image, or uint8[height, width, 3] in RGB order; a grey
one has 1 channel, or no such axis. A recording is a path or an `Audio`. Labels are a path, a
list of names or a dict from numbers to names. The GIL is released while images and recordings are
decoded and resized.
"""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias, Unpack, get_args

import numpy as np
import numpy.typing as npt

from ferrule import _native
from ferrule._arrays import Array, ArrayLike, as_array
from ferrule._errors import InvalidArgumentError, InvalidInputError
from ferrule._pillow import is_pillow_image, pillow_pixels
from ferrule._processing_types import (
    WHITE,
    Audio,
    Colour,
    Detection,
    Fit,
    ImageOptions,
    Layout,
    Mapping,
    Normalization,
    PreparedImage,
    RankedClass,
    ResizeOptions,
    pack_colour,
    pack_image,
    pack_resize,
    position_of,
)
from ferrule._program import Program
from ferrule._specs import Quantization, TensorSpec

__all__ = [
    "Audio",
    "Detection",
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
    "detect",
    "draw_boxes",
    "draw_mask",
    "find_boxes",
    "input_normalization",
    "input_sample_rate",
    "normalize",
    "output_labels",
    "prepare_audio",
    "prepare_image",
    "prepare_windows",
    "quantize",
    "read_audio",
    "read_image",
    "read_labels",
    "read_wav",
    "resample",
    "resize",
    "softmax",
    "to_grey",
    "top_classes",
    "transcribe",
    "write_png",
]

_Path: TypeAlias = str | os.PathLike[str]
_Image: TypeAlias = _Path | bytes | ArrayLike
_Recording: TypeAlias = _Path | tuple[ArrayLike, int]
_Labels: TypeAlias = _Path | Sequence[str] | dict[int, str]

_MOST_CHANNELS = 8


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


def read_image(source: _Path | bytes | bytearray, background: Colour = WHITE) -> Array:
    """Decode a JPEG, PNG, WebP or BMP file, or its bytes, to upright uint8[height, width, 3].

    A transparent image is laid over `background`, and refused if that leaves it blank.
    """
    if isinstance(source, bytes | bytearray):
        return _native.decode_image(np.frombuffer(source, np.uint8), pack_colour(background))
    return _native.read_image(os.fsencode(source), pack_colour(background))


def write_png(path: _Path, image: _Image) -> None:
    """Write the whole file or nothing."""
    _native.write_png(os.fsencode(path), _pixels(image))


def read_audio(path: _Path) -> Audio:
    """Decode a WAV, FLAC, Ogg or MP3 file."""
    return Audio(*_native.read_audio(os.fsencode(path)))


read_wav = read_audio


def read_labels(path: _Path) -> list[str]:
    """The name of each class, from UTF-8 text: one a line, a table that numbers them, or JSON.

    A class that has an empty line, or that the numbers skip, has an empty name.
    """
    return _native.read_labels(os.fsencode(path))


def input_normalization(program: Program, input: int = 0) -> Normalization | None:
    """The normalisation in the model's metadata, if there is one."""
    found = _native.input_normalization(program._handle, input)
    return None if found is None else Normalization(tuple(found[0]), tuple(found[1]), found[2])


def input_sample_rate(program: Program, input: int = 0) -> int | None:
    """The sample rate in the model's metadata, if there is one."""
    return _native.input_sample_rate(program._handle, input)


def output_labels(program: Program, output: int = 0, locale: str | None = None) -> list[str]:
    """The labels in the model's metadata, or none. `locale`, such as "de", picks a language."""
    return _native.output_labels(program._handle, output, locale or "")


def to_grey(image: _Image) -> Array:
    """The luma of ITU-R BT.601, as uint8[height, width, 1]."""
    return _native.to_grey(_pixels(image))


def resize(image: _Image, width: int, height: int, **options: Unpack[ResizeOptions]) -> Array:
    """Turn, crop or pad, and resample, to uint8[height, width, channels]."""
    return _native.resize(_pixels(image), width, height, pack_resize(options))


def prepare_image(
    image: _Image, target: Program | TensorSpec, input: int = 0, **options: Unpack[ImageOptions]
) -> PreparedImage:
    """Resize, normalise and quantize an image for an input of a program, or for a TensorSpec.

    The program's metadata gives what the keywords leave open. Without any normalisation, an 8-bit
    input takes the pixels over the full range of its type, and any other is refused.
    """
    packed, pixels = pack_image(options), _pixels(image, options.get("background", WHITE))
    if isinstance(target, TensorSpec):
        array, width, height, fit, edge = _native.prepare_for_spec(pixels, target, packed)
    else:
        array, width, height, fit, edge = _native.prepare(pixels, target._handle, input, packed)
    framing: dict[str, Any] = {
        name: value for name, value in options.items() if name in ResizeOptions.__annotations__
    }
    framing |= {"fit": get_args(Fit)[fit], "shortest_edge": edge}
    return PreparedImage(array, Mapping(pixels.shape[1], pixels.shape[0], width, height, **framing))


def resample(audio: _Recording, sample_rate: int) -> Audio:
    """The recording at another rate."""
    return Audio(_native.resample(_recording(audio), sample_rate), sample_rate)


def prepare_audio(
    audio: _Recording,
    program: Program,
    input: int = 0,
    *,
    sample_rate: int | None = None,
    start: float | None = None,
) -> Array:
    """Resample, mix and quantize a recording for an input that holds a waveform.

    `sample_rate` is the model's, by default that in its metadata. An input with a free length takes
    the whole recording. For any other, a shorter recording is followed by silence, and a longer one
    is refused unless `start` picks the part that begins at that second.
    """
    return _native.prepare_audio(
        _recording(audio), program._handle, input, _timing(sample_rate, start)
    )


def prepare_windows(
    audio: _Recording,
    program: Program,
    input: int = 0,
    *,
    sample_rate: int | None = None,
    start: float | None = None,
) -> list[Array]:
    """As `prepare_audio`, but cut a longer recording into consecutive windows.

    Run them in order on one execution, which carries the model's variables from each to the next.
    """
    return _native.prepare_windows(
        _recording(audio), program._handle, input, _timing(sample_rate, start)
    )


def transcribe(
    program: Program,
    audio: _Recording,
    *,
    sample_rate: int | None = None,
    start: float | None = None,
) -> str:
    """Run a CTC speech model, such as wav2vec2, and spell its best tokens with its vocab.json."""
    return _native.transcribe(program._handle, _recording(audio), _timing(sample_rate, start))


def top_classes(
    scores: ArrayLike,
    count: int = 5,
    labels: _Labels = (),
    quantization: Quantization | None = None,
) -> list[RankedClass]:
    """The best `count` classes of each row of scores, best first.

    Of equal scores the lower index comes first, and NaN comes last. There must be no labels, or
    one for each class.
    """
    rows = _native.top_classes((scores, quantization), _checked_count(count), _names(labels))
    return [RankedClass(*row) for row in rows]


def softmax(logits: ArrayLike, quantization: Quantization | None = None) -> Array:
    """The probabilities that each row of logits stands for. A single logit gives its sigmoid."""
    return _native.softmax((logits, quantization))


def classify(
    program: Program,
    image: _Image,
    count: int = 5,
    *,
    labels: _Labels | None = None,
    probabilities: bool = False,
    **options: Unpack[ImageOptions],
) -> list[RankedClass]:
    """Run a model of one input and one output on an image, and return its best classes.

    The model's metadata gives what the keywords leave open. `probabilities` turns logits into
    probabilities, and leaves scores that are probabilities already.
    """
    packed, pixels = pack_image(options), _pixels(image, options.get("background", WHITE))
    rows = _native.classify(
        program._handle, pixels, _checked_count(count), packed, _names(labels), bool(probabilities)
    )
    return [RankedClass(*row) for row in rows]


def find_boxes(
    program: Program,
    outputs: Sequence[ArrayLike],
    mapping: Mapping,
    *,
    labels: _Labels | None = None,
    threshold: float | None = None,
    overlap: float = 0.7,
) -> list[Detection]:
    """The boxes in all the outputs of an SSD or YOLO model, best first.

    Scores under `threshold` are left out: by default 0.25 for YOLO, and 0.5 for SSD. So is a box
    whose intersection over union with a better one of its class is above `overlap`.
    """
    wanted = _selection(labels, threshold, overlap)
    rows = _native.find_boxes(program._handle, outputs, mapping._packed, wanted)
    return [Detection(*row) for row in rows]


def detect(
    program: Program,
    image: _Image,
    *,
    labels: _Labels | None = None,
    threshold: float | None = None,
    overlap: float = 0.7,
    **options: Unpack[ImageOptions],
) -> list[Detection]:
    """Prepare an image, run a detector on it, and `find_boxes`."""
    packed, pixels = pack_image(options), _pixels(image, options.get("background", WHITE))
    rows = _native.detect(program._handle, pixels, packed, _selection(labels, threshold, overlap))
    return [Detection(*row) for row in rows]


def draw_boxes(image: _Image, detections: Sequence[Detection]) -> Array:
    """The source image with the outline of each box, in a colour for each class."""
    return _native.draw_boxes(_pixels(image), detections)


def class_map(
    output: ArrayLike, quantization: Quantization | None = None, layout: Layout = "detect"
) -> Array:
    """The class of each pixel, as int32[height, width], from a segmentation model's output.

    Of several channels the highest wins. One channel holds the class if its values are whole
    numbers, and otherwise the probability of class 1, or its logit if some lie outside 0 to 1.
    """
    return _native.class_map((output, quantization), position_of(layout, Layout, "layout"))


def draw_mask(image: _Image, classes: ArrayLike, mapping: Mapping) -> Array:
    """The source image with a `class_map` over it, in a see-through colour for each class but 0."""
    indices = as_array(classes)
    if indices.dtype.kind not in "biu":
        raise InvalidInputError(f"the classes are {indices.dtype}: get integers from class_map()")
    return _native.draw_mask(_pixels(image), cast(indices, np.int32), mapping._packed)


def _pixels(image: _Image, background: Colour = WHITE) -> Array:
    if isinstance(image, str | bytes | bytearray | os.PathLike):
        return read_image(image, background)
    return pillow_pixels(image, background) if is_pillow_image(image) else as_array(image)


def _recording(audio: _Recording) -> tuple[object, ...]:
    if isinstance(audio, str | os.PathLike):
        return read_audio(audio)
    if not isinstance(audio, tuple) or len(audio) != 2:
        raise InvalidInputError("a recording is a path, or the pair (samples, sample rate)")
    samples = as_array(audio[0])
    if samples.dtype.kind != "f":
        raise InvalidInputError(
            f"the samples are {samples.dtype}: scale them to floats from -1 to 1"
        )
    frames = samples[:, np.newaxis] if samples.ndim == 1 else samples
    if frames.ndim == 2 and frames.shape[1] > max(len(frames), _MOST_CHANNELS):
        raise InvalidInputError(
            f"the samples are {frames.shape}: transpose them to [frames, channels]"
        )
    return frames.astype(np.float32, copy=False), audio[1]


def _timing(sample_rate: int | None, start: float | None) -> tuple[object, ...]:
    return sample_rate, None if start is None else float(start)


def _names(labels: _Labels | None) -> list[str]:
    if isinstance(labels, str | os.PathLike):
        return read_labels(labels)
    if isinstance(labels, dict):  # Iterating would give the keys, in whatever order.
        numbered = {int(number): name for number, name in labels.items()}
        return [numbered.get(number, "") for number in range(max(numbered, default=-1) + 1)]
    return [] if labels is None else list(labels)


def _selection(
    labels: _Labels | None, threshold: float | None, overlap: float
) -> tuple[object, ...]:
    return _names(labels), None if threshold is None else float(threshold), float(overlap)


def _checked_count(count: int) -> int:
    if count < 1:
        raise InvalidArgumentError(f"count is {count}, and must be at least 1")
    return count
