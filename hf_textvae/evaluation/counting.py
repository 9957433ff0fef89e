"""What counting alone achieves on a corpus: the baseline for whether a model has learnt anything."""

import numpy as np

from ..data.dataset import TokenRows

MAX_TEXTS = 100_000
DISCOUNT = 0.75


def _pairs(texts: TokenRows) -> tuple[np.ndarray, np.ndarray]:
    """Every token with the one after it, the end token included."""
    tokens, offsets = texts.select(np.arange(0, len(texts), -(-len(texts) // MAX_TEXTS))).with_ends()
    following = np.flatnonzero(offsets)
    return tokens[following - 1], tokens[following]


def token_frequencies(texts: TokenRows, vocab_size: int) -> np.ndarray:
    counts = np.bincount(_pairs(texts)[1], minlength=vocab_size) + 0.1
    return counts / counts.sum()


def counting_losses(train: TokenRows, held_out: TokenRows, vocab_size: int) -> tuple[float, float]:
    """Held-out nats per token of a unigram model, and of a bigram model with absolute discounting."""
    unigram = token_frequencies(train, vocab_size)
    previous, following = _pairs(train)
    seen, counts = np.unique(previous * vocab_size + following, return_counts=True)
    totals = np.bincount(previous, minlength=vocab_size)
    kinds = np.bincount(seen // vocab_size, minlength=vocab_size)

    previous, following = _pairs(held_out)
    wanted = previous * vocab_size + following
    places = np.searchsorted(seen, wanted).clip(max=len(seen) - 1)
    own = np.where(seen[places] == wanted, counts[places] - DISCOUNT, 0)
    mixed = (own + DISCOUNT * kinds[previous] * unigram[following]) / totals[previous].clip(min=1)
    bigram = np.where(totals[previous] > 0, mixed, unigram[following])
    return float(-np.log(unigram[following]).mean()), float(-np.log(bigram).mean())
