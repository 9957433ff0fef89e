"""Photographs as people save them, turned into upright RGB."""

import os
import warnings
from typing import Any

import numpy as np

from .errors import InputError

try:  # noqa: SIM105 (Transformers treats an import as optional only inside `try`)
    from PIL import Image, ImageOps, UnidentifiedImageError
except ImportError:  # text models load without Pillow; an image model's own processor asks for it
    pass

MAX_PIXELS = 120_000_000  # above a 108-megapixel phone camera


def open_picture(picture: Any, needed_side: int | None = None) -> Any:
    """A path, binary file or PIL image as an upright RGB image. JPEGs decode only as finely as `needed_side` asks."""
    if isinstance(picture, Image.Image):
        return _upright_rgb(picture, "The image")
    name = os.fspath(picture) if isinstance(picture, str | os.PathLike) else "The image"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our own limit applies
            opened = Image.open(picture)
        with opened:
            _check_size(opened, name)
            if needed_side:
                opened.draft(None, (2 * needed_side, 2 * needed_side))
            return _upright_rgb(opened, name)
    except FileNotFoundError as error:
        raise InputError(f"{name}: no such file.") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels. Save it smaller.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is not an image that can be read. Save it as JPEG or PNG.") from error
    except (OSError, SyntaxError) as error:
        raise InputError(f"{name} cannot be read as an image: {error}.") from error


def _check_size(image: Any, name: str) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise InputError(
            f"{name} is {image.width} x {image.height}, more than the limit of {MAX_PIXELS:,} pixels. Save it smaller."
        )


def _upright_rgb(image: Any, name: str) -> Any:
    _check_size(image, name)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16 bits a pixel, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # as a viewer shows it, not the colours hidden under it
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
