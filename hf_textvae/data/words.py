"""Words, as the runtime splits them, and repeats among them."""

from collections.abc import Hashable, Sequence

from hf_textvae_runtime.words import HAN, OTHER_UNSPACED, UNSPACED, WORD, ngram_counts, plain_words, split_words

__all__ = [
    "HAN",
    "OTHER_UNSPACED",
    "UNSPACED",
    "WORD",
    "has_repeats",
    "ngram_counts",
    "plain_words",
    "repeats_words",
    "split_words",
]


def has_repeats(items: Sequence[Hashable], order: int) -> bool:
    """Whether a run of that many comes twice."""
    return max(ngram_counts(items, order).values(), default=0) > 1


def repeats_words(text: str) -> bool:
    """A pair of them, which is how a loop begins."""
    return has_repeats(plain_words(text), 2)
