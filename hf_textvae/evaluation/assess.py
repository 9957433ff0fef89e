"""A whole evaluation: figures, their protocol and the verdict."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.image_folder import content_hash
from ..data.table import IN_MEMORY, Table
from ..data.tokens import Examples, TokenRows
from ..data.words import split_words
from ..inference.feature_cache import FeatureCache
from ..inference.images import prepare_images
from ..inference.inputs import token_limits
from ..inference.loading import task_of
from ..inference.training_texts import TrainingHashes
from ..modeling.errors import InputError
from ..modeling.processing import source_tokenizer_of, tokenizer_of
from ..modeling.provenance import vocabulary_digest
from .captions import measure_captioner
from .counting import counting_losses
from .findings import Effort, Findings
from .language import measure_lm, measure_samples, measure_vae
from .text_metrics import bleu_tokenizer
from .verdict import judge


@dataclass
class Material:
    """Examples, and the strings they were made from."""

    examples: Examples
    texts: list[str]
    sources: list[str]
    labels: list[str | None]
    too_long: int = 0
    trained_on: int = 0  # texts of the data that the model is known to have been trained on
    trained_on_left_out: bool = True

    @classmethod
    def at(cls, table: Table, rows: np.ndarray, examples: Examples, **counts: Any) -> "Material":
        texts, sources = (list(table.values(name, rows)) for name in ("text", "source"))
        return cls(examples, texts, sources, [label or None for label in table.labels(rows)], **counts)


def were_trained_on(table: Table, rows: np.ndarray, known: TrainingHashes) -> np.ndarray:
    """A mask of those rows. For a captioner it is the source that counts, as when texts are held out."""
    if not len(known):
        return np.zeros(len(rows), bool)
    keys = list(table.values("source" if table.source_column else "text", rows))
    if table.has_images:
        contents = {path: content_hash(path) if Path(path).is_file() else path for path in set(keys)}
        keys = [contents[path] for path in keys]
    return known.contain(keys)


def tokenize_table(table: Table, rows: np.ndarray, processor: Any) -> Examples:
    """Texts and text sources; images are prepared apart."""
    if not table.source_column:
        return Examples.of(lambda: table.values("text", rows), processor)
    texts = TokenRows.encode(table.values("text", rows), tokenizer_of(processor))
    if table.has_images:
        return Examples(texts)
    return Examples(texts, TokenRows.encode(table.values("source", rows), source_tokenizer_of(processor)))


def material_from(
    table: Table, model: Any, processor: Any, cache_dir: str | Path | None, known: TrainingHashes, keep_trained_on: bool
) -> Material:
    reads_images = getattr(model.config, "reads_images", False)
    if table.has_images != reads_images:
        kinds = ("text", "images")
        raise InputError(f"This model reads {kinds[reads_images]}, and {table.name} holds {kinds[table.has_images]}.")
    rows = np.arange(len(table))
    trained_on = were_trained_on(table, rows, known)
    rows = rows if keep_trained_on else rows[~trained_on]
    examples = tokenize_table(table, rows, processor)
    fits = examples.fitting(*token_limits(model))
    material = Material.at(
        table,
        rows[fits],
        examples.select(np.flatnonzero(fits)),
        too_long=int((~fits).sum()),
        trained_on=int(trained_on.sum()),
        trained_on_left_out=not keep_trained_on,
    )
    if len(set(material.sources if table.source_column else material.texts)) < 2:
        besides = [f"{material.too_long:,} over the model's {min(token_limits(model))} tokens"] * (not fits.all())
        besides += [f"{material.trained_on:,} that the model was trained on"] * (len(rows) < len(table))
        name = "the data" if table.name == IN_MEMORY else table.name
        raise InputError(
            f"Evaluation compares texts with each other, and {name} has under two different ones"
            f"{', besides ' * bool(besides)}{' and '.join(besides)}. Give it a few hundred that the model has not seen."
        )
    if reads_images:
        paths, index = np.unique(material.sources, return_inverse=True)
        cache = FeatureCache(cache_dir, model, processor) if model.config.encoder_is_frozen else None
        material.examples.sources = prepare_images(model, processor, paths.tolist(), cache).select(index)
    return material


def measure(model: Any, tokenizer: Any, material: Material, effort: Effort, known: TrainingHashes) -> Findings:
    task, examples = task_of(model), material.examples
    if task == "caption":
        findings = measure_captioner(model, tokenizer, examples, material.texts, material.sources, effort)
    else:
        if task == "vae":
            findings = measure_vae(model, tokenizer, examples, material.texts, material.labels, effort)
        else:
            findings = measure_lm(model, tokenizer, examples, material.texts)
        sample_figures, findings.samples = measure_samples(model, tokenizer, effort, known)
        findings.figures |= sample_figures
    findings.figures = {
        "task": task,
        "protocol": _protocol(model, tokenizer, material, effort),
        "texts": len(examples),
        "tokens": int(examples.texts.lengths.sum()),
        "too_long": material.too_long,
        "trained_on": material.trained_on,
        "trained_on_left_out": material.trained_on_left_out,
        "training_texts_known": known.are_complete,
        **findings.figures,
    }
    return findings


def add_verdict(findings: Findings, summary: dict[str, Any] | None, tokenizer: Any, material: Material) -> Findings:
    own_unigram, _ = counting_losses(material.examples.texts, material.examples.texts, len(tokenizer))
    findings.figures = judge(findings.figures, summary, own_unigram) | findings.figures
    return findings


def _protocol(model: Any, tokenizer: Any, material: Material, effort: Effort) -> str:
    task, bleu = task_of(model), f"sacreBLEU {bleu_tokenizer(material.texts)}"
    parts = ["nll: exact for the tokenizer's segmentation"]
    if task == "vae":
        parts = [
            f"nll: importance-weighted upper bound, {effort.samples} samples, prior N(0, I)",
            f"reconstruction: greedy from the mean, {bleu}, cased",
        ]
    elif task == "caption":
        form = "lower case, no punctuation" if model.config.reads_images else "lower case"
        parts.append(f"text metrics: {effort.num_beams} beams, {form}, {bleu}, all references")
    vocabulary = vocabulary_digest(tokenizer)
    kind = (model.config.training_summary or {}).get("settings", {}).get("tokenizer", "of unknown kind")
    kind = kind if getattr(model, "adapter", None) is None else "pretrained"
    is_spaced = all(split_words(text) == text.split() for text in material.texts)
    unspaced = "" if is_spaced else " or character of a script without spaces"
    return "; ".join(
        [
            *parts,
            f"perplexity: per white-space word{unspaced}, end of text counted",
            f"tokenizer {kind}, {len(tokenizer)} tokens, sha256 {vocabulary}",
            f"data {len(material.texts)} texts, sha256 {_digest(material.texts)}",
            f"seed {effort.seed}",
        ]
    )


def _digest(texts: list[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]
