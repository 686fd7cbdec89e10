"""The options and results of `ferrule.processing`, and the tuples that carry them to C++."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias, TypedDict, Unpack, get_args

import numpy as np

from ferrule import _native
from ferrule._arrays import Array, ArrayLike, as_array
from ferrule._errors import InvalidArgumentError, InvalidInputError

# Each is in the order of its C++ enum.
Fit: TypeAlias = Literal["stretch", "crop", "letterbox"]
Interpolation: TypeAlias = Literal["bilinear", "nearest", "bicubic"]
Layout: TypeAlias = Literal["detect", "nhwc", "nchw"]

# A grey level, or red, green and blue.
Colour: TypeAlias = int | tuple[int, int, int]
WHITE = 255


@dataclass(frozen=True)
class Normalization:
    """(value - mean) / std. Each is one number, or one per channel."""

    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    range: tuple[float, float] | None = None
    """The values of black and white, to which pixels are scaled first. Without it they run from 0
    to 255, and `prepare_image` refuses a mean or deviation that looks meant for (0, 1)."""

    @classmethod
    def to_range(cls, black: float, white: float) -> Self:
        """The one that takes the pixel values 0 and 255 to `black` and `white`."""
        if black == white:
            raise InvalidArgumentError(f"black and white are both {black}")
        std = 255 / (white - black)
        return cls(-black * std, std, (0, 255))


class ResizeOptions(TypedDict, total=False):
    """The keywords that say how an image is fitted to a size.

    A model's metadata comes before the defaults.
    """

    fit: Fit
    """By default "stretch". "crop" keeps the centre, and "letterbox" adds bars."""
    interpolation: Interpolation
    """By default "bilinear". It and "bicubic" are antialiased."""
    quarter_turns: int
    """Anticlockwise, before all else."""
    crop_fraction: float
    """The part of each side that "crop" keeps of the largest crop. ImageNet models use 0.875."""
    fill: int
    """The grey level of a letterbox's bars, by default 0."""
    shortest_edge: int
    """Scales the whole image, so that its shorter side ("crop") or both sides ("stretch") have this
    length, and then cuts the result out of its centre."""


class ImageOptions(ResizeOptions, total=False):
    """The keywords that say how an image becomes an input."""

    normalization: Normalization | None
    """With channels in the model's order."""
    background: Colour
    """What a transparent image is laid over, by default white."""
    bgr: bool
    """The model takes blue, green, red."""
    layout: Layout
    """By default "detect": channels last if the shape allows, else first."""


def position_of(choice: str, kind: object, name: str) -> int:
    if choice not in get_args(kind):
        raise InvalidArgumentError(f"{name} is {choice!r}, not one of {get_args(kind)}")
    return get_args(kind).index(choice)


def check_keywords(options: Iterable[str], known: type) -> None:
    if unknown := [name for name in options if name not in known.__annotations__]:
        raise TypeError(
            f"unexpected keyword argument {unknown[0]!r}; the options for an image are "
            + ", ".join(known.__annotations__)
        )


def pack_resize(options: ResizeOptions, known: type = ResizeOptions) -> tuple[object, ...]:
    """`known` has the keywords that the caller takes. None stands for one that was not given."""
    check_keywords(options, known)
    fit, interpolation = options.get("fit"), options.get("interpolation")
    fraction, fill = options.get("crop_fraction"), options.get("fill")
    edge = options.get("shortest_edge")
    return (
        None if fit is None else position_of(fit, Fit, "fit"),
        None
        if interpolation is None
        else position_of(interpolation, Interpolation, "interpolation"),
        operator.index(options.get("quarter_turns", 0)) % 4,
        None if fraction is None else float(fraction),
        None if fill is None else operator.index(fill),
        None if edge is None else operator.index(edge),
    )


def pack_image(options: ImageOptions) -> tuple[object, ...]:
    return (
        pack_resize(options, ImageOptions),
        options.get("normalization"),
        bool(options.get("bgr")),
        position_of(options.get("layout", "detect"), Layout, "layout"),
    )


def pack_colour(colour: Colour) -> tuple[object, ...]:
    levels = np.asarray(colour)
    if levels.dtype.kind not in "iu" or levels.shape not in ((), (3,)):
        raise InvalidArgumentError(
            f"the background is {colour!r}, not a level or (red, green, blue)"
        )
    return tuple(np.broadcast_to(levels, 3).tolist())


class Mapping:
    """Where `resize` puts a source image in its result, which is `width` by `height`.

    Coordinates are pixels from the top left corner: the first pixel's centre is (0.5, 0.5).
    Nothing is clipped, so a point on a letterbox's bar lies outside the source.
    """

    def __init__(
        self,
        source_width: int,
        source_height: int,
        width: int,
        height: int,
        **options: Unpack[ResizeOptions],
    ) -> None:
        self._packed = (source_width, source_height, width, height, pack_resize(options))
        self.from_source((0, 0))  # Refuses bad sizes now.

    @property
    def width(self) -> int:
        return self._packed[2]

    @property
    def height(self) -> int:
        return self._packed[3]

    def to_source(self, points: ArrayLike, *, fractions: bool = False, yx: bool = False) -> Array:
        """Map points of the result, with (x, y) on the last axis, to pixels of the source.

        `fractions` says that they run from 0 to 1 across the result, and `yx` that y comes first,
        both in `points` and in what is returned.
        """
        order = slice(None, None, -1 if yx else 1)
        xy = _coordinates(points, 2)[..., order] * ((self.width, self.height) if fractions else 1)
        return _native.map_points(self._packed, xy, True)[..., order]

    def boxes_to_source(
        self, boxes: ArrayLike, *, fractions: bool = False, yx: bool = False
    ) -> Array:
        """Map boxes of the result to pixels of the source, as `to_source` maps points.

        A box is (left, top, right, bottom), or with `yx` (top, left, bottom, right).
        """
        edges = _coordinates(boxes, 4)
        corners = self.to_source(edges.reshape(*edges.shape[:-1], 2, 2), fractions=fractions, yx=yx)
        return np.sort(corners, axis=-2).reshape(edges.shape)

    def from_source(self, points: ArrayLike) -> Array:
        """Map (x, y) pixels of the source to pixels of the result."""
        return _native.map_points(self._packed, _coordinates(points, 2), False)


def _coordinates(values: ArrayLike, count: int) -> Array:
    array = as_array(values).astype(np.float64)
    if array.shape[-1:] != (count,):
        raise InvalidInputError(f"the last axis of {array.shape} must hold {count} coordinates")
    return array


class PreparedImage(NamedTuple):
    """An input's value, and where the source image lies in it."""

    array: Array
    mapping: Mapping


class Audio(NamedTuple):
    """float32[frames, channels], with full scale at -1 and 1, and frames per second."""

    samples: Array
    sample_rate: int


@dataclass(frozen=True)
class RankedClass:
    """A class and its score, which is a real value. `label` is empty if it is not known."""

    label: str
    score: float
    index: int
    row: int
    """In the batch."""


@dataclass(frozen=True)
class Detection:
    """An object that a detector found. `label` is empty if it is not known."""

    label: str
    score: float
    index: int
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels of the source image, and clipped to it."""
