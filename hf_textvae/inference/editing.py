"""Changing an attribute of a text by the smallest move in the latent space that does it."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.tokens import Batch, Examples, TokenRows
from ..modeling.errors import InputError
from ..progress import Progress
from .attributes import Attribute, check_labels
from .decoding import ROWS_AT_ONCE, decode_latents, room_to_rewrite, search_options, seeded, to_texts
from .scoring import posteriors

STRIDE = 0.055  # in lengths of a code
STRIDES_BEFORE_EACH_TRY = (2, 2, 2, 2, 2, 2, 4, 4, 4)
PULLS = (4.0, 2.0)  # towards the source's word order, in nats
WORD_PULL = 2.0  # towards its words
CONFIDENCE = 0.8
HELD_OUT_TEXTS = 200


@dataclass(frozen=True)
class Edit:
    text: str
    changed: bool  # whether the probe reads the wanted value in it
    move: float  # in lengths of a code
    wording_kept: float


def wording_kept(before: str, after: str) -> float:
    """Words that the two share in order, as a share of the words of both."""
    return SequenceMatcher(None, before.split(), after.split(), autojunk=False).ratio()


def embed_written(model: Any, tokenizer: Any, texts: list[str]) -> Tensor:
    """The means of the model's own output, which may run past the length that it can take in."""
    rows = TokenRows.encode(texts, tokenizer)
    rows.lengths = rows.lengths.clip(max=model.config.encoder.max_position_embeddings)
    return posteriors(model, Examples(rows)).mean


@dataclass
class KeepWording:
    """A logits processor that favours the source's unused tokens, so that only what the move rules out changes."""

    source: Batch
    eos_id: int
    pull: float

    def __call__(self, written: Tensor, scores: Tensor) -> Tensor:
        following = self.source.targets.clamp(min=0)  # padding becomes the start token, which is always used
        unused = (following[:, :, None] != written[:, None, :]).all(2)
        comes_next = self.source.input_ids == written[:, -1:]
        bonus = unused * (self.pull * comes_next + WORD_PULL * (following != self.eos_id))
        return scores + torch.zeros_like(scores).scatter_reduce_(1, following, bonus.to(scores), "amax")


def edit(
    model: Any,
    tokenizer: Any,
    attribute: Attribute,
    texts: list[str],
    examples: Examples,
    wanted: np.ndarray,
    confidence: float = CONFIDENCE,
) -> list[Edit]:
    """A text that has the `wanted` value already comes back as it is, and one that never gets there as its best try."""
    if not 0.5 <= confidence < 1:
        raise InputError(f"confidence is {confidence}; give a probability from 0.5 to below 1.")
    order, edits = np.argsort(examples.texts.lengths, kind="stable"), {}
    with Progress("Editing", len(texts)) as progress:
        for start in range(0, len(order), ROWS_AT_ONCE):
            rows = order[start : start + ROWS_AT_ONCE]
            found = _search(
                model,
                tokenizer,
                attribute,
                [texts[row] for row in rows],
                examples.select(rows),
                wanted[rows],
                confidence,
            )
            edits |= dict(zip(rows, found, strict=True))
            progress.advance(len(rows))
    return [edits[row] for row in range(len(texts))]


def _search(
    model: Any,
    tokenizer: Any,
    attribute: Attribute,
    texts: list[str],
    examples: Examples,
    wanted: np.ndarray,
    confidence: float,
) -> list[Edit]:
    """Climb the probe's slope, decoding and reading back on the way. Under each pull, stop at the first success."""
    latents = posteriors(model, examples).mean
    best: dict[int, tuple[float, Edit]] = {}
    searching = np.ones((len(PULLS), len(texts)), bool)

    def weigh(row: int, text: str, chances: np.ndarray, move: float) -> bool:
        chance, kept = chances[wanted[row]], wording_kept(texts[row], text)
        merit = 1 + kept if chance >= confidence else chance  # among successes, the most wording kept
        if row not in best or (text and merit > best[row][0]):
            best[row] = merit, Edit(text, bool(chances.argmax() == wanted[row]), round(move, 3), kept)
        return bool(text and chance >= confidence)

    for row, chances in enumerate(attribute.probabilities(latents)):
        searching[:, row] = not weigh(row, texts[row], chances, 0.0)
    options, move = search_options(max_new_tokens=room_to_rewrite(model, examples.texts.lengths)), 0.0
    for strides in STRIDES_BEFORE_EACH_TRY:
        for _ in range(strides):
            latents = latents + STRIDE * attribute.radius * attribute.uphill(latents, torch.from_numpy(wanted))
            move += STRIDE
        for pull, unsolved in zip(PULLS, searching, strict=True):
            if len(rows := np.flatnonzero(unsolved)):
                keep = KeepWording(examples.batch(rows, model.device), tokenizer.eos_token_id, pull)
                tries = to_texts(tokenizer, model.generate(latents=latents[rows], logits_processor=[keep], **options))
                readings = attribute.probabilities(embed_written(model, tokenizer, tries))
                unsolved[rows] = [not weigh(*attempt, move) for attempt in zip(rows, tries, readings, strict=True)]
    return [best[row][1] for row in range(len(texts))]


def fit_attribute(
    model: Any,
    tokenizer: Any,
    name: str,
    texts: list[str],
    examples: Examples,
    labels: np.ndarray,
    held_out: int = HELD_OUT_TEXTS,
) -> dict[str, Any]:
    """Fit on most of the texts, try edits on the rest, and store the attribute in the model's config."""
    check_labels(name, labels)
    random = np.random.default_rng(0)
    aside = np.zeros(len(texts), bool)
    for value in np.unique(labels):
        rows = random.permutation(np.flatnonzero(labels == value))
        aside[rows[: max(1, round(len(rows) * min(0.2, held_out / len(texts))))]] = True
    means = posteriors(model, examples).mean
    with seeded(0):
        attribute = Attribute.fit(name, means[~aside], labels[~aside])

    rows, count = np.flatnonzero(aside), len(attribute.values)
    own = np.searchsorted(attribute.values, labels[rows])
    other = (own + random.integers(1, count, len(rows))) % count
    edits = edit(model, tokenizer, attribute, [texts[row] for row in rows], examples.select(rows), other)
    attribute.report = {
        "fitted_texts": len(texts) - len(rows),
        "held_out_texts": len(rows),
        "probe_accuracy": float((attribute.probabilities(means[rows]).argmax(1) == own).mean()),
        "edit_success": float(np.mean([result.changed and result.move > 0 for result in edits])),
        "wording_kept": float(np.mean([result.wording_kept for result in edits])),
    }
    attribute.store(model)
    return attribute.report


def sample_with_value(
    model: Any, tokenizer: Any, attribute: Attribute, value: Any, count: int, options: dict[str, Any]
) -> list[str]:
    """Decode the draws from the prior that look most like the value, and keep the texts that read back as it."""
    index, kept = attribute.index(value), list[str]()
    for _ in range(30):
        needed = count - len(kept) + 16
        draws = model.prior.sample(2 * len(attribute.values) * needed).float().cpu()
        likeliest = np.sort(np.argsort(-attribute.probabilities(draws)[:, index])[: 2 * needed])
        texts = decode_latents(model, tokenizer, draws[likeliest], options)
        chances = attribute.probabilities(embed_written(model, tokenizer, texts))[:, index]
        kept += [text for text, chance in zip(texts, chances, strict=True) if text and chance >= CONFIDENCE]
        if len(kept) >= count:
            return kept[:count]
    raise InputError(
        f"The model wrote only {len(kept)} of {count} texts with {attribute.name} {value!r}. "
        "Fit the attribute on more texts, or train for longer."
    )
