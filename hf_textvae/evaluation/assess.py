"""A whole evaluation: figures, their protocol and the verdict."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.table import Table
from ..data.tokens import Examples, TokenRows
from ..inference.feature_cache import FeatureCache
from ..inference.images import prepare_images
from ..inference.inputs import token_limits
from ..inference.loading import task_of
from ..modeling.errors import InputError
from ..modeling.processing import source_tokenizer_of, tokenizer_of
from .captions import measure_captioner
from .counting import counting_losses
from .findings import Effort, Findings
from .language import measure_lm, measure_samples, measure_vae
from .verdict import judge


@dataclass
class Material:
    """Examples, and the strings they were made from."""

    examples: Examples
    texts: list[str]
    sources: list[str]
    labels: list[str | None]
    too_long: int = 0

    @classmethod
    def at(cls, table: Table, rows: np.ndarray, examples: Examples, too_long: int = 0) -> "Material":
        texts, sources, labels = (list(table.values(name, rows)) for name in ("text", "source", "label"))
        return cls(examples, texts, sources, labels, too_long)


def tokenize_table(table: Table, rows: np.ndarray, processor: Any) -> Examples:
    """Texts and text sources; images are prepared apart."""
    if not table.source_column:
        return Examples.of(lambda: table.values("text", rows), processor)
    texts = TokenRows.encode(table.values("text", rows), tokenizer_of(processor))
    if table.has_images:
        return Examples(texts)
    return Examples(texts, TokenRows.encode(table.values("source", rows), source_tokenizer_of(processor)))


def material_from(table: Table, model: Any, processor: Any, cache_dir: str | Path | None) -> Material:
    reads_images = getattr(model.config, "reads_images", False)
    if table.has_images != reads_images:
        kinds = ("text", "images")
        raise InputError(f"This model reads {kinds[reads_images]}, and {table.name} holds {kinds[table.has_images]}.")
    examples = tokenize_table(table, np.arange(len(table)), processor)
    rows = np.flatnonzero(examples.fitting(*token_limits(model)))
    material = Material.at(table, rows, examples.select(rows), too_long=len(table) - len(rows))
    if len(set(material.sources if table.source_column else material.texts)) < 2:
        long = (
            f", besides {material.too_long} over the model's {min(token_limits(model))} tokens"
            if material.too_long
            else ""
        )
        raise InputError(
            f"Evaluation compares texts with each other, and {table.name} has under two different ones{long}. "
            "Give it a few hundred."
        )
    if reads_images:
        paths, index = np.unique(material.sources, return_inverse=True)
        cache = FeatureCache(cache_dir, model, processor) if model.config.encoder_is_frozen else None
        material.examples.sources = prepare_images(model, processor, paths.tolist(), cache).select(index)
    return material


def measure(
    model: Any, tokenizer: Any, material: Material, effort: Effort, training_hashes: np.ndarray | None
) -> Findings:
    task, examples = task_of(model), material.examples
    if task == "caption":
        findings = measure_captioner(model, tokenizer, examples, material.texts, material.sources, effort)
    else:
        if task == "vae":
            findings = measure_vae(model, tokenizer, examples, material.texts, material.labels, effort)
        else:
            findings = measure_lm(model, tokenizer, examples, material.texts)
        sample_figures, findings.samples = measure_samples(model, tokenizer, effort, training_hashes)
        findings.figures |= sample_figures
    findings.figures = {
        "task": task,
        "protocol": _protocol(model, tokenizer, material, effort),
        "texts": len(examples),
        "tokens": int(examples.texts.lengths.sum()),
        "too_long": material.too_long,
        **findings.figures,
    }
    return findings


def add_verdict(findings: Findings, model: Any, tokenizer: Any, material: Material) -> Findings:
    own_unigram, _ = counting_losses(material.examples.texts, material.examples.texts, len(tokenizer))
    findings.figures = judge(findings.figures, model.config.training_summary, own_unigram) | findings.figures
    return findings


def _protocol(model: Any, tokenizer: Any, material: Material, effort: Effort) -> str:
    task = task_of(model)
    parts = ["nll: exact for the tokenizer's segmentation"]
    if task == "vae":
        parts = [
            f"nll: importance-weighted upper bound, {effort.samples} samples, prior N(0, I)",
            "reconstruction: greedy from the mean, sacreBLEU 13a, cased",
        ]
    elif task == "caption":
        form = "lower case, no punctuation" if model.config.reads_images else "lower case"
        parts.append(f"text metrics: {effort.num_beams} beams, {form}, sacreBLEU 13a, all references")
    vocabulary = _digest([token for token, _ in sorted(tokenizer.get_vocab().items(), key=lambda item: item[1])])
    kind = (model.config.training_summary or {}).get("settings", {}).get("tokenizer", "of unknown kind")
    kind = kind if getattr(model, "adapter", None) is None else "pretrained"
    return "; ".join(
        [
            *parts,
            "perplexity: per white-space word, end of text counted",
            f"tokenizer {kind}, {len(tokenizer)} tokens, sha256 {vocabulary}",
            f"data {len(material.texts)} texts, sha256 {_digest(material.texts)}",
            f"seed {effort.seed}",
        ]
    )


def _digest(texts: list[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]
