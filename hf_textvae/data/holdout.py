"""Removing duplicates and holding texts out, so that nothing held out has been trained on."""

import re
from collections.abc import Iterable

import numpy as np
import regex

from hf_textvae_runtime.words import hashes

from .table import Table

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_NOT_A_WORD = regex.compile(r"(?:[^\p{L}\p{M}\p{N}]\p{M}*)+")  # a vowel sign or a tone mark is part of its word


def loose_hashes(texts: Iterable[str], keep_marks: bool = True) -> np.ndarray:
    """Equal for texts that differ only in letter case, spacing or punctuation.

    The hashes that runs of the first format saved do not `keep_marks`.
    """

    def letters(text: str) -> str:
        pattern = _NOT_A_WORD if keep_marks and not text.isascii() else _NOT_ALPHANUMERIC
        return pattern.sub("", text.casefold()) or text

    return hashes(map(letters, texts))


def row_hashes(table: Table) -> np.ndarray:
    if table.source_column is None:
        return hashes(table.values("text"))
    return hashes(
        f"{source}\0{text}" for source, text in zip(table.values("source"), table.values("text"), strict=True)
    )


def first_copies(keys: np.ndarray) -> np.ndarray:
    """The rows at which each key first appears, rising."""
    return np.sort(np.unique(keys, return_index=True)[1])


def held_out_mask(groups: np.ndarray, seed: int, *, share: float = 0.05, limit: int = 2000) -> np.ndarray:
    """Hold out whole groups: all spellings of a text, or all captions of an image."""
    distinct = np.unique(groups)
    count = int(min(max(share * len(distinct), min(200, 0.1 * len(distinct)), 2), limit))
    return np.isin(groups, np.random.default_rng(seed).choice(distinct, count, replace=False))


def sample_rows(total: int, limit: int, seed: int = 0) -> np.ndarray:
    """Up to `limit` rows drawn at random, rising."""
    return np.sort(np.random.default_rng(seed).choice(total, min(limit, total), replace=False))


def within_tokens(lengths: np.ndarray, tokens: float, groups: np.ndarray | None = None) -> np.ndarray:
    """Random rows, rising, that add up to about `tokens`. Groups stay whole, and there are at least two."""
    owners = np.arange(len(lengths)) if groups is None else np.unique(groups, return_inverse=True)[1]
    order = np.random.default_rng(0).permutation(owners.max() + 1)
    count = max(int((np.bincount(owners, lengths)[order].cumsum() <= tokens).sum()), 2)
    return np.flatnonzero(np.isin(owners, order[:count]))
