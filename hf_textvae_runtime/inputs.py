"""Checking the texts and images that callers pass to a model."""

import os
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from .errors import BadItem, InputError
from .pictures import is_image_name

MAX_TEXT_CHARACTERS = 100_000
UNDECODED = re.compile("[\ud800-\udfff]")


def tidy(text: str) -> str:
    """No space at either end, one kind of line break, and one spelling of each accented letter."""
    return unicodedata.normalize("NFC", text.strip()).replace("\r\n", "\n").replace("\r", "\n")


def as_list(items: Any, what: str) -> list[Any]:
    """One item counts as a list of one."""
    if isinstance(items, str | os.PathLike | Image.Image):
        return [items]
    if not isinstance(items, Iterable) or isinstance(items, bytes | dict) or hasattr(items, "columns"):
        raise InputError(
            f"Expected {what} or a list of them, got a {type(items).__name__}. From a table, pass one column."
        )
    return list(items)


def as_texts(texts: Any) -> list[str]:
    """Texts trimmed as the reader trims them for training."""
    items = as_list(texts, "a text")
    for position, text in enumerate(items):
        if isinstance(text, Image.Image) or (isinstance(text, os.PathLike) and is_image_name(os.fspath(text))):
            raise BadItem(position, "is an image, and this model reads text.")
        if not isinstance(text, str) or not text.strip():
            raise BadItem(position, f"is {text!r}; every text must be a string with something in it.")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise BadItem(position, f"is over the limit of {MAX_TEXT_CHARACTERS:,} characters. Split it.")
        if not text.isascii() and UNDECODED.search(text):
            raise BadItem(position, "holds bytes that are not UTF-8. Remove them.")
    return [tidy(text) for text in items]


def as_images_or_texts(inputs: Any, reads_images: bool) -> list[Any]:
    """Images or texts, whichever the captioner reads."""
    items = as_list(inputs, "an image or a text")
    for position, item in enumerate(items):
        names_image = isinstance(item, str | os.PathLike) and is_image_name(os.fspath(item))
        if reads_images:
            is_file = isinstance(item, str | os.PathLike) and os.path.isfile(item)
            if not (names_image or is_file or isinstance(item, Image.Image)):
                raise BadItem(
                    position, f"({str(item)[:60]!r}) is not an image file. This model reads images, not text."
                )
        elif names_image and os.path.isfile(item):
            raise BadItem(position, f"({os.fspath(item)}) is an image. This model reads text, not images.")
    return items if reads_images else as_texts(items)


def check_token_counts(lengths: np.ndarray, limit: int, texts: list[str]) -> None:
    for position in np.flatnonzero(lengths > limit)[:1]:
        raise BadItem(
            int(position),
            f"({texts[position][:30]!r}...) has {lengths[position]} tokens, and this "
            f"model reads up to {limit}. Split or shorten it.",
        )
