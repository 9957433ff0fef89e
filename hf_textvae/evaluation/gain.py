"""Whether grown texts help a classifier, by cross-validation on the labelled texts that they were grown from."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..data.holdout import loose_hashes, sample_rows
from ..data.words import plain_words
from ..inference.latent.growing import Grown
from ..inference.latent.spreading import UNLABELLED
from ..progress import Progress

FOLDS = 5
MAX_FITTED_TEXTS = 20_000  # grown ones, in each fold


@dataclass(frozen=True)
class Gain:
    """In the accuracy of a classifier."""

    before: float
    after: float
    stderr: float  # of their difference

    @classmethod
    def of(cls, before: np.ndarray, after: np.ndarray) -> Gain:
        """From whether each text was classified rightly."""
        return cls(
            float(before.mean()), float(after.mean()), float((after - before).std(ddof=1) / math.sqrt(len(before)))
        )

    @property
    def is_clear(self) -> bool:
        return self.after - self.before > 2 * self.stderr

    def in_words(self) -> str:
        is_loss = self.before - self.after > 2 * self.stderr
        verdict = "a gain" if self.is_clear else "a loss" if is_loss else "no clear gain"
        return f"{verdict}, from {self.before:.1%} to {self.after:.1%} (± {100 * self.stderr:.1f} points)"


def tfidf_classifier() -> Any:
    """A linear SVM on words and pairs of words."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    counts = TfidfVectorizer(tokenizer=plain_words, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True)
    return make_pipeline(counts, LinearSVC(random_state=0))


def cross_validated_gains(texts: list[str], classes: np.ndarray, grown: Grown, vectors: Tensor) -> dict[str, Gain]:
    """For a classifier of words and one of meanings. `vectors` are those of the grown texts.

    Each fold spreads its own labels, and leaves out what was written from its held-out texts.
    """
    from sklearn.linear_model import RidgeClassifier  # slow to import

    inputs = {
        "words": (tfidf_classifier, np.array([*texts, *grown.texts], object)),
        "meanings": (RidgeClassifier, np.concatenate([grown.graph.vectors[: len(texts)], vectors])),
    }
    right = {name: np.zeros((2, len(texts))) for name in inputs}
    folds, sampled = _folds(texts, classes), sample_rows(len(grown.texts), MAX_FITTED_TEXTS)
    with Progress("Measuring the gain", folds.max() + 1) as progress:
        for fold in np.unique(folds):
            held_out, kept = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            given = np.full(len(grown.graph.vectors), UNLABELLED)
            given[kept] = classes[kept]
            spread = grown.graph.spread(given)[0]
            spread[held_out] = UNLABELLED
            targets = np.concatenate([classes, spread[grown.sources]])
            added = len(texts) + sampled[targets[len(texts) + sampled] != UNLABELLED]
            for name, (classifier, rows) in inputs.items():
                for own, fitted in zip(right[name], (kept, np.concatenate([kept, added])), strict=True):
                    predicted = classifier().fit(rows[fitted], targets[fitted]).predict(rows[held_out])
                    own[held_out] = predicted == classes[held_out]
            progress.advance(1)
    return {name: Gain.of(*own) for name, own in right.items()}


def _folds(texts: list[str], classes: np.ndarray) -> np.ndarray:
    """Each class is dealt out in turn, so that none is ever held out whole. Copies of a text stay together."""
    keys, copies = np.unique(
        np.column_stack([classes.astype(np.uint64), loose_hashes(texts)]), axis=0, return_inverse=True
    )
    return (np.arange(len(keys)) % FOLDS)[copies]
