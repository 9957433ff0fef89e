"""Changing an attribute of a text by the smallest move in the latent space that does it."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.dataset import Batch, Examples, chunked
from ...data.holdout import sample_rows
from ...data.words import split_words
from ...modeling.errors import InputError
from ...modeling.processing import Processor
from ...modeling.vae import TextVAEModel
from ...progress import Progress
from ..decoding import generation_kwargs, to_texts
from ..inputs import written_examples
from ..scoring import posteriors, sequence_losses
from .attributes import Attribute, check_labels

STRIDE = 0.055  # in lengths of a latent
STRIDES_BEFORE_EACH_TRY = (2, 3, 3, 4, 6, 8)
BEAMS = 6  # every one is a candidate
PULLS = (3.0, 1.5, 0.0)  # towards the source's words, in nats; twice as much again towards their order
AWKWARD = 4.0  # nats that a text may cost the decoder above its source
PRICE_OF_A_NAT = 0.04  # as a share of the wording
CONFIDENCE = 0.85
TEXTS_AT_ONCE = 64
HELD_OUT_TEXTS = 200


@dataclass(frozen=True)
class Edit:
    text: str
    changed: bool  # whether the probe reads the wanted value in it
    move: float  # in lengths of a latent
    wording_kept: float


def wording_kept(before: str, after: str) -> float:
    """Words that the two share in order, as a share of the words of both."""
    return SequenceMatcher(None, split_words(before), split_words(after), autojunk=False).ratio()


def embed_written(model: TextVAEModel, processor: Processor, texts: list[str]) -> Tensor:
    return posteriors(model, written_examples(model, processor, texts)).mean


@dataclass
class KeepWording:
    """A logits processor that favours the source's unused tokens, so that only what the move rules out changes."""

    source: Batch
    eos_id: int
    pull: float

    def __call__(self, written: Tensor, scores: Tensor) -> Tensor:
        inputs = torch.arange(len(self.source.targets), device=scores.device)
        return self.for_inputs(written, scores.clone(), inputs.repeat_interleave(len(scores) // len(inputs)))

    def for_inputs(self, written: Tensor, scores: Tensor, inputs: Tensor) -> Tensor:
        """In place, for a search that drops rows: `inputs` names the source of each."""
        following = self.source.targets[inputs].clamp(min=0)
        unused = (following[:, :, None] != written[:, None, 1:]).all(2) & (self.source.targets[inputs] >= 0)
        comes_next = self.source.input_ids[inputs] == written[:, -1:]
        bonus = self.pull * unused * (2 * comes_next + (following != self.eos_id))
        return scores.scatter_reduce_(1, following, scores.gather(1, following) + bonus.to(scores), "amax")


def edit(
    model: TextVAEModel,
    processor: Processor,
    attribute: Attribute,
    texts: list[str],
    examples: Examples,
    wanted: np.ndarray,
    confidence: float = CONFIDENCE,
) -> list[Edit]:
    """A text that has the `wanted` value already comes back as it is, and one that never gets there as its best try."""
    if not 0.5 <= confidence < 1:
        raise InputError(f"`confidence` is {confidence}; give a probability from 0.5 to below 1.")
    edits: dict[int, Edit] = {}
    with Progress("Editing", len(texts)) as progress:
        for rows in chunked(np.argsort(examples.texts.lengths, kind="stable"), TEXTS_AT_ONCE):
            own = [texts[row] for row in rows]
            search = _Search(
                model, processor, attribute, own, examples.select(np.array(rows)), wanted[rows], confidence
            )
            edits |= dict(zip(rows, search.run(), strict=True))
            progress.advance(len(rows))
    return [edits[row] for row in range(len(texts))]


@dataclass
class _Search:
    """Climbs the probe's slope, decoding and reading back on the way. Each pull stops at its first success."""

    model: TextVAEModel
    processor: Processor
    attribute: Attribute
    texts: list[str]
    examples: Examples
    wanted: np.ndarray
    confidence: float

    def run(self) -> list[Edit]:
        self.best: dict[int, tuple[tuple[bool, float], Edit]] = {}
        self.source_costs = self._costs(self.examples)
        latents, move = posteriors(self.model, self.examples).mean, 0.0
        searching = [self._unsolved(np.arange(len(self.texts)), self.texts, move)] * len(PULLS)
        for strides in STRIDES_BEFORE_EACH_TRY:
            for _ in range(strides):
                latents += (
                    STRIDE * self.attribute.radius * self.attribute.uphill(latents, torch.from_numpy(self.wanted))
                )
                move += STRIDE
            searching = [
                self._unsolved(rows.repeat(BEAMS), self._write(latents, rows, pull), move) if len(rows) else rows
                for pull, rows in zip(PULLS, searching, strict=True)
            ]
        return [self.best[row][1] for row in range(len(self.texts))]

    def _write(self, latents: Tensor, rows: np.ndarray, pull: float) -> list[str]:
        keep = KeepWording(self.examples.batch(rows, self.model.device), self.examples.texts.eos_id, pull)
        limit = int(min(1.25 * self.examples.texts.lengths[rows].max() + 6, self.model.backend.max_new_tokens))
        options = generation_kwargs(BEAMS, num_return_sequences=BEAMS, max_new_tokens=limit, length_penalty=0.0)
        return to_texts(
            self.processor,
            self.model.generate(latents=latents[rows], logits_processor=[keep] if pull else [], **options),
        )

    def _costs(self, examples: Examples) -> np.ndarray:
        """Nats under the decoder with no code, if it was trained for that."""
        return sequence_losses(self.model, examples) if self.model.config.no_code_share else np.zeros(len(examples))

    def _unsolved(self, rows: np.ndarray, tries: list[str], move: float) -> np.ndarray:
        """Keep each row's best try, and return the rows for which none of these succeeded."""
        written = written_examples(self.model, self.processor, tries)
        readings = self.attribute.probabilities(posteriors(self.model, written).mean)
        excesses = (self._costs(written) - self.source_costs[rows]).clip(min=0)
        solved = []
        for row, text, chances, excess in zip(rows, tries, readings, excesses, strict=True):
            chance, kept = chances[self.wanted[row]], wording_kept(self.texts[row], text)
            succeeds = bool(text and chance >= self.confidence and excess <= AWKWARD)
            merit = (succeeds, (kept if succeeds else chance) - PRICE_OF_A_NAT * excess)
            if row not in self.best or (text and merit > self.best[row][0]):
                self.best[row] = merit, Edit(text, bool(chances.argmax() == self.wanted[row]), round(move, 3), kept)
            solved += [row] * succeeds
        return np.setdiff1d(rows, solved)


def fit_attribute(
    model: TextVAEModel,
    processor: Processor,
    name: str,
    texts: list[str],
    means: Tensor,
    labels: np.ndarray,
    held_out: int = HELD_OUT_TEXTS,
    max_edits: int = HELD_OUT_TEXTS,
) -> dict[str, Any]:
    """Fit on most of the texts, try edits on the rest, and store the attribute in the model's config."""
    check_labels(name, labels)
    random = np.random.default_rng(0)
    aside = np.zeros(len(texts), bool)
    for value in np.unique(labels):
        rows = random.permutation(np.flatnonzero(labels == value))
        aside[rows[: max(1, round(len(rows) * min(0.2, held_out / len(texts))))]] = True
    attribute = Attribute.fit(name, means[~aside], labels[~aside], torch.Generator().manual_seed(0))

    rows, count = np.flatnonzero(aside), len(attribute.values)
    own = np.searchsorted(attribute.values, labels[rows])
    other = (own + random.integers(1, count, len(rows))) % count
    tried = sample_rows(len(rows), max_edits)
    sources = [texts[row] for row in rows[tried]]
    edits = edit(model, processor, attribute, sources, written_examples(model, processor, sources), other[tried])
    attribute.report = {
        "fitted_texts": len(texts) - len(rows),
        "held_out_texts": len(rows),
        "edited_texts": len(edits),
        "probe_accuracy": float((attribute.probabilities(means[rows]).argmax(1) == own).mean()),
        "edit_success": float(np.mean([result.changed and result.move > 0 for result in edits])),
        "wording_kept": float(np.mean([result.wording_kept for result in edits])),
    }
    attribute.store(model)
    return attribute.report
