"""Photographs as people save them, turned into upright RGB."""

import io
import os
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .errors import InputError

try:  # noqa: SIM105 (Transformers treats an import as optional only inside `try`)
    from PIL import Image, ImageOps, UnidentifiedImageError
except ImportError:  # text models load without Pillow; an image model's own processor asks for it
    pass

try:
    from pillow_heif import register_heif_opener

    register_heif_opener()
except ImportError:  # a checkpoint loads without the package, and then reads all but HEIC
    pass

IMAGE_SUFFIXES = {f".{name}" for name in "jpg jpeg png webp bmp gif tif tiff avif jfif heic heif".split()}  # noqa: SIM905
MAX_PIXELS = 120_000_000  # above a 108-megapixel phone camera


class PackedPicture(str):
    """Stands where a path would for a picture inside a data file. It says which picture, and can give its bytes."""

    open: Callable[[], io.BytesIO]


def is_image_name(name: str | os.PathLike[str]) -> bool:
    return isinstance(name, PackedPicture) or str(name)[str(name).rfind(".") :].lower() in IMAGE_SUFFIXES


def open_picture(picture: Any, needed_side: int | None = None) -> Any:
    """A path, binary file or PIL image as an upright RGB image. JPEGs decode only as finely as `needed_side` asks."""
    if isinstance(picture, Image.Image):
        return _upright_rgb(picture, "The image")
    name = os.fspath(picture) if isinstance(picture, str | os.PathLike) else "The image"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our own limit applies
            opened = Image.open(picture.open() if isinstance(picture, PackedPicture) else picture)
        with opened:
            if needed_side and opened.width * opened.height <= MAX_PIXELS:  # a draft would hide its size
                opened.draft(None, (2 * needed_side, 2 * needed_side))
            return _upright_rgb(opened, name)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{name}: no such file.") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels. Save it smaller.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is not an image that can be read. Save it as JPEG or PNG.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{name} cannot be read as an image: {error}.") from error


def _upright_rgb(image: Any, name: str) -> Any:
    if image.width * image.height > MAX_PIXELS:
        raise InputError(
            f"{name} is {image.width} x {image.height}, more than the limit of {MAX_PIXELS:,} pixels. Save it smaller."
        )
    low, image = _low_bytes(image), ImageOps.exif_transpose(image)
    if low is not None:
        values = np.asarray(image, np.uint16) << 8 | np.asarray(low)
        image = Image.fromarray(np.dstack([_to_eight_bits(part) for part in np.dsplit(values, [3]) if part.size]))
    elif image.mode.startswith(("I", "F")):  # which `convert` would clip to white or round to black
        image = Image.fromarray(_to_eight_bits(np.asarray(image)))
    if image.has_transparency_data:  # as a viewer shows it, not the colours hidden under it
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _low_bytes(image: Any) -> Any:
    """Of 16-bit colour Pillow keeps the high bytes, which 12 bits leave black. The other byte order gives the rest."""
    if not (mode := re.search("'(RGB[AX]?;16)([BLN])'", str(getattr(image, "tile", "")))) or image.tell():
        return None
    low: Any = Image.open(image.fp)
    swapped = mode[1] + ("L" if mode[2] == "B" else "B")
    low.tile = [t._replace(args=swapped if isinstance(t.args, str) else (swapped, *t.args[1:])) for t in low.tile]
    return ImageOps.exif_transpose(low)


def _to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Files seldom say what is white, so it is taken to be the first of the usual values that no pixel passes."""
    is_float, values = values.dtype.kind == "f", values.astype(np.float32)
    levels = np.unique(values[np.isfinite(values)]).astype(float)
    if len(levels) > 16:  # hot pixels and marks for missing data lie far from all the other levels
        low, high = levels[[edge := len(levels) // 100 + 1, -1 - edge]]
        levels = levels[(levels >= 2 * low - high) & (levels <= 2 * high - low)]
    black, brightest = levels.min(initial=0), levels.max(initial=0)
    whites = [2**bits - 1 for bits in ((1, 8, 16) if is_float else (8, 10, 12, 14, 16))]
    white = next((white for white in whites if brightest <= white * (1.1 if is_float else 1)), brightest)
    if black < 0 or (is_float and brightest < white / 4):  # measurements, in units of their own
        white = brightest
    values = np.nan_to_num(values, nan=black).clip(black, white)
    return np.asarray(255 * (values - black) / ((white - black) or 1)).round().astype(np.uint8)
