"""A linear classifier on runs of one to three words. It reads a value, and says which words carry it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Self
from unicodedata import normalize

import numpy as np

from ...data.holdout import hashes
from ...data.spans import words_of

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

ORDERS = (1, 2, 3)
MAX_WEIGHTS = 1_000_000
MIN_KEYS = 6000
WORD_PREFERENCE = 4  # of single words over longer runs, when not all can be kept
REGULARISATION = 0.1
PSEUDO_COUNT = 2.0
FAINT_LEANING = 0.8  # up to here, a word is as likely to lean by its subject as by its sense
LEANING_WEIGHT = 1.0
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _word_hashes(words: Iterable[str]) -> np.ndarray:
    return hashes(normalize("NFC", word.lower()) for word in words)


def _ngrams(texts: Iterable[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """The hashes of the runs that start at each word, [orders, words], and each word's text. Past its end is 0."""
    texts = list(texts)
    owners = np.repeat(np.arange(len(texts)), [len(words) for words in texts])
    keys = np.zeros((len(ORDERS), len(owners)), np.uint64)
    keys[0] = _word_hashes(chain.from_iterable(texts))
    for shift in range(1, len(ORDERS)):
        joined = keys[shift - 1, :-shift] * _MIXER + keys[0, shift:]
        keys[shift, :-shift] = joined * (owners[:-shift] == owners[shift:])
    return keys, owners


@dataclass
class WordClassifier:
    """It holds hashes, and only of runs that occur twice."""

    keys: np.ndarray  # rising, and the first is 0, for all that is unknown
    weights: np.ndarray  # [keys, values]
    bias: np.ndarray
    leanings: np.ndarray  # [keys, values]; of a single word: the log of its count there, over that of no leaning

    @classmethod
    def fit(cls, texts: list[str], classes: np.ndarray) -> Self:
        (ngrams, owners), values = _ngrams(map(words_of, texts)), classes.max() + 1
        keys, counts = np.unique(ngrams, return_counts=True)
        merits = (counts > 1) * counts * np.where(np.isin(keys, ngrams[0]), WORD_PREFERENCE, 1)
        commonest = np.argsort(-merits, kind="stable")[: min((counts > 1).sum(), max(MAX_WEIGHTS // values, MIN_KEYS))]
        keys = np.union1d(keys[commonest], np.zeros(1, np.uint64))
        weights, leanings = np.zeros((2, len(keys), values), np.float32)
        made = cls(keys, weights, np.zeros(values, np.float32), leanings)
        np.add.at(leanings, (made._places(ngrams[0]), classes[owners]), 1)
        expected = leanings.sum(1, keepdims=True) * leanings.sum(0) / leanings.sum()
        leanings[:] = np.log((leanings + PSEUDO_COUNT) / (expected + PSEUDO_COUNT))
        leanings[0] = 0
        from sklearn.svm import LinearSVC  # slow to import

        svm = LinearSVC(C=REGULARISATION, class_weight="balanced", dual=True, tol=0.1, random_state=0)
        svm.fit(made._counts(ngrams, owners, len(texts)), classes)
        signs = np.array([-0.5, 0.5]) if values == 2 else 1  # two values share one row of weights
        made.weights[:], made.bias[:] = svm.coef_.T * signs, svm.intercept_ * signs
        return made

    def _places(self, ngrams: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.keys, ngrams).clip(max=len(self.keys) - 1)
        return places * (self.keys[places] == ngrams)

    def _counts(self, ngrams: np.ndarray, owners: np.ndarray, texts: int) -> csr_matrix:
        places = self._places(ngrams)
        rows, columns = np.broadcast_to(owners, places.shape)[places > 0], places[places > 0]
        from scipy.sparse import csr_matrix  # slow to import

        return csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), (texts, len(self.keys)))

    def scores(self, texts: list[str]) -> np.ndarray:
        """[texts, values]."""
        return np.asarray(self._counts(*_ngrams(map(words_of, texts)), len(texts)) @ self.weights + self.bias)

    def evidence(self, words: list[str]) -> np.ndarray:
        """[words, values]. A run's weight is shared among its words, so these add up to the scores less the bias."""
        weights = self.weights[self._places(_ngrams([words])[0])]
        shares = np.zeros_like(weights[0])
        for order, own in zip(ORDERS, weights, strict=True):
            for shift in range(min(order, len(words))):
                shares[shift:] += own[: len(words) - shift] / order
        return shares

    def blame(self, words: list[str], value: int, other: int | None = None, trust: float = 1.0) -> np.ndarray:
        """How far each word speaks for `value`, against the `other` one or against all.

        The classifier needs only one telling word of a sentence, and slights the rest. So their own counts speak too.
        """
        evidence, leaning = (
            table[:, value] - (np.delete(table, value, 1).mean(1) if other is None else table[:, other])
            for table in (self.evidence(words), self.leanings[self._places(_word_hashes(words))])
        )
        return trust * evidence + LEANING_WEIGHT * np.maximum(leaning - FAINT_LEANING, 0)

    def knows(self, word: str) -> bool:
        return bool(self._places(_word_hashes([word]))[0])
