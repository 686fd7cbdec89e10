"""A Pillow image as the pixels that reading its file would give. Pillow is not a dependency."""

import sys
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from ferrule import _native
from ferrule._arrays import Array
from ferrule._errors import InvalidInputError
from ferrule._processing_types import Colour, pack_colour

if TYPE_CHECKING:
    from PIL.Image import Image


def is_pillow_image(value: object) -> "TypeGuard[Image]":
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def pillow_pixels(image: "Image", background: Colour) -> Array:
    """Upright uint8[height, width, 3], laid over `background`."""
    from PIL import ImageOps

    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip every value above 255.
        values = np.asarray(upright)
        has_16_bits = upright.mode.startswith("I;16") or (
            upright.mode == "I" and image.format in ("PNG", "PPM")
        )
        grey = _high_bytes(values) if has_16_bits else _checked_levels(values, upright.mode)
        alpha = 255 * (values != upright.info.get("transparency", -1))
        rgba = np.stack([grey, grey, grey, alpha], axis=-1).astype(np.uint8)
    elif upright.mode.endswith(("A", "a", "P")) or "transparency" in upright.info:
        rgba = np.asarray(
            (upright.convert("LA") if upright.mode == "La" else upright).convert("RGBA")
        )
    else:
        return np.asarray(upright.convert("RGB"))
    return _native.lay_over(rgba, pack_colour(background))


def _high_bytes(values: Array) -> Array:
    """Cameras and microscopes store 8 to 12 bits in 16, and the image does not say how many."""
    if values.max(initial=0) < 1 << 12:
        raise InvalidInputError(
            "the image has 16 bits and no value over 4095, so it would be black; "
            "scale it to fill 8 or 16 bits"
        )
    return values >> 8


def _checked_levels(values: Array, mode: str) -> Array:
    """The modes I and F have no fixed white, so they are taken only where they look like levels."""
    low, high = values.min(initial=0), values.max(initial=0)
    if not (low >= 0 and high <= 255) or (mode == "F" and 0 < high <= 1):
        raise InvalidInputError(
            f"the Pillow image has the mode {mode} and values from {values.min()} to {high}, "
            "so its white is not known; scale it to uint8 from 0 to 255"
        )
    return values
