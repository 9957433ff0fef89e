"""Changing an attribute of a text by the smallest move in the latent space that does it."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import torch

from ..data.tokens import Examples, TokenRows
from ..modeling.errors import InputError
from ..progress import Progress
from .attributes import Attribute, check_labels, read
from .decoding import decode_latents, room_to_rewrite, search_options

MOVES = (0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0)  # in distances between the two values' centres
CONFIDENCE = 0.9
HELD_OUT_TEXTS = 200


@dataclass(frozen=True)
class Edit:
    text: str
    changed: bool  # whether the probe reads the wanted value in it
    move: float
    wording_kept: float


def wording_kept(before: str, after: str) -> float:
    """Words that the two share in order, as a share of the words of both."""
    return SequenceMatcher(None, before.split(), after.split(), autojunk=False).ratio()


def read_written(model: Any, tokenizer: Any, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """As `read`, for the model's own output, which may run past the length that it can take in."""
    rows = TokenRows.encode(texts, tokenizer)
    rows.lengths = rows.lengths.clip(max=model.config.encoder.max_position_embeddings)
    return read(model, Examples(rows))


def edit(
    model: Any,
    tokenizer: Any,
    attribute: Attribute,
    texts: list[str],
    examples: Examples,
    wanted: np.ndarray,
    confidence: float = CONFIDENCE,
) -> list[Edit]:
    """Try ever larger moves, reading each result back, until the probe is confident of the `wanted` value.

    A text that never gets there comes back as its closest try, and one that is there already comes back as it is.
    """
    if not 0.5 <= confidence < 1:
        raise InputError(f"confidence is {confidence}; give a probability from 0.5 to below 1.")
    summaries, means = read(model, examples)
    chances, everyone = attribute.probabilities(summaries), np.arange(len(texts))
    best = chances[everyone, wanted]
    edits = [Edit(text, bool(found), 0.0, 1.0) for text, found in zip(texts, chances.argmax(1) == wanted, strict=True)]
    chances[everyone, wanted] = -1
    centres = np.array(attribute.centres, np.float32)
    directions = centres[wanted] - centres[chances.argmax(1)]
    options = search_options(max_new_tokens=room_to_rewrite(model, examples.texts.lengths))
    with Progress("Editing", len(MOVES)) as progress:
        for move in MOVES:
            if not len(rows := np.flatnonzero(best < confidence)):
                break
            rows = rows[np.argsort(examples.texts.lengths[rows], kind="stable")]
            tries = decode_latents(model, tokenizer, torch.from_numpy(means[rows] + move * directions[rows]), options)
            for row, text, chance in zip(
                rows, tries, attribute.probabilities(read_written(model, tokenizer, tries)[0]), strict=True
            ):
                if text and chance[wanted[row]] > best[row]:
                    best[row] = chance[wanted[row]]
                    edits[row] = Edit(text, bool(chance.argmax() == wanted[row]), move, wording_kept(texts[row], text))
            progress.advance(1)
    return edits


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
    summaries, means = read(model, examples)
    attribute = Attribute.fit(name, summaries[~aside], means[~aside], labels[~aside])

    rows, count = np.flatnonzero(aside), len(attribute.values)
    own = np.searchsorted(attribute.values, labels[rows])
    edits = edit(
        model,
        tokenizer,
        attribute,
        [texts[row] for row in rows],
        examples.select(rows),
        (own + random.integers(1, count, len(rows))) % count,
    )
    attribute.report = {
        "fitted_texts": len(texts) - len(rows),
        "held_out_texts": len(rows),
        "probe_accuracy": float((attribute.probabilities(summaries[rows]).argmax(1) == own).mean()),
        "edit_success": float(np.mean([result.changed and result.move > 0 for result in edits])),
        "wording_kept": float(np.mean([result.wording_kept for result in edits])),
    }
    attribute.store(model)
    return attribute.report


def sample_with_value(
    model: Any, tokenizer: Any, attribute: Attribute, value: Any, count: int, options: dict[str, Any]
) -> list[str]:
    """Draw near the value's centre, and keep the texts in which the probe reads that value."""
    index, centres = attribute.index(value), torch.tensor(attribute.centres)
    shift = (centres[index] - centres.mean(0)).to(model.device)
    kept: list[str] = []
    for _ in range(30):
        texts = decode_latents(model, tokenizer, model.prior.sample(2 * (count - len(kept)) + 16) + shift, options)
        chances = attribute.probabilities(read_written(model, tokenizer, texts)[0])[:, index]
        kept += [text for text, chance in zip(texts, chances, strict=True) if text and chance > 0.7]
        if len(kept) >= count:
            return kept[:count]
    raise InputError(
        f"The model wrote only {len(kept)} of {count} texts with {attribute.name} {value!r}. "
        "Fit the attribute on more texts, or train for longer."
    )
