"""What a reader sees at once, and a score may miss: loops, sameness, copies and broken words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.holdout import first_copies, loose_hashes
from ...data.words import ngram_counts, plain_words
from .grading import Grade, Scale, in_100

LOOP_SHARE = 0.2  # of a text's pairs of words, that have come before in it


class Flaw(NamedTuple):
    scale: Scale  # of the share of outputs that have it, beyond the share of real texts
    words: str


FLAWS = {
    "loops": Flaw(Scale(poor=0.25, good=0.1), "go in loops"),
    "sameness": Flaw(Scale(poor=0.6, good=0.3), "repeat another output"),
    "copies": Flaw(Scale(poor=1.0, good=0.6), "copy a training text"),
    "broken_words": Flaw(Scale(poor=0.4, good=0.15), "have a made-up word"),
}


def loops(texts: Sequence[str]) -> np.ndarray:
    pairs = [ngram_counts(plain_words(text), 2) for text in texts]
    return np.array([len(own) < (1 - LOOP_SHARE) * own.total() for own in pairs], bool)


def repeats(texts: Sequence[str]) -> np.ndarray:
    """All but the first of each set of like texts."""
    return ~np.isin(np.arange(len(texts)), first_copies(loose_hashes(texts)))


def strange_words(texts: Sequence[str], vocabulary: set[str] | None, sources: Sequence[str] = ()) -> np.ndarray:
    """Whether each has a word that is neither in the vocabulary nor in its source. None knows every word."""
    if vocabulary is None:
        return np.zeros(len(texts), bool)
    given = [set(plain_words(source)) for source in sources] or [set()] * len(texts)
    strange = (set(plain_words(text)) - vocabulary - own for text, own in zip(texts, given, strict=True))
    return np.array([any(map(str.isalpha, words)) for words in strange], bool)


class Flaws:
    """Real texts have some of each. Only what the outputs have beyond that counts."""

    def __init__(self, written: dict[str, np.ndarray], real: dict[str, np.ndarray]) -> None:
        self.excess = {name: found.astype(float) - real.get(name, 0) for name, found in written.items()}

    def grade(self, rows: np.ndarray) -> Grade:
        return min(FLAWS[name].scale(excess[rows].mean()) for name, excess in self.excess.items())

    def shares(self) -> dict[str, float]:
        return {name: max(float(excess.mean()), 0.0) for name, excess in self.excess.items()}

    def in_words(self) -> str:
        """The end of a sentence, with those that cost a grade."""
        return "".join(
            f"; {in_100(share)} {FLAWS[name].words}"
            for name, share in self.shares().items()
            if FLAWS[name].scale(share) < Grade.GOOD
        )
