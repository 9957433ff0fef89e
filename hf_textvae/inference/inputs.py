"""Checking what callers pass to a trained model."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from ..data.dataset import Examples, TokenRows
from ..data.labels import NO_LABEL, as_label, class_names
from ..data.readers.image_folder import is_image_name
from ..data.readers.lines import UNDECODED
from ..data.table import MAX_TEXT_CHARACTERS, tidy
from ..modeling.errors import BadItem, InputError
from ..modeling.processing import Processor, source_tokenizer_of, tokenizer_of
from ..modeling.text_model import TextModel
from .features import sentence_features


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


def as_sources(model: TextModel, inputs: Any) -> list[Any]:
    """Images or texts, whichever the captioner reads."""
    items = as_list(inputs, "an image or a text")
    for position, item in enumerate(items):
        names_image = isinstance(item, str | os.PathLike) and is_image_name(os.fspath(item))
        if model.config.reads_images:
            is_file = isinstance(item, str | os.PathLike) and os.path.isfile(item)
            if not (names_image or is_file or isinstance(item, Image.Image)):
                raise BadItem(
                    position, f"({str(item)[:60]!r}) is not an image file. This model reads images, not text."
                )
        elif names_image and os.path.isfile(item):
            raise BadItem(position, f"({os.fspath(item)}) is an image. This model reads text, not images.")
    return items if model.config.reads_images else as_texts(items)


def _checked(rows: TokenRows, limit: int, texts: list[str]) -> TokenRows:
    for position in np.flatnonzero(rows.lengths > limit)[:1]:
        raise BadItem(
            int(position),
            f"({texts[position][:30]!r}...) has {rows.lengths[position]} tokens, and this "
            f"model reads up to {limit}. Split or shorten it.",
        )
    return rows


def tokenized(model: TextModel, processor: Processor, texts: list[str]) -> TokenRows:
    """The decoder's tokens of texts that must all fit the model."""
    limit = model.max_length
    return _checked(TokenRows.encode(texts, tokenizer_of(processor), limit=limit), limit, texts)


def tokenized_sources(model: TextModel, processor: Processor, texts: list[str]) -> TokenRows:
    limit = model.max_source_length
    return _checked(TokenRows.encode(texts, source_tokenizer_of(processor), limit=limit), limit, texts)


def vae_examples(model: TextModel, processor: Processor, texts: list[str]) -> Examples:
    return _with_meanings(model, check_lengths(model, processor, texts), texts)


def check_lengths(model: TextModel, processor: Processor, texts: list[str]) -> Examples:
    """The tokens of texts that must all fit the model."""
    limits = (model.max_length, model.max_source_length)
    examples = Examples.of(lambda: texts, processor, limits)
    for rows, limit in zip((examples.texts, examples.sources), limits, strict=True):
        if isinstance(rows, TokenRows):
            _checked(rows, limit, texts)
    return examples


def written_examples(model: TextModel, processor: Processor, texts: list[str]) -> Examples:
    """The model's own output, which may run past the length that it can take in."""
    examples = Examples.of(lambda: texts, processor)
    limits = (model.max_length, model.max_source_length)
    for rows, limit in zip((examples.texts, examples.sources), limits, strict=True):
        if isinstance(rows, TokenRows):
            rows.lengths = rows.lengths.clip(max=limit)
    return _with_meanings(model, examples, texts)


def _with_meanings(model: TextModel, examples: Examples, texts: list[str]) -> Examples:
    """Batch by batch the model would find them itself, but with more padding."""
    if model.config.meaning_size:
        examples.sources = sentence_features(model, texts, len(texts))
    return examples


def as_labels(labels: Any, count: int) -> list[str]:
    """One for each of `count` texts, spelt as the reader spells them."""
    spellings = [as_label(label) for label in as_list(labels, "a label")]
    values = list(map(class_names(spellings).__getitem__, spellings))
    if len(values) != count:
        raise InputError(f"Got {len(values)} labels for {count} texts; give one for each.")
    if NO_LABEL in values:
        raise InputError(
            f"The label at position {values.index(NO_LABEL)} is missing. Give it one, or leave its text out."
        )
    return values
