"""Paraphrases: texts that are decoded from a meaning without its wording, and then checked against their source."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data.batching import length_groups
from ...data.dataset import Examples
from ...data.holdout import loose_hashes
from ...modeling.processing import Processor
from ...modeling.vae import TextVAEModel
from ...progress import Progress
from ..decoding import generation_kwargs, to_texts
from ..devices import CPU
from ..inputs import written_examples
from ..scoring import batch_losses, batches, posteriors
from ..training_texts import TrainingHashes
from .augmenting import Neighbour
from .faithfulness import adds_a_subject, is_a_tweak, is_faithful
from .lexicon import Kind, Lexicon
from .steering import KeepFacts

STRENGTH = 0.5
TOKENS_AT_ONCE = 8192  # of sources, beams included
SAME_MEANING = 0.8  # the cosine of two texts, to the sentence encoder
# A text's doubt is the nats of what is new in it, given its own meaning, and a price on its distance from the source's.
DISTANCE_PRICE = 28.0  # nats for each unit of cosine
MAX_DOUBT = 6.5
STEERED_NATS = 2.0  # the most for a name or number, which the decoder cannot be expected to guess


class Effort(NamedTuple):
    beams: int  # every one is a candidate
    # Each try's share of the source's wording, and its pull towards the source's words. A hard text needs more of both.
    tries: tuple[tuple[float, float], ...]
    spare: float  # candidates to choose among, for each that is wanted
    takes_tweaks: bool = False


THOROUGH = Effort(
    16, ((0, 0), (0.8, 1), (0, 1.5), (0.8, 2), (0, 3), (0.95, 2), (0.6, 3), (0.95, 4), (0.5, 2), (0.8, 4)), 1.5
)
QUICK = Effort(6, ((0, 1.5),), 1.0, True)  # for when another source will do as well as a hard one


class Candidate(NamedTuple):
    row: int  # of its source
    text: str


class Paraphraser:
    def __init__(self, model: TextVAEModel, processor: Processor, effort: Effort = THOROUGH) -> None:
        self.model, self.processor, self.lexicon, self.effort = model, processor, Lexicon(model), effort

    def __call__(
        self,
        texts: list[str],
        examples: Examples,
        counts: Sequence[int],
        strength: float,
        generator: torch.Generator | None,
        barred: TrainingHashes | None = None,
    ) -> list[list[Neighbour]]:
        """Up to its count for each text, nearest first. All differ by more than case and punctuation."""
        found: dict[int, list[Neighbour]] = {}
        with Progress("Paraphrasing", len(texts)) as progress:
            for rows in length_groups(examples.texts.lengths, TOKENS_AT_ONCE // self.effort.beams):
                search = _Search(self, [texts[row] for row in rows], examples.select(rows), barred)
                found |= zip(rows, search.run([counts[row] for row in rows], strength, generator), strict=True)
                progress.advance(len(rows))
        return [found[row] for row in range(len(texts))]


class _Search:
    """The checks run from the cheapest to the dearest, which is the sentence encoder."""

    def __init__(self, parts: Paraphraser, texts: list[str], examples: Examples, barred: TrainingHashes | None) -> None:
        self.model, self.processor, self.lexicon = parts.model, parts.processor, parts.lexicon
        self.examples, self.barred = examples, barred
        self.beams, self.tries, self.spare, self.takes_tweaks = parts.effort
        self.batch = examples.batch(np.arange(len(texts)), self.model.device)
        self.sources = self.lexicon.sources(texts, self.batch.source["features"].cpu())
        self.means = posteriors(self.model, examples).mean
        self.seen = [{key} for key in loose_hashes(texts)]

    def run(self, counts: list[int], strength: float, generator: torch.Generator | None) -> list[list[Neighbour]]:
        found: list[list[tuple[float, Neighbour]]] = [[] for _ in counts]
        for number, (wording, pull) in enumerate(self.tries * (1 + max(counts) // self.beams)):
            if not (rows := [row for row, count in enumerate(counts) if len(found[row]) < self.spare * count]):
                break
            latents = self._latents(rows, strength if number else strength / 5, wording, generator)
            candidates = self._likeliest(self._faithful(self._write(rows, latents, pull)), counts)
            for row, doubt, neighbour in self._read_back(candidates):
                found[row].append((doubt, neighbour))
        best = [sorted(own)[:count] for own, count in zip(found, counts, strict=True)]
        return [sorted((neighbour for _, neighbour in own), key=lambda one: one.distance) for own in best]

    def _latents(self, rows: list[int], strength: float, wording: float, generator: torch.Generator | None) -> Tensor:
        means, without_wording = self.means[rows], self.model.meaning.without_wording
        noise = torch.randn(means.shape, generator=generator)
        latents = without_wording(means + strength * noise)
        if wording:
            blurred = wording * means + (1 - wording**2) ** 0.5 * noise
            latents += blurred - without_wording(blurred)
        return latents

    def _write(self, rows: list[int], latents: Tensor, pull: float) -> list[Candidate]:
        """Those that have not been met before."""
        keep = KeepFacts(self.lexicon, [self.sources[row] for row in rows], pull)
        limit = int(min(1.5 * self.examples.texts.lengths[rows].max() + 6, self.model.backend.max_new_tokens))
        options = generation_kwargs(self.beams, num_return_sequences=self.beams, max_new_tokens=limit)
        texts = to_texts(self.processor, self.model.generate(latents=latents, logits_processor=[keep], **options))
        are_barred = self.barred.contain(texts) if self.barred else [False] * len(texts)
        fresh = []
        for row, text, key, is_barred in zip(
            np.repeat(rows, self.beams), texts, loose_hashes(texts), are_barred, strict=True
        ):
            if key not in self.seen[row] and not is_barred:
                fresh.append(Candidate(row, text))
            self.seen[row].add(key)
        return fresh

    def _faithful(self, candidates: list[Candidate]) -> list[Candidate]:
        words = self.lexicon.words([candidate.text for candidate in candidates])
        return [
            candidate
            for candidate, own in zip(candidates, words, strict=True)
            if (self.takes_tweaks or not is_a_tweak(self.sources[candidate.row], own))
            and is_faithful(self.sources[candidate.row], candidate.text, own, self.lexicon)
        ]

    def _likeliest(self, candidates: list[Candidate], counts: list[int]) -> list[Candidate]:
        """Those that are worth reading back. Until then, the source's meaning stands in for their own."""
        examples = Examples.of(lambda: [candidate.text for candidate in candidates], self.processor)
        fits = np.flatnonzero(examples.fitting(self.model.max_length, self.model.max_length))
        owners = np.array([candidates[place].row for place in fits], int)
        nats, kept, taken = (
            self._new_nats(examples.select(fits), owners, self.means[owners.tolist()]),
            [],
            Counter[int](),
        )
        for rank in np.argsort(nats, kind="stable"):
            if nats[rank] <= MAX_DOUBT and taken[owners[rank]] < 2 * self.spare * counts[owners[rank]]:
                kept.append(candidates[fits[rank]])
                taken[owners[rank]] += 1
        return kept

    def _read_back(self, candidates: list[Candidate]) -> Iterator[tuple[int, float, Neighbour]]:
        """Each that still passes, with its source's row and its doubt."""
        if not candidates:
            return
        owners, texts = np.array([row for row, _ in candidates]), [text for _, text in candidates]
        examples, unit = written_examples(self.model, self.processor, texts), self.model.bottleneck.unit
        means = posteriors(self.model, examples).mean
        distances = (unit(means) - unit(self.means[owners.tolist()])).norm(dim=1).numpy()
        doubts = self._new_nats(examples, owners, means) + DISTANCE_PRICE * distances**2 / 2
        vectors = examples.batch(np.arange(len(texts)), CPU).source["features"]
        for row, written, doubt, distance in zip(
            owners, self.lexicon.sources(texts, vectors), doubts, distances, strict=True
        ):
            source = self.sources[row]
            is_same = source.vector @ written.vector >= SAME_MEANING and not adds_a_subject(
                source, written, self.lexicon
            )
            if is_same and doubt <= MAX_DOUBT:
                yield int(row), doubt, Neighbour(written.text, float(distance))

    def _new_nats(self, examples: Examples, owners: np.ndarray, latents: Tensor) -> np.ndarray:
        """Given a meaning, for each token that its source does not have after the same token. Not for the first."""
        nats, meanings = np.zeros(len(owners)), self.model.meaning.without_wording(latents)
        is_ordinary = self.lexicon.token_kinds.to(self.model.device) == Kind.ORDINARY
        for rows, batch in batches(self.model, examples, "Scoring"):
            own = torch.from_numpy(owners[rows]).to(self.model.device)
            same_input = batch.input_ids[:, :, None] == self.batch.input_ids[own, None]
            is_copied = (same_input & (batch.targets[:, :, None] == self.batch.targets[own, None])).any(2)
            losses = batch_losses(self.model, batch, meanings[rows]) * ~is_copied
            losses = torch.where(is_ordinary[batch.targets.clamp(min=0)], losses, losses.clamp(max=STEERED_NATS))
            nats[rows] = losses[:, 1:].sum(1).cpu().numpy()
        return nats
