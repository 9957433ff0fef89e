"""Texts by the TF-IDF of their words and pairs of words: the search that anyone has without a model."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..data.dataset import chunked
from ..data.holdout import within_tokens
from ..data.words import plain_words

MAX_CHARACTERS = 1_000_000  # about a second's work
QUERIES_AT_ONCE = 256


def _terms(text: str) -> list[str]:
    words = plain_words(text) or [text]
    return [*words, *map(" ".join, pairwise(words))]


class WordIndex:
    """Of a random part of the texts, if they are many."""

    def __init__(self, texts: Sequence[str]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.rows = within_tokens(np.array(list(map(len, texts))), MAX_CHARACTERS)
        self._vectorizer = TfidfVectorizer(analyzer=_terms, sublinear_tf=True, dtype=np.float32)
        self.vectors = self._vectorizer.fit_transform(texts[row] for row in self.rows)

    def embed(self, texts: Sequence[str]) -> Any:
        """Sparse unit vectors."""
        return self._vectorizer.transform(texts)

    def nearest(self, queries: Sequence[str]) -> np.ndarray:
        """For each, a place among the texts."""
        cosines = (self.embed(chunk) @ self.vectors.T for chunk in chunked(queries, QUERIES_AT_ONCE))
        return np.asarray(self.rows[np.concatenate([block.toarray().argmax(1) for block in cosines])])

    def most_typical(self) -> int:
        """The place of the text that is most like all the others. Where answers recur, it is the commonest."""
        return int(self.rows[(self.vectors @ np.asarray(self.vectors.mean(0)).ravel()).argmax()])
