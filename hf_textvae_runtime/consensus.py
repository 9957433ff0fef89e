"""Ranking a picture's beams by the words that people used for pictures like it (after Devlin et al. 2015).

From few pictures a decoder learns the language of captions, but leans too little on what it sees. A ridge regression
from the picture to its captions' phrases needs far fewer, and can choose among the decoder's beams.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .words import hashes, ngram_counts, plain_words

ORDERS = (1, 2, 3, 4)  # words in a phrase
BEAMS = 48  # to choose from
WEIGHT = 12.0  # of agreement, beside a beam's log-probability a token
LENGTH_DEVIATION = 7.0  # words


def phrases_of(text: str) -> list[Counter[str]]:
    words = plain_words(text)
    return [Counter({" ".join(run): count for run, count in ngram_counts(words, order).items()}) for order in ORDERS]


@dataclass
class Phrases:
    """Those that describe more than one training picture. Like a vocabulary, their hashes can give them away."""

    keys: np.ndarray  # rising
    rarities: np.ndarray  # inverse document frequencies; the last is that of any other phrase

    def entries(self, texts: Sequence[str]) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """Of a sparse [texts, phrases]: TF-IDF, with each order at unit length. A repeat adds only to that length."""
        owners = [(part, phrase, count) for part, own in enumerate(_parts(texts)) for phrase, count in own.items()]
        parts, counts = (np.array([owner[place] for owner in owners], int) for place in (0, 2))
        keys = hashes(phrase for _, phrase, _ in owners).view(np.int64)
        places = np.searchsorted(self.keys, keys)
        known = self.keys.take(places, mode="clip") == keys
        rarities = self.rarities[np.where(known, places, -1)]
        lengths = np.sqrt(np.bincount(parts, (counts * rarities) ** 2))[parts].clip(min=1e-9)
        return (rarities / lengths)[known], (parts[known] // len(ORDERS), places[known])


def _parts(texts: Sequence[str]) -> list[Counter[str]]:
    return [own for text in texts for own in phrases_of(text)]


@dataclass
class Consensus:
    phrases: Phrases
    centre: np.ndarray  # [channels], of the pictures
    to_topics: np.ndarray  # [channels, topics]
    to_phrases: np.ndarray  # [topics + 1, phrases]; the last row is the captions' mean
    usual_words: float

    def agreement(self, pooled: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """About the CIDEr, from 0 to 4, that each text can expect. Each picture has as many; [pictures, texts]."""
        centred = pooled - self.centre
        directions = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)
        topics = np.pad(directions @ self.to_topics, ((0, 0), (0, 1)), constant_values=1)
        values, (rows, phrases) = self.phrases.entries(texts)
        pictures = rows // (len(texts) // len(pooled))
        expected = (topics[pictures] * self.to_phrases[:, phrases].T).sum(1)
        gaps = np.array([len(plain_words(text)) for text in texts]) - self.usual_words
        overlaps = np.bincount(rows, values * expected, minlength=len(texts))
        return (overlaps * np.exp(-0.5 * (gaps / LENGTH_DEVIATION) ** 2)).reshape(len(pooled), -1)

    def arrays(self) -> dict[str, np.ndarray]:
        maps = {"centre": self.centre, "to_topics": self.to_topics, "to_phrases": self.to_phrases}
        return vars(self.phrases) | maps | {"usual_words": np.array(self.usual_words, np.float32)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        rest = dict(arrays)
        phrases = Phrases(rest.pop("keys"), rest.pop("rarities"))
        return cls(phrases, usual_words=float(rest.pop("usual_words")), **rest)
