"""A larger labelled set: spread a few labels over many texts, and paraphrase those whose label is surest."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch

from ...data.holdout import loose_hashes, sample_rows
from ...modeling.errors import InputError
from ...modeling.processing import Processor
from ...modeling.vae import TextVAEModel
from ...progress import Progress, say
from ..decoding import sample_texts
from ..inputs import written_examples
from ..training_texts import TrainingHashes
from .meanings import unit_vectors
from .paraphrasing import QUICK, STRENGTH, Paraphraser
from .spreading import UNLABELLED, NeighbourGraph

MIN_TEXTS_A_LABEL = 2  # to hold one out
MAX_WRITTEN = 100_000
MIN_POOL = 20_000  # unlabelled texts are sampled down to this many, or to `POOL_FACTOR` for each text that is wanted
POOL_FACTOR = 2
SUREST_SHARE = 0.8
SURPLUS = (1.0, 1.3, 2.0, 3.0)  # tries in each pass, for each text that is lacking; some have no paraphrase


@dataclass
class Grown:
    """The labelled texts come first in the graph, and the unlabelled ones after them."""

    texts: list[str]
    classes: np.ndarray
    sources: np.ndarray  # the place in the graph of the text that each was written from
    graph: NeighbourGraph


def grow(
    model: TextVAEModel,
    processor: Processor,
    texts: list[str],
    classes: np.ndarray,
    unlabelled: list[str] | None,
    per_label: int,
    generator: torch.Generator | None,
) -> Grown:
    """Without `unlabelled` texts, the model's own samples stand in for those that it was trained on."""
    wanted = per_label * (classes.max() + 1)
    if wanted > MAX_WRITTEN:
        raise InputError(f"That would be {wanted:,} texts, over the limit of {MAX_WRITTEN:,}. Lower `per_label`.")
    known = TrainingHashes.of(model) | TrainingHashes(loose_hashes([*texts, *(unlabelled or ())]), True)
    size = max(MIN_POOL, POOL_FACTOR * wanted)
    if unlabelled is None:
        unlabelled = sample_texts(model, processor, min(size, 4 * wanted), {"generator": generator})
    pool = _pool(texts, unlabelled, size)
    graph = NeighbourGraph(unit_vectors(model, processor, pool))
    spread, leads = graph.spread(np.pad(classes, (0, len(pool) - len(texts)), constant_values=UNLABELLED))
    random = np.random.default_rng(int(torch.randint(2**31, (), generator=generator)))
    queues = [_in_turn(np.flatnonzero(spread == own), leads, per_label, random) for own in range(classes.max() + 1)]

    paraphraser, written = Paraphraser(model, processor, QUICK), list[tuple[str, int]]()
    counts = Counter[int]()
    with Progress("Growing", wanted) as progress:
        for surplus in SURPLUS:
            lacking = {own: per_label - counts[own] for own in range(len(queues)) if counts[own] < per_label}
            asked = Counter[int]()
            for own, count in lacking.items():
                asked.update(np.resize(queues[own], tries := math.ceil(surplus * count)).tolist())
                queues[own] = np.roll(queues[own], -tries)
            rows = [row for row in asked if len(pool[row]) <= model.max_length * 2]
            sources = [pool[row] for row in rows]
            examples = written_examples(model, processor, sources)
            found = paraphraser(sources, examples, [asked[row] for row in rows], STRENGTH, generator, known)
            taken = set()
            for row, neighbours in zip(rows, found, strict=True):
                for (text, _), key in zip(neighbours, loose_hashes(text for text, _ in neighbours), strict=True):
                    if counts[spread[row]] < per_label and key not in taken:
                        written.append((text, row))
                        counts[spread[row]] += 1
                        taken.add(key)
            known |= TrainingHashes(np.fromiter(taken, np.uint64), True)
            progress.advance(len(taken))
    if not written:
        raise InputError("The model found no paraphrase of any of these texts. Train it on texts like them.")
    written.sort(key=lambda pair: spread[pair[1]])
    sources_of = np.array([row for _, row in written])
    if short := sum(counts[own] < per_label for own in range(len(queues))):
        say(f"{short:,} of {len(queues):,} labels have fewer than {per_label} good texts. Give more unlabelled ones.")
    return Grown([text for text, _ in written], spread[sources_of], sources_of, graph)


def _pool(texts: list[str], unlabelled: list[str], size: int) -> list[str]:
    """No unlabelled text is there twice, or as a labelled one too, whose label it would carry into another fold."""
    keys = loose_hashes(unlabelled)
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    firsts = firsts[~np.isin(keys[firsts], loose_hashes(texts))]
    return [*texts, *(unlabelled[row] for row in firsts[sample_rows(len(firsts), size)] if unlabelled[row])]


def _in_turn(rows: np.ndarray, leads: np.ndarray, per_label: int, random: np.random.Generator) -> np.ndarray:
    """The surer texts of a class, shuffled: the surest of all are much alike, and would teach a classifier little."""
    surest = rows[np.argsort(-leads[rows], kind="stable")]
    return random.permutation(surest[: max(round(SUREST_SHARE * len(rows)), min(per_label // 5, len(rows)), 1)])
