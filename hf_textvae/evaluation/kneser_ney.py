"""Interpolated modified Kneser-Ney estimates (Chen and Goodman 1998), with no n-gram left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerFast

from ..data.dataset import TokenRows
from ..modeling.errors import InputError
from ..modeling.ngram import NgramConfig, NgramForCausalLM
from .dataset import EvalDataset

DEFAULT_ORDER = 5
CHARACTER_ORDER = 10
MAX_NGRAMS = 100_000_000  # tokens times order, which bounds them
DEFAULT_DISCOUNTS = (0.5, 1.0, 1.5)  # where there are too few n-grams to estimate them from


@dataclass
class _Level:
    """The n-grams of one length, in the order of their nodes."""

    keys: np.ndarray
    counts: np.ndarray
    opens_text: np.ndarray
    suffixes: np.ndarray  # each one less its first token, as a place in the level before


def discounts(counts: np.ndarray) -> np.ndarray:
    """What is taken from a count of 0, 1, 2, and 3 or more."""
    often = np.bincount(counts.clip(max=5), minlength=6)[1:5]  # the n-grams seen once, twice, ...
    ranks = np.arange(1, 4)
    if often.all():
        found = ranks - (ranks + 1) * often[0] / (often[0] + 2 * often[1]) * often[1:] / often[:3]
        if (found > 0).all():
            return np.append(0.0, found)
    return np.append(0.0, DEFAULT_DISCOUNTS)


def _levels(texts: TokenRows, order: int, vocab_size: int) -> Iterator[_Level]:
    tokens, offsets = texts.with_ends()
    places = np.full(len(tokens), -1)  # of the n-gram that ends at each token, in its level
    first_node, nodes = 1, 1  # of the last level, and in all
    for length in range(1, order + 1):
        ends = np.flatnonzero(offsets >= length - 1)
        keys = (places[ends - 1] + first_node) * vocab_size + tokens[ends]
        keys, firsts, inverse, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        if length == 1:  # a start token is never predicted
            counts = np.bincount(inverse[offsets > 0], minlength=len(keys))
        yield _Level(keys, counts, (offsets[ends[firsts]] == length - 1) & (length > 1), places[ends[firsts]])
        places[ends] = inverse
        first_node, nodes = nodes, nodes + len(keys)


def count_ngrams(
    texts: TokenRows, tokenizer: PreTrainedTokenizerFast, order: int = DEFAULT_ORDER, **options: Any
) -> NgramForCausalLM:
    """`options` are the config's."""
    if (tokens := int(texts.lengths.sum())) * order > MAX_NGRAMS:
        raise InputError(
            f"The texts have {tokens:,} tokens, and a model of order {order} is counted in memory from up to "
            f"{MAX_NGRAMS // order:,}. Give it fewer texts."
        )
    size = len(tokenizer)
    levels = list(_levels(texts, order, size))
    for shorter, longer in zip(levels, levels[1:], strict=False):
        # A shorter n-gram counts the different tokens that it follows, unless nothing can come before it.
        followed = np.bincount(longer.suffixes, minlength=len(shorter.keys))
        shorter.counts = np.where(shorter.opens_text, shorter.counts, followed)

    special = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    ngrams = sum(len(level.keys) for level in levels)
    model = NgramForCausalLM(NgramConfig(order=order, ngrams=ngrams, vocab_size=size, **special, **options))
    keys, shares, backoffs = (part.numpy() for part in (model.table.keys, model.table.shares, model.table.backoffs))
    start = 0
    for level in levels:
        parents, owners = np.unique(level.keys // size, return_inverse=True)
        taken, totals = discounts(level.counts)[level.counts.clip(max=3)], np.bincount(owners, level.counts)
        keys[start : start + len(owners)] = level.keys
        shares[start + 1 : start + 1 + len(owners)] = (level.counts - taken) / totals[owners]
        backoffs[parents] = np.bincount(owners, taken) / totals
        start += len(owners)

    can_come = ~np.isin(np.arange(size), [tokenizer.bos_token_id, tokenizer.pad_token_id])
    can_come[tokenizer.eos_token_id] = True  # GPT-2 has one token for all three
    unigram = backoffs[0] * can_come / can_come.sum()
    unigram[levels[0].keys] += shares[1 : 1 + len(levels[0].keys)]
    model.table.unigram.copy_(torch.from_numpy(unigram))
    return model.eval()


def count_baseline(train: TokenRows, tokenizer: PreTrainedTokenizerFast, dataset: EvalDataset) -> NgramForCausalLM:
    """Of a higher order if the tokens of `dataset` are characters."""
    has_characters = dataset.examples.texts.lengths.sum() > 0.9 * sum(map(len, dataset.texts))
    return count_ngrams(train, tokenizer, CHARACTER_ORDER if has_characters else DEFAULT_ORDER)
