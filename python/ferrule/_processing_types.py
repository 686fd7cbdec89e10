"""The options and results of `ferrule.processing`, and the tuples that carry them to C++."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias, TypedDict, Unpack, get_args

import numpy as np

from ferrule import _native
from ferrule._arrays import Array, ArrayLike, as_array
from ferrule._errors import InvalidArgumentError, InvalidInputError

# Each is in the order of its C++ enum.
Fit: TypeAlias = Literal["stretch", "crop", "letterbox"]
Interpolation: TypeAlias = Literal["bilinear", "nearest"]
Layout: TypeAlias = Literal["detect", "nhwc", "nchw"]


@dataclass(frozen=True)
class Normalization:
    """(value - mean) / std. Each is one number, or one per channel."""

    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0

    @classmethod
    def to_range(cls, black: float, white: float) -> Self:
        """The one that takes the pixel values 0 and 255 to `black` and `white`."""
        if black == white:
            raise InvalidArgumentError(f"black and white are both {black}")
        std = 255 / (white - black)
        return cls(-black * std, std)


class ResizeOptions(TypedDict, total=False):
    """The keywords that say how an image is fitted to a size."""

    fit: Fit
    """By default "stretch". "crop" keeps the centre, and "letterbox" adds bars."""
    interpolation: Interpolation
    """By default "bilinear", which is antialiased."""
    quarter_turns: int
    """Anticlockwise, before all else."""
    crop_fraction: float
    """The part of each side that "crop" keeps of the largest crop. ImageNet models use 0.875."""
    fill: int
    """The grey level of a letterbox's bars, by default 0."""


class ImageOptions(ResizeOptions, total=False):
    """The keywords that say how an image becomes an input."""

    normalization: Normalization | None
    """Of pixel values from 0 to 255, with channels in the model's order."""
    bgr: bool
    """The model takes blue, green, red."""
    layout: Layout
    """By default "detect": channels last if the shape allows, else first."""


def position_of(choice: str, kind: object, name: str) -> int:
    if choice not in get_args(kind):
        raise InvalidArgumentError(f"{name} is {choice!r}, not one of {get_args(kind)}")
    return get_args(kind).index(choice)


def pack_resize(
    *,
    fit: Fit = "stretch",
    interpolation: Interpolation = "bilinear",
    quarter_turns: int = 0,
    crop_fraction: float = 1.0,
    fill: int = 0,
) -> tuple[object, ...]:
    return (
        position_of(fit, Fit, "fit"),
        position_of(interpolation, Interpolation, "interpolation"),
        operator.index(quarter_turns) % 4,
        float(crop_fraction),
        operator.index(fill),
    )


def pack_image(
    *,
    normalization: Normalization | None = None,
    bgr: bool = False,
    layout: Layout = "detect",
    **resize: Unpack[ResizeOptions],
) -> tuple[object, ...]:
    return pack_resize(**resize), normalization, bool(bgr), position_of(layout, Layout, "layout")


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
        self._packed = (source_width, source_height, width, height, pack_resize(**options))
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
