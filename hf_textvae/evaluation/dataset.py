"""The data that a model is evaluated on."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.dataset import Examples, TokenRows
from ..data.readers.image_folder import content_hash, image_exists
from ..data.readers.objects import IN_MEMORY
from ..data.table import Table
from ..inference.features import image_sources, sentence_features
from ..inference.training_texts import TrainingHashes
from ..modeling.captioner import CaptionerModel
from ..modeling.errors import InputError
from ..modeling.processing import Processor, source_tokenizer_of, tokenizer_of
from ..modeling.text_model import TextModel
from ..modeling.vae import TextVAEModel


@dataclass
class EvalDataset:
    """Examples, and the strings they were made from."""

    examples: Examples
    texts: list[str]
    sources: list[str]
    labels: list[str | None]
    has_images: bool = False
    too_long: int = 0
    trained_on: int = 0  # texts of the data that the model is known to have been trained on
    trained_on_left_out: bool = True

    @classmethod
    def at(cls, table: Table, rows: np.ndarray, examples: Examples, **counts: Any) -> EvalDataset:
        texts, sources = (list(table.values(name, rows)) for name in ("text", "source"))
        return cls(
            examples, texts, sources, [label or None for label in table.labels(rows)], table.has_images, **counts
        )


def texts_by_source(sources: np.ndarray, texts: Iterable[str]) -> tuple[np.ndarray, np.ndarray, list[list[str]]]:
    """The first row of each distinct source, the number of each row's source, and each source's texts."""
    _, firsts, owners = np.unique(sources, return_index=True, return_inverse=True)
    references: list[list[str]] = [[] for _ in firsts]
    for owner, text in zip(owners, texts, strict=True):
        references[owner].append(text)
    return firsts, owners, references


def were_trained_on(table: Table, rows: np.ndarray, known: TrainingHashes) -> np.ndarray:
    """A mask of those rows."""
    if not len(known):
        return np.zeros(len(rows), bool)
    keys = list(table.values(table.key_column, rows))
    if table.has_images:
        contents = {path: content_hash(path) if image_exists(path) else path for path in set(keys)}
        keys = [contents[path] for path in keys]
    return known.contain(keys)


def tokenize_table(table: Table, rows: np.ndarray, processor: Processor) -> Examples:
    """Texts and text sources; images are prepared apart."""
    if not table.source_column:
        return Examples.of(lambda: table.values("text", rows), processor)
    texts = TokenRows.encode(table.values("text", rows), tokenizer_of(processor))
    if table.has_images:
        return Examples(texts)
    return Examples(texts, TokenRows.encode(table.values("source", rows), source_tokenizer_of(processor)))


def eval_dataset_from(
    table: Table,
    model: TextModel,
    processor: Processor,
    cache_dir: str | Path | None,
    known: TrainingHashes,
    keep_trained_on: bool,
) -> EvalDataset:
    reads_images = model.config.reads_images
    if table.has_images != reads_images:
        kinds = ("text", "images")
        raise InputError(f"This model reads {kinds[reads_images]}, and {table.name} holds {kinds[table.has_images]}.")
    rows = np.arange(len(table))
    trained_on = were_trained_on(table, rows, known)
    rows = rows if keep_trained_on else rows[~trained_on]
    examples = tokenize_table(table, rows, processor)
    fits = examples.fitting(model.max_length, model.max_source_length)
    dataset = EvalDataset.at(
        table,
        rows[fits],
        examples.select(np.flatnonzero(fits)),
        too_long=int((~fits).sum()),
        trained_on=int(trained_on.sum()),
        trained_on_left_out=not keep_trained_on,
    )
    if len(set(dataset.sources if table.source_column else dataset.texts)) < 2:
        limit = min(model.max_length, model.max_source_length)
        besides = [f"{dataset.too_long:,} over the model's {limit} tokens"] * (not fits.all())
        besides += [f"{dataset.trained_on:,} that the model was trained on"] * (len(rows) < len(table))
        name = "the data" if table.name == IN_MEMORY else table.name
        raise InputError(
            f"Evaluation compares texts with each other, and {name} has under two different ones"
            f"{', besides ' * bool(besides)}{' and '.join(besides)}. Give it a few hundred that the model has not seen."
        )
    if reads_images:
        assert isinstance(model, CaptionerModel)
        dataset.examples.sources = image_sources(model, processor, dataset.sources, cache_dir)
    elif isinstance(model, TextVAEModel) and model.config.meaning_size:  # once, and not in every pass
        dataset.examples.sources = sentence_features(model, dataset.texts, len(dataset.texts))
    return dataset
