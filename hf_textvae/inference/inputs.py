"""Checking what callers pass to a trained model."""

from typing import Any

from hf_textvae_runtime.inputs import as_images_or_texts, as_list, check_token_counts
from hf_textvae_runtime.inputs import as_texts as as_texts

from ..data.dataset import Examples, TokenRows
from ..data.labels import NO_LABEL, as_label, class_names
from ..modeling.errors import InputError
from ..modeling.processing import Processor, source_tokenizer_of, tokenizer_of
from ..modeling.text_model import TextModel
from .features import sentence_features


def as_sources(model: TextModel, inputs: Any) -> list[Any]:
    return as_images_or_texts(inputs, model.config.reads_images)


def _checked(rows: TokenRows, limit: int, texts: list[str]) -> TokenRows:
    check_token_counts(rows.lengths, limit, texts)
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
