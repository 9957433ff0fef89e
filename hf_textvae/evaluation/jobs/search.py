"""Finding texts that are alike. Only labels can say which are; without them, only a failure can be seen."""

from collections import Counter

import numpy as np
import torch

from ...data.dataset import ArrayRows
from ...data.holdout import first_copies, loose_hashes, sample_rows
from ...data.spans import gap_before
from ...data.words import split_words
from ...inference.scoring import embed_written
from ..word_index import WordIndex
from .grading import Grade, Job, Scale, gain, in_100
from .trial import Trial

MAX_SEARCHED = 2000
MIN_LABELLED = 20
BESIDE_THE_BEST = Scale(poor=-0.3, good=-0.1)  # to be as good as a sentence encoder is good
ABOVE_CHANCE = 0.15  # of the way to always; under it, the labels say nothing of what texts are about
KEPT_WORDS = 0.7
FOUND_BY_A_PART = 0.7  # of as many as TF-IDF finds; fewer is poor


def search(trial: Trial) -> Job:
    rows = first_copies(loose_hashes(trial.dataset.texts))
    rows = rows[sample_rows(len(rows), MAX_SEARCHED)]
    assert trial.output.means is not None
    vectors = trial.model.bottleneck.unit(torch.from_numpy(trial.output.means[rows])).numpy()
    return _by_labels(trial, rows, vectors) or _by_parts(trial, rows, vectors)


def _by_labels(trial: Trial, rows: np.ndarray, vectors: np.ndarray) -> Job | None:
    """Whether the nearest of the other texts has the same label."""
    labels = [trial.dataset.labels[row] for row in rows]
    counts = Counter(labels)
    places = np.flatnonzero([label is not None and counts[label] > 1 for label in labels])
    if len(places) < MIN_LABELLED:
        return None
    rows, classes = rows[places], np.unique([str(labels[place]) for place in places], return_inverse=True)[1]

    def hits(cosines: np.ndarray) -> np.ndarray:
        np.fill_diagonal(cosines, -np.inf)
        return np.asarray(100.0 * (classes[cosines.argmax(1)] == classes))

    texts = [trial.dataset.texts[row] for row in rows]
    words = WordIndex(texts).embed(texts)
    ours, rivals = hits(vectors[places] @ vectors[places].T), {"TF-IDF": hits((words @ words.T).toarray())}
    if trial.model.config.meaning_size and isinstance(sources := trial.dataset.examples.sources, ArrayRows):
        features = sources.inputs(rows)["features"].float().numpy()
        rivals["the frozen encoder"] = hits(features @ features.T)
    baseline = max(rivals, key=lambda name: rivals[name].mean())
    theirs, chance = rivals[baseline], 100 * np.square(np.bincount(classes) / len(classes)).sum()
    if max(ours.mean(), theirs.mean()) <= chance + ABOVE_CHANCE * (100 - chance):
        return None
    summary = f"The nearest text has the same label for {in_100(ours.mean() / 100)} texts."
    job = Job(summary, "% same label", float(ours.mean()), baseline, float(theirs.mean()), count=len(ours))
    return job.graded(lambda rows: BESIDE_THE_BEST(gain(ours[rows].mean(), theirs[rows].mean())))


def _by_parts(trial: Trial, rows: np.ndarray, vectors: np.ndarray) -> Job:
    """Whether most of a text's words find it among the others."""
    places = sample_rows(len(rows), trial.config.tried_texts)
    texts, random = [trial.dataset.texts[row] for row in rows[places]], np.random.default_rng(trial.config.seed)
    queries = [_part_of(text, random) for text in texts]
    asked = trial.model.bottleneck.unit(embed_written(trial.model, trial.processor, queries)).numpy()
    ours = (asked @ vectors[places].T).argmax(1) == np.arange(len(texts))
    theirs = WordIndex(texts).nearest(queries) == np.arange(len(texts))
    summary = f"Finds {in_100(ours.mean())} texts from most of their words"
    job = Job(summary, "% found", 100 * float(ours.mean()), "TF-IDF", 100 * float(theirs.mean()), count=len(texts))
    job.graded(lambda rows: Grade.POOR if ours[rows].mean() < FOUND_BY_A_PART * theirs[rows].mean() else Grade.FAIR)
    if job.grade != Grade.POOR:
        job.grade = None
        job.summary += "; only labels can tell how well it finds them by meaning"
    job.summary += "."
    return job


def _part_of(text: str, random: np.random.Generator) -> str:
    words = split_words(text)
    kept = np.sort(random.permutation(len(words))[: max(round(KEPT_WORDS * len(words)), 1)])
    return "".join(gap_before(words[place]) + words[place] for place in kept).strip()
