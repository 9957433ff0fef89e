"""Predicting new text, beside an n-gram model."""

import math

import numpy as np

from ...data.words import split_words
from .grading import Job, Scale
from .trial import Trial

BESIDE_NGRAMS = Scale(poor=1.03, good=0.97)  # the model's nats over theirs
MAX_EXPONENT = 700
NO_TRAINING_DATA = "Not measured: its baseline needs the training data."


def likelihood(trial: Trial) -> Job:
    ours, theirs = trial.output.nats, trial.ngram_nats
    if ours is None or theirs is None:
        return Job(NO_TRAINING_DATA)
    score, baseline = (perplexity(nats, trial.dataset.texts) for nats in (ours, theirs))
    how = ("worse than", "about as well as", "better than")[BESIDE_NGRAMS(nats_ratio(ours, theirs))]
    choices = f"{score:,.0f}" if score < 1e6 else "millions of"
    summary = f"Predicts new text {how} counting does: it is as unsure as among {choices} words at each step."
    job = Job(summary, "perplexity", score, trial.ngram_name, baseline, count=len(ours))
    job.examples = trial.typical_samples
    return job.graded(lambda rows: BESIDE_NGRAMS(nats_ratio(ours[rows], theirs[rows])))


def perplexity(nats: np.ndarray, texts: list[str]) -> float:
    return math.exp(min(nats.sum() / sum(len(split_words(text)) + 1 for text in texts), MAX_EXPONENT))


def nats_ratio(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(ours.sum() / theirs.sum())
